"""The miniature networks as ComfyUI's MODEL, CLIP and VAE."""

from typing import Any

import torch
from comfy import conds, latent_formats, model_base, model_management, supported_models_base
from comfy.model_patcher import ModelPatcher
from torch import Tensor, nn
from torch.nn import functional

from . import language, network
from .scenes import SIZE

CHANNELS = 192


class MiniatureLatent(latent_formats.LatentFormat):
    latent_channels = CHANNELS


class Miniature(supported_models_base.BASE):
    latent_format = MiniatureLatent
    memory_usage_factor = 0.01


class Velocity(nn.Module):
    """ComfyUI's flow models predict velocity; ours predict the clean picture."""

    dtype = torch.float32

    def __init__(self) -> None:
        super().__init__()
        self.generator, self.editor = network.load("generator"), network.load("editor")

    def forward(self, x: Tensor, t: Tensor, context: Tensor, **extra: Any) -> Tensor:
        if x.shape[-2:] != (SIZE // 8, SIZE // 8):
            raise ValueError(f"The miniature models work at {SIZE}x{SIZE} only.")
        noisy, source = x[:, :CHANNELS], extra.get("reference", x[:, CHANNELS:])
        if source.numel():
            clean: Tensor = self.editor(noisy, t, context, source)
        else:
            clean = self.generator(noisy, t, context, None)
        return (noisy - clean) / t[:, None, None, None]


class EditingModel(model_base.IP2P, model_base.BaseModel):
    def process_ip2p_image_in(self, source: Tensor) -> Tensor:
        return source


class GeneratingModel(model_base.BaseModel):
    """Edits when it is given a reference latent, as FLUX.2 and Qwen-Image-Edit do."""

    def extra_conds(self, **given: Any) -> dict[str, Any]:
        references = given.get("reference_latents")
        extra = {"reference": conds.CONDRegular(references[-1])} if references else {}
        return {**super().extra_conds(**given), **extra}

    def extra_conds_shapes(self, **given: Any) -> dict[str, Any]:
        references = given.get("reference_latents")
        return {"reference": references[-1].shape} if references else {}


class TextEncoder:
    def tokenize(self, text: str, **unused: Any) -> str:
        return text

    def encode_from_tokens_scheduled(self, tokens: str) -> list[list[Any]]:
        return [[language.encode(tokens)[None], {}]]


def _as_intermediate(tensor: Tensor) -> Tensor:
    """Where, and in what precision, the host's own VAEs leave their results."""
    dtype = getattr(model_management, "intermediate_dtype", lambda: torch.float32)()
    return tensor.to(model_management.intermediate_device(), dtype)


class Autoencoder:
    latent_channels = CHANNELS

    def spacial_compression_encode(self) -> int:
        return 8

    def encode(self, pictures: Tensor) -> Tensor:
        planes = functional.interpolate(pictures[..., :3].movedim(-1, 1), (SIZE, SIZE), mode="area")
        return _as_intermediate(network.to_latent(planes.movedim(1, -1)))

    def decode(self, latent: Tensor) -> Tensor:
        return _as_intermediate(network.to_pictures(latent.float()))


def load(name: str) -> tuple[Any, TextEncoder, Autoencoder]:
    config = Miniature({"disable_unet_model_creation": True})
    config.sampling_settings = {"multiplier": 1.0}
    kind = EditingModel if name == "editor" else GeneratingModel
    model = kind(config, model_base.ModelType.FLOW)
    model.diffusion_model = Velocity()
    devices = model_management.get_torch_device(), model_management.unet_offload_device()
    patcher = ModelPatcher(model, *devices)
    # It knows its shapes at one size only.
    patcher.model_options |= {"resolution": SIZE, "max_zoom": 1}
    return patcher, TextEncoder(), Autoencoder()
