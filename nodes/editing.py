"""The nodes that apply one instruction, and that restore what it should not have touched."""

from comfy_api.latest import io
from torch import Tensor

from ..common.instruction import Instruction, Scope
from ..common.job import Job
from ..common.pixels.alpha import on_plain_ground, with_alpha_of
from ..common.pixels.pictures import join_batches, masks_for, rgb
from ..editors import unchanged
from ..editors.cropping import edit_crop
from ..editors.editor import Editor, Settings, edit_images
from . import host
from .base import EditorSocket, Node, seed_input
from .editors import CATEGORY, settings_inputs

# Load Image gives an empty mask of this size for a picture that has none.
_PLACEHOLDER_MASK_SIZE = 64, 64


def _real_mask(mask: Tensor | None) -> Tensor | None:
    """Returns the mask, or None if it is only Load Image's placeholder."""
    if mask is not None and mask.shape[-2:] == _PLACEHOLDER_MASK_SIZE and not mask.any():
        return None
    return mask


def _say_if_nothing_was_kept(instruction: str, change_masks: Tensor) -> None:
    """Tells the user if an edit that should have been local was taken whole."""
    is_whole = any(mask.amin() == 1 for mask in change_masks)
    if is_whole and Instruction.read(instruction).scope in (Scope.OBJECT, Scope.UNKNOWN):
        host.current_job().say("The edit changed the whole picture, so nothing could be kept.")


def _edit_within_mask(
    editor: Editor,
    image: Tensor,
    mask: Tensor | None,
    edit_arguments: tuple[str, int, Settings, Job],
    keeps_unchanged: bool,
    crops: bool,
) -> tuple[Tensor, Tensor]:
    """Returns one image edited only inside its mask, and a mask of what changed."""
    assert mask is not None
    if not mask.any():  # A detector gives an empty mask when it finds nothing.
        host.current_job().say("The mask is empty, so there was nothing to edit.")
        return image if image.shape[-1] >= 3 else rgb(image), image.new_zeros(image.shape[:3])
    if crops:
        return edit_crop(editor, image, mask, *edit_arguments, keeps_unchanged)
    return edit_images(editor, image, *edit_arguments, mask, keeps_unchanged)


def _edit_outputs() -> list[io.Output]:
    return [
        io.Image.Output(
            display_name="image", tooltip="The result, in the source's size and framing."
        ),
        io.Mask.Output(display_name="mask", tooltip="Where the result was taken from the edit."),
    ]


class InstructEdit(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEInstructEdit",
            "Instruct Edit",
            CATEGORY,
            description="Applies one instruction to an image of any size.",
            inputs=[
                EditorSocket.Input("editor", tooltip="From Make Editor, or another editor node."),
                io.Image.Input("image", tooltip="Each image of a batch is edited in turn."),
                io.String.Input(
                    "instruction", multiline=True, tooltip="One change, such as: make the cup red."
                ),
                seed_input("Avoid the seed that generated the image: it gives a haloed copy."),
                *settings_inputs(Settings(0, 0.0, 0.0, resolution=0), " 0 means the editor's own."),
                io.Boolean.Input(
                    "keep_unchanged",
                    optional=True,
                    default=False,
                    tooltip="Take everything that the edit did not change from the full-size source.",
                ),
                io.Mask.Input("mask", optional=True, tooltip="Only the white area may change."),
                io.Boolean.Input(
                    "crop_to_mask",
                    optional=True,
                    default=False,
                    tooltip="Show the editor only what is around the mask, so that a small part of a large picture stays sharp.",
                ),
            ],
            outputs=_edit_outputs(),
        )

    @classmethod
    def run(
        cls,
        editor: Editor,
        image: Tensor,
        instruction: str,
        seed: int,
        keep_unchanged: bool,
        mask: Tensor | None,
        crop_to_mask: bool,
        **overrides: float,
    ) -> io.NodeOutput:
        if not isinstance(editor, Editor):
            raise ValueError(
                "A painter takes no instruction. Connect Make Editor, or another editor."
            )
        settings, job = editor.settings.overridden(**overrides), host.current_job()
        mask = _real_mask(mask)
        edit_arguments = instruction, seed, settings, job
        if crop_to_mask and mask is None:
            raise ValueError("crop_to_mask is on, but there is no mask. Paint one, or turn it off.")
        if mask is None:
            images, change_masks = edit_images(editor, image, *edit_arguments, None, keep_unchanged)
        else:
            masks = masks_for(len(image), mask, "masks")
            results = [
                _edit_within_mask(
                    editor, source, source_mask, edit_arguments, keep_unchanged, crop_to_mask
                )
                for source, source_mask in zip(image.split(1), masks, strict=True)
            ]
            images, change_masks = map(join_batches, zip(*results, strict=True))
        if keep_unchanged:
            _say_if_nothing_was_kept(instruction, change_masks)
        return io.NodeOutput(images, change_masks)


class KeepUnchanged(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEKeepUnchanged",
            "Keep Unchanged",
            CATEGORY,
            description="Blends only what an edit really changed into the full-size source.",
            inputs=[
                io.Image.Input(
                    "source", tooltip="The image before the edit: one, or one for each edit."
                ),
                io.Image.Input("edited", tooltip="Any editor's result, at any size."),
                io.Float.Input(
                    "threshold",
                    optional=True,
                    default=unchanged.DEFAULT_THRESHOLD,
                    min=0.005,
                    max=0.5,
                    step=0.005,
                    tooltip="The least change of colour that counts as an edit, and not as drift. Lower it if part of an edit is lost.",
                ),
                io.Float.Input(
                    "feather",
                    optional=True,
                    default=unchanged.DEFAULT_FEATHER_SHARE,
                    min=0.0,
                    max=0.1,
                    step=0.001,
                    tooltip="The width of the blend, as a share of the longer side.",
                ),
                io.String.Input(
                    "instruction",
                    optional=True,
                    default="",
                    tooltip="What the editor was asked. It tells a mild change of the sky or the light from drift.",
                ),
                io.Mask.Input(
                    "protect",
                    optional=True,
                    tooltip="The white area always stays as in the source.",
                ),
            ],
            outputs=_edit_outputs(),
        )

    @classmethod
    def run(
        cls,
        source: Tensor,
        edited: Tensor,
        threshold: float,
        feather: float,
        instruction: str,
        protect: Tensor | None,
    ) -> io.NodeOutput:
        if len(source) not in (1, len(edited)):
            raise ValueError(
                f"There are {len(source)} sources for {len(edited)} edits. Give one, or one each."
            )
        job, results = host.current_job(), []
        sources = source.expand(len(edited), -1, -1, -1).split(1)
        masks = masks_for(len(edited), protect, "protect masks")
        may_have_removed = Instruction.read(instruction).rearranges or not instruction.strip()
        for before, after, protected in zip(sources, edited.split(1), masks, strict=True):
            image, mask = unchanged.keep_unchanged(
                on_plain_ground(before),
                on_plain_ground(after, like=before),
                threshold,
                feather,
                instruction,
                protected,
            )
            results.append((with_alpha_of(before, image, may_have_removed), mask))
            job.progress(len(results), len(edited))
        images, change_masks = map(join_batches, zip(*results, strict=True))
        _say_if_nothing_was_kept(instruction, change_masks)
        return io.NodeOutput(images, change_masks)
