"""The loop and its baselines. Each gives its final picture, and how many images it spent."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from ....common import seeds
from ....common.job import Job
from ....common.pixels.boxes import FRAME
from ....common.pixels.pictures import to_pil
from ....common.pixels.shapes import Shape
from ....common.recipes import Patch
from ....planners.checks.checklist import Checklist
from ....planners.english.phrases import checklist_by_rule
from ....planners.loop.fix import start, step
from ....planners.loop.run import Run
from ....planners.loop.status import verdict_of
from ....planners.loop.task import Checker, Task
from ....planners.plan import Plan
from ....planners.repairs.proposal import Tools
from ....planners.styles import plan_by_checklist
from . import models
from .drafts import Drafts
from .scenes import Prompt
from .users import Errors, User
from .witnesses import Witnesses


class Result(NamedTuple):
    picture: Tensor
    images: int
    is_green: bool = False


_TEMPLATE = Path(__file__).parents[3] / "workflows" / "api" / "grape_klein.json"


def _fix_images_inputs() -> dict[str, Any]:
    nodes = json.loads(_TEMPLATE.read_text(encoding="utf-8")).values()
    return next(dict(node["inputs"]) for node in nodes if node["class_type"] == "GraPEFixImage")


_SHIPPED = _fix_images_inputs()
BUDGET: int = _SHIPPED.get("budget", Checker.budget)
# Klein both edits and paints.
_TOOLS = Tools(True, True, True, _SHIPPED["repairs"] == "aimed", _SHIPPED.get("may_mirror", False))


@dataclass(frozen=True)
class Setting:
    errors: Errors = Errors()
    has_locator: bool = "locator" in _SHIPPED or "mllm" not in _SHIPPED
    painter_keeps: float = User.painter_keeps


@dataclass(frozen=True)
class Case:
    prompt: Prompt
    setting: Setting
    user_seed: int = 0

    @cached_property
    def user(self) -> User:
        return User(self.user_seed, self.setting.errors, self.setting.painter_keeps)

    def generate(self, seed: int, words: str = "") -> Tensor:
        return models.generate(self.prompt, self.user, seed, words)

    def edit(self, picture: Tensor, instruction: str, seed: int) -> Tensor:
        return models.edit(self.prompt, self.user, picture, instruction, seed)

    @cached_property
    def original(self) -> Tensor:
        return self.generate(self.prompt.seed)

    @cached_property
    def checklist(self) -> Checklist:
        return checklist_by_rule(str(self.prompt))

    @cached_property
    def mllm(self) -> Witnesses:
        return Witnesses(self.prompt, self.user)

    @property
    def locator(self) -> Witnesses | None:
        return self.mllm if self.setting.has_locator else None


def base(case: Case) -> Result:
    return Result(case.original, 1)


def repeated(case: Case) -> Result:
    """The paper's pass, again and again. It has both witnesses, the second look and our words."""
    picture, images = case.original, 1
    while images < BUDGET:
        plan = plan_by_checklist(
            case.mllm, to_pil(picture)[0], "", case.checklist, Job(), case.locator
        )
        if not plan.steps:
            break
        for instruction in plan.steps[: BUDGET - images]:
            picture = case.edit(picture, instruction, seeds.derive(case.prompt.seed, images))
            images += 1
    return Result(picture, images)


@dataclass(frozen=True)
class Looped:
    """Through the same `start` and `step` as the nodes. The defaults are the first template's."""

    policy: str = "checked"
    confidence: float = Checker.confidence
    budget: int = BUDGET
    may_redraw: bool = _SHIPPED.get("may_redraw", True)
    tools: Tools = _TOOLS

    def __call__(self, case: Case) -> Result:
        checker = Checker(
            case.mllm, case.checklist, self.policy, self.budget, self.confidence, False
        )
        drafts = Drafts(case.prompt, case.user)
        task = Task(
            Plan("aligned"),
            case.prompt.seed,
            checker,
            self.may_redraw,
            case.locator,
            self.tools,
            repairs=[drafts.propose],
        )
        run = start(Run(task), case.original, Job())
        while action := run.pending:
            if action.source is None:
                picture = case.generate(action.seed, action.prompt)
            elif action.patches:
                picture = drafts.finish(run.history.picture(action.source), action)
            else:
                picture = case.edit(
                    run.history.picture(action.source), action.instruction, action.seed
                )
            # Its patches stand for no real place, so there is nothing to stitch.
            whole = replace(action, patches=tuple(map(_everywhere, action.patches)))
            run = step(replace(run, pending=whole), picture, Job())
        if run.error:
            raise RuntimeError(run.error)
        return Result(run.history.result, run.spent, verdict_of(run).is_green)


def _everywhere(patch: Patch) -> Patch:
    return replace(patch, region=Shape.of_box(FRAME))
