"""Which switch to try next, as pure functions of the probes so far."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

from .short import short_round, worth_finishing
from .space import NONE_PASSED, PASSED, Ending, Move, Probe, Space, Switch, latest_probes

# The first switch lies between these shares of the steps, in the authors' search.
USUAL_SPAN = 0.025, 0.475
# With few steps a shape can be settled later than that.
WIDE_SPAN = 0.025, 0.65
# Released schedules for large models switch between 4% and 18% of the steps.
_FIRST_GUESS = 0.15
_SKETCHES_PER_SWITCH = 5
_MAX_FINISHED = 2
# The place of the third concept's score.
_THIRD = 2

Search = Callable[[Space, Sequence[Probe]], Move | Ending]


def _bisect(space: Space, low: int, high: int, seen: Mapping[int, Sequence[float]]) -> int | Ending:
    """`seen` has, by step, the scores of what is drawn before that step and of what comes after."""
    while low <= high:
        step = (low + high) // 2
        if step not in seen:
            return step
        before, after = seen[step]
        if space.passes((before, after)):
            return PASSED
        if abs(before - after) < space.tolerance:
            return Ending("the scores are balanced")
        low, high = (low, step - 1) if before > after else (step + 1, high)
    return Ending("the interval closed")


def binary(space: Space, probes: Sequence[Probe]) -> Move | Ending:
    """MoCE, section 4: bisects on the sign of D. A second switch is bisected after the first."""
    halfway = space.steps // 2
    opening = [p for p in probes if p.switch[-1] == max(p.switch[0], halfway) or not p.switch[1:]]
    seen = {p.switch[0]: p.scores[:2] for p in opening}
    step = _bisect(space, space.earliest, space.latest, seen)
    if not isinstance(step, Ending):
        return Move((step, max(step, halfway))[: space.switches])
    if space.switches == 1:
        return step
    if any(space.passes(probe.scores) for probe in probes):
        return PASSED
    first = max(seen, key=lambda k: min(seen[k]))
    later = {p.switch[1]: (min(p.scores[:2]), p.scores[2]) for p in probes if p.switch[0] == first}
    step = _bisect(space, first, space.steps - 1, later)
    return step if isinstance(step, Ending) else Move((first, step))


def _widest_gap(tried: Iterable[int], low: int, high: int) -> int:
    """Scores need not be monotonic, so a closed bracket leaves the gaps to look into."""
    edges = sorted({low - 1, high + 1, *(step for step in tried if low <= step <= high)})
    left, right = max(pairwise(edges), key=lambda gap: gap[1] - gap[0])
    return min(max((left + right) // 2, low), high)


def _next_first(space: Space, probes: Sequence[Probe]) -> int:
    """Doubles the step until the first concept holds, then bisects."""
    staged = [probe for probe in probes if probe.switch[0]]
    high = min((p.switch[0] for p in staged if p.holds_first), default=None)
    low = max((p.switch[0] for p in staged if not high or p.switch[0] < high), default=0)
    step = (low + high) // 2 if high else max(2 * low, round(_FIRST_GUESS * space.steps))
    step = min(max(step, space.earliest), space.latest)
    tried = [probe.switch[0] for probe in staged]
    return _widest_gap(tried, space.earliest, space.latest) if step in tried else step


def _next_pair(space: Space, probes: Sequence[Probe]) -> Switch:
    """Keeps a first switch that holds, and bisects the second between the other two concepts."""
    held = [p.switch[0] for p in probes if p.switch[0] and p.holds_first]
    lost = [p.switch[0] for p in probes if not p.holds_first]
    first = min((step for step in held if step not in lost), default=_next_first(space, probes))
    same = [probe for probe in probes if probe.switch[0] == first]
    high = min((p.switch[1] for p in same if p.weakest >= _THIRD), default=space.steps)
    low = max((p.switch[1] for p in same if p.switch[1] < high), default=first)
    step, tried = (low + high) // 2, [probe.switch[1] for probe in same]
    return first, _widest_gap(tried, first, space.steps - 1) if step in tried else step


def _long(space: Space, probes: Sequence[Probe]) -> Move | Ending:
    known = list(latest_probes(probes).values())
    finished = [probe for probe in known if not (probe.sketch or probe.is_plain)]
    if len(finished) >= _MAX_FINISHED:
        return NONE_PASSED
    sketches = [probe for probe in known if probe.sketch]
    switch = _next_pair(space, known) if space.switches > 1 else (_next_first(space, known),)
    is_spent = len(known) > _SKETCHES_PER_SWITCH * space.switches
    is_new = all(probe.switch != switch for probe in known)
    if is_new and not is_spent and not any(space.convinces(own.scores) for own in sketches):
        return Move(switch, sketch=True)
    probe = worth_finishing(space, known)
    return Move(probe.switch) if probe else NONE_PASSED


def fast(space: Space, probes: Sequence[Probe]) -> Move | Ending:
    """Finishes the plain picture. If that fails, it sketches switches, and finishes only a likely one."""
    moves = next_round("fast", space, probes)
    return moves if isinstance(moves, Ending) else moves[0]


SEARCHES: dict[str, Search] = {"binary": binary, "fast": fast}


def next_round(search: str, space: Space, probes: Sequence[Probe]) -> list[Move] | Ending:
    """The moves to draw before the judge comes back: all sketches, or one finished picture."""
    if search != "fast":
        move = SEARCHES[search](space, probes)
    elif not probes:
        move = Move(space.plain)
    elif space.is_settled(probes):
        move = PASSED
    elif space.is_short:
        return short_round(space, probes)
    else:
        move = _long(space, probes)
    return move if isinstance(move, Ending) else [move]
