"""Small random models in the real layouts, under the released files' names. The host must be narrowed."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from comfy import model_detection, ops, sd1_clip, sdxl_clip, supported_models
from comfy.ldm.models.autoencoder import AutoencoderKL
from comfy.ldm.wan.vae import WanVAE
from comfy.text_encoders import flux, llama, qwen3vl
from safetensors.torch import save_file
from torch import Tensor

from .narrowing import WIDTH

Weights = dict[str, Tensor]
_HALF = torch.bfloat16
_FP8_LARGEST = 448


def _random(name: str, shape: torch.Size) -> Tensor:
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if name.endswith(("gamma", "running_var")) or (
        len(shape) == 1 and name.endswith(("weight", "scale"))
    ):
        return 1 + 0.05 * torch.randn(shape)
    inputs = shape[1:].numel() if len(shape) > 1 else 400
    return torch.randn(shape).mul_(inputs**-0.5)


def _weights(network: Any, dtype: torch.dtype = _HALF) -> Weights:
    drawn = {name: _random(name, tensor.shape) for name, tensor in network.state_dict().items()}
    return {name: own.to(dtype) if own.is_floating_point() else own for name, own in drawn.items()}


def _scaled_fp8(weights: Weights, is_quantised: Callable[[str], bool]) -> Weights:
    """In the host's own format, with a scale and a note for each layer."""
    note = torch.tensor(list(json.dumps({"format": "float8_e4m3fn"}).encode()), dtype=torch.uint8)
    quantised = dict(weights)
    for name, weight in weights.items():
        if weight.ndim == 2 and is_quantised(name):
            layer, scale = name.removesuffix(".weight"), weight.float().abs().max() / _FP8_LARGEST
            quantised[name] = (weight.float() / scale).to(torch.float8_e4m3fn)
            quantised |= {f"{layer}.weight_scale": scale, f"{layer}.comfy_quant": note.clone()}
    return quantised


def _denoiser(landmarks: dict[str, tuple[int, ...]]) -> Weights:
    """Of the network that the host builds when it sees these few keys."""
    config = model_detection.model_config_from_unet(
        {k: torch.ones(s) for k, s in landmarks.items()}, ""
    )
    config.set_inference_dtype(_HALF, None)
    return _weights(config.get_model({}).diffusion_model)


def _autoencoder(channels: int, **more: Any) -> Weights:
    layout = {
        "double_z": True,
        "z_channels": channels,
        "resolution": 256,
        "in_channels": 3,
        "out_ch": 3,
    }
    layout |= {"ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": []}  # type: ignore[dict-item]
    return _weights(AutoencoderKL(ddconfig=layout | more, embed_dim=channels), torch.float32)


def _language_model(kind: Any) -> Weights:
    return _weights(kind({}, _HALF, "cpu", ops.manual_cast))


def _flux() -> Iterator[tuple[str, Weights]]:
    blocks = {"double_blocks.0.img_attn.norm.key_norm.scale": (1,), "single_blocks.0.x": (1,)}
    klein = _denoiser(
        {
            **blocks,
            "double_stream_modulation_img.lin.weight": (1,),
            "img_in.weight": (256, 128),
            "txt_in.weight": (256, 3 * WIDTH),
        }
    )
    yield (
        "diffusion_models/flux-2-klein-4b-fp8",
        _scaled_fp8(klein, lambda name: "_blocks." in name),
    )
    yield "vae/flux2-vae", _autoencoder(32, batch_norm_latent=True)
    conditioned = {"guidance_in.in_layer.weight": (1,), "vector_in.in_layer.weight": (128, 768)}
    kontext = _denoiser(
        {**blocks, **conditioned, "img_in.weight": (128, 64), "txt_in.weight": (128, 4096)}
    )
    yield "diffusion_models/flux1-dev-kontext", kontext
    yield "text_encoders/clip_l", _weights(sd1_clip.SDClipModel(dtype=_HALF).transformer)
    yield "text_encoders/t5xxl_fp16", _weights(flux.FluxClipModel(dtype=_HALF).t5xxl.transformer)


