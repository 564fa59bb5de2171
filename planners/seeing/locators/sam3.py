"""SAM 3, through the host's own SAM3 Detect."""

import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ....common.cache import LRUCache, fingerprint
from ....common.job import Job
from ....common.pixels.boxes import FRAME, Box
from ....common.pixels.pictures import to_tensor
from ...checks.claims import MAX_COUNT
from ..locator import nms


def _with_presence(network: object, inputs: object, outputs: dict[str, Any]) -> dict[str, Any]:
    """Returns the network's outputs with the presence probability multiplied into each score.

    This is a forward hook. A box's score assumes that the thing is in the picture, and only newer
    hosts ask whether it is.
    """
    if (presence := outputs.get("presence")) is None:
        return outputs
    probabilities = outputs["scores"].float().sigmoid() * presence.float().sigmoid().view(-1, 1)
    # A host that does ask must not count it twice.
    return outputs | {
        "scores": probabilities.logit(),
        "presence": torch.full_like(presence, torch.inf),
    }


@dataclass(frozen=True, repr=False)
class Sam3Locator:
    # The host's node class.
    detect: Any
    model: Any
    clip: Any
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    _conditionings: dict[str, Any] = field(default_factory=dict)
    # The masks that came with its boxes, at up to 1 MB each.
    _masks: LRUCache[Tensor] = field(default_factory=lambda: LRUCache(256))

    def _conditioning(self, subject: str) -> Any:
        """Returns the subject's text conditioning, encoding it only once."""
        if subject not in self._conditionings:
            # SAM 3 finds only one unless a colon and a number follow. A comma starts a new subject.
            prompt = f"{re.sub('[,:]', ' ', subject)}:{MAX_COUNT + 1}"
            self._conditionings[subject] = self.clip.encode_from_tokens_scheduled(
                self.clip.tokenize(prompt)
            )
        return self._conditionings[subject]

    def _detect(self, image: Image.Image, conditioning: Any, job: Job) -> list[Box]:
        """Returns one subject's boxes, and caches their masks for `outline`."""
        job.stop_if_cancelled()
        with self.model.model.diffusion_model.register_forward_hook(_with_presence):
            masks, (records,) = self.detect.execute(
                self.model,
                to_tensor(image),
                conditioning,
                refine_iterations=0,
                individual_masks=True,
            ).args
        pixel_boxes = (
            Box(0, 0, record["width"], record["height"]).shifted(record["x"], record["y"])
            for record in records
        )
        boxes = [box.transformed(Box(0, 0, *image.size), FRAME).clipped() for box in pixel_boxes]
        image_key = fingerprint(image)
        for box, mask in zip(boxes, masks, strict=True):
            self._masks.put((image_key, box), mask.cpu() > 0.5)
        return nms(boxes)

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        conditionings = {subject: self._conditioning(subject) for subject in subjects}
        return {
            subject: self._detect(image, conditioning, job)
            for subject, conditioning in conditionings.items()
        }

    def _segment(self, image: Image.Image, box: Box, job: Job) -> Tensor:
        """Returns the mask of the thing in the box."""
        job.stop_if_cancelled()
        pixel_box = box.transformed(FRAME, Box(0, 0, *image.size))
        record = {
            "x": pixel_box.left,
            "y": pixel_box.top,
            "width": pixel_box.width,
            "height": pixel_box.height,
        }
        masks, _ = self.detect.execute(
            self.model, to_tensor(image), bboxes=[record], refine_iterations=0
        ).args
        return torch.as_tensor(masks[0])

    def outline(
        self, image: Image.Image, boxes: Sequence[Sequence[float]], job: Job
    ) -> list[Tensor]:
        """Returns a mask for each box. Those that it found itself are cached, and cost nothing."""
        image_key = fingerprint(image)
        cached = [(box, self._masks.get((image_key, box))) for box in map(Box._make, boxes)]
        return [self._segment(image, box, job) if mask is None else mask for box, mask in cached]

    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Job) -> Tensor:
        job.stop_if_cancelled()
        x, y = point
        clicks = json.dumps([{"x": x * image.width, "y": y * image.height}])
        masks, _ = self.detect.execute(
            self.model, to_tensor(image), positive_coords=clicks, refine_iterations=0
        ).args
        return torch.as_tensor(masks[0])
