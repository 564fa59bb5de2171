"""The fast search for a schedule of few steps.

All switches share their first steps, and a sketch is the one prediction after its switch. So every
switch can be sketched for about the cost of one picture, and the judge sees them in one visit.
"""

from collections.abc import Collection, Mapping, Sequence
from statistics import median

from .space import NONE_PASSED, Ending, Move, Probe, Space, Switch, latest_probes

_MOST_IN_A_ROUND = 5
# A sketch near the edge of its window can mislead, so the runner-up gets its turn.
_MOST_FINISHED = 2


def _spread(first: int, last: int) -> list[int]:
    count = min(last - first + 1, _MOST_IN_A_ROUND)
    return [round(first + (last - first) * place / max(count - 1, 1)) for place in range(count)]


def _openings(space: Space) -> list[Switch]:
    """Straight from the first concept to the whole prompt."""
    return [(step,) * space.switches for step in _spread(space.earliest, space.latest)]


def _with_middle_stage(space: Space, known: Mapping[Switch, Probe]) -> list[Switch]:
    """Keeps a first switch that holds two concepts, and gives the second more time."""
    openings = [known[switch] for switch in _openings(space)]
    first = _most_central(
        space, [Probe(p.switch, p.sketch, p.scores[:2]) for p in openings]
    ).switch[0]
    return [(first, step) for step in _spread(first + 1, space.steps - 1)]


def _most_central(space: Space, probes: Sequence[Probe]) -> Probe:
    """The best. Of several as good, the one farthest from the edges of their window."""
    best = space.best(probes)
    as_good = [
        probe
        for probe in probes
        if space.kept(probe.scores) == space.kept(best.scores)
        and min(probe.scores) >= min(best.scores) - space.tolerance
    ]
    middle = median(probe.switch[-1] for probe in as_good)
    return min(as_good, key=lambda probe: abs(probe.switch[-1] - middle))


def _sketches(switches: Sequence[Switch], known: Mapping[Switch, Probe]) -> list[Move]:
    return [Move(switch, sketch=True) for switch in switches if switch not in known]


def worth_finishing(space: Space, known: Collection[Probe]) -> Probe | None:
    """A sketch that passes. Failing that, one guess: a sketch that shows nothing is no evidence."""
    (plain,) = (probe for probe in known if probe.is_plain)
    sketches = [probe for probe in known if probe.sketch]
    tries = len(known) - len(sketches) - 1
    hopeful = [probe for probe in sketches if space.passes(probe.scores)]
    if hopeful and tries < _MOST_FINISHED:
        return _most_central(space, hopeful)
    better = [probe for probe in sketches if space.kept(probe.scores) > space.kept(plain.scores)]
    guesses = better or [probe for probe in sketches if not space.kept(probe.scores)]
    return _most_central(space, guesses) if guesses and not tries else None


def short_round(space: Space, probes: Sequence[Probe]) -> list[Move] | Ending:
    known = latest_probes(probes)
    if moves := _sketches(_openings(space), known):
        return moves
    is_promising = any(space.convinces(known[switch].scores) for switch in _openings(space))
    if (
        space.switches > 1
        and not is_promising
        and (moves := _sketches(_with_middle_stage(space, known), known))
    ):
        return moves
    probe = worth_finishing(space, known.values())
    return [Move(probe.switch)] if probe else NONE_PASSED
