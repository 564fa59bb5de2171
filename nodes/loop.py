"""The loop's two ends. The nodes wired between them never run themselves: each pass runs a copy.

Had the first pass run in place, the host's cache could not tell that a branch had been connected
to the End node since, and an idle branch's previews would run.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker, GraphBuilder
from comfy_execution.utils import get_executing_context
from torch import Tensor

from ..common import seeds, sheets
from ..common.job import FAILURES, usage
from ..common.mllm import MLLM
from ..common.pictures import joined, masks_for, to_tensor
from ..planners.checks.boxes import Locator
from ..planners.checks.checklist import Checklist
from ..planners.loop import history, policy
from ..planners.loop.state import Checker, Run
from ..planners.plan import Plans
from . import host, wiring
from .base import (
    AS_LINK,
    MENU,
    ChecklistSocket,
    LoopSocket,
    MLLMSocket,
    Node,
    PlanSocket,
    Scores,
    ScoresSocket,
    as_json,
    locator_input,
)
from .body import END, ITERATOR, Body, Output
from .graph import Graph, Link
from .passes import Progress, Tally

# How often each End node has been cut short. The count is part of its place in the host's cache.
_failures: Counter[str] = Counter()
# The End node's output.
_ATTEMPTS = 3


@dataclass(frozen=True, repr=False)
class Opening:
    """What the iterator hands to the End node."""

    images: Tensor
    plans: Plans
    seed: int
    checker: Checker | None
    locator: Locator | None
    protect: Sequence[Tensor | None]

    @property
    def demand(self) -> wiring.Demand:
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


def _wants_attempts(graph: Graph, end: str) -> bool:
    """Pictures that nothing can return to are let go, unless something reads them."""
    return any(
        Link(end, _ATTEMPTS) in graph.links(reader).values() for reader in graph.readers[end]
    )


def _own_body() -> Body:
    graph = Graph(host.running_prompt())
    return Body(graph, graph.original(host.running_node()))


class PlanIterator(Node):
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
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=seeds.MAX_SEED,
                    control_after_generate=True,
                    tooltip="Every step derives a seed of its own from this one.",
                ),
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
                    list(policy.POLICIES),
                    optional=True,
                    default="checked",
                    tooltip="With a checker. checked: edit, undo, retry and regenerate. best_of_n: only regenerate, and keep the best.",
                ),
                io.Int.Input(
                    "budget",
                    optional=True,
                    default=8,
                    min=1,
                    max=policy.MAX_BUDGET,
                    tooltip="With a checker: the most images for each input image, the original included.",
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
                locator_input("It also lets the loop put back what an edit spoilt."),
                io.Mask.Input(
                    "protect",
                    optional=True,
                    tooltip="The white area stays exactly as it is, whatever the editor does.",
                ),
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
            ],
        )
        # Waiting for nothing, and being asynchronous, it is the first node that the host turns to.
        # So the wiring is checked before a model loads or a service is paid.
        for spec in schema.inputs:
            spec.lazy = True
        return schema

    @classmethod
    def check_lazy_status(cls, **inputs: Any) -> list[str]:
        wiring.check_loop(_own_body(), host.requested_outputs())
        return list(inputs)

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> str:
        """The host's cache looks only upstream, and would miss a wrong wire or a new preview."""
        body = _own_body()
        try:
            wiring.check_loop(body, host.requested_outputs())
        except wiring.WiringError as error:
            return str(error)
        return " ".join(body.previews)

    @classmethod
    async def execute(cls, **given: Any) -> io.NodeOutput:
        return cls.run(**cls.checked(given))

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
        **rules: Any,
    ) -> io.NodeOutput:
        if (checker is None) != (checklist is None):
            raise ValueError(
                "The checked loop needs both checker and checklist. Connect both or neither."
            )
        if rules["policy"] == "best_of_n" and not checker:
            raise ValueError(
                "best_of_n needs a checker and a checklist to tell which image is best."
            )
        judge = (
            Checker(checker, checklist, replans=replan, **rules) if checker and checklist else None
        )
        only_in_copies = [ExecutionBlocker(None) for output in Output if output != Output.LOOP]
        return io.NodeOutput(
            Opening(
                image, plan, seed, judge, locator, masks_for(len(image), protect, "protect masks")
            ),
            *only_in_copies,
        )


