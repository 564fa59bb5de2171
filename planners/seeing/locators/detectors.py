"""A transformers object detector, under ComfyUI's memory manager."""

import re
import uuid
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor

from ....common.cache import LRUCache, fingerprint
from ....common.extras import missing_package
from ....common.job import Job
from ....common.pixels.boxes import Box
from ....common.residency import Resident, auxiliary_devices
from ..locator import nms

HUB_DETECTORS = (
    "IDEA-Research/grounding-dino-base",
    "IDEA-Research/grounding-dino-tiny",
    "google/owlv2-base-patch16-ensemble",
    "facebook/detr-resnet-50",
)
# The minimum score of a box, by architecture, from each one's own examples and from GenEval.
_THRESHOLDS = {"detr": 0.9, "yolos": 0.9, "owlv2": 0.25, "owlvit": 0.12}
_OPEN_VOCABULARY_THRESHOLD = 0.35
_CLOSED_VOCABULARY_THRESHOLD = 0.5
# Other words for the very same thing. A man is a person, but not every person is a man.
_COCO_SYNONYMS = {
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
_COCO_LABEL_COUNT = 91
# COCO lists these among its labels but never annotated one, so its detectors never find them.
_NEVER_ANNOTATED = "street sign,hat,shoe,eye glasses,plate,mirror,window,desk,door,blender".split(
    ","
)
_MAX_BOXES = 100


def _load(source: str) -> tuple[Any, Any, bool]:
    """Returns the model, its processor, and whether its vocabulary is open."""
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


def _best_boxes(scores: Tensor, corners: Tensor, threshold: float) -> list[Box]:
    """Returns the boxes that score over the threshold, best first, after NMS."""
    order = scores.argsort(descending=True)[:_MAX_BOXES]
    return nms(
        Box(*corners[index].tolist()).clipped() for index in order if scores[index] > threshold
    )


class Detector:
    """A locator that runs a transformers detector.

    It runs in float32 on any GPU: these models are small, and several overflow in half precision.
    """

    def __init__(self, source: str) -> None:
        try:
            self.model, self.processor, self.is_open = _load(source)
        except ImportError as error:
            match = re.search(r"requires the (\w+) library", str(error))
            package = match[1].lower() if match else error.name or "timm"
            raise missing_package(package, "This detector") from None
        self.source, self.identity = source, uuid.uuid4().hex
        self.resident = Resident([self.model.float()], *auxiliary_devices())
        default_threshold = (
            _OPEN_VOCABULARY_THRESHOLD if self.is_open else _CLOSED_VOCABULARY_THRESHOLD
        )
        self.threshold = _THRESHOLDS.get(self.model.config.model_type, default_threshold)
        # A closed vocabulary is searched whole, so one pass serves any later names.
        self._detections: LRUCache[dict[str, Tensor]] = LRUCache(4)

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
        """Returns the model's raw outputs for the image, and for any text."""
        inputs = self.processor(images=image, return_tensors="pt", **text)
        return self.model(**inputs.to(self.resident.device))

    def _corners(self, outputs: Any) -> Tensor:
        """Returns the predicted boxes as rows of left, top, right, bottom."""
        middles, sizes = outputs.pred_boxes[0].float().cpu().split(2, -1)
        return torch.cat([middles - sizes / 2, middles + sizes / 2], -1)

    def _by_class(self, image: Image.Image, subjects: Sequence[str]) -> dict[str, list[Box]]:
        """Returns a closed-vocabulary model's boxes: the subjects', and any other class it sees."""
        if not (detections := self._detections.get(key := fingerprint(image))):
            outputs = self._run(image)
            (detections,) = self.processor.post_process_object_detection(
                outputs, threshold=self.threshold
            )
            self._detections.put(key, detections)
        classes = {name.lower(): label for label, name in self.model.config.id2label.items()}
        if len(self.model.config.id2label) == _COCO_LABEL_COUNT:
            classes = {name: classes[name] for name in classes if name not in _NEVER_ANNOTATED}
        scores, labels, corners = (detections[part].cpu() for part in ("scores", "labels", "boxes"))
        boxes_by_class = {
            name: _best_boxes(scores * (labels == label), corners, 0)
            for name, label in classes.items()
        }
        class_of_subject = {
            subject: subject if subject in boxes_by_class else _COCO_SYNONYMS.get(subject)
            for subject in subjects
        }
        others = {
            name: boxes
            for name, boxes in boxes_by_class.items()
            if boxes and name not in class_of_subject.values()
        }
        return others | {
            subject: boxes_by_class[name]
            for subject, name in class_of_subject.items()
            if name in boxes_by_class
        }

    def _by_queries(self, image: Image.Image, subjects: Sequence[str]) -> dict[str, list[Box]]:
        """Returns an OWL model's boxes for all the subjects, from one pass."""
        # OWLv2 would pad it to a square itself, and give boxes in that square.
        side = max(image.size)
        square = ImageOps.pad(image, (side, side), color="grey", centering=(0, 0))
        queries = [f"a photo of a {subject}" for subject in subjects]
        outputs = self._run(square, text=[queries], truncation=True)
        corners = self._corners(outputs) * side / torch.tensor([*image.size, *image.size])
        scores, best_query = outputs.logits[0].float().sigmoid().cpu().max(-1)
        return {
            subject: _best_boxes(scores.where(best_query == index, 0), corners, self.threshold)
            for index, subject in enumerate(subjects)
        }

    def _by_phrase(self, image: Image.Image, subject: str, job: Job) -> list[Box]:
        """Returns one subject's boxes: given several, Grounding DINO runs their labels together."""
        job.stop_if_cancelled()
        outputs = self._run(image, text=f"{subject}.")
        scores = outputs.logits[0].float().sigmoid().amax(-1).cpu()
        return _best_boxes(scores, self._corners(outputs), self.threshold)
