"""Brings small networks up to their released size in bytes, and spares them the work at 1,024 px.

The host's memory manager moves ballast as it does any layer, but the card only counts it.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakSet

import nodes as host_nodes
import torch
from comfy import model_management, ops, sd
from torch import Tensor, nn
from torch.nn import functional

from .device import DEVICE, counters
from .patching import around

# The released files' sizes. The VAEs are held in half precision.
GIGABYTES = {
    "flux-2-klein-4b-fp8": 4.07,
    "z_image_turbo_int8_convrot": 6.20,
    "qwen_3_4b_fp8_mixed": 5.63,
    "qwen3vl_4b_fp8_scaled": 5.24,
    # One file of 1.75 GB, of which 354 million parameters are its text encoder.
    "sam3_vision": 1.04,
    "sam3_text": 0.71,
    "flux2-vae": 0.17,
    "ae": 0.17,
}
# The host's estimate of working memory grows with a FLUX.2 network's width.
_KLEINS_WIDTH = 3072
# 34 MB, about one of a real network's layers, and a size that no activation has.
_LAYER = 4099, 4099


@dataclass
class Meter:
    """What the loads since it was made have needed."""

    on: int = field(default_factory=counters.card_moved_on)
    off: int = field(default_factory=counters.card_moved_off)
    loads: list[dict[str, Any]] = field(default_factory=list)
    # The weights on the card, and the host's estimate of working memory.
    most_needed: int = 0
    most_in_ram: int = 0
    # Not those of earlier runs, which the host's cache may still hold.
    networks: WeakSet[nn.Module] = field(default_factory=WeakSet)

    @property
    def moved(self) -> int:
        return int(counters.card_moved_on() - self.on + counters.card_moved_off() - self.off)

    def as_json(self) -> dict[str, Any]:
        peaks = {"most_needed": self.most_needed, "most_in_ram": self.most_in_ram}
        return {"moved": self.moved, "loads": self.loads, **peaks}


class Scales:
    def __init__(self) -> None:
        self.meter = Meter()
        counters.card_set_ballast_size(_LAYER[0] * _LAYER[1] * torch.bfloat16.itemsize)
        around(sd, "load_diffusion_model")(self._load_denoiser)
        around(sd, "load_clip")(self._load_text_encoder)
        around(host_nodes.VAELoader, "load_vae")(self._load_vae)
        around(model_management, "load_models_gpu")(self._load_onto_card)

    def weigh_down(self, patcher: Any, file: str) -> nn.Module:
        name, layer_bytes = Path(file).stem, _LAYER[0] * _LAYER[1] * torch.bfloat16.itemsize
        count = round((GIGABYTES[name] * 1e9 - patcher.model_size()) / layer_bytes)
        ballast = nn.ModuleList(ops.manual_cast.Linear(1, 1, bias=False) for _ in range(count))
        for layer in ballast:
            layer.weight = nn.Parameter(torch.empty(_LAYER, dtype=torch.bfloat16), False)
        patcher.model.ballast, patcher.model.file_name, patcher.size = ballast, name, 0
        self.meter.networks.add(patcher.model)
        return ballast

    def _load_denoiser(self, own: Any, file: str, *given: Any, **named: Any) -> Any:
        patcher = own(file, *given, **named)
        model, ballast = patcher.model, self.weigh_down(patcher, file)
        if type(model).__name__ == "Flux2":
            model.memory_usage_factor *= (
                _KLEINS_WIDTH / model.model_config.unet_config["hidden_size"]
            )

        def forward(x: Tensor, timesteps: Tensor, context: Tensor, **more: Any) -> Tensor:
            _stream(ballast)
            return x * 0.1 + context.flatten(1).std(1).to(x).view(-1, 1, 1, 1).frac()

        model.diffusion_model.forward = forward
        return patcher

    def _load_text_encoder(self, own: Any, ckpt_paths: list[str], *given: Any, **named: Any) -> Any:
        clip = own(ckpt_paths, *given, **named)
        ballast, encoder = self.weigh_down(clip.patcher, ckpt_paths[0]), clip.cond_stage_model
        first_layer = getattr(encoder, encoder.clip).transformer.model.layers[0]
        first_layer.register_forward_pre_hook(lambda *_: _stream(ballast))
        return clip

    def _load_vae(self, own: Any, node: Any, vae_name: str) -> Any:
        (vae,) = own(node, vae_name)
        self.weigh_down(vae.patcher, vae_name)
        vae.size, scale, channels = None, vae.spacial_compression_encode(), vae.latent_channels

        def encode(pixels: Tensor, **more: Any) -> Tensor:
            return functional.avg_pool2d(pixels[:, :1].float(), scale).repeat(1, channels, 1, 1)

        def decode(latent: Tensor, **more: Any) -> Tensor:
            return functional.interpolate(latent[:, :3].float().tanh(), scale_factor=scale)

        vae.first_stage_model.encode, vae.first_stage_model.decode = encode, decode
        return (vae,)

    def _load_onto_card(
        self, own: Any, models: Any, memory_required: float = 0, *given: Any, **named: Any
    ) -> None:
        meter, before = self.meter, self.meter.moved
        own(models, memory_required, *given, **named)
        least = named.get("minimum_memory_required") or memory_required
        working = max(least, model_management.minimum_inference_memory())
        weights = [weight for network in meter.networks for weight in network.parameters()]
        on_card = sum(weight.nbytes for weight in weights if not weight.is_cpu)
        meter.most_needed = max(meter.most_needed, int(on_card + working))
        meter.most_in_ram = max(
            meter.most_in_ram, sum(weight.nbytes for weight in weights) - on_card
        )
        name = getattr(next(iter(models)).model, "file_name", "other")
        if not meter.loads or meter.loads[-1]["model"] != name:
            meter.loads.append({"model": name, "moved": 0})
        meter.loads[-1]["moved"] += meter.moved - before


def _stream(ballast: nn.Module) -> None:
    """A layer that was left in RAM crosses to the card at every pass."""
    for weight in ballast.parameters():
        weight.to(DEVICE)
