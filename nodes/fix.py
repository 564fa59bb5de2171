"""Fix Image: the checked loop as one node."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from comfy_api.latest import io
from torch import Tensor

from ..common.blame import ModelError, blaming
from ..common.job import Job
from ..common.mllm import MLLM, UnreadableError, checked_prompt
from ..common.pixels.pictures import masks_for
from ..common.seeds import MAX_SEED
from ..planners.checks.checklist import Checklist, read_checklist
from ..planners.checks.writing import best_checklist, can_write_checks, with_prompt_style
from ..planners.loop.fix import fix_batch
from ..planners.loop.image_store import LostImageError
from ..planners.loop.orders import Overrides
from ..planners.loop.run import Run
from ..planners.loop.task import Checker, Task
from ..planners.plan import Plan
from ..planners.replies import read_typed_plan
from ..planners.seeing.locator import Locator
from . import host, runs
from .base import GRAPH_AND_ID, MENU, EditorSocket, MLLMSocket, Node, locator_input
from .graph import Graph
from .performing import Models, Performer
from .signature import signature

_TOO_LARGE = "No new picture is drawn, since the model would draw it smaller than yours."


def _checklist(mllm: MLLM, checks: str, job: Job, prompt: str) -> Checklist:
    """Returns the typed checks, or else those made from the prompt."""
    if checks.strip():
        try:
            return with_prompt_style(read_checklist(checks, prompt))
        except UnreadableError as error:
            raise ValueError(f"checks can't be read. {error}") from None
    if not prompt:
        return Checklist((), left_out=("There is no prompt.",))
    with blaming("judge"):
        return best_checklist(mllm, prompt, job)


def _plan(prompt: str, steps: str) -> Plan:
    """Returns the typed steps as a plan."""
    try:
        typed = read_typed_plan(steps)
    except UnreadableError as error:
        raise ValueError(f"steps can't be read. {error}") from None
    return replace(typed, prompt=prompt.strip() and checked_prompt(prompt), is_typed=True)


def _targets(picture_count: int, target: Tensor | None) -> Sequence[Tensor | None]:
    """Returns a mask for each picture. A detector gives one picture any number of them."""
    if target is not None and (picture_count == 1 or not len(target)) and target.ndim == 3:
        target = target.sum(0, keepdim=True).clamp(max=1)
    return masks_for(picture_count, target, "target masks")


def _with_target(run: Run, target: Tensor | None) -> Run:
    """Returns the run with its typed steps to be made inside the mask, if there is one."""
    plan = run.task.plan
    if target is None:
        return run
    if not plan.steps:
        return run.note("target says where typed steps act, and there are none in steps.")
    task = replace(run.task, plan=replace(plan, steps=()))
    return replace(run, task=task).override(target=target, target_steps=plan.steps)


class FixImage(Node):
    aliases = ("count", "loop", "repair", "mend")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEFixImage",
            "Fix Image",
            MENU,
            description="Checks a picture against its prompt, and mends counts, colours, positions and missing things.",
            inputs=[
                io.Image.Input(
                    "image", tooltip="From VAE Decode or Load Image. Any size or batch."
                ),
                io.String.Input(
                    "prompt",
                    multiline=True,
                    tooltip="What the picture should show. Leave it empty to mend only what you point at.",
                ),
                MLLMSocket.Input("mllm", tooltip="The judge, from one of the three MLLM nodes."),
                EditorSocket.Input(
                    "editor", tooltip="From Make Editor or Make Painter, or another editor node."
                ),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=MAX_SEED,
                    control_after_generate=True,
                    tooltip="Every attempt derives a seed of its own from this one.",
                ),
                locator_input("Aimed repairs need it. Copying and moving need its outlines too."),
                runs.protect_input(),
                runs.budget_input("The most pictures to spend on each, the original included."),
                io.Boolean.Input(
                    "may_redraw",
                    optional=True,
                    default=False,
                    tooltip="Lets a painter, or an editor that can also generate, draw a new picture. Off keeps yours.",
                ),
                io.String.Input(
                    "checks",
                    optional=True,
                    default="",
                    multiline=True,
                    placeholder="checks (optional): your own questions, one a line",
                    tooltip="In place of those made from the prompt: lines of `question | fix`. A question alone will do.",
                ),
                io.String.Input(
                    "steps",
                    optional=True,
                    default="",
                    multiline=True,
                    placeholder="steps (optional): edits that you want, one a line",
                    tooltip="Edits to make in your own words, one a line. Each is checked too.",
                ),
                runs.choices_input(),
                runs.repairs_input(),
                EditorSocket.Input(
                    "painter",
                    optional=True,
                    tooltip="From Make Painter. It paints drafts and draws new pictures in the editor's place, so the style stays yours.",
                ),
                io.Boolean.Input(
                    "may_mirror",
                    optional=True,
                    default=False,
                    tooltip="Lets it mend left and right by mirroring a picture that has no lettering.",
                ),
                io.Mask.Input(
                    "target",
                    optional=True,
                    tooltip="Where the typed steps act, each part on its own crop. They are made as asked.",
                ),
                io.Boolean.Input(
                    "ask_first",
                    optional=True,
                    default=False,
                    tooltip="Shows what it would mend, and passes the original through until you tick that in the panel.",
                ),
            ],
            outputs=runs.outputs(),
            hidden=GRAPH_AND_ID,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> str:
        return runs.fingerprint()

    @classmethod
    def run(
        cls,
        image: Tensor,
        prompt: str,
        mllm: MLLM,
        editor: object,
        seed: int,
        locator: Locator | None,
        protect: Tensor | None,
        budget: int,
        may_redraw: bool,
        checks: str,
        steps: str,
        choices: str,
        repairs: str,
        painter: object,
        may_mirror: bool,
        target: Tensor | None,
        ask_first: bool,
    ) -> io.NodeOutput:
        job, graph, node = host.current_job(), Graph(host.running_prompt()), host.running_node()
        protected = masks_for(len(image), protect, "protect masks")
        targets = _targets(len(image), target)
        models, plan = Models(editor, painter), _plan(prompt, steps)
        checklist_for, failure = partial(_checklist, mllm, checks, job), None
        try:
            checklist = checklist_for(plan.prompt)
        except ModelError as error:
            checklist, failure = Checklist((), plan.prompt, left_out=(plan.prompt,)), error
        checker = Checker(mllm, checklist, budget=budget, replans=can_write_checks(mllm))
        tools = models.tools(repairs == runs.AIMED, may_mirror)
        may_redraw = may_redraw and bool(models.generator)
        is_too_large = may_redraw and not models.can_draw_at(*image.shape[1:3])
        task = Task(
            plan,
            seed,
            checker,
            may_redraw and not is_too_large,
            locator,
            tools,
            checklist_for=checklist_for,
        )
        fresh = [
            _with_target(Run(replace(task, protect=spared), Overrides(asks_first=ask_first)), mask)
            for spared, mask in zip(protected, targets, strict=True)
        ]
        fresh = [run.note(*[_TOO_LARGE] * is_too_large) for run in fresh]
        batch, panel = runs.begin(fresh, image, choices, graph)
        batch = [run.fail(failure) for run in batch] if failure else batch
        wires = filter(None, map(graph.links(node).get, ("editor", "painter")))
        models_key = signature(graph, wires), host.list_index()
        performer = Performer(models, models_key, host.image_store(), job)

        def mend() -> io.NodeOutput:
            finished = fix_batch(batch, image.split(1), performer.perform, panel.show, job)
            return runs.finish(finished, job.calls, runs.wants_attempts())

        try:
            return mend()
        except LostImageError:  # The same inputs make the same pictures again.
            return mend()
