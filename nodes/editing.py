"""Instruction editors, and keeping what they should not have touched."""

from typing import Any

from comfy import samplers
from comfy_api.latest import io
from torch import Tensor

from ..common.alpha import on_plain_ground, with_alpha_of
from ..common.pictures import joined, masks_for
from ..common.seeds import MAX_SEED
from ..editors import unchanged
from ..editors.editor import PUBLISHED, Editor, Settings, edit_images
from ..editors.families import AUTO, FAMILIES, find_family
from ..editors.loading import load_editor
from ..editors.native import NativeEditor
from ..editors.pipelines import HUB_EDITORS, PipelineEditor
from ..editors.reference import ReferenceEditor
from . import host
from .base import MENU, EditorSocket, Node
from .graph import Graph
from .signature import model_files

_CATEGORY = f"{MENU}/editing"


def _editor_output() -> list[io.Output]:
    return [EditorSocket.Output(display_name="editor", tooltip="For Fix Image or Instruct Edit.")]


def _edit_outputs() -> list[io.Output]:
    return [
        io.Image.Output(
            display_name="image", tooltip="The result, in the source's size and framing."
        ),
        io.Mask.Output(display_name="mask", tooltip="Where the result was taken from the edit."),
    ]


def _settings_inputs(defaults: Settings, hint: str = "") -> list[io.Input]:
    def number(kind: Any, name: str, least: float, most: float, step: float, tooltip: str) -> Any:
        limits = {"min": 0 if hint else least, "max": most, "step": step}
        return kind.Input(
            name, optional=True, default=getattr(defaults, name), **limits, tooltip=tooltip + hint
        )

    return [
        number(io.Int, "steps", 1, 1000, 1, "Sampling steps."),
        number(
            io.Float, "text_guidance", 0.1, 100.0, 0.1, "Higher follows the instruction harder."
        ),
        number(io.Float, "image_guidance", 0.1, 100.0, 0.1, "Higher stays closer to the source."),
        number(
            io.Int, "resolution", 16, 4096, 8, "The editor works on about this many pixels squared."
        ),
    ]


class InstructEdit(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEInstructEdit",
            "Instruct Edit",
            _CATEGORY,
            description="Applies one instruction to an image of any size.",
            inputs=[
                EditorSocket.Input("editor", tooltip="From Make Editor, or another editor node."),
                io.Image.Input("image", tooltip="Each image of a batch is edited in turn."),
                io.String.Input(
                    "instruction", multiline=True, tooltip="One change, such as: make the cup red."
                ),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=MAX_SEED,
                    control_after_generate=True,
                    tooltip="Avoid the seed that generated the image: it gives a haloed copy.",
                ),
                *_settings_inputs(
                    Settings(0, 0.0, 0.0, resolution=0), " 0 means the editor's own."
                ),
                io.Boolean.Input(
                    "keep_unchanged",
                    optional=True,
                    default=False,
                    tooltip="Take everything that the edit did not change from the full-size source.",
                ),
                io.Mask.Input("mask", optional=True, tooltip="Only the white area may change."),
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
        **overrides: float,
    ) -> io.NodeOutput:
        settings, job = editor.settings.overridden(**overrides), host.current_job()
        edited = edit_images(editor, image, instruction, seed, settings, job, mask, keep_unchanged)
        return io.NodeOutput(*edited)


