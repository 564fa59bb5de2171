"""A vision-language model that ComfyUI loaded itself, called as its Generate Text node calls it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from PIL import Image

from ...common.job import Job
from ...common.mllm import Answer, Answerer, Message, Question, Sampling, cut_off, yes_or_no
from ...common.pictures import to_tensor
from .host_logits import QUESTION_MARK, HostLogits, token_rows
from .quiz import quiz

# Generate Text's defaults, with sampling off and on.
_GREEDY = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
_SAMPLED = {"top_k": 64, "top_p": 0.95, "min_p": 0.05, "repetition_penalty": 1.05}
# No chat template ends in this many tokens alike.
_PADDING = 4


def _holds_image(tokens: Any) -> bool:
    if isinstance(tokens, dict):
        return tokens.get("type") == "image" or any(map(_holds_image, tokens.values()))
    return isinstance(tokens, list | tuple) and any(map(_holds_image, tokens))


def _is_padded(tokens: Any) -> bool:
    ending = [token for token, *_ in token_rows(tokens)[0][-_PADDING:]]
    return all(isinstance(token, int) for token in ending) and len(set(ending)) == 1


@dataclass(frozen=True)
class ClipMLLM:
    clip: Any
    sampling: Sampling
    # The same for the same weights, so that their answers are remembered.
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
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

    @cached_property
    def _logits(self) -> HostLogits | None:
        return HostLogits.of(self.clip)

    @property
    def shortfall(self) -> str:
        return (
            ""
            if self._logits
            else (
                "This ComfyUI gives no probabilities for this model. It answers in words, which is "
                "slower and less sure. Qwen3-VL gives them."
            )
        )

    def _tokenize(self, text: str, image: torch.Tensor | None) -> Any:
        return self.clip.tokenize(
            text,
            image=image,
            skip_template=False,
            min_length=1,
            thinking=False,
            video=None,
            audio=None,
        )

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        """The host takes one turn and one image, so earlier turns become text."""
        job.stop_if_cancelled()
        turns = [f"Reply:\n{m.text}" if m.role == "assistant" else m.text for m in conversation]
        images = [message.image for message in conversation if message.image]
        tokens = self._tokenize("\n\n".join(turns), to_tensor(images[-1]) if images else None)
        temperature, limit = self.sampling.temperature, self.sampling.max_tokens
        written = self.clip.generate(
            tokens,
            do_sample=bool(temperature),
            max_length=limit,
            **({**_SAMPLED, "temperature": temperature} if temperature else _GREEDY),
            presence_penalty=0.0,
            seed=self.sampling.seed if temperature else None,
        )
        job.calls.append((sum(map(len, token_rows(tokens))), len(written)))
        if len(written) >= limit:
            raise cut_off(limit)
        return str(self.clip.decode(written))

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> Answerer:
        return yes_or_no(self.answer, image, questions, job)

    def answer(self, image: Image.Image, questions: Sequence[Question], job: Job) -> list[Answer]:
        if self._logits:
            tokens = self._tokenize(QUESTION_MARK, to_tensor(image))
            return self._logits.answer(tokens, questions, job)
        return [{said: 1.0} for said in quiz(self.reply, image, questions, job)]
