"""The editing models that ComfyUI loads itself, and how its own templates run each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from . import conditioning
from .editor import PUBLISHED_SETTINGS, Settings

AUTO = "auto"
# This family is never guessed: many models accept a reference latent that they can't follow.
OTHER_FAMILY = "another, by reference latent"
# The scheduler that FLUX.2 has a node for.
FLUX2_SCHEDULE = "flux2"
# The portrait sizes (rows, columns) that Kontext was trained on. Qwen's templates use them too.
_PORTRAIT_SIZES = (
    *((1568, 672), (1504, 688), (1456, 720), (1392, 752), (1328, 800)),
    *((1248, 832), (1184, 880), (1104, 944), (1024, 1024)),
)
_KONTEXT_SIZES = (*_PORTRAIT_SIZES, *((columns, rows) for rows, columns in _PORTRAIT_SIZES))
# The negative prompt for families whose templates guide away from a list of flaws.
_FLAWS_NEGATIVE = "blurry, deformed, poor quality"


class NodeCall(NamedTuple):
    """A call of a stock node, with the inputs that the family's template types into it."""

    node: str
    inputs: Mapping[str, Any] = {}


class SpeedUp(NamedTuple):
    """A LoRA that lets a model run in few steps, with no guidance."""

    # A regular expression for the LoRA's file name.
    file_name: str
    # 0 means that the pattern's first group captures the number of steps.
    steps: int = 0


@dataclass(frozen=True)
class Family:
    """One family of editing models: how to recognise it, condition it and sample from it."""

    # The name of the host's class for the network. Empty matches any.
    architecture: str
    settings: Settings
    # A regular expression for the file name, which tells apart families of one architecture.
    file_name: str = ""
    # A distilled model takes its guidance as an input.
    embedded_guidance: float | None = None
    # True if its text encoder looks at the pictures, as Qwen's does.
    encodes_picture: bool = False
    reference_method: str | None = None
    # The schedule's shift. Setting it also normalises the guidance, as Qwen's templates do.
    shift: float | None = None
    can_draw: bool = False
    # How it is conditioned, if neither by reference latents nor as `encodes_picture` implies.
    own_way: conditioning.Way | None = None
    # Values that the host must have detected in its weights, as keys of `unet_config`.
    traits: Mapping[str, Any] = field(default_factory=dict)
    # Traits that only some of its files have, and that identify it whatever their names.
    giveaway: Mapping[str, Any] = field(default_factory=dict)
    negative: str = ""
    # The nodes that its template applies to the model.
    patches: tuple[NodeCall, ...] = ()
    # A model patch that is used only to compute the schedule.
    schedule_patch: NodeCall | None = None
    # A sampler node, used unless the user chooses another sampler than that of `settings`.
    sampler: NodeCall | None = None
    # A fixed schedule, used unless the user changes the steps or the scheduler.
    sigmas: tuple[float, ...] = ()
    speed_up: SpeedUp = SpeedUp(r"lightning.*?(\d{1,2})[ _-]?step")
    # How many reference pictures it takes beside the picture to edit.
    most_references: int = 0
    needs_clip_vision: bool = False

    @property
    def way(self) -> conditioning.Way:
        """Returns the function that builds this family's conditioning."""
        return self.own_way or (
            _QWEN_ALL_PICTURES if self.encodes_picture else conditioning.by_reference
        )

    @property
    def values(self) -> dict[str, Any]:
        """Returns the conditioning values to set on both the positive and the negative."""
        values = {
            "guidance": self.embedded_guidance,
            "reference_latents_method": self.reference_method,
        }
        return {name: value for name, value in values.items() if value is not None}

    @property
    def all_patches(self) -> tuple[NodeCall, ...]:
        """Returns the model patches to apply, including those that `shift` implies."""
        if self.shift is None:
            return self.patches
        return (_shift_patch(self.shift), _CFG_NORM, *self.patches)


def _settings(steps: int, cfg: float, scheduler: str = "simple", **overrides: Any) -> Settings:
    """Returns settings with the defaults of recent editors: Euler, at about a megapixel."""
    return replace(Settings(steps, cfg, 1.0, "euler", scheduler, 1024, multiple=16), **overrides)


def _shift_patch(shift: float, node: str = "ModelSamplingAuraFlow") -> NodeCall:
    return NodeCall(node, {"shift": shift})


def _images_input(prefix: str, first: int) -> Any:
    """Returns a function that gives a request's pictures as a node's `images` input."""
    return lambda request: {"images": request.numbered_pictures(prefix, first)}


