"""The loop. The nodes that the user wired never run themselves: each pass runs a copy of them.

Had the first pass run in place, the host's cache could not tell that a branch had been connected
to the End node since, and an idle branch's previews would run.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker, GraphBuilder
from comfy_execution.utils import get_executing_context
from torch import Tensor

from ..common import seeds, sheets
from ..common.job import usage
from ..common.mllm import MLLM
from ..common.pictures import to_tensor
from ..planners import history, policy
from ..planners.checklist import Checklist
from ..planners.loop import Checker, Run, advance, start
from ..planners.plan import Plans
from . import host
from .base import MAX_SEED, MENU, ChecklistSocket, LoopSocket, MLLMSocket, Node, PlanSocket, as_json
from .body import Branch, find_branches


@dataclass(frozen=True, repr=False)
class Opening:
    """What the iterator hands to the End node."""

    images: Tensor
    plans: Plans
    seed: int
    checker: Checker | None


@dataclass(frozen=True, repr=False)
class Progress:
    """One image's state, carried by value from each pass to the next."""

    run: Run
    original: Tensor
    branches: dict[str, Branch]
    prefix: str
    label: str


@dataclass(frozen=True, repr=False)
class Tally:
    """The images that are done, and the language-model calls so far."""

    runs: tuple[Run, ...] = ()
    calls: tuple[tuple[int, int], ...] = ()


class PlanIterator(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEPlanIterator",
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
                    max=MAX_SEED,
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
                    tooltip="With a checker: stop once every check is at least this likely to be met. 1 spends the whole budget.",
                ),
                io.Boolean.Input(
                    "replan",
                    optional=True,
                    default=True,
                    tooltip="With a checker: let it reword failed edits and the prompt. Off uses fixed rules, which suits tiny models.",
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
            ],
        )

    @classmethod
    def run(
        cls,
        image: Tensor,
        plan: Plans,
        seed: int,
        checker: MLLM | None,
        checklist: Checklist | None,
        replan: bool,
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
        return io.NodeOutput(Opening(image, plan, seed, judge), *[ExecutionBlocker(None)] * 5)


class PlanIteratorEnd(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEPlanIteratorEnd",
            "Plan Iterator End",
            MENU,
            description="Ends the loop, and gives the result with a sheet of every step.",
            inputs=[
                LoopSocket.Input("loop", tooltip="From Plan Iterator."),
                io.Image.Input("image", lazy=True, tooltip="The editor's result."),
                io.Image.Input(
                    "regenerated",
                    optional=True,
                    lazy=True,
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
            ],
            hidden=[io.Hidden.dynprompt, io.Hidden.unique_id],
            enable_expand=True,
        )

    @classmethod
    def check_lazy_status(cls, **inputs: Any) -> list[str]:
        return []

    @classmethod
    def run(cls, loop: Opening | Tally, **never_evaluated: Any) -> io.NodeOutput:
        if isinstance(loop, Opening):
            return cls.open(loop)
        if not isinstance(loop, Tally):
            raise ValueError("Connect the loop input to a Plan Iterator's loop output.")
        images = torch.cat([run.picture(run.chosen) for run in loop.runs])
        sheet = sheets.sheet([history.tiles(run) for run in loop.runs])
        report = {"images": [history.report(run) for run in loop.runs], "mllm": usage(loop.calls)}
        return io.NodeOutput(images, to_tensor(sheet), as_json(report))

    @classmethod
    def open(cls, opening: Opening) -> io.NodeOutput:
        """Chains one pass for each image, and then this node again to gather them."""
        end, checker, count = cls.hidden.unique_id, opening.checker, len(opening.images)
        branches = find_branches(cls.hidden.dynprompt, end)
        if "edit" not in branches:
            raise ValueError("Connect the editor's result to the image input.")
        graph = GraphBuilder(f"{end}.{get_executing_context().list_index}.")
        tally: Any = Tally(calls=opening.plans.calls + (checker.checklist.calls if checker else ()))
        for index, plan in enumerate(opening.plans.for_batch(count)):
            # Images that regenerate from one prompt must not all come out alike.
            seed = seeds.derive(opening.seed, "image", index) if index else opening.seed
            run = Run(plan, seed, checker, "regenerate" in branches)
            label = f"Image {index + 1} of {count}. " if count > 1 else ""
            progress = Progress(
                run, opening.images[index : index + 1], branches, f"{graph.prefix}{index}.", label
            )
            tally = graph.node("GraPEPlanPass", str(index), progress=progress, tally=tally).out(0)
        last = graph.node("GraPEPlanIteratorEnd", "end", loop=tally)
        return io.NodeOutput(*map(last.out, range(3)), expand=graph.finalize())


class Pass(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEPlanPass",
            "Plan Iterator Pass (internal)",
            f"{MENU}/planning",
            description="One pass of the loop. Plan Iterator End adds these by itself.",
            inputs=[
                LoopSocket.Input("progress", tooltip="One image's state."),
                LoopSocket.Input("tally", tooltip="The images that are done."),
                io.Image.Input("image", optional=True, tooltip="The last step's result."),
            ],
            outputs=[LoopSocket.Output(display_name="tally", tooltip="With this image done too.")],
            # Keeps it out of the menu on every host.
            is_deprecated=True,
            enable_expand=True,
        )

    @classmethod
    def run(cls, progress: Progress, tally: Tally, image: Tensor | None) -> io.NodeOutput:
        if not isinstance(progress, Progress):
            raise ValueError("This node is internal. Use Plan Iterator and Plan Iterator End.")
        if get_executing_context().list_index:
            raise ValueError(
                f"Step {len(progress.run.attempts)} gave a list. The loop needs one image."
            )
        job, run = host.current_job(), progress.run
        run = start(run, progress.original, job) if image is None else advance(run, image, job)
        job.say(progress.label + history.status(run))
        tally = replace(tally, calls=tally.calls + tuple(job.calls))
        if not (action := run.pending):
            return io.NodeOutput(replace(tally, runs=(*tally.runs, run)))
        step = len(run.attempts)
        source = run.picture(run.chosen if action.source is None else action.source)
        graph = GraphBuilder(f"{progress.prefix}{step}.")
        outputs = None, source, action.instruction, action.seed, step, action.prompt
        result = progress.branches[action.kind].copy(graph, outputs)
        state = {"progress": replace(progress, run=run), "tally": tally}
        following = graph.node("GraPEPlanPass", "next", image=result, **state)
        return io.NodeOutput(following.out(0), expand=graph.finalize())
