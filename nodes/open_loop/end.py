"""The loop's End node. The nodes before it never run themselves: each pass runs a copy of them.

Had the first pass run in place, the host's cache could not tell that a branch had been connected
to the End node since, and an idle branch's previews would run.
"""

from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import GraphBuilder

from .. import host, runs
from ..base import AS_LINK, MENU, LoopSocket, Node
from ..graph import Graph
from . import wiring
from .body import END, ITERATOR, Body
from .iterator import LoopInputs
from .passes import Progress, Tally


class PlanIteratorEnd(Node):
    aliases = ("loop end",)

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
                runs.choices_input(),
            ],
            outputs=runs.outputs(),
            enable_expand=True,
        )

    @classmethod
    def check_lazy_status(cls, **inputs: Any) -> list[str]:
        return []

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> str:
        return runs.fingerprint()

    @classmethod
    def run(cls, loop: LoopInputs | Tally, choices: str) -> io.NodeOutput:
        if isinstance(loop, LoopInputs):
            return cls.expand(loop, choices)
        if isinstance(loop, Tally):
            return runs.finish(loop.runs, loop.calls, loop.wanted_outputs)
        raise ValueError("Connect the loop input to a Plan Iterator's loop output.")

    @classmethod
    def expand(cls, inputs: LoopInputs, choices: str) -> io.NodeOutput:
        """Returns a graph of one pass for each image, and then this node again to gather them."""
        end, wired = host.running_node(), Graph(host.running_prompt())
        body = Body(wired, wired.links(end)["loop"].node)
        if wired.class_type(body.iterator) != ITERATOR:
            raise ValueError(
                "Connect loop straight from a Plan Iterator, with no node between them."
            )
        as_wired = Body(wired, wired.original(body.iterator)), wired.original(end)
        wiring.check_end(*as_wired, inputs.demand)
        branches = body.branches(end)
        editor = wiring.editor_state(*as_wired)
        tools = wiring.available_tools(*as_wired, inputs.aims)
        fresh = inputs.runs("regenerate" in branches, editor, tools)
        batch, panel = runs.begin(fresh, inputs.images, choices, wired)
        signatures = {kind: body.signature(branch) for kind, branch in branches.items()}
        graph = GraphBuilder(f"{end}.{host.list_index()}.")
        tally: Any = Tally(panel, runs.wanted_outputs(), calls=inputs.calls)
        for index, run in enumerate(batch):
            original, prefix = inputs.images[index : index + 1], f"{graph.prefix}{index}."
            label = f"Image {index + 1} of {len(batch)}. " if len(batch) > 1 else ""
            progress = Progress(run, original, branches, signatures, prefix, label)
            tally = graph.node("GraPEPlanPass", str(index), progress=progress, tally=tally).out(0)
        last = graph.node(END, "end", loop=tally)
        outputs = map(last.out, range(len(runs.outputs())))
        return io.NodeOutput(*outputs, expand=graph.finalize())
