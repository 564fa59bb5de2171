"""Draws a latent as KSampler would, under a staged guider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import latent_preview
import torch
from comfy import model_management, model_sampling, sample, samplers
from comfy.k_diffusion.sampling import sample_euler
from torch import Tensor

from ..common import seeds
from .guider import SecondModel, StagedGuider, SwitchReached
from .search import Switch

_LATENT_HINTS = ("downscale_ratio_spacial", "downscale_ratio_temporal")


def schedule(model: Any, steps: int, sampler_name: str, scheduler: str, denoise: float) -> Tensor:
    stock = samplers.KSampler(model, steps, model.load_device, sampler_name, scheduler, denoise)
    return torch.as_tensor(stock.sigmas)


def _intermediate_dtype() -> Any:
    """Older hosts have only float32."""
    return getattr(model_management, "intermediate_dtype", lambda: torch.float32)()


def default_sketch_steps(steps: int) -> int:
    return max(2, round(steps / 8))


def second_guider(model: Any, second_model: Any, positive: Any, negative: Any) -> Any:
    def space(patcher: Any) -> str:
        flows = isinstance(patcher.get_model_object("model_sampling"), model_sampling.CONST)
        latents = type(patcher.get_model_object("latent_format")).__name__
        return f"a {'flow' if flows else 'diffusion'} model on {latents} latents"

    if space(model) != space(second_model):
        raise ValueError(
            f"model is {space(model)}, but second_model is {space(second_model)}. "
            "Use two models of one family, such as SDXL and its refiner."
        )
    guider = samplers.CFGGuider(second_model)
    guider.set_conds(positive, negative)
    return guider


def _sketching(sampler: Any, tail: int) -> Any:
    """The user's sampler up to the switch, then a few long Euler steps."""

    def sketch(model: Any, x: Tensor, sigmas: Tensor, **arguments: Any) -> Any:
        try:
            return sampler.sampler_function(model, x, sigmas, **arguments, **sampler.extra_options)
        except SwitchReached as reached:
            rest = torch.cat([reached.sigma, sigmas[sigmas < reached.sigma * 0.9999]])
            picks = torch.linspace(0, len(rest) - 1, min(tail + 1, len(rest))).round().long()
            return sample_euler(model, reached.x, rest[picks], **arguments)

    return samplers.KSAMPLER(sketch, inpaint_options=sampler.inpaint_options)


@dataclass
class _Meanwhile(samplers.Sampler):
    """Borrows a stock guider's set-up and clean-up, and does other work between them."""

    work: Callable[[SecondModel], Tensor]
    result: Any = None

    def sample(self, guider: Any, sigmas: Any, extra: Any, _: Any, noise: Any, *rest: Any) -> Any:
        self.result = self.work(SecondModel(guider, extra["model_options"]))
        return noise


@dataclass
class Easel:
    """Everything that stays the same from probe to probe."""

    guider: StagedGuider
    latent: dict[str, Any]
    seed: int
    sampler_name: str
    sigmas: Tensor
    sketch_steps: int = 0
    second: Any = None

    def __post_init__(self) -> None:
        hints = {name: self.latent[name] for name in _LATENT_HINTS if name in self.latent}
        model, samples = self.guider.model_patcher, self.latent["samples"]
        self.start = sample.fix_empty_latent_channels(model, samples, **hints)
        self.steps = max(len(self.sigmas) - 1, 0)
        self.sketch_steps = self.sketch_steps or default_sketch_steps(self.steps)
        # What one whole picture costs: a second-order sampler calls the model twice a step.
        self.calls_per_picture = 0

    def draw(self, switches: Sequence[Switch], sketch: bool = False) -> Tensor:
        guider, sampler = self.guider, samplers.sampler_object(self.sampler_name)
        guider.switches, guider.halts_at_switch, guider.requests = switches, sketch, 0
        sampler = _sketching(sampler, self.sketch_steps) if sketch else sampler
        # Made afresh, because this also seeds the global generator that some samplers draw from.
        noise = sample.prepare_noise(self.start, self.seed, self.latent.get("batch_index"))
        mask = self.latent.get("noise_mask")

        def run(guider: Any, sampler: Any, preview: Any = None) -> Any:
            sigmas = self.sigmas.clone()
            seed = seeds.for_sampler(self.seed)
            return guider.sample(noise, self.start, sampler, sigmas, mask, preview, True, seed)

        def run_staged(second: SecondModel | None) -> Any:
            guider.second = second
            preview = latent_preview.prepare_callback(guider.model_patcher, self.steps)
            return run(guider, sampler, preview)

        if self.second and self.steps:
            run(self.second, meanwhile := _Meanwhile(run_staged))
            drawn = meanwhile.result
        else:
            drawn = run_staged(None)
        if not sketch:
            self.calls_per_picture = guider.requests
        samples: Tensor = drawn.to(model_management.intermediate_device(), _intermediate_dtype())
        return samples


def as_latent(original: dict[str, Any], samples: Tensor) -> dict[str, Any]:
    kept = {name: value for name, value in original.items() if name not in _LATENT_HINTS}
    return {**kept, "samples": samples}
