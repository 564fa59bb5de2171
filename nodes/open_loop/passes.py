"""The two internal nodes that the End node chains: one decides a step, one takes its result."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from comfy import model_management
from comfy_api.latest import io
from comfy_execution.graph_utils import GraphBuilder
from torch import Tensor

from ...common.job import Job
from ...common.pixels.layers import Picture, digest_of
from ...common.prompt_syntax import as_plain_text
from ...common.recipes import recipe_for
from ...planners.loop import report
from ...planners.loop.compositing import first_image
from ...planners.loop.fix import start, step
from ...planners.loop.inputs import cache_key, draft_of, region_of, source_of
from ...planners.loop.run import Run
from .. import host
from ..base import AS_LINK, MENU, LoopSocket, Node
from ..panel import Panel
from .body import Branch, BranchCopy, Output

_MISUSED = "This node is internal. Use Plan Iterator and Plan Iterator End."


@dataclass(repr=False)
class Delivery:
    """Carries a value to the next pass, which the host would skip if a wire to it were blocked."""

    # The very list in which the host's cache holds the value.
    values: list[Any] | None = None


@dataclass(frozen=True, repr=False)
class Step:
    """One run of a branch."""

    name: str
    key: Hashable
    copy: BranchCopy
    result: Delivery
    # Those of its large outputs that can be let go.
    by_products: list[Delivery]

    def picture(self) -> Tensor:
        """Returns its result, or raises an error that says why it has none."""
        values = self.result.values
        if values is None:
            raise ValueError(
                f"{self.name} gave no image: a node in the loop blocked it. Every step must send a "
                "picture to the End node. To skip a step, pass on the iterator's image."
            )
        if len(values) > 1:
            raise ValueError(f"{self.name} gave a list. The loop needs one image.")
        return first_image(values[0] if values else None, self.name)

    def release(self) -> bool:
        """Returns whether it could free its pictures, which the host would hold to the run's end.

        It can't while a preview still needs them.
        """
        if not all(map(host.has_finished, self.copy.previews)):
            return False
        for delivery in self.by_products:
            if delivery.values:
                delivery.values.clear()
        self.result.values = None
        for inputs in self.copy.inputs:
            inputs |= {name: None for name, value in inputs.items() if isinstance(value, Tensor)}
        return True


@dataclass(frozen=True, repr=False)
class Progress:
    """One image's state, carried by value from each pass to the next."""

    run: Run
    original: Tensor
    # Both by the kind of action.
    branches: Mapping[str, Branch]
    signatures: Mapping[str, str]
    prefix: str
    label: str
    # The steps that still hold their pictures, the latest last.
    steps: list[Step] = field(default_factory=list)

    @property
    def branch(self) -> Branch:
        assert self.run.pending
        return self.branches[self.run.pending.kind]

    def region(self, job: Job) -> Tensor | None:
        """Returns the pending step's mask, if the branch reads it."""
        return region_of(self.run, job) if self.branch.reads(Output.REGION) else None

    def key(self, job: Job) -> Hashable:
        """Returns all that the pending step's result depends on."""
        assert self.run.pending
        mask = self.region(job)
        where = None if mask is None else digest_of(mask)
        return self.signatures[self.run.pending.kind], host.list_index(), cache_key(self.run), where


@dataclass(frozen=True, repr=False)
class Tally:
    """The images that are done, and the language-model calls so far."""

    panel: Panel
    wanted_outputs: Sequence[str]
    runs: tuple[Run, ...] = ()
    calls: tuple[tuple[int, int], ...] = ()


def _take_result(progress: Progress, job: Job) -> Run:
    """Returns the run after the loop has taken the original, or the latest step's picture."""
    if not progress.run.pending:
        return start(progress.run, progress.original, job)
    latest = progress.steps[-1]
    picture = latest.picture()
    host.image_store().save_result(latest.key, Picture.of(picture))
    progress.steps[:] = [held for held in progress.steps if not held.release()]
    return step(progress.run, picture, job)


def _iterator_outputs(progress: Progress, job: Job) -> dict[Output, Any]:
    run, device = progress.run, model_management.intermediate_device()
    assert run.pending
    mask, painted = progress.region(job), [p for p in run.pending.patches if p.model == "painter"]
    draft = draft_of(run).to(device) if progress.branch.reads(Output.DRAFT) else None
    # One pass paints every patch. Later words are of things, which matter more than the ground.
    description = painted[-1].description if painted else as_plain_text(run.pending.instruction)
    return {
        Output.LOOP: None,
        Output.IMAGE: source_of(run).to(device),
        Output.INSTRUCTION: run.pending.instruction,
        Output.SEED: run.pending.seed,
        Output.STEP: run.spent,
        Output.PROMPT: run.pending.prompt,
        Output.REGION: None if mask is None else mask.to(device),
        Output.DRAFT: draft,
        Output.DESCRIPTION: description,
        Output.STRENGTH: recipe_for(painted[-1], "plain").strength if painted else 1.0,
    }


def _add_step(graph: GraphBuilder, progress: Progress, job: Job) -> Any:
    """Adds a copy of the pending action's branch to the graph, and returns a link to wait on."""
    branch = progress.branch
    copy = branch.copy(graph, _iterator_outputs(progress, job))
    result, others = Delivery(), [Delivery() for _ in copy.large_outputs]
    done = graph.node("GraPEPlanResult", "result", delivery=result, image=copy.result).out(0)
    for number, (delivery, link) in enumerate(zip(others, copy.large_outputs, strict=True)):
        inputs = {"delivery": delivery, "image": link, "after": done}
        done = graph.node("GraPEPlanResult", f"by-product{number}", **inputs).out(0)
    by_products = [result, *others] if branch.result in branch.large_outputs else others
    progress.steps.append(
        Step(progress.run.step_name, progress.key(job), copy, result, by_products)
    )
    return done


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
        job, store = host.current_job(), host.image_store()
        progress = replace(progress, run=_take_result(progress, job))
        while progress.run.pending and (stored := store.result_of(progress.key(job))):
            job.stop_if_cancelled()
            progress = replace(progress, run=step(progress.run, stored.load(), job))
        run = progress.run
        tally.panel.show(len(tally.runs), run)
        job.say(progress.label + report.status_line(run))
        if not run.pending:
            calls = (*tally.calls, *job.calls)
            return io.NodeOutput(replace(tally, runs=(*tally.runs, run), calls=calls))
        graph = GraphBuilder(f"{progress.prefix}{run.spent}.")
        done = _add_step(graph, progress, job)
        tally = replace(tally, calls=(*tally.calls, *job.calls))
        following = graph.node("GraPEPlanPass", "next", progress=progress, tally=tally, image=done)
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
                io.Image.Input(
                    "after", optional=True, extra_dict=AS_LINK, tooltip="Another one to wait for."
                ),
            ],
            outputs=[io.Image.Output(display_name="done", tooltip="For the next pass to wait on.")],
            is_input_list=True,
            is_deprecated=True,
        )

    @classmethod
    def execute(
        cls, delivery: list[Delivery], image: list[Any], after: Any = None
    ) -> io.NodeOutput:
        if not isinstance(delivery[0], Delivery):
            raise ValueError(_MISUSED)
        delivery[0].values = image
        return io.NodeOutput(None)
