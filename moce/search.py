"""Which switch to try next, as pure functions of the probes so far."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from .short import short_round, sketch_to_finish
from .space import NONE_PASSED, PASSED, Ending, Move, Probe, Space, Switch, latest_probes

# The first switch lies between these shares of the steps, in the authors' search.
USUAL_SPAN = 0.025, 0.475
# With few steps a shape can be settled later than that.
WIDE_SPAN = 0.025, 0.65
# Released schedules for large models switch between 4% and 18% of the steps.
_FIRST_GUESS_SHARE = 0.15
_MAX_SKETCHES_PER_SWITCH = 5
_MAX_FINISHED_PROBES = 2
_THIRD_CONCEPT_INDEX = 2


def _bisect(
    space: Space, low: int, high: int, scores_by_step: Mapping[int, Sequence[float]]
) -> int | Ending:
    """Returns the next step to probe between `low` and `high`, or the reason to stop.

    `scores_by_step` holds two scores for each step tried: that of what is drawn before the step,
    and that of what comes after.
    """
    while low <= high:
        step = (low + high) // 2
        if step not in scores_by_step:
            return step
        before, after = scores_by_step[step]
        if space.passes((before, after)):
            return PASSED
        if abs(before - after) < space.tolerance:
            return Ending("the scores are balanced")
        low, high = (low, step - 1) if before > after else (step + 1, high)
    return Ending("the interval closed")


def binary(space: Space, probes: Sequence[Probe]) -> Move | Ending:
    """Returns the next move of the paper's search (section 4), or the reason to stop.

    It bisects on the sign of D, the difference between the first two concepts' scores. A second
    switch is bisected after the first.
    """
    halfway = space.steps // 2
    first_phase = [
        probe
        for probe in probes
        if probe.switch[-1] == max(probe.switch[0], halfway) or not probe.switch[1:]
    ]
    scores_by_step = {probe.switch[0]: probe.scores[:2] for probe in first_phase}
    step = _bisect(space, space.earliest, space.latest, scores_by_step)
    if not isinstance(step, Ending):
        return Move((step, max(step, halfway))[: space.switch_count])
    if space.switch_count == 1:
        return step
    if any(space.passes(probe.scores) for probe in probes):
        return PASSED
    first = max(scores_by_step, key=lambda tried: min(scores_by_step[tried]))
    scores_by_second_step = {
        probe.switch[1]: (min(probe.scores[:2]), probe.scores[2])
        for probe in probes
        if probe.switch[0] == first
    }
    step = _bisect(space, first, space.steps - 1, scores_by_second_step)
    return step if isinstance(step, Ending) else Move((first, step))


def _middle_of_widest_gap(tried: Iterable[int], low: int, high: int) -> int:
    """Returns the step in the middle of the longest untried run from `low` to `high`.

    Scores need not be monotonic, so the gaps are worth a look once the bracket has closed.
    """
    edges = sorted({low - 1, high + 1, *(step for step in tried if low <= step <= high)})
    left, right = max(pairwise(edges), key=lambda gap: gap[1] - gap[0])
    return min(max((left + right) // 2, low), high)


def _next_first_step(space: Space, probes: Sequence[Probe]) -> int:
    """Returns the first switch to try: it doubles until the first concept holds, then bisects."""
    staged = [probe for probe in probes if probe.switch[0]]
    high = min((probe.switch[0] for probe in staged if probe.holds_first), default=None)
    low = max(
        (probe.switch[0] for probe in staged if not high or probe.switch[0] < high), default=0
    )
    step = (low + high) // 2 if high else max(2 * low, round(_FIRST_GUESS_SHARE * space.steps))
    step = min(max(step, space.earliest), space.latest)
    tried = [probe.switch[0] for probe in staged]
    return _middle_of_widest_gap(tried, space.earliest, space.latest) if step in tried else step


def _next_pair(space: Space, probes: Sequence[Probe]) -> Switch:
    """Returns the next two switches to try, for three concepts.

    It keeps a first switch that holds, and bisects the second between the other two concepts.
    """
    held_steps = [probe.switch[0] for probe in probes if probe.switch[0] and probe.holds_first]
    lost_steps = [probe.switch[0] for probe in probes if not probe.holds_first]
    first = min(
        (step for step in held_steps if step not in lost_steps),
        default=_next_first_step(space, probes),
    )
    with_same_first = [probe for probe in probes if probe.switch[0] == first]
    losing_third = [
        probe for probe in with_same_first if probe.weakest_index >= _THIRD_CONCEPT_INDEX
    ]
    high = min((probe.switch[1] for probe in losing_third), default=space.steps)
    low = max(
        (probe.switch[1] for probe in with_same_first if probe.switch[1] < high), default=first
    )
    step = (low + high) // 2
    tried = [probe.switch[1] for probe in with_same_first]
    return first, _middle_of_widest_gap(tried, first, space.steps - 1) if step in tried else step


def _next_long_move(space: Space, probes: Sequence[Probe]) -> Move | Ending:
    """Returns the fast search's next move on a long schedule, or the reason to stop."""
    current = list(latest_probes(probes).values())
    finished = [probe for probe in current if not (probe.sketch or probe.is_plain)]
    if len(finished) >= _MAX_FINISHED_PROBES:
        return NONE_PASSED
    sketches = [probe for probe in current if probe.sketch]
    if space.switch_count > 1:
        switch = _next_pair(space, current)
    else:
        switch = (_next_first_step(space, current),)
    is_spent = len(current) > _MAX_SKETCHES_PER_SWITCH * space.switch_count
    is_new = all(probe.switch != switch for probe in current)
    is_promising = any(space.passes_clearly(sketch.scores) for sketch in sketches)
    if is_new and not is_spent and not is_promising:
        return Move(switch, sketch=True)
    probe = sketch_to_finish(space, current)
    return Move(probe.switch) if probe else NONE_PASSED


def next_round(search: str, space: Space, probes: Sequence[Probe]) -> list[Move] | Ending:
    """Returns the moves to draw before the judge's next visit, or the reason to stop.

    The moves are either all sketches, or one finished picture. The fast search finishes the plain
    picture first. If that fails, it sketches switches, and finishes only a likely one.
    """
    if search != "fast":
        move = binary(space, probes)
    elif not probes:
        move = Move(space.plain)
    elif space.is_settled(probes):
        move = PASSED
    elif space.is_short:
        return short_round(space, probes)
    else:
        move = _next_long_move(space, probes)
    return move if isinstance(move, Ending) else [move]