def _z_image() -> Iterator[tuple[str, Weights]]:
    keys = (
        "cap_embedder.1.weight",
        "noise_refiner.0.attention.k_norm.weight",
        "layers.0.x",
        "cap_pad_token",
    )
    yield "diffusion_models/z_image_turbo_int8_convrot", _denoiser(dict.fromkeys(keys, (1,)))
    yield (
        "vae/ae",
        {name: own for name, own in _autoencoder(16).items() if "quant_conv" not in name},
    )
    yield (
        "text_encoders/qwen_3_4b_fp8_mixed",
        _scaled_fp8(_language_model(llama.Qwen3_4B), lambda name: "mlp" in name),
    )


def _qwen_edit() -> Iterator[tuple[str, Weights]]:
    network = _denoiser(
        {"txt_norm.weight": (WIDTH,), "img_in.weight": (256, 64), "transformer_blocks.0.x": (1,)}
    )
    yield (
        "diffusion_models/qwen_image_edit_2509_fp8_e4m3fn",
        {name: own.to(torch.float8_e4m3fn) for name, own in network.items()},
    )
    yield "diffusion_models/qwen_image_edit_2511_bf16", network
    shapes = {"down": torch.Size((4, 256)), "up": torch.Size((256, 4))}
    lora = {
        f"transformer_blocks.0.attn.to_q.lora_{side}.weight": _random(side, shape)
        for side, shape in shapes.items()
    }
    yield "loras/Qwen-Image-Edit-2509-Lightning-4steps-V1.0-bf16", lora
    yield "text_encoders/qwen_2.5_vl_7b_fp8_scaled", _language_model(llama.Qwen25_7BVLI)
    yield (
        "vae/qwen_image_vae",
        _weights(WanVAE(dim=8, z_dim=16, temperal_downsample=[False, True, True])),
    )


def _sdxl_unet(channels: int) -> tuple[Any, Weights]:
    layout = {
        **supported_models.SDXL.unet_config,
        "image_size": 32,
        "in_channels": channels,
        "out_channels": 4,
        "model_channels": 64,
        "channel_mult": [1, 1, 2],
        "num_res_blocks": [2, 2, 2],
        "num_classes": "sequential",
        "transformer_depth": [0, 0, 1, 1, 1, 1],
        "transformer_depth_middle": 1,
        "transformer_depth_output": [0, 0, 0, 1, 1, 1, 1, 1, 1],
        "use_spatial_transformer": True,
        "legacy": False,
    }
    config = supported_models.SDXL(layout)
    config.set_inference_dtype(_HALF, None)
    return config, _weights(config.get_model({}).diffusion_model)


def _sdxl() -> Iterator[tuple[str, Weights]]:
    config, unet = _sdxl_unet(4)
    texts = _weights(sdxl_clip.SDXLClipModel(dtype=_HALF))
    yield (
        "checkpoints/sd_xl_base_1.0",
        config.process_unet_state_dict_for_saving(unet)
        | config.process_clip_state_dict_for_saving(texts)
        | config.process_vae_state_dict_for_saving(_autoencoder(4)),
    )
    yield "diffusion_models/sdxl_inpainting", _sdxl_unet(9)[1]


def _judge() -> Iterator[tuple[str, Weights]]:
    weights = _language_model(qwen3vl._make_qwen3vl_model("qwen3vl_4b"))
    # Logits as spread as a trained model's, so that a wrong position would show.
    weights["model.embed_tokens.weight"] *= 3
    named = {
        f"model.{name}" if name.startswith("visual.") else name: own
        for name, own in weights.items()
    }
    yield (
        "text_encoders/qwen3vl_4b_fp8_scaled",
        _scaled_fp8(named, lambda name: ".layers." in name and "mlp" in name),
    )


@torch.no_grad()
def write_small_files(models: Path) -> None:
    torch.manual_seed(0)
    for family in (_flux, _z_image, _qwen_edit, _sdxl, _judge):
        for name, weights in family():
            file = models / f"{name}.safetensors"
            file.parent.mkdir(parents=True, exist_ok=True)
            save_file({key: own.contiguous() for key, own in weights.items()}, file)
