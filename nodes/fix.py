"""Fix Image: the checked loop as one node."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from comfy_api.latest import io
from torch import Tensor

from ..common.job import Job
from ..common.mllm import MLLM, UnreadableError, checked_prompt
from ..common.pictures import masks_for
from ..common.seeds import MAX_SEED
from ..editors.editor import Editor, can_draw, draw_image, edit_images, foresee
from ..planners.checks.checklist import Checklist, read_checklist
from ..planners.checks.writing import best_checklist, writes_well
from ..planners.loop import batch, foresight, results
from ..planners.loop.kept import PictureStore
from ..planners.loop.run import source_of, step_key
from ..planners.loop.state import Checker, Run
from ..planners.plan import Plan
from ..planners.replies import read_lines
from ..planners.seeing.boxes import Locator
from . import host, runs
from .base import MENU, EditorSocket, MLLMSocket, Node, locator_input
from .graph import Graph
from .signature import signature


@dataclass(frozen=True)
class _Performer:
    """Carries out the loop's actions, unless their results are kept already."""

    editor: Editor
    signature: Hashable
    store: PictureStore
    job: Job

    def _act(self, run: Run) -> Tensor:
        action, source = run.pending, source_of(run)
        assert action
        if action.kind == "regenerate":
            _, height, width, _ = source.shape
            return draw_image(self.editor, action.prompt, action.seed, height, width, self.job)
        edited, _ = edit_images(
            self.editor,
            source,
            action.instruction,
            action.seed,
            self.editor.settings,
            self.job,
            keeps_unchanged=True,
        )
        return edited

    def perform(self, waiting: Sequence[Run]) -> list[Callable[[], Tensor]]:
        foresee(self.editor, *foresight.likely_words(waiting))
        loaders = []
        for run in waiting:
            step = self.signature, step_key(run)
            result = self.store.result_of(step)
            if not result:
                result = self.store.keep_result(
                    step, results.checked(self._act(run), run.step_name)
                )
            loaders.append(result.load)
        return loaders


def _checklist(mllm: MLLM, prompt: str, checks: str, plan: Plan, job: Job) -> Checklist:
    if checks.strip():
        try:
            return read_checklist(checks, plan.prompt)
        except UnreadableError as error:
            raise ValueError(f"checks can't be read. {error}") from None
    if plan.steps and not plan.prompt:
        return Checklist((), left_out=("There is no prompt.",))
    return best_checklist(mllm, checked_prompt(prompt), job)


def _plan(prompt: str, steps: str) -> Plan:
    try:
        typed = read_lines(steps)
    except UnreadableError as error:
        raise ValueError(f"steps can't be read. {error}") from None
    return Plan(typed.verdict, typed.steps, prompt.strip() and checked_prompt(prompt))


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
                io.String.Input("prompt", multiline=True, tooltip="What the picture should show."),
                MLLMSocket.Input("mllm", tooltip="The judge, from one of the three MLLM nodes."),
                EditorSocket.Input("editor", tooltip="From Make Editor, or another editor node."),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=MAX_SEED,
                    control_after_generate=True,
                    tooltip="Every attempt derives a seed of its own from this one.",
                ),
                locator_input("It also lets the loop put back what an edit spoilt."),
                runs.protect_input(),
                runs.budget_input("The most pictures to spend on each, the original included."),
                io.Boolean.Input(
                    "may_redraw",
                    optional=True,
                    default=True,
                    tooltip="Lets an editor that can also generate draw a new picture. Off keeps yours.",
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
            ],
            outputs=runs.outputs(),
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> str:
        return runs.cache_key()

    @classmethod
    def run(
        cls,
        image: Tensor,
        prompt: str,
        mllm: MLLM,
        editor: Editor,
        seed: int,
        locator: Locator | None,
        protect: Tensor | None,
        budget: int,
        may_redraw: bool,
        checks: str,
        steps: str,
        choices: str,
    ) -> io.NodeOutput:
        job, graph, node = host.current_job(), Graph(host.running_prompt()), host.running_node()
        masks, plan = masks_for(len(image), protect, "protect masks"), _plan(prompt, steps)
        checklist = _checklist(mllm, prompt, checks, plan, job)
        checker = Checker(mllm, checklist, budget=budget, replans=writes_well(mllm))
        redraws = may_redraw and can_draw(editor)
        drafts = [Run(plan, seed, checker, redraws, locator=locator, protect=m) for m in masks]
        begun = runs.begin(drafts, image, choices, graph, node)

        editors_own = signature(graph, [graph.links(node)["editor"]]), host.list_index()
        performer = _Performer(editor, editors_own, host.picture_store(), job)
        done = batch.mend(begun.runs, image.split(1), performer.perform, begun.panel.show, job)
        return runs.finish(done, job.calls, runs.wants_attempts())
