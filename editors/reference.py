"""An editor of one of the families, run as its template runs it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import node_helpers
import torch
from comfy import samplers
from torch import Tensor

from ..common.job import Job
from ..common.pixels.pictures import resize
from ..common.prompt_syntax import as_plain_text
from .conditioning import Conditioned, Conditioning, Request, Stock, by_reference, with_latents
from .conditioning_cache import ConditioningCache, encode
from .editor import FirstStage, Settings
from .families import FLUX2_SCHEDULE, Call, Family
from .native import check_vae, schedule
from .painter import decoded, empty_latent, guided, run_guider

# As Z-Image, SD 3 and FLUX.1 have it, by which people know a denoise.
_USUAL_SHIFT = 3.0


def _has_its_like(model: Any, patch: Call) -> bool:
    """The user's own patch stands in place of the template's."""
    options = model.model_options
    if patch.node.startswith(("ModelSampling", "ModelNoiseScale")):
        return "model_sampling" in model.object_patches
    if patch.node == "CFGNorm":
        return bool(options.get("sampler_post_cfg_function") or options.get("sampler_cfg_function"))
    patches = options.get("transformer_options", {}).get("patches", {})
    return patch.node == "FluxKVCache" and "post_input" in patches


@dataclass
class ReferenceEditor:
    model: Any
    clip: Any
    vae: Any
    family: Family
    settings: Settings
    stock: Stock
    # RGB batches of one, of what is to stay itself.
    references: Sequence[Tensor] = ()
    clip_vision: Any = None
    # The user's own.
    sigmas: Tensor | None = None

    def __post_init__(self) -> None:
        self._check()
        for patch in [own for own in self.family.all_patches if not _has_its_like(self.model, own)]:
            self.model = self._patched(patch)
        self.texts = ConditioningCache(self.clip, partial(encode, self.clip))

    def _check(self) -> None:
        network, family = self.model.model, self.family
        probe = {"reference_latents": [torch.zeros(1, self.vae.latent_channels, 16, 16)]}
        if not family.architecture and not network.extra_conds_shapes(**probe):
            kind = type(network.model_config).__name__
            raise ValueError(f"This model ({kind}) takes no reference latent, so it can't edit.")
        if len(self.references) > family.most_references:
            raise ValueError(
                f"references has {len(self.references)} pictures, and this family takes "
                f"{family.most_references or 'none'} beside the one to edit."
            )
        if family.needs_clip_vision and self.clip_vision is None:
            raise ValueError("This family needs clip_vision, from Load CLIP Vision.")
        check_vae(self.model, self.vae)

    def _patched(self, patch: Call) -> Any:
        (model,) = self.stock(patch.node, model=self.model, **patch.inputs)
        return model

    @property
    def can_draw(self) -> bool:
        return self.family.can_draw

    can_paint = takes_opening = can_draw

    @property
    def without_references(self) -> "ReferenceEditor":
        plain = copy(self)
        plain.references = ()
        return plain

    def foresee(self, instructions: Sequence[str], prompts: Sequence[str]) -> None:
        if self.family.way is by_reference:
            self.texts.upcoming = [*map(as_plain_text, instructions), *prompts]

    def _schedule(self, settings: Settings, height: int, width: int) -> Tensor:
        if settings.scheduler == FLUX2_SCHEDULE:
            (sigmas,) = self.stock(
                "Flux2Scheduler", steps=settings.steps, width=width, height=height
            )
            return torch.as_tensor(sigmas)
        patch = self.family.schedule_patch
        return schedule(self._patched(patch) if patch else self.model, settings)

    def _sigmas(self, settings: Settings, height: int, width: int) -> Tensor:
        usual = self.family.settings
        if self.sigmas is not None:
            return self.sigmas
        if self.family.sigmas and (settings.steps, settings.scheduler) == (
            usual.steps,
            usual.scheduler,
        ):
            return torch.tensor(self.family.sigmas)
        return self._schedule(settings, height, width)

    def _last_sigmas(self, strength: float, height: int, width: int) -> Tensor:
        """All the steps, from the noise that a usual flow model has at that strength.

        FLUX.2's schedule is shifted so far that its second half would still forget a draft.
        """
        settings, steps = self.settings, self.settings.steps
        if settings.scheduler != FLUX2_SCHEDULE:
            longer = replace(settings, steps=int(steps / strength))
            return self._schedule(longer, height, width)[-steps - 1 :]
        most = _USUAL_SHIFT * strength / (1 + (_USUAL_SHIFT - 1) * strength)
        schedules = (
            self._schedule(replace(settings, steps=n), height, width) for n in count(steps)
        )
        return next(own[-steps - 1 :] for own in schedules if own[-steps - 1] <= most)

    def _marked(self, texts: Sequence[Conditioning]) -> list[Conditioning]:
        return [node_helpers.conditioning_set_values(own, self.family.values) for own in texts]

    def _guider(self, given: Conditioned, settings: Settings) -> Any:
        texts = self._marked(given.texts)
        if given.unseeing is None:
            return guided(self.model, texts, settings)
        three = {"cond1": texts[0], "cond2": texts[-1], "negative": given.unseeing}
        scales = {
            "cfg_conds": settings.text_guidance,
            "cfg_cond2_negative": settings.image_guidance,
        }
        (guider,) = self.stock(
            "DualCFGGuider", model=self.model, **three, **scales, style="regular"
        )
        return guider

    def _sampler(self, settings: Settings) -> Any:
        own = self.family.sampler
        if not own or settings.sampler != self.family.settings.sampler:
            return samplers.sampler_object(settings.sampler)
        (sampler,) = self.stock(own.node, **own.inputs)
        return sampler

    def _sample(
        self,
        given: Conditioned,
        sigmas: Tensor,
        seed: int,
        settings: Settings,
        mask: Tensor | None = None,
    ) -> Tensor:
        assert given.latent is not None
        guider, sampler = self._guider(given, settings), self._sampler(settings)
        return decoded(self.vae, run_guider(guider, sampler, given.latent, sigmas, seed, mask))[-1:]

    def _words(self, text: str, settings: Settings) -> list[str]:
        is_guided = settings.text_guidance != 1 or settings.image_guidance != 1
        return [text, self.family.negative] if is_guided else [text]

    def _fitted_references(self, settings: Settings) -> list[Tensor]:
        return [resize(own, *settings.working_size(*own.shape[1:3])) for own in self.references]

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        words = self._words(as_plain_text(instruction), settings)
        parts = self.stock, self.clip, self.vae, self.clip_vision, self.texts.encoded
        for image in images:
            job.stop_if_cancelled()
            _, height, width, _ = image.shape
            given = self.family.way(
                Request(*parts, words, [image, *self._fitted_references(settings)])
            )
            if given.latent is None:
                given = given._replace(latent=empty_latent(self.model, self.vae, height, width))
            yield self._sample(given, self._sigmas(settings, height, width), seed, settings)

    def _described(self, description: str) -> list[Conditioning]:
        """The source is no reference here, since it would bring an erased thing back."""
        texts = list(map(self.texts.encoded, self._words(description, self.settings)))
        latents = list(map(self.vae.encode, self._fitted_references(self.settings)))
        return [with_latents(self.stock, text, latents) for text in texts]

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
        texts, settings = self._marked(self._described(prompt)), self.settings
        guider, sigmas = guided(self.model, texts, settings), self._sigmas(settings, height, width)
        if opening:
            (first, *_), cfg = self._marked(self._described(opening.prompt)), settings.text_guidance
            guider = opening.guider(self.model, first, texts[0], texts[-1], cfg, len(sigmas) - 1)
        latent = empty_latent(self.model, self.vae, height, width)
        return decoded(self.vae, run_guider(guider, self._sampler(settings), latent, sigmas, seed))

    def paint(
        self, image: Tensor, mask: Tensor, description: str, strength: float, seed: int, job: Job
    ) -> Tensor:
        job.stop_if_cancelled()
        given = Conditioned(self._described(description), self.vae.encode(image))
        sigmas = self._last_sigmas(strength, image.shape[1], image.shape[2])
        return self._sample(given, sigmas, seed, self.settings, mask)
