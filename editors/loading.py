"""Tells which editor a checkpoint holds, and builds it."""

from pathlib import Path
from typing import Any

from comfy import sd

from .checkpoints import Weights, explaining_shapes, read_weights, require_all
from .editor import PUBLISHED, published_settings
from .native import NativeEditor
from .pixedit import PixEdit, load_network

_UNET, _VAE, _CLIP = "model.diffusion_model.", "first_stage_model.", "cond_stage_model."
# The first convolution tells the family, and by its eight channels that it takes a source image.
_FAMILIES = {
    "x_embedder.proj.weight": "PixArt",
    f"{_UNET}input_blocks.0.0.weight": "Stable Diffusion",
}


def _family(weights: Weights, name: str) -> str:
    found = next((key for key in _FAMILIES if key in weights and weights[key].ndim == 4), None)
    if found and weights[found].shape[1] == 8:
        return _FAMILIES[found]
    if found:
        what = f"a {_FAMILIES[found]} model with {weights[found].shape[1]} input channels, not 8"
    elif "conv_in.weight" in weights:
        what = "one part of a diffusers pipeline, which Load Diffusers Editor loads as a folder"
    else:
        what = f"an unknown model whose tensors begin {list(weights)[:2]}"
    raise ValueError(
        f"{name} is {what}. This node needs PixEdit, AURORA, MagicBrush or InstructPix2Pix."
    )


def _require_part(network: Any, prefix: str, names: set[str]) -> set[str]:
    needed = {prefix + name for name in network.state_dict()}
    require_all(needed, names)
    return needed


def _load_unet_family(weights: Weights, name: str, clip: Any, vae: Any) -> NativeEditor:
    names = set(weights)
    for label, given, prefix in (("clip", clip, (_CLIP, "conditioner.")), ("vae", vae, _VAE)):
        if given is None and not any(key.startswith(prefix) for key in names):
            raise ValueError(f"{name} holds no {label.upper()}. Connect one to the {label} input.")
    try:
        with explaining_shapes():
            loaded = sd.load_state_dict_guess_config(weights, vae is None, clip is None)
    except KeyError as error:  # The host reads the layout off the tensors.
        require_all(error.args, ())
        raise
    if not loaded:
        raise ValueError(f"{name} has a UNet of a layout that ComfyUI does not know.")
    model, own_clip, own_vae = loaded[:3]
    used = _require_part(model.model.diffusion_model, _UNET, names)
    if unused := sorted(key for key in names - used if key.startswith(_UNET)):
        raise ValueError(f"{name} lacks part of the layer that {unused[0]} belongs to.")
    if own_vae:
        _require_part(own_vae.first_stage_model, _VAE, names)
    if own_clip and any(key.startswith(_CLIP) for key in names):
        # Older files have no `text_model` level.
        layers = own_clip.cond_stage_model.clip_l.transformer.text_model
        _require_part(layers, f"{_CLIP}transformer.", {k.replace("text_model.", "") for k in names})
    return NativeEditor(model, clip or own_clip, vae or own_vae, published_settings(name))


def load_editor(path: Path, clip: Any = None, vae: Any = None) -> NativeEditor:
    weights = read_weights(path)
    if _family(weights, path.name) != "PixArt":
        return _load_unet_family(weights, path.name, clip, vae)
    if clip is None or vae is None:
        raise ValueError(
            f"{path.name} is PixEdit, which holds no text encoder or VAE. Connect T5-XXL (Load "
            "CLIP, type pixart) to clip and the SDXL VAE to vae."
        )
    require_all(["blocks.0.attn.qkv.weight"], weights)
    return PixEdit(load_network(weights), clip, vae, PUBLISHED["PixEdit"])
