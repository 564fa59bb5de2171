"""Separates a prompt's plain words from its syntax: weights, tags and trigger words."""

import json
import re
from contextlib import suppress
from typing import Any

from ...common.markup import QUOTATION
from ...common.vocabulary import COLOURS, SHADES
from .grammar import MATERIALS, PATTERNS, number, singular
from .lexicon import THINGS, TRIGGER_WORDS

_LORA = re.compile(r"<[^<>\n]{1,200}>|\bembedding:\S+")
_GENERATOR_SYNTAX = re.compile(r"\bAND\b|(?<!\S)--\w+(?: [\w:.]+)?|__[\w/]{1,80}__|https?://\S+")
# What is not wanted, or only perhaps: a negative prompt, a weight below zero, one of several.
_UNWANTED = re.compile(
    r"^You are an assistant.{0,500}?<Prompt Start>"
    r"|\b(?:negative(?:[ _]prompts?)?|undesired content) ?:.*|\b(?:avoid|exclude) ?:[^.\n]*"
    r"|(?<![\w:])-[\d.]{1,8}::[^:]{1,200}::"
    r"|\([^()]{1,200}: ?-[\d.]{1,8}\)|\{[^{}|]{0,200}\|[^{}]{0,400}\}|\[[^][:]{1,200}:[^][:]{1,200}: ?[\d.]{1,8}\]",
    re.I | re.S,
)
_NO_FLAG = re.compile(r"(?<!\S)--no ((?:(?! --).){1,400})")
_WEIGHT = re.compile(r": ?-?[\d.]{1,8} ?(?=[)\]])|::-?[\d.]{0,8}")
_BOORU_COUNT = re.compile(r"\b([1-6])(\+?)(girl|boy|other)(s?)\b")
_NEGATIVE_KEY = re.compile("negative|avoid|exclu|forbid|without|^no_|^not?$", re.I)
_TOKEN = re.compile(r"[A-Za-z0-9][\w'’./:-]*(?<![.:'’])", re.A)
_MAX_QUOTATION_CHARS = 120
_LOOKS = COLOURS | MATERIALS | PATTERNS | SHADES


def _strings(data: Any) -> list[str]:
    """Returns every string in a JSON value, except those under keys such as "negative"."""
    if isinstance(data, dict):
        data = [value for key, value in data.items() if not _NEGATIVE_KEY.search(key)]
    if isinstance(data, list):
        return [text for part in data for text in _strings(part)]
    return [data] if isinstance(data, str) else []


def wanted_part(prompt: str) -> str:
    """Returns the prompt without what it says is not wanted. Of a JSON prompt, only the values."""
    with suppress(ValueError, RecursionError):  # A prompt in quotation marks is JSON too.
        prompt = "\n".join(_strings(json.loads(prompt)))
    return _UNWANTED.sub(" ", prompt)


def _is_tag(token: str) -> bool:
    """Returns whether the token is a tag, as score_9, 35mm, f/1.8 and p3r5on are, and 3 is not."""
    is_code = bool(re.search(r"\d", token)) and not re.fullmatch(r"\d{1,3}(?:-[a-z-]+)?", token)
    return is_code or token.lower() in TRIGGER_WORDS


def _is_known(word: str) -> bool:
    """Returns whether it is a plain word, which capitals only stress."""
    return word in _LOOKS or singular(word) in THINGS or number(word) is not None


def triggers(prompt: str) -> list[str]:
    """Returns the prompt's LoRA tags and trigger words.

    A rewritten prompt must keep them letter for letter, for the model to act as it did.
    """
    prompt = wanted_part(prompt)
    unquoted = _BOORU_COUNT.sub(" ", _LORA.sub(" ", _WEIGHT.sub("", QUOTATION.sub(" ", prompt))))
    trigger_words = [
        token
        for token in _TOKEN.findall(unquoted)
        if (_is_tag(token) and re.search("[A-Za-z]", token))
        or "_" in token
        or (re.search("[a-z][A-Z]|^[A-Z]{3,}$", token) and not _is_known(token.lower()))
    ]
    words = (word for word in trigger_words if word != "BREAK")
    return list(dict.fromkeys([*_LORA.findall(prompt), *words]))


def _spelt_count(tag: re.Match[str]) -> str:
    """Returns a booru count tag in plain words: "at least 6 girls" for "6+girls"."""
    count, is_open, who, plural = tag.groups()
    return "" if who == "other" else f"{'at least ' if is_open else ''}{count} {who}{plural}"


def _strip_syntax(text: str) -> str:
    """Returns unquoted text with its tags, weights and brackets removed or put in plain words."""
    lora_names = {name.lower() for name in re.findall(r"<lora:([^:>]+)", text)}
    text = _NO_FLAG.sub(lambda banned: f",{banned[1]}".replace(",", ", no "), text)
    text = _WEIGHT.sub("", _GENERATOR_SYNTAX.sub(",", _LORA.sub(",", text)))
    text = _BOORU_COUNT.sub(_spelt_count, text)

    def plain_token(token: re.Match[str]) -> str:
        is_loras_name = token[0].lower() in lora_names and not token[0].isalpha()
        return "" if _is_tag(token[0]) or is_loras_name else token[0].replace("_", " ")

    return re.sub(r"[()\[\]{}\\*#]", " ", _TOKEN.sub(plain_token, text).replace("|", ","))


def without_tags(prompt: str) -> str:
    """Returns the wanted part of the prompt in plain words.

    Quoted text stays as it is, since it is to be drawn.
    """
    prompt = wanted_part(prompt)
    parts: list[str] = []
    position = 0
    for quotation in QUOTATION.finditer(prompt):
        if len(quotation[0]) <= _MAX_QUOTATION_CHARS:
            parts += [
                _strip_syntax(prompt[position : quotation.start()]).replace('"', " "),
                quotation[0],
            ]
            position = quotation.end()
    parts.append(_strip_syntax(prompt[position:]).replace('"', " "))
    return re.sub(r"[^\S\n]+", " ", "".join(parts)).strip()
