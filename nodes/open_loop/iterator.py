"""Plan Iterator, which checks the loop's wiring and hands its inputs to the End node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ...common.mllm import MLLM
from ...common.pixels.pictures import masks_for
from ...planners.checks.checklist import Checklist
from ...planners.loop.run import Run
from ...planners.loop.task import POLICIES, Checker, EditorState, Task
from ...planners.plan import Plans
from ...planners.repairs.proposal import Tools
from ...planners.seeing.locator import Locator
from .. import host, runs
from ..base import (
    MENU,
    ChecklistSocket,
    LoopSocket,
    MLLMSocket,
    Node,
    PlanSocket,
    locator_input,
    seed_input,
)
from ..graph import Graph
from . import wiring
from .body import ITERATOR, Body, Output


@dataclass(frozen=True, repr=False)
class LoopInputs:
    """What the iterator hands to the End node."""

    images: Tensor
    plans: Plans
    seed: int
    checker: Checker | None
    locator: Locator | None
    protect: Sequence[Tensor | None]
    aims: bool

    @property
    def calls(self) -> tuple[tuple[int, int], ...]:
        """The language-model calls that the plan and the checklist cost."""
        return self.plans.calls + (self.checker.checklist.calls if self.checker else ())

    def runs(self, can_regenerate: bool, editor: EditorState, tools: Tools) -> list[Run]:
        plans = self.plans.for_batch(len(self.images))
        shared = self.seed, self.checker, can_regenerate, self.locator, tools, editor
        return [
            Run(Task(plan, *shared, protect))
            for plan, protect in zip(plans, self.protect, strict=True)
        ]

    @property
    def demand(self) -> wiring.Demand:
        """What these plans may ask of the loop's body."""
        if self.checker:
            edits = self.checker.policy == "checked"
            return wiring.Demand(edits, builds_on_edits=edits)
        plans = self.plans.for_batch(len(self.images))
        steps = max(len(plan.steps) for plan in plans)
        return wiring.Demand(
            edits=steps > 0,
            builds_on_edits=steps * len(plans) > 1,
            regenerates=any(plan.verdict == "regenerate" for plan in plans),
        )


def _body() -> Body:
    """Returns the running iterator's loop, as the user wired it."""
    graph = Graph(host.running_prompt())
    return Body(graph, graph.original(host.running_node()))


class PlanIterator(Node):
    aliases = ("loop", "fix")

    @classmethod
    def define_schema(cls) -> io.Schema:
        schema = io.Schema(
            ITERATOR,
            "Plan Iterator",
            MENU,
            description="Starts the loop. What you wire between here and the End node is the editor.",
            inputs=[
                io.Image.Input("image", tooltip="The images that the plan was made for."),
                PlanSocket.Input("plan", tooltip="From MLLM Plan or Plan from Text."),
                seed_input("Every step derives a seed of its own from this one."),
                MLLMSocket.Input(
                    "checker",
                    optional=True,
                    tooltip="Checks every result against the checklist. Without one, each step is applied once.",
                ),
                ChecklistSocket.Input(
                    "checklist",
                    optional=True,
                    tooltip="What the checker asks, made from your original prompt.",
                ),
                io.Combo.Input(
                    "policy",
                    list(POLICIES),
                    optional=True,
                    default="checked",
                    tooltip="With a checker. checked: edit, undo, retry and regenerate. best_of_n: only regenerate, and keep the best.",
                ),
                runs.budget_input(
                    "With a checker: the most images for each input image, the original included."
                ),
                io.Float.Input(
                    "confidence",
                    optional=True,
                    default=Checker.confidence,
                    min=0.5,
                    max=1.0,
                    step=0.01,
                    tooltip="With a checker: stop once every check is at least this likely to be met. Higher draws more new images.",
                ),
                io.Boolean.Input(
                    "replan",
                    optional=True,
                    default=True,
                    tooltip="With a checker: let it reword failed edits and the prompt. Off uses fixed rules, which suits tiny models.",
                ),
                locator_input("Aimed repairs need it, with outlines."),
                runs.protect_input(),
                runs.repairs_input(),
            ],
            outputs=[
                LoopSocket.Output(display_name="loop", tooltip="Connect to Plan Iterator End."),
                io.Image.Output(display_name="image", tooltip="The image to edit in this step."),
                io.String.Output(
                    display_name="instruction", tooltip="What to change in this step."
                ),
                io.Int.Output(
                    display_name="seed",
                    tooltip="This step's seed, for the editor and the regenerating sampler.",
                ),
                io.Int.Output(display_name="step", tooltip="This step's number, from 1."),
                io.String.Output(
                    display_name="prompt",
                    tooltip="For the regenerating sampler: the prompt, rewritten for the checks that failed.",
                ),
                io.Mask.Output(
                    display_name="region",
                    tooltip="For an inpainting editor: where this step should act. All white without a locator.",
                ),
                io.Image.Output(
                    display_name="draft",
                    tooltip="For inpainting nodes: the picture with things already erased, copied or moved, or else as it is.",
                ),
                io.String.Output(
                    display_name="description",
                    tooltip="For their prompt: what the region should show.",
                ),
                io.Float.Output(
                    display_name="strength",
                    tooltip="For their denoise: how much of the draft to repaint.",
                ),
            ],
        )
        # Waiting for nothing, and being asynchronous, it is the first node that the host turns to.
        # So the wiring is checked before a model loads or a service is paid.
        for spec in schema.inputs:
            spec.lazy = True
        return schema

    @classmethod
    def check_lazy_status(cls, **inputs: Any) -> list[str]:
        wiring.check_loop(_body(), host.requested_outputs())
        return list(inputs)

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> str:
        """Returns any wrong wire and the previews, which the host's cache would miss downstream."""
        body = _body()
        try:
            wiring.check_loop(body, host.requested_outputs())
        except wiring.WiringError as error:
            return str(error)
        return " ".join(body.previews)

    @classmethod
    async def execute(cls, **inputs: Any) -> io.NodeOutput:
        return cls.run(**cls.validated_inputs(inputs))

    @classmethod
    def run(
        cls,
        image: Tensor,
        plan: Plans,
        seed: int,
        checker: MLLM | None,
        checklist: Checklist | None,
        replan: bool,
        locator: Locator | None,
        protect: Tensor | None,
        policy: str,
        budget: int,
        confidence: float,
        repairs: str,
    ) -> io.NodeOutput:
        if (checker is None) != (checklist is None):
            raise ValueError(
                "The checked loop needs both checker and checklist. Connect both or neither."
            )
        if policy == "best_of_n" and not checker:
            raise ValueError(
                "best_of_n needs a checker and a checklist to tell which image is best."
            )
        judge = None
        if checker and checklist:
            judge = Checker(checker, checklist, policy, budget, confidence, replans=replan)
        masks = masks_for(len(image), protect, "protect masks")
        only_in_copies = [ExecutionBlocker(None) for output in Output if output != Output.LOOP]
        inputs = LoopInputs(image, plan, seed, judge, locator, masks, repairs == runs.AIMED)
        return io.NodeOutput(inputs, *only_in_copies)
