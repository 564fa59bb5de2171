"""Any transformers vision-language model, under ComfyUI's memory manager."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from PIL import Image
from torch import Tensor

from ...common import residency
from ...common.extras import require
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
from .answering import PLACEHOLDER, Answering, NextLogits, refuse_circles
from .packing import Packed

HUB_MODELS = (
    "Qwen/Qwen3-VL-4B-Instruct",
    "Qwen/Qwen3-VL-2B-Instruct",
    "Qwen/Qwen3-VL-8B-Instruct",
    "HuggingFaceTB/SmolVLM-256M-Instruct",
)
# Architectures for which a test shows that one pass over the image answers as full passes do.
SHARES_IMAGE_PASS = ("idefics3", "qwen3_vl")
# A smaller model can't compare, verify a count or tell left from right.
_SMALL_MODEL_PARAMETERS = 1e9
_OVERFLOW_IN_FLOAT16 = ("gemma", "paligemma")


def _load(source: str, device: torch.device) -> tuple[Any, Any, torch.dtype]:
    """Returns the model, its processor, and the precision to compute in."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise ValueError(
            f"This is a '{config.model_type}' model, which can't look at an image and reply. "
            f"Choose a vision-language model, such as {HUB_MODELS[0]}."
        )
    processor = transformers.AutoProcessor.from_pretrained(source, trust_remote_code=False)
    if not processor.chat_template:
        raise ValueError("This model has no chat template. Choose its instruction-tuned variant.")
    # Tiles multiply the cost by 17 and help with small print, which is not our question.
    if hasattr(processor.image_processor, "do_image_splitting"):
        processor.image_processor.do_image_splitting = False
    if getattr(config, "quantization_config", None):
        require("accelerate", "A quantised model")
    needs_range = config.model_type.startswith(_OVERFLOW_IN_FLOAT16)
    dtype = residency.preferred_dtype(device) if needs_range else residency.judges_dtype(device)
    if needs_range and dtype == torch.float16:
        dtype = torch.float32
    # In float32 a large model's weights would double, so they stay as the file has them.
    storage_dtype = "auto" if dtype == torch.float32 else dtype
    loader = transformers.AutoModelForImageTextToText
    model = loader.from_pretrained(source, torch_dtype=storage_dtype, trust_remote_code=False)
    residency.enable_weight_streaming(model)
    if dtype == torch.float32:
        is_small = model.num_parameters() < _SMALL_MODEL_PARAMETERS
        residency.convert_layers(
            list(model.modules()) if is_small else residency.fixed_layers(model), dtype
        )
    return model, processor, dtype


def _source_identity(source: str) -> str:
    """Returns a string that names the model, and changes when its local files do."""
    files = sorted(Path(source).glob("*")) if Path(source).is_dir() else []
    return repr((source, [(file.name, file.stat().st_mtime_ns) for file in files]))


class Network:
    """A loaded model. One copy serves every node that names the model, whatever its seed."""

    def __init__(self, source: str) -> None:
        device, offload = residency.auxiliary_devices()
        self.model, self.processor, self.dtype = _load(source, device)
        self.resident = residency.Resident([self.model], device, offload)
        self.answering = Answering(self.processor.tokenizer)


_networks: WeakValueDictionary[str, Network] = WeakValueDictionary()


def loaded_network(source: str) -> Network | None:
    """Returns the model's network if it is still in memory, without loading it."""
    return _networks.get(_source_identity(source))


