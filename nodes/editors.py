"""The nodes that make an editor."""

from typing import Any

from comfy import samplers
from comfy_api.latest import io
from torch import Tensor

from ..common.pixels.alpha import on_plain_ground
from ..common.pixels.pictures import rgb
from ..editors.editor import PUBLISHED_SETTINGS, Settings, max_zoom
from ..editors.eraser import Eraser
from ..editors.families import AUTO, FAMILIES, FLUX2_SCHEDULE
from ..editors.loading import load_editor
from ..editors.native import NativeEditor
from ..editors.painter import CheckpointPainter, trained_resolution
from ..editors.pipelines import HUB_EDITORS, PipelineEditor
from ..editors.recognising import family_name, find_family
from ..editors.reference import ReferenceEditor
from ..editors.sampling import has_hints
from . import host
from .base import GRAPH_AND_ID, MENU, EditorSocket, Node
from .graph import Graph
from .provenance import model_files
from .stock import run_stock

CATEGORY = f"{MENU}/editing"
_NO_ERASER = "none"


def _editor_output() -> list[io.Output]:
    return [EditorSocket.Output(display_name="editor", tooltip="For Fix Image or Instruct Edit.")]


def settings_inputs(defaults: Settings, hint: str = "") -> list[io.Input]:
    """Returns the inputs for steps, guidance and resolution.

    With a `hint`, they also accept 0, and the hint that explains it is added to each tooltip.
    """

    def number_input(
        io_type: Any, name: str, minimum: float, maximum: float, step: float, tooltip: str
    ) -> Any:
        limits = {"min": 0 if hint else minimum, "max": maximum, "step": step}
        return io_type.Input(
            name, optional=True, default=getattr(defaults, name), **limits, tooltip=tooltip + hint
        )

    return [
        number_input(io.Int, "steps", 1, 1000, 1, "Sampling steps."),
        number_input(
            io.Float, "text_guidance", 0.1, 100.0, 0.1, "Higher follows the instruction harder."
        ),
        number_input(
            io.Float, "image_guidance", 0.1, 100.0, 0.1, "Higher stays closer to the source."
        ),
        number_input(
            io.Int, "resolution", 16, 4096, 8, "The editor works on about this many pixels squared."
        ),
    ]


