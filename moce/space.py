"""What a search moves in: switches, probes, and how probes compare."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

# The step at which each later stage begins. All zeros is plain sampling.
Switch = tuple[int, ...]

# Up to this many steps there are few places to switch, and one prediction is a good picture.
MOST_SHORT_STEPS = 12
# A similarity that is less than this share of another is the mark of a blind spot.
_LOPSIDED = 2 / 3
# Of the threshold. Among probes that all fail, a staged one must be this much nearer to passing.
_CLEAR_LEAD = 0.25


@dataclass(frozen=True)
class Move:
    switch: Switch
    # A sketch gets from the switch to a picture in a step or a few. It can't be the result.
    sketch: bool = False


@dataclass(frozen=True)
class Ending:
    reason: str


PASSED = Ending("every concept is above the threshold")
NONE_PASSED = Ending("no probe had every concept above the threshold, so the best one was kept")


@dataclass(frozen=True)
class Probe:
    switch: Switch
    sketch: bool
    # One for each concept, in the order in which they are drawn.
    scores: tuple[float, ...]
    # The checks that it fails, where the scorer knows the prompt's checks.
    faults: frozenset[Hashable] = frozenset()

    @property
    def is_plain(self) -> bool:
        return not any(self.switch)

    @property
    def weakest(self) -> int:
        return self.scores.index(min(self.scores))

    @property
    def holds_first(self) -> bool:
        return self.weakest != 0


@dataclass(frozen=True)
class Space:
    steps: int
    earliest: int
    latest: int
    threshold: float | None
    tolerance: float
    switches: int = 1
    # A similarity's threshold is rough, where a probability's means what it says.
    scores_are_probabilities: bool = False
    # The paper ranks probes by their lowest score, before anything else.
    ranks_as_paper: bool = False

    @property
    def is_short(self) -> bool:
        return self.steps <= MOST_SHORT_STEPS

    @property
    def plain(self) -> Switch:
        return (0,) * self.switches

    def kept(self, scores: Iterable[float]) -> int:
        """How many of the concepts are there."""
        return len([s for s in scores if self.threshold is not None and s > self.threshold])

    def passes(self, scores: Sequence[float]) -> bool:
        return self.kept(scores) == len(scores)

    def convinces(self, scores: Sequence[float]) -> bool:
        is_even = self.scores_are_probabilities or min(scores) > _LOPSIDED * max(scores)
        return is_even and self.passes(scores)

    def _lowest(self, probe: Probe) -> float:
        """With a head start for plain sampling, which is what the user would have had."""
        if not probe.is_plain:
            return min(probe.scores)
        lead = 0.0 if self.passes(probe.scores) else _CLEAR_LEAD * (self.threshold or 0.0)
        return min(probe.scores) + max(lead, self.tolerance)

    def best(self, probes: Iterable[Probe]) -> Probe:
        """The most concepts, then the highest lowest score, and in a near tie a far higher sum."""
        rivals = list(probes)
        if not self.ranks_as_paper:
            most = max(self.kept(probe.scores) for probe in rivals)
            rivals = [probe for probe in rivals if self.kept(probe.scores) == most]
        leader = max(rivals, key=self._lowest)
        tied = [p for p in rivals if min(p.scores) >= min(leader.scores) - self.tolerance / 2]
        fullest = max(tied, key=lambda probe: sum(probe.scores))
        # Without a threshold, only the sum shows that one has a concept more.
        has_more = sum(fullest.scores) - sum(leader.scores) > max(leader.scores) / 2
        return fullest if has_more else leader

    def beats(self, staged: Probe, plain: Probe) -> bool:
        """Plain was seen to fail, and this is better in something and worse in nothing."""
        pairs = zip(plain.scores, staged.scores, strict=True)
        loses = any(self.passes([before]) and not self.passes([after]) for before, after in pairs)
        if self.convinces(plain.scores) or loses or not staged.faults <= plain.faults:
            return False
        has_more = self.kept(staged.scores) > self.kept(plain.scores)
        # Where a threshold says little, the scores themselves have to.
        is_rough = self.threshold is None or self.passes(plain.scores)
        return has_more or (is_rough and self.best([plain, staged]) is staged)

    def result(self, finished: Sequence[Probe]) -> Probe:
        """The fast search finishes the plain picture first, and it is the one to beat."""
        plain, *staged = finished
        if self.ranks_as_paper or not plain.is_plain:
            return self.best(finished)
        return self.best([probe for probe in staged if self.beats(probe, plain)] or [plain])

    def is_settled(self, probes: Sequence[Probe]) -> bool:
        result = self.result([probe for probe in probes if not probe.sketch])
        return self.convinces(result.scores) if result.is_plain else self.passes(result.scores)


def latest_probes(probes: Iterable[Probe]) -> dict[Switch, Probe]:
    """A finished picture overrules its own sketch."""
    return {probe.switch: probe for probe in probes}
