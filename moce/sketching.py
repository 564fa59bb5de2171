"""Two samplers that sketch: each wraps the user's sampler, and cuts it short after the switch."""

from collections.abc import Sequence
from typing import Any

import torch
from comfy import samplers
from comfy.k_diffusion.sampling import sample_euler
from torch import Tensor

from .guider import SwitchReached

# Samplers recompute sigmas, and some land a rounding error below the schedule's.
_SIGMA_MARGIN_FACTOR = 0.9999


class _AllPredicted(Exception):
    """Stops the sampler once every row has its prediction."""


def long_step_sampler(sampler: Any, step_count: int) -> Any:
    """Returns a sampler that runs until the guider halts it, then takes a few long Euler steps."""

    def sketch(model: Any, x: Tensor, sigmas: Tensor, **arguments: Any) -> Any:
        try:
            return sampler.sampler_function(model, x, sigmas, **arguments, **sampler.extra_options)
        except SwitchReached as reached:
            later = sigmas[sigmas < reached.sigma * _SIGMA_MARGIN_FACTOR]
            remaining = torch.cat([reached.sigma, later])
            count = min(step_count + 1, len(remaining))
            picks = torch.linspace(0, len(remaining) - 1, count).round().long()
            return sample_euler(model, reached.x, remaining[picks], **arguments)

    return samplers.KSAMPLER(sketch, inpaint_options=sampler.inpaint_options)


def prediction_sampler(sampler: Any, steps: Sequence[int]) -> Any:
    """Returns a sampler whose output is the model's denoised prediction at each row's step.

    Such a sketch is the start of its finished picture, so finishing it wastes no model call.
    """

    def sketch(
        model: Any, x: Tensor, sigmas: Tensor, callback: Any = None, **arguments: Any
    ) -> Any:
        predicted = torch.zeros_like(x)

        def watch(state: dict[str, Any]) -> None:
            if callback:
                callback(state)
            rows = [row for row, step in enumerate(steps) if state["i"] <= step]
            predicted[rows] = state["denoised"][rows].to(predicted)
            if state["i"] >= max(steps):
                raise _AllPredicted

        try:
            return sampler.sampler_function(
                model, x, sigmas, callback=watch, **arguments, **sampler.extra_options
            )
        except _AllPredicted:
            return predicted

    return samplers.KSAMPLER(sketch, inpaint_options=sampler.inpaint_options)
