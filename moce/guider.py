"""A guider that picks its conditioning by sigma, so that all stages share one trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from comfy import sampler_helpers, samplers
from torch import Tensor

from .search import Switch
from .warehouse import Warehouse

Options = dict[str, Any]
# Samplers recompute sigmas, and some land a rounding error above the schedule's.
_SLACK = 1 + 1e-5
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
        # One switch for each row of the batch, or one for them all.
        self.switches: Sequence[Switch] = [(0,) * len(early)]
        self.warehouse: Warehouse | None = None
        self.second: SecondModel | None = None
        self.halts_at_switch = False
        # As a search's candidate, no switch means plain sampling: by this model, not the second.
        self.zero_is_plain = False
        # Predictions that samplers asked for, and those that the model really made.
        self.requests = self.calls = 0

    def sample(
        self, noise: Any, latent: Any, sampler: Any, sigmas: Tensor, *a: Any, **k: Any
    ) -> Any:
        edges = [torch.inf, *(_SLACK * sigmas[1:-1]).tolist(), -torch.inf]
        self.edges = [[edges[min(step, len(edges) - 1)] for step in s] for s in self.switches]
        self.loaded = self
        return super().sample(noise, latent, sampler, sigmas, *a, **k)

    def predict_noise(
        self, x: Tensor, timestep: Tensor, model_options: Options, seed: Any = None
    ) -> Any:
        sigma = float(timestep.max())
        # The plain stage comes after the last, whose conditioning it shares.
        stage_of_row = [
            sum(sigma <= edge for edge in edges) + (self.zero_is_plain and not any(switch))
            for edges, switch in zip(self.edges, self.switches, strict=True)
        ]
        if self.halts_at_switch and min(stage_of_row) >= len(self.stages) - 1:
            self.halts_at_switch = False
            raise SwitchReached(x, timestep[:1])
        self.requests += 1
        stage_of_row *= len(x) // len(stage_of_row)

        def predict_rows(request: Options) -> list[Tensor]:
            guided = request["conds"][1] is not None
            merged: list[Tensor] = []
            for stage in sorted(set(stage_of_row)):
                rows = [row for row, own in enumerate(stage_of_row) if own == stage]
                predict = partial(self._predict, stage, x, timestep, guided, model_options)
                if self.warehouse and stage < len(self.stages) - 1:
                    predictions = self.warehouse.fetch((stage, sigma), x, rows, predict)
                else:
                    predictions = predict()
                for whole, part in zip(merged, predictions, strict=False):
                    whole[rows] = part[rows]
                merged = merged or list(predictions)
            return merged

        guider, conds, options = self._cast(max(stage_of_row), model_options)
        options = {**options, _BATCH_FUNCTION: predict_rows}
        return samplers.sampling_function(
            guider.inner_model, x, timestep, conds[1], conds[0], self.cfg, options, seed
        )

    def _cast(self, stage: int, options: Options) -> tuple[Any, list[Any], Options]:
        """Who draws a stage: the guider, its two conditionings and its options."""
        guider = self
        if self.second and stage == len(self.stages) - 1:
            guider, own = self.second.guider, self.second.options
            # CFG++ samplers add a hook of their own, after the model's.
            added = options.get(_POST_CFG, [])[len(self.model_options.get(_POST_CFG, [])) :]
            unoptimised = {k: v for k, v in options.items() if k == "disable_cfg1_optimization"}
            options = {**own, **unoptimised, _POST_CFG: [*own.get(_POST_CFG, []), *added]}
        return (
            guider,
            [guider.conds[self.stages[: stage + 1][-1]], guider.conds["negative"]],
            options,
        )

    def _predict(self, stage: int, x: Tensor, sigma: Tensor, guided: bool, options: Options) -> Any:
        guider, conds, options = self._cast(stage, options)
        if guider is not self.loaded:  # Either model may have pushed the other off the card.
            patcher = guider.model_patcher
            sampler_helpers.prepare_sampling(patcher, x.shape, guider.conds, guider.model_options)
            patcher.pre_run()
            self.loaded = guider
        self.calls += 1
        model, conds = guider.inner_model, [conds[0], conds[1] if guided else None]
        if custom := options.get(_BATCH_FUNCTION):
            request = {"conds": conds, "input": x, "sigma": sigma, "model": model}
            return custom({**request, "model_options": options})
        return samplers.calc_cond_batch(model, conds, x, sigma, options)


def can_replay(model: Any) -> bool:
    """Self-attention guidance reads what the forward pass left behind, so that pass must run."""
    options = model.model_options
    return not (options.get(_POST_CFG) and options["transformer_options"].get("patches_replace"))