class PlanIteratorEnd(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            END,
            "Plan Iterator End",
            MENU,
            description="Ends the loop, and gives the result with a sheet of every step.",
            inputs=[
                LoopSocket.Input("loop", tooltip="From Plan Iterator."),
                io.Image.Input(
                    "image", lazy=True, extra_dict=AS_LINK, tooltip="The editor's result."
                ),
                io.Image.Input(
                    "regenerated",
                    optional=True,
                    lazy=True,
                    extra_dict=AS_LINK,
                    tooltip="A new image, from a sampler of its own that takes the iterator's prompt and seed.",
                ),
            ],
            outputs=[
                io.Image.Output(
                    display_name="image", tooltip="The results, at the size they came in."
                ),
                io.Image.Output(display_name="history", tooltip="A captioned sheet of every step."),
                io.String.Output(
                    display_name="report",
                    tooltip="JSON: each attempt, why the loop stopped, what is still wrong, calls and tokens.",
                ),
                io.Image.Output(
                    display_name="attempts",
                    tooltip="Every attempt at full size, each original first.",
                ),
                ScoresSocket.Output(
                    display_name="scores",
                    tooltip="With a checker, for each attempt: the share of checks that are met, from 0 to 1.",
                ),
            ],
            enable_expand=True,
        )

    @classmethod
    def check_lazy_status(cls, **inputs: Any) -> list[str]:
        return []

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> str:
        node = host.running_node()
        return f"{_failures[node]} {_wants_attempts(Graph(host.running_prompt()), node)}"

    @classmethod
    def run(cls, loop: Opening | Tally) -> io.NodeOutput:
        if isinstance(loop, Opening):
            return cls.open(loop)
        if isinstance(loop, Tally):
            return cls.gather(loop)
        raise ValueError("Connect the loop input to a Plan Iterator's loop output.")

    @classmethod
    def open(cls, opening: Opening) -> io.NodeOutput:
        """Chains one pass for each image, and then this node again to gather them."""
        end, checker, count = host.running_node(), opening.checker, len(opening.images)
        wired = Graph(host.running_prompt())
        body = Body(wired, wired.links(end)["loop"].node)
        if wired.kind(body.iterator) != ITERATOR:
            raise ValueError(
                "Connect loop straight from a Plan Iterator, with no node between them."
            )
        as_wired = Body(wired, wired.original(body.iterator)), wired.original(end)
        wiring.check_end(*as_wired, opening.demand)
        branches, editor = body.branches(end), wiring.editor_state(*as_wired)
        graph = GraphBuilder(f"{end}.{get_executing_context().list_index}.")
        tally: Any = Tally(calls=opening.plans.calls + (checker.checklist.calls if checker else ()))
        for index, plan in enumerate(opening.plans.for_batch(count)):
            # Images that regenerate from one prompt must not all come out alike.
            seed = seeds.derive(opening.seed, "image", index) if index else opening.seed
            run = Run(
                plan,
                seed,
                checker,
                "regenerate" in branches,
                editor=editor,
                locator=opening.locator,
                protect=opening.protect[index],
                keeps_every_picture=_wants_attempts(wired, end),
            )
            label = f"Image {index + 1} of {count}. " if count > 1 else ""
            progress = Progress(
                run, opening.images[index : index + 1], branches, f"{graph.prefix}{index}.", label
            )
            tally = graph.node("GraPEPlanPass", str(index), progress=progress, tally=tally).out(0)
        last = graph.node(END, "end", loop=tally)
        outputs = range(len(cls.define_schema().outputs))
        return io.NodeOutput(*map(last.out, outputs), expand=graph.finalize())

    @classmethod
    def gather(cls, tally: Tally) -> io.NodeOutput:
        images = torch.cat([run.picture(run.chosen) for run in tally.runs])
        sheet = sheets.sheet([history.tiles(run) for run in tally.runs])
        told = [history.report(run) for run in tally.runs]
        failure = history.failure(tally.runs)
        report = {"failed": bool(failure), "images": told, "mllm": usage(tally.calls)}
        if failure:
            _failures[host.running_prompt().get_real_node_id(host.running_node())] += 1
            host.current_job().say(failure)
            host.show_failure(failure)
        ui = {FAILURES: [failure]} if failure else None
        first, attempts = tally.runs[0], ExecutionBlocker(None)
        if first.keeps_every_picture:
            attempts = joined(
                [run.picture(n) for run in tally.runs for n in range(len(run.attempts))]
            )
        scores = ExecutionBlocker(
            "Connect a checker to Plan Iterator in order to use the scores output."
        )
        if first.checker:
            scores = Scores(score for run in tally.runs for score in history.scores(run))
        return io.NodeOutput(images, to_tensor(sheet), as_json(report), attempts, scores, ui=ui)
