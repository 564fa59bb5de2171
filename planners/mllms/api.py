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
    cut_off_error,
    look_by_answering,
)
from ...common.secrecy import HIDDEN, looks_like_key
from . import ollama
from .profiles import Profile, find_profile, read_credentials
from .quiz import quiz
from .transport import Connection, Json, exchange

# Services have many words for a reply that ended early, so only these count as whole.
_FINISHED_REASONS = set(
    "stop stop_sequence end end_turn eos eos_token complete completed finished normal".split()
)
_CUT_OFF_REASONS = set(
    "length model_length max_tokens max_output_tokens model_context_window_exceeded".split()
)
_MODEL_LIST_DEADLINE_SECONDS = 2.0
_MAX_MODEL_NAME_CHARS = 500


def _message_json(message: Message) -> Json:
    """Returns the message in the chat API's form, with any image as a JPEG data URL."""
    if not message.image:
        return {"role": message.role, "content": message.text}
    message.image.save(jpeg := io.BytesIO(), "JPEG", quality=92)
    url = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
    picture = {"type": "image_url", "image_url": {"url": url, "detail": "high"}}
    return {"role": message.role, "content": [picture, {"type": "text", "text": message.text}]}


def _response_format(form: Any) -> Json:
    """Returns the parameter that holds a reply to a JSON schema, or {} if there is no schema."""
    schema = {"name": "reply", "strict": True, "schema": form}
    return {"response_format": {"type": "json_schema", "json_schema": schema}} if form else {}


def _get_path(data: Any, *path: str | int) -> Any:
    """Returns the value at a path of keys and indices, or None if it is not there.

    Replies are not validated, and any part may be missing or of another type.
    """
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def _reply_text(completion: Json, limit: int) -> str:
    """Returns the completion's text, and raises if it was cut off, refused or blocked."""
    choice = _get_path(completion, "choices", 0)
    finish = str(_get_path(choice, "finish_reason") or "stop").lower()
    content = _get_path(choice, "message", "content")
    if {finish, str(_get_path(choice, "native_finish_reason")).lower()} & _CUT_OFF_REASONS:
        raise cut_off_error(limit)
    if refusal := _get_path(choice, "message", "refusal"):
        raise PlannerError(f"The model refused: {str(refusal)[:200]}")
    if finish not in _FINISHED_REASONS or not _get_path(choice, "message"):
        raise PlannerError(f"The service blocked or lost the reply (finish reason: {finish[:60]}).")
    if isinstance(content, list):
        return "".join(str(_get_path(part, "text") or "") for part in content)
    return str(content or "")


def _token_count(completion: Json, name: str) -> int:
    count = _get_path(completion, "usage", name)
    return count if isinstance(count, int) else 0


def _token_answer(token: Any) -> str:
    """Returns the answer that a token spells: "yes", "no", a number word as digits, or else ""."""
    word = str(_get_path(token, "token")).strip(' "').lower()
    if word in NUMBER_WORDS:
        return str(NUMBER_WORDS.index(word))
    return word if word in ("yes", "no") else ""


def _with_probabilities(
    answers: Sequence[str], questions: Sequence[Question], completion: Json
) -> list[Answer]:
    """Returns the answers with probabilities from the completion's logprobs, or else with 1.

    Probabilities are a bonus, taken only when their tokens line up with the text.
    """
    all_tokens = _get_path(completion, "choices", 0, "logprobs", "content") or []
    tokens = [token for token in all_tokens if _token_answer(token)]
    closed_indices = [index for index, question in enumerate(questions) if question.form != "words"]
    weighted_answers: list[Answer] = [{answer: 1.0} for answer in answers]
    if list(map(_token_answer, tokens)) == [answers[index] for index in closed_indices]:
        for index, token in zip(closed_indices, tokens, strict=True):
            mass: dict[str, float] = defaultdict(float)
            for option in _get_path(token, "top_logprobs") or []:
                logprob = _get_path(option, "logprob")
                if _token_answer(option) and isinstance(logprob, int | float):
                    mass[_token_answer(option)] += math.exp(min(logprob, 0))
            if mass and max(mass, key=mass.__getitem__) == answers[index]:
                weighted_answers[index] = dict(mass)
    return weighted_answers


