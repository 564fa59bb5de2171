"""Any checkpoint as a painter, run as the stock masked graph runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import latent_preview
import node_helpers
import torch
from comfy import model_management, sample, samplers
from torch import Tensor

from ..common import seeds
from ..common.job import Job
from .conditioning import Conditioning
from .conditioning_cache import ConditioningCache, encode
from .editor import FirstStage, Settings
from .native import check_vae

# By the host's name for a model's family. Every later one was trained at about a megapixel.
_RESOLUTIONS = {"SD15": 512, "SD20": 768}


def usual_resolution(model: Any) -> int:
    families = (kind.__name__ for kind in type(model.model.model_config).__mro__)
    known = next((_RESOLUTIONS[name] for name in families if name in _RESOLUTIONS), 1024)
    return int(model.model_options.get("resolution", known))


def is_inpainting_model(model: Any) -> bool:
    """It takes the mask, and the picture without it, as more channels."""
    network = model.model
    return "mask" in network.concat_keys or "Inpaint" in type(network.model_config).__name__


def guided(model: Any, texts: Sequence[Conditioning], settings: Settings) -> Any:
    """`texts` is the positive, and then the negative if there is one."""
    guider = samplers.CFGGuider(model)
    guider.set_conds(texts[0], texts[-1])
    guider.set_cfg(settings.text_guidance)
    return guider


def run_guider(
    guider: Any, sampler: Any, latent: Tensor, sigmas: Tensor, seed: int, mask: Tensor | None = None
) -> Tensor:
    sampled = guider.sample(
        sample.prepare_noise(latent, seed),
        latent,
        sampler,
        sigmas,
        denoise_mask=None if mask is None else mask[:, None],
        callback=latent_preview.prepare_callback(guider.model_patcher, len(sigmas) - 1),
        disable_pbar=True,
        seed=seeds.for_sampler(seed),
    )
    return torch.as_tensor(sampled.to(model_management.intermediate_device()))


def decoded(vae: Any, latent: Tensor) -> Tensor:
    pictures = torch.as_tensor(vae.decode(latent))
    # A video model's VAE gives a video of one frame.
    return pictures.reshape(-1, *pictures.shape[-3:])


def empty_latent(model: Any, vae: Any, height: int, width: int) -> Tensor:
    scale = vae.spacial_compression_encode()
    latent = torch.zeros(1, vae.latent_channels, height // scale, width // scale)
    return torch.as_tensor(sample.fix_empty_latent_channels(model, latent))


@dataclass
class CheckpointPainter:
    model: Any
    clip: Any
    vae: Any
    settings: Settings
    negative: str = ""
    can_draw = takes_opening = True

    def __post_init__(self) -> None:
        check_vae(self.model, self.vae)
        self.texts = ConditioningCache(self.clip, partial(encode, self.clip))

    def foresee(self, instructions: Sequence[str], prompts: Sequence[str]) -> None:
        self.texts.upcoming = [self.negative, *prompts]

    def _conditioned(self, text: str) -> list[Conditioning]:
        return [self.texts.encoded(text), self.texts.encoded(self.negative)]

    def _sigmas(self, strength: float) -> Tensor:
        """As KSampler's denoise has them: all the steps, over the part of the schedule that is run."""
        settings, device = self.settings, self.model.load_device
        sampler = samplers.KSampler(
            self.model, settings.steps, device, settings.sampler, settings.scheduler, strength
        )
        return torch.as_tensor(sampler.sigmas)

    def _sample(
        self, guider: Any, latent: Tensor, sigmas: Tensor, seed: int, mask: Tensor | None = None
    ) -> Tensor:
        sampler = samplers.sampler_object(self.settings.sampler)
        return decoded(self.vae, run_guider(guider, sampler, latent, sigmas, seed, mask))

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        job.stop_if_cancelled()
        texts = self._conditioned(description)
        if is_inpainting_model(self.model):
            emptied = (image - 0.5) * (1 - mask[..., None].to(image)) + 0.5
            known = {"concat_latent_image": self.vae.encode(emptied), "concat_mask": mask[:, None]}
            texts = [node_helpers.conditioning_set_values(text, known) for text in texts]
        latent, sigmas = self.vae.encode(image), self._sigmas(strength)
        return self._sample(guided(self.model, texts, self.settings), latent, sigmas, seed, mask)

    def draw(
        self,
        prompt: str,
        seed: int,
        height: int,
        width: int,
        job: Job,
        opening: FirstStage | None = None,
    ) -> Tensor:
        job.stop_if_cancelled()
        texts, latent = self._conditioned(prompt), empty_latent(self.model, self.vae, height, width)
        guider, sigmas = guided(self.model, texts, self.settings), self._sigmas(1)
        if opening:
            first, cfg = self.texts.encoded(opening.prompt), self.settings.text_guidance
            guider = opening.guider(self.model, first, texts[0], texts[-1], cfg, len(sigmas) - 1)
        return self._sample(guider, latent, sigmas, seed)
