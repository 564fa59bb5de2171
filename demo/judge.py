"""The exact reader, dressed as an MLLM and as a concept scorer."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from . import reader
from .language import phrases
from .scenes import COLOURS, SIZE, Grid, Holder


def scene_of(image: Image.Image) -> Grid | Holder:
    return reader.read(torch.from_numpy(np.array(image.resize((SIZE, SIZE)))) / 255)


def is_true(scene: Grid | Holder, question: str) -> bool:
    # In "Is the circle red?" the colour stands apart from its shape.
    colours = tuple(word for word, *rest in phrases(question) if word in COLOURS and not rest)
    return all(reader.shows(scene, colours + concept) for concept in reader.concepts(question))


@dataclass(frozen=True)
class ExactJudge:
    concurrency = 1
    threshold = 0.5
    tolerance = 0.01
    gives_probabilities = False

    def reply(self, conversation: Any, job: Any) -> str:
        """Tells a request for a plan, for concepts or for a checklist by its briefing."""
        brief, request = conversation[0].text, conversation[-1]
        things = [f"a {' '.join(concept)}" for concept in reader.concepts(request.text)]
        if "Feedback" in brief:
            scene = scene_of(request.image)
            steps = [f"- Add {thing}" for thing in things if not is_true(scene, thing)]
            return "\n".join(["Feedback:", *(dict.fromkeys(steps) or ["No changes needed."])])
        if "JSON" in brief:
            places = dict(zip(("first", "second", "third"), things, strict=False))
            return json.dumps({"staged": " holding " in request.text, **places})
        if "yes/no" in brief:
            return "\n".join(f"- Is there {thing}?" for thing in things)
        raise RuntimeError("The exact reader only plans, lists concepts and answers yes or no.")

    def look(self, image: Image.Image, questions: Any, job: Any) -> Callable[[str], float]:
        scene = scene_of(image)
        return lambda question: float(is_true(scene, question))

    def match(self, images: Tensor, texts: Sequence[str], job: Any) -> Tensor:
        wanted = [reader.concepts(text) for text in texts]
        return torch.tensor(
            [
                [min((reader.likeness(i, c) for c in cs), default=0.0) for cs in wanted]
                for i in images
            ]
        )
