"""Carries out the user's orders. Each applies exactly, or lapses with a note."""

from dataclasses import replace

from ...common.instruction import Instruction
from ...common.job import Job
from ...common.pixels.boxes import Box
from ..checks.correcting import corrected_checklist
from ..checks.steps import uncovered_steps
from ..repairs import pointed
from ..repairs.adjusting import adjusted, corrected
from ..repairs.pointed import CannotRepairError
from ..repairs.proposal import Situation, Work
from ..seeing.detections import Detections
from ..seeing.marks import Mark
from ..seeing.outlines import Outline
from . import reasons, rechecking
from .orders import POINTED, Order
from .proposing import Proposer
from .run import Run

# What Try more, and going on, may spend.
_EXTRA_PICTURES = 2
# Each has the judge look at every attempt again.
_MAX_CORRECTIONS = 24


def amend_task(run: Run) -> Run:
    """Returns the run with the corrections and rewordings that apply before the first look."""
    plan, checker = run.task.plan, run.task.checker

    def is_early(order: Order) -> bool:
        # With no checker there is no going back, so new words must go into the plan now.
        is_for_plan = order.do == "reword" and not checker
        return is_for_plan or (order.after == 0 and order.do in ("correct", "reword"))

    if not (early := list(filter(is_early, run.overrides.orders))):
        return run
    corrections = {order.old: order.words for order in early if order.do == "correct"}
    rewordings = {order.old: order.words for order in early if order.do == "reword"}
    steps = list(filter(None, (rewordings.get(step, step) for step in plan.steps)))
    if checker:
        corrected = [check for check in checker.checklist.checks if check.question in corrections]
        if plan.is_from_checks:  # A step goes with the check that it was made from.
            steps = uncovered_steps(plan, corrected)
        checker = replace(checker, checklist=corrected_checklist(checker.checklist, corrections))
        run = run.note(*(f"You corrected or removed: {check.question}" for check in corrected))
        run = run.override(rewordings=rewordings)
    task = replace(run.task, plan=replace(plan, steps=tuple(steps)), checker=checker)
    later = tuple(order for order in run.overrides.orders if not is_early(order))
    return replace(run, task=task).override(orders=later)


def next_command(run: Run, job: Job) -> Run | None:
    """Returns the run after the order or targeted step that is due now, or None if none is."""
    overrides = run.overrides
    if overrides.orders and (after := overrides.orders[0].after) is not None and after <= run.spent:
        return apply_order(run, job)
    if overrides.target_steps and not (overrides.asks_first or overrides.halt_reason):
        return _apply_target_step(run, job)
    return None


def apply_order(run: Run, job: Job) -> Run:
    """Returns the run after its next order, or with a note on why that lapsed."""
    order, *rest = run.overrides.orders
    run = run.override(orders=tuple(rest))
    try:
        return _apply(run, order, job)
    except CannotRepairError as error:
        return _lapse(run, f'Your "{order.do}"', error)


def accept_result(run: Run) -> Run:
    """Returns the run with its last attempt pinned, if the user ordered that one.

    A check that it breaks is waived, so that their edit is not undone behind their back.
    """
    history, last = run.history, run.spent - 1
    action, halt_reason = history.attempts[last].action, run.overrides.halt_reason
    if not (action and (action.is_ordered or (action.is_painted and run.task.tools.only_marks))):
        return run
    source = history.best if action.source is None else action.source
    if history.attempts[last].is_unchanged:
        run = _lapse(run, f'"{action.instruction}"', "the model changed nothing")
        return _pin(run, last, halt_reason and "the picture is as it was")
    pairs = zip(history.findings(source), history.findings(last), strict=True)
    changed = {
        after.check.question
        for before, after in pairs
        if before.verdict != after.verdict or before.count != after.count
    }
    changed |= {run.task.checks[aim.check].question for aim in action.aims}
    return _pin(run, last, halt_reason).override(waived=run.overrides.waived | changed)


