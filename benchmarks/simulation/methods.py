"""The loop and its baselines. Each gives its final picture, and how many images it spent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from ...common import seeds
from ...common.job import Job
from ...common.pictures import to_pil
from ...planners.checks.checklist import Checklist
from ...planners.english.phrases import from_phrases
from ...planners.loop.run import advance, start
from ...planners.loop.state import Checker, Run
from ...planners.plan import Plan
from ...planners.styles import plan_by_checklist
from ...released import policy as first_policy
from ...released.beliefs import Sighting, beliefs
from . import models
from .scenes import Prompt
from .witnesses import Errors, Witnesses

BUDGET = 8
Result = tuple[Tensor, int]


@dataclass(frozen=True)
class Setting:
    errors: Errors = Errors()
    has_locator: bool = True
    puts_back: bool = True


@dataclass(frozen=True)
class Case:
    prompt: Prompt
    setting: Setting

    @cached_property
    def original(self) -> Tensor:
        return models.generate(self.prompt, self.prompt.seed)

    @cached_property
    def checklist(self) -> Checklist:
        return from_phrases(str(self.prompt))

    @cached_property
    def mllm(self) -> Witnesses:
        return Witnesses(self.prompt, self.setting.errors)

    @property
    def locator(self) -> Witnesses | None:
        return self.mllm if self.setting.has_locator else None


def base(case: Case) -> Result:
    return case.original, 1


def repeated(case: Case) -> Result:
    """The paper's pass, again and again. It has both witnesses, the second look and our words."""
    picture, images = case.original, 1
    while images < BUDGET:
        plan = plan_by_checklist(
            case.mllm, to_pil(picture)[0], "", case.checklist, Job(), case.locator
        )
        if not plan.steps:
            break
        for step in plan.steps[: BUDGET - images]:
            picture = models.edit(
                case.prompt, picture, step, seeds.derive(case.prompt.seed, images)
            )
            images += 1
    return picture, images


def looped(policy: str, confidence: float = Checker.confidence) -> Callable[[Case], Result]:
    """Through the same `start` and `advance` as the nodes."""

    def method(case: Case) -> Result:
        checker = Checker(
            case.mllm, case.checklist, policy, BUDGET, confidence, False, case.setting.puts_back
        )
        run = Run(
            Plan("aligned"), case.prompt.seed, checker, can_regenerate=True, locator=case.locator
        )
        run = start(run, case.original, Job())
        while action := run.pending:
            if action.source is None:
                picture = models.generate(case.prompt, action.seed)
            else:
                picture = models.edit(
                    case.prompt, run.picture(action.source), action.instruction, action.seed
                )
            run = advance(run, picture, Job())
        if run.error:
            raise RuntimeError(run.error)
        return run.picture(run.chosen), len(run.attempts)

    return method


def yes_no(case: Case) -> Result:
    """The first release's loop: its policy, yes/no answers, and each check's fix as it stands."""
    checks = case.checklist.checks
    rules = first_policy.Rules(
        tuple(check.needs for check in checks), budget=BUDGET, can_regenerate=True
    )

    def sighted(picture: Tensor, parent: int | None = None, target: int | None = None) -> Sighting:
        yes = case.mllm.look(to_pil(picture)[0], case.checklist.questions, Job())
        answers: list[float | None] = []
        for check in checks:
            answers.append(yes(check.question) if all(answers[n] for n in check.needs) else None)
        return Sighting(tuple(answers), parent, target)

    pictures, sightings = [case.original], [sighted(case.original)]
    while not isinstance(move := first_policy.decide(rules, sightings), first_policy.Stop):
        seed = seeds.derive(case.prompt.seed, len(pictures))
        if isinstance(move, first_policy.Edit):
            pictures.append(
                models.edit(case.prompt, pictures[move.source], checks[move.target].fix, seed)
            )
            sightings.append(sighted(pictures[-1], move.source, move.target))
        else:
            pictures.append(models.generate(case.prompt, seed))
            sightings.append(sighted(pictures[-1]))
    return pictures[first_policy.best(sightings, beliefs(sightings, rules.needs))], len(pictures)
