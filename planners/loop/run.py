"""One image's way through the loop. Whoever holds the editor calls `start`, then `advance`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch
from PIL import Image
from torch import Tensor

from ...common import seeds
from ...common.job import Job
from ...common.mllm import MLLM
from ...common.pictures import to_pil
from ...common.sheets import TILE
from ..checks.checklist import Checklist, answer
from ..plan import Plan
from . import policy, results, wording
from .beliefs import Sighting, Table, beliefs

# What lies between the iterator and its End node: a bypassed editor is absent, and a plain filter
# is uninstructed.
EditorState = Literal["wired", "uninstructed", "absent"]
_NO_EDITOR = "there is no editor in the loop, or it is bypassed, so no edit was made"
_UNINSTRUCTED = "the iterator's instruction output reaches no editor, so no step was followed"


@dataclass(frozen=True)
class Checker:
    mllm: MLLM
    checklist: Checklist
    policy: str = "checked"
    budget: int = 8
    confidence: float = 0.8
    replans: bool = True


@dataclass(frozen=True)
class Action:
    kind: Literal["edit", "regenerate"]
    seed: int
    prompt: str
    instruction: str = ""
    source: int | None = None
    target: int | None = None


@dataclass(frozen=True)
class Attempt:
    thumbnail: Image.Image
    # None once nothing can return to it.
    picture: Tensor | None
    action: Action | None = None
    sighting: Sighting | None = None
    # The editor gave back the very picture that it was given.
    is_unchanged: bool = False


@dataclass(frozen=True)
class Run:
    plan: Plan
    seed: int
    checker: Checker | None = None
    can_regenerate: bool = False
    attempts: tuple[Attempt, ...] = ()
    pending: Action | None = None
    reason: str = ""
    notes: tuple[str, ...] = ()
    # Set when the model fails to reword, so that it is not paid to fail again.
    words_by_rule: bool = False
    editor: EditorState = "wired"
    # Why it was cut short, if it was.
    error: str = ""

    @property
    def step_name(self) -> str:
        """The pending step, for an error."""
        assert self.pending
        return f"Step {len(self.attempts)} ({self.pending.instruction[:80] or 'regenerating'})"

    @property
    def prompt(self) -> str:
        return (self.checker.checklist.prompt if self.checker else "") or self.plan.prompt

    @property
    def sightings(self) -> list[Sighting]:
        return [attempt.sighting for attempt in self.attempts if attempt.sighting]

    @property
    def chances(self) -> Table:
        assert self.checker
        return beliefs(self.sightings, [check.needs for check in self.checker.checklist.checks])

    @property
    def chosen(self) -> int:
        return policy.best(self.sightings, self.chances) if self.checker else len(self.attempts) - 1

    def picture(self, index: int) -> Tensor:
        picture = self.attempts[index].picture
        assert picture is not None
        return picture

    def then(
        self,
        instruction: str = "",
        source: int | None = None,
        target: int | None = None,
        prompt: str = "",
    ) -> "Run":
        """An edit, or with no source a regeneration."""
        seed = seeds.derive(self.seed, len(self.attempts))
        kind: Literal["edit", "regenerate"] = "regenerate" if source is None else "edit"
        action = Action(kind, seed, prompt or self.prompt, instruction, source, target)
        return replace(self, pending=action)

    def stop(self, reason: str) -> "Run":
        return replace(self, pending=None, reason=reason)

    def noting(self, note: str) -> "Run":
        return replace(self, notes=(*self.notes, note))


def _why_not_regenerate(run: Run) -> str:
    if not run.can_regenerate:
        return "nothing is connected to the End node's regenerated input"
    return "" if run.prompt else "neither the plan nor the checklist has a prompt"


def _follow_plan(run: Run) -> Run:
    """GraPE, algorithm 1."""
    done = len(run.attempts) - 1
    if run.plan.verdict == "regenerate":
        if obstacle := _why_not_regenerate(run):
            return run.stop(f"the verdict is regenerate, but {obstacle}, so the image is unchanged")
        return run.stop("the image was regenerated") if done else run.then()
    if not run.plan.steps:
        return run.stop("the plan has no steps")
    if run.editor == "absent":
        return run.stop(_NO_EDITOR)
    if done < len(run.plan.steps):
        return run.then(run.plan.steps[done], source=done)
    if run.editor == "uninstructed":
        return run.stop(_UNINSTRUCTED)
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


def _edit(run: Run, checker: Checker, move: policy.Edit, job: Job) -> Run:
    """A check's second try has a new seed, and later ones new words too."""
    checks = checker.checklist.checks
    check = checks[move.target]
    instruction = wording.match_steps(run.plan.steps, checks).get(move.target, check.fix)
    if move.tries > 1:
        actions = [attempt.action for attempt in run.attempts if attempt.action]
        tried = [action.instruction for action in actions if action.target == move.target]
        (image,) = to_pil(run.picture(move.source))
        run, instruction = _worded(
            run,
            lambda: wording.reword(checker.mllm, image, run.prompt, check, tried, job),
            wording.insist(check.fix),
        )
    return run.then(instruction, move.source, move.target)


