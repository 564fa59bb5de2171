"""Auto Sampler's method: draw the plain picture, score it, and stage only what it lost."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.job import usage
from ..common.mllm import PlannerError
from . import report
from .concepts import Concepts
from .explore import FinishedImage, Track, finished_images
from .sampling import StagedSampler
from .space import PASSED, Space
from .staging import Outcome, ProbeJudge, count_model_calls, run_search, space_for
from .verdicts import Verdict, format_verdicts, missing_indices, verdict_for

DEFAULT_MAX_TRIES = 2


class StageOrder(NamedTuple):
    """An order in which to draw the concepts."""

    concepts: Concepts
    # Whether the second concept gets a stage of its own.
    has_middle: bool = False

    @property
    def early_prompts(self) -> list[str]:
        """Returns the prompts of the stages before the whole prompt."""
        middle = [self.concepts.middle_prompt] if self.has_middle else []
        return [self.concepts.first_prompt, *middle]


class _Attempt(NamedTuple):
    """One search for one image, with one order of the concepts."""

    order: StageOrder
    space: Space
    track: Track

    @property
    def result(self) -> FinishedImage:
        (picture,) = self.track.results(self.space)
        return picture

    def missing_names(self, picture: FinishedImage) -> list[str]:
        """Returns the names of the concepts that the picture lacks."""
        return [self.order.concepts.names[index] for index in missing_indices(self.space, picture)]


@dataclass
class _ImageState:
    """One image of the batch, and what has been tried for it."""

    row: int
    # The first attempt has only the plain picture.
    attempts: list[_Attempt]

    @property
    def best(self) -> _Attempt:
        """Returns the attempt whose result lacks the fewest concepts, and the latest of a tie.

        Each attempt's result either has beaten the plain picture or is the plain picture.
        """
        return min(
            reversed(self.attempts), key=lambda attempt: len(attempt.missing_names(attempt.result))
        )

    @property
    def missing_from_plain(self) -> list[str]:
        return self.attempts[0].missing_names(self.attempts[0].result)

    @property
    def ever_missing(self) -> list[str]:
        """Returns the concepts that any finished picture lacked, with repeats."""
        finished = (
            (attempt, picture)
            for attempt in self.attempts
            for (picture,) in attempt.track.finished.values()
        )
        return [name for attempt, picture in finished for name in attempt.missing_names(picture)]

    def has_shown(self, name: str) -> bool:
        """Returns whether any probe, even a sketch, has shown this concept."""
        return any(
            attempt.space.passes([probe.scores[attempt.order.concepts.names.index(name)]])
            for attempt in self.attempts
            for probe in attempt.track.probes
        )

    def track_for(self, order: StageOrder, space: Space) -> Track:
        """Returns a new track that starts from the plain picture, with its scores in this order."""
        plain, names = self.attempts[0].result, self.attempts[0].order.concepts.names
        scores = tuple(plain.probe.scores[names.index(name)] for name in order.concepts.names)
        probe = replace(plain.probe, switch=space.plain, scores=scores)
        return Track.from_plain(replace(plain, probe=probe), self.row)


@dataclass
class Rescue:
    """Draws a batch plainly, then seeks staged pictures for the images that lost a concept.

    Each image keeps its plain picture, unless a staged one is seen to be better.
    """

    # Makes a sampler from the prompts of the early stages.
    sampler_for: Callable[[Sequence[str]], StagedSampler]
    judge: ProbeJudge
    # The range of the first switch, in shares of the steps.
    span: tuple[float, float]
    # Whether the concepts' order is the user's.
    is_typed: bool = False
    # Names a commoner thing of the first concept's shape, or returns an empty string.
    stand_in_for: Callable[[Concepts], str] = lambda concepts: ""
    max_tries: int = DEFAULT_MAX_TRIES
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        sampler = self.sampler_for([])
        self.samplers = [sampler]
        self.plain: Tensor = sampler.draw([sampler.plain_switch])

    def _candidate_orders(self, image: _ImageState) -> Iterator[StageOrder]:
        """Yields the orders to try for an image, the likeliest to work first."""
        concepts, lost = self.judge.concepts, image.missing_from_plain
        has_third = len(concepts.ordered) > 2
        if self.is_typed:
            yield StageOrder(concepts, has_third)
        lost_first = StageOrder(concepts.leading_with(lost), has_third and len(lost) > 1)
        if len(concepts.ordered) > 1:
            yield lost_first
        if not image.has_shown(lost[0]) and (stand_in := self.stand_in_for(lost_first.concepts)):
            yield lost_first._replace(concepts=replace(lost_first.concepts, stand_in=stand_in))
        yield from (
            StageOrder(concepts.leading_with([name]))
            for name in image.ever_missing
            if name != lost[0]
        )

    def _next_order(self, image: _ImageState) -> StageOrder | None:
        """Returns an untried order, or None if there is none or the image lacks nothing."""
        _, *tried = (attempt.order for attempt in image.attempts)
        if not image.best.missing_names(image.best.result):
            return None
        return next((order for order in self._candidate_orders(image) if order not in tried), None)

    def _search(self, order: StageOrder, images: Sequence[_ImageState]) -> None:
        """Searches the switch for these images in one order, and adds an attempt to each."""
        sampler = self.sampler_for(order.early_prompts)
        self.samplers.append(sampler)
        space = space_for(sampler, "fast", self.span, self.judge.scorer)
        tracks = [image.track_for(order, space) for image in images]
        judge = replace(self.judge, concepts=order.concepts)
        self.warnings.append(run_search(sampler, "fast", space, tracks, judge))
        for image, track in zip(images, tracks, strict=True):
            image.attempts.append(_Attempt(order, space, track))

    def _stage_missing(self, images: Sequence[_ImageState]) -> None:
        """Tries up to `max_tries` orders on each image that lacks a concept."""
        for _ in range(self.max_tries):
            images_by_order: dict[StageOrder, list[_ImageState]] = defaultdict(list)
            for image in images:
                if order := self._next_order(image):
                    images_by_order[order].append(image)
            for order, group in images_by_order.items():
                self._search(order, group)

    def _verdict(self, image: _ImageState) -> Verdict:
        best = image.best
        tried = [attempt.order.concepts for attempt in image.attempts[1:]]
        firsts = " and then ".join(
            dict.fromkeys(concepts.stand_in or concepts.names[0] for concepts in tried)
        )
        advice = "try another seed, or Fix Image"
        if tried:
            advice = f"try a higher latest, another seed, or Fix Image. It drew {firsts} first"
        return verdict_for(
            best.space, best.result, image.attempts[0].result, best.order.concepts, advice
        )

    def _score_plain(self) -> list[_ImageState]:
        """Scores the plain pictures, and returns each image's state with that as its attempt."""
        (sampler,) = self.samplers
        judge = self.judge
        space = replace(space_for(sampler, "fast", self.span, judge.scorer), switch_count=1)
        decoded = judge.decode(self.plain)
        pictures = finished_images(space.plain, self.plain, decoded, judge.assess(decoded))
        tracks = [Track.from_plain(picture, row) for row, picture in enumerate(pictures)]
        for track in tracks:
            track.stop_reason = (
                PASSED.reason if space.is_settled(track.probes) else "nothing was staged"
            )
        return [
            _ImageState(row, [_Attempt(StageOrder(judge.concepts), space, track)])
            for row, track in enumerate(tracks)
        ]

    def outcome(self) -> Outcome:
        """Runs the searches, and returns the best picture of each image with the report."""
        images = self._score_plain()
        if self.samplers[0].steps > 1:
            try:
                self._stage_missing(images)
            # A model or a patch may refuse a change of conditioning in any way.
            except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
                self.warnings.append(f"Staging failed, so the best picture so far stands: {error}")
                is_transient = isinstance(error, PlannerError | torch.cuda.OutOfMemoryError)
                return replace(self._build_outcome(images), is_cut_short=is_transient)
        elif any(image.missing_from_plain for image in images):
            self.warnings.append("There are too few steps to switch.")
        return self._build_outcome(images)

    def _build_outcome(self, images: Sequence[_ImageState]) -> Outcome:
        verdicts = list(map(self._verdict, images))
        best = [image.best for image in images]
        warning = " ".join(
            filter(None, dict.fromkeys([self.judge.concepts.warning, *self.warnings]))
        )
        details = {
            "concepts": verdicts[0].names,
            "threshold": self.judge.scorer.threshold,
            "warning": warning,
            "images": [
                report.verdict_as_json(verdict)
                | {"tried": [attempt.order.early_prompts for attempt in image.attempts[1:]]}
                for verdict, image in zip(verdicts, images, strict=True)
            ],
            "searches": [report.search_as_json(attempt.track, attempt.space) for attempt in best],
            **count_model_calls(*self.samplers),
            "mllm": usage(self.judge.job.calls),
        }
        sheet = report.probe_sheet([attempt.track for attempt in best], verdicts, warning)
        samples = torch.cat([attempt.result.latent for attempt in best])
        return Outcome(
            samples,
            sheet,
            [verdict.switch for verdict in verdicts],
            details,
            format_verdicts(verdicts, warning),
        )
