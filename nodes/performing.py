"""Carries out the loop's actions with Fix Image's editor and painter."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from ..common.job import Job
from ..editors.cropping import Finisher
from ..editors.editor import (
    Editor,
    FirstStage,
    can_draw,
    can_open,
    can_paint,
    draw_image,
    edit_images,
    foresee,
    keeps_drafts,
)
from ..moce.guider import switching_at
from ..planners.loop import prefetch, results
from ..planners.loop.image_store import ImageStore
from ..planners.loop.run import draft_of, source_of, step_key
from ..planners.loop.state import Run
from ..planners.repairs.proposal import Tools


@dataclass(frozen=True)
class Models:
    """What is on the two sockets, sorted by what each can do."""

    on_editor: object
    on_painter: object = None

    def __post_init__(self) -> None:
        if self.on_painter is not None and not can_paint(self.on_painter):
            raise ValueError(
                "What is on painter can only edit. Connect Make Painter, or a Make Editor of "
                "FLUX.2 Klein, or leave painter empty."
            )

    @property
    def editor(self) -> Editor | None:
        return self.on_editor if isinstance(self.on_editor, Editor) else None

    @property
    def painter(self) -> object:
        return self.on_painter or (self.on_editor if can_paint(self.on_editor) else None)

    @property
    def drawer(self) -> object:
        return next(filter(can_draw, [self.on_painter, self.on_editor]), None)

    def tools(self, aims: bool, may_mirror: bool) -> Tools:
        takes_drafts = self.painter is not None
        paints = takes_drafts and not keeps_drafts(self.painter)
        return Tools(
            self.editor is not None,
            takes_drafts,
            paints,
            aims,
            may_mirror,
            stages=aims and can_open(self.drawer),
        )

    def carry_out(self, run: Run, job: Job) -> Tensor:
        action = run.pending
        assert action
        if action.patches:
            finisher = Finisher(self.editor, self.painter)
            return finisher.finish(draft_of(run), action.patches, action.seed, job)
        source = source_of(run)
        if action.kind == "regenerate":
            _, height, width, _ = source.shape
            stage = action.stage
            opening = (
                FirstStage(stage.prompt, partial(switching_at, stage.share)) if stage else None
            )
            return draw_image(self.drawer, action.prompt, action.seed, height, width, job, opening)
        assert self.editor
        given = source, action.instruction, action.seed, self.editor.settings
        edited, _ = edit_images(self.editor, *given, job, keeps_unchanged=True)
        return edited


@dataclass(frozen=True)
class Performer:
    """Does nothing whose result is kept already."""

    models: Models
    signature: Hashable
    store: ImageStore
    job: Job

    def _foresee(self, waiting: Sequence[Run]) -> None:
        instructions, prompts = prefetch.likely_words(waiting)
        foresee(self.models.on_editor, instructions, [] if self.models.on_painter else prompts)
        foresee(self.models.on_painter, [], prompts)

    def _result(self, run: Run) -> Callable[[], Tensor]:
        step = self.signature, step_key(run)
        if not (kept := self.store.result_of(step)):
            made = results.checked(self.models.carry_out(run, self.job), run.step_name)
            kept = self.store.keep_result(step, made)
        return kept.load

    def perform(self, waiting: Sequence[Run]) -> list[Callable[[], Tensor]]:
        self._foresee(waiting)
        return list(map(self._result, waiting))
