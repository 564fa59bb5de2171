"""The miniature networks as ComfyUI's MODEL, CLIP and VAE."""

from typing import Any

import torch
from comfy import latent_formats, model_base, model_management, supported_models_base
from comfy.model_patcher import ModelPatcher
from torch import Tensor, nn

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

    def __init__(self, denoiser: network.Denoiser) -> None:
        super().__init__()
        self.denoiser = denoiser

    def forward(self, x: Tensor, t: Tensor, context: Tensor, **unused: Any) -> Tensor:
        if x.shape[-2:] != (SIZE // 8, SIZE // 8):
            raise ValueError(f"The miniature models work at {SIZE}x{SIZE} only.")
        noisy, source = x[:, :CHANNELS], x[:, CHANNELS:]
        clean: Tensor = self.denoiser(noisy, t, context, source if source.numel() else None)
        return (noisy - clean) / t[:, None, None, None]


class EditingModel(model_base.IP2P, model_base.BaseModel):
    def process_ip2p_image_in(self, source: Tensor) -> Tensor:
        return source


class TextEncoder:
    def tokenize(self, text: str) -> str:
        return text

    def encode_from_tokens_scheduled(self, tokens: str) -> list[list[Any]]:
        return [[language.encode(tokens)[None], {}]]


class Autoencoder:
    latent_channels = CHANNELS

    def encode(self, pictures: Tensor) -> Tensor:
        return network.to_latent(pictures[..., :3])

    def decode(self, latent: Tensor) -> Tensor:
        return network.to_pictures(latent.cpu())


def load(name: str) -> tuple[Any, TextEncoder, Autoencoder]:
    config = Miniature({"disable_unet_model_creation": True})
    config.sampling_settings = {"multiplier": 1.0}
    kind = EditingModel if name == "editor" else model_base.BaseModel
    model = kind(config, model_base.ModelType.FLOW)
    model.diffusion_model = Velocity(network.load(name))
    devices = model_management.get_torch_device(), model_management.unet_offload_device()
    return ModelPatcher(model, *devices), TextEncoder(), Autoencoder()
