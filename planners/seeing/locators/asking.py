"""A locator that asks an MLLM that was trained to give boxes, such as Qwen3-VL or Gemini."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from PIL import Image

from ....common import markup
from ....common.job import Job
from ....common.judge import as_judge
from ....common.mllm import MLLM, Message, UnreadableError, ask, strict_object_schema
from ....common.pixels.boxes import Box
from ... import prompts
from ...english.grammar import noun
from ..locator import nms

_COORDINATE_SCALE = 1000
_MAX_BOXES = 100
# A model boxes best in the form that it was trained on.
_X_FIRST = "bbox_2d", "[left, top, right, bottom]"
_Y_FIRST = "box_2d", "[ymin, xmin, ymax, xmax]"


def _read_box(record: dict[str, Any]) -> Box:
    """Returns the box in one object of a reply, in shares of the image."""
    try:
        if "box 2d" in record:  # Gemini's own form, which has y first.
            top, left, bottom, right = map(float, record["box 2d"])
        else:
            left, top, right, bottom = map(float, record["bbox 2d"])
    except (KeyError, TypeError, ValueError):
        raise UnreadableError("An object has no box of four numbers.") from None
    is_in_shares = 0 < max(right, bottom) <= 1
    if is_in_shares or not (
        0 <= left <= right <= _COORDINATE_SCALE and 0 <= top <= bottom <= _COORDINATE_SCALE
    ):
        raise UnreadableError(
            f"A box is not left, top, right, bottom from 0 to {_COORDINATE_SCALE}."
        )
    return Box(*(edge / _COORDINATE_SCALE for edge in (left, top, right, bottom)))


def _schema(subjects: Sequence[str], box_key: str = _X_FIRST[0]) -> dict[str, Any]:
    box = {box_key: {"type": "array", "items": {"type": "integer"}}}
    thing = strict_object_schema(label={"type": "string", "enum": list(subjects)}, **box)
    return strict_object_schema(objects={"type": "array", "items": thing})


def read_boxes(reply: str, subjects: Sequence[str]) -> dict[str, list[Box]]:
    """Returns the boxes in a model's reply, by subject.

    A box with no area is a model's way of saying none, and a stray label is some other thing.
    """
    boxes_by_label: dict[str, list[Box]] = defaultdict(list)
    records = markup.read_form(reply, _schema(subjects))["objects"]
    if not all(isinstance(record, dict) for record in records):
        raise UnreadableError("It has no JSON list of objects.")
    for record in map(markup.with_normalised_keys, records):
        label = str(record.get("label") or "").strip().lower() or "nothing"
        boxes_by_label[label if label in subjects else noun(label).name].append(_read_box(record))
    if boxes_by_label and boxes_by_label.keys().isdisjoint(subjects):
        raise UnreadableError(
            f"It has the label {min(boxes_by_label)[:40]!r}, which was not asked for."
        )
    return {subject: nms(boxes_by_label[subject][:_MAX_BOXES]) for subject in subjects}


@dataclass(frozen=True)
class AskingLocator:
    mllm: MLLM
    # It counts no better by boxes than it does when asked how many.
    grade = "mllm"

    @property
    def identity(self) -> str:
        judge_identity = as_judge(self.mllm).identity
        return judge_identity and f"boxes from {judge_identity}"

    def is_judge(self, mllm: MLLM) -> bool:
        """Returns whether `mllm` is the same model that this locator asks."""
        if mllm is self.mllm:
            return True
        identity = as_judge(mllm).identity
        return identity != "" and identity == as_judge(self.mllm).identity

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        if not subjects:
            return {}
        box_key, edges = _Y_FIRST if as_judge(self.mllm).boxes_y_first else _X_FIRST
        text = prompts.LOCATE.format(subjects=", ".join(subjects), box=f'"{box_key}": {edges}')
        request = Message("user", text, image, _schema(subjects, box_key))
        return ask(self.mllm.reply, [request], partial(read_boxes, subjects=subjects), job)
