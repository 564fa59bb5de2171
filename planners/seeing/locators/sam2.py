"""SAM 2, which outlines what a detector has boxed, under ComfyUI's memory manager."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from ....common.cache import LRUCache, fingerprint
from ....common.job import Job
from ....common.residency import Resident, auxiliary_devices
from .detectors import Detector

HUB_OUTLINERS = (
    "facebook/sam2.1-hiera-small",
    "facebook/sam2.1-hiera-tiny",
    "facebook/sam2.1-hiera-large",
)
# Each picture's encoding takes 16 MB.
_MAX_CACHED_ENCODINGS = 16
# A mask that scores within this of the best is as good a reading of a click.
_SCORE_MARGIN = 0.15
_MAX_THING_FRAME_SHARE = 0.4


def _load(source: str) -> tuple[Any, Any]:
    import transformers

    if not hasattr(transformers, "Sam2Model"):
        raise RuntimeError(
            f"SAM 2 needs transformers 4.56 or newer, and this is {transformers.__version__}. "
            "Update it, or set outlines to none."
        )
    model_type = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
    if not model_type.startswith("sam2"):
        raise ValueError(
            f"This is a '{model_type}' model, which can't outline things. Choose a SAM 2 model for "
            f"outlines, such as {HUB_OUTLINERS[0]}."
        )
    processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    return transformers.Sam2Model.from_pretrained(source).float(), processor


class Sam2:
    def __init__(self, source: str) -> None:
        self.source = source
        self.model, self.processor = _load(source)
        self.resident = Resident([self.model], *auxiliary_devices())
        self._encodings: LRUCache[list[Tensor]] = LRUCache(_MAX_CACHED_ENCODINGS)

    def __repr__(self) -> str:
        return f"Sam2({self.source!r})"

    def _embeddings(self, image: Image.Image) -> list[Tensor]:
        """Returns the image's feature maps on the model's device, encoding it only once."""
        if (levels := self._encodings.get(key := fingerprint(image))) is None:
            pixels = self.processor(images=image, return_tensors="pt")["pixel_values"]
            levels = self.model.get_image_embeddings(pixels.to(self.resident.device))
            self._encodings.put(key, levels := [level.cpu() for level in levels])
        return [level.to(self.resident.device) for level in levels]

    def outline(
        self, image: Image.Image, boxes: Sequence[Sequence[float]], job: Job
    ) -> list[Tensor]:
        job.stop_if_cancelled()
        self.resident.load()
        embeddings, masks = self._embeddings(image), []
        for box in boxes:  # One at a time, since each takes a copy of the encoding.
            job.stop_if_cancelled()
            corners = torch.tensor([[box]]) * self.model.config.prompt_encoder_config.image_size
            logits = self.model(
                image_embeddings=embeddings,
                input_boxes=corners.float().to(self.resident.device),
                multimask_output=False,
            ).pred_masks[0]
            enlarged = functional.interpolate(logits.cpu(), image.size[::-1], mode="bilinear")
            masks.append(enlarged[0, 0] > 0)
        return masks

    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Job) -> Tensor:
        """Returns the largest confident mask, since a click may mean a part or the whole."""
        job.stop_if_cancelled()
        self.resident.load()
        size, device = self.model.config.prompt_encoder_config.image_size, self.resident.device
        outputs = self.model(
            image_embeddings=self._embeddings(image),
            input_points=(torch.tensor([[[point]]]) * size).float().to(device),
            input_labels=torch.ones(1, 1, 1, dtype=torch.long, device=device),
            multimask_output=True,
        )
        logits = outputs.pred_masks[0].cpu()
        masks = functional.interpolate(logits, image.size[::-1], mode="bilinear")[0] > 0
        scores = outputs.iou_scores.flatten().cpu()
        areas = masks.float().mean((1, 2))
        is_likely = (scores > scores.max() - _SCORE_MARGIN) & (areas < _MAX_THING_FRAME_SHARE)
        return masks[(areas.where(is_likely, 0) if is_likely.any() else scores).argmax()]


@dataclass(frozen=True)
class OutliningDetector:
    """A locator that finds things with a detector and outlines them with SAM 2."""

    detector: Detector
    outliner: Sam2

    @property
    def identity(self) -> str:
        return self.detector.identity

    def locate(
        self, image: Image.Image, subjects: Sequence[str], job: Job
    ) -> Mapping[str, Sequence[Sequence[float]]]:
        return self.detector.locate(image, subjects, job)

    def outline(
        self, image: Image.Image, boxes: Sequence[Sequence[float]], job: Job
    ) -> list[Tensor]:
        return self.outliner.outline(image, boxes, job)

    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Job) -> Tensor:
        return self.outliner.outline_at(image, point, job)
