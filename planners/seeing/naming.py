"""Names a thing that the user has pointed at, since an editor does nothing on a bare verb."""

import re

from ...common.judge import as_judge
from ...common.mllm import MLLM, Question
from ...common.pixels.boxes import Box
from . import witnesses
from .detections import SAME_THING_IOU, Detections

_WHAT = Question("What is the main object in this image? Name it in one or two words.", "words")
_NAME = re.compile(r"(?:an? |the )?([a-z]+(?:[ -][a-z]+){0,2})\.?")
# More of the frame than this is no one thing.
_MAX_FRAME_SHARE = 0.7


def name_of(detections: Detections, mllm: MLLM, box: Box) -> str:
    """Returns the locator's name for the thing in the box, or else the judge's, or else nothing."""
    for name, boxes in detections.everything.items():
        if any(box.iou(other) > SAME_THING_IOU for other in boxes):
            return name
    if box.area > _MAX_FRAME_SHARE or not as_judge(mllm).answers_openly:
        return ""
    crop = box.grown(0.05).crop(detections.image)
    answer = witnesses.ask_one(mllm, crop, _WHAT, detections.job)
    said = _NAME.fullmatch(max(answer, key=answer.__getitem__, default="").strip().lower())
    return said[1] if said and said[1] not in ("yes", "no") else ""
