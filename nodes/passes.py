"""The two internal nodes that the End node chains: one decides a step, one takes its result."""

from dataclasses import dataclass, field, replace
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import GraphBuilder
from torch import Tensor

from ..planners.loop import history
from ..planners.loop.run import advance, region, source_of, start
from ..planners.loop.state import Run
from . import host
from .base import AS_LINK, MENU, LoopSocket, Node
from .body import Branch, Output

_MISUSED = "This node is internal. Use Plan Iterator and Plan Iterator End."


@dataclass(repr=False)
class Delivery:
    """A step's result travels in this, since the host skips a node whose input was blocked."""

    step: str = ""
    values: list[Any] | None = None

    def take(self) -> Any:
        step, values, self.values = self.step, self.values, None
        if values is None:
            raise ValueError(
                f"{step} gave no image: a node in the loop blocked it. Every step must send a "
                "picture to the End node. To skip a step, pass on the iterator's image."
            )
        if len(values) > 1:
            raise ValueError(f"{step} gave a list. The loop needs one image.")
        return values[0] if values else None


@dataclass(frozen=True, repr=False)
class Progress:
    """One image's state, carried by value from each pass to the next."""

    run: Run
    original: Tensor
    branches: dict[str, Branch]
    prefix: str
    label: str
    delivery: Delivery = field(default_factory=Delivery)


@dataclass(frozen=True, repr=False)
class Tally:
    """The images that are done, and the language-model calls so far."""

    runs: tuple[Run, ...] = ()
    calls: tuple[tuple[int, int], ...] = ()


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
                io.Image.Input(
                    "image", optional=True, extra_dict=AS_LINK, tooltip="The step to wait for."
                ),
            ],
            outputs=[LoopSocket.Output(display_name="tally", tooltip="With this image done too.")],
            # Keeps it out of the menu on every host.
            is_deprecated=True,
            enable_expand=True,
        )

    @classmethod
    def run(cls, progress: Progress, tally: Tally) -> io.NodeOutput:
        if not isinstance(progress, Progress):
            raise ValueError(_MISUSED)
        job, run = host.current_job(), progress.run
        if run.pending:
            result = progress.delivery.take()
            run = advance(run, result, job)
        else:
            run = start(run, progress.original, job)
        job.say(progress.label + history.status(run))
        tally = replace(tally, calls=tally.calls + tuple(job.calls))
        if not (action := run.pending):
            return io.NodeOutput(replace(tally, runs=(*tally.runs, run)))
        step, progress.delivery.step = len(run.attempts), run.step_name
        branch = progress.branches[action.kind]
        given = {
            Output.LOOP: None,
            Output.IMAGE: source_of(run),
            Output.INSTRUCTION: action.instruction,
            Output.SEED: action.seed,
            Output.STEP: step,
            Output.PROMPT: action.prompt,
            Output.REGION: region(run, job) if branch.reads(Output.REGION) else None,
        }
        graph = GraphBuilder(f"{progress.prefix}{step}.")
        image = branch.copy(graph, given)
        taken = graph.node("GraPEPlanResult", "result", delivery=progress.delivery, image=image)
        state = {"progress": replace(progress, run=run), "tally": tally}
        following = graph.node("GraPEPlanPass", "next", image=taken.out(0), **state)
        return io.NodeOutput(following.out(0), expand=graph.finalize())


class Result(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEPlanResult",
            "Plan Iterator Result (internal)",
            f"{MENU}/planning",
            description="Takes one step's result. Plan Iterator End adds these by itself.",
            inputs=[
                LoopSocket.Input("delivery", tooltip="Where to leave the result."),
                io.Image.Input("image", tooltip="The step's result."),
            ],
            outputs=[io.Image.Output(display_name="done", tooltip="For the next pass to wait on.")],
            is_input_list=True,
            is_deprecated=True,
        )

    @classmethod
    def execute(cls, delivery: list[Delivery], image: list[Any]) -> io.NodeOutput:
        if not isinstance(delivery[0], Delivery):
            raise ValueError(_MISUSED)
        delivery[0].values = image
        return io.NodeOutput(None)
