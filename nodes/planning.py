"""The nodes that make checklists and plans."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from PIL import Image
from torch import Tensor

from ..common.batches import for_each_image
from ..common.job import Job
from ..common.mllm import MLLM, UnreadableError, checked_prompt
from ..common.pixels.pictures import to_pil
from ..planners import styles
from ..planners.checks.checklist import Checklist, read_checklist
from ..planners.checks.writing import best_checklist, checklist_by_judge
from ..planners.english.phrases import checklist_by_rule
from ..planners.examples import load_examples
from ..planners.plan import Plan, Plans
from ..planners.replies import read_reply, read_typed_plan
from ..planners.seeing.locator import Locator
from . import host
from .base import MENU, ChecklistSocket, MLLMSocket, Node, PlanSocket, locator_input

_BUILT_IN = "built-in"


def _plan_outputs() -> list[io.Output]:
    return [
        PlanSocket.Output(display_name="plan", tooltip="For Plan Iterator."),
        io.String.Output(display_name="steps", tooltip="One instruction a line."),
        io.String.Output(
            display_name="verdict",
            tooltip="edit, aligned or regenerate. For a batch, the most drastic.",
        ),
    ]


def _report_plans(plans: Plans, job: Job) -> tuple[Plans, str, str]:
    """Shows the steps on the node, and returns the values for `_plan_outputs`."""
    steps = "\n".join(plans.steps)
    job.say(steps or plans.verdict)
    return plans, steps, plans.verdict


class MakeChecklist(Node):
    aliases = ("count", "questions")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEChecklist",
            "Checklist",
            f"{MENU}/planning",
            description="Yes/no questions that an image must pass, each with a fix.",
            inputs=[
                io.String.Input(
                    "text",
                    multiline=True,
                    tooltip="The prompt. For the typed source: lines of `question | fix | needs 1, 2 | nice`. A question alone will do.",
                ),
                io.Combo.Input(
                    "source",
                    ["mllm", "phrases", "typed", "auto"],
                    tooltip="Who writes the questions. mllm: a model. phrases: a rule, for English. typed: you. auto: the model, if able.",
                ),
                MLLMSocket.Input(
                    "mllm", optional=True, tooltip="Writes the questions, for the mllm source."
                ),
            ],
            outputs=[
                ChecklistSocket.Output(
                    display_name="checklist",
                    tooltip="For MLLM Plan, Plan Iterator and Score Image.",
                ),
                io.String.Output(
                    display_name="questions",
                    tooltip="The checklist as text, which you can correct and paste back as typed.",
                ),
                io.String.Output(
                    display_name="left_out",
                    tooltip="What is not checked: style words, tags, and checks past the first dozen.",
                ),
            ],
        )

    @classmethod
    def run(cls, text: str, source: str, mllm: MLLM | None) -> io.NodeOutput:
        job = host.current_job()
        if source == "typed":
            checklist = read_checklist(text)
        elif source == "auto" and mllm:
            checklist = best_checklist(mllm, checked_prompt(text), job)
        elif source in ("phrases", "auto"):
            checklist = checklist_by_rule(checked_prompt(text))
        elif mllm:
            checklist = checklist_by_judge(mllm, checked_prompt(text), job)
        else:
            raise ValueError(
                "The source is mllm, but none is connected. Connect one, or choose phrases."
            )
        questions = checklist.questions or ["The prompt names nothing to check."]
        left_out = [f"Left out: {'; '.join(checklist.left_out)}"] if checklist.left_out else []
        job.say("\n".join(filter(None, [checklist.warning, *questions, *left_out])))
        with_calls = replace(checklist, calls=tuple(job.calls))
        return io.NodeOutput(with_calls, str(checklist), "\n".join(checklist.left_out))


class MLLMPlan(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEPlan",
            "MLLM Plan",
            MENU,
            description="Compares an image with its prompt, and plans the edits that would fix it.",
            inputs=[
                io.Image.Input("image", tooltip="Each image of a batch gets a plan of its own."),
                io.String.Input("prompt", multiline=True, tooltip="What the image should show."),
                MLLMSocket.Input("mllm", tooltip="The planner."),
                io.Combo.Input(
                    "style",
                    list(styles.STYLES),
                    tooltip="object-centric: the paper's, for large models. naive: its ablation. checklist: yes/no, for small models.",
                ),
                ChecklistSocket.Input(
                    "checklist",
                    optional=True,
                    tooltip="For the checklist style. Without one, the MLLM writes it.",
                ),
                io.Combo.Input(
                    "examples",
                    [_BUILT_IN, *host.example_folders()],
                    optional=True,
                    default=_BUILT_IN,
                    tooltip="Worked examples: ours, or a folder of yours in input/grape_examples.",
                ),
                io.String.Input(
                    "system_prompt",
                    optional=True,
                    default="",
                    multiline=True,
                    placeholder="system prompt (optional)",
                    tooltip="Replaces ours and our examples. It must ask for steps under a Feedback heading.",
                ),
                locator_input("For the checklist style."),
            ],
            outputs=[
                *_plan_outputs(),
                io.String.Output(
                    display_name="analysis", tooltip="The planner's whole reply, or each answer."
                ),
                io.String.Output(
                    display_name="step_list",
                    is_output_list=True,
                    tooltip="The steps as a list, for other packs' loops. With no steps, nodes after it are skipped.",
                ),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, examples: str = _BUILT_IN, **others: Any) -> str:
        """Returns the example files' names and times, so that editing one reruns the node."""
        folder = host.example_folders().get(examples)
        return str(
            folder and sorted((file.name, file.stat().st_mtime_ns) for file in folder.iterdir())
        )

    @classmethod
    def run(
        cls,
        image: Tensor,
        prompt: str,
        mllm: MLLM,
        style: str,
        checklist: Checklist | None,
        examples: str,
        system_prompt: str,
        locator: Locator | None,
    ) -> io.NodeOutput:
        job, prompt = host.current_job(), checked_prompt(prompt)
        folder = host.example_folders().get(examples)
        briefing = styles.briefing(style, system_prompt, load_examples(folder) if folder else ())
        if style == "checklist" and not checklist:
            checklist = checklist_by_judge(mllm, prompt, job)
            job.say(checklist.warning)

        def plan(picture: Image.Image, job: Job) -> Plan:
            if style == "checklist" and checklist:
                return styles.plan_by_checklist(mllm, picture, prompt, checklist, job, locator)
            return styles.plan_freely(mllm, picture, prompt, briefing, job)

        image_plans = for_each_image(mllm, to_pil(image), plan, job)
        plans = Plans(tuple(image_plans), tuple(job.calls))
        analysis = "\n\n".join(plan.analysis for plan in image_plans)
        # An empty list would crash the next node.
        return io.NodeOutput(
            *_report_plans(plans, job), analysis, plans.steps or [ExecutionBlocker(None)]
        )


class PlanFromText(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEPlanFromText",
            "Plan from Text",
            f"{MENU}/planning",
            description="Makes a plan of typed steps, or of any other LLM node's reply.",
            inputs=[
                io.String.Input("text", multiline=True, tooltip="The steps, or the reply."),
                io.Combo.Input(
                    "format",
                    ["lines", "reply"],
                    tooltip="lines: one instruction a line. reply: a planner's answer, with steps under a Feedback heading or in JSON.",
                ),
                io.String.Input(
                    "prompt",
                    optional=True,
                    default="",
                    tooltip="What the image should show. Needed only to regenerate.",
                ),
            ],
            outputs=_plan_outputs(),
        )

    @classmethod
    def run(cls, text: str, format: str, prompt: str) -> io.NodeOutput:
        try:
            plan = read_typed_plan(text) if format == "lines" else read_reply(text)
        except UnreadableError as error:
            remedy = " For a bare list of steps, set format to lines." if format == "reply" else ""
            raise ValueError(
                f"The text is not a plan. {error} It began: {text[:120]!r}.{remedy}"
            ) from None
        plans = Plans((replace(plan, prompt=prompt.strip()),))
        return io.NodeOutput(*_report_plans(plans, host.current_job()))
