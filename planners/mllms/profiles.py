"""Which services a workflow may reach, with which key, and how much it may spend there."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ...common import markup
from ...common.mllm import PlannerError
from ...common.secrecy import Secret, is_quotable, looks_like_key
from .profile_file import read_entries


@dataclass(frozen=True)
class Profile:
    """Holds no secret, only where to find one."""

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
        """Changes with each setting that can change an answer, and with no other."""
        asked = self.base_url, self.model, self.models, self.max_tokens, self.omit
        return hashlib.sha256(repr((asked, self.reasoning_effort)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Credentials:
    key: Secret
    headers: Mapping[str, Secret]
    file: Path

    @property
    def secrets(self) -> list[Secret]:
        return [self.key, *self.headers.values()]


def _local(name: str, port: int, **quirks: Any) -> Profile:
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
        _local("ollama", 11434, model="qwen3-vl:4b-instruct", is_ollama=True),
        _local("llama.cpp", 9931),
        _local("vllm", 8000, concurrency=4),
        _local("lmstudio", 1234, omit=("logprobs",)),
        Profile("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        Profile(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai/",
            "GEMINI_API_KEY",
            "gemini-flash-latest",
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
_SETTINGS = {f.name.replace("_", " "): f for f in fields(Profile) if f.name != "name"}
_SECRET_SETTINGS = ("key", "headers")
_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")
_FIXED_HEADERS = ("host", "content-length", "content-type", "transfer-encoding")


def _number(text: str, where: str) -> float:
    digits = text.replace("_", "").removeprefix("+")
    if not re.fullmatch(r"\d{1,15}(\.\d+)?", digits) or float(digits) < 1:
        raise ValueError(f"{where} must be a number, 1 or more.")
    return float(digits)


def _setting(name: str, value: Any, where: str) -> tuple[str, Any]:
    if name not in _SETTINGS:
        which = f", {name.replace(' ', '_')}" if is_quotable(name) else ""
        known = ", ".join(["like", *_SECRET_SETTINGS, *(f.name for f in _SETTINGS.values())])
        raise ValueError(f"{where} has an unknown setting{which}. The settings are: {known}.")
    field = _SETTINGS[name]
    items = value if isinstance(value, list) else [value]
    text = ",".join(str(item) for item in items if item is not None).strip()
    if isinstance(field.default, bool):
        return field.name, text.lower() in _YES
    if isinstance(field.default, int | float):
        return field.name, type(field.default)(_number(text, f"{where}: {field.name}"))
    if field.name != "base_url" and looks_like_key(text):
        raise ValueError(f"{where} has a key in {field.name}. Put the key after `key:`.")
    if isinstance(field.default, tuple):
        return field.name, tuple(item.strip() for item in text.split(",") if item.strip())
    return field.name, "" if text.lower() in _NO else text


def _headers(entry: dict[str, Any], where: str) -> dict[str, Secret]:
    headers = entry.get("headers") or {}
    if not isinstance(headers, dict) or not all(
        re.fullmatch(r"[A-Za-z0-9_-]+", str(name)) and re.fullmatch(r"[ -~]+", str(value or ""))
        for name, value in headers.items()
    ):
        raise ValueError(f"{where}: under headers, indent one `Name: value` on each line.")
    if fixed := [name for name in headers if name.lower() in _FIXED_HEADERS]:
        raise ValueError(f"{where} can't set the header {fixed[0]}.")
    return {name: Secret(str(value).strip()) for name, value in headers.items()}


def _where(name: str, file: Path) -> str:
    return f"The profile '{name}' in {file}"


def _spelt_alike(entry: Any, file: Path) -> dict[str, Any]:
    if not isinstance(entry or {}, dict):
        raise ValueError(
            f"{file} must list profile names, each with `setting: value` indented below."
        )
    if any(looks_like_key(str(setting)) for setting in entry or {}):
        raise ValueError(f"{file} has a key as an unknown setting. Put it after `key: `.")
    return markup.fields({str(setting): value for setting, value in (entry or {}).items()})


def _profile(name: str, typed: Any, file: Path) -> Profile:
    where, entry = _where(name, file), _spelt_alike(typed, file)
    like = str(entry.get("like", name)).lower()
    if "like" in entry and like not in BUILT_IN:
        raise ValueError(f"{where}: like must be one of {', '.join(BUILT_IN)}.")
    if name in BUILT_IN and {"base url", "like"} & set(entry):
        raise ValueError(f"{where} has a fixed address. Make another with `like: {name}`.")
    base = BUILT_IN.get(like, Profile(name, ""))
    # A service's key never follows its quirks to another address.
    base = replace(base, name=name, key_env="" if "base url" in entry else base.key_env)
    plain = {k: v for k, v in entry.items() if k not in ("like", *_SECRET_SETTINGS)}
    profile = replace(base, **dict(_setting(k, v, where) for k, v in plain.items()))
    if not re.fullmatch(r"https?://[^\s@?#]+", profile.base_url):
        raise ValueError(
            f"{where} needs a base_url like http://localhost:8080/v1, with no key in it."
        )
    _headers(entry, where)
    return profile


def load_profiles(file: Path) -> dict[str, Profile]:
    """Raises for the first mistake in the file. `find_profile` minds only its own profile's."""
    return {name: find_profile(name, file) for name in profile_names(file)}


def profile_names(file: Path) -> list[str]:
    return list(BUILT_IN | read_entries(file))


def find_profile(name: str, file: Path) -> Profile:
    entries, wanted = read_entries(file), name.lower()
    if wanted in entries:
        return _profile(wanted, entries[wanted], file)
    if wanted in BUILT_IN:
        return BUILT_IN[wanted]
    which = f"'{name}'" if is_quotable(name) else "of that name"
    raise ValueError(
        f"There is no profile {which}. Choose one of {', '.join(BUILT_IN | entries)}, "
        f"or add it to {file}."
    )


def holds_secrets(file: Path) -> bool:
    entries = [entry for entry in read_entries(file).values() if isinstance(entry, dict)]
    return any(str(setting).lower() in _SECRET_SETTINGS for entry in entries for setting in entry)


def where_to_put_key(profile: Profile, file: Path) -> str:
    return f"put these two lines in {file}:\n{profile.name}:\n  key: YOUR-KEY"


def read_key(profile: Profile, file: Path) -> str:
    stored = _spelt_alike(read_entries(file).get(profile.name), file).get("key")
    key = str(stored or os.environ.get(profile.key_env, "")).strip()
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
    entry = _spelt_alike(read_entries(file).get(profile.name), file)
    headers = _headers(entry, _where(profile.name, file))
    return Credentials(Secret(read_key(profile, file)), headers, file)
