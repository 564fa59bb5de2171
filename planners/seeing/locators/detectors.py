"""A transformers object detector, under ComfyUI's memory manager."""

import re
import uuid
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor

from ....common.extras import missing_package
from ....common.job import Job
from ....common.pixels.boxes import Box, nms
from ....common.residency import Resident, auxiliary_devices

HUB_DETECTORS = (
    "IDEA-Research/grounding-dino-base",
    "IDEA-Research/grounding-dino-tiny",
    "google/owlv2-base-patch16-ensemble",
    "facebook/detr-resnet-50",
)
# The least score of a box, by architecture, from each one's own examples and from GenEval.
_THRESHOLDS = {"detr": 0.9, "yolos": 0.9, "owlv2": 0.25, "owlvit": 0.12}
_OPEN_THRESHOLD, _CLOSED_THRESHOLD = 0.35, 0.5
# Other words for the very same thing. A man is a person, but not every person is a man.
_COCO_NAMES = {
    "sofa": "couch",
    "television": "tv",
    "bike": "bicycle",
    "motorbike": "motorcycle",
    "plane": "airplane",
    "aeroplane": "airplane",
    "doughnut": "donut",
    "phone": "cell phone",
    "smartphone": "cell phone",
    "fridge": "refrigerator",
    "hydrant": "fire hydrant",
    "mug": "cup",
}
# COCO lists these among its labels and never marked one, so its detectors never find them.
_COCO_LABELS = 91
_NEVER_MARKED = "street sign,hat,shoe,eye glasses,plate,mirror,window,desk,door,blender".split(",")
_MOST_BOXES = 100


def _load(source: str) -> tuple[Any, Any, bool]:
    """The model, its processor, and whether its vocabulary is open."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    is_open = type(config) in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
    if not is_open and type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise ValueError(
            f"This is a '{config.model_type}' model, which can't find objects. Choose a detector, "
            f"such as {HUB_DETECTORS[0]}."
        )
    if is_open:
        loaders = transformers.AutoModelForZeroShotObjectDetection, transformers.AutoProcessor
    else:
        loaders = transformers.AutoModelForObjectDetection, transformers.AutoImageProcessor
    model, processor = (
        loader.from_pretrained(source, trust_remote_code=False) for loader in loaders
    )
    return model, processor, is_open


def _boxes(scores: Tensor, corners: Tensor, threshold: float) -> list[Box]:
    order = scores.argsort(descending=True)[:_MOST_BOXES]
    return nms(
        Box(*corners[index].tolist()).clipped() for index in order if scores[index] > threshold
    )


class Detector:
    """In float32, whatever the card: these are small, and several overflow in half precision."""

    def __init__(self, source: str) -> None:
        try:
            self.model, self.processor, self.is_open = _load(source)
        except ImportError as error:
            named = re.search(r"requires the (\w+) library", str(error))
            package = named[1].lower() if named else error.name or "timm"
            raise missing_package(package, "This detector") from None
        self.source, self.identity = source, uuid.uuid4().hex
        self.resident = Resident([self.model.float()], *auxiliary_devices())
        usual = _OPEN_THRESHOLD if self.is_open else _CLOSED_THRESHOLD
        self.threshold = _THRESHOLDS.get(self.model.config.model_type, usual)

    def __repr__(self) -> str:
        return f"Detector({self.source!r})"

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        job.stop_if_cancelled()
        self.resident.load()
        if not self.is_open:
            return self._by_class(image, subjects)
        if self.model.config.model_type.startswith("owl"):
            return self._by_queries(image, subjects) if subjects else {}
        return {subject: self._by_phrase(image, subject, job) for subject in subjects}

    def _run(self, image: Image.Image, **text: Any) -> Any:
        inputs = self.processor(images=image, return_tensors="pt", **text)
        return self.model(**inputs.to(self.resident.device))

    def _corners(self, outputs: Any) -> Tensor:
        middles, sizes = outputs.pred_boxes[0].float().cpu().split(2, -1)
        return torch.cat([middles - sizes / 2, middles + sizes / 2], -1)

    def _by_class(self, image: Image.Image, subjects: Sequence[str]) -> dict[str, list[Box]]:
        """Every class that it sees, whether or not it was asked for."""
        (seen,) = self.processor.post_process_object_detection(
            self._run(image), threshold=self.threshold
        )
        classes = {name.lower(): label for label, name in self.model.config.id2label.items()}
        if len(self.model.config.id2label) == _COCO_LABELS:
            classes = {name: classes[name] for name in classes if name not in _NEVER_MARKED}
        scores, labels, corners = (seen[part].cpu() for part in ("scores", "labels", "boxes"))
        found = {
            name: _boxes(scores * (labels == label), corners, 0) for name, label in classes.items()
        }
        names = {
            subject: subject if subject in found else _COCO_NAMES.get(subject)
            for subject in subjects
        }
        others = {
            name: boxes for name, boxes in found.items() if boxes and name not in names.values()
        }
        return others | {subject: found[name] for subject, name in names.items() if name in found}

    def _by_queries(self, image: Image.Image, subjects: Sequence[str]) -> dict[str, list[Box]]:
        # OWLv2 would pad it to a square itself, and give boxes in that square.
        side = max(image.size)
        square = ImageOps.pad(image, (side, side), color="grey", centering=(0, 0))
        queries = [f"a photo of a {subject}" for subject in subjects]
        outputs = self._run(square, text=[queries], truncation=True)
        corners = self._corners(outputs) * side / torch.tensor([*image.size, *image.size])
        scores, best = outputs.logits[0].float().sigmoid().cpu().max(-1)
        return {
            subject: _boxes(scores.where(best == n, 0), corners, self.threshold)
            for n, subject in enumerate(subjects)
        }

    def _by_phrase(self, image: Image.Image, subject: str, job: Job) -> list[Box]:
        """One subject a pass: given several, Grounding DINO runs their labels together."""
        job.stop_if_cancelled()
        outputs = self._run(image, text=f"{subject}.")
        return _boxes(
            outputs.logits[0].float().sigmoid().amax(-1).cpu(),
            self._corners(outputs),
            self.threshold,
        )
