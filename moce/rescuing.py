"""Auto Sampler's method: if the plain picture fails, try other seeds, and stage what they all lose."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..common import seeds
from ..common.blame import FAILURES
from ..common.job import usage
from ..common.pixels import sheets
from . import report
from .concepts import Concepts
from .explore import FinishedImage, Track, finished_images
from .sampling import StagedSampler
from .space import PASSED, Space
from .staging import Outcome, ProbeJudge, count_model_calls, run_search, space_for, unjudged
from .verdicts import Verdict, format_verdicts, missing_indices, verdict_for

DEFAULT_MAX_TRIES = 2
# In plain runs, the first included: enough for three seeds and two searches.
DEFAULT_BUDGET = 7
_STAGING_COST = 2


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
    """One plain picture of an image, or one search for it with one order of the concepts."""

    order: StageOrder
    space: Space
    track: Track
    seed: int
    is_staged: bool = False

    @property
    def result(self) -> FinishedImage:
        (picture,) = self.track.results(self.space)
        return picture

    def missing_names(self, picture: FinishedImage) -> list[str]:
        return [self.order.concepts.names[index] for index in missing_indices(self.space, picture)]


@dataclass
class _ImageState:
    """One image of the batch, and what has been tried for it."""

    row: int
    # The first is KSampler's picture.
    attempts: list[_Attempt]
    best: _Attempt
    # In plain runs.
    spent: float = 1.0

    @property
    def seeds(self) -> list[_Attempt]:
        return [attempt for attempt in self.attempts if not attempt.is_staged]

    @property
    def stagings(self) -> list[_Attempt]:
        return [attempt for attempt in self.attempts if attempt.is_staged]

    @property
    def always_missing(self) -> list[str]:
        """Returns the concepts that every seed has lost."""
        first, *others = (attempt.missing_names(attempt.result) for attempt in self.seeds)
        return [name for name in first if all(name in lost for lost in others)]

    @property
    def has_blind_spot(self) -> bool:
        """Whether enough seeds have lost one concept for it to be no bad luck.

        A prompt of many things loses some by chance, so seeds that differ in that need a third.
        """
        losses = {frozenset(attempt.missing_names(attempt.result)) for attempt in self.seeds}
        needed = 2 + (len(losses) > 1) + len(self.stagings)
        return bool(self.always_missing) and len(self.seeds) >= needed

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
    """Draws each image of a plain batch again if it fails, within a budget.

    Each image keeps its plain picture, unless another is seen to be better.
    """

    plain_sampler: StagedSampler
    # What it has drawn.
    plain: Tensor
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
    budget: int = DEFAULT_BUDGET
    # Returns how many things a picture has, or None if there is no telling.
    count_things: Callable[[Tensor], int | None] = lambda picture: None
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.samplers, self.seed = [self.plain_sampler], self.plain_sampler.seed

    def _candidate_orders(self, image: _ImageState) -> Iterator[StageOrder]:
        """Yields the orders to try for an image, the likeliest to work first."""
        concepts, lost = self.judge.concepts, image.always_missing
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
        """Returns an untried order, if staging is what the image needs and can afford."""
        tried = [attempt.order for attempt in image.stagings]
        is_open = len(tried) < self.max_tries and image.spent + _STAGING_COST <= self.budget
        is_lacking = set(image.always_missing) & set(image.best.missing_names(image.best.result))
        if not (is_open and is_lacking and image.has_blind_spot and self.plain_sampler.steps > 1):
            return None
        return next((order for order in self._candidate_orders(image) if order not in tried), None)

    def _stage(self, order: StageOrder, images: Sequence[_ImageState]) -> None:
        """Searches the switch for these images in one order, on their own seed."""
        self.samplers.append(sampler := self.sampler_for(order.early_prompts))
        space = space_for(sampler, "fast", self.span, self.judge.scorer)
        tracks = [image.track_for(order, space) for image in images]
        judge = replace(self.judge, concepts=order.concepts)
        self.warnings.append(run_search(sampler, "fast", space, tracks, judge))
        cost = sampler.guider.calls / self.plain_sampler.calls_per_picture
        for image, track in zip(images, tracks, strict=True):
            self._add(image, _Attempt(order, space, track, self.seed, is_staged=True), cost)

    def _draw_again(self, number: int, images: Sequence[_ImageState]) -> None:
        """Draws these images, and no others, with that further seed."""
        seed, rows = seeds.derive(self.seed, "again", number), [image.row for image in images]
        self.judge.job.say(f"Trying seed {seed}")
        self.samplers.append(sampler := replace(self.sampler_for([]), seed=seed))
        attempts = self._scored(sampler.draw_rows(rows), rows, seed)
        for image, attempt in zip(images, attempts, strict=True):
            self._add(image, attempt, cost=1)

    def _scored(self, latents: Tensor, rows: Sequence[int], seed: int) -> list[_Attempt]:
        """Returns an attempt for each plain picture."""
        judge, decoded = self.judge, self.judge.decode(latents)
        space = space_for(self.plain_sampler, "fast", self.span, judge.scorer)
        space = replace(space, switch_count=1)
        pictures = finished_images(space.plain, latents, decoded, judge.assess(decoded))
        tracks = list(map(Track.from_plain, pictures, rows))
        for track, picture in zip(tracks, pictures, strict=True):
            track.stop_reason = "nothing was staged" if picture.faults else PASSED.reason
        return [_Attempt(StageOrder(judge.concepts), space, track, seed) for track in tracks]

    def _add(self, image: _ImageState, attempt: _Attempt, cost: float) -> None:
        image.attempts.append(attempt)
        image.spent += cost
        if self._is_better(attempt.result, image.best.result):
            image.best = attempt

    def _is_better(self, new: FinishedImage, old: FinishedImage) -> bool:
        """Returns whether it is right, or mends some faults and has no more strays for that."""
        if not new.probe.faults < old.probe.faults or (new.is_unsure and not old.is_unsure):
            return False
        if not new.faults:
            return True
        before, after = (self.count_things(self.judge.decode(one.latent)) for one in (old, new))
        regained = sum(
            f.is_absence and bool(f.description) for f in set(old.faults) - set(new.faults)
        )
        return before is not None and after is not None and after <= before + regained

    def _mend(self, images: Sequence[_ImageState]) -> None:
        """Goes in rounds, so that images that need the same are drawn together."""
        while wrong := [i for i in images if i.best.result.faults and i.spent + 1 <= self.budget]:
            groups: dict[StageOrder | int, list[_ImageState]] = defaultdict(list)
            for image in wrong:
                groups[self._next_order(image) or len(image.seeds)].append(image)
            for what, group in groups.items():
                if isinstance(what, int):
                    self._draw_again(what, group)
                else:
                    self._stage(what, group)

    def _verdict(self, image: _ImageState) -> Verdict:
        best, plain = image.best, image.attempts[0].result
        verdict = verdict_for(
            best.space, best.result, plain, best.order.concepts, self._advice(image)
        )
        if best.seed == self.seed:
            return verdict
        if verdict.kind == "failed":
            return replace(verdict, sentence=f"Took seed {best.seed}. {verdict.sentence}")
        return replace(
            verdict, kind="rescued", sentence=f"Rescued by seed {best.seed}. Yours was unlucky."
        )

    def _advice(self, image: _ImageState) -> str:
        """Returns the one thing most likely to help, going by what the tries showed."""
        lost = image.best.missing_names(image.best.result)
        if not image.stagings or all(map(image.has_shown, lost)):
            return "add Fix Image, or raise budget"
        tries = f"{len(image.seeds)} seeds and every switch step"
        return f"it vanished on {tries}, so try other words for it"

    def outcome(self) -> Outcome:
        """Returns the best picture of each image, with the report. A failure loses no picture."""
        images: list[_ImageState] = []
        try:
            firsts = self._scored(self.plain, range(len(self.plain)), self.seed)
            images = [_ImageState(row, [first], first) for row, first in enumerate(firsts)]
            self._mend(images)
        # A model or a patch may refuse a change of conditioning in any way.
        except (*FAILURES, AttributeError) as error:
            if not images:
                return unjudged(self.plain_sampler, self.plain, error)
            self.warnings.append(f"It was cut short, so the best picture so far stands: {error}")
            return replace(self._build_outcome(images), is_cut_short=True)
        return self._build_outcome(images)

    def _build_outcome(self, images: Sequence[_ImageState]) -> Outcome:
        verdicts = list(map(self._verdict, images))
        best = [image.best for image in images]
        warnings = dict.fromkeys([self.judge.concepts.warning, *self.warnings])
        warning = " ".join(filter(None, warnings))
        details = {
            "concepts": verdicts[0].names,
            "threshold": self.judge.scorer.threshold,
            "warning": warning,
            "images": [
                report.verdict_as_json(verdict)
                | {
                    "seed": image.best.seed,
                    "seeds": [attempt.seed for attempt in image.seeds],
                    "tried": [attempt.order.early_prompts for attempt in image.stagings],
                }
                for verdict, image in zip(verdicts, images, strict=True)
            ],
            "searches": [report.search_as_json(attempt.track, attempt.space) for attempt in best],
            **count_model_calls(*self.samplers),
            "mllm": usage(self.judge.job.calls),
        }
        others = (a for a in images[0].seeds if a.seed != best[0].seed)
        tiles = [
            sheets.Tile(
                a.result.thumbnail,
                f"seed {a.seed}",
                report.format_scores(a.result.probe.scores, a.order.concepts.names),
                sheets.FAINT,
            )
            for a in others
        ]
        sheet = report.probe_sheet([attempt.track for attempt in best], verdicts, warning, tiles)
        samples = torch.cat([attempt.result.latent for attempt in best])
        switches = [verdict.switch for verdict in verdicts]
        return Outcome(samples, sheet, switches, details, format_verdicts(verdicts, warning))