class LoadEditor(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPELoadEditor",
            "Load Instruct Editor",
            CATEGORY,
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
    """Returns the folder or Hugging Face id of each diffusers editor on offer, by name."""
    return host.model_choices("diffusers", list(HUB_EDITORS), "model_index.json")


class LoadDiffusersEditor(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPELoadDiffusersEditor",
            "Load Diffusers Editor",
            CATEGORY,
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


def _say_if_hinted(model: Any) -> None:
    if has_hints(model):
        host.current_job().say(
            "Its ControlNet is for the whole picture, so crops are painted without it."
        )


def _describe_sampling(settings: Settings, sigmas: Tensor | None) -> str:
    """Returns the sampling settings as a status line. Refuses `sigmas` that has no steps."""
    if sigmas is not None and len(sigmas) < 2:
        raise ValueError("sigmas has no steps. Connect a scheduler, or leave it empty.")
    steps = f"{settings.steps} steps, {settings.scheduler}" if sigmas is None else "your sigmas"
    return f"{steps}, {settings.sampler}, cfg {settings.text_guidance:g}"


class MakeEditor(Node):
    aliases = ("klein", "kontext", "qwen edit")

    @classmethod
    def define_schema(cls) -> io.Schema:
        number_inputs = settings_inputs(
            Settings(0, 0.0, 0.0, resolution=0), " 0 means the family's own."
        )
        combo_options = {
            "optional": True,
            "default": AUTO,
            "tooltip": "As in KSampler. auto means the family's own.",
        }
        return io.Schema(
            "GraPEMakeEditor",
            "Make Editor",
            CATEGORY,
            description="Makes an editor of Klein, Qwen-Image-Edit, Kontext or another editing model, with its LoRAs.",
            inputs=[
                io.Model.Input("model", tooltip="From Load Diffusion Model, or a LoRA after it."),
                io.Clip.Input("clip", tooltip="Its text encoder, from Load CLIP."),
                io.Vae.Input("vae", tooltip="Its VAE, from Load VAE."),
                io.Combo.Input(
                    "family",
                    [AUTO, *FAMILIES],
                    optional=True,
                    default=AUTO,
                    tooltip="auto tells it from the model, or else from its file's name.",
                ),
                *(spec for spec in number_inputs if spec.id != "image_guidance"),
                io.Combo.Input("sampler", [AUTO, *samplers.KSampler.SAMPLERS], **combo_options),
                io.Combo.Input(
                    "scheduler",
                    [AUTO, FLUX2_SCHEDULE, *samplers.KSampler.SCHEDULERS],
                    **combo_options,
                ),
                io.Sigmas.Input(
                    "sigmas",
                    optional=True,
                    tooltip="A schedule of your own, in place of steps and scheduler.",
                ),
                io.Image.Input(
                    "references",
                    optional=True,
                    tooltip="Pictures of a character or thing, so that it stays itself when it is added or painted again.",
                ),
                io.ClipVision.Input(
                    "clip_vision", optional=True, tooltip="Only ChronoEdit and Capybara need it."
                ),
            ],
            outputs=_editor_output(),
            hidden=GRAPH_AND_ID,
        )

    @classmethod
    def run(
        cls,
        model: Any,
        clip: Any,
        vae: Any,
        family: str,
        sigmas: Tensor | None,
        references: Tensor | None,
        clip_vision: Any,
        **overrides: Any,
    ) -> io.NodeOutput:
        graph = Graph(host.running_prompt())
        files, loras = model_files(model, graph, graph.links(host.running_node())["model"])
        model_family = find_family(family, model.model, files, loras)
        chosen_values = {name: value for name, value in overrides.items() if value != AUTO}
        settings = model_family.settings.overridden(**chosen_values, zoom=max_zoom(model))
        label = family_name(family, model.model, files, loras)
        host.current_job().say(f"{label}: {_describe_sampling(settings, sigmas)}")
        _say_if_hinted(model)
        if model_family.architecture == "IP2P" and references is None:
            return io.NodeOutput(NativeEditor(model, clip, vae, settings, sigmas))
        pictures = () if references is None else rgb(on_plain_ground(references)).split(1)
        editor = ReferenceEditor(
            model, clip, vae, settings, run_stock, model_family, pictures, clip_vision, sigmas
        )
        return io.NodeOutput(editor)


def painter_settings(model: Any, steps: int, cfg: float, sampler: str, scheduler: str) -> Settings:
    sizes = {"resolution": trained_resolution(model), "zoom": max_zoom(model), "multiple": 16}
    return Settings(steps, cfg, 1.0, sampler, scheduler).overridden(**sizes)


class MakePainter(Node):
    aliases = ("inpaint", "checkpoint", "sdxl", "detailer")

    @classmethod
    def define_schema(cls) -> io.Schema:
        as_in_ksampler = {"optional": True, "tooltip": "As in your KSampler."}
        return io.Schema(
            "GraPEMakePainter",
            "Make Painter",
            CATEGORY,
            description="Lets Fix Image mend a picture with the checkpoint and LoRAs that drew it.",
            inputs=[
                io.Model.Input("model", tooltip="From Load Checkpoint, or a LoRA after it."),
                io.Clip.Input("clip", tooltip="Its text encoder."),
                io.Vae.Input("vae", tooltip="Its VAE."),
                io.Int.Input("steps", default=20, min=1, max=1000, **as_in_ksampler),
                io.Float.Input("cfg", default=7.0, min=0.0, max=100.0, step=0.1, **as_in_ksampler),
                io.Combo.Input(
                    "sampler_name", samplers.KSampler.SAMPLERS, default="euler", **as_in_ksampler
                ),
                io.Combo.Input(
                    "scheduler", samplers.KSampler.SCHEDULERS, default="simple", **as_in_ksampler
                ),
                io.String.Input("negative", optional=True, default="", tooltip="What to avoid."),
                io.Int.Input(
                    "resolution",
                    optional=True,
                    default=0,
                    min=0,
                    max=4096,
                    step=16,
                    tooltip="It paints on about this many pixels squared. 0 means the model's own.",
                ),
                io.Combo.Input(
                    "eraser",
                    [_NO_ERASER, *host.files_under("inpaint")],
                    optional=True,
                    default=_NO_ERASER,
                    tooltip="A LaMa file in models/inpaint. It fills a hole before that is painted, so that the thing stays away.",
                ),
                io.Float.Input(
                    "guidance",
                    optional=True,
                    default=0.0,
                    min=0.0,
                    max=100.0,
                    step=0.1,
                    tooltip="As in FluxGuidance. 0 means the model's own: 30 for Flux Fill, and 3.5 for Flux.",
                ),
                io.Float.Input(
                    "strength",
                    optional=True,
                    default=1.0,
                    min=0.05,
                    max=2.0,
                    step=0.05,
                    tooltip="Multiplies the denoise of each repair. Lower keeps more of the draft.",
                ),
            ],
            outputs=[
                EditorSocket.Output(
                    display_name="editor", tooltip="For Fix Image's editor or painter."
                )
            ],
        )

    @classmethod
    def run(
        cls,
        model: Any,
        clip: Any,
        vae: Any,
        steps: int,
        cfg: float,
        sampler_name: str,
        scheduler: str,
        negative: str,
        resolution: int,
        eraser: str,
        guidance: float,
        strength: float,
    ) -> io.NodeOutput:
        _say_if_hinted(model)
        settings = painter_settings(model, steps, cfg, sampler_name, scheduler).overridden(
            resolution=resolution
        )
        lama = None if eraser == _NO_ERASER else Eraser(host.files_under("inpaint")[eraser])
        painter = CheckpointPainter(
            model, clip, vae, settings, run_stock, negative, guidance, strength, lama
        )
        return io.NodeOutput(painter)


class EditorFromModel(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        defaults = PUBLISHED_SETTINGS["AURORA"]
        return io.Schema(
            "GraPEEditorFromModel",
            "Editor from Model",
            CATEGORY,
            description="Makes an editor of any InstructPix2Pix-family model, with its LoRAs.",
            inputs=[
                io.Model.Input(
                    "model",
                    tooltip="A model that takes a source image, such as InstructPix2Pix or CosXL Edit.",
                ),
                io.Clip.Input("clip", tooltip="Its text encoder."),
                io.Vae.Input("vae", tooltip="Its VAE."),
                *settings_inputs(defaults),
                io.Combo.Input(
                    "sampler",
                    samplers.KSampler.SAMPLERS,
                    optional=True,
                    default=defaults.sampler,
                    tooltip="As in KSampler.",
                ),
                io.Combo.Input(
                    "scheduler",
                    samplers.KSampler.SCHEDULERS,
                    optional=True,
                    default=defaults.scheduler,
                    tooltip="As in KSampler.",
                ),
            ],
            outputs=_editor_output(),
        )

    @classmethod
    def run(cls, model: Any, clip: Any, vae: Any, **settings: Any) -> io.NodeOutput:
        editor = NativeEditor(model, clip, vae, Settings(**settings, zoom=max_zoom(model)))
        return io.NodeOutput(editor)
