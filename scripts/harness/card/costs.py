"""Counts the work of one mend at the networks themselves, on a picture whose things are flat colours."""

import json
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor, nn

SIDE = 512
_COLOURS = {
    "bench": (0, 0.6, 0),
    "bicycle": (0.9, 0, 0),
    "duck": (1, 0.9, 0),
    "fountain": (0.3, 0.3, 0.3),
}
_CORNERS = {"bench": (30, 60), "bicycle": (170, 60), "fountain": (400, 300)}
# What a judge that follows its briefing writes for the template's prompt.
_SCENE = {
    "things": [
        {"quote": "green bench", "one": "bench", "colour": "green"},
        {"quote": "red bicycle", "one": "bicycle", "colour": "red"},
        {"quote": "three yellow ducks", "one": "duck", "count": 3, "colour": "yellow"},
        {"quote": "stone fountain", "one": "fountain", "material": "stone"},
    ],
    "relations": [["beside", "duck", "next to", "fountain"]],
}
# And for the benchmark's prompt of a hundred words.
_LONG_SCENE = {
    "things": [
        {
            "quote": "weathered green bench",
            "one": "bench",
            "colour": "green",
            "looks": ["weathered"],
        },
        {"quote": "vintage red bicycle", "one": "bicycle", "colour": "red", "looks": ["vintage"]},
        {"quote": "three fluffy yellow ducks", "one": "duck", "count": 3, "colour": "yellow"},
        {"quote": "mossy stone fountain", "one": "fountain", "material": "stone"},
    ],
    "relations": [["beside", "duck", "next to", "fountain"]],
    "style": ["editorial photograph", "35mm film", "shallow depth of field", "fine grain"],
}
costs = Counter[str]()


def park(ducks: int, lacks: str = "", miscoloured: str = "") -> Tensor:
    """Returns a picture that no run has seen, of the template's prompt with that many ducks."""
    picture = (
        torch.tensor([0.55, 0.7, 0.85]).repeat(1, SIDE, SIDE, 1)
        + torch.rand(1, SIDE, SIDE, 1) / 100
    )
    things = [(name, *corner, 90) for name, corner in _CORNERS.items() if name != lacks]
    for name, left, top, side in [
        *things,
        *(("duck", 340 - 78 * n, 330, 44) for n in range(ducks)),
    ]:
        picture[0, top : top + side, left : left + side] = torch.tensor(_COLOURS[name]) * (
            0.9 if name == miscoloured else 1
        )
    return picture


def _parts(pixels: Any, text: str) -> list[Any]:
    """Returns a mask for each thing of the kind that the text names."""
    colour = next((colour for name, colour in _COLOURS.items() if name in text), (1, 0, 1))
    labels, count = ndimage.label(np.abs(pixels - colour).max(-1) < 0.15)
    return [part for label in range(count) if (part := labels == label + 1).sum() > 200]


def _count_calls(module: nn.Module, name: str) -> Any:
    return module.register_forward_hook(lambda *_: costs.update([name]))


@dataclass
class CountedJudge:
    """The real judge, if there is one, does its work, and the picture's colours give the answer."""

    real: Any
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    concurrency = 1

    def look(self, *asked: Any) -> Any:
        raise NotImplementedError("It is asked by `answer`.")

    def __post_init__(self) -> None:
        self.is_metered = not self.real

    def reply(self, conversation: Sequence[Any], job: Any) -> str:
        scene = _LONG_SCENE if "weathered" in conversation[-1].text else _SCENE
        is_for_scene = "things" in conversation[-1].form["properties"]
        scene = scene if is_for_scene else {"staged": True, "stand_in": ""}
        text = json.dumps(scene, separators=(",", ":"))
        costs["requests"] += 1
        if self.real:  # With its token that ends the reply.
            costs["tokens_written"] += len(self.real._logits.tokenizer.encode(text)) + 1
        return text

    def answer(
        self, image: Image.Image, questions: Sequence[Any], job: Any
    ) -> list[dict[str, float]]:
        costs["requests"] += 1
        if self.real:
            network, is_whole = self.real._logits.network, min(image.size) >= SIDE

            def count_image(module: nn.Module, inputs: Any, output: Any) -> None:
                # A patch is 16 px. The judge's own check of the host shows it only a corner.
                costs["whole_images"] += is_whole and len(inputs[0]) * 16**2 >= SIDE**2

            with (
                _count_calls(network.model, "judge_passes"),
                network.visual.register_forward_hook(count_image),
            ):
                self.real.answer(image, questions, job)
        return [_said(np.asarray(image) / 255, question) for question in questions]