_CFG_NORM = NodeCall("CFGNorm", {"strength": 1.0})
_KLEIN = Family(
    "Flux2",
    _settings(4, 1.0, FLUX2_SCHEDULE),
    traits={"guidance_embed": False},
    file_name="klein",
    most_references=4,
    can_draw=True,
)
_FLUX3 = Family("Flux3", _settings(16, 1.0), file_name="klein", most_references=4, can_draw=True)
_QWEN_ONE_PICTURE = conditioning.text_by_text(
    "TextEncodeQwenImageEdit", lambda request: {"image": request.pictures[0]}
)
_QWEN_ALL_PICTURES = conditioning.text_by_text(
    "TextEncodeQwenImageEditPlus", lambda request: request.numbered_pictures("image", 1)
)
_QWEN = Family(
    "QwenImage",
    _settings(20, 4.0, sizes=_KONTEXT_SIZES),
    encodes_picture=True,
    file_name="edit.*2509",
    shift=3.0,
    most_references=2,
)
_QWEN_21 = Family(
    "QwenImage21",
    _settings(25, 1.0, multiple=32),
    own_way=conditioning.in_one_node("TextEncodeQwenImage21", lambda request: {"resolution": 0}),
    file_name="qwen.image",
    patches=(NodeCall("QwenImage21Cache", {"device": "auto", "dtype": "default"}),),
    most_references=9,
)
_MAGE = Family(
    "MageFlow",
    _settings(30, 5.0),
    own_way=conditioning.in_one_node("TextEncodeMageFlowEdit", lambda request: request.size),
    file_name="edit",
    most_references=2,
)
_FIBO = Family(
    "Fibo2",
    _settings(50, 5.0),
    own_way=conditioning.in_one_node("TextEncodeFibo2", lambda request: request.size),
    file_name="dev",
    most_references=4,
)
_O1 = Family(
    "HiDreamO1",
    _settings(40, 5.0, "normal", sampler="dpmpp_2m_sde_gpu", resolution=2048, multiple=32),
    own_way=conditioning.hidream_o1,
    file_name="o1",
    patches=(
        NodeCall("ModelNoiseScale", {"noise_scale": 8.0}),
        NodeCall(
            "HiDreamO1PatchSeamSmoothing",
            {"start_percent": 0.8, "end_percent": 1.0, "pattern": "single_shift"}
            | {"passes": "ramp_2_4", "blend": "median", "strength": 1.0},
        ),
    ),
    most_references=9,
)

