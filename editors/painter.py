"""A painter made of any checkpoint, which samples as ComfyUI's stock inpainting graph does."""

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

# The keys are the host's names for model families. All later ones were trained at a megapixel.
_TRAINED_RESOLUTIONS_PX = {"SD15": 512, "SD20": 768}


def trained_resolution(model: Any) -> int:
    """Returns the side, in pixels, of the square pictures that the model was trained on."""
    families = (config_class.__name__ for config_class in type(model.model.model_config).__mro__)
    resolution = next(
        (_TRAINED_RESOLUTIONS_PX[name] for name in families if name in _TRAINED_RESOLUTIONS_PX),
        1024,
    )
    return int(model.model_options.get("resolution", resolution))


def is_inpainting_model(model: Any) -> bool:
    """Returns whether the model takes the mask and the masked picture as extra channels."""
    network = model.model
    return "mask" in network.concat_keys or "Inpaint" in type(network.model_config).__name__


def make_cfg_guider(model: Any, texts: Sequence[Conditioning], settings: Settings) -> Any:
    """Returns a CFG guider. `texts` is the positive, and then the negative if there is one."""
    guider = samplers.CFGGuider(model)
    guider.set_conds(texts[0], texts[-1])
    guider.set_cfg(settings.text_guidance)
    return guider


def run_guider(
    guider: Any, sampler: Any, latent: Tensor, sigmas: Tensor, seed: int, mask: Tensor | None = None
) -> Tensor:
    """Returns the latent that the guider samples. With a mask, only that area is denoised."""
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


def decode_images(vae: Any, latent: Tensor) -> Tensor:
    """Returns the latent decoded to a batch of images."""
    pictures = torch.as_tensor(vae.decode(latent))
    # A video model's VAE returns a video of one frame.
    return pictures.reshape(-1, *pictures.shape[-3:])


def empty_latent(model: Any, vae: Any, height: int, width: int) -> Tensor:
    scale = vae.spacial_compression_encode()
    latent = torch.zeros(1, vae.latent_channels, height // scale, width // scale)
    return torch.as_tensor(sample.fix_empty_latent_channels(model, latent))


@dataclass
class CheckpointPainter:
    """A text-to-image model that repaints masks and draws new pictures."""

    model: Any
    clip: Any
    vae: Any
    settings: Settings
    negative: str = ""
    can_draw = takes_opening = True

    def __post_init__(self) -> None:
        check_vae(self.model, self.vae)
        self.texts = ConditioningCache(self.clip, partial(encode, self.clip))

    def prefetch_texts(self, instructions: Sequence[str], prompts: Sequence[str]) -> None:
        self.texts.upcoming = [self.negative, *prompts]

    def _encode_prompts(self, text: str) -> list[Conditioning]:
        """Returns the positive conditioning for `text`, and then the negative."""
        return [self.texts.get_or_encode(text), self.texts.get_or_encode(self.negative)]

    def _sigmas(self, strength: float) -> Tensor:
        """Returns the sigmas as KSampler's denoise does: all the steps, over part of the range."""
        settings, device = self.settings, self.model.load_device
        sampler = samplers.KSampler(
            self.model, settings.steps, device, settings.sampler, settings.scheduler, strength
        )
        return torch.as_tensor(sampler.sigmas)

    def _sample(
        self, guider: Any, latent: Tensor, sigmas: Tensor, seed: int, mask: Tensor | None = None
    ) -> Tensor:
        """Returns the sampled picture, decoded."""
        sampler = samplers.sampler_object(self.settings.sampler)
        return decode_images(self.vae, run_guider(guider, sampler, latent, sigmas, seed, mask))

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        job.stop_if_cancelled()
        texts = self._encode_prompts(description)
        if is_inpainting_model(self.model):
            masked_image = (image - 0.5) * (1 - mask[..., None].to(image)) + 0.5
            inpaint_values = {
                "concat_latent_image": self.vae.encode(masked_image),
                "concat_mask": mask[:, None],
            }
            texts = [node_helpers.conditioning_set_values(text, inpaint_values) for text in texts]
        latent, sigmas = self.vae.encode(image), self._sigmas(strength)
        return self._sample(
            make_cfg_guider(self.model, texts, self.settings), latent, sigmas, seed, mask
        )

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
        texts = self._encode_prompts(prompt)
        latent = empty_latent(self.model, self.vae, height, width)
        guider = make_cfg_guider(self.model, texts, self.settings)
        sigmas = self._sigmas(1)
        if opening:
            first_stage, cfg = self.texts.get_or_encode(opening.prompt), self.settings.text_guidance
            guider = opening.guider(
                self.model, first_stage, texts[0], texts[-1], cfg, len(sigmas) - 1
            )
        return self._sample(guider, latent, sigmas, seed)
