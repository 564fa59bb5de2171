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
QUESTION_MARK = "X"
# The image's keys and values, its attention, and the output layer in half precision.
_WORKING_MEMORY = 3 * GIB // 2
_TRIAL = "Is there anything in the image? Answer yes or no."
# Of the logits' spread. Half precision stays well within it.
_MOST_APART = 0.03
_NEEDED = ("build_image_inputs", "logits")
_PASS_INPUTS = {"embeds", "position_ids", "past_key_values", "deepstack_embeds", "visual_pos_masks"}


def token_rows(tokens: dict[str, Any]) -> list[list[Any]]:
    """Some tokenizers put flags beside the rows."""
    return [row for rows in tokens.values() if isinstance(rows, list) for row in rows]


@contextmanager
def _masks_cut_to_new_tokens(layers: Iterable[nn.Module]) -> Iterator[None]:
    """After a cache the host expects one token. For more, it makes mask rows for the cached ones too."""

    def cut(layer: nn.Module, given: Any, named: dict[str, Any]) -> Any:
        mask, count = named["attention_mask"], named["x"].shape[1]
        return given, named | {"attention_mask": None if mask is None else mask[..., -count:, :]}

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(cut, with_kwargs=True))
        yield


class ChangedHostError(Exception):
    """Its steps are no longer those that are taken here."""


class HostLogits:
    def __init__(self, clip: Any, encoder: Any, tokenizer: Any) -> None:
        self.clip, self.encoder, self.network = clip, encoder, encoder.transformer
        self.tokenizer, self.answering = tokenizer, Answering(tokenizer)
        self._is_trusted = False
        # In half precision, which is then given up.
        self._overflows = False

    @classmethod
    def of(cls, clip: Any) -> "HostLogits | None":
        """None where the model or the host is built another way."""
        try:
            encoder = getattr(clip.cond_stage_model, clip.cond_stage_model.clip)
            tokenizer = getattr(clip.tokenizer, clip.tokenizer.clip).tokenizer
            network = encoder.transformer
            takes = inspect.signature(network.model.forward).parameters.keys()
        except AttributeError:
            return None
        is_known = all(hasattr(network, name) for name in _NEEDED) and takes >= _PASS_INPUTS
        return cls(clip, encoder, tokenizer) if is_known else None

    def answer(self, tokens: Any, questions: Sequence[Question], job: Job) -> list[Answer]:
        """`tokens` are those of the image with QUESTION_MARK for a question."""
        try:
            return self._answer(tokens, questions, job)
        except OverflowedError:
            if self._overflows:
                raise
            self._overflows = True
            return self._answer(tokens, questions, job)

    def _dtype(self, device: torch.device) -> torch.dtype:
        return torch.float32 if self._overflows else judges_dtype(device)

    def _answer(self, tokens: Any, questions: Sequence[Question], job: Job) -> list[Answer]:
        job.stop_if_cancelled()
        row = [token for token, *_ in token_rows(tokens)[0]]
        (mark,) = self._ids(QUESTION_MARK)
        place = len(row) - 1 - row[::-1].index(mark)
        tail = self.tokenizer.decode(row[place + 1 :])
        model_management.load_models_gpu([self.clip.patcher], _WORKING_MEMORY)
        device = self.clip.patcher.load_device
        with getattr(model_management, "cuda_device_context", nullcontext)(device):
            next_logits = self._checked(row[:place], tail, device, job)
            with _masks_cut_to_new_tokens(self.network.model.layers):
                return self.answering.answers(next_logits, questions, tail, job)

    def _checked(self, head: list[Any], tail: str, device: torch.device, job: Job) -> NextLogits:
        """The first time, a question after the image is compared with one plain pass over both."""
        if self._is_trusted:
            return self._after_image(head, device, job)
        text = _TRIAL + tail
        try:
            hidden, *_ = self._pass([*head, *self._ids(text)], device)
            next_logits = self._after_image(head, device, job)
            with _masks_cut_to_new_tokens(self.network.model.layers):
                ours, plain = next_logits(text).float(), self.network.logits(hidden)[0, -1].float()
        except (AttributeError, TypeError, ValueError, LookupError, RuntimeError) as error:
            # CUDA says so in errors of several types.
            if isinstance(error, model_management.OOM_EXCEPTION) or "out of memory" in str(error):
                raise
            raise ChangedHostError(repr(error)) from error
        if not (ours - plain).isfinite().all():
            raise OverflowedError
        if (ours - plain).norm() > _MOST_APART * (plain - plain.mean()).norm():
            raise ChangedHostError("they differ from those of a plain pass")
        self._is_trusted = True
        return next_logits

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _pass(self, tokens: list[Any], device: torch.device) -> tuple[Tensor, Any, int]:
        """The hidden states, the cache, and the position of the token that would come next."""
        network, dtype, config = self.network, self._dtype(device), self.network.model.config
        embeds, _, _, images = self.encoder.process_tokens([tokens], device)
        positions, image_mask, deepstack = network.build_image_inputs(embeds, images)
        # Just large enough, so that each question is added to a copy and the image's part stays.
        # The host's own may be of a fixed kind, which is written in place.
        shape = 1, config.num_key_value_heads, embeds.shape[1], config.head_dim
        empty = [(*embeds.new_empty((2, *shape), dtype=dtype), 0) for _ in network.model.layers]
        hidden, *_, cache = network.model(
            None,
            embeds=embeds.to(dtype),
            position_ids=positions,
            past_key_values=empty,
            deepstack_embeds=deepstack,
            visual_pos_masks=image_mask,
        )
        return hidden, cache, int(positions[:, -1].max()) + 1

    def _after_image(self, head: list[Any], device: torch.device, job: Job) -> NextLogits:
        network, dtype = self.network, self._dtype(device)
        hidden, cache, next_position = self._pass(head, device)
        job.calls.append((hidden.shape[1], 0))

        def next_logits(text: str) -> Tensor:
            ids = torch.tensor([self._ids(text)], device=device)
            places = next_position + torch.arange(ids.shape[1], device=device)[None]
            words = network.model.embed_tokens(ids, out_dtype=dtype)
            hidden, *_ = network.model(
                None, embeds=words, position_ids=places, past_key_values=cache
            )
            return torch.as_tensor(network.logits(hidden)[0, -1])

        return next_logits