class KeepUnchanged(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEKeepUnchanged",
            "Keep Unchanged",
            _CATEGORY,
            description="Blends only what an edit really changed into the full-size source.",
            inputs=[
                io.Image.Input(
                    "source", tooltip="The image before the edit: one, or one for each edit."
                ),
                io.Image.Input("edited", tooltip="Any editor's result, at any size."),
                io.Float.Input(
                    "threshold",
                    optional=True,
                    default=unchanged.THRESHOLD,
                    min=0.005,
                    max=0.5,
                    step=0.005,
                    tooltip="The least change of colour that counts as an edit, and not as drift. Lower it if part of an edit is lost.",
                ),
                io.Float.Input(
                    "feather",
                    optional=True,
                    default=unchanged.FEATHER,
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
        for before, after, spared in zip(sources, edited.split(1), masks, strict=True):
            image, mask = unchanged.keep_unchanged(
                on_plain_ground(before),
                on_plain_ground(after, like=before),
                threshold,
                feather,
                instruction,
                spared,
            )
            results.append((with_alpha_of(before, image), mask))
            job.progress(len(results), len(edited))
        return io.NodeOutput(*map(joined, zip(*results, strict=True)))


class LoadEditor(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPELoadEditor",
            "Load Instruct Editor",
            _CATEGORY,
            description="Loads PixEdit, AURORA, MagicBrush or InstructPix2Pix from its released file.",
            inputs=[
                io.Combo.Input(
                    "model",
                    list(host.editor_files()),
                    tooltip="A file in models/diffusion_models or models/checkpoints.",
                ),
                io.Clip.Input(
                    "clip",
                    optional=True,
                    tooltip="PixEdit needs T5-XXL, from Load CLIP with type pixart. The others bring their own.",
                ),
                io.Vae.Input(
                    "vae",
                    optional=True,
                    tooltip="PixEdit needs the SDXL VAE. The others bring their own.",
                ),
            ],
            outputs=_editor_output(),
        )

    @classmethod
    def run(cls, model: str, clip: Any, vae: Any) -> io.NodeOutput:
        return io.NodeOutput(load_editor(host.editor_files()[model], clip, vae))


def _pipelines() -> dict[str, str]:
    return host.model_choices("diffusers", list(HUB_EDITORS), "model_index.json")


class LoadDiffusersEditor(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPELoadDiffusersEditor",
            "Load Diffusers Editor",
            _CATEGORY,
            description="Loads an instruction-editing pipeline with diffusers.",
            inputs=[
                io.Combo.Input(
                    "model",
                    list(_pipelines()),
                    tooltip="A folder under models/diffusers, or a Hugging Face model, which downloads on first use.",
                ),
            ],
            outputs=_editor_output(),
        )

    @classmethod
    def run(cls, model: str) -> io.NodeOutput:
        return io.NodeOutput(PipelineEditor(_pipelines()[model], model))


class MakeEditor(Node):
    aliases = ("klein", "kontext", "qwen edit")

    @classmethod
    def define_schema(cls) -> io.Schema:
        own = _settings_inputs(Settings(0, 0.0, 0.0, resolution=0), " 0 means the family's own.")
        return io.Schema(
            "GraPEMakeEditor",
            "Make Editor",
            _CATEGORY,
            description="Makes an editor of FLUX.2 Klein, Qwen-Image-Edit or Kontext, with its LoRAs.",
            inputs=[
                io.Model.Input("model", tooltip="From Load Diffusion Model, or a LoRA after it."),
                io.Clip.Input("clip", tooltip="Its text encoder, from Load CLIP."),
                io.Vae.Input("vae", tooltip="Its VAE, from Load VAE."),
                io.Combo.Input(
                    "family",
                    [AUTO, *FAMILIES],
                    optional=True,
                    default=AUTO,
                    tooltip="auto tells it from the model and its file's name.",
                ),
                *(spec for spec in own if spec.id != "image_guidance"),
            ],
            outputs=_editor_output(),
        )

    @classmethod
    def run(cls, model: Any, clip: Any, vae: Any, family: str, **overrides: float) -> io.NodeOutput:
        graph = Graph(host.running_prompt())
        files, loras = model_files(graph, graph.links(host.running_node())["model"])
        found = find_family(family, model.model, files, loras)
        settings = found.settings.overridden(**overrides)
        if found.architecture == "IP2P":
            return io.NodeOutput(NativeEditor(model, clip, vae, settings))
        return io.NodeOutput(ReferenceEditor(model, clip, vae, found, settings))


class EditorFromModel(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        usual = PUBLISHED["AURORA"]
        return io.Schema(
            "GraPEEditorFromModel",
            "Editor from Model",
            _CATEGORY,
            description="Makes an editor of any InstructPix2Pix-family model, with its LoRAs.",
            inputs=[
                io.Model.Input(
                    "model",
                    tooltip="A model that takes a source image, such as InstructPix2Pix or CosXL Edit.",
                ),
                io.Clip.Input("clip", tooltip="Its text encoder."),
                io.Vae.Input("vae", tooltip="Its VAE."),
                *_settings_inputs(usual),
                io.Combo.Input(
                    "sampler",
                    samplers.KSampler.SAMPLERS,
                    optional=True,
                    default=usual.sampler,
                    tooltip="As in KSampler.",
                ),
                io.Combo.Input(
                    "scheduler",
                    samplers.KSampler.SCHEDULERS,
                    optional=True,
                    default=usual.scheduler,
                    tooltip="As in KSampler.",
                ),
            ],
            outputs=_editor_output(),
        )

    @classmethod
    def run(cls, model: Any, clip: Any, vae: Any, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(NativeEditor(model, clip, vae, Settings(**settings)))