def _apply(run: Run, order: Order, job: Job) -> Run:
    index = _find_attempt(run, order)
    if order.do not in ("take", "stop", "more", "again") and not run.task.checker:
        raise CannotRepairError("it needs a checker on Plan Iterator")
    if order.do in POINTED:
        proposer = Proposer(_pin(run, index, _halt_after_edit(run)), may_redraw=False, job=job)
        return proposer.schedule_ordered(_pointed_work(proposer.situation, order))
    match order.do:
        case "take":
            return _pin(run, index, "you chose this one")
        case "stop" if order.setup not in ("", run.overrides.setup):
            raise CannotRepairError("the settings have changed since")
        case "stop":
            return run.override(halt_reason=reasons.STOPPED)
        case "again":
            return _again(run, order, index)
        case "more":
            return _resume(run)
        case "go on":
            return _resume_from(run, index)
        case "mend":
            return _mend_only(run, order.checks or ())
        case "reword":
            return _reword(run, order, index)
        case "correct":
            return _correct(run, order, job)
    assert order.box
    mark = Mark(order.thing.lower(), Box(*order.box), is_there=order.do == "mark")
    marked = rechecking.with_mark(run, index, mark, job)
    return _pin(marked, run.history.best, "" if run.overrides.asks_first else "your outlines stand")


def _apply_target_step(run: Run, job: Job) -> Run:
    step, *rest = run.overrides.target_steps
    run = _pin(run, run.history.best).override(target_steps=tuple(rest), budget=run.budget + 1)
    proposer, target = Proposer(run, may_redraw=False, job=job), run.overrides.target
    assert target is not None
    try:
        return proposer.schedule_ordered(pointed.in_target(proposer.situation, target, step))
    except CannotRepairError as error:
        return _lapse(run, f'The step "{step}"', error)


def _find_attempt(run: Run, order: Order) -> int:
    """Returns the index of the attempt that the order is about."""
    # The result first, since an edit that changed nothing has its source's digest.
    for index in (run.history.best, *range(run.spent)):
        attempt = run.history.attempts[index]
        is_eligible = order.step in (None, index) and (attempt.evidence or not run.task.checker)
        if is_eligible and attempt.picture.digest.startswith(order.on or ""):
            return index
    if order.or_result:
        return run.history.best
    raise CannotRepairError("its picture is not among this run's")


def _lapse(run: Run, what: str, why: Exception | str) -> Run:
    return run.override(has_lapsed=True).note(f"{what} was not carried out: {why}.")


def _pin(run: Run, index: int, halt_reason: str = "") -> Run:
    """Returns the run with that attempt as its result, and halted if a reason is given."""
    return replace(run, history=run.history.pin(index)).override(halt_reason=halt_reason)


def _halt_after_edit(run: Run) -> str:
    """Returns no reason to halt while faults still wait to be ticked."""
    return "" if run.overrides.asks_first else reasons.AS_ASKED


def _again(run: Run, order: Order, index: int) -> Run:
    """Returns the run with that attempt's action pending again, as the user has adjusted it."""
    if not (action := run.history.attempts[index].action) or not action.needs_model:
        raise CannotRepairError("no model made that picture")
    is_adjusted = bool(order.words) or order.strength is not None or order.growth is not None
    if is_adjusted and not (action.patches or order.words):
        raise CannotRepairError("an edit of the whole frame has no mask or strength")
    source = run.history.picture(index if action.source is None else action.source)
    if order.part is not None and order.part >= len(action.parts):
        raise CannotRepairError(f"that repair has no part {order.part}")
    chosen = action.patches if order.part is None else action.parts[order.part]
    patches = tuple(
        adjusted(patch, source, order.words, order.strength, order.growth)
        if patch in chosen
        else patch
        for patch in action.patches
    )
    seed = action.seed if is_adjusted else run.new_picture().seed
    # The judge is asked whether these words were followed, so they must be the new ones.
    is_reworded = order.words and (not patches or any(patch.changes_by_words for patch in chosen))
    words = Instruction.read(order.words) if is_reworded else action.instruction
    action = replace(
        action, seed=seed, instruction=words, patches=patches, aims=(), is_ordered=True
    )
    return replace(_pin(run, run.history.best, _halt_after_edit(run)), pending=action)


