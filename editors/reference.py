"""Editors that take the picture as a reference latent: FLUX.2, Qwen-Image-Edit and Kontext."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import node_helpers
import torch
from torch import Tensor

from ..common.job import Job
from ..common.prompt_syntax import as_plain_text
from .editor import Settings
from .families import FLUX2_SCHEDULE, Family
from .native import Conditioning, check_vae, schedule
from .painter import decoded, empty_latent, run_sampler
from .texts import Texts

# As Z-Image, SD 3 and FLUX.1 have it, by which people know a denoise.
_USUAL_SHIFT = 3.0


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

    can_paint = can_draw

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

    def _last_sigmas(self, strength: float, height: int, width: int) -> Tensor:
        """All the steps, from the noise that a usual flow model has at that strength.

        FLUX.2's schedule is shifted so far that its second half would still forget a draft.
        """
        settings, steps = self.settings, self.settings.steps
        if settings.scheduler != FLUX2_SCHEDULE:
            longer = replace(settings, steps=int(steps / strength))
            return self._sigmas(longer, height, width)[-steps - 1 :]
        most = _USUAL_SHIFT * strength / (1 + (_USUAL_SHIFT - 1) * strength)
        schedules = (self._sigmas(replace(settings, steps=n), height, width) for n in count(steps))
        return next(own[-steps - 1 :] for own in schedules if own[-steps - 1] <= most)

    def _sample(
        self,
        texts: list[Conditioning],
        latent: Tensor,
        sigmas: Tensor,
        seed: int,
        settings: Settings,
        mask: Tensor | None = None,
    ) -> Tensor:
        """`texts` is the positive, and then the negative if there is guidance."""
        extras = {
            "guidance": self.family.embedded_guidance,
            "reference_latents_method": self.family.reference_method,
        }
        extras = {name: value for name, value in extras.items() if value is not None}
        texts = [node_helpers.conditioning_set_values(text, extras) for text in texts]
        return decoded(
            self.vae, run_sampler(self.model, texts, latent, sigmas, seed, settings, mask)
        )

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
        latent = empty_latent(self.model, self.vae, height, width)
        return self._sample(
            texts, latent, self._sigmas(self.settings, height, width), seed, self.settings
        )

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        """With no reference latent, which would bring an erased thing back."""
        job.stop_if_cancelled()
        texts = list(map(self.texts.encoded, self._words(description, self.settings)))
        sigmas = self._last_sigmas(strength, image.shape[1], image.shape[2])
        return self._sample(texts, self.vae.encode(image), sigmas, seed, self.settings, mask)
