"""Strips what models and people wrap text in: thinking, fences, JSON, headings and lists."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .mllm import UnreadableError

MAX_TEXT_CHARS = 100_000

_THINKING_TAGS = "think|thinking|thought|reasoning"
# The last forms are Gemma 4's, Kimi's and gpt-oss's.
_THINKING_ENDS = re.compile(
    rf"</(?:{_THINKING_TAGS})>|\[/think\]|<channel\|>|◁/think▷|<\|channel\|>final<\|message\|>",
    re.I,
)
_THINKING_STARTS = re.compile(rf"<(?:{_THINKING_TAGS})>|\[think\]|<\|channel\|?>|◁think▷", re.I)
# Such as GLM's <|begin_of_box|>, which servers leave in.
_CONTROL_TOKEN = re.compile(r"<\|\w{1,30}\|>|</?answer>|<end_of_(?:turn|utterance)>|<turn\|>|</s>")
QUOTATION = re.compile(
    r""""[^"\n]{1,500}"|“[^“”\n]{1,500}”|「[^「」\n]{1,500}」"""
    r"|«[^«»\n]{1,500}»|„[^„“”\n]{1,500}[“”]"
    r"""|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,500}['’](?!\w)"""
)
_JSON_STARTS = re.compile(r'\{\s{0,80}"|\[\s{0,80}["{]|^\[\]', re.M)
_DECORATION = re.compile(r"(?:```|~~~)[\w-]*|[\W_]+")
_LIST_MARKER = re.compile(
    r"""(?: [-*+–—]\s | [•◦▪‣·・●○■①-⑳]
        | step\s?\d{1,3}\s?[.):–—-]
        | (?:[qa]\s?)?[(（\[]?\d{1,3}\s?(?:[.．:](?!\d)|[)）\]、]|[-–]\s)
        | \(?[a-z]\)\s | (?-i:[a-z])\.\s | [一二三四五六七八九十]{1,3}、
        | \[[ x]\] )\s*""",
    re.I | re.X,
)


@dataclass(frozen=True)
class Line:
    """One line of text without its markup, and what that markup said about it."""

    text: str
    indent: int = 0
    # Whether it began with a bullet, a number or a tick box.
    is_list_item: bool = False
    # Marked as a heading by hashes, or by being bold from end to end.
    is_prominent: bool = False
    follows_gap: bool = False
    # The number in its list marker.
    number: int | None = None


def without_thinking(reply: str) -> str:
    """Returns the reply without the model's thinking and control tokens."""
    if len(reply) > MAX_TEXT_CHARS:
        raise UnreadableError(f"It has {len(reply):,} characters; the limit is {MAX_TEXT_CHARS:,}.")
    answer = _THINKING_ENDS.split(reply)[-1]
    if _THINKING_STARTS.search(answer):
        raise UnreadableError("It stops in the middle of its thinking.")
    return _CONTROL_TOKEN.sub("", answer).strip("\ufeff").strip()


