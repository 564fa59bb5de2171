"""Draws a latent as KSampler would, under a staged guider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import latent_preview
import torch
from comfy import model_management, model_sampling, sample, samplers
from torch import Tensor

from ..common import seeds
from . import sketching
from .guider import Request, SecondModel, StagedGuider
from .patches import can_mix_stages, can_replay
from .space import MAX_SHORT_STEPS, Switch
from .warehouse import Warehouse

_LATENT_HINTS = ("downscale_ratio_spacial", "downscale_ratio_temporal")
_BY_ROW = {"control", "mask", "concat_latent_image", "reference_latents"}


def schedule(model: Any, steps: int, sampler_name: str, scheduler: str, denoise: float) -> Tensor:
    """Returns the sigmas that KSampler would use."""
    stock = samplers.KSampler(model, steps, model.load_device, sampler_name, scheduler, denoise)
    return torch.as_tensor(stock.sigmas)


def _intermediate_dtype() -> Any:
    """Returns the dtype of the host's latents. Older hosts have only float32."""
    return getattr(model_management, "intermediate_dtype", lambda: torch.float32)()


def default_sketch_steps(steps: int) -> int:
    return max(2, round(steps / 8))


def second_guider(model: Any, second_model: Any, positive: Any, negative: Any) -> Any:
    """Returns a stock guider for the last stage's model, which must be of the first's family."""

    def describe(patcher: Any) -> str:
        is_flow = isinstance(patcher.get_model_object("model_sampling"), model_sampling.CONST)
        latents = type(patcher.get_model_object("latent_format")).__name__
        return f"a {'flow' if is_flow else 'diffusion'} model on {latents} latents"

    if describe(model) != describe(second_model):
        raise ValueError(
            f"model is {describe(model)}, but second_model is {describe(second_model)}. "
            "Use two models of one family, such as SDXL and its refiner."
        )
    guider = samplers.CFGGuider(second_model)
    guider.set_conds(positive, negative)
    return guider


@dataclass
class _InsideGuider(samplers.Sampler):
    """A mock sampler that runs `work` between a stock guider's set-up and its clean-up."""

    work: Callable[[SecondModel], Tensor]
    result: Any = None

    def sample(self, guider: Any, sigmas: Any, extra: Any, _: Any, noise: Any, *rest: Any) -> Any:
        self.result = self.work(SecondModel(guider, extra["model_options"]))
        return noise


