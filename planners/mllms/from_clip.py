"""A vision-language model that ComfyUI loaded itself, called as its Generate Text node calls it."""

import logging
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import sqrt
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor

from ...common import compat
from ...common.job import Job
from ...common.mllm import (
    Answer,
    Answerer,
    Message,
    Question,
    Sampling,
    cut_off_error,
    look_by_answering,
)
from ...common.pixels.pictures import to_tensor
from ...common.prompt_syntax import without_embeddings
from .host_logits import QUESTION_PLACEHOLDER, ChangedHostError, HostLogits, token_rows
from .quiz import quiz

# Generate Text's defaults, with sampling off and on.
_GREEDY = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
_SAMPLED = {"top_k": 64, "top_p": 0.95, "min_p": 0.05, "repetition_penalty": 1.05}
# The makers' settings for Qwen3-VL Instruct, which repeats itself in a long greedy reply.
_QWEN3_VL_SAMPLED = {
    "temperature": 0.7,
    "top_k": 20,
    "top_p": 0.8,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 1.5,
}
# No chat template ends in this many identical tokens, so they must be padding.
_MIN_PADDING_TOKENS = 4
_MIN_SIDE_PX = 256
_QWEN_IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
_QWEN_CONTROL = re.compile(r"<\|\w{1,30}\|>")


@contextmanager
def _tidily() -> Iterator[None]:
    """Cleans up after the block as the host does between nodes. A stale CUDA graph aborts it."""
    try:
        yield
    finally:
        names = compat.CLEAN_UPS if compat.DYNAMIC_VRAM.find() else (compat.PREFETCH_CLEANUP,)
        for clean_up in filter(None, (name.find() for name in names)):
            clean_up()


def _as_one_turn(conversation: Sequence[Message]) -> str:
    turns = (f"Reply:\n{m.text}" if m.role == "assistant" else m.text for m in conversation)
    return "\n\n".join(turns)


def _holds_image(tokens: Any) -> bool:
    if isinstance(tokens, dict):
        return tokens.get("type") == "image" or any(map(_holds_image, tokens.values()))
    return isinstance(tokens, list | tuple) and any(map(_holds_image, tokens))


def _is_padded(tokens: Any) -> bool:
    ending = [token for token, *_ in token_rows(tokens)[0][-_MIN_PADDING_TOKENS:]]
    return all(isinstance(token, int) for token in ending) and len(set(ending)) == 1