def _said(pixels: Any, question: Any) -> dict[str, float]:
    parts = _parts(pixels, question.text)
    if question.form == "number":
        return {str(len(parts)): 1.0}
    is_so = len(parts) == 3 if "exactly three" in question.text else bool(parts)
    if parts and "green?" in question.text:
        is_so = pixels[parts[0]][:, 1].mean() > 0.57
    return {"yes": 0.98, "no": 0.02} if is_so else {"yes": 0.02, "no": 0.98}


class _Backbone(nn.Module):
    def trunk(self, pixels: Tensor) -> Tensor:
        costs["locator_images"] += 1
        return pixels

    def forward(self, pixels: Tensor, cached_trunk: Tensor | None = None) -> Tensor:
        return self.trunk(pixels) if cached_trunk is None else cached_trunk


class _Detect:
    """Stands for SAM3 Detect, and calls its backbone as that does."""

    backbone = _Backbone()

    def execute(self, model: Any, image: Tensor, conditioning: str = "", **prompt: Any) -> Any:
        self.backbone(image)
        parts = _parts(image[0].numpy(), conditioning)
        places = (ndimage.find_objects(part.astype(int))[0] for part in parts)
        boxes = [
            {"x": x.start, "y": y.start, "width": x.stop - x.start, "height": y.stop - y.start}
            for y, x in places
        ]
        # A click lands on the ground, which fills the frame.
        masks = torch.from_numpy(np.array(parts)) if conditioning else torch.ones(image.shape[:3])
        return SimpleNamespace(args=(masks, [boxes]))


def sam3_parts() -> tuple[Any, Any, Any]:
    """Returns what the pack's own SAM 3 locator takes: the host's node, the model and the CLIP."""
    network: Any = nn.Module()
    network.detector = SimpleNamespace(backbone={"vision_backbone": _Detect.backbone})
    clip = SimpleNamespace(tokenize=str, encode_from_tokens_scheduled=str)
    return _Detect(), SimpleNamespace(model=SimpleNamespace(diffusion_model=network)), clip


def counting_texts(clip: Any) -> Any:
    """Returns the CLIP, whose encoder now counts its texts."""
    if not vars(encoder := clip.cond_stage_model).get("is_counted"):
        encode, encoder.is_counted = encoder.encode_token_weights, True
        encoder.encode_token_weights = lambda tokens: (
            costs.update(["texts_encoded"]) or encode(tokens)
        )
    return clip


@dataclass
class ParkVae:
    """Decodes anything as the park, which lacks its bicycle the first few times."""

    failures: int

    def decode(self, latents: Tensor) -> Tensor:
        self.failures -= 1
        return torch.cat([park(3, lacks="bicycle" * (self.failures >= 0)) for _ in latents])


class CountedEditor:
    """The real model does its work, and the draft comes back, as a model that obeys would give it."""

    def __init__(self, real: Any) -> None:
        self.real, self.settings = real, real.settings.overridden(resolution=128)
        self.kind, self.prefetch_texts, self.can_draw = real.kind, real.prefetch_texts, True
        counting_texts(real.clip)

    def paint(self, image: Tensor, mask: Tensor, description: str, *more: Any) -> Tensor:
        self.real.paint(image, mask, description, *more)
        return _obeyed(image, mask, description)

    def edit_masked(
        self, image: Tensor, mask: Tensor, reference: Tensor, order: str, *more: Any
    ) -> Tensor:
        self.real.edit_masked(image, mask, reference, order, *more)
        return _obeyed(image, mask, order)


def _obeyed(image: Tensor, mask: Tensor, words: str) -> Tensor:
    costs["paintings"] += 1
    colour = next((c for name, c in _COLOURS.items() if name in words and name != "duck"), None)
    return (
        image * 0.99
        if colour is None
        else image.where(mask[..., None] < 1, image.new_tensor(colour))
    )
