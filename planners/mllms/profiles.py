"""Which services a workflow may reach, with which key, and how much it may spend there."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from ...common import markup
from ...common.mllm import PlannerError
from ...common.secrecy import Secret, is_quotable, looks_like_key
from .profile_file import read_entries


@dataclass(frozen=True)
class Profile:
    """A service's address, limits and quirks. It holds no secret, only where to find one."""

    name: str
    base_url: str
    key_env: str = ""
    model: str = ""
    # If any are listed, workflows may use these alone.
    models: tuple[str, ...] = ()
    # A batch of 26 that spends its whole budget, with second looks, makes about 1,200.
    max_calls: int = 1500
    max_tokens: int = 8192
    concurrency: int = 4
    deadline: float = 120.0
    token_parameter: str = "max_tokens"
    omit: tuple[str, ...] = ()
    reasoning_effort: str = ""
    is_ollama: bool = False

    @property
    def revision(self) -> str:
        """Returns a hash of those settings, and only those, that can change an answer."""
        settings = self.base_url, self.model, self.models, self.max_tokens, self.omit
        return hashlib.sha256(repr((settings, self.reasoning_effort)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Credentials:
    """A profile's key and extra headers, and the profiles file in which they belong."""

    key: Secret
    headers: Mapping[str, Secret]
    file: Path

    @property
    def secrets(self) -> list[Secret]:
        return [self.key, *self.headers.values()]


def _local_profile(name: str, port: int, **quirks: Any) -> Profile:
    limits: dict[str, Any] = {"max_calls": 2000, "concurrency": 1, "deadline": 300.0}
    return Profile(name, f"http://localhost:{port}/v1", **limits | quirks)


BUILT_IN = {
    profile.name: profile
    for profile in (
        Profile(
            "openai",
            "https://api.openai.com/v1",
            "OPENAI_API_KEY",
            "gpt-6-luna",
            token_parameter="max_completion_tokens",
            reasoning_effort="none",
        ),
        _local_profile("ollama", 11434, model="qwen3-vl:4b-instruct", is_ollama=True),
        _local_profile("llama.cpp", 9931),
        _local_profile("vllm", 8000, concurrency=4),
        _local_profile("lmstudio", 1234, omit=("logprobs",)),
        Profile("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        Profile(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai/",
            "GEMINI_API_KEY",
            "gemini-flash-latest",
            reasoning_effort="none",
            omit=("seed", "logprobs"),
        ),
        Profile(
            "anthropic",
            "https://api.anthropic.com/v1/",
            "ANTHROPIC_API_KEY",
            omit=("seed", "logprobs"),
        ),
    )
}
_SETTINGS = {
    field.name.replace("_", " "): field for field in fields(Profile) if field.name != "name"
}
_SECRET_SETTINGS = ("key", "headers")
_SWITCH: tuple[TypeAdapter[Any], str] = TypeAdapter(bool), "true or false"
_NUMBER: tuple[TypeAdapter[Any], str] = (
    TypeAdapter(Annotated[float, Field(ge=1, lt=1e15)]),
    "a number, 1 or more",
)
_FALSE_WORDS = ("false", "no", "off")
_FIXED_HEADERS = ("host", "content-length", "content-type", "transfer-encoding")


def _parse_setting(name: str, value: Any, where: str) -> tuple[str, Any]:
    """Returns the name of the Profile field that a setting fills, and its parsed value."""
    if name not in _SETTINGS:
        quoted_name = f", {name.replace(' ', '_')}" if is_quotable(name) else ""
        valid_names = ", ".join(
            ["like", *_SECRET_SETTINGS, *(field.name for field in _SETTINGS.values())]
        )
        raise ValueError(
            f"{where} has an unknown setting{quoted_name}. The settings are: {valid_names}."
        )
    field = _SETTINGS[name]
    items = value if isinstance(value, list) else [value]
    text = ",".join(str(item) for item in items if item is not None).strip()
    if isinstance(field.default, int | float):
        adapter, wanted = _SWITCH if isinstance(field.default, bool) else _NUMBER
        try:
            return field.name, type(field.default)(adapter.validate_python(text))
        except ValidationError:  # Its message would quote the value, which may be a key.
            raise ValueError(f"{where}: {field.name} must be {wanted}.") from None
    if field.name != "base_url" and looks_like_key(text):
        raise ValueError(f"{where} has a key in {field.name}. Put the key after `key:`.")
    if isinstance(field.default, tuple):
        return field.name, tuple(item.strip() for item in text.split(",") if item.strip())
    return field.name, "" if text.lower() in _FALSE_WORDS else text


def _parse_headers(entry: dict[str, Any], where: str) -> dict[str, Secret]:
    """Returns the entry's extra HTTP headers, with each value held as a secret."""
    headers = entry.get("headers") or {}
    if not isinstance(headers, dict) or not all(
        re.fullmatch(r"[A-Za-z0-9_-]+", str(name)) and re.fullmatch(r"[ -~]+", str(value or ""))
        for name, value in headers.items()
    ):
        raise ValueError(f"{where}: under headers, indent one `Name: value` on each line.")
    if fixed := [name for name in headers if name.lower() in _FIXED_HEADERS]:
        raise ValueError(f"{where} can't set the header {fixed[0]}.")
    return {name: Secret(str(value).strip()) for name, value in headers.items()}


def _error_prefix(name: str, file: Path) -> str:
    return f"The profile '{name}' in {file}"


def _normalised_settings(entry: Any, file: Path) -> dict[str, Any]:
    """Returns an entry's settings with their names in one spelling ("Base_URL" is "base url")."""
    if not isinstance(entry or {}, dict):
        raise ValueError(
            f"{file} must list profile names, each with `setting: value` indented below."
        )
    if any(looks_like_key(str(setting)) for setting in entry or {}):
        raise ValueError(f"{file} has a key as an unknown setting. Put it after `key: `.")
    return markup.with_normalised_keys(
        {str(setting): value for setting, value in (entry or {}).items()}
    )


def _parse_profile(name: str, raw_entry: Any, file: Path) -> Profile:
    """Returns the profile that an entry describes, on top of the built-in one that it is like."""
    where = _error_prefix(name, file)
    entry = _normalised_settings(raw_entry, file)
    like = str(entry.get("like", name)).lower()
    if "like" in entry and like not in BUILT_IN:
        raise ValueError(f"{where}: like must be one of {', '.join(BUILT_IN)}.")
    if name in BUILT_IN and {"base url", "like"} & set(entry):
        raise ValueError(f"{where} has a fixed address. Make another with `like: {name}`.")
    base = BUILT_IN.get(like, Profile(name, ""))
    # A profile with its own address inherits a built-in service's quirks, but never its key.
    base = replace(base, name=name, key_env="" if "base url" in entry else base.key_env)
    overrides = dict(
        _parse_setting(setting, value, where)
        for setting, value in entry.items()
        if setting not in ("like", *_SECRET_SETTINGS)
    )
    profile = replace(base, **overrides)
    if not re.fullmatch(r"https?://[^\s@?#]+", profile.base_url):
        raise ValueError(
            f"{where} needs a base_url like http://localhost:8080/v1, with no key in it."
        )
    _parse_headers(entry, where)  # Only to raise for a mistake in them.
    return profile


def profile_names(file: Path) -> list[str]:
    return list(BUILT_IN | read_entries(file))


def find_profile(name: str, file: Path) -> Profile:
    """Returns the named profile, from the file or built in, ignoring mistakes in others."""
    entries, lower_name = read_entries(file), name.lower()
    if lower_name in entries:
        return _parse_profile(lower_name, entries[lower_name], file)
    if lower_name in BUILT_IN:
        return BUILT_IN[lower_name]
    quoted_name = f"'{name}'" if is_quotable(name) else "of that name"
    raise ValueError(
        f"There is no profile {quoted_name}. Choose one of {', '.join(BUILT_IN | entries)}, "
        f"or add it to {file}."
    )


def holds_secrets(file: Path) -> bool:
    """Returns whether any profile in the file has a key or headers."""
    entries = [entry for entry in read_entries(file).values() if isinstance(entry, dict)]
    return any(str(setting).lower() in _SECRET_SETTINGS for entry in entries for setting in entry)


def where_to_put_key(profile: Profile, file: Path) -> str:
    """Returns the end of a sentence that tells the user how to add the profile's key."""
    return f"put these two lines in {file}:\n{profile.name}:\n  key: YOUR-KEY"


def read_key(profile: Profile, file: Path) -> str:
    """Returns the profile's key from the file or else the environment, or "" if it needs none."""
    stored_key = _normalised_settings(read_entries(file).get(profile.name), file).get("key")
    key = str(stored_key or os.environ.get(profile.key_env, "")).strip()
    if profile.key_env and not key:
        variable = profile.key_env
        if not is_quotable(variable):
            variable = "the variable that its key_env names (a name, not the key itself)"
        raise PlannerError(
            f"The profile '{profile.name}' has no key. Set {variable} before starting "
            f"ComfyUI, or {where_to_put_key(profile, file)}"
        )
    if not re.fullmatch(r"[!-~]*", key):
        raise PlannerError(f"The key of '{profile.name}' has a space or an odd character in it.")
    return key


def read_credentials(profile: Profile, file: Path) -> Credentials:
    entry = _normalised_settings(read_entries(file).get(profile.name), file)
    headers = _parse_headers(entry, _error_prefix(profile.name, file))
    return Credentials(Secret(read_key(profile, file)), headers, file)
