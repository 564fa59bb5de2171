"""What a planner concludes about one image."""

from dataclasses import dataclass, field
from typing import Literal

from ..common.mllm import UnreadableError

MAX_STEPS = 64
MAX_INSTRUCTION_CHARS = 1000

Verdict = Literal["edit", "aligned", "regenerate"]


@dataclass(frozen=True)
class Plan:
    """A verdict on one image, with the edit instructions that would make it match its prompt."""

    verdict: Verdict
    steps: tuple[str, ...] = ()
    prompt: str = ""
    analysis: str = ""
    # Whether its steps were worded from a checklist's findings, and not by a planner or the user.
    is_from_checks: bool = False
    # Whether the user typed the steps, and so means each to be tried.
    is_typed: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if len(self.steps) > MAX_STEPS:
            raise UnreadableError(
                f"The plan has {len(self.steps)} steps; the limit is {MAX_STEPS}. Shorten it."
            )
        for number, step in enumerate(self.steps, 1):
            if len(step) > MAX_INSTRUCTION_CHARS:
                raise UnreadableError(
                    f"Step {number} has {len(step):,} characters; the limit is "
                    f"{MAX_INSTRUCTION_CHARS:,}. Put one short instruction on each line."
                )


@dataclass(frozen=True)
class Plans:
    """One plan for each image of a batch, or one for them all."""

    per_image: tuple[Plan, ...]
    # The input and output tokens of each MLLM call that planning took.
    calls: tuple[tuple[int, int], ...] = ()

    def for_batch(self, size: int) -> tuple[Plan, ...]:
        """Returns one plan for each of `size` images, repeating the plan if there is only one."""
        if len(self.per_image) not in (1, size):
            raise ValueError(
                f"The plan was made for {len(self.per_image)} images, but {size} arrived. "
                "Connect the images that were planned for."
            )
        return self.per_image * (size // len(self.per_image))

    @property
    def verdict(self) -> Verdict:
        """Returns the most drastic verdict in the batch."""
        order: list[Verdict] = ["aligned", "edit", "regenerate"]
        return max((plan.verdict for plan in self.per_image), key=order.index)

    @property
    def steps(self) -> list[str]:
        return [step for plan in self.per_image for step in plan.steps]
