"""Keeps API keys and passwords out of logs, error messages and saved workflows.

A known key is held in a `Secret`, and `scrubber` hides it in text that may echo it. A key that the
user typed into the wrong box is not known, so the functions from `looks_like_key` on recognise it
by its form.
"""

import html
import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

HIDDEN = "[key]"
# Anything shorter is a placeholder such as "none", or too little of a key to be of use.
_MIN_SECRET_CHARACTERS = 8
# A run of letters may be an ordinary word, as in "sk-no-key-required", until it is this long.
_MIN_SECRET_LETTERS = 14

_WORD = re.compile(r"""[^\s"'`,<>()\[\]{}]{8,}""")
_BACKSLASH_ESCAPE = re.compile(r"\\+(?:u([0-9a-f]{4})|x([0-9a-f]{2}))?", re.I)

_KEY_PREFIX = r"(?<![\w/.-])(?:sk[-_]|gsk_|hf_|xai-|nvapi-|pplx-|csk-|fw_|r8_|gh[pou]_|AIza)"
_PREFIXED_KEY = re.compile(_KEY_PREFIX + r"[\w-]{0,24}[A-Za-z0-9]{12}|^sk-(?=\S*\d)\S{13}")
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


def _substrings(text: str, length: int) -> set[str]:
    return {text[start : start + length] for start in range(len(text) - length + 1)}


def _revealing_pieces(secret: str) -> set[str]:
    """Returns the secret, and each substring that is long enough to give part of it away."""
    mixed = {piece for piece in _substrings(secret, _MIN_SECRET_CHARACTERS) if not piece.isalpha()}
    return {secret} | mixed | _substrings(secret, _MIN_SECRET_LETTERS)


def _unescaped(word: str) -> str:
    """Returns the word with its backslash, URL and HTML escapes decoded."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2]
        return chr(int(code, 16)) if code else ""

    return html.unescape(unquote(_BACKSLASH_ESCAPE.sub(character, word)))


def scrubber(secrets: Iterable[Secret]) -> Callable[[str], str]:
    """Returns a function that hides each word holding part of a secret, however escaped or cut."""
    values = [
        secret.reveal() for secret in secrets if len(secret.reveal()) >= _MIN_SECRET_CHARACTERS
    ]
    pieces = {piece.lower() for value in values for piece in _revealing_pieces(value)}

    def scrub_word(word: re.Match[str]) -> str:
        spellings = word[0].lower(), _unescaped(word[0]).lower()
        reveals_secret = any(piece in spelling for spelling in spellings for piece in pieces)
        return HIDDEN if reveals_secret else word[0]

    def scrub(text: str) -> str:
        for value in values:  # A password may hold the characters that separate words.
            text = text.replace(value, HIDDEN)
        return _WORD.sub(scrub_word, text)

    return scrub


def looks_like_key(text: str) -> bool:
    """Returns whether text typed into a box that takes a name seems to be an API key.

    Plain hexadecimal doesn't count, since models are named by hashes.
    """
    is_random = any(
        re.search("[a-z]", run) and re.search("[A-Z]", run) and len(re.findall(r"\d+", run)) > 2
        for run in _RANDOM_RUN.findall(text)
    )
    return is_random or bool(_PREFIXED_KEY.search(text))


def without_logins(text: str) -> str:
    """Returns the text with each user:password@ and each likely key hidden.

    It is for text that repeats what a user typed, when no secret is known yet.
    """
    anonymous = re.sub(r"[^\s:/=]+:(?!//)\S+@", f"{HIDDEN}@", text)
    return _WORD.sub(lambda word: HIDDEN if looks_like_key(word[0]) else word[0], anonymous)


def is_quotable(name: str) -> bool:
    """Returns whether a name is so plainly made of words that an error may repeat it."""
    parts = re.split(r"[ _.-]", name)
    is_wordy = len(parts) <= 6 and all(_NAME_PART.fullmatch(part) for part in parts)
    return is_wordy and not re.match(_KEY_PREFIX, name)


def typed_keys(graph: dict[str, Any]) -> set[str]:
    """Returns the likely keys typed into the graph's API nodes, or into nodes that feed them."""
    input_values = []
    for node in graph.values():
        if node.get("class_type") == "GraPEApiMLLM":
            for value in node.get("inputs", {}).values():
                source = graph.get(str(value[0]), {}) if value and isinstance(value, list) else {}
                input_values += [value, *source.get("inputs", {}).values()]
    return {text for text in input_values if isinstance(text, str) and looks_like_key(text)}


def without_typed_keys(request: dict[str, Any]) -> dict[str, Any]:
    """Returns the queue request with every typed key hidden.

    The API node refuses to run with such a key, but other outputs may run, and each saved PNG holds
    the whole graph.
    """
    for key in typed_keys(request.get("prompt", {})):
        request = json.loads(json.dumps(request).replace(json.dumps(key), json.dumps(HIDDEN)))
    return request
