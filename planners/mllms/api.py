"""Any OpenAI-compatible service as the MLLM."""

import base64
import io
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image

from ...common.job import Job
from ...common.mllm import (
    NUMBER_WORDS,
    Answer,
    Answerer,
    Message,
    PlannerError,
    Question,
    Sampling,
    check_size,
    cut_off,
    yes_or_no,
)
from ...common.secrecy import HIDDEN, looks_like_key
from . import ollama
from .profiles import Profile, find_profile, read_credentials
from .quiz import quiz
from .transport import Connection, Json, exchange

# Services have many words for a reply that ended early, so only these count as whole.
_FINISHED = set(
    "stop stop_sequence end end_turn eos eos_token complete completed finished normal".split()
)
_RAN_OUT = set(
    "length model_length max_tokens max_output_tokens model_context_window_exceeded".split()
)
# Seconds.
_MOMENT = 2.0
_MAX_MODEL_NAME = 500


def _message(message: Message) -> Json:
    if not message.image:
        return {"role": message.role, "content": message.text}
    message.image.save(jpeg := io.BytesIO(), "JPEG", quality=92)
    url = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
    picture = {"type": "image_url", "image_url": {"url": url, "detail": "high"}}
    return {"role": message.role, "content": [picture, {"type": "text", "text": message.text}]}


def _held_to(form: Any) -> Json:
    schema = {"name": "reply", "strict": True, "schema": form}
    return {"response_format": {"type": "json_schema", "json_schema": schema}} if form else {}


def _at(data: Any, *path: str | int) -> Any:
    """Replies are not validated, and any part may be missing or of another type."""
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def _text(completion: Json, limit: int) -> str:
    choice = _at(completion, "choices", 0)
    finish = str(_at(choice, "finish_reason") or "stop").lower()
    content = _at(choice, "message", "content")
    if {finish, str(_at(choice, "native_finish_reason")).lower()} & _RAN_OUT:
        raise cut_off(limit)
    if refusal := _at(choice, "message", "refusal"):
        raise PlannerError(f"The model refused: {str(refusal)[:200]}")
    if finish not in _FINISHED or not _at(choice, "message"):
        raise PlannerError(f"The service blocked or lost the reply (finish reason: {finish[:60]}).")
    if isinstance(content, list):
        return "".join(str(_at(part, "text") or "") for part in content)
    return str(content or "")


def _spoken(token: Any) -> str:
    """A token as an answer: yes, no, or a number in digits."""
    word = str(_at(token, "token")).strip(' "').lower()
    if word in NUMBER_WORDS:
        return str(NUMBER_WORDS.index(word))
    return word if word in ("yes", "no") else ""


def _with_chances(
    answers: Sequence[str], questions: Sequence[Question], completion: Json
) -> list[Answer]:
    """Probabilities are a bonus, taken only when their tokens line up with the text."""
    tokens = [t for t in _at(completion, "choices", 0, "logprobs", "content") or [] if _spoken(t)]
    closed = [index for index, question in enumerate(questions) if question.form != "words"]
    found: list[Answer] = [{answer: 1.0} for answer in answers]
    if list(map(_spoken, tokens)) == [answers[index] for index in closed]:
        for index, token in zip(closed, tokens, strict=True):
            mass: dict[str, float] = defaultdict(float)
            for option in _at(token, "top_logprobs") or []:
                if _spoken(option) and isinstance(logprob := _at(option, "logprob"), int | float):
                    mass[_spoken(option)] += math.exp(min(logprob, 0))
            if mass and max(mass, key=mass.__getitem__) == answers[index]:
                found[index] = dict(mass)
    return found


def _loops_at(temperature: float, model: str) -> bool:
    """From its third version on, Gemini's makers advise leaving its temperature alone."""
    return not temperature and bool(re.search(r"gemini-(?![12]\.)", model.lower()))


def check_model_name(model: str) -> None:
    if model == HIDDEN or looks_like_key(model):
        raise ValueError(
            "The model box holds a key. Clear it, since a workflow is saved in every picture, "
            "and put the key in the profiles file."
        )
    if len(model) > _MAX_MODEL_NAME:
        raise ValueError(f"The model's name is over {_MAX_MODEL_NAME} characters.")


