"""Next-token logits from a Qwen3-VL that ComfyUI loaded, on one pass over the image.

The host has no public call for them, so this takes the steps that its `generate` takes.
"""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from comfy import model_management
from torch import Tensor, nn

from ...common.job import Job
from ...common.mllm import Answer, Question
from ...common.residency import GIB, judges_dtype
from .answering import Answering, NextLogits, OverflowedError

# Stands for the question. One token, which no template holds.
QUESTION_PLACEHOLDER = "X"
# Room for the image's keys and values, its attention, and the output layer in half precision.
_WORKING_MEMORY_BYTES = 3 * GIB // 2
_TRIAL_QUESTION = "Is there anything in the image? Answer yes or no."
# A share of the logits' spread. The error of half precision stays well within it.
_MAX_LOGIT_ERROR_SHARE = 0.03
_NEEDED_METHODS = ("build_image_inputs", "logits")
_NEEDED_FORWARD_ARGUMENTS = {
    "embeds",
    "position_ids",
    "past_key_values",
    "deepstack_embeds",
    "visual_pos_masks",
}


def token_rows(tokens: dict[str, Any]) -> list[list[Any]]:
    """Returns the rows of tokens, without the flags that some tokenizers put beside them."""
    return [row for rows in tokens.values() if isinstance(rows, list) for row in rows]


@contextmanager
def _masks_cut_to_new_tokens(layers: Iterable[nn.Module]) -> Iterator[None]:
    """Trims each layer's attention mask to the rows of the new tokens, within the context.

    After a cache the host expects one token. For more, it makes mask rows for the cached ones too.
    """

    def cut(layer: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        mask, new_token_count = kwargs["attention_mask"], kwargs["x"].shape[1]
        return args, kwargs | {
            "attention_mask": None if mask is None else mask[..., -new_token_count:, :]
        }

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(cut, with_kwargs=True))
        yield


class ChangedHostError(Exception):
    """The host's `generate` no longer takes the steps that this module takes."""


