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
from ....common.pixels.boxes import FRAME, Box, nms
from ....common.pixels.pictures import to_tensor
from ...checks.claims import MAX_COUNT


def _with_presence(network: object, given: object, found: dict[str, Any]) -> dict[str, Any]:
    """A box's score assumes that the thing is in the picture. Only newer hosts ask whether it is."""
    if (presence := found.get("presence")) is None:
        return found
    chances = found["scores"].float().sigmoid() * presence.float().sigmoid().view(-1, 1)
    # A host that does ask must not count it twice.
    return found | {"scores": chances.logit(), "presence": torch.full_like(presence, torch.inf)}


@dataclass(frozen=True, repr=False)
class Sam3Locator:
    # The host's node class.
    detect: Any
    model: Any
    clip: Any
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    _encoded: dict[str, Any] = field(default_factory=dict)
    # At up to 1 MB each.
    _masks: LRUCache[Tensor] = field(default_factory=lambda: LRUCache(256))

    def _conditioning(self, subject: str) -> Any:
        if subject not in self._encoded:
            # Without a number after its colon it finds only one, and a comma starts another subject.
            prompt = f"{re.sub('[,:]', ' ', subject)}:{MAX_COUNT + 1}"
            self._encoded[subject] = self.clip.encode_from_tokens_scheduled(
                self.clip.tokenize(prompt)
            )
        return self._encoded[subject]

    def _detect(self, image: Image.Image, text: Any, job: Job) -> list[Box]:
        job.stop_if_cancelled()
        with self.model.model.diffusion_model.register_forward_hook(_with_presence):
            masks, (records,) = self.detect.execute(
                self.model, to_tensor(image), text, refine_iterations=0, individual_masks=True
            ).args
        corners = (Box(0, 0, r["width"], r["height"]).shifted(r["x"], r["y"]) for r in records)
        boxes = [box.transformed(Box(0, 0, *image.size), FRAME).clipped() for box in corners]
        picture = fingerprint(image)
        for box, mask in zip(boxes, masks, strict=True):
            self._masks.put((picture, box), mask.cpu() > 0.5)
        return nms(boxes)

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        texts = {subject: self._conditioning(subject) for subject in subjects}
        return {subject: self._detect(image, text, job) for subject, text in texts.items()}

    def _segment(self, image: Image.Image, box: Box, job: Job) -> Tensor:
        job.stop_if_cancelled()
        own = box.transformed(FRAME, Box(0, 0, *image.size))
        record = {"x": own.left, "y": own.top, "width": own.width, "height": own.height}
        masks, _ = self.detect.execute(
            self.model, to_tensor(image), bboxes=[record], refine_iterations=0
        ).args
        return torch.as_tensor(masks[0])

    def outline(
        self, image: Image.Image, boxes: Sequence[Sequence[float]], job: Job
    ) -> list[Tensor]:
        """What it found itself came with its outline, and costs nothing more."""
        picture = fingerprint(image)
        known = [(box, self._masks.get((picture, box))) for box in map(Box._make, boxes)]
        return [self._segment(image, box, job) if mask is None else mask for box, mask in known]

    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Job) -> Tensor:
        job.stop_if_cancelled()
        x, y = point
        clicks = json.dumps([{"x": x * image.width, "y": y * image.height}])
        masks, _ = self.detect.execute(
            self.model, to_tensor(image), positive_coords=clicks, refine_iterations=0
        ).args
        return torch.as_tensor(masks[0])
