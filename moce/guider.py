"""A guider that picks its conditioning by sigma, so that all stages share one trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from comfy import sampler_helpers, samplers
from torch import Tensor

from .space import Switch
from .warehouse import Warehouse

Options = dict[str, Any]
# Samplers recompute sigmas, and some land a rounding error above the schedule's.
_SIGMA_MARGIN_FACTOR = 1 + 1e-5
_POST_CFG = "sampler_post_cfg_function"
_BATCH_FUNCTION = "sampler_calc_cond_batch_function"


@dataclass
class SwitchReached(Exception):
    """Stops the user's sampler where a sketch takes over."""

    x: Tensor
    sigma: Tensor


@dataclass(frozen=True)
class SecondModel:
    """The last stage's model: a stock guider inside its `sample`, with its conditioning ready."""

    guider: Any
    options: Options


@dataclass(frozen=True)
class Request:
    """How one draw is staged."""

    # One switch for each row of the batch, or one for them all.
    switches: Sequence[Switch]
    halts_at_switch: bool = False
    # In a search, a switch of all zeros means plain sampling by this model, not by the second.
    zero_is_plain: bool = False
    warehouse: Warehouse | None = None
    second: SecondModel | None = None


def check_switch(switch: Switch, steps: int) -> None:
    """Raises ValueError if a stage would begin at or after the end of the schedule."""
    for name, step in zip(("switch_step", "third_step"), switch, strict=False):
        if 0 < steps <= step:
            raise ValueError(
                f"{name} is {step}, but there are only {steps} steps, so the whole prompt would "
                f"never be drawn. Lower {name}."
            )


