"""The protocol through which every judge is asked, and the one place where its words are kept."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar, get_args, runtime_checkable

from PIL import Image

from .cache import LRUCache, Memory, fingerprint
from .job import Job
from .mllm import Answer, Answerer, Message, Question, Sampling, UnreadableError, ask

Grade = Literal["small", "mllm", "exact"]
T = TypeVar("T")
# Each entry takes a few kilobytes.
_answers = Memory(images=16_384)
# For each conversation, the reply that could be read, or else why none could.
_replies: LRUCache[tuple[str, str]] = LRUCache(4096)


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
        return _sane({"yes": probability, "no": 1 - probability})


def _sane(answer: Answer) -> Answer:
    if not all(0 <= probability <= 1.001 for probability in answer.values()):
        raise ValueError(f"The judge gave {dict(answer)}, which are no probabilities.")
    return answer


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
        def find(new: list[Question]) -> dict[Question, Answer]:
            return dict(zip(new, map(_sane, self.mllm.answer(image, new, job)), strict=True))

        if not self._has_answer:
            return _OnDemand(self.mllm.look(image, [q.text for q in questions], job), questions)
        answers = _answers.recall(self.identity, image, questions, find)
        return [answers[question] for question in questions]


def as_judge(mllm: Any) -> Judge:
    """Returns a full `Judge` for a `Judge`, or for an `MLLM` with only some of its members."""
    return mllm if isinstance(mllm, _Adapted) else _Adapted(mllm)


def written(
    mllm: Any,
    conversation: Sequence[Message],
    read: Callable[[str], T],
    job: Job,
    has_fallback: bool = False,
) -> T:
    """Returns what `read` makes of the judge's reply, which is paid for only once.

    Where a rule can write in its place, a useless reply isn't paid for again either.
    """
    judge = as_judge(mllm)
    turns = tuple((m.role, m.text, m.image and fingerprint(m.image)) for m in conversation)
    key = judge.identity, judge.sampling, hashlib.sha256(repr(turns).encode()).digest()

    def remember(reply: str = "", failure: str = "") -> None:
        if judge.identity:
            _replies.put(key, (reply, failure))

    def read_and_remember(reply: str) -> T:
        result = read(reply)
        remember(reply)
        return result

    reply, failure = _replies.get(key) or ("", "")
    if reply:
        return read(reply)
    if failure and has_fallback:
        raise UnreadableError(failure)
    try:
        return ask(judge.reply, conversation, read_and_remember, job)
    except UnreadableError as error:
        remember(failure=str(error))
        raise