@dataclass(frozen=True)
class ClipMLLM:
    """An MLLM over a CLIP from Load CLIP. Creating it raises if the model can't chat or see."""

    clip: Any
    sampling: Sampling
    # The same for the same weights, so that their answers are remembered.
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    # Why the probabilities were given up, if they were.
    _logits_errors: list[str] = field(default_factory=list, compare=False)
    concurrency = 1

    def __post_init__(self) -> None:
        encoder = self.clip.cond_stage_model
        inner = getattr(encoder, getattr(encoder, "clip", ""), encoder)
        name = getattr(encoder, "clip_name", type(encoder).__name__)
        remedy = "Load a vision-language model that Generate Text can run, or use MLLM (Local)."
        if not hasattr(self.clip, "generate"):
            raise ValueError(
                f"This ComfyUI can't generate text with a CLIP ({name}). Update it to one that "
                "has the Generate Text node, or use MLLM (Local)."
            )
        if not all(
            hasattr(part, "generate") for part in (encoder, getattr(inner, "transformer", inner))
        ):
            raise ValueError(f"The CLIP '{name}' can't generate text. {remedy}")
        tokens = self._tokenize("Describe this.", torch.zeros(1, 64, 64, 3))
        if not _holds_image(tokens):
            raise ValueError(f"The CLIP '{name}' can't see images. {remedy}")
        if _is_padded(tokens):
            raise ValueError(
                f"The CLIP '{name}' pads its text for a generator, and so can't chat. Load the same "
                "file in a Load CLIP of its own, with the type stable_diffusion."
            )

    @property
    def _is_qwen3_vl(self) -> bool:
        return str(getattr(self.clip.cond_stage_model, "clip_name", "")).startswith("qwen3vl")

    @cached_property
    def _logits(self) -> HostLogits | None:
        """Returns the reader of next-token logits, or None if this host or model allows none."""
        return HostLogits.of(self.clip)

    @property
    def probability_warning(self) -> str:
        """Returns a warning for the user if the model gives no probabilities, or else ""."""
        if self._logits:
            return ""
        return (
            "This ComfyUI gives no probabilities for this model. It answers in words, which is "
            "slower and less sure. Qwen3-VL gives them."
        )

    def _tokenize(self, text: str, image: torch.Tensor | None) -> Any:
        return self.clip.tokenize(
            without_embeddings(text),
            image=image,
            skip_template=False,
            min_length=1,
            # Instruct's template has no think block, but the host adds an empty one unless it
            # is told to think.
            thinking=self._is_qwen3_vl,
            video=None,
            audio=None,
        )

    def _decoding_options(self, is_short: bool) -> dict[str, Any]:
        """Returns the sampling arguments for the host's `generate`."""
        temperature = self.sampling.temperature
        if temperature:
            options = {**_SAMPLED, "temperature": temperature, "presence_penalty": 0.0}
        elif self._is_qwen3_vl and not is_short:
            options = _QWEN3_VL_SAMPLED
        else:
            return {**_GREEDY, "do_sample": False, "presence_penalty": 0.0, "seed": None}
        return {**options, "do_sample": True, "seed": self.sampling.seed}

    def _as_turns(self, conversation: Sequence[Message]) -> str:
        """Returns the conversation in Qwen's own chat form, which the host then leaves as it is."""
        shown = next((message for message in reversed(conversation) if message.image), None)
        turns = (
            f"<|im_start|>{message.role}\n{_QWEN_IMAGE if message is shown else ''}"
            f"{_QWEN_CONTROL.sub(' ', message.text)}<|im_end|>\n"
            for message in conversation
        )
        return "".join([*turns, "<|im_start|>assistant\n"])

    def reply(self, conversation: Sequence[Message], job: Job, is_short: bool = False) -> str:
        """Returns the next message. The host takes one image, which is the last."""
        job.stop_if_cancelled()
        images = [message.image for message in conversation if message.image]
        text = self._as_turns(conversation) if self._is_qwen3_vl else _as_one_turn(conversation)
        tokens = self._tokenize(text, _pixels(images[-1]) if images else None)
        limit = self.sampling.max_tokens
        # A penalty on tokens that have come before would close a list of JSON early.
        options = self._decoding_options(is_short or bool(conversation[-1].form))
        with _tidily(), self._logits.watching_for_circles() if self._logits else nullcontext():
            generated = self.clip.generate(tokens, max_length=limit, **options)
        job.calls.append((sum(map(len, token_rows(tokens))), len(generated)))
        if len(generated) >= limit:
            raise cut_off_error(limit)
        return str(self.clip.decode(generated))

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> Answerer:
        return look_by_answering(self.answer, image, questions, job)

    def answer(self, image: Image.Image, questions: Sequence[Question], job: Job) -> list[Answer]:
        """Returns each answer from the logits, or from a written reply if those can't be used."""
        if self._logits and not self._logits_errors:
            try:
                with _tidily():
                    tokens = self._tokenize(QUESTION_PLACEHOLDER, _pixels(image))
                    return self._logits.answer(tokens, questions, job)
            except ChangedHostError as error:
                self._logits_errors.append(str(error))
                warning = f"This ComfyUI's probabilities can't be used ({error}). The judge answers in words."
                logging.warning(warning)
                job.say(warning)
        answers = quiz(partial(self.reply, is_short=True), image, questions, job)
        return [{answer: 1.0} for answer in answers]


def _pixels(image: Image.Image) -> Tensor:
    """Returns the image at no less than the least size of Qwen3-VL's own processor.

    The host would make four tokens of an 80 px crop.
    """
    scale = max(1.0, _MIN_SIDE_PX / sqrt(image.width * image.height))
    return to_tensor(ImageOps.scale(image, scale) if scale > 1 else image)
