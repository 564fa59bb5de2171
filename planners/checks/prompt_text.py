"""A prompt without what only a text encoder should read: weights, tags and trigger words."""

import json
import re
from contextlib import suppress
from typing import Any

from ...common.markup import QUOTATION
from .style_words import TRIGGER_WORDS

_LORA = re.compile(r"<[^<>\n]{1,200}>|\bembedding:\S+")
_MACHINERY = re.compile(r"\b(?:BREAK|AND)\b|(?<!\S)--\w+(?: [\w:.]+)?|__[\w/]+__|https?://\S+")
_WEIGHT = re.compile(r":\s*-?\d*\.?\d+\s*(?=[)\]])|::-?[\d.]*")
_BOORU_COUNT = re.compile(r"\b([1-6])(girl|boy)s?\b")
_TOKEN = re.compile(r"[A-Za-z0-9][\w'’./:-]*(?<![.:'’])", re.A)
_LONGEST_QUOTATION = 120


def _strings(data: Any) -> list[str]:
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list):
        return [text for part in data for text in _strings(part)]
    return [data] if isinstance(data, str) else []


def _is_tag(token: str) -> bool:
    """As score_9, 35mm, f/1.8 and p3r5on are, and 3 is not."""
    mixes = bool(re.search(r"\d", token)) and not re.fullmatch(r"\d{1,2}", token)
    return mixes or token.lower() in TRIGGER_WORDS


def triggers(prompt: str) -> list[str]:
    """What a rewritten prompt must keep letter for letter, for the model to act as it did."""
    outside = _LORA.sub(" ", _WEIGHT.sub("", prompt))
    odd = [
        token
        for token in _TOKEN.findall(outside)
        if (_is_tag(token) and re.search("[A-Za-z]", token))
        or "_" in token
        or re.search("[a-z][A-Z]|^[A-Z]{3,}$", token)
    ]
    return list(dict.fromkeys([*_LORA.findall(prompt), *odd]))


def _plain(text: str) -> str:
    names = {name.lower() for name in re.findall(r"<lora:([^:>]+)", text)}
    text = _WEIGHT.sub("", _MACHINERY.sub(",", _LORA.sub(",", text)))
    text = _BOORU_COUNT.sub(r"\1 \2", text)

    def kept(token: re.Match[str]) -> str:
        is_loras_name = token[0].lower() in names and not token[0].isalpha()
        return "" if _is_tag(token[0]) or is_loras_name else token[0].replace("_", " ")

    return re.sub(r"[()\[\]{}\\*#]", " ", _TOKEN.sub(kept, text).replace("|", ","))


def without_tags(prompt: str) -> str:
    """Quoted text stays as it is, since it is to be drawn."""
    with suppress(ValueError, RecursionError):  # Some models take their prompts as JSON.
        prompt = "\n".join(_strings(json.loads(prompt))) or prompt
    parts, done = [], 0
    for quotation in QUOTATION.finditer(prompt):
        if len(quotation[0]) <= _LONGEST_QUOTATION:
            parts += [_plain(prompt[done : quotation.start()]).replace('"', " "), quotation[0]]
            done = quotation.end()
    parts.append(_plain(prompt[done:]).replace('"', " "))
    return re.sub(r"[^\S\n]+", " ", "".join(parts)).strip()