@dataclass(frozen=True)
class ApiMLLM:
    """Plain data. The profile is looked up and the key read inside each call."""

    profiles_file: Path
    profile_name: str
    model: str = ""
    sampling: Sampling = Sampling()
    frees_vram: bool = False
    # The profile's, so that answers kept from before it was changed are not used.
    revision: str = ""
    is_metered = True

    @property
    def identity(self) -> str:
        return repr(self)

    @property
    def boxes_y_first(self) -> bool:
        return "gemini" in (self.model or self._profile().model).lower()

    def _profile(self) -> Profile:
        return find_profile(self.profile_name, self.profiles_file)

    @property
    def concurrency(self) -> int:
        return self._profile().concurrency

    def reply(self, conversation: Sequence[Message], job: Job) -> str:
        return self._complete(conversation, job)[0]

    def look(self, image: Image.Image, questions: Sequence[str], job: Job) -> Answerer:
        return yes_or_no(self.answer, image, questions, job)

    def answer(self, image: Image.Image, questions: Sequence[Question], job: Job) -> list[Answer]:
        completions: list[Json] = []

        def reply(conversation: Sequence[Message], job: Job) -> str:
            text, completion = self._complete(conversation, job, logprobs=True, top_logprobs=5)
            completions.append(completion)
            return text

        return _with_chances(quiz(reply, image, questions, job), questions, completions[-1])

    def served_model(self, job: Job) -> str:
        """A local server that is asked for no model by name answers with whichever it has loaded."""
        profile = self._profile()
        if profile.key_env or self._model(profile):
            return ""
        hasty = replace(profile, deadline=min(profile.deadline, _MOMENT))
        with suppress(PlannerError):  # Told when it is asked something.
            credentials = read_credentials(profile, self.profiles_file)
            models = exchange(hasty, credentials, job, lambda own: own.beside("/v1/models"))
            return str(_at(models, "data", 0, "id") or "")
        return ""

    def _model(self, profile: Profile) -> str:
        model = self.model.strip() or profile.model
        check_model_name(model)
        if not model and profile.key_env:
            raise PlannerError(f"The profile '{profile.name}' has no default model. Type one.")
        if profile.models and model not in profile.models:
            allowed = ", ".join(profile.models)
            raise PlannerError(f"The profile '{profile.name}' allows only these models: {allowed}.")
        return model

    def _complete(
        self, conversation: Sequence[Message], job: Job, **extra: Any
    ) -> tuple[str, Json]:
        check_size(conversation)
        profile = self._profile()
        model, limit = self._model(profile), min(self.sampling.max_tokens, profile.max_tokens)
        optional = {
            **(
                {}
                if _loops_at(self.sampling.temperature, model)
                else {"temperature": self.sampling.temperature}
            ),
            "seed": self.sampling.seed % 2**31,
            **({"reasoning_effort": profile.reasoning_effort} if profile.reasoning_effort else {}),
            **extra,
            **_held_to(conversation[-1].form),
        }
        body = {k: v for k, v in optional.items() if k.removeprefix("top_") not in profile.omit}
        body |= {"model": model, profile.token_parameter: limit}
        body["messages"] = [_message(message) for message in conversation]

        async def talk(connection: Connection) -> Json:
            completion = await connection.complete(body)
            counts = (
                _at(completion, "usage", f"{kind}_tokens") for kind in ("prompt", "completion")
            )
            read, written = (count if isinstance(count, int) else 0 for count in counts)
            job.calls.append((read, written))
            if profile.is_ollama:
                context = await ollama.context_length(connection, model)
                if self.frees_vram:
                    await connection.beside("/api/generate", {"model": model, "keep_alive": 0})
                ollama.refuse_truncation(conversation, context, read)
            return completion

        completion = exchange(profile, read_credentials(profile, self.profiles_file), job, talk)
        return _text(completion, limit), completion
