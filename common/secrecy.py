"""Keys and passwords: a type that can't be printed, and the one door for text that may echo one."""

import html
import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

HIDDEN = "[key]"
# Anything shorter is a placeholder such as "none", or too little of a key to be of use.
_TELLING = 8
# A run of letters may be an ordinary word, as in "sk-no-key-required", until it is this long.
_TELLING_LETTERS = 14

_WORD = re.compile(r"""[^\s"'`,<>()\[\]{}]{8,}""")
_BACKSLASH_ESCAPE = re.compile(r"\\+(?:u([0-9a-f]{4})|x([0-9a-f]{2}))?", re.I)
_PREFIX = r"(?<![\w/.-])(?:sk[-_]|gsk_|hf_|xai-|nvapi-|pplx-|csk-|fw_|r8_|gh[pou]_|AIza)"
_PREFIXED = re.compile(_PREFIX + r"[\w-]{0,24}[A-Za-z0-9]{12}|^sk-(?=\S*\d)\S{13}")
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{24,}")
_NAME_PART = re.compile(r"(?:[A-Z]{1,15}|[a-z]{0,15}(?:[A-Z][a-z]{2,14}){0,3})\d{0,2}")


class Secret:
    """Shows as [key] however it is printed, and can't be serialised. `reveal()` gives the value."""

    __slots__ = ("reveal",)

    def __init__(self, value: str = "") -> None:
        self.reveal: Callable[[], str] = lambda: value

    def __bool__(self) -> bool:
        return bool(self.reveal())

    def __repr__(self) -> str:
        return HIDDEN


def _pieces(text: str, length: int) -> set[str]:
    return {text[start : start + length] for start in range(len(text) - length + 1)}


def _telling_pieces(secret: str) -> set[str]:
    mixed = {piece for piece in _pieces(secret, _TELLING) if not piece.isalpha()}
    return {secret} | mixed | _pieces(secret, _TELLING_LETTERS)


def _unescaped(word: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2]
        return chr(int(code, 16)) if code else ""

    return html.unescape(unquote(_BACKSLASH_ESCAPE.sub(character, word)))


def scrubber(secrets: Iterable[Secret]) -> Callable[[str], str]:
    """Hides each word that holds a telling part of a secret, however it was escaped or cut."""
    values = [secret.reveal() for secret in secrets if len(secret.reveal()) >= _TELLING]
    pieces = {piece.lower() for value in values for piece in _telling_pieces(value)}

    def shown(word: re.Match[str]) -> str:
        spellings = word[0].lower(), _unescaped(word[0]).lower()
        is_telling = any(piece in spelling for spelling in spellings for piece in pieces)
        return HIDDEN if is_telling else word[0]

    def scrub(text: str) -> str:
        for value in values:  # A password may hold the characters that part words.
            text = text.replace(value, HIDDEN)
        return _WORD.sub(shown, text)

    return scrub


def without_logins(text: str) -> str:
    """For text that repeats what a user typed, when no secret is known yet."""
    anonymous = re.sub(r"[^\s:/=]+:(?!//)\S+@", f"{HIDDEN}@", text)
    return _WORD.sub(lambda word: HIDDEN if looks_like_key(word[0]) else word[0], anonymous)


def looks_like_key(text: str) -> bool:
    """For boxes that take a name. Plain hexadecimal passes, since models are named by hashes."""
    is_random = any(
        re.search("[a-z]", run) and re.search("[A-Z]", run) and len(re.findall(r"\d+", run)) > 2
        for run in _RANDOM_RUN.findall(text)
    )
    return is_random or bool(_PREFIXED.search(text))


def is_quotable(name: str) -> bool:
    """Whether a name is so plainly made of words that an error may repeat it."""
    parts = re.split(r"[ _.-]", name)
    is_wordy = len(parts) <= 6 and all(_NAME_PART.fullmatch(part) for part in parts)
    return is_wordy and not re.match(_PREFIX, name)


def typed_keys(graph: dict[str, Any]) -> set[str]:
    typed = []
    for node in graph.values():
        if node.get("class_type") == "GraPEApiMLLM":
            for value in node.get("inputs", {}).values():
                source = graph.get(str(value[0]), {}) if value and isinstance(value, list) else {}
                typed += [value, *source.get("inputs", {}).values()]
    return {text for text in typed if isinstance(text, str) and looks_like_key(text)}


def without_typed_keys(request: dict[str, Any]) -> dict[str, Any]:
    """The node then refuses to run, but other outputs may, and each PNG holds the whole graph."""
    for key in typed_keys(request.get("prompt", {})):
        request = json.loads(json.dumps(request).replace(json.dumps(key), json.dumps(HIDDEN)))
    return request
