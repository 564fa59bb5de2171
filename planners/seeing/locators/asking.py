"""An MLLM that was trained to give boxes, such as Qwen3-VL or Gemini."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from PIL import Image

from ....common import markup
from ....common.job import Job
from ....common.judge import as_judge
from ....common.mllm import MLLM, Message, UnreadableError, ask, record_of
from ....common.pixels.boxes import Box, nms
from ... import prompts
from ...english.grammar import noun

_SCALE, _MOST_BOXES = 1000, 100
# A model boxes best in the form that it was trained on.
_X_FIRST = "bbox_2d", "[left, top, right, bottom]"
_Y_FIRST = "box_2d", "[ymin, xmin, ymax, xmax]"


def _box(record: dict[str, Any]) -> Box:
    try:
        if "box 2d" in record:  # Gemini's own form, which has y first.
            top, left, bottom, right = map(float, record["box 2d"])
        else:
            left, top, right, bottom = map(float, record["bbox 2d"])
    except (KeyError, TypeError, ValueError):
        raise UnreadableError("An object has no box of four numbers.") from None
    is_in_shares = 0 < max(right, bottom) <= 1
    if is_in_shares or not (0 <= left <= right <= _SCALE and 0 <= top <= bottom <= _SCALE):
        raise UnreadableError(f"A box is not left, top, right, bottom from 0 to {_SCALE}.")
    return Box(left / _SCALE, top / _SCALE, right / _SCALE, bottom / _SCALE)


def _records(reply: str) -> Iterator[dict[str, Any]]:
    values = markup.every_json(markup.visible(reply))
    for value in values or [None]:
        items = value.get("objects", [value]) if isinstance(value, dict) else value
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise UnreadableError("It has no JSON list of objects.")
        yield from map(markup.fields, items)


def read_boxes(reply: str, subjects: Sequence[str]) -> dict[str, list[Box]]:
    """A box with no area is a model's way of saying none, and a stray label is some other thing."""
    found: dict[str, list[Box]] = defaultdict(list)
    for record in _records(reply):
        label = str(record.get("label") or "").strip().lower() or "nothing"
        found[label if label in subjects else noun(label).name].append(_box(record))
    if found and found.keys().isdisjoint(subjects):
        raise UnreadableError(f"It has the label {min(found)[:40]!r}, which was not asked for.")
    return {subject: nms(found[subject][:_MOST_BOXES]) for subject in subjects}


@dataclass(frozen=True)
class AskingLocator:
    mllm: MLLM
    # It counts no better by boxes than it does when asked how many.
    grade = "mllm"

    @property
    def identity(self) -> str:
        own = as_judge(self.mllm).identity
        return own and f"boxes from {own}"

    def is_judge(self, mllm: MLLM) -> bool:
        return mllm is self.mllm or "" != as_judge(mllm).identity == as_judge(self.mllm).identity

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        if not subjects:
            return {}
        name, edges = _Y_FIRST if as_judge(self.mllm).boxes_y_first else _X_FIRST
        box = {name: {"type": "array", "items": {"type": "integer"}}}
        thing = record_of(label={"type": "string", "enum": list(subjects)}, **box)
        form = record_of(objects={"type": "array", "items": thing})
        text = prompts.LOCATE.format(subjects=", ".join(subjects), box=f'"{name}": {edges}')
        request = Message("user", text, image, form)
        return ask(self.mllm.reply, [request], partial(read_boxes, subjects=subjects), job)
