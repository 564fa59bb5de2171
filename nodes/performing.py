"""Carries out the loop's actions with Fix Image's editor and painter."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NoReturn

from torch import Tensor

from ..common.blame import ModelError, blaming
from ..common.job import Job
from ..common.pixels.pictures import rgb
from ..editors.cropping import Finisher
from ..editors.editor import (
    Editor,
    FirstStage,
    Settings,
    can_draw,
    can_draw_in_stages,
    can_paint,
    draw_image,
    edit_images,
    keeps_drafts,
    kind_of,
    only_marks,
    prefetch_texts,
)
from ..moce.guider import fixed_switch_guider
from ..planners.loop.compositing import first_image, has_the_detail
from ..planners.loop.history import Action
from ..planners.loop.image_store import ImageStore
from ..planners.loop.inputs import cache_key, draft_of, source_of
from ..planners.loop.prefetch import likely_texts
from ..planners.loop.run import Run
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
    def generator(self) -> object:
        """The model that can draw a new picture, if there is one."""
        return next(filter(can_draw, [self.on_painter, self.on_editor]), None)

    def tools(self, aims: bool, may_mirror: bool) -> Tools:
        """Returns what these models let the repairs do."""
        takes_drafts = self.painter is not None
        paints = takes_drafts and not keeps_drafts(self.painter)
        stages = aims and can_draw_in_stages(self.generator)
        return Tools(
            self.editor is not None,
            takes_drafts,
            paints,
            aims,
            may_mirror,
            can_stage=stages,
            painter_kind=kind_of(self.painter),
            only_marks=only_marks(self.painter),
        )

    @property
    def settings(self) -> dict[str, Settings]:
        """The settings of those models that have any, by role."""
        roles = {"painter": self.painter, "editor": self.editor}
        return {
            role: found
            for role, model in roles.items()
            if (found := getattr(model, "settings", None))
        }

    def role_for(self, action: Action) -> str:
        """Returns which model carries out the action, as an error names it."""
        draws = action.kind == "regenerate" and (self.on_painter or not self.editor)
        return "painter" if action.is_painted or draws else "editor"

    def can_draw_at(self, height: int, width: int) -> bool:
        """Returns whether a new picture would have about as much detail as one of that size."""
        generator: Any = self.generator
        return has_the_detail(generator.settings.working_size(height, width), (height, width))

    def carry_out(self, run: Run, job: Job) -> Tensor:
        """Returns the picture that the pending action gives."""
        action = run.pending
        assert action
        if action.patches:
            finisher = Finisher(self.editor, self.painter)
            load_source = cache(lambda: rgb(source_of(run)))
            return finisher.finish(draft_of(run), action.patches, action.seed, job, load_source)
        return first_image(self._whole_frame(run, action, job), run.step_name)

    def _whole_frame(self, run: Run, action: Action, job: Job) -> Tensor:
        source = source_of(run)
        if action.kind == "regenerate":
            (_, height, width, _), stage = source.shape, action.stage
            first = None
            if stage:
                first = FirstStage(stage.prompt, partial(fixed_switch_guider, stage.share))
            return draw_image(self.generator, action.prompt, action.seed, height, width, job, first)
        assert self.editor
        request = source, action.instruction, action.seed, self.editor.settings
        edited, _ = edit_images(self.editor, *request, job, keeps_unchanged=True)
        return edited


def _raise(error: ModelError) -> NoReturn:
    raise error


@dataclass(frozen=True)
class Performer:
    """Carries out a round of actions, but for those whose results are in the store."""

    models: Models
    # Names the part of the graph that made the models.
    signature: Hashable
    store: ImageStore
    job: Job

    def perform(self, waiting: Sequence[Run]) -> list[Callable[[], Tensor]]:
        """Returns a loader for the result of each run's pending action."""
        instructions, prompts = likely_texts(waiting)
        editor, painter = self.models.on_editor, self.models.on_painter
        prefetch_texts(editor, instructions, [] if painter else prompts)
        prefetch_texts(painter, instructions if kind_of(painter) == "reference" else [], prompts)
        return list(map(self._result_loader, waiting))

    def _result_loader(self, run: Run) -> Callable[[], Tensor]:
        assert run.pending
        key = self.signature, cache_key(run)
        if not (stored := self.store.result_of(key)):
            try:
                with blaming(self.models.role_for(run.pending)):
                    result = self.models.carry_out(run, self.job)
            except ModelError as error:  # The other pictures of the batch go on.
                return partial(_raise, ModelError(str(error)))
            stored = self.store.save_result(key, run.picture_from(result))
        return stored.load
