"""What a judge says in the card's benchmark, since a random network has nothing to say."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from types import SimpleNamespace
from typing import Any

import torch
from PIL import Image
from torch import Tensor


def _thing(name: str, many: str = "", **more: Any) -> dict[str, Any]:
    return {"id": name, "one": name, "many": many or f"{name}s", **more}


def _look(thing: str, value: str, aspect: str = "colour") -> dict[str, Any]:
    return {"thing": thing, "aspect": aspect, "value": value}


_PARK = {
    "things": [
        _thing("bench", "benches"),
        _thing("bicycle"),
        _thing("duck", number="exactly", count=3),
        _thing("fountain"),
    ],
    "attributes": [
        _look("bench", "green"),
        _look("bicycle", "red"),
        _look("duck", "yellow"),
        _look("fountain", "stone", "material"),
    ],
}
_SOUP = {
    "things": [_thing("vase"), _thing("soup", "soup", number="some")],
    "relations": [{"thing": "soup", "relation": "in", "other": "vase"}],
}
_DUCKS_WANTED = 3


@dataclass
class Story:
    """The picture's faults. In a story that `mends`, each edit mends one."""

    mends: bool
    ducks: int = 6
    # A question that holds one of these words gets a no.
    faults: list[str] = field(
        default_factory=lambda: ["bicycle", "green", "yellow", "stone", "vase"]
    )
    instructions: list[str] = field(default_factory=list)
    rewordings: Iterator[int] = field(default_factory=count)

    def edit(self, instruction: str) -> None:
        self.instructions.append(instruction)
        if self.mends and instruction.startswith("Remove"):
            self.ducks -= 1
        elif self.mends:
            self.faults = [word for word in self.faults if word not in instruction]

    def answer(self, question: Any) -> dict[str, float]:
        is_wrong = any(word in question.text for word in [*self.faults, "side by side"])
        if question.form == "number":
            if "duck" in question.text:
                return {str(self.ducks): 1.0}
            return {"0" if is_wrong else "1": 1.0}
        is_wrong |= "exactly three" in question.text and self.ducks != _DUCKS_WANTED
        return {"yes": 0.02, "no": 0.98} if is_wrong else {"yes": 0.98, "no": 0.02}

    def reply(self, conversation: Sequence[Any]) -> str:
        fields = conversation[-1].form["properties"]
        if "things" in fields:
            prompt = conversation[-1].text.removeprefix("Prompt: ")
            scene = _PARK if re.search("duck|lemon", prompt) else _SOUP
            quoted = {name: [{"quote": prompt, **own} for own in scene[name]] for name in scene}
            return json.dumps(quoted)
        if "staged" in fields:
            return json.dumps({"staged": True, "first": "a vase", "second": "soup"})
        # Words that nothing could have foreseen.
        return json.dumps(
            dict.fromkeys(fields, f"Paint it anew, in manner {next(self.rewordings)}")
        )


@dataclass
class ScriptedJudge:
    """The real judge, if there is one, does its work, and the story gives the answer."""

    story: Story
    real: Any
    identity: str
    concurrency = 1

    def reply(self, conversation: Sequence[Any], job: Any) -> str:
        if self.real:
            brief = replace(self.real, sampling=replace(self.real.sampling, max_tokens=2))
            with suppress(RuntimeError):  # It is cut off.
                brief.reply(conversation, job)
        return self.story.reply(conversation)

    def answer(
        self, image: Image.Image, questions: Sequence[Any], job: Any
    ) -> list[dict[str, float]]:
        if self.real:
            self.real.answer(image.resize((64, 64)), questions, job)
        return list(map(self.story.answer, questions))

    def look(self, image: Image.Image, questions: Sequence[str], job: Any) -> Any:
        asked = [SimpleNamespace(text=text, form="yes/no") for text in questions]
        chances = (answer["yes"] for answer in self.answer(image, asked, job))
        return dict(zip(questions, chances, strict=True)).__getitem__


@dataclass
class ScriptedEditor:
    story: Story
    real: Any

    def __post_init__(self) -> None:
        self.settings, self.prefetch_texts, self.draw = (
            self.real.settings,
            self.real.prefetch_texts,
            self.real.draw,
        )
        self.can_draw, self.kind = not self.story.mends, self.real.kind

    def edit(self, images: Iterable[Tensor], instruction: str, *more: Any) -> Iterator[Tensor]:
        self.story.edit(instruction)
        yield from self.real.edit(images, instruction, *more)

    def edit_masked(
        self, image: Tensor, mask: Tensor, reference: Tensor, instruction: str, *more: Any
    ) -> Tensor:
        self.story.edit(instruction)
        return torch.as_tensor(self.real.edit_masked(image, mask, reference, instruction, *more))

    def paint(self, image: Tensor, mask: Tensor, description: str, *more: Any) -> Tensor:
        self.story.edit(description)
        return torch.as_tensor(self.real.paint(image, mask, description, *more))