class HostLogits:
    """Answers questions about an image from the logits of a model that the host loaded."""

    def __init__(self, clip: Any, encoder: Any, tokenizer: Any) -> None:
        self.clip, self.encoder, self.network = clip, encoder, encoder.transformer
        self.tokenizer, self.answering = tokenizer, Answering(tokenizer)
        self._is_verified = False
        # True once half precision has overflowed. From then on it computes in float32.
        self._has_overflowed = False

    @classmethod
    def of(cls, clip: Any) -> "HostLogits | None":
        """Returns an instance for the CLIP, or None if the model or host is built another way."""
        try:
            encoder = getattr(clip.cond_stage_model, clip.cond_stage_model.clip)
            tokenizer = getattr(clip.tokenizer, clip.tokenizer.clip).tokenizer
            network = encoder.transformer
            forward_arguments = inspect.signature(network.model.forward).parameters.keys()
        except AttributeError:
            return None
        is_supported = (
            all(hasattr(network, name) for name in _NEEDED_METHODS)
            and forward_arguments >= _NEEDED_FORWARD_ARGUMENTS
        )
        return cls(clip, encoder, tokenizer) if is_supported else None

    def answer(self, tokens: Any, questions: Sequence[Question], job: Job) -> list[Answer]:
        """Returns an answer to each question, trying again in float32 after an overflow.

        `tokens` are those of the image, with QUESTION_PLACEHOLDER for a question.
        """
        try:
            return self._answer(tokens, questions, job)
        except OverflowedError:
            if self._has_overflowed:
                raise
            self._has_overflowed = True
            return self._answer(tokens, questions, job)

    def _dtype(self, device: torch.device) -> torch.dtype:
        return torch.float32 if self._has_overflowed else judges_dtype(device)

    def _answer(self, tokens: Any, questions: Sequence[Question], job: Job) -> list[Answer]:
        job.stop_if_cancelled()
        row = [token for token, *_ in token_rows(tokens)[0]]
        (placeholder_id,) = self._token_ids(QUESTION_PLACEHOLDER)
        placeholder_index = len(row) - 1 - row[::-1].index(placeholder_id)
        tail = self.tokenizer.decode(row[placeholder_index + 1 :])
        model_management.load_models_gpu([self.clip.patcher], _WORKING_MEMORY_BYTES)
        device = self.clip.patcher.load_device
        with getattr(model_management, "cuda_device_context", nullcontext)(device):
            next_logits = self._verified_next_logits(row[:placeholder_index], tail, device, job)
            with _masks_cut_to_new_tokens(self.network.model.layers):
                return self.answering.answers(next_logits, questions, tail, job)

    def _verified_next_logits(
        self, head: list[Any], tail: str, device: torch.device, job: Job
    ) -> NextLogits:
        """Returns `_cached_next_logits`, after checking once that it agrees with a plain pass."""
        if self._is_verified:
            return self._cached_next_logits(head, device, job)
        text = _TRIAL_QUESTION + tail
        try:
            hidden, *_ = self._forward([*head, *self._token_ids(text)], device)
            next_logits = self._cached_next_logits(head, device, job)
            with _masks_cut_to_new_tokens(self.network.model.layers):
                cached_logits = next_logits(text).float()
                plain_logits = self.network.logits(hidden)[0, -1].float()
        except (AttributeError, TypeError, ValueError, LookupError, RuntimeError) as error:
            # CUDA reports that it is out of memory in errors of several types.
            if isinstance(error, model_management.OOM_EXCEPTION) or "out of memory" in str(error):
                raise
            raise ChangedHostError(repr(error)) from error
        if not (cached_logits - plain_logits).isfinite().all():
            raise OverflowedError
        if (cached_logits - plain_logits).norm() > _MAX_LOGIT_ERROR_SHARE * (
            plain_logits - plain_logits.mean()
        ).norm():
            raise ChangedHostError("they differ from those of a plain pass")
        self._is_verified = True
        return next_logits

    def _token_ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _forward(self, tokens: list[Any], device: torch.device) -> tuple[Tensor, Any, int]:
        """Returns the hidden states, the key-value cache, and the position of the next token."""
        network, config = self.network, self.network.model.config
        dtype = self._dtype(device)
        embeds, _, _, images = self.encoder.process_tokens([tokens], device)
        positions, image_mask, deepstack = network.build_image_inputs(embeds, images)
        # The cache is just large enough for the image, so each question is added to a copy and the
        # image's part stays. The host's own cache may be of a fixed kind, written in place.
        shape = 1, config.num_key_value_heads, embeds.shape[1], config.head_dim
        empty_cache = [
            (*embeds.new_empty((2, *shape), dtype=dtype), 0) for _ in network.model.layers
        ]
        hidden, *_, cache = network.model(
            None,
            embeds=embeds.to(dtype),
            position_ids=positions,
            past_key_values=empty_cache,
            deepstack_embeds=deepstack,
            visual_pos_masks=image_mask,
        )
        return hidden, cache, int(positions[:, -1].max()) + 1

    def _cached_next_logits(self, head: list[Any], device: torch.device, job: Job) -> NextLogits:
        """Returns a NextLogits that runs each text on the cache of one pass over the image."""
        network, dtype = self.network, self._dtype(device)
        hidden, cache, next_position = self._forward(head, device)
        job.calls.append((hidden.shape[1], 0))

        def next_logits(text: str) -> Tensor:
            ids = torch.tensor([self._token_ids(text)], device=device)
            positions = next_position + torch.arange(ids.shape[1], device=device)[None]
            embeds = network.model.embed_tokens(ids, out_dtype=dtype)
            hidden, *_ = network.model(
                None, embeds=embeds, position_ids=positions, past_key_values=cache
            )
            return torch.as_tensor(network.logits(hidden)[0, -1])

        return next_logits
