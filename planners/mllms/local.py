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
from ...common.mllm import Answer, Answerer, Message, Question, Sampling, cut_off, yes_or_no
from .answering import PLACEHOLDER, Answering, NextLogits

HUB_MODELS = (
    "Qwen/Qwen3-VL-4B-Instruct",
    "Qwen/Qwen3-VL-2B-Instruct",
    "Qwen/Qwen3-VL-8B-Instruct",
    "HuggingFaceTB/SmolVLM-256M-Instruct",
)
# Architectures for which a test shows that one pass over the image answers as full passes do.
SHARES_IMAGE_PASS = ("idefics3", "qwen3_vl")
# Parameters. Below this, a model can't compare, count to order or tell left from right.
_SMALL = 1e9
# These overflow in float16.
_NEED_RANGE = ("gemma", "paligemma")


def _load(source: str, device: torch.device) -> tuple[Any, Any, torch.dtype]:
    """The model, its processor, and the precision to compute in."""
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
    needs_range = config.model_type.startswith(_NEED_RANGE)
    dtype = residency.preferred_dtype(device) if needs_range else residency.judges_dtype(device)
    if needs_range and dtype == torch.float16:
        dtype = torch.float32
    # In float32 a large model's weights would double, so they stay as the file has them.
    stored = "auto" if dtype == torch.float32 else dtype
    loader = transformers.AutoModelForImageTextToText
    model = loader.from_pretrained(source, torch_dtype=stored, trust_remote_code=False)
    residency.let_stream(model)
    if dtype == torch.float32:
        is_small = model.num_parameters() < _SMALL
        residency.convert(
            list(model.modules()) if is_small else residency.fixed_layers(model), dtype
        )
    return model, processor, dtype


def _version(source: str) -> str:
    files = sorted(Path(source).glob("*")) if Path(source).is_dir() else []
    return repr((source, [(file.name, file.stat().st_mtime_ns) for file in files]))


class Network:
    """One copy serves every node that names the model, whatever its seed."""

    def __init__(self, source: str) -> None:
        device, offload = residency.auxiliary_devices()
        self.model, self.processor, self.dtype = _load(source, device)
        self.resident = residency.Resident([self.model], device, offload)
        self.answering = Answering(self.processor.tokenizer)


_networks: WeakValueDictionary[str, Network] = WeakValueDictionary()


def loaded_network(source: str) -> Network | None:
    return _networks.get(_version(source))


class LocalMLLM:
    concurrency = 1

    def __init__(self, source: str, sampling: Sampling) -> None:
        self.source, self.sampling, self.identity = source, sampling, _version(source)
        self.network = _networks[self.identity] = loaded_network(source) or Network(source)
        self.model, self.processor = self.network.model, self.network.processor
        self.resident, self.tokenizer = self.network.resident, self.processor.tokenizer
        self.shares_image_pass = self.model.config.model_type in SHARES_IMAGE_PASS
        self.grade = "small" if self.model.num_parameters() < _SMALL else "mllm"

    def __repr__(self) -> str:
        return f"LocalMLLM({self.source!r}, {self.sampling})"

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        temperature, limit = self.sampling.temperature, self.sampling.max_tokens
        plain = [
            Message(m.role, self.network.answering.plain(m.text), m.image) for m in conversation
        ]
        inputs = self._encode(self._render(plain), [m.image for m in plain if m.image])
        start = inputs["input_ids"].shape[1]

        def report(tokens: Tensor, scores: Tensor) -> Tensor:
            job.stop_if_cancelled()
            job.progress(tokens.shape[1] - start, limit)
            return scores

        torch.manual_seed(self.sampling.seed)
        chance = {"temperature": temperature} if temperature else {}
        # Greedy, it goes round in circles. Its own files hold its makers' settings.
        loops = self.model.config.model_type.startswith("qwen3_vl")
        written = self.model.generate(
            **inputs,
            **chance,
            do_sample=bool(chance) or loops,
            max_new_tokens=limit,
            logits_processor=[report],
        )[0, start:]
        job.calls.append((start, len(written)))
        if len(written) >= limit:
            raise cut_off(limit)
        return str(self.tokenizer.decode(written, skip_special_tokens=True))

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> Answerer:
        return yes_or_no(self.answer, image, questions, job)

    def answer(self, image: Image.Image, questions: Sequence[Question], job: Job) -> list[Answer]:
        job.stop_if_cancelled()
        head, tail = self._render([Message("user", PLACEHOLDER, image)]).split(PLACEHOLDER)
        prepare = self._after_image if self.shares_image_pass else self._from_scratch
        return self.network.answering.answers(prepare(head, image, job), questions, tail, job)

    def _from_scratch(self, head: str, image: Image.Image, job: Job) -> NextLogits:
        def next_logits(text: str) -> Tensor:
            inputs = self._encode(head + text, [image])
            job.calls.append((inputs["input_ids"].shape[1], 1))
            return torch.as_tensor(self.model(**inputs).logits[0, -1])

        return next_logits

    def _after_image(self, head: str, image: Image.Image, job: Job) -> NextLogits:
        """Runs the image once, and each question on top of its key-value cache."""
        inputs = self._encode(head, [image])
        start = inputs["input_ids"].shape[1]
        # transformers has renamed the cache, and once needed to be told its length.
        accepted = inspect.signature(self.model.forward).parameters
        name = "cache" if "cache" in accepted else "past_key_values"
        cache = self.model(**inputs, use_cache=True, logits_to_keep=1)[name]
        job.calls.append((start, 0))

        def next_logits(text: str) -> Tensor:
            encoded = self.tokenizer(text, add_special_tokens=False, return_tensors="pt")
            ids = encoded["input_ids"].to(self.resident.device)
            extra = {name: cache}
            if "cache_position" in accepted:
                extra["cache_position"] = start + torch.arange(ids.shape[1], device=ids.device)
            logits: Tensor = self.model(ids, use_cache=True, logits_to_keep=1, **extra).logits
            cache.crop(-ids.shape[1])
            return logits[0, -1]

        return next_logits

    def _render(self, conversation: Sequence[Message]) -> str:
        messages = [
            {
                "role": m.role,
                "content": [
                    *([{"type": "image"}] if m.image else []),
                    {"type": "text", "text": m.text},
                ],
            }
            for m in conversation
        ]
        thinks = "enable_thinking" in str(self.processor.chat_template)
        options = {"add_generation_prompt": True} | ({"enable_thinking": False} if thinks else {})
        return str(self.processor.apply_chat_template(messages, **options))

    def _encode(self, text: str, images: list[Image.Image]) -> Any:
        self.resident.load(2 * residency.GIB)
        has_start = text.startswith(self.tokenizer.bos_token or PLACEHOLDER)
        inputs = self.processor(
            text=[text],
            images=[images] if images else None,
            add_special_tokens=not has_start,
            return_tensors="pt",
        )
        return inputs.to(self.resident.device, self.network.dtype)
