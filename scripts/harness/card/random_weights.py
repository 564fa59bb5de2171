"""Random weights in the layouts of the host's networks."""

import json
from collections.abc import Callable
from typing import Any

import torch
from comfy import model_detection, ops
from comfy.ldm.models.autoencoder import AutoencoderKL
from torch import Tensor

Weights = dict[str, Tensor]
HALF = torch.bfloat16
_FP8_LARGEST = 448


def random_tensor(name: str, shape: torch.Size) -> Tensor:
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if name.endswith(("gamma", "running_var")) or (
        len(shape) == 1 and name.endswith(("weight", "scale"))
    ):
        return 1 + 0.05 * torch.randn(shape)
    inputs = shape[1:].numel() if len(shape) > 1 else 400
    return torch.randn(shape).mul_(inputs**-0.5)


def weights_of(network: Any, dtype: torch.dtype = HALF) -> Weights:
    drawn = {
        name: random_tensor(name, tensor.shape) for name, tensor in network.state_dict().items()
    }
    return {name: own.to(dtype) if own.is_floating_point() else own for name, own in drawn.items()}


def scaled_fp8(weights: Weights, is_quantised: Callable[[str], bool]) -> Weights:
    """In the host's own format, with a scale and a note for each layer."""
    note = torch.tensor(list(json.dumps({"format": "float8_e4m3fn"}).encode()), dtype=torch.uint8)
    quantised = dict(weights)
    for name, weight in weights.items():
        if weight.ndim == 2 and is_quantised(name):
            layer, scale = name.removesuffix(".weight"), weight.float().abs().max() / _FP8_LARGEST
            quantised[name] = (weight.float() / scale).to(torch.float8_e4m3fn)
            quantised |= {f"{layer}.weight_scale": scale, f"{layer}.comfy_quant": note.clone()}
    return quantised


def denoiser(landmarks: dict[str, tuple[int, ...]]) -> Weights:
    """Of the network that the host builds when it sees these few keys."""
    config = model_detection.model_config_from_unet(
        {k: torch.ones(s) for k, s in landmarks.items()}, ""
    )
    config.set_inference_dtype(HALF, None)
    return weights_of(config.get_model({}).diffusion_model)


def autoencoder(channels: int, **more: Any) -> Weights:
    layout = {
        "double_z": True,
        "z_channels": channels,
        "resolution": 256,
        "in_channels": 3,
        "out_ch": 3,
    }
    layout |= {"ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": []}  # type: ignore[dict-item]
    return weights_of(AutoencoderKL(ddconfig=layout | more, embed_dim=channels), torch.float32)


def language_model(kind: Any) -> Weights:
    return weights_of(kind({}, HALF, "cpu", ops.manual_cast))
