"""The fast search for a schedule of few steps.

All switches share their first steps, and a sketch is the one prediction after its switch. So every
switch can be sketched for about the cost of one picture, and the judge sees them in one visit.
"""

from collections.abc import Collection, Mapping, Sequence
from statistics import median

from .space import NONE_PASSED, Ending, Move, Probe, Space, Switch, latest_probes

_MAX_SKETCHES_PER_ROUND = 5
# A sketch near the edge of its window can mislead, so the runner-up gets its turn.
_MAX_FINISHED_PROBES = 2


def _evenly_spaced(first: int, last: int) -> list[int]:
    """Returns one round's worth of steps, spread evenly from `first` to `last`."""
    count = min(last - first + 1, _MAX_SKETCHES_PER_ROUND)
    return [round(first + (last - first) * index / max(count - 1, 1)) for index in range(count)]


def _direct_switches(space: Space) -> list[Switch]:
    """Returns the switches that go straight from the first concept to the whole prompt."""
    return [(step,) * space.switch_count for step in _evenly_spaced(space.earliest, space.latest)]


def _middle_stage_switches(space: Space, probe_by_switch: Mapping[Switch, Probe]) -> list[Switch]:
    """Returns switches that give the second concept a stage of its own.

    They all keep the first step that did best on the first two concepts.
    """
    direct = [probe_by_switch[switch] for switch in _direct_switches(space)]
    on_first_two = [Probe(probe.switch, probe.sketch, probe.scores[:2]) for probe in direct]
    first = _most_central(space, on_first_two).switch[0]
    return [(first, step) for step in _evenly_spaced(first + 1, space.steps - 1)]


def _most_central(space: Space, probes: Sequence[Probe]) -> Probe:
    """Returns the best probe or, of several as good, the one in the middle of their steps."""
    best = space.best(probes)
    as_good = [
        probe
        for probe in probes
        if space.count_present(probe.scores) == space.count_present(best.scores)
        and min(probe.scores) >= min(best.scores) - space.tolerance
    ]
    middle = median(probe.switch[-1] for probe in as_good)
    return min(as_good, key=lambda probe: abs(probe.switch[-1] - middle))


def _untried_sketches(
    switches: Sequence[Switch], probe_by_switch: Mapping[Switch, Probe]
) -> list[Move]:
    return [Move(switch, sketch=True) for switch in switches if switch not in probe_by_switch]


def sketch_to_finish(space: Space, probes: Collection[Probe]) -> Probe | None:
    """Returns the sketch to finish next, or None.

    That is a sketch that passes. Failing that, one guess is allowed, because a sketch that shows
    nothing is no evidence against its switch.
    """
    (plain,) = (probe for probe in probes if probe.is_plain)
    sketches = [probe for probe in probes if probe.sketch]
    finished_count = len(probes) - len(sketches) - 1  # The plain picture is not counted.
    passing = [probe for probe in sketches if space.passes(probe.scores)]
    if passing and finished_count < _MAX_FINISHED_PROBES:
        return _most_central(space, passing)
    better = [
        probe
        for probe in sketches
        if space.count_present(probe.scores) > space.count_present(plain.scores)
    ]
    guesses = better or [probe for probe in sketches if not space.count_present(probe.scores)]
    return _most_central(space, guesses) if guesses and not finished_count else None


def short_round(space: Space, probes: Sequence[Probe]) -> list[Move] | Ending:
    """Returns the next round of moves on a short schedule, or the reason to stop."""
    probe_by_switch = latest_probes(probes)
    if moves := _untried_sketches(_direct_switches(space), probe_by_switch):
        return moves
    is_promising = any(
        space.passes_clearly(probe_by_switch[switch].scores) for switch in _direct_switches(space)
    )
    if space.switch_count > 1 and not is_promising:
        switches = _middle_stage_switches(space, probe_by_switch)
        if moves := _untried_sketches(switches, probe_by_switch):
            return moves
    probe = sketch_to_finish(space, probe_by_switch.values())
    return [Move(probe.switch)] if probe else NONE_PASSED
