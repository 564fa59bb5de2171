"""An MLLM that was trained to give boxes, such as Qwen3-VL or Gemini."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from PIL import Image

from ....common import markup
from ....common.boxes import Box, distinct
from ....common.job import Job
from ....common.mllm import MLLM, Message, UnreadableError, ask, record_of
from ... import prompts
from ...checks.english import Noun

_SCALE = 1000


def _box(record: dict[str, Any]) -> Box:
    try:
        if "box 2d" in record:  # Gemini's own form, which has y first.
            top, left, bottom, right = map(float, record["box 2d"])
        else:
            left, top, right, bottom = map(float, record["bbox 2d"])
    except (KeyError, TypeError, ValueError):
        raise UnreadableError("An object has no bbox_2d of four numbers.") from None
    if not (0 <= left < right <= _SCALE and 0 <= top < bottom <= _SCALE and max(right, bottom) > 1):
        raise UnreadableError(f"A box is not left, top, right, bottom from 0 to {_SCALE}.")
    return Box(left / _SCALE, top / _SCALE, right / _SCALE, bottom / _SCALE)


def read_boxes(reply: str, subjects: Sequence[str]) -> dict[str, list[Box]]:
    data = markup.find_json(markup.visible(reply))
    items = data.get("objects", [data]) if isinstance(data, dict) else data
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise UnreadableError("It has no JSON list of objects.")
    found: dict[str, list[Box]] = {subject: [] for subject in subjects}
    for record in map(markup.fields, items):
        label = Noun(str(record.get("label") or "").strip() or "nothing").key
        if label not in found:
            raise UnreadableError(f"It has the label {label[:40]!r}, which was not asked for.")
        found[label].append(_box(record))
    return {subject: distinct(boxes[:100]) for subject, boxes in found.items()}


@dataclass(frozen=True)
class AskingLocator:
    mllm: MLLM
    # It counts no better by boxes than it does when asked how many.
    grade = "mllm"

    @property
    def identity(self) -> str:
        own = getattr(self.mllm, "identity", "")
        return own and f"boxes from {own}"

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        if not subjects:
            return {}
        box = {"type": "array", "items": {"type": "integer"}}
        thing = record_of(label={"type": "string", "enum": list(subjects)}, bbox_2d=box)
        form = record_of(objects={"type": "array", "items": thing})
        request = Message("user", prompts.LOCATE.format(subjects=", ".join(subjects)), image, form)
        return ask(self.mllm.reply, [request], partial(read_boxes, subjects=subjects), job)