def _outside_quotes(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """Returns the pattern's matches in a copy of the text whose quotations are blanked out."""
    return list(pattern.finditer(QUOTATION.sub(lambda quoted: "_" * len(quoted[0]), text)))


def _between(matches: list[re.Match[str]], text: str) -> list[str]:
    """Returns the pieces of the text before, between and after the matches."""
    cuts = [0, *(edge for match in matches for edge in match.span()), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def split_outside_quotes(separator: re.Pattern[str], text: str) -> list[str]:
    """Returns the text split at each separator that is not inside a quotation."""
    return _between(_outside_quotes(separator, text), text)


def sub_outside_quotes(
    pattern: re.Pattern[str], reword: Callable[[re.Match[str]], str], text: str
) -> str:
    """Returns the text with each match that is not inside a quotation reworded."""
    matches = _outside_quotes(pattern, text)
    pairs = zip(_between(matches, text), [*map(reword, matches), ""], strict=True)
    return "".join(unchanged + reworded for unchanged, reworded in pairs)


def _json_at(text: str, start: int) -> tuple[Any, int]:
    """Returns the JSON value that begins at `start`, and the index at which it ends."""
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        raise UnreadableError("Its JSON is broken or cut off.") from None


def find_json(text: str) -> Any:
    """Returns the first JSON value in the text, inside any fence or chatter, or None for prose."""
    start = _JSON_STARTS.search(text)
    lead = text[: start.start()].rpartition("\n")[2].strip() if start else ""
    if not start or (lead and not lead.endswith((":", "```", "```json"))):
        return None
    return _json_at(text, start.start())[0]


def every_json(text: str) -> list[Any]:
    """Returns all JSON values in the text. Raises UnreadableError if any of them is broken."""
    values, position = [], 0
    while start := _JSON_STARTS.search(text, position):
        value, position = _json_at(text, start.start())
        values.append(value)
    if text[position:].lstrip().startswith((",", "}", "]")) or text.rstrip().endswith(("{", "[")):
        raise UnreadableError("Its JSON is broken or cut off.")
    return values


def with_normalised_keys(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the JSON object with its keys in lower case, and their words separated by spaces."""
    return {_normalised(key): value for key, value in record.items()}


def _normalised(key: str) -> str:
    return re.sub(r"[\s_-]+", " ", key).strip().lower()


def read_form(reply: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the object in a model's reply, with its keys spelt as in the schema that it was given.

    A model that isn't held to a schema may write lines of "name: value", and where the one field
    is a list, that list or its items alone.
    """
    fields, text = schema["properties"], without_thinking(reply)
    names = {_normalised(name): name for name in fields}
    (first, kind), *others = fields.items()
    record: Any
    if not _JSON_STARTS.search(text):
        record = dict(line.text.partition(":")[::2] for line in lines(text))
        record = {key: value for key, value in record.items() if _normalised(key) in names}
    elif kind.get("type") == "array" and not others:
        lists = (v.get(first, [v]) if isinstance(v, dict) else v for v in every_json(text))
        record = {first: [x for own in lists for x in (own if isinstance(own, list) else [own])]}
    else:
        record, *more = every_json(text)
        record = None if more else record
    if not (record and isinstance(record, dict)):
        raise UnreadableError("It must be one JSON object.")
    return {names.get(_normalised(key)) or key: value for key, value in record.items()}


def read_text(reply: str, schema: Mapping[str, Any]) -> str:
    """Returns the text in the one field of a reply."""
    (name,) = schema["properties"]
    if not (isinstance(text := read_form(reply, schema).get(name), str) and text.strip()):
        raise UnreadableError(f'It has no "{name}".')
    return text.strip()


def _parse_line(raw: str, follows_gap: bool) -> Line:
    text = raw.strip()
    has_hashes = bool(re.match(r"#{1,6}\s", text))
    text = text.lstrip("#> ") if has_hashes or text.startswith("> ") else text
    is_bold = text.startswith(("**", "__")) and text.rstrip(":").endswith(("**", "__"))
    is_bold = is_bold and text.count("**") <= 2
    text = re.sub(r"\*\*|`|\\(?=[<>*_#.\[\]])|(?<!\w)__|__(?!\w)", "", text).strip()
    listed, number = False, None
    for _ in range(2):  # A bullet may come before a number or a tick box.
        if marker := _LIST_MARKER.match(text):
            text, listed = text[marker.end() :], True
            if number is None and (digits := re.search(r"[0-9]+", marker[0])):
                number = int(digits[0])
    if len(text) > 2 and text[0] == text[-1] and text[0] in "*_":
        text = text[1:-1]
    return Line(
        text, len(raw) - len(raw.lstrip()), listed, has_hashes or is_bold, follows_gap, number
    )


def lines(text: str) -> list[Line]:
    """Returns the lines that say something, without their markup."""
    parsed, is_gap = [], False
    for raw in text.splitlines():
        line = _parse_line(raw, is_gap)
        is_gap = not line.text or bool(_DECORATION.fullmatch(raw.strip()))
        if not is_gap:
            parsed.append(line)
    return parsed


def entries(text: str) -> list[Line]:
    """Returns the lines of a typed list, without its headings."""
    return [
        line
        for line in lines(text)
        if not line.text.endswith((":", "：")) and (line.is_list_item or not line.is_prominent)
    ]
