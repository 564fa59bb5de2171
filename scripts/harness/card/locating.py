"""A locator that weighs what SAM 3 does, comes to the card as it does, and finds what the story says."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher
from PIL import Image
from torch import Tensor, nn

from .ballast import Scales
from .device import DEVICE
from .script import Story

Box = tuple[float, float, float, float]
_PLACES = {"bench": 0.05, "bicycle": 0.4, "fountain": 0.75}


def _network(scales: Scales, name: str) -> ModelPatcher:
    patcher = ModelPatcher(nn.Module(), DEVICE, torch.device("cpu"))
    scales.weigh_down(patcher, name)
    return patcher


@dataclass
class ScriptedLocator:
    story: Story
    scales: Scales
    identity: str
    _encoded: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.vision, self.text = (
            _network(self.scales, f"sam3_{own}") for own in ("vision", "text")
        )

    def _boxes(self, subject: str) -> list[Box]:
        if subject == "duck":
            return [(n / 7, 0.7, n / 7 + 0.1, 0.8) for n in range(self.story.ducks)]
        left = _PLACES.get(subject, 0.4)
        return [] if subject in self.story.faults else [(left, 0.2, left + 0.2, 0.5)]

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Any) -> dict[str, list[Box]]:
        if not self._encoded.issuperset(subjects):
            model_management.load_model_gpu(self.text)
            self._encoded.update(subjects)
        model_management.load_model_gpu(self.vision)
        return {subject: self._boxes(subject) for subject in subjects}

    def outline(self, image: Image.Image, boxes: Sequence[Box], job: Any) -> list[Tensor]:
        """SAM 3 gave these with the boxes."""
        masks = [torch.zeros(100, 100) for _ in boxes]
        for mask, box in zip(masks, boxes, strict=True):
            left, top, right, bottom = (round(100 * edge) for edge in box)
            mask[top:bottom, left:right] = 1
        return masks
