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
from ..common.mllm import MLLM, Question, probability_of_yes
from ..common.pixels.pictures import to_pil
from .concepts import Concepts


class FailedCheck(NamedTuple):
    """A check that a picture fails."""

    question: str
    # What is wrong. Empty for a check that wasn't asked because its subject is missing.
    description: str
    # Whether a concept is missing, which staging can mend.
    is_absence: bool


class Assessment(NamedTuple):
    """A scorer's findings on a batch of pictures."""

    # Indexed by image, concept and wording.
    scores: Tensor
    # The checks that each image fails.
    faults: Sequence[tuple[FailedCheck, ...]]
    # The rows of the images with a check that the judge is unsure of.
    unsure_rows: frozenset[int] = frozenset()


class _Calibrated(Protocol):
    @property
    def threshold(self) -> float | None:
        """Returns the score above which a concept counts as present, if one is known."""

    @property
    def tolerance(self) -> float:
        """Returns the difference below which two scores count as equal."""

    @property
    def gives_probabilities(self) -> bool: ...


@runtime_checkable
class TextScorer(_Calibrated, Protocol):
    """Scores how well images match any text."""

    def match(self, images: Tensor, texts: Sequence[str], job: Job) -> Tensor:
        """Returns a score for each image (rows) and text (columns)."""


@runtime_checkable
class CheckScorer(_Calibrated, Protocol):
    """Scores concepts by the prompt's checks, so it can also say what is wrong."""

    def assess(self, images: Tensor, concepts: Concepts, job: Job) -> Assessment: ...


Scorer = TextScorer | CheckScorer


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
            return list(map(probability_of_yes, as_judge(self.mllm).answer(image, questions, job)))

        return torch.tensor(for_each_image(self.mllm, to_pil(images), ask_all, job))


def assess(scorer: Scorer, images: Tensor, concepts: Concepts, job: Job) -> Assessment:
    """Returns the images' scores. A text scorer is given each concept's name and its description."""
    if isinstance(scorer, CheckScorer):
        return scorer.assess(images, concepts, job)
    # A description helps an embedding model. Asked as a question, it only invites a loose yes.
    asks_questions = scorer.gives_probabilities
    wordings = [
        (concept.name, concept.name if asks_questions else concept.description or concept.name)
        for concept in concepts.ordered
    ]
    intruders = [concepts.intruder] if asks_questions and concepts.intruder else []
    texts = list(dict.fromkeys([*(text for pair in wordings for text in pair), *intruders]))
    table = scorer.match(images, texts, job)
    scores = table[:, torch.tensor([[texts.index(text) for text in pair] for pair in wordings])]
    for intruder in intruders:
        scores[:, 0] *= 1 - table[:, texts.index(intruder), None]
    return Assessment(scores, [()] * len(scores))


def concept_strengths(measured: Tensor) -> tuple[float, ...]:
    """Returns each concept's S (equation 2): the better wording's mean over the images."""
    return tuple(measured.mean(0).amax(-1).tolist())
