"""Fix Image: the checked loop as one node."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..common.blame import ModelError, blaming
from ..common.job import Job
from ..common.mllm import MLLM, UnreadableError, checked_prompt
from ..common.pixels.layers import LostImageError, digest_of
from ..common.pixels.pictures import masks_for
from ..planners.checks.checklist import Checklist, read_checklist
from ..planners.checks.writing import best_checklist, can_write_checks, with_prompt_style
from ..planners.loop.fix import fix_batch
from ..planners.loop.orders import Overrides
from ..planners.loop.replaying import remember, resumed
from ..planners.loop.run import Run
from ..planners.loop.task import Checker, Task
from ..planners.plan import Plan
from ..planners.replies import read_typed_plan
from . import host, one_wire, runs
from .base import GRAPH_AND_ID, MENU, EditorSocket, MLLMSocket, Node, locator_input, seed_input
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
                    tooltip="What the picture should show. Empty, it is the prompt that drew it, unless editor or painter is wired.",
                ),
                MLLMSocket.Input(
                    "mllm",
                    optional=True,
                    tooltip="The judge, from an MLLM node. Empty, it is Qwen3-VL, with SAM 3 as the locator.",
                ),
                EditorSocket.Input(
                    "editor",
                    optional=True,
                    tooltip="From Make Editor or Make Painter. With no painter either, it is the model that drew the picture.",
                ),
                seed_input("Every attempt derives a seed of its own from this one."),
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
            enable_expand=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> str:
        return runs.fingerprint()

    @classmethod
    def run(cls, **inputs: Any) -> io.NodeOutput:
        if one_wire.is_needed(inputs):
            return one_wire.expand(inputs, len(runs.outputs()))
        job, graph, node = host.current_job(), Graph(host.running_prompt()), host.running_node()
        image, models = inputs["image"], Models(inputs["editor"], inputs["painter"])
        fresh, panel = runs.begin(_fresh_runs(inputs, models, job), image, inputs["choices"], graph)

        panel.settings.update(models.settings)

        def signature_of(*sockets: str) -> Hashable:
            links = filter(None, map(graph.links(node).get, sockets))
            return signature(graph, links), host.list_index()

        performer = Performer(models, signature_of("editor", "painter"), host.image_store(), job)
        typed = {
            name: v for name, v in inputs.items() if isinstance(v, str | int) and name != "choices"
        }
        masks = [mask for run in fresh for mask in (run.task.protect, run.overrides.target)]
        digests = [None if mask is None else digest_of(mask) for mask in masks]
        setup = signature_of("mllm", "locator", "editor", "painter"), repr([typed, digests])
        keys = [(setup, index, run.overrides.tag) for index, run in enumerate(fresh)]

        def mend(batch: Sequence[Run]) -> io.NodeOutput:
            finished = fix_batch(batch, image.split(1), performer.perform, panel.show, job)
            for key, before, after in zip(keys, fresh, finished, strict=True):
                remember(key, before.overrides.orders, after)
            found = graph.inputs(node).get(one_wire.FOUND, "")
            return runs.finish(finished, job.calls, runs.wanted_outputs(), found)

        try:
            return mend(list(map(resumed, keys, fresh)))
        except LostImageError:  # The same inputs make the same pictures again.
            return mend(fresh)


def _fresh_runs(inputs: dict[str, Any], models: Models, job: Job) -> list[Run]:
    """Returns a run for each picture, with nothing done yet. They have failed if the judge has."""
    mllm, (count, height, width, _) = inputs["mllm"], inputs["image"].shape
    masks = masks_for(count, inputs["protect"], "protect masks"), _targets(count, inputs["target"])
    plan = _plan(inputs["prompt"], inputs["steps"])
    checklist_for = partial(_checklist, mllm, inputs["checks"], job)
    try:
        checklist, failure = checklist_for(plan.prompt), None
    except ModelError as error:
        checklist, failure = Checklist((), plan.prompt, left_out=(plan.prompt,)), error
    may_redraw = inputs["may_redraw"] and bool(models.generator)
    is_too_large = may_redraw and not models.can_draw_at(height, width)
    task = Task(
        plan,
        inputs["seed"],
        Checker(mllm, checklist, budget=inputs["budget"], replans=can_write_checks(mllm)),
        may_redraw and not is_too_large,
        inputs["locator"],
        models.tools(inputs["repairs"] == runs.AIMED, inputs["may_mirror"]),
        checklist_for=checklist_for,
    )
    run = Run(task, Overrides(asks_first=inputs["ask_first"]))
    run = run.note(_TOO_LARGE) if is_too_large else run
    run = run.fail(failure) if failure else run
    return [
        _with_target(replace(run, task=replace(task, protect=protect)), target)
        for protect, target in zip(*masks, strict=True)
    ]
