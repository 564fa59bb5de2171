"""The multimodal language model, as planners and judges see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar, runtime_checkable

from PIL import Image

from .job import Job

T = TypeVar("T")
MAX_PROMPT = 20_000
# Instructions, worked examples and the prompt together: about 50,000 tokens.
MAX_REQUEST = 200_000


class PlannerError(RuntimeError):
    """The model gave no usable answer."""


class UnreadableError(PlannerError):
    """Text is not in the form that was asked for."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str
    image: Image.Image | None = None


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    max_tokens: int = 1024
    seed: int = 0


@runtime_checkable
class MLLM(Protocol):
    @property
    def concurrency(self) -> int:
        """How many requests it takes at once."""

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        """The next message, whole. One that was cut off is an error."""

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> "Answerer":
        """Readies yes/no answers about one image; they hold until the next call."""


# From a question to the probability of yes.
Answerer = Callable[[str], float]


def checked_prompt(prompt: str) -> str:
    if not prompt.strip():
        raise ValueError("The prompt is empty. Type what the image should show.")
    if len(prompt) > MAX_PROMPT:
        raise ValueError(f"The prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT:,}.")
    return prompt.strip()


def check_size(conversation: Sequence[Message]) -> None:
    if (size := sum(len(message.text) for message in conversation)) > MAX_REQUEST:
        raise ValueError(
            f"The request to the model has {size:,} characters; the limit is {MAX_REQUEST:,}. "
            "Shorten the system prompt, the examples or the questions."
        )


def cut_off(max_tokens: int) -> PlannerError:
    return PlannerError(
        f"The reply was cut off at {max_tokens} tokens. Raise max_tokens on the MLLM node, or "
        "choose a model that thinks or rambles less."
    )


def ask(
    reply: Callable[[Sequence[Message], Job], str],
    conversation: Sequence[Message],
    read: Callable[[str], T],
    job: Job,
) -> T:
    """Reads a model's reply, giving it one chance to repair an unreadable one."""
    check_size(conversation)
    text = reply(conversation, job)
    try:
        return read(text)
    except UnreadableError as error:
        complaint = f"I could not use that reply. {error} Answer again, in the form I described."
    repair = [Message("assistant", text[:8000].strip() or "(blank)"), Message("user", complaint)]
    text = reply([*conversation, *repair], job)
    try:
        return read(text)
    except UnreadableError as error:
        raise UnreadableError(
            f"The model's reply was unreadable twice. {error} It began: {text[:200]!r}. Try a "
            "larger model; small ones plan with the checklist style and the phrases source."
        ) from None
