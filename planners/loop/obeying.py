"""Carries out the user's orders. Each applies exactly, or lapses with a word."""

from dataclasses import replace
from typing import Any

from ...common.job import Job
from ...common.pixels.boxes import Box
from ...common.pixels.shapes import Shape
from ..repairs import pointed
from ..repairs.pointed import CannotError
from ..repairs.proposal import Work
from ..seeing.marks import Mark
from ..seeing.outlines import Outline, outline_at
from . import relooking
from .choosing import Chooser
from .image_store import name_of
from .orders import POINTED, Order
from .state import Run

STOPPED, TAKEN, AS_ASKED = "you stopped it", "you chose this one", "it was done as you asked"
MARKED, UNCHANGED = "your outlines stand", "the picture is as it was"
# The pictures that Try more, and going on, may spend.
MORE = 2
# Each has the judge look at every attempt again.
_MOST_CORRECTIONS = 24


def _steered(run: Run, **changes: Any) -> Run:
    return replace(run, helm=replace(run.helm, **changes))


def _attempt_named(run: Run, digest: str | None) -> int:
    """The result first, since an edit that changed nothing has its source's digest."""
    for index in (run.chosen, *range(len(run.attempts))):
        attempt = run.attempts[index]
        is_judged = attempt.evidence or not run.checker
        if is_judged and name_of(attempt.picture).startswith(digest or ""):
            return index
    raise CannotError("its picture is not among this run's")


def _kept(run: Run, index: int, halt: str) -> Run:
    return _steered(replace(run, taken=None), base=(index, len(run.attempts)), halt=halt)


def _going_on(run: Run) -> Run:
    """Each of the plan's steps that is left gets a picture too."""
    steps_left = [own for own in run.still_wrong if run.checks[own] in run.step_checks]
    allowed = max(run.helm.allowed, len(run.attempts) + MORE + len(steps_left))
    return _steered(
        replace(run, last_step=None, taken=None), halt="", asks_first=False, allowed=allowed
    )


def _from(run: Run, index: int) -> Run:
    """A step that the user has kept is done, whatever the judge made of it."""
    actions = filter(None, (run.attempts[own].action for own in run.lineage(index)))
    aimed_at = {run.checks[aim.check] for action in actions for aim in action.aims}
    done = {check.question for check in aimed_at.intersection(run.step_checks)}
    return _going_on(_steered(_kept(run, index, ""), waived=run.helm.waived | done))


def _outline(chooser: Chooser, order: Order) -> Outline:
    sight = chooser.situation.sight
    if order.box:
        return sight.outlines([Box(*order.box)])[0]
    assert order.point
    if not (found := outline_at(sight.locator, sight.image, order.point, sight.job)):
        raise CannotError("nothing could be outlined there. Drag a box round it")
    return found


def _pointed_work(chooser: Chooser, order: Order) -> Work:
    situation, thing = chooser.situation, order.thing
    if order.do in ("redraw", "change"):
        core = Shape.of_box(Box(*order.box) if order.box else _outline(chooser, order).box)
        if order.do == "change":
            return pointed.change(situation, core, thing, order.words)
        return pointed.redraw(situation, core, thing, order.words)
    outline = _outline(chooser, order)
    if order.do == "move" and order.to:
        (x, y), (to_x, to_y) = order.point or (outline.box.x, outline.box.y), order.to
        return pointed.move(situation, outline, thing, to_x - x, to_y - y)
    return (pointed.remove if order.do == "remove" else pointed.copy)(situation, outline, thing)


def _reworded(run: Run, order: Order, source: int) -> Run:
    actions = (own.action for own in run.attempts if own.action and own.action.source == source)
    old = next((action for action in actions if action.instruction == order.old), None)
    if not (old and run.tools.edits):
        raise CannotError(
            "no editor was given those words" if not old else "a painter takes no sentences"
        )
    run = _going_on(_kept(run, source, ""))
    run = replace(run, rewordings={**run.rewordings, order.old: order.words})
    return run.then(replace(run.action(order.old, source), aims=old.aims))


def _ticked(run: Run, questions: tuple[str, ...]) -> Run:
    asked = {check.question for check in run.checks}
    if not asked.issuperset(questions):
        raise CannotError("it names a check that this run lacks")
    wrong = {own.check.question for own in run.findings(run.chosen) if own.verdict == "failed"}
    return _steered(run, asks_first=False, halt="", waived=frozenset(wrong - set(questions)))


def _obeyed(run: Run, order: Order, job: Job) -> Run:
    index = _attempt_named(run, order.on)
    if order.do not in ("take", "stop", "more") and not run.checker:
        raise CannotError("it needs a checker on Plan Iterator")
    if order.do in POINTED:
        chooser = Chooser(_kept(run, index, AS_ASKED), may_redraw=False, job=job)
        return chooser.as_asked(_pointed_work(chooser, order))
    match order.do:
        case "take":
            return _kept(run, index, TAKEN)
        case "stop" if order.setup not in ("", run.helm.setup):
            raise CannotError("the settings have changed since")
        case "stop":
            return _steered(run, halt=STOPPED)
        case "more":
            return _going_on(run)
        case "go on":
            return _from(run, index)
        case "mend":
            return _ticked(run, order.checks or ())
        case "reword":
            return _reworded(run, order, index)
        case "correct" if run.helm.corrections >= _MOST_CORRECTIONS:
            raise CannotError(f"the limit is {_MOST_CORRECTIONS} corrections. Type your own checks")
        case "correct":
            run = _steered(run, corrections=run.helm.corrections + 1)
            corrected = relooking.with_correction(run, order.old, order.words, job)
            return corrected if run.helm.asks_first else _going_on(corrected)
    assert order.box
    mark = Mark(order.thing.lower(), Box(*order.box), is_there=order.do == "mark")
    marked = relooking.with_mark(run, index, mark, job)
    return _kept(marked, index, "" if run.helm.asks_first else MARKED)


def _lapsed(run: Run, what: str, why: Exception | str) -> Run:
    return _steered(run, has_lapsed=True).noting(f"{what} was not carried out: {why}.")


def next_order(run: Run, job: Job) -> Run:
    order, *rest = run.helm.orders
    run = _steered(run, orders=tuple(rest))
    try:
        return _obeyed(run, order, job)
    except CannotError as error:
        return _lapsed(run, f'Your "{order.do}"', error)


def next_targeted_step(run: Run, job: Job) -> Run:
    step, *rest = run.helm.targeted
    allowed = max(run.helm.allowed, run.budget + 1)
    run = _steered(_kept(run, run.chosen, ""), targeted=tuple(rest), allowed=allowed)
    chooser = Chooser(run, may_redraw=False, job=job)
    assert run.helm.target is not None
    try:
        return chooser.as_asked(pointed.in_target(chooser.situation, run.helm.target, step))
    except CannotError as error:
        return _lapsed(run, f'The step "{step}"', error)


def with_their_result(run: Run) -> Run:
    """What the user asked for is kept, and a check that it breaks is not mended behind their back."""
    index, action = len(run.attempts) - 1, run.attempts[-1].action
    assert action
    assert action.source is not None
    if run.attempts[index].is_unchanged:
        run = _lapsed(run, f'"{action.instruction}"', "the model changed nothing")
        return _kept(run, index, run.helm.halt and UNCHANGED)
    pairs = zip(run.findings(action.source), run.findings(index), strict=True)
    broken = {
        after.check.question
        for before, after in pairs
        if before.verdict != after.verdict or before.count != after.count
    }
    return _steered(_kept(run, index, run.helm.halt), waived=run.helm.waived | broken)
