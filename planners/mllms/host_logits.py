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
from .answering import Answering, NextLogits, OverflowedError, refuse_circles
from .packing import Packed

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
def _attending(layers: Iterable[nn.Module], mask: Tensor) -> Iterator[None]:
    """Gives each layer this attention mask within the context. The host makes only causal ones."""

    def with_mask(layer: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        return args, kwargs | {"attention_mask": mask}

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(with_mask, with_kwargs=True))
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

    @contextmanager
    def watching_for_circles(self) -> Iterator[None]:
        """Stops the host's `generate` within the context, if its reply begins to repeat itself."""
        written: list[int] = []

        def watch(embedding: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            if inputs[0].numel() == 1:
                written.append(int(inputs[0]))
                refuse_circles(written)

        with self.network.model.embed_tokens.register_forward_pre_hook(watch):
            yield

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
            head = row[:placeholder_index]
            if not self._is_verified:
                self._verify(head, tail, device)
            return self.answering.answers(
                self._next_logits(head, device, job), questions, tail, job
            )

    def _verify(self, head: list[Any], tail: str, device: torch.device) -> None:
        """Raises unless a packed pass agrees with a plain one, on a corner of the picture."""
        head = [t | {"data": t["data"][:, :64, :64]} if isinstance(t, dict) else t for t in head]
        text = _TRIAL_QUESTION + tail
        try:
            hidden, *_ = self._forward([*head, *self._token_ids(text)], device)
            plain_logits = self.network.logits(hidden)[0, -1].float()
            packed_logits = self._next_logits(head, device, Job())([tail, text])[1].float()
        except (AttributeError, TypeError, ValueError, LookupError, RuntimeError) as error:
            # CUDA reports that it is out of memory in errors of several types.
            if isinstance(error, model_management.OOM_EXCEPTION) or "out of memory" in str(error):
                raise
            raise ChangedHostError(repr(error)) from error
        error_size = (packed_logits - plain_logits).norm()
        spread = (plain_logits - plain_logits.mean()).norm()
        if not error_size.isfinite():
            raise OverflowedError
        if error_size > _MAX_LOGIT_ERROR_SHARE * spread:
            raise ChangedHostError("they differ from those of a plain pass")
        self._is_verified = True

    def _token_ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _forward(
        self, head: list[Any], device: torch.device, packed: Packed | None = None
    ) -> tuple[Tensor, Any, int]:
        """Returns the hidden states, the head's key-value cache, and the position that follows it."""
        network, config, dtype = self.network, self.network.model.config, self._dtype(device)
        ids = packed.ids.tolist() if packed else []
        embeds, _, _, images = self.encoder.process_tokens([[*head, *ids]], device)
        positions, image_mask, deepstack = network.build_image_inputs(embeds, images)
        length = embeds.shape[1] - len(ids)
        next_position = int(positions[:, length - 1].max()) + 1
        # The host's own cache may be of a fixed kind, which is written in place.
        shape = 1, config.num_key_value_heads, embeds.shape[1], config.head_dim
        layers = network.model.layers
        empty_cache = [(*embeds.new_empty((2, *shape), dtype=dtype), 0) for _ in layers]
        with ExitStack() as masking:
            if packed:
                positions[:, length:] = next_position + packed.offsets
                masking.enter_context(
                    _attending(layers, packed.attention_mask(length, dtype, True))
                )
            hidden, *_, cache = network.model(
                None,
                embeds=embeds.to(dtype),
                position_ids=positions,
                past_key_values=empty_cache,
                deepstack_embeds=deepstack,
                visual_pos_masks=image_mask,
            )
        # With no room to spare, later texts are added to a copy of it.
        cache = [(keys[:, :, :length], values[:, :, :length], length) for keys, values, _ in cache]
        return hidden, cache, next_position

    def _next_logits(self, head: list[Any], device: torch.device, job: Job) -> NextLogits:
        """Returns a NextLogits whose first texts go with the image, and later ones on its cache."""
        network, dtype = self.network, self._dtype(device)
        cache, next_position = list[Any](), 0

        def next_logits(texts: Sequence[str]) -> Tensor:
            nonlocal cache, next_position
            packed = Packed.of(list(map(self._token_ids, texts)), device)
            if cache:
                embeds = network.model.embed_tokens(packed.ids[None], out_dtype=dtype)
                inputs = {
                    "position_ids": next_position + packed.offsets[None],
                    "past_key_values": cache,
                }
                with _attending(network.model.layers, packed.attention_mask(cache[0][2], dtype)):
                    hidden, *_ = network.model(None, embeds=embeds, **inputs)
            else:
                hidden, cache, next_position = self._forward(head, device, packed)
                job.calls.append((hidden.shape[1], 0))
            lasts = hidden[0, -len(packed.ids) :][packed.ends]
            return torch.as_tensor(network.logits(lasts[:, None])[:, 0])

        return next_logits
