"""Early stages' predictions, kept so that later probes replay them (MoCE, figure 2)."""

import hashlib
from collections.abc import Callable, Hashable

import torch
from torch import Tensor


class Warehouse:
    """Holds predictions before guidance, by their exact input, so that any sampler can replay."""

    def __init__(self, keeps_last_stage: bool = False) -> None:
        # The last stage is worth storing when a sketch is the start of its finished picture.
        self.keeps_last_stage = keeps_last_stage
        self.predictions_by_input: dict[Hashable, list[Tensor]] = {}

    def fetch(
        self, stage_key: Hashable, x: Tensor, rows: list[int], predict: Callable[[], list[Tensor]]
    ) -> list[Tensor]:
        """Returns what `predict` would for `x`, replayed if possible. Only `rows` are valid."""
        inputs = x.float().cpu().contiguous().numpy()
        keys = {row: (stage_key, row, hashlib.sha256(inputs[row].data).digest()) for row in rows}
        if any(key not in self.predictions_by_input for key in keys.values()):
            predictions = predict()
            for row, key in keys.items():
                self.predictions_by_input[key] = [
                    prediction[row].to("cpu", copy=True) for prediction in predictions
                ]
            return predictions
        replayed = [torch.zeros_like(x) for _ in self.predictions_by_input[keys[rows[0]]]]
        for row, key in keys.items():
            for prediction, stored in zip(replayed, self.predictions_by_input[key], strict=True):
                prediction[row] = stored
        return replayed