def _follow_policy(run: Run, checker: Checker, job: Job) -> Run:
    checks, prompt = checker.checklist.checks, run.prompt
    rules = policy.Rules(
        tuple(check.needs for check in checks),
        "best_of_n" if run.editor == "absent" else checker.policy,
        checker.budget,
        checker.confidence,
        can_regenerate=not _why_not_regenerate(run),
        starts_afresh=run.plan.verdict == "regenerate",
    )
    move = policy.decide(rules, run.sightings)
    if isinstance(move, policy.Stop):
        return run.stop(move.reason)
    if run.editor == "absent" and not rules.can_regenerate:
        return run.stop(_NO_EDITOR)
    if isinstance(move, policy.Edit):
        return _edit(run, checker, move, job)
    if failed := [checks[index] for index in move.failed]:
        by_rule = wording.stress(prompt, failed)
        run, prompt = _worded(
            run, lambda: wording.rewrite(checker.mllm, run.prompt, failed, job), by_rule
        )
    return run.then(prompt=prompt)


def _record(run: Run, picture: Tensor, job: Job, is_unchanged: bool = False) -> Run:
    action = run.pending
    attempt = Attempt(to_pil(picture, TILE)[0], picture, action, is_unchanged=is_unchanged)
    if not run.checker:
        earlier = tuple(replace(past, picture=None) for past in run.attempts)
        return _follow_plan(replace(run, attempts=(*earlier, attempt)))
    try:
        answers = answer(run.checker.mllm, to_pil(picture)[0], run.checker.checklist, job)
    except (RuntimeError, ValueError) as error:
        if not action:  # Nothing is finished yet, so nothing is lost by saying so loudly.
            raise
        run = replace(run, attempts=(*run.attempts, attempt), error=str(error))
        return run.stop(f"the checker failed, so the best image so far was kept. {error}")
    sighting = Sighting(answers, action.source, action.target) if action else Sighting(answers)
    run = replace(run, attempts=(*run.attempts, replace(attempt, sighting=sighting)))
    assert run.checker
    return _follow_policy(run, run.checker, job)


def start(run: Run, image: Tensor, job: Job) -> Run:
    checker, obstacle = run.checker, _why_not_regenerate(run)
    if checker and obstacle and checker.policy == "best_of_n":
        raise ValueError(f"best_of_n draws new images, but {obstacle}.")
    if checker and obstacle and run.plan.verdict == "regenerate":
        run = run.noting(f"The verdict is regenerate, but {obstacle}.")
    if checker and checker.policy == "checked" and run.editor != "wired":
        problem = _NO_EDITOR if run.editor == "absent" else _UNINSTRUCTED
        run = run.noting(f"{problem.capitalize()}.")
    return _record(replace(run, words_by_rule=not (checker and checker.replans)), image.cpu(), job)


def advance(run: Run, result: Tensor, job: Job) -> Run:
    """Takes the outcome of the pending action, and fits it to the original's size and alpha."""
    action = run.pending
    assert action
    image = results.checked(result, run.step_name)
    if action.source is None:
        return _record(run, results.fit_new_image(run.picture(run.chosen), image), job)
    source = run.picture(action.source)
    fitted = results.fit_edit(source, image, action.instruction)
    return _record(run, fitted, job, is_unchanged=torch.equal(fitted, source))
