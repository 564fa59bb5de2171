"""Blind spots that only a narrow window of switch steps rescues.

The generator is the exact denoiser for a set of pictures, the miniature world's large shapes, each
as likely as the prompt makes it. Sampling settles the shape and then the dot, as the noise falls.
Under the whole prompt the wanted shape is unlikely, so too early a switch loses it. Under the
first concept alone there is no dot, so too late a switch finds that settled too.
"""

import math
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

import torch
from comfy import model_base
from comfy.model_patcher import ModelPatcher
from torch import Tensor, nn

from ...demo import language, models, network
from ...demo.scenes import COLOURS, SHAPES, Holder, render
from .studio import Case

_WORDS = language.VOCABULARY
# Of each prompt, drawn once. The fainter its latents, the later everything is settled.
_CONTRAST = 0.25, 1.4
# Log odds of the intruder against the wanted shape, and of the wanted dot against none.
_BIAS, _PULL = (3.0, 12.0), (4.0, 12.0)


@dataclass(frozen=True)
class BlindSpot:
    wanted: Holder
    intruder: str
    contrast: float
    bias: float
    pull: float

    @classmethod
    def planted(cls, shape: str, dot: str) -> "BlindSpot":
        chance = Random(f"{shape} {dot}")
        intruder = chance.choice([other for other in SHAPES if other != shape])
        contrast = math.exp(chance.uniform(*map(math.log, _CONTRAST)))
        return cls(
            Holder(shape, dot), intruder, contrast, chance.uniform(*_BIAS), chance.uniform(*_PULL)
        )


SPOTS = {Holder(shape, dot): BlindSpot.planted(shape, dot) for shape in SHAPES for dot in COLOURS}


class _ExactVelocity(nn.Module):
    dtype = torch.float32

    def __init__(self, spot: BlindSpot) -> None:
        super().__init__()
        shape, dot = spot.wanted.shape, spot.wanted.dot
        scenes = [
            Holder(shape),
            Holder(shape, dot),
            Holder(spot.intruder),
            Holder(spot.intruder, dot),
        ]
        self.latents = spot.contrast * network.to_latent(torch.stack(list(map(render, scenes))))
        self.first_alone = torch.tensor([0, -torch.inf, -torch.inf, -torch.inf])
        self.whole = torch.tensor([0, spot.pull, spot.bias, spot.bias + spot.pull])

    def forward(self, x: Tensor, t: Tensor, context: Tensor, **more: Any) -> Tensor:
        names_dot = context[:, :, _WORDS.index("dot")].any(1, keepdim=True)
        prior, t, flat = (
            torch.where(names_dot, self.whole, self.first_alone),
            t[:, None],
            self.latents.flatten(1),
        )
        # x is (1 - t) times a picture, plus t times unit noise.
        fit = (1 - t) * x.flatten(1) @ flat.T - (1 - t) ** 2 * flat.square().sum(1) / 2
        clean = (prior + fit / t**2).softmax(1) @ flat
        return ((x.flatten(1) - clean) / t).view_as(x)


@dataclass(frozen=True)
class _Autoencoder:
    contrast: float

    def decode(self, latent: Tensor) -> Tensor:
        return network.to_pictures(latent.cpu() / self.contrast)


@cache
def _generator(wanted: Holder) -> tuple[Any, Any, Any]:
    config = models.Miniature({"disable_unet_model_creation": True})
    config.sampling_settings = {"multiplier": 1.0}
    model, cpu = model_base.BaseModel(config, model_base.ModelType.FLOW), torch.device("cpu")
    model.diffusion_model = _ExactVelocity(SPOTS[wanted])
    return ModelPatcher(model, cpu, cpu), models.TextEncoder(), _Autoencoder(SPOTS[wanted].contrast)


class NarrowCase(Case):
    @property
    def generator(self) -> tuple[Any, Any, Any]:
        return _generator(self.wanted)
