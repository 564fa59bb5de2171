"""The search space of switch steps, the probes drawn in it, and how probes compare."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

# The step at which each later stage begins. All zeros is plain sampling.
Switch = tuple[int, ...]

# Up to this many steps there are few places to switch, and one prediction is a good picture.
MAX_SHORT_STEPS = 12
# A similarity below this share of another's suggests that its concept is missing.
_MIN_BALANCE_RATIO = 2 / 3
# Among probes that all fail, a staged one must lead the plain one by this share of the threshold.
_MIN_LEAD_SHARE = 0.25


@dataclass(frozen=True)
class Move:
    """A search's request to draw a switch."""

    switch: Switch
    # A sketch gets from the switch to a picture in a step or a few. It can't be the result.
    sketch: bool = False


@dataclass(frozen=True)
class Ending:
    """A search's decision to stop."""

    reason: str


PASSED = Ending("every concept is above the threshold")
NONE_PASSED = Ending("no probe had every concept above the threshold, so the best one was kept")


@dataclass(frozen=True)
class Probe:
    """A switch that has been drawn and scored."""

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
    def weakest_index(self) -> int:
        return self.scores.index(min(self.scores))

    @property
    def holds_first(self) -> bool:
        """Returns whether some other concept scores lower than the first."""
        return self.weakest_index != 0


@dataclass(frozen=True)
class Space:
    """The steps that a search may switch at, and its rules for comparing probes."""

    steps: int
    # The first switch lies from `earliest` to `latest`, inclusive.
    earliest: int
    latest: int
    threshold: float | None
    tolerance: float
    switch_count: int = 1
    # A similarity's threshold is rough, where a probability's means what it says.
    scores_are_probabilities: bool = False
    # The paper ranks probes by their lowest score, before anything else.
    ranks_as_paper: bool = False

    @property
    def is_short(self) -> bool:
        return self.steps <= MAX_SHORT_STEPS

    @property
    def plain(self) -> Switch:
        """Returns the switch that means plain sampling."""
        return (0,) * self.switch_count

    def count_present(self, scores: Iterable[float]) -> int:
        """Returns how many scores are above the threshold, which is none without a threshold."""
        return 0 if self.threshold is None else len([s for s in scores if s > self.threshold])

    def passes(self, scores: Sequence[float]) -> bool:
        return self.count_present(scores) == len(scores)

    def passes_clearly(self, scores: Sequence[float]) -> bool:
        """Returns whether the scores pass and, if they are similarities, are not lopsided."""
        if self.scores_are_probabilities:
            return self.passes(scores)
        return min(scores) > _MIN_BALANCE_RATIO * max(scores) and self.passes(scores)

    def _ranking_score(self, probe: Probe) -> float:
        """Returns the probe's lowest score, plus a head start if it is plain.

        Plain sampling is favoured because it is what the user would have had.
        """
        if not probe.is_plain:
            return min(probe.scores)
        lead = 0.0 if self.passes(probe.scores) else _MIN_LEAD_SHARE * (self.threshold or 0.0)
        return min(probe.scores) + max(lead, self.tolerance)

    def best(self, probes: Iterable[Probe]) -> Probe:
        """Returns the probe with the most concepts, then with the highest lowest score.

        In a near tie, a far higher sum of scores wins.
        """
        rivals = list(probes)
        if not self.ranks_as_paper:
            max_present = max(self.count_present(probe.scores) for probe in rivals)
            rivals = [probe for probe in rivals if self.count_present(probe.scores) == max_present]
        leader = max(rivals, key=self._ranking_score)
        floor = min(leader.scores) - self.tolerance / 2
        tied = [probe for probe in rivals if min(probe.scores) >= floor]
        fullest = max(tied, key=lambda probe: sum(probe.scores))
        # Without a threshold, only the sum shows that one has a concept more.
        has_more = sum(fullest.scores) - sum(leader.scores) > max(leader.scores) / 2
        return fullest if has_more else leader

    def beats(self, staged: Probe, plain: Probe) -> bool:
        """Returns whether `plain` falls short, and `staged` is better somehow and worse nowhere."""
        pairs = zip(plain.scores, staged.scores, strict=True)
        loses_concept = any(
            self.passes([before]) and not self.passes([after]) for before, after in pairs
        )
        if self.passes_clearly(plain.scores) or loses_concept or not staged.faults <= plain.faults:
            return False
        has_more = self.count_present(staged.scores) > self.count_present(plain.scores)
        # Where the threshold doesn't tell the two apart, the scores themselves must.
        is_threshold_weak = self.threshold is None or self.passes(plain.scores)
        return has_more or (is_threshold_weak and self.best([plain, staged]) is staged)

    def result(self, finished: Sequence[Probe]) -> Probe:
        """Returns the finished probe to output.

        The fast search finishes the plain picture first, and that is the one to beat.
        """
        plain, *staged = finished
        if self.ranks_as_paper or not plain.is_plain:
            return self.best(finished)
        return self.best([probe for probe in staged if self.beats(probe, plain)] or [plain])

    def is_settled(self, probes: Sequence[Probe]) -> bool:
        """Returns whether the best finished probe is good enough to stop at."""
        result = self.result([probe for probe in probes if not probe.sketch])
        return self.passes_clearly(result.scores) if result.is_plain else self.passes(result.scores)


def latest_probes(probes: Iterable[Probe]) -> dict[Switch, Probe]:
    """Returns the last probe of each switch, so a finished picture overrules its sketch."""
    return {probe.switch: probe for probe in probes}
