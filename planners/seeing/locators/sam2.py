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
# Pictures, at 16 MB each.
_MOST_ENCODED = 16
_NEARLY_AS_SURE, _MOST_OF_A_THING = 0.15, 0.4


def _load(source: str) -> tuple[Any, Any]:
    import transformers

    if not hasattr(transformers, "Sam2Model"):
        raise RuntimeError(
            f"SAM 2 needs transformers 4.56 or newer, and this is {transformers.__version__}. "
            "Update it, or set outlines to none."
        )
    kind = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
    if not kind.startswith("sam2"):
        raise ValueError(
            f"This is a '{kind}' model, which can't outline things. Choose a SAM 2 model for "
            f"outlines, such as {HUB_OUTLINERS[0]}."
        )
    processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    return transformers.Sam2Model.from_pretrained(source).float(), processor


class Sam2:
    def __init__(self, source: str) -> None:
        self.source = source
        self.model, self.processor = _load(source)
        self.resident = Resident([self.model], *auxiliary_devices())
        self._encodings: LRUCache[list[Tensor]] = LRUCache(_MOST_ENCODED)

    def __repr__(self) -> str:
        return f"Sam2({self.source!r})"

    def _encoded(self, image: Image.Image) -> list[Tensor]:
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
        encoded, masks = self._encoded(image), []
        for box in boxes:  # One at a time, since each takes a copy of the encoding.
            job.stop_if_cancelled()
            corners = torch.tensor([[box]]) * self.model.config.prompt_encoder_config.image_size
            logits = self.model(
                image_embeddings=encoded,
                input_boxes=corners.float().to(self.resident.device),
                multimask_output=False,
            ).pred_masks[0]
            enlarged = functional.interpolate(logits.cpu(), image.size[::-1], mode="bilinear")
            masks.append(enlarged[0, 0] > 0)
        return masks

    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Job) -> Tensor:
        """A click may mean a part or the whole. Of the readings that it is sure of, the whole."""
        job.stop_if_cancelled()
        self.resident.load()
        size, device = self.model.config.prompt_encoder_config.image_size, self.resident.device
        found = self.model(
            image_embeddings=self._encoded(image),
            input_points=(torch.tensor([[[point]]]) * size).float().to(device),
            input_labels=torch.ones(1, 1, 1, dtype=torch.long, device=device),
            multimask_output=True,
        )
        masks = (
            functional.interpolate(found.pred_masks[0].cpu(), image.size[::-1], mode="bilinear")[0]
            > 0
        )
        scores = found.iou_scores.flatten().cpu()
        areas = masks.float().mean((1, 2))
        is_likely = (scores > scores.max() - _NEARLY_AS_SURE) & (areas < _MOST_OF_A_THING)
        return masks[(areas.where(is_likely, 0) if is_likely.any() else scores).argmax()]


@dataclass(frozen=True)
class OutliningDetector:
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
