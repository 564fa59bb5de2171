"""Identifies the editor that a checkpoint holds, and builds it."""

from pathlib import Path
from typing import Any

from comfy import sd

from .checkpoints import Weights, explain_shape_errors, read_weights, require_tensors
from .editor import PUBLISHED_SETTINGS, published_settings
from .native import NativeEditor
from .pixedit import PixEdit, load_network

_UNET_PREFIX = "model.diffusion_model."
_VAE_PREFIX = "first_stage_model."
_CLIP_PREFIX = "cond_stage_model."
# The first convolution identifies the family. Eight input channels mean it takes a source image.
_FAMILY_BY_FIRST_CONV = {
    "x_embedder.proj.weight": "PixArt",
    f"{_UNET_PREFIX}input_blocks.0.0.weight": "Stable Diffusion",
}


def _detect_family(weights: Weights, name: str) -> str:
    """Returns "PixArt" or "Stable Diffusion". Raises a ValueError for a model that can't edit."""
    first_conv = next(
        (key for key in _FAMILY_BY_FIRST_CONV if key in weights and weights[key].ndim == 4), None
    )
    if first_conv:
        family, channels = _FAMILY_BY_FIRST_CONV[first_conv], weights[first_conv].shape[1]
        if channels == 8:
            return family
        description = f"a {family} model with {channels} input channels, not 8"
    elif "conv_in.weight" in weights:
        description = (
            "one part of a diffusers pipeline, which Load Diffusers Editor loads as a folder"
        )
    else:
        description = f"an unknown model whose tensors begin {list(weights)[:2]}"
    raise ValueError(
        f"{name} is {description}. This node needs PixEdit, AURORA, MagicBrush or InstructPix2Pix."
    )


def _require_part(network: Any, prefix: str, names: set[str]) -> set[str]:
    """Returns the network's prefixed tensor names. Raises a ValueError if `names` lacks any."""
    needed = {prefix + name for name in network.state_dict()}
    require_tensors(needed, names)
    return needed


def _load_unet_family(weights: Weights, name: str, clip: Any, vae: Any) -> NativeEditor:
    """Returns a Stable Diffusion editor. A `clip` or `vae` that is passed replaces the file's."""
    names = set(weights)
    for label, connected, prefix in (
        ("clip", clip, (_CLIP_PREFIX, "conditioner.")),
        ("vae", vae, _VAE_PREFIX),
    ):
        if connected is None and not any(key.startswith(prefix) for key in names):
            raise ValueError(f"{name} holds no {label.upper()}. Connect one to the {label} input.")
    try:
        with explain_shape_errors():
            loaded = sd.load_state_dict_guess_config(weights, vae is None, clip is None)
    except KeyError as error:  # The host reads the layout off the tensors.
        require_tensors(error.args, ())
        raise
    if not loaded:
        raise ValueError(f"{name} has a UNet of a layout that ComfyUI does not know.")
    model, file_clip, file_vae = loaded[:3]
    used = _require_part(model.model.diffusion_model, _UNET_PREFIX, names)
    if unused := sorted(key for key in names - used if key.startswith(_UNET_PREFIX)):
        raise ValueError(f"{name} lacks part of the layer that {unused[0]} belongs to.")
    if file_vae:
        _require_part(file_vae.first_stage_model, _VAE_PREFIX, names)
    if file_clip and any(key.startswith(_CLIP_PREFIX) for key in names):
        # Older files have no `text_model` level.
        layers = file_clip.cond_stage_model.clip_l.transformer.text_model
        short_names = {key.replace("text_model.", "") for key in names}
        _require_part(layers, f"{_CLIP_PREFIX}transformer.", short_names)
    return NativeEditor(model, clip or file_clip, vae or file_vae, published_settings(name))


def load_editor(path: Path, clip: Any = None, vae: Any = None) -> NativeEditor:
    """Returns the editor in a PixEdit, AURORA, MagicBrush or InstructPix2Pix checkpoint."""
    weights = read_weights(path)
    if _detect_family(weights, path.name) != "PixArt":
        return _load_unet_family(weights, path.name, clip, vae)
    if clip is None or vae is None:
        raise ValueError(
            f"{path.name} is PixEdit, which holds no text encoder or VAE. Connect T5-XXL (Load "
            "CLIP, type pixart) to clip and the SDXL VAE to vae."
        )
    require_tensors(["blocks.0.attn.qkv.weight"], weights)
    return PixEdit(load_network(weights), clip, vae, PUBLISHED_SETTINGS["PixEdit"])
