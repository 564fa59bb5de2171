"""Two cheap ways from a switch to a picture. Each wraps the user's sampler, and cuts it short."""

from collections.abc import Sequence
from typing import Any

import torch
from comfy import samplers
from comfy.k_diffusion.sampling import sample_euler
from torch import Tensor

from .guider import SwitchReached

# Samplers recompute sigmas, and some land a rounding error below the schedule's.
_JUST_BELOW = 0.9999


class _AllPredicted(Exception):
    pass


def by_long_steps(sampler: Any, count: int) -> Any:
    """Up to the switch, where the guider halts it, and then a few long Euler steps."""

    def sketch(model: Any, x: Tensor, sigmas: Tensor, **arguments: Any) -> Any:
        try:
            return sampler.sampler_function(model, x, sigmas, **arguments, **sampler.extra_options)
        except SwitchReached as reached:
            rest = torch.cat([reached.sigma, sigmas[sigmas < reached.sigma * _JUST_BELOW]])
            picks = torch.linspace(0, len(rest) - 1, min(count + 1, len(rest))).round().long()
            return sample_euler(model, reached.x, rest[picks], **arguments)

    return samplers.KSAMPLER(sketch, inpaint_options=sampler.inpaint_options)


def by_prediction(sampler: Any, steps: Sequence[int]) -> Any:
    """What the model expects the picture to be, at each row's step. Finishing it wastes no call."""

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