@dataclass
class StagedSampler:
    """Draws one latent with any switch. It holds all that stays the same from probe to probe."""

    guider: StagedGuider
    latent: dict[str, Any]
    seed: int
    sampler_name: str
    sigmas: Tensor
    # The steps from a switch to its sketch, or zero for the default.
    sketch_steps: int = 0
    # The guider of a second model that draws the last stage, if there is one.
    second: Any = None

    def __post_init__(self) -> None:
        hints = {name: self.latent[name] for name in _LATENT_HINTS if name in self.latent}
        model, samples = self.guider.model_patcher, self.latent["samples"]
        self.start_latent = sample.fix_empty_latent_channels(model, samples, **hints)
        self.steps = max(len(self.sigmas) - 1, 0)
        # The switch that means plain sampling.
        self.plain_switch: Switch = (0,) * (len(self.guider.stages) - 1)
        # What one whole picture costs: a second-order sampler calls the model twice a step.
        self.calls_per_picture = 0
        self.warehouse: Warehouse | None = None
        self._is_searching = False

    def begin_search(self, keeps_last_stage: bool) -> None:
        """Marks later draws as probes, and opens a warehouse if the models allow replay."""
        self._is_searching = True
        if all(map(can_replay, filter(None, [self.guider, self.second]))):
            self.warehouse = Warehouse(keeps_last_stage)

    def draw(self, switches: Sequence[Switch], sketch: bool = False) -> Tensor:
        """Returns the sampled latents, given a switch for each row or one for them all."""
        distinct = list(dict.fromkeys(switches))
        if len(distinct) == 1 or can_mix_stages(self.guider):
            return self._draw(switches, sketch)
        batch_by_switch = {switch: self._draw([switch], sketch) for switch in distinct}
        return torch.stack([batch_by_switch[switch][row] for row, switch in enumerate(switches)])

    def draw_rows(self, rows: Sequence[int]) -> Tensor:
        """Returns those rows of the plain batch, each from the noise that it has in the whole."""
        conditions = (extras for conds in self.guider.original_conds.values() for extras in conds)
        # A ControlNet or a mask has its own rows, which are those of the whole batch.
        if len(rows) == len(self.start_latent) or any(
            _BY_ROW & extras.keys() for extras in conditions
        ):
            return self.draw([self.plain_switch])[list(rows)]
        numbers = self.latent.get("batch_index") or range(len(self.start_latent))
        latent = self.latent | {
            "samples": self.latent["samples"][list(rows)],
            "batch_index": [numbers[row] for row in rows],
        }
        if (masks := self.latent.get("noise_mask")) is not None:
            latent["noise_mask"] = torch.stack([masks[row % len(masks)] for row in rows])
        return replace(self, latent=latent).draw([self.plain_switch])

    def _sketch_step(self, switch: Switch) -> int:
        """Returns the step whose prediction serves as the sketch, on a short schedule."""
        return min(switch[-1] + (self.sketch_steps or 1), self.steps) - 1

    def _draw(self, switches: Sequence[Switch], sketch: bool) -> Tensor:
        """Returns the latents from one run of the sampler, which is cut short for a sketch."""
        sampler = samplers.sampler_object(self.sampler_name)
        is_short = self.steps <= MAX_SHORT_STEPS
        if sketch and is_short:
            switch_by_row = list(switches) * (len(self.start_latent) // len(switches))
            sampler = sketching.prediction_sampler(
                sampler, list(map(self._sketch_step, switch_by_row))
            )
        elif sketch:
            sampler = sketching.long_step_sampler(
                sampler, self.sketch_steps or default_sketch_steps(self.steps)
            )
        request = Request(
            switches,
            halts_at_switch=sketch and not is_short,
            zero_is_plain=self._is_searching and self.second is not None,
            warehouse=self.warehouse,
        )
        drawn = self._sample(request, sampler)
        if not sketch:
            self.calls_per_picture = self.guider.predictions
        return drawn.to(model_management.intermediate_device(), _intermediate_dtype())

    def _sample(self, request: Request, sampler: Any) -> Tensor:
        """Returns the staged guider's samples, run inside the second model's guider if any."""
        # Made afresh, because this also seeds the global generator that some samplers draw from.
        noise = sample.prepare_noise(self.start_latent, self.seed, self.latent.get("batch_index"))

        def run(guider: Any, sampler: Any, preview: Any = None) -> Any:
            mask, seed = self.latent.get("noise_mask"), seeds.for_sampler(self.seed)
            return guider.sample(
                noise, self.start_latent, sampler, self.sigmas.clone(), mask, preview, True, seed
            )

        def run_staged(second: SecondModel | None) -> Tensor:
            self.guider.request = replace(request, second=second)
            preview = latent_preview.prepare_callback(self.guider.model_patcher, self.steps)
            drawn: Tensor = run(self.guider, sampler, preview)
            return drawn

        if not (self.second and self.steps):
            return run_staged(None)
        inside = _InsideGuider(run_staged)
        run(self.second, inside)
        drawn: Tensor = inside.result
        return drawn


def as_latent(original: dict[str, Any], samples: Tensor) -> dict[str, Any]:
    """Returns a copy of the input latent with the new samples, and without its ratio hints."""
    fields = {name: value for name, value in original.items() if name not in _LATENT_HINTS}
    return {**fields, "samples": samples}