class StagedGuider(samplers.CFGGuider):
    """Uses the `early` conditionings in turn, then `positive`, as `request` directs."""

    def __init__(
        self, model: Any, early: Sequence[Any], positive: Any, negative: Any, cfg: float
    ) -> None:
        super().__init__(model)
        self.stages = [*(f"stage {number}" for number in range(len(early))), "positive"]
        self.set_conds(positive, negative)
        self.set_cfg(cfg)
        for name, conditioning in zip(self.stages, early, strict=False):
            marked = [
                [text, {"prompt_type": "positive", **extras}] for text, extras in conditioning
            ]
            self.inner_set_conds({name: marked})
            # Caches such as EasyCache key conditionings by uuid, and fail on one that comes late.
            for early_cond, positive_cond in zip(
                self.original_conds[name], self.original_conds["positive"], strict=False
            ):
                early_cond["uuid"] = positive_cond["uuid"]
        self.request = Request([(0,) * len(early)])
        # How many predictions the sampler asked for in the last draw.
        self.predictions = 0
        # How many times the model has run, over all draws.
        self.calls = 0

    @property
    def switches(self) -> Sequence[Switch]:
        return self.request.switches

    @switches.setter
    def switches(self, switches: Sequence[Switch]) -> None:
        self.request = Request(switches)

    def sample(
        self, noise: Any, latent: Any, sampler: Any, sigmas: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        for switch in self.switches:
            check_switch(switch, len(sigmas) - 1)
        # For each step, the sigma at or below which it has begun.
        self._start_sigmas = [torch.inf, *(_SIGMA_MARGIN_FACTOR * sigmas[1:]).tolist()]
        self._loaded_guider = self
        self._has_halted = False
        self.predictions = 0
        return super().sample(noise, latent, sampler, sigmas, *args, **kwargs)

    def inner_sample(
        self,
        noise: Any,
        latent: Any,
        device: Any,
        sampler: Any,
        sigmas: Any,
        mask: Any,
        callback: Any,
        quiet: Any,
        seed: Any,
        **kwargs: Any,
    ) -> Any:
        """Prepares each early stage's conditioning, then returns the stock guider's samples.

        The host shares areas among the conditionings that it prepares together, so each stage is
        prepared alone.
        """
        early = {name: self.conds.pop(name) for name in self.stages[:-1]}
        self.inner_model.latent_shapes = kwargs.get("latent_shapes")
        start = (
            self.inner_model.process_latent_in(latent) if torch.count_nonzero(latent) else latent
        )
        self._early_conds = [
            samplers.process_conds(
                self.inner_model,
                noise,
                {
                    "positive": stage_conds,
                    "negative": [part.copy() for part in self.conds["negative"]],
                },
                device,
                start,
                mask,
                seed,
                **kwargs,
            )
            for stage_conds in early.values()
        ]
        try:
            return super().inner_sample(
                noise, latent, device, sampler, sigmas, mask, callback, quiet, seed, **kwargs
            )
        finally:
            self.conds |= early  # For the host to clean up their ControlNets.

    def _stage_index(self, switch: Switch, sigma: float) -> int:
        """Returns the stage that draws at this sigma.

        Plain sampling is numbered after the last stage, whose conditioning it shares.
        """
        if self.request.zero_is_plain and not any(switch):
            return len(self.stages)
        return len([step for step in switch if sigma <= self._start_sigmas[step]])

    def predict_noise(
        self, x: Tensor, timestep: Tensor, model_options: Options, seed: Any = None
    ) -> Any:
        """Returns the guided prediction, with each row conditioned on its own stage."""
        sigma, last_stage = float(timestep.max()), len(self.stages) - 1
        stages = [self._stage_index(switch, sigma) for switch in self.switches]
        if self.request.halts_at_switch and not self._has_halted and min(stages) >= last_stage:
            self._has_halted = True
            raise SwitchReached(x, timestep[:1])
        self.predictions += 1
        stage_of_row = stages * (len(x) // len(stages))

        def predict_rows(arguments: Options) -> list[Tensor]:
            """Returns the predictions before guidance, from the warehouse where it has them."""
            _, negative = arguments["conds"]
            merged: list[Tensor] = []
            for stage in sorted(set(stages)):
                rows = [row for row, row_stage in enumerate(stage_of_row) if row_stage == stage]
                predict = partial(
                    self._predict, stage, x, timestep, negative is not None, model_options
                )
                warehouse = self.request.warehouse
                if warehouse and (stage < last_stage or warehouse.keeps_last_stage):
                    predictions = warehouse.fetch((stage, sigma), x, rows, predict)
                else:
                    predictions = predict()
                for merged_prediction, prediction in zip(merged, predictions, strict=False):
                    merged_prediction[rows] = prediction[rows]
                merged = merged or list(predictions)
            return merged

        guider, conds, options = self._stage_setup(max(stages), model_options)
        options = {**options, _BATCH_FUNCTION: predict_rows}
        return samplers.sampling_function(
            guider.inner_model,
            x,
            timestep,
            conds["negative"],
            conds["positive"],
            self.cfg,
            options,
            seed,
        )

    def _stage_setup(self, stage: int, options: Options) -> tuple[Any, dict[str, Any], Options]:
        """Returns the guider, conditionings and model options that draw a stage."""
        second = self.request.second
        if stage < len(self._early_conds):
            return self, self._early_conds[stage], options
        if not second or stage > len(self._early_conds):
            return self, self.conds, options
        # CFG++ samplers add a hook of their own, after the model's.
        sampler_hooks = options.get(_POST_CFG, [])[len(self.model_options.get(_POST_CFG, [])) :]
        unoptimised = {
            name: value for name, value in options.items() if name == "disable_cfg1_optimization"
        }
        hooks = [*second.options.get(_POST_CFG, []), *sampler_hooks]
        second_options = {**second.options, **unoptimised, _POST_CFG: hooks}
        return second.guider, second.guider.conds, second_options

    def _predict(self, stage: int, x: Tensor, sigma: Tensor, guided: bool, options: Options) -> Any:
        """Runs the model for one stage, and returns its positive and negative predictions."""
        guider, conds, options = self._stage_setup(stage, options)
        if guider is not self._loaded_guider:  # Either model may have pushed the other off the GPU.
            patcher = guider.model_patcher
            sampler_helpers.prepare_sampling(patcher, x.shape, conds, guider.model_options)
            patcher.pre_run()
            self._loaded_guider = guider
        self.calls += 1
        model = guider.inner_model
        pair = [conds["positive"], conds["negative"] if guided else None]
        if batch_function := options.get(_BATCH_FUNCTION):
            arguments = {"conds": pair, "input": x, "sigma": sigma, "model": model}
            return batch_function({**arguments, "model_options": options})
        return samplers.calc_cond_batch(model, pair, x, sigma, options)


def fixed_switch_guider(
    share: float, model: Any, first: Any, positive: Any, negative: Any, cfg: float, steps: int
) -> StagedGuider:
    """Returns a guider that switches from `first` to `positive` at that share of the steps."""
    guider = StagedGuider(model, [first], positive, negative, cfg)
    guider.switches = [(min(max(round(share * steps), 1), steps - 1),)]
    return guider
