"""The loop's End node. The nodes before it never run themselves: each pass runs a copy of them.

Had the first pass run in place, the host's cache could not tell that a branch had been connected
to the End node since, and an idle branch's previews would run.
"""

from collections import Counter
from typing import Any

import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker, GraphBuilder
from comfy_execution.utils import get_executing_context

from ..common import seeds, sheets
from ..common.job import FAILURES, usage
from ..common.pictures import joined, to_tensor
from ..planners.loop import history
from ..planners.loop.state import Run
from . import host, wiring
from .base import (
    AS_LINK,
    MENU,
    LoopSocket,
    Node,
    Scores,
    ScoresSocket,
    as_json,
)
from .body import END, ITERATOR, Body
from .graph import Graph, Link
from .loop import Opening
from .passes import Progress, Tally

# How often each End node has been cut short. The count is part of its place in the host's cache.
_failures: Counter[str] = Counter()
# The End node's output.
_ATTEMPTS = 3


def _wants_attempts(graph: Graph, end: str) -> bool:
    """Pictures that nothing can return to are let go, unless something reads them."""
    return any(
        Link(end, _ATTEMPTS) in graph.links(reader).values() for reader in graph.readers[end]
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
