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


def _centred(pixels: Tensor, picture_mean: float) -> Tensor:
    """Returns the pixels from -1 to 1, as SAM 3 was trained. Some hosts pass them from 0 to 1."""
    mean = float(pixels.float().mean())
    is_centred = abs(mean - (2 * picture_mean - 1)) < abs(mean - picture_mean)
    return pixels if is_centred else 2 * pixels - 1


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
    # The trunk is most of the work, and is the same for every name, box and point in a picture.
    _trunks: LRUCache[Tensor] = field(default_factory=lambda: LRUCache(2))

    def _conditioning(self, subject: str) -> Any:
        """Returns the subject's text conditioning, encoding it only once."""
        if subject not in self._conditionings:
            # SAM 3 finds only one unless a colon and a number follow. A comma starts a new subject.
            prompt = f"{re.sub('[,:]', ' ', subject)}:{MAX_COUNT + 1}"
            self._conditionings[subject] = self.clip.encode_from_tokens_scheduled(
                self.clip.tokenize(prompt)
            )
        return self._conditionings[subject]

    def _run(self, image: Image.Image, job: Job, **prompt: Any) -> tuple[Any, ...]:
        """Returns the outputs of the host's node, with the network fed and scored as its makers do."""
        job.stop_if_cancelled()
        network, pixels = self.model.model.diffusion_model, to_tensor(image)

        def with_trunk(backbone: Any, args: Any, options: dict[str, Any]) -> tuple[Any, Any]:
            centred = _centred(args[0], float(pixels.mean()))
            trunk = self._trunks.get_or_make(fingerprint(image), lambda: backbone.trunk(centred))
            return args, options | {"cached_trunk": trunk.to(args[0])}

        backbone = network.detector.backbone["vision_backbone"]
        with (
            backbone.register_forward_pre_hook(with_trunk, with_kwargs=True),
            network.register_forward_hook(_with_presence),
        ):
            return tuple(
                self.detect.execute(self.model, pixels, refine_iterations=0, **prompt).args
            )

    def _detect(self, image: Image.Image, conditioning: Any, job: Job) -> list[Box]:
        """Returns one subject's boxes, and caches their masks for `outline`."""
        masks, (records,) = self._run(image, job, conditioning=conditioning, individual_masks=True)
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
        pixel_box = box.transformed(FRAME, Box(0, 0, *image.size))
        record = {
            "x": pixel_box.left,
            "y": pixel_box.top,
            "width": pixel_box.width,
            "height": pixel_box.height,
        }
        masks, _ = self._run(image, job, bboxes=[record])
        return torch.as_tensor(masks[0])

    def outline(
        self, image: Image.Image, boxes: Sequence[Sequence[float]], job: Job
    ) -> list[Tensor]:
        """Returns a mask for each box. Those that it found itself are cached, and cost nothing."""
        image_key = fingerprint(image)
        cached = [(box, self._masks.get((image_key, box))) for box in map(Box._make, boxes)]
        return [self._segment(image, box, job) if mask is None else mask for box, mask in cached]

    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Job) -> Tensor:
        x, y = point
        clicks = json.dumps([{"x": x * image.width, "y": y * image.height}])
        masks, _ = self._run(image, job, positive_coords=clicks)
        return torch.as_tensor(masks[0])
