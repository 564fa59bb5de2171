"""The exact reader, dressed as an MLLM, a locator and a concept scorer."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from . import reader
from .language import phrases
from .loose import Box, Loose, read_loose
from .scenes import COLOURS, GRID, SIZE, Grid, Holder, Thing, render

_NUMBERS = "no one two three four five six seven eight nine ten".split()
# For each word, the edge of a box to compare, and whether the first thing has the lower.
_DIRECTIONS = {
    "left": (0, True),
    "right": (0, False),
    "above": (1, True),
    "below": (1, False),
    "under": (1, False),
}
_WHITE = 240
# Of all that is drawn. With more than this left over, the picture is not of the grid.
_UNEXPLAINED = 0.2
_SINGLED_OUT = re.compile(
    r"is (?:one|another|the(?=.* on the )) (?P<shape>\w+)(?: on the (?P<side>left|right))? "
    rf"(?P<colour>{'|'.join(COLOURS)})\?"
)
_OTHER_WORDS = "image", "picture", "left", "right", "top", "bottom", "same"
_CANT_TELL = {"yes": 0.5, "no": 0.5}
_HOLDER_BOXES = {"dot": (0.39, 0.39, 0.61, 0.61), "moon": (0.02, 0.02, 0.16, 0.16)}


def scene_of(image: Image.Image) -> Grid | Holder:
    picture = torch.from_numpy(np.array(image.resize((SIZE, SIZE)))) / 255
    scene = reader.read(picture)
    unexplained, drawn = ((picture - own).square().sum() for own in (render(scene), 1))
    is_as_generated = image.width == image.height and unexplained <= _UNEXPLAINED * drawn
    return scene if is_as_generated else read_loose(image) or scene


def boxes_of(scene: Grid | Holder, concept: reader.Concept) -> list[Box]:
    if isinstance(scene, Holder):
        box = _HOLDER_BOXES.get(concept[-1], (0.07, 0.07, 0.93, 0.93))
        return [box] if reader.shows(scene, concept) else []
    if isinstance(scene, Loose):
        return [scene.boxes[n] for n, thing in scene.items() if set(concept) <= set(thing)]
    places = (divmod(cell, GRID) for cell, thing in scene.items() if set(concept) <= set(thing))
    return [(x / GRID, y / GRID, (x + 1) / GRID, (y + 1) / GRID) for y, x in places]


def _is_placed(scene: Grid | Holder, concepts: list[reader.Concept], word: str) -> bool:
    edge, is_lower = _DIRECTIONS[word]
    middles = [[box[edge] + box[edge + 2] for box in boxes_of(scene, c)] for c in concepts[:2]]
    if not all(middles):
        return False
    first, second = np.mean(middles[0]), np.mean(middles[1]) if middles[1:] else 1.0
    return bool(first < second if is_lower else first > second)


def _has_colour(scene: Grid | Holder, shape: str, side: str | None, colour: str) -> bool:
    """The one on that side, or any."""
    alike = sorted(boxes_of(scene, (shape,)))
    meant = {"left": alike[:1], "right": alike[-1:], None: alike}[side]
    return not set(meant).isdisjoint(boxes_of(scene, (colour, shape)))


def is_true(scene: Grid | Holder, question: str) -> bool:
    concepts, text = reader.concepts(question), question.lower()
    if singled_out := _SINGLED_OUT.fullmatch(text):
        return _has_colour(scene, *singled_out.group("shape", "side", "colour"))
    amount = re.search(rf"\b(at least |at most )?({'|'.join(_NUMBERS)}|\d+|free of)\b", text)
    if concepts and (direction := re.search(rf"\b({'|'.join(_DIRECTIONS)})\b", text)):
        return _is_placed(scene, concepts, direction[1])
    if len(concepts) == 1 and amount:
        number = amount[2].replace("free of", "no")
        wanted = int(number) if number.isdigit() else _NUMBERS.index(number)
        found = len(boxes_of(scene, concepts[0]))
        bounds = {"at least ": found >= wanted, "at most ": found <= wanted}
        return bounds.get(amount[1], found == wanted)
    # In "Is the circle red?" the colour stands apart from its shape.
    colours = tuple(word for word, *rest in phrases(question) if word in COLOURS and not rest)
    if colours and text.startswith("are the"):
        return all(
            0 < len(boxes_of(scene, c)) == len(boxes_of(scene, colours + c)) for c in concepts
        )
    return all(reader.shows(scene, colours + concept) for concept in concepts)


def _can_tell(question: str) -> bool:
    """Of a cat or a sofa it knows nothing, even beside a circle."""
    nouns = re.findall(rf"\b(?:an?|the) (?:(?:{'|'.join(COLOURS)}) )?([a-z]+)", question.lower())
    is_known = all(reader.concepts(noun) or noun in _OTHER_WORDS for noun in nouns)
    return bool(reader.concepts(question)) and (is_known or "side by side" in question)


def _drawn_pixels(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image)).amin(-1) < _WHITE


def _things(image: Image.Image) -> Counter[Thing]:
    return Counter(scene.values()) if isinstance(scene := scene_of(image), dict) else Counter()


def _compare(pair: Image.Image, question: str) -> bool:
    width = pair.width // 2
    before, after = (
        _things(pair.crop((left, 0, left + width, pair.height))) for left in (0, width)
    )
    named = reader.concepts(question)
    came, went = (
        [any(set(c) <= set(thing) for c in named) for thing in some]
        for some in (after - before, before - after)
    )
    if "Apart from" in question:
        return not all(came) and after.total() > before.total()
    return any(went if ("remove",) in phrases(question) else came + went)


def _scene_asked_for(prompt: str) -> str:
    """Each thing is named with its colour, as `reader.questions` does."""
    scene: dict[str, list[dict[str, Any]]] = {"things": [], "forbidden": []}
    for part in re.split(r",| and ", prompt):
        counts = [_NUMBERS.index(word) for word in part.lower().split() if word in _NUMBERS]
        for name in map(" ".join, reader.concepts(part)):
            entry: dict[str, Any] = {"quote": name, "one": name, "many": f"{name}s"}
            if counts == [0]:
                scene["forbidden"].append(entry)
                continue
            entry |= {"number": "exactly", "count": counts[0]} if counts else {}
            scene["things"].append({"id": str(len(scene["things"])), **entry})
    return json.dumps(scene)


@dataclass(frozen=True)
class ExactJudge:
    concurrency = 1
    threshold = 0.5
    tolerance = 0.01
    gives_probabilities = False
    grade = "exact"

    def reply(self, conversation: Any, job: Any) -> str:
        """Tells a request for a plan, for concepts or for a scene by its briefing."""
        brief, request = conversation[0].text, conversation[-1]
        things = [f"a {' '.join(concept)}" for concept in reader.concepts(request.text)]
        if "Feedback" in brief:
            scene = scene_of(request.image)
            steps = [f"- Add {thing}" for thing in things if not is_true(scene, thing)]
            return "\n".join(["Feedback:", *(dict.fromkeys(steps) or ["No changes needed."])])
        if "describe the scene" in brief:
            return _scene_asked_for(request.text)
        if "JSON" in brief and "staged" in brief:
            places = dict(zip(("first", "second", "third"), things, strict=False))
            return json.dumps({"staged": " holding " in request.text, **places})
        raise RuntimeError("The exact reader only plans, lists concepts and answers questions.")

    def look(self, image: Image.Image, questions: Any, job: Any) -> Callable[[str], float]:
        scene = scene_of(image)
        return lambda question: float(is_true(scene, question)) if _can_tell(question) else 0.5

    def answer(
        self, image: Image.Image, questions: Sequence[Any], job: Any
    ) -> list[dict[str, float]]:
        scene = scene_of(image)

        def said(question: Any) -> str:
            if question.form == "words":
                return ""
            if question.form == "number":
                return str(sum(len(boxes_of(scene, c)) for c in reader.concepts(question.text)[:1]))
            is_pair = image.width == 2 * image.height and "side by side" in question.text
            is_so = _compare(image, question.text) if is_pair else is_true(scene, question.text)
            return "yes" if is_so else "no"

        return [{said(own): 1.0} if _can_tell(own.text) else _CANT_TELL for own in questions]

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Any) -> dict[str, list[Box]]:
        """It also names the shapes that no subject covers."""
        scene = scene_of(image)
        known = {s: concepts[0] for s in subjects if len(concepts := reader.concepts(s)) == 1}
        others = [t for t in _things(image) if not any(set(c) <= set(t) for c in known.values())]
        named = known | {" ".join(thing): tuple(thing) for thing in others}
        return {name: boxes_of(scene, concept) for name, concept in named.items()}

    def outline(self, image: Image.Image, boxes: Sequence[Box], job: Any) -> list[Tensor]:
        """Whatever in each box is not the white ground."""
        is_drawn = _drawn_pixels(image)
        masks = [torch.zeros_like(is_drawn) for _ in boxes]
        for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
            rows = slice(round(top * image.height), round(bottom * image.height))
            columns = slice(round(left * image.width), round(right * image.width))
            mask[rows, columns] = is_drawn[rows, columns]
        return masks

    def outline_at(self, image: Image.Image, point: tuple[float, float], job: Any) -> Tensor:
        """All that is drawn. Whoever asks keeps the part at the point."""
        return _drawn_pixels(image)

    def match(self, images: Tensor, texts: Sequence[str], job: Any) -> Tensor:
        wanted = [reader.concepts(text) for text in texts]
        return torch.tensor(
            [
                [min((reader.likeness(i, c) for c in cs), default=0.0) for cs in wanted]
                for i in images.cpu().float()
            ]
        )
