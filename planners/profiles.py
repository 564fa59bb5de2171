"""Which services a workflow may reach, with which key, and how much it may spend there."""

import os
import re
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import yaml

from ..common import markup
from ..common.mllm import PlannerError

FORMAT_VERSION = 1
_MAX_FILE = 1_000_000


@dataclass(frozen=True)
class Profile:
    """Holds no secret, only where to find one."""

    name: str
    base_url: str
    key_env: str = ""
    model: str = ""
    # If any are listed, workflows may use these alone.
    models: tuple[str, ...] = ()
    max_calls: int = 200
    max_tokens: int = 8192
    concurrency: int = 4
    deadline: float = 120.0
    token_parameter: str = "max_tokens"
    omit: tuple[str, ...] = ()
    reasoning_effort: str = ""
    is_ollama: bool = False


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


def _entries(file: Path) -> dict[str, dict[str, Any]]:
    """The user's file. Its errors name a place and never quote it, for the place may be a key."""
    if not file.exists():
        return {}
    if file.stat().st_size > _MAX_FILE:
        raise ValueError(f"{file} is over {_MAX_FILE:,} bytes, which no list of profiles is.")
    try:
        content = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise ValueError(f"{file} is not valid YAML{place}. Indent with spaces.") from None
    if isinstance(content, dict) and content.pop("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise ValueError(f"{file} is in a newer format. Update grape-moce.")
    if not isinstance(content, dict) or not all(isinstance(v, dict) for v in content.values()):
        raise ValueError(
            f"{file} must list profile names, each with `setting: value` indented below."
        )
    return {
        str(name).strip().lower(): markup.fields({str(k): v for k, v in entry.items()})
        for name, entry in content.items()
    }


def _setting(name: str, value: Any, where: str) -> tuple[str, Any]:
    if name not in _SETTINGS:
        known = ", ".join(["like", "key", *(field.name for field in _SETTINGS.values())])
        raise ValueError(f"{where} has an unknown setting. The settings are: {known}.")
    field = _SETTINGS[name]
    if isinstance(field.default, tuple):
        items = value if isinstance(value, list) else str(value).split(",")
        return field.name, tuple(str(item).strip() for item in items)
    if type(field.default) in (int, float):
        if not re.fullmatch(r"\d+(\.\d+)?", str(value)) or float(value) < 1:
            raise ValueError(f"{where}: {field.name} must be a number, 1 or more.")
        return field.name, type(field.default)(float(value))  # type: ignore[misc]
    return field.name, value is True if field.default is False else str(value or "").strip()


def _profile(name: str, entry: dict[str, Any], file: Path) -> Profile:
    where = f"The profile '{name}' in {file}"
    like = str(entry.get("like", name)).lower()
    if "like" in entry and like not in BUILT_IN:
        raise ValueError(f"{where}: like must be one of {', '.join(BUILT_IN)}.")
    if name in BUILT_IN and {"base url", "like"} & set(entry):
        raise ValueError(f"{where} has a fixed address. Make another with `like: {name}`.")
    base = BUILT_IN.get(like, Profile(name, ""))
    # A service's key never follows its quirks to another address.
    base = replace(base, name=name, key_env="" if "base url" in entry else base.key_env)
    settings = (_setting(k, v, where) for k, v in entry.items() if k not in ("key", "like"))
    profile = replace(base, **dict(settings))
    if not re.fullmatch(r"https?://[^\s@?#]+", profile.base_url):
        raise ValueError(
            f"{where} needs a base_url like http://localhost:8080/v1, with no key in it."
        )
    return profile


def load_profiles(file: Path) -> dict[str, Profile]:
    return BUILT_IN | {name: _profile(name, entry, file) for name, entry in _entries(file).items()}


def find_profile(name: str, file: Path) -> Profile:
    profiles = load_profiles(file)
    if name.lower() not in profiles:
        raise ValueError(
            f"There is no profile '{name[:80]}'. Choose one of {', '.join(profiles)}, "
            f"or add it to {file}."
        )
    return profiles[name.lower()]


def read_key(profile: Profile, file: Path) -> str:
    stored = _entries(file).get(profile.name, {}).get("key")
    key = str(stored or os.environ.get(profile.key_env, "")).strip()
    if profile.key_env and not key:
        raise PlannerError(
            f"The profile '{profile.name}' has no key. Set {profile.key_env} before starting "
            f"ComfyUI, or put these two lines in {file}:\n{profile.name}:\n  key: YOUR-KEY"
        )
    if not re.fullmatch(r"[!-~]*", key):
        raise PlannerError(f"The key of '{profile.name}' has a space or an odd character in it.")
    return key
