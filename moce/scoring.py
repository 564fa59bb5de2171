"""How strongly images show each concept (MoCE, equations 1 to 3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from PIL import Image
from torch import Tensor

from ..common.batches import for_each_image
from ..common.job import Job
from ..common.judge import as_judge
from ..common.mllm import MLLM, Question, chance_of_yes
from ..common.pixels.pictures import to_pil
from .concepts import Concepts


@runtime_checkable
class Scorer(Protocol):
    @property
    def threshold(self) -> float | None:
        """The score above which a concept counts as present, if one is known."""

    @property
    def tolerance(self) -> float:
        """The difference below which two scores count as equal."""

    @property
    def gives_probabilities(self) -> bool: ...

    def match(self, images: Tensor, texts: Sequence[str], job: Job) -> Tensor:
        """A score for each image (rows) and text (columns)."""


@dataclass(frozen=True)
class AskingScorer:
    """Scores by an MLLM's probability of yes."""

    mllm: MLLM
    threshold: float = 0.5
    tolerance: float = 0.01
    gives_probabilities = True

    def match(self, images: Tensor, texts: Sequence[str], job: Job) -> Tensor:
        questions = [Question(f"Does the image show {text.rstrip('.')}?") for text in texts]

        def ask_all(image: Image.Image, job: Job) -> list[float]:
            return list(map(chance_of_yes, as_judge(self.mllm).answer(image, questions, job)))

        return torch.tensor(for_each_image(self.mllm, to_pil(images), repr(texts), ask_all, job))


class Fault(NamedTuple):
    """A check that a picture fails."""

    question: str
    # Empty for one that wasn't asked, since its thing isn't there.
    words: str
    # A concept is missing, which staging can mend.
    is_absence: bool


class Look(NamedTuple):
    """At a batch of pictures."""

    # By image, concept and wording.
    measured: Tensor
    faults: Sequence[tuple[Fault, ...]]
    # The places of those with a check that the judge is unsure of.
    in_doubt: frozenset[int] = frozenset()


def look_at(scorer: Scorer, images: Tensor, concepts: Concepts, job: Job) -> Look:
    if hasattr(scorer, "look_at"):  # It knows the prompt's checks.
        return Look(*scorer.look_at(images, concepts, job))
    return Look(measure(scorer, images, concepts, job), [()] * len(images))


def measure(scorer: Scorer, images: Tensor, concepts: Concepts, job: Job) -> Tensor:
    """Scores by image, concept and wording: the concept's name, then its description."""
    if hasattr(scorer, "inspect"):  # It knows the concepts' checks, and needs no wording.
        return torch.as_tensor(scorer.inspect(images, concepts, job))[..., None]
    # A description helps an embedding model. Asked as a question, it only invites a loose yes.
    asks = scorer.gives_probabilities
    wordings = [(c.name, c.name if asks else c.description or c.name) for c in concepts.ordered]
    intruders = [concepts.intruder] if asks and concepts.intruder else []
    texts = list(dict.fromkeys([*(text for pair in wordings for text in pair), *intruders]))
    table = scorer.match(images, texts, job)
    scores = table[:, torch.tensor([[texts.index(text) for text in pair] for pair in wordings])]
    for intruder in intruders:
        scores[:, 0] *= 1 - table[:, texts.index(intruder), None]
    return scores


def strengths(measured: Tensor) -> tuple[float, ...]:
    """Equation 2: S is the better wording's mean over the images."""
    return tuple(measured.mean(0).amax(-1).tolist())