def _resume(run: Run) -> Run:
    """Returns the run free to go on, with some more pictures and one for each step that is left."""
    steps_left = sum(finding.check in run.task.step_checks for finding in run.history.still_wrong)
    budget = max(run.overrides.budget, run.spent + _EXTRA_PICTURES + steps_left)
    return run.override(halt_reason="", asks_first=False, budget=budget)


def _resume_from(run: Run, index: int) -> Run:
    """Returns the run resumed from that attempt. Its steps are done, whatever the judge saw."""
    task, actions = run.task, run.history.actions_to(index)
    aimed_at = {task.checks[aim.check] for action in actions for aim in action.aims}
    done = {check.question for check in aimed_at.intersection(task.step_checks)}
    return _resume(_pin(run, index).override(waived=run.overrides.waived | done))


def _mend_only(run: Run, questions: tuple[str, ...]) -> Run:
    """Returns the run free to mend the ticked questions, with its other faults waived."""
    if not {check.question for check in run.task.checks}.issuperset(questions):
        raise CannotRepairError("it names a check that this run lacks")
    failed = {finding.check.question for finding in run.history.with_verdict("failed")}
    return run.override(asks_first=False, halt_reason="", waived=frozenset(failed - set(questions)))


def _reword(run: Run, order: Order, source: int) -> Run:
    """Returns the run with an earlier edit of that source pending again, in the user's words."""
    edits = run.history.edits_of(source)
    if not (edit := next((edit for edit in edits if edit.instruction == order.old), None)):
        raise CannotRepairError("no editor was given those words")
    if not run.task.tools.has_editor:
        raise CannotRepairError("a painter takes no sentences")
    run = _resume(_pin(run, source))
    run = run.override(rewordings={**run.overrides.rewordings, order.old: order.words})
    return run.schedule(replace(run.new_edit(order.old, source), aims=edit.aims))


def _correct(run: Run, order: Order, job: Job) -> Run:
    if run.overrides.correction_count >= _MAX_CORRECTIONS:
        raise CannotRepairError(
            f"the limit is {_MAX_CORRECTIONS} corrections. Type your own checks"
        )
    run = run.override(correction_count=run.overrides.correction_count + 1)
    run = rechecking.with_correction(run, order.old, order.words, job)
    return run if run.overrides.asks_first else _resume(run)


def _pointed_outline(detections: Detections, order: Order) -> Outline:
    if order.box:
        return detections.outlines([Box(*order.box)])[0]
    assert order.point
    if outline := detections.outline_at(order.point):
        return outline
    raise CannotRepairError("nothing could be outlined there. Drag a box round it")


def _pointed_work(situation: Situation, order: Order) -> Work:
    is_repainted = order.do in ("redraw", "change")
    if is_repainted and order.box:
        outline = Outline.of_box(Box(*order.box))
    else:
        outline = _pointed_outline(situation.sight, order)
    outline = corrected(situation.sight, outline, order.plus, order.minus)
    if is_repainted:
        repaint = pointed.change if order.do == "change" else pointed.redraw
        return repaint(situation, outline, order.thing, order.words)
    if order.do == "move" and order.to:
        (x, y), (to_x, to_y) = order.point or (outline.box.x, outline.box.y), order.to
        return pointed.move(situation, outline, order.thing, to_x - x, to_y - y)
    repair = pointed.remove if order.do == "remove" else pointed.copy
    return repair(situation, outline, order.thing)
