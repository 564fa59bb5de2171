"""The protocol through which every judge is asked, and an adapter for models that offer less."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args, runtime_checkable

from PIL import Image

from .job import Job
from .mllm import Answer, Answerer, Message, Question, Sampling

Grade = Literal["small", "mllm", "exact"]


@runtime_checkable
class Judge(Protocol):
    """A model that answers questions about a picture, and may also write text."""

    # Decides how far it is believed, and whether it is asked to write.
    grade: Grade
    # Whether each picture that it is shown costs money.
    is_metered: bool
    # False for one that can answer only yes or no.
    answers_openly: bool
    # Changes with anything that could change its answers. If it is empty, none are cached.
    identity: str
    sampling: Sampling

    @property
    def boxes_y_first(self) -> bool:
        """Whether it was trained to give boxes with y before x, as Gemini was."""

    @property
    def concurrency(self) -> int:
        """How many requests it takes at once."""

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        """Returns the whole next message. A reply that was cut off is an error."""

    def answer(
        self, image: Image.Image, questions: Sequence[Question], job: Job
    ) -> Sequence[Answer]:
        """Returns one answer for each question, in order."""


@dataclass(frozen=True)
class _OnDemand(Sequence[Answer]):
    """Lazy answers. A judge with only `look` pays by the question, so each is asked when needed."""

    answerer: Answerer
    questions: Sequence[Question]

    def __len__(self) -> int:
        return len(self.questions)

    def __getitem__(self, index: Any) -> Any:
        probability = self.answerer(self.questions[index].text)
        return {"yes": probability, "no": 1 - probability}


class _Adapted:
    """An MLLM as a `Judge`, with a default for each member that it lacks."""

    def __init__(self, mllm: Any) -> None:
        self.mllm, self._has_answer = mllm, hasattr(mllm, "answer")
        self.answers_openly: bool = getattr(mllm, "answers_openly", self._has_answer)
        declared_grade: Any = getattr(mllm, "grade", "")
        self.grade: Grade = declared_grade if declared_grade in get_args(Grade) else "mllm"
        self.is_metered: bool = getattr(mllm, "is_metered", False)
        self.identity: str = getattr(mllm, "identity", "")
        self.sampling: Sampling = getattr(mllm, "sampling", Sampling())

    @property
    def boxes_y_first(self) -> bool:
        return getattr(self.mllm, "boxes_y_first", False)

    @property
    def concurrency(self) -> int:
        return int(self.mllm.concurrency)

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        return str(self.mllm.reply(conversation, job))

    def answer(
        self, image: Image.Image, questions: Sequence[Question], job: Job
    ) -> Sequence[Answer]:
        if self._has_answer:
            return list(self.mllm.answer(image, questions, job))
        return _OnDemand(
            self.mllm.look(image, [question.text for question in questions], job), questions
        )


def as_judge(mllm: Any) -> Judge:
    """Returns a full `Judge` for a `Judge`, or for an `MLLM` with only some of its members."""
    return mllm if isinstance(mllm, _Adapted) else _Adapted(mllm)
