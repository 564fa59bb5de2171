"""Auto Sampler's way: draw plainly, look, and stage only what was lost."""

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
from .explore import Picture, Track, pictures_of
from .sampling import StagedSampler
from .space import PASSED, Space
from .staging import Judge, Outcome, cost, run_search, space_for
from .verdicts import Verdict, in_words, judged, missing

MOST_TRIES = 2


class Order(NamedTuple):
    concepts: Concepts
    # Whether the second concept gets a stage of its own.
    has_middle: bool = False

    @property
    def early_prompts(self) -> list[str]:
        middle = [self.concepts.middle_prompt] if self.has_middle else []
        return [self.concepts.first_prompt, *middle]


class _Try(NamedTuple):
    order: Order
    space: Space
    track: Track

    @property
    def result(self) -> Picture:
        (picture,) = self.track.results(self.space)
        return picture

    def lacks(self, picture: Picture) -> list[str]:
        return [self.order.concepts.names[place] for place in missing(self.space, picture)]


@dataclass
class _Image:
    row: int
    # The first has only the plain picture.
    tries: list[_Try]

    @property
    def best(self) -> _Try:
        """Each try's result has beaten the plain picture, or is it."""
        return min(reversed(self.tries), key=lambda own: len(own.lacks(own.result)))

    @property
    def lost(self) -> list[str]:
        return self.tries[0].lacks(self.tries[0].result)

    @property
    def ever_lost(self) -> list[str]:
        finished = (
            (own, picture) for own in self.tries for (picture,) in own.track.finished.values()
        )
        return [name for own, picture in finished for name in own.lacks(picture)]

    def has_shown(self, name: str) -> bool:
        return any(
            own.space.passes([probe.scores[own.order.concepts.names.index(name)]])
            for own in self.tries
            for probe in own.track.probes
        )

    def track_for(self, order: Order, space: Space) -> Track:
        plain, names = self.tries[0].result, self.tries[0].order.concepts.names
        scores = tuple(plain.probe.scores[names.index(name)] for name in order.concepts.names)
        probe = replace(plain.probe, switch=space.plain, scores=scores)
        return Track.after(replace(plain, probe=probe), self.row)


@dataclass
class Rescue:
    """Each image of a batch keeps its plain picture, unless a staged one is seen to be better."""

    # For the prompts of the early stages.
    sampler_for: Callable[[Sequence[str]], StagedSampler]
    judge: Judge
    span: tuple[float, float]
    # Whether the concepts' order is the user's.
    is_typed: bool = False
    # A commoner thing of the first concept's shape, or nothing.
    stand_in_for: Callable[[Concepts], str] = lambda concepts: ""
    most_tries: int = MOST_TRIES
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.samplers = [sampler := self.sampler_for([])]
        self.plain: Tensor = sampler.draw([sampler.plain])

    def _orders(self, image: _Image) -> Iterator[Order]:
        """The likeliest first."""
        concepts, lost = self.judge.concepts, image.lost
        is_crowded = len(concepts.ordered) > 2
        if self.is_typed:
            yield Order(concepts, is_crowded)
        led = Order(concepts.leading_with(lost), is_crowded and len(lost) > 1)
        if len(concepts.ordered) > 1:
            yield led
        if not image.has_shown(lost[0]) and (stand_in := self.stand_in_for(led.concepts)):
            yield led._replace(concepts=replace(led.concepts, stand_in=stand_in))
        yield from (
            Order(concepts.leading_with([name])) for name in image.ever_lost if name != lost[0]
        )

    def _next_order(self, image: _Image) -> Order | None:
        _, *tried = (own.order for own in image.tries)
        if not image.best.lacks(image.best.result):
            return None
        return next((order for order in self._orders(image) if order not in tried), None)

    def _search(self, order: Order, images: Sequence[_Image]) -> None:
        self.samplers.append(sampler := self.sampler_for(order.early_prompts))
        space = space_for(sampler, "fast", self.span, self.judge.scorer)
        tracks = [image.track_for(order, space) for image in images]
        judge = replace(self.judge, concepts=order.concepts)
        self.warnings.append(run_search(sampler, "fast", space, tracks, judge))
        for image, track in zip(images, tracks, strict=True):
            image.tries.append(_Try(order, space, track))

    def _stage(self, images: Sequence[_Image]) -> None:
        for _ in range(self.most_tries):
            alike: dict[Order, list[_Image]] = defaultdict(list)
            for image in images:
                if order := self._next_order(image):
                    alike[order].append(image)
            for order, own in alike.items():
                self._search(order, own)

    def _verdict(self, image: _Image) -> Verdict:
        best, tried = image.best, [own.order.concepts for own in image.tries[1:]]
        firsts = " and then ".join(dict.fromkeys(own.stand_in or own.names[0] for own in tried))
        advice = "try another seed, or Fix Image"
        if tried:
            advice = f"try a higher latest, another seed, or Fix Image. It drew {firsts} first"
        return judged(best.space, best.result, image.tries[0].result, best.order.concepts, advice)

    def _seen_plainly(self) -> list[_Image]:
        (sampler,), judge = self.samplers, self.judge
        space, decoded = (
            replace(space_for(sampler, "fast", self.span, judge.scorer), switches=1),
            judge.decode(self.plain),
        )
        pictures = pictures_of(space.plain, self.plain, decoded, judge.look(decoded))
        tracks = [Track.after(picture, row) for row, picture in enumerate(pictures)]
        for track in tracks:
            track.reason = PASSED.reason if space.is_settled(track.probes) else "nothing was staged"
        return [
            _Image(row, [_Try(Order(judge.concepts), space, own)]) for row, own in enumerate(tracks)
        ]

    def outcome(self) -> Outcome:
        images = self._seen_plainly()
        if self.samplers[0].steps > 1:
            try:
                self._stage(images)
            # A model or a patch may refuse a change of conditioning in any way.
            except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
                self.warnings.append(f"Staging failed, so the best picture so far stands: {error}")
                may_pass = isinstance(error, PlannerError | torch.cuda.OutOfMemoryError)
                return replace(self._told(images), is_cut_short=may_pass)
        elif any(image.lost for image in images):
            self.warnings.append("There are too few steps to switch.")
        return self._told(images)

    def _told(self, images: Sequence[_Image]) -> Outcome:
        each, best = list(map(self._verdict, images)), [image.best for image in images]
        warning = " ".join(
            filter(None, dict.fromkeys([self.judge.concepts.warning, *self.warnings]))
        )
        told = {
            "concepts": each[0].names,
            "threshold": self.judge.scorer.threshold,
            "warning": warning,
            "images": [
                report.as_json(verdict)
                | {"tried": [own.order.early_prompts for own in image.tries[1:]]}
                for verdict, image in zip(each, images, strict=True)
            ],
            "searches": [report.summary(own.track, own.space) for own in best],
            **cost(*self.samplers),
            "mllm": usage(self.judge.job.calls),
        }
        sheet = report.probe_sheet([own.track for own in best], each, warning)
        samples = torch.cat([own.result.latent for own in best])
        return Outcome(samples, sheet, [own.switch for own in each], told, in_words(each, warning))
