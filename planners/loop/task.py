"""The settings of one picture's run: what is asked for, and what there is to do it with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from ...common.mllm import MLLM
from ..checks.check import Check
from ..checks.checklist import Checklist
from ..plan import Plan
from ..repairs.proposal import Repair, Tools
from ..seeing.locator import Locator

POLICIES = ("checked", "best_of_n")
MAX_BUDGET = 64
# What lies between Plan Iterator and its End node. A bypassed editor is absent, and a plain filter
# is uninstructed.
EditorState = Literal["wired", "uninstructed", "absent"]


@dataclass(frozen=True)
class Checker:
    """A judge, what it checks, and how far the loop may go to pass those checks."""

    mllm: MLLM
    checklist: Checklist
    policy: str = "checked"
    # In pictures, the original included.
    budget: int = 8
    confidence: float = 0.8
    # Whether the judge rewords failed edits and prompts. Otherwise rules do.
    replans: bool = True


@dataclass(frozen=True)
class Task:
    plan: Plan
    seed: int
    # Without one, each step of the plan is applied once, as in the paper.
    checker: Checker | None = None
    can_regenerate: bool = False
    locator: Locator | None = None
    tools: Tools = Tools()
    editor: EditorState = "wired"
    # (1, height, width), white where the original must stay.
    protect: Tensor | None = None
    # Empty means every repair there is.
    repairs: Sequence[Repair] = ()
    # A step of the plan that is no check's fix becomes a check of its own.
    step_checks: tuple[Check, ...] = ()
    # Makes the checks for an earlier prompt, which an order may carry.
    checklist_for: Callable[[str], Checklist] | None = None

    def __post_init__(self) -> None:
        if self.protect is not None and not self.protect.any():  # Load Image's, for any JPEG.
            object.__setattr__(self, "protect", None)

    @property
    def prompt(self) -> str:
        return (self.checker.checklist.prompt if self.checker else "") or self.plan.prompt

    @property
    def checklist(self) -> Checklist:
        """The checker's checklist. Only a task that has a checker is asked for it."""
        assert self.checker
        return self.checker.checklist

    @property
    def checks(self) -> tuple[Check, ...]:
        """The checklist's checks, and then those that stand for steps."""
        return (*self.checklist.checks, *self.step_checks) if self.checker else ()
