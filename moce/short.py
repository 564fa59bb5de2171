"""The fast search for a schedule of few steps.

All switches share their first steps, and a sketch is the one prediction after its switch. So every
switch can be sketched for about the cost of one picture, and the judge sees them in one visit.
"""

from collections.abc import Mapping, Sequence
from statistics import median

from .space import NONE_PASSED, PASSED, Ending, Move, Probe, Space, Switch, latest_probes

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
        if space.passes(probe.scores) and min(probe.scores) >= min(best.scores) - space.tolerance
    ]
    if best.is_plain or not as_good:
        return best
    middle = median(probe.switch[-1] for probe in as_good)
    return min(as_good, key=lambda probe: abs(probe.switch[-1] - middle))


def _sketches(switches: Sequence[Switch], known: Mapping[Switch, Probe]) -> list[Move]:
    return [Move(switch, sketch=True) for switch in switches if switch not in known]


def _to_finish(space: Space, known: Mapping[Switch, Probe]) -> Probe | None:
    finished = [probe for probe in known.values() if not probe.sketch]
    hopeful = [probe for probe in known.values() if probe.sketch and space.passes(probe.scores)]
    if hopeful and len([probe for probe in finished if not probe.is_plain]) < _MOST_FINISHED:
        return _most_central(space, hopeful)
    if not finished:
        return space.best(known.values())
    plain = known[space.plain]
    # The result must not be worse than no search at all.
    is_better = space.kept(plain.scores) > space.kept(space.best(finished).scores)
    return plain if plain.sketch and is_better else None


def short_round(space: Space, probes: Sequence[Probe]) -> list[Move] | Ending:
    known = latest_probes(probes)
    if any(space.passes(probe.scores) for probe in known.values() if not probe.sketch):
        return PASSED
    plain = known.get(space.plain)
    if plain is None:
        return [Move(space.plain, sketch=True)]
    if plain.sketch and space.convinces(plain.scores):
        return [Move(space.plain)]
    if moves := _sketches(_openings(space), known):
        return moves
    is_promising = any(space.convinces(known[switch].scores) for switch in _openings(space))
    if (
        space.switches > 1
        and not is_promising
        and (moves := _sketches(_with_middle_stage(space, known), known))
    ):
        return moves
    probe = _to_finish(space, known)
    return [Move(probe.switch)] if probe else NONE_PASSED