# The order matters: `auto` takes the first family that fits.
FAMILIES = {
    "FLUX.2 dev": replace(
        _KLEIN,
        settings=_settings(20, 1.0, FLUX2_SCHEDULE),
        traits={"guidance_embed": True},
        file_name="",
        embedded_guidance=4.0,
        speed_up=SpeedUp("flux.?2.?(?:dev.?)?turbo", 8),
    ),
    "FLUX.2 Klein base": replace(
        _KLEIN, settings=_settings(20, 5.0, FLUX2_SCHEDULE), file_name="base"
    ),
    "FLUX.2 Klein KV": replace(_KLEIN, file_name="klein.*kv", patches=(NodeCall("FluxKVCache"),)),
    "FLUX.2 Klein": _KLEIN,
    "FLUX.3 Klein base": replace(_FLUX3, settings=_settings(50, 1.0), file_name="base"),
    "FLUX.3 Klein": _FLUX3,
    "FireRed-Image-Edit 1.1": replace(
        _QWEN, settings=_settings(40, 4.0), file_name="firered", shift=3.1
    ),
    "Qwen-Image-Edit 2511": replace(
        _QWEN,
        settings=replace(_QWEN.settings, steps=40),
        file_name="edit.*2511",
        reference_method="index_timestep_zero",
        shift=3.1,
        giveaway={"default_ref_method": "index_timestep_zero"},
    ),
    "Qwen-Image-Edit 2509": _QWEN,
    "Qwen-Image-Edit": replace(
        _QWEN,
        settings=_settings(20, 2.5),
        own_way=_QWEN_ONE_PICTURE,
        file_name="qwen.image.edit",
        most_references=0,
    ),
    "Qwen-Image 2.1 Turbo": replace(
        _QWEN_21,
        settings=replace(_QWEN_21.settings, steps=8),
        file_name="turbo",
        sigmas=(1.0, 0.978453, 0.95418, 0.926626, 0.89508, 0.845148, 0.704534, 0.414568, 0.0),
    ),
    "Qwen-Image 2.1": _QWEN_21,
    "FLUX.1 Kontext": Family(
        "Flux",
        _settings(20, 1.0, sizes=_KONTEXT_SIZES),
        file_name="kontext",
        embedded_guidance=2.5,
    ),
    "LongCat-Image-Edit": Family(
        "LongCatImage",
        _settings(50, 4.5),
        own_way=_QWEN_ONE_PICTURE,
        file_name="edit",
        embedded_guidance=4.5,
        reference_method="index",
    ),
    "Boogu-Image-Edit": Family(
        "Boogu",
        _settings(25, 3.5, sampler="dpmpp_2m"),
        own_way=conditioning.in_one_node("TextEncodeBooguEdit"),
        file_name="edit",
        schedule_patch=_shift_patch(3.16),
        most_references=2,
    ),
    "JoyImage-Edit": Family(
        "JoyImage",
        _settings(40, 4.0, "normal"),
        own_way=conditioning.text_by_text("TextEncodeJoyImageEdit", _images_input("image", 0)),
        patches=(NodeCall("CFGNorm", {"strength": 1.0, "pre_cfg": True}),),
        most_references=5,
    ),
    "Mage-Flow-Edit Turbo": replace(_MAGE, settings=_settings(4, 1.0), file_name="edit.*turbo"),
    "Mage-Flow-Edit": _MAGE,
    "OmniGen2": Family(
        "Omnigen2",
        _settings(20, 5.0, image_guidance=2.0),
        own_way=conditioning.omnigen,
        negative=_FLAWS_NEGATIVE,
        most_references=2,
    ),
    "Fibo 2 Edit Turbo": replace(_FIBO, settings=_settings(4, 1.0), file_name="turbo"),
    "Fibo 2": _FIBO,
    "Ming-Image Design": Family(
        "MingImage",
        _settings(12, 1.0, sampler="lcm"),
        own_way=conditioning.text_by_text("TextEncodeMingImageEdit", _images_input("image_", 1)),
        patches=(
            NodeCall(
                "ModelSamplingFlux",
                {"max_shift": 1.15, "base_shift": 0.5, "width": 1024, "height": 1024},
            ),
        ),
        sampler=NodeCall(
            "SamplerLCM", {"s_noise": 1.02, "s_noise_end": 1.0, "noise_clip_std": 0.0}
        ),
        most_references=7,
    ),
    "MOSS-Image, with its edit LoRA": Family(
        "MOSSImage",
        _settings(30, 4.0, "normal"),
        own_way=conditioning.text_by_text(
            "TextEncodeMOSSImageEdit", _images_input("image_", 0), edit_format="Moss-Image-Edit"
        ),
        file_name="edit",
        negative=_FLAWS_NEGATIVE,
        patches=(
            NodeCall(
                "SkipLayerGuidanceDiTSimple",
                {
                    "double_layers": "",
                    "single_layers": "22",
                    "start_percent": 0.0,
                    "end_percent": 1.0,
                },
            ),
        ),
        most_references=2,
    ),
    "HiDream-E1.1": Family(
        "HiDream",
        _settings(20, 3.0, image_guidance=1.5),
        own_way=conditioning.hidream_e1(text_only="positive"),
        file_name="e1.1",
        negative=_FLAWS_NEGATIVE,
        patches=(_CFG_NORM,),
    ),
    "HiDream-E1": Family(
        "HiDream",
        _settings(28, 5.0, "normal", image_guidance=2.0, resolution=768, square=True),
        own_way=conditioning.hidream_e1(text_only="negative"),
        file_name="e1",
        negative=_FLAWS_NEGATIVE,
    ),
    "HiDream-O1 dev": replace(
        _O1,
        settings=replace(_O1.settings, steps=28, text_guidance=1.0, sampler="lcm"),
        file_name="dev",
        patches=(NodeCall("ModelNoiseScale", {"noise_scale": 7.6}),),
        sampler=NodeCall("SamplerLCM", {"s_noise": 1.0, "s_noise_end": 1.0, "noise_clip_std": 2.5}),
    ),
    "HiDream-O1": _O1,
    "ChronoEdit": Family(
        "WAN21",
        _settings(20, 4.0, sampler="uni_pc", resolution=720),
        own_way=conditioning.as_video("WanImageToVideo", frames=5),
        file_name="chrono",
        negative=_FLAWS_NEGATIVE,
        patches=(
            _shift_patch(5.0, "ModelSamplingSD3"),
            NodeCall(
                "ScaleROPE",
                {
                    "scale_x": 1.0,
                    "shift_x": 0.0,
                    "scale_y": 1.0,
                    "shift_y": 0.0,
                    "scale_t": 7.0,
                    "shift_t": 0.0,
                },
            ),
        ),
        speed_up=SpeedUp("chronoedit.distill", 4),
        needs_clip_vision=True,
    ),
    "Capybara": Family(
        "HunyuanVideo15",
        _settings(20, 6.0),
        own_way=conditioning.as_video("HunyuanVideo15ImageToVideo", frames=1),
        file_name="capybara",
        negative=_FLAWS_NEGATIVE,
        patches=(_shift_patch(7.0, "ModelSamplingSD3"),),
        needs_clip_vision=True,
    ),
    "InstructPix2Pix": Family("IP2P", PUBLISHED_SETTINGS["AURORA"]),
    OTHER_FAMILY: Family("", _settings(20, 1.0), most_references=4, can_draw=True),
}
