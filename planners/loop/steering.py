"""Turns the plan, or the policy's decision, into the run's next action."""

from collections.abc import Callable
from dataclasses import replace

from ...common.job import Job
from ...common.pictures import to_pil
from ..repairs.words import change_of_count, instruction_for
from . import matching, policy, wording
from .state import Checker, Run

NO_EDITOR = "there is no editor in the loop, or it is bypassed, so no edit was made"
UNINSTRUCTED = "the iterator's instruction output reaches no editor, so no step was followed"
STOPPED = "you stopped it"
# Words get a second seed before they are given up.
_TRIES_PER_WORDING = 2


def why_not_regenerate(run: Run) -> str:
    if not run.can_regenerate:
        return "nothing is connected that may draw a new image (see regenerated on the End node, or may_redraw)"
    if run.protect is not None:
        return "a new image could not keep the protected area"
    return "" if run.prompt else "neither the plan nor the checklist has a prompt"


def follow_plan(run: Run) -> Run:
    """GraPE, algorithm 1."""
    done = len(run.attempts) - 1
    if run.is_at_last_step and done < max(len(run.plan.steps), 1):
        return run.stop(STOPPED)
    if run.plan.verdict == "regenerate":
        if obstacle := why_not_regenerate(run):
            return run.stop(f"the verdict is regenerate, but {obstacle}, so the image is unchanged")
        return run.stop("the image was regenerated") if done else run.then()
    if not run.plan.steps:
        return run.stop("the plan has no steps")
    if run.editor == "absent":
        return run.stop(NO_EDITOR)
    if done < len(run.plan.steps):
        return run.then(run.plan.steps[done], source=done)
    if run.editor == "uninstructed":
        return run.stop(UNINSTRUCTED)
    if idle := [str(step) for step, attempt in enumerate(run.attempts) if attempt.is_unchanged]:
        return run.stop(f"the plan is finished, but these steps changed nothing: {', '.join(idle)}")
    return run.stop("every step of the plan was applied")


def _worded(run: Run, by_model: Callable[[], str], by_rule: str) -> tuple[Run, str]:
    if run.words_by_rule:
        return run, by_rule
    try:
        return run, by_model()
    except RuntimeError as error:
        run = run.noting(f"The planner could not reword, so a rule did. {error}")
        return replace(run, words_by_rule=True), by_rule


def _planners_step(run: Run, move: policy.Edit, change: int) -> str | None:
    """The next one that is about this check, while the picture is still the one that it was for."""
    lineage, check = run.lineage(move.source), run.checks[move.target]
    if lineage[0] != 0 or run.plan.is_from_checks:
        return None
    applied = [action.instruction for index in lineage if (action := run.attempts[index].action)]
    steps = matching.steps_for(run.plan.steps, check)
    if check.claim.kind == "count" and (subject := check.claim.subject):
        goes_the_way = matching.Step.adds if change > 0 else matching.Step.removes
        steps = [step for step in steps if goes_the_way(matching.Step.read(step), subject)]
    for instruction in applied:
        if instruction in steps:
            steps.remove(instruction)
    return steps[0] if steps else None


def _edit(run: Run, checker: Checker, move: policy.Edit, job: Job) -> Run:
    check, finding = run.checks[move.target], run.beliefs.images[move.source].findings[move.target]
    seen = run.beliefs.count(move.source, move.target) if finding.count is not None else None
    change = 0 if seen is None else change_of_count(finding, seen)
    is_users = checker.checklist.has_users_fix(check)
    is_step = check in run.step_checks
    given = check.fix if is_users or is_step else _planners_step(run, move, change)
    if given and move.misses < _TRIES_PER_WORDING:
        return run.then(given, move.source, move.target, change=change)
    ours = instruction_for(finding, run.checks, seen, "left" if move.misses % 2 else "right")
    if move.misses >= _TRIES_PER_WORDING and not change:
        actions = (attempt.action for attempt in run.attempts if attempt.action)
        tried = [action.instruction for action in actions if action.target == move.target]
        if move.misses % _TRIES_PER_WORDING and not run.words_by_rule:
            return run.then(tried[-1], move.source, move.target)
        (image,) = to_pil(run.picture(move.source))
        run, ours = _worded(
            run,
            lambda: wording.reword(checker.mllm, image, run.prompt, check, tried, job),
            wording.insist(ours),
        )
    return run.then(ours, move.source, move.target, change=change)


def _ending(run: Run, reason: str) -> str:
    """Names what is still wrong, or unsure."""
    told = [
        f"{f.check.question} ({f.seen})" if f.seen else f.check.question
        for f in run.beliefs.images[run.chosen].findings
    ]
    parts = {
        "Still wrong": [told[index] for index in run.still_wrong],
        "Unsure": [told[index] for index in run.unsure],
        "Not needed, or not reached": untried_steps(run),
    }
    return ". ".join(
        [reason, *(f"{title}: {'; '.join(texts)}" for title, texts in parts.items() if texts)]
    )


def untried_steps(run: Run) -> list[str]:
    """Those of a planner or the user that no edit was given."""
    tried = {attempt.action.instruction for attempt in run.attempts if attempt.action}
    return [] if run.plan.is_from_checks else [step for step in run.plan.steps if step not in tried]


def follow_policy(run: Run, checker: Checker, job: Job) -> Run:
    if not run.checks:
        return run.stop("the prompt names nothing to check, so the image is unchanged")
    options = policy.Options(
        "best_of_n" if run.editor == "absent" else checker.policy,
        checker.budget,
        checker.confidence,
        can_regenerate=not why_not_regenerate(run),
        starts_afresh=run.plan.verdict == "regenerate",
        steps=frozenset(range(len(checker.checklist.checks), len(run.checks))),
    )
    move = policy.decide(options, run.beliefs)
    if isinstance(move, policy.Stop):
        return run.stop(_ending(run, move.reason))
    if run.is_at_last_step:
        return run.stop(_ending(run, STOPPED))
    if run.editor == "absent" and not options.can_regenerate:
        return run.stop(_ending(run, NO_EDITOR))
    if isinstance(move, policy.Edit):
        return _edit(run, checker, move, job)
    prompt = run.prompt
    if failed := [run.checks[index] for index in move.failed if index not in options.steps]:
        by_rule = wording.stress(prompt, failed)
        run, prompt = _worded(
            run, lambda: wording.rewrite(checker.mllm, run.prompt, failed, job), by_rule
        )
    return run.then(prompt=prompt)
