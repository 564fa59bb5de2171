"""The multimodal language model, as planners and judges see it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar, runtime_checkable

from PIL import Image

from .job import Job

T = TypeVar("T")
MAX_PROMPT_CHARS = 20_000
# Instructions, worked examples and the prompt together: about 50,000 tokens.
_MAX_REQUEST_CHARS = 200_000
NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen twenty""".split()


class PlannerError(RuntimeError):
    """The model gave no usable answer."""


class UnreadableError(PlannerError):
    """Text is not in the form that was asked for."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str
    image: Image.Image | None = None
    # A JSON schema for the reply. Back ends that can enforce a schema do so.
    form: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Question:
    text: str
    form: Literal["yes/no", "number", "words"] = "yes/no"


# Each possible answer with its probability: "yes" and "no", numbers in digits, or the words said.
Answer = Mapping[str, float]


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    max_tokens: int = 1024
    seed: int = 0


@runtime_checkable
class MLLM(Protocol):
    """The minimum that a judge must offer. It may also have any member of `judge.Judge`."""

    @property
    def concurrency(self) -> int:
        """How many requests it takes at once."""

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        """Returns the whole next message. A reply that was cut off is an error."""

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> "Answerer":
        """Returns a function that answers these yes/no questions, valid until the next call."""


# From a question to the probability of yes.
Answerer = Callable[[str], float]


def strict_object_schema(**fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the JSON schema of an object with just these fields, as strict services want it."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def look_by_answering(
    answer: Callable[..., list[Answer]], image: Image.Image, questions: Sequence[str], job: Job
) -> Answerer:
    """Returns the result of `look`, for an MLLM that implements it through its `answer`."""
    answers = answer(image, [Question(text) for text in questions], job)
    return dict(zip(questions, map(probability_of_yes, answers), strict=True)).__getitem__


def probability_of_yes(answer: Answer) -> float:
    """Returns the probability of yes, normalised over yes and no alone."""
    yes, no = answer.get("yes", 0.0), answer.get("no", 0.0)
    return yes / (yes + no) if yes else 0.0


def likeliest_count(answer: Answer) -> int | None:
    """Returns the likeliest number in the answer, or None if it has none.

    How sure a model is of a count says little about whether it is right.
    """
    numbers = [text for text in answer if text.isdigit() and answer[text]]
    return int(max(numbers, key=answer.__getitem__)) if numbers else None


def checked_prompt(prompt: str) -> str:
    """Returns the stripped prompt. Raises ValueError if it is empty or too long."""
    if not prompt.strip():
        raise ValueError("The prompt is empty. Type what the image should show.")
    if len(prompt) > MAX_PROMPT_CHARS:
        raise ValueError(
            f"The prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT_CHARS:,}."
        )
    return prompt.strip()


def check_size(conversation: Sequence[Message]) -> None:
    if (size := sum(len(message.text) for message in conversation)) > _MAX_REQUEST_CHARS:
        raise ValueError(
            f"The request to the model has {size:,} characters; the limit is {_MAX_REQUEST_CHARS:,}. "
            "Shorten the system prompt, the examples or the questions."
        )


def cut_off_error(max_tokens: int) -> UnreadableError:
    return UnreadableError(
        f"The reply was cut off at {max_tokens} tokens. Raise max_tokens on the MLLM node, or "
        "choose a model that thinks or rambles less."
    )


def ask(
    reply: Callable[[Sequence[Message], Job], str],
    conversation: Sequence[Message],
    read: Callable[[str], T],
    job: Job,
) -> T:
    """Returns the model's reply as parsed by `read`, asking once more if it is unreadable."""
    check_size(conversation)
    text = reply(conversation, job)
    try:
        return read(text)
    except UnreadableError as error:
        complaint = f"I could not use that reply. {error} Answer again, in the form I described."
    retry = [
        Message("assistant", text[:8000].strip() or "(blank)"),
        Message("user", complaint, form=conversation[-1].form),
    ]
    text = reply([*conversation, *retry], job)
    try:
        return read(text)
    except UnreadableError as error:
        raise UnreadableError(
            f"The model's reply was unreadable twice. {error} It began: {text[:200]!r}. Try a "
            "larger model; small ones plan with the checklist style and the phrases source."
        ) from None
