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
_JUST_ABOVE = 1 + 1e-5
_POST_CFG, _BATCH_FUNCTION = "sampler_post_cfg_function", "sampler_calc_cond_batch_function"


@dataclass
class SwitchReached(Exception):
    """Stops the user's sampler where a sketch takes over."""

    x: Tensor
    sigma: Tensor


@dataclass(frozen=True)
class SecondModel:
    """A stock guider in the middle of its `sample`, so with its conditioning ready."""

    guider: Any
    options: Options


@dataclass(frozen=True)
class Request:
    """How one draw is staged."""

    # One switch for each row of the batch, or one for them all.
    switches: Sequence[Switch]
    halts_at_switch: bool = False
    # As a search's candidate, no switch means plain sampling: by this model, not the second.
    zero_is_plain: bool = False
    warehouse: Warehouse | None = None
    second: SecondModel | None = None


def check_switch(switch: Switch, steps: int) -> None:
    for name, step in zip(("switch_step", "third_step"), switch, strict=False):
        if 0 < steps <= step:
            raise ValueError(
                f"{name} is {step}, but there are only {steps} steps, so the whole prompt would "
                f"never be drawn. Lower {name}."
            )


class StagedGuider(samplers.CFGGuider):
    def __init__(
        self, model: Any, early: Sequence[Any], positive: Any, negative: Any, cfg: float
    ) -> None:
        super().__init__(model)
        self.stages = [*(f"stage {number}" for number in range(len(early))), "positive"]
        self.set_conds(positive, negative)
        self.set_cfg(cfg)
        for name, conditioning in zip(self.stages, early, strict=False):
            marked = [[text, {"prompt_type": "positive", **rest}] for text, rest in conditioning]
            self.inner_set_conds({name: marked})
            # Caches such as EasyCache know a conditioning by this, and fail on one that comes late.
            for own, whole in zip(
                self.original_conds[name], self.original_conds["positive"], strict=False
            ):
                own["uuid"] = whole["uuid"]
        self.request = Request([(0,) * len(early)])
        # The predictions that the sampler asked for in the last draw, and the model's calls in all.
        self.predictions = self.calls = 0

    @property
    def switches(self) -> Sequence[Switch]:
        return self.request.switches

    @switches.setter
    def switches(self, switches: Sequence[Switch]) -> None:
        self.request = Request(switches)

    def sample(
        self, noise: Any, latent: Any, sampler: Any, sigmas: Tensor, *a: Any, **k: Any
    ) -> Any:
        for switch in self.switches:
            check_switch(switch, len(sigmas) - 1)
        # For each step, the sigma at or below which it has begun.
        self._starts = [torch.inf, *(_JUST_ABOVE * sigmas[1:]).tolist()]
        self._loaded, self._has_halted, self.predictions = self, False, 0
        return super().sample(noise, latent, sampler, sigmas, *a, **k)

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
        **more: Any,
    ) -> Any:
        """The host shares areas among the conditionings that it readies together, so each stage is readied alone."""
        early = {name: self.conds.pop(name) for name in self.stages[:-1]}
        self.inner_model.latent_shapes = more.get("latent_shapes")
        start = (
            self.inner_model.process_latent_in(latent) if torch.count_nonzero(latent) else latent
        )
        self._early = [
            samplers.process_conds(
                self.inner_model,
                noise,
                {"positive": own, "negative": [part.copy() for part in self.conds["negative"]]},
                device,
                start,
                mask,
                seed,
                **more,
            )
            for own in early.values()
        ]
        try:
            return super().inner_sample(
                noise, latent, device, sampler, sigmas, mask, callback, quiet, seed, **more
            )
        finally:
            self.conds |= early  # For the host to clean up their ControlNets.

    def _stage(self, switch: Switch, sigma: float) -> int:
        """The plain stage comes after the last, whose conditioning it shares."""
        if self.request.zero_is_plain and not any(switch):
            return len(self.stages)
        return len([step for step in switch if sigma <= self._starts[step]])

    def predict_noise(
        self, x: Tensor, timestep: Tensor, model_options: Options, seed: Any = None
    ) -> Any:
        sigma, last = float(timestep.max()), len(self.stages) - 1
        stages = [self._stage(switch, sigma) for switch in self.switches]
        if self.request.halts_at_switch and not self._has_halted and min(stages) >= last:
            self._has_halted = True
            raise SwitchReached(x, timestep[:1])
        self.predictions += 1
        stage_of_row = stages * (len(x) // len(stages))

        def predict_rows(given: Options) -> list[Tensor]:
            _, negative = given["conds"]
            merged: list[Tensor] = []
            for stage in sorted(set(stages)):
                rows = [row for row, own in enumerate(stage_of_row) if own == stage]
                predict = partial(
                    self._predict, stage, x, timestep, negative is not None, model_options
                )
                warehouse = self.request.warehouse
                if warehouse and (stage < last or warehouse.keeps_last_stage):
                    predictions = warehouse.fetch((stage, sigma), x, rows, predict)
                else:
                    predictions = predict()
                for whole, part in zip(merged, predictions, strict=False):
                    whole[rows] = part[rows]
                merged = merged or list(predictions)
            return merged

        guider, conds, options = self._drawer(max(stages), model_options)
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

    def _drawer(self, stage: int, options: Options) -> tuple[Any, dict[str, Any], Options]:
        """Who draws a stage: the guider, its conditionings and its options."""
        second = self.request.second
        if stage < len(self._early):
            return self, self._early[stage], options
        if not second or stage > len(self._early):
            return self, self.conds, options
        # CFG++ samplers add a hook of their own, after the model's.
        added = options.get(_POST_CFG, [])[len(self.model_options.get(_POST_CFG, [])) :]
        unoptimised = {k: v for k, v in options.items() if k == "disable_cfg1_optimization"}
        hooks = [*second.options.get(_POST_CFG, []), *added]
        return (
            second.guider,
            second.guider.conds,
            {**second.options, **unoptimised, _POST_CFG: hooks},
        )

    def _predict(self, stage: int, x: Tensor, sigma: Tensor, guided: bool, options: Options) -> Any:
        guider, conds, options = self._drawer(stage, options)
        if guider is not self._loaded:  # Either model may have pushed the other off the card.
            patcher = guider.model_patcher
            sampler_helpers.prepare_sampling(patcher, x.shape, conds, guider.model_options)
            patcher.pre_run()
            self._loaded = guider
        self.calls += 1
        model, pair = guider.inner_model, [conds["positive"], conds["negative"] if guided else None]
        if custom := options.get(_BATCH_FUNCTION):
            given = {"conds": pair, "input": x, "sigma": sigma, "model": model}
            return custom({**given, "model_options": options})
        return samplers.calc_cond_batch(model, pair, x, sigma, options)


def switching_at(
    share: float, model: Any, first: Any, positive: Any, negative: Any, cfg: float, steps: int
) -> StagedGuider:
    """With one fixed switch, at that share of the steps."""
    guider = StagedGuider(model, [first], positive, negative, cfg)
    guider.switches = [(min(max(round(share * steps), 1), steps - 1),)]
    return guider
