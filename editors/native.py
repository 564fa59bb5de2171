"""InstructPix2Pix's two-scale guidance, on ComfyUI's own networks and samplers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from comfy import model_base, samplers
from comfy.sample import prepare_noise
from comfy_extras.nodes_custom_sampler import Guider_DualCFG
from torch import Tensor

from ..common.job import Job
from ..common.prompt_syntax import as_plain_text
from .conditioning import Conditioning
from .conditioning_cache import ConditioningCache, encode
from .editor import Settings
from .sampling import check_vae, sample, schedule


@dataclass
class NativeEditor:
    """An editor of the InstructPix2Pix family, whose network takes the source as more channels."""

    model: Any
    clip: Any
    vae: Any
    settings: Settings
    # The user's schedule, which replaces the one from `settings`.
    sigmas: Tensor | None = None

    def __post_init__(self) -> None:
        network = self.model.model
        if not isinstance(network, model_base.IP2P):
            raise ValueError(
                f"This model ({type(network.model_config).__name__}) takes no source image, so it "
                "can't edit. Load one of the InstructPix2Pix family, such as AURORA or CosXL Edit. "
                "For Qwen and FLUX editors, use Make Editor."
            )
        check_vae(self.model, self.vae)
        needed = network.model_config.unet_config.get("context_dim")
        if needed and (found := self.empty_conditioning[0][0].shape[-1]) != needed:
            raise ValueError(
                f"The text encoder's output is {found} wide, but the editor needs {needed}. "
                "Connect the CLIP of the editor's own model family."
            )

    @cached_property
    def empty_conditioning(self) -> Conditioning:
        return encode(self.clip, "")

    @cached_property
    def texts(self) -> ConditioningCache[tuple[Conditioning, Conditioning]]:
        return ConditioningCache(self.clip, self.encode)

    def prefetch_texts(self, instructions: Sequence[str], prompts: Sequence[str]) -> None:
        self.texts.upcoming = instructions

    def encode(self, instruction: str) -> tuple[Conditioning, Conditioning]:
        """Returns the conditioning of the instruction, and of the empty text to guide away from."""
        return encode(self.clip, as_plain_text(instruction)), self.empty_conditioning

    def denoise(
        self,
        noise: Tensor,
        source: Tensor,
        texts: tuple[Conditioning, Conditioning],
        seed: int,
        settings: Settings,
    ) -> Any:
        """Returns the edited latent, guided as in Brooks et al. (2023), equation 3.

        For a conditioning that names no source, the model is given zeros.
        """
        with_source = [
            [[embedding, {**options, "concat_latent_image": source}] for embedding, options in text]
            for text in texts
        ]
        guider = Guider_DualCFG(self.model)
        guider.set_conds(*with_source, texts[1])
        guider.set_cfg(settings.text_guidance, settings.image_guidance)
        sampler = samplers.sampler_object(settings.sampler)
        sigmas = schedule(self.model, settings) if self.sigmas is None else self.sigmas
        return sample(guider, sampler, torch.zeros_like(noise), sigmas, seed, noise=noise)

    def edit(
        self, images: Iterable[Tensor], instruction: str, seed: int, settings: Settings, job: Job
    ) -> Iterator[Tensor]:
        texts = self.texts.get_or_encode(instruction)
        for image in images:
            job.stop_if_cancelled()
            source = self.vae.encode(image)
            noise = prepare_noise(source, seed)
            yield self.vae.decode(self.denoise(noise, source, texts, seed, settings))