def _omits_temperature(temperature: float, model: str) -> bool:
    """Returns whether to leave out a temperature of 0, at which the model may loop.

    From its third version on, Gemini's makers advise leaving its temperature alone.
    """
    return not temperature and bool(re.search(r"gemini-(?![12]\.)", model.lower()))


def check_model_name(model: str) -> None:
    """Raises if the name is too long, or is a key that was typed into the wrong box."""
    if model == HIDDEN or looks_like_key(model):
        raise ValueError(
            "The model box holds a key. Clear it, since a workflow is saved in every picture, "
            "and put the key in the profiles file."
        )
    if len(model) > _MAX_MODEL_NAME_CHARS:
        raise ValueError(f"The model's name is over {_MAX_MODEL_NAME_CHARS} characters.")


@dataclass(frozen=True)
class ApiMLLM:
    """An MLLM behind a service, as plain data: each call looks up the profile and reads the key."""

    profiles_file: Path
    profile_name: str
    model: str = ""
    sampling: Sampling = Sampling()
    frees_vram: bool = False
    # The profile's revision, so that answers cached before the profile changed are not used.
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
        return look_by_answering(self.answer, image, questions, job)

    def answer(self, image: Image.Image, questions: Sequence[Question], job: Job) -> list[Answer]:
        completions: list[Json] = []

        def reply(conversation: Sequence[Message], job: Job) -> str:
            text, completion = self._complete(conversation, job, logprobs=True, top_logprobs=5)
            completions.append(completion)
            return text

        return _with_probabilities(quiz(reply, image, questions, job), questions, completions[-1])

    def served_model(self, job: Job) -> str:
        """Returns the model that a local server has loaded if none is named here, or else "".

        A local server that is asked for no model by name answers with whichever it has loaded.
        """
        profile = self._profile()
        if profile.key_env or self._model_name(profile):
            return ""
        hasty = replace(profile, deadline=min(profile.deadline, _MODEL_LIST_DEADLINE_SECONDS))
        with suppress(PlannerError):  # The first real request will report it.
            credentials = read_credentials(profile, self.profiles_file)
            models = exchange(
                hasty, credentials, job, lambda connection: connection.try_request("/v1/models")
            )
            return str(_get_path(models, "data", 0, "id") or "")
        return ""

    def _model_name(self, profile: Profile) -> str:
        """Returns the model to ask for, and raises if the profile does not allow it."""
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
        """Returns the reply's text and the whole completion. `extra` adds request parameters."""
        check_size(conversation)
        profile = self._profile()
        model = self._model_name(profile)
        limit = min(self.sampling.max_tokens, profile.max_tokens)
        temperature = self.sampling.temperature
        optional = {
            **({} if _omits_temperature(temperature, model) else {"temperature": temperature}),
            "seed": self.sampling.seed % 2**31,
            **({"reasoning_effort": profile.reasoning_effort} if profile.reasoning_effort else {}),
            **extra,
            **_response_format(conversation[-1].form),
        }
        body = {
            name: value
            for name, value in optional.items()
            if name.removeprefix("top_") not in profile.omit
        }
        body |= {"model": model, profile.token_parameter: limit}
        body["messages"] = [_message_json(message) for message in conversation]

        async def talk(connection: Connection) -> Json:
            completion = await connection.complete(body)
            prompt_tokens = _token_count(completion, "prompt_tokens")
            job.calls.append((prompt_tokens, _token_count(completion, "completion_tokens")))
            if profile.is_ollama:
                context = await ollama.context_length(connection, model)
                if self.frees_vram:
                    await connection.try_request("/api/generate", {"model": model, "keep_alive": 0})
                ollama.refuse_truncation(conversation, context, prompt_tokens)
            return completion

        completion = exchange(profile, read_credentials(profile, self.profiles_file), job, talk)
        return _reply_text(completion, limit), completion
