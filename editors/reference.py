"""Editors that take the picture as a reference latent: FLUX.2, Qwen-Image-Edit and Kontext."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import latent_preview
import node_helpers
import torch
from comfy import model_management, sample, samplers
from torch import Tensor

from ..common import seeds
from ..common.job import Job
from ..common.prompt_syntax import as_plain_text
from .editor import Settings
from .families import FLUX2_SCHEDULE, Family
from .native import Conditioning, check_vae, schedule
from .texts import Texts


def _as_its_template_has_it(model: Any, family: Family) -> Any:
    """Qwen's templates shift the schedule and normalise the guidance. A user's own patch stands."""
    from comfy_extras.nodes_cfg import CFGNorm
    from comfy_extras.nodes_model_advanced import ModelSamplingAuraFlow

    if family.shift is None:
        return model
    if "model_sampling" not in model.object_patches:
        (model,) = ModelSamplingAuraFlow().patch_aura(model, family.shift)
    if not model.model_options.get("sampler_post_cfg_function"):
        (model,) = CFGNorm.execute(model, 1.0).args
    return model


@dataclass
class ReferenceEditor:
    model: Any
    clip: Any
    vae: Any
    family: Family
    settings: Settings

    def __post_init__(self) -> None:
        probe = {"reference_latents": [torch.zeros(1, self.vae.latent_channels, 16, 16)]}
        if not self.model.model.extra_conds_shapes(**probe):
            kind = type(self.model.model.model_config).__name__
            raise ValueError(f"This model ({kind}) takes no reference latent, so it can't edit.")
        check_vae(self.model, self.vae)
        self.model = _as_its_template_has_it(self.model, self.family)
        self.texts = Texts(self.clip, self._encode)

    @property
    def can_draw(self) -> bool:
        return self.family.can_draw

    def _encode(self, text: str) -> Conditioning:
        return list(self.clip.encode_from_tokens_scheduled(self.clip.tokenize(text)))

    def foresee(self, instructions: Sequence[str], prompts: Sequence[str]) -> None:
        self.texts.upcoming = [*map(as_plain_text, instructions), *prompts]

    def _encoded_with(self, text: str, image: Tensor) -> Conditioning:
        from comfy_extras.nodes_qwen import TextEncodeQwenImageEditPlus

        (encoded,) = TextEncodeQwenImageEditPlus.execute(self.clip, text, self.vae, image).args
        return list(encoded)

    def _sigmas(self, settings: Settings, height: int, width: int) -> Tensor:
        if settings.scheduler != FLUX2_SCHEDULE:
            return schedule(self.model, settings)
        from comfy_extras.nodes_flux import Flux2Scheduler

        (sigmas,) = Flux2Scheduler.execute(settings.steps, width, height).args
        return torch.as_tensor(sigmas)

    def _sample(
        self,
        texts: list[Conditioning],
        latent: Tensor,
        sigmas: Tensor,
        seed: int,
        settings: Settings,
    ) -> Tensor:
        """`texts` is the positive, and then the negative if there is guidance."""
        extras = {
            "guidance": self.family.embedded_guidance,
            "reference_latents_method": self.family.reference_method,
        }
        extras = {name: value for name, value in extras.items() if value is not None}
        texts = [node_helpers.conditioning_set_values(text, extras) for text in texts]
        guider = samplers.CFGGuider(self.model)
        guider.set_conds(texts[0], texts[-1])
        guider.set_cfg(settings.text_guidance)
        sampled = guider.sample(
            sample.prepare_noise(latent, seed),
            latent,
            samplers.sampler_object(settings.sampler),
            sigmas,
            callback=latent_preview.prepare_callback(self.model, settings.steps),
            disable_pbar=True,
            seed=seeds.for_sampler(seed),
        )
        pictures = self.vae.decode(sampled.to(model_management.intermediate_device()))
        # Qwen's VAE gives a video of one frame.
        return torch.as_tensor(pictures).reshape(-1, *pictures.shape[-3:])

    def _words(self, text: str, settings: Settings) -> list[str]:
        return [text] if settings.text_guidance == 1 else [text, ""]

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        words = self._words(as_plain_text(instruction), settings)
        for image in images:
            job.stop_if_cancelled()
            if self.family.encodes_picture:
                texts = [self._encoded_with(text, image) for text in words]
                latent = self.vae.encode(image)
            else:
                texts = list(map(self.texts.encoded, words))
                source = self.vae.encode(image)
                reference = {"reference_latents": [source]}
                texts = [
                    node_helpers.conditioning_set_values(t, reference, append=True) for t in texts
                ]
                latent = torch.zeros(source.shape)
            yield self._sample(
                texts, latent, self._sigmas(settings, *image.shape[1:3]), seed, settings
            )

    def draw(self, prompt: str, seed: int, height: int, width: int, job: Job) -> Tensor:
        job.stop_if_cancelled()
        texts = list(map(self.texts.encoded, self._words(prompt, self.settings)))
        scale = self.vae.spacial_compression_encode()
        latent = torch.zeros(1, self.vae.latent_channels, height // scale, width // scale)
        latent = sample.fix_empty_latent_channels(self.model, latent)
        return self._sample(
            texts, latent, self._sigmas(self.settings, height, width), seed, self.settings
        )
