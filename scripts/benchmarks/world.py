"""The miniature models and their reader, made as unreliable as a case asks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from random import Random
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ...common.job import Job
from ...common.mllm import Answerer
from ...demo import language, network, reader
from ...demo.judge import is_true, scene_of
from ...demo.scenes import COLOURS, GRID, SIZE, THINGS, Holder, Thing, caption
from ...planners.checks.checklist import Checklist, read_checklist
from .measuring import chance_from

_STEPS = {"generator": 10, "editor": 4}
_network = cache(network.load)


def _sample(name: str, text: str, seed: int, guidance: float, source: Tensor | None) -> Tensor:
    """Euler steps along the flow, on the network's own components."""
    denoiser = _network(name)
    texts = torch.stack([language.encode(text), language.encode("")])
    seen = None if source is None else denoiser.project(network.to_latent(source)).expand(2, -1, -1)
    x = torch.randn(
        1, GRID * GRID, network.COMPONENTS, generator=torch.Generator().manual_seed(seed)
    )
    for now, then in pairwise(torch.linspace(1, 0, _STEPS[name] + 1)):
        told, untold = denoiser.predict(x.expand(2, -1, -1), now.expand(2), texts, seen)
        x = torch.lerp(untold + guidance * (told - untold), x, then / now)
    return network.to_pictures(denoiser.expand(x))


def random_prompt(seed: int, objects: int) -> str:
    return caption(Random(seed).sample(THINGS, objects))


def checklist_for(prompt: str) -> Checklist:
    return read_checklist(reader.questions(prompt), prompt)


@dataclass(frozen=True)
class World:
    """A generator, an editor and a checker. The rates are our assumptions."""

    # Less guidance makes the generator worse.
    guidance: float = 1.0
    edits_work: float = 0.55
    edits_harm: float = 0.25
    false_yes: float = 0.2
    false_no: float = 0.05
    repeats_errors: bool = False
    concurrency = 1

    def generate(self, prompt: str, seed: int) -> Tensor:
        return _sample("generator", prompt, seed, self.guidance, None)

    def edit(self, picture: Tensor, instruction: str, prompt: str, seed: int) -> Tensor:
        """A failed edit repaints the picture as it was. Harm always spoils something right."""
        rng = Random(seed)
        works, harms = rng.random() < self.edits_work, rng.random() < self.edits_harm
        right = zip(reader.concepts(prompt), reader.verdicts(picture[0], prompt), strict=True)
        victims = [
            Thing(*c) for c, shown in right if shown and c not in reader.concepts(instruction)
        ]
        picture = _sample("editor", instruction if works else "", seed, 1.0, picture)
        if harms and victims:
            victim = rng.choice(victims)
            colour = rng.choice([colour for colour in COLOURS if colour != victim.colour])
            harm = rng.choice([f"remove {victim}", f"change {victim} to {colour}"])
            picture = _sample("editor", harm, seed + 1, 1.0, picture)
        return picture

    def reply(self, conversation: Any, job: Job) -> str:
        raise RuntimeError("This checker only answers yes or no.")

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> Answerer:
        scene, pixels = scene_of(image), image.resize((SIZE, SIZE)).tobytes()
        things = {} if isinstance(scene, Holder) else scene

        def answer(question: str) -> float:
            # Repeated errors last until something of the shape in question changes.
            alike = [(cell, thing) for cell, thing in things.items() if thing.shape in question]
            luck = chance_from(repr(alike).encode() if self.repeats_errors else pixels, question)
            chance_of_yes = 1 - self.false_no if is_true(scene, question) else self.false_yes
            return float(luck.random() < chance_of_yes)

        return answer