class LocalMLLM:
    """An MLLM over a shared Network, with one node's sampling settings."""

    concurrency = 1

    def __init__(self, source: str, sampling: Sampling) -> None:
        self.source, self.sampling = source, sampling
        self.identity = _source_identity(source)
        self.network = _networks[self.identity] = loaded_network(source) or Network(source)
        self.model, self.processor = self.network.model, self.network.processor
        self.resident, self.tokenizer = self.network.resident, self.processor.tokenizer
        self.shares_image_pass = self.model.config.model_type in SHARES_IMAGE_PASS
        self.grade = "small" if self.model.num_parameters() < _SMALL_MODEL_PARAMETERS else "mllm"

    def __repr__(self) -> str:
        return f"LocalMLLM({self.source!r}, {self.sampling})"

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        temperature, limit = self.sampling.temperature, self.sampling.max_tokens
        plain = self.network.answering.without_control_tokens
        messages = [Message(m.role, plain(m.text), m.image) for m in conversation]
        inputs = self._encode(self._render(messages), [m.image for m in messages if m.image])
        prompt_length = inputs["input_ids"].shape[1]

        def report_progress(tokens: Tensor, scores: Tensor) -> Tensor:
            job.stop_if_cancelled()
            job.progress(tokens.shape[1] - prompt_length, limit)
            refuse_circles(tokens[0, prompt_length:].tolist())
            return scores

        torch.manual_seed(self.sampling.seed)
        sampling_options = {"temperature": temperature} if temperature else {}
        # Qwen3-VL's prose repeats itself if it is greedy. Its files hold its makers' settings.
        is_prose = not conversation[-1].form
        loops_if_greedy = is_prose and self.model.config.model_type.startswith("qwen3_vl")
        generated = self.model.generate(
            **inputs,
            **sampling_options,
            do_sample=bool(sampling_options) or loops_if_greedy,
            max_new_tokens=limit,
            logits_processor=[report_progress],
        )[0, prompt_length:]
        job.calls.append((prompt_length, len(generated)))
        if len(generated) >= limit:
            raise cut_off_error(limit)
        return str(self.tokenizer.decode(generated, skip_special_tokens=True))

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> Answerer:
        return look_by_answering(self.answer, image, questions, job)

    def answer(self, image: Image.Image, questions: Sequence[Question], job: Job) -> list[Answer]:
        job.stop_if_cancelled()
        head, tail = self._render([Message("user", PLACEHOLDER, image)]).split(PLACEHOLDER)
        prepare = self._cached_next_logits if self.shares_image_pass else self._uncached_next_logits
        return self.network.answering.answers(prepare(head, image, job), questions, tail, job)

    def _uncached_next_logits(self, head: str, image: Image.Image, job: Job) -> NextLogits:
        """Returns a NextLogits that runs the image again with each text."""

        def one(text: str) -> Tensor:
            inputs = self._encode(head + text, [image])
            job.calls.append((inputs["input_ids"].shape[1], 1))
            return torch.as_tensor(self.model(**inputs).logits[0, -1])

        return lambda texts: torch.stack(list(map(one, texts)))

    def _cached_next_logits(self, head: str, image: Image.Image, job: Job) -> NextLogits:
        """Returns a NextLogits that runs its texts together, on the cache of one pass over the image."""
        inputs = self._encode(head, [image])
        head_length = inputs["input_ids"].shape[1]
        # transformers has renamed the cache, and once needed to be told its length.
        accepted = inspect.signature(self.model.forward).parameters
        cache_argument = "cache" if "cache" in accepted else "past_key_values"
        cache = self.model(**inputs, use_cache=True, logits_to_keep=1)[cache_argument]
        job.calls.append((head_length, 0))

        # Qwen3-VL gives an image fewer positions than tokens.
        shift = getattr(self.model.model, "rope_deltas", None)

        def next_logits(texts: Sequence[str]) -> Tensor:
            encoded = self.tokenizer(list(texts), add_special_tokens=False)["input_ids"]
            packed = Packed.of(encoded, self.resident.device)
            positions = head_length + packed.offsets[None]
            inputs = {
                cache_argument: cache,
                "attention_mask": packed.attention_mask(head_length, self.network.dtype),
                "position_ids": positions
                if shift is None
                else (positions + shift).expand(3, 1, -1),
            }
            if "cache_position" in accepted:
                inputs["cache_position"] = head_length + torch.arange(len(packed.ids)).to(positions)
            outputs = self.model(
                packed.ids[None], use_cache=True, logits_to_keep=packed.ends, **inputs
            )
            cache.crop(-len(packed.ids))
            return torch.as_tensor(outputs.logits[0])

        return next_logits

    def _render(self, conversation: Sequence[Message]) -> str:
        """Returns the conversation in the model's chat template, with thinking turned off."""
        messages = [
            {
                "role": message.role,
                "content": [
                    *([{"type": "image"}] if message.image else []),
                    {"type": "text", "text": message.text},
                ],
            }
            for message in conversation
        ]
        can_think = "enable_thinking" in str(self.processor.chat_template)
        options = {"enable_thinking": False} if can_think else {}
        return str(
            self.processor.apply_chat_template(messages, add_generation_prompt=True, **options)
        )

    def _encode(self, text: str, images: list[Image.Image]) -> Any:
        """Returns the model's inputs on its device, after loading the model there."""
        self.resident.load(2 * residency.GIB)
        has_bos = text.startswith(self.tokenizer.bos_token or PLACEHOLDER)
        inputs = self.processor(
            text=[text],
            images=[images] if images else None,
            add_special_tokens=not has_bos,
            return_tensors="pt",
        )
        return inputs.to(self.resident.device, self.network.dtype)
