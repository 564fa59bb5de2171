"""Any transformers vision-language model, under ComfyUI's memory manager."""

import inspect
import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ...common.job import Job
from ...common.mllm import (
    NUMBER_WORDS,
    Answer,
    Answerer,
    Message,
    PlannerError,
    Question,
    Sampling,
    cut_off,
    yes_or_no,
)
from ...common.residency import GIB, Resident, auxiliary_devices, preferred_dtype
from ..prompts import QUESTIONS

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
_LONGEST_WORDS = 48
_PLACEHOLDER = "\ue000"


def _load(source: str, dtype: torch.dtype) -> tuple[Any, Any]:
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
    loader = transformers.AutoModelForImageTextToText
    return loader.from_pretrained(source, torch_dtype=dtype, trust_remote_code=False), processor


class LocalMLLM:
    concurrency = 1

    def __init__(self, source: str, sampling: Sampling) -> None:
        device, offload = auxiliary_devices()
        self.source, self.sampling = source, sampling
        self.model, self.processor = _load(source, preferred_dtype(device))
        self.resident = Resident([self.model], device, offload)
        self.shares_image_pass = self.model.config.model_type in SHARES_IMAGE_PASS
        self.tokenizer = self.processor.tokenizer
        self.identity = uuid.uuid4().hex
        self.grade = "small" if self.model.num_parameters() < _SMALL else "mllm"
        self.options = {
            "yes/no": {word: self._spellings(word) for word in ("yes", "no")},
            "number": {
                str(n): self._spellings(word, str(n)) for n, word in enumerate(NUMBER_WORDS)
            },
        }
        self.options["number"]["0"] += self._spellings("none", "no")
        added = self.tokenizer.added_tokens_decoder.values()
        controls = [re.escape(token.content) for token in added if token.special]
        self.control_tokens = re.compile("|".join([*controls, _PLACEHOLDER]))

    def __repr__(self) -> str:
        return f"LocalMLLM({self.source!r}, {self.sampling})"

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        temperature, limit = self.sampling.temperature, self.sampling.max_tokens
        plain = [Message(m.role, self._plain(m.text), m.image) for m in conversation]
        inputs = self._encode(self._render(plain), [m.image for m in plain if m.image])
        start = inputs["input_ids"].shape[1]

        def report(tokens: Tensor, scores: Tensor) -> Tensor:
            job.stop_if_cancelled()
            job.progress(tokens.shape[1] - start, limit)
            return scores

        torch.manual_seed(self.sampling.seed)
        chance = {"temperature": temperature} if temperature else {}
        written = self.model.generate(
            **inputs,
            **chance,
            do_sample=bool(chance),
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
        head, tail = self._render([Message("user", _PLACEHOLDER, image)]).split(_PLACEHOLDER)
        prepare = self._after_image if self.shares_image_pass else self._from_scratch
        next_logits, answers = prepare(head, image, job), list[Answer]()
        for question in questions:
            job.stop_if_cancelled()
            job.progress(len(answers) + 1, len(questions))
            text = QUESTIONS[question.form].format(question=self._plain(question.text)) + tail
            if question.form == "words":
                answers.append({self._words(next_logits, text, job): 1.0})
            else:
                answers.append(self._choice(next_logits, text, question.form))
        return answers

    def _choice(self, next_logits: Callable[[str], Tensor], text: str, form: str) -> Answer:
        """The probability of each answer as the first token."""
        chances = next_logits(text).cpu().double().softmax(0)
        if chances.isnan().any():
            raise PlannerError("The model's numbers overflowed. Start ComfyUI with --force-fp32.")
        answer = {said: float(chances[ids].sum()) for said, ids in self.options[form].items()}
        first = self.tokenizer.decode(chances.argmax())
        if form == "number" and first.strip() in ("1", "2"):  # Or the start of 12.
            longer = first.strip() + self.tokenizer.decode(next_logits(text + first).argmax())
            if longer.isdigit():
                answer[longer], answer[first.strip()] = answer[first.strip()], 0.0
        return answer

    def _words(self, next_logits: Callable[[str], Tensor], text: str, job: Job) -> str:
        written: list[int] = []
        while len(written) < _LONGEST_WORDS:
            job.stop_if_cancelled()
            token = int(next_logits(text + self.tokenizer.decode(written)).argmax())
            if self.control_tokens.fullmatch(self.tokenizer.decode(token)):
                break
            written.append(token)
        return str(self.tokenizer.decode(written)).strip()

    def _from_scratch(self, head: str, image: Image.Image, job: Job) -> Callable[[str], Tensor]:
        def next_logits(text: str) -> Tensor:
            inputs = self._encode(head + text, [image])
            job.calls.append((inputs["input_ids"].shape[1], 1))
            return torch.as_tensor(self.model(**inputs).logits[0, -1])

        return next_logits

    def _after_image(self, head: str, image: Image.Image, job: Job) -> Callable[[str], Tensor]:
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

    def _spellings(self, *words: str) -> list[int]:
        """The single tokens that spell any of them."""
        forms = {
            space + form for space in ("", " ") for word in words for form in (word, word.title())
        }
        encodings = [
            self.tokenizer.encode(form, add_special_tokens=False) for form in sorted(forms)
        ]
        return sorted({ids[0] for ids in encodings if len(ids) == 1})

    def _plain(self, text: str) -> str:
        """A prompt that mentions <image> must not be taken for one."""
        return self.control_tokens.sub(" ", text)

    def _render(self, conversation: Sequence[Message]) -> str:
        messages = [
            {
                "role": m.role,
                "content": [{"type": "image"}] * bool(m.image) + [{"type": "text", "text": m.text}],
            }
            for m in conversation
        ]
        thinks = "enable_thinking" in str(self.processor.chat_template)
        options = {"add_generation_prompt": True} | ({"enable_thinking": False} if thinks else {})
        return str(self.processor.apply_chat_template(messages, **options))

    def _encode(self, text: str, images: list[Image.Image]) -> Any:
        self.resident.load(2 * GIB)
        has_start = text.startswith(self.tokenizer.bos_token or _PLACEHOLDER)
        inputs = self.processor(
            text=[text],
            images=[images] if images else None,
            add_special_tokens=not has_start,
            return_tensors="pt",
        )
        return inputs.to(self.resident.device, self.model.dtype)
