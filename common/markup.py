"""The forms that models and people wrap text in: thinking, fences, JSON, headings and lists."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .mllm import UnreadableError

MAX_TEXT = 100_000

_THOUGHT = "think|thinking|thought|reasoning"
# The last forms are Gemma 4's, Kimi's and gpt-oss's.
_THINKING_ENDS = re.compile(
    rf"</(?:{_THOUGHT})>|\[/think\]|<channel\|>|◁/think▷|<\|channel\|>final<\|message\|>", re.I
)
_THINKING_STARTS = re.compile(rf"<(?:{_THOUGHT})>|\[think\]|<\|channel\|?>|◁think▷", re.I)
# Such as GLM's <|begin_of_box|>, which servers leave in.
_CONTROL_TOKEN = re.compile(r"<\|\w{1,30}\|>|</?answer>|<end_of_(?:turn|utterance)>|<turn\|>|</s>")
QUOTATION = re.compile(
    r""""[^"\n]{1,500}"|“[^“”\n]{1,500}”|「[^「」\n]{1,500}」"""
    r"|«[^«»\n]{1,500}»|„[^„“”\n]{1,500}[“”]"
    r"""|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,500}['’](?!\w)"""
)
_JSON_STARTS = re.compile(r'\{\s{0,80}"|\[\s{0,80}["{]|^\[\]', re.M)
_DECORATION = re.compile(r"(?:```|~~~)[\w-]*|[\W_]+")
_MARKER = re.compile(
    r"""(?: [-*+–—]\s | [•◦▪‣·・●○■①-⑳]
        | step\s?\d{1,3}\s?[.):–—-]
        | (?:[qa]\s?)?[(（\[]?\d{1,3}\s?(?:[.．:](?!\d)|[)）\]、]|[-–]\s)
        | \(?[a-z]\)\s | (?-i:[a-z])\.\s | [一二三四五六七八九十]{1,3}、
        | \[[ x]\] )\s*""",
    re.I | re.X,
)


@dataclass(frozen=True)
class Line:
    text: str
    indent: int = 0
    listed: bool = False
    # Marked as a heading by hashes, or by being bold from end to end.
    prominent: bool = False
    follows_gap: bool = False
    # The one that it was listed under.
    number: int | None = None


def visible(reply: str) -> str:
    """A reply without the model's thinking."""
    if len(reply) > MAX_TEXT:
        raise UnreadableError(f"It has {len(reply):,} characters; the limit is {MAX_TEXT:,}.")
    answer = _THINKING_ENDS.split(reply)[-1]
    if _THINKING_STARTS.search(answer):
        raise UnreadableError("It stops in the middle of its thinking.")
    return _CONTROL_TOKEN.sub("", answer).strip("\ufeff").strip()


def _outside_quotes(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    return list(pattern.finditer(QUOTATION.sub(lambda quoted: "_" * len(quoted[0]), text)))


def _between(matches: list[re.Match[str]], text: str) -> list[str]:
    cuts = [0, *(edge for found in matches for edge in found.span()), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def split_outside_quotes(separator: re.Pattern[str], text: str) -> list[str]:
    return _between(_outside_quotes(separator, text), text)


def sub_outside_quotes(
    pattern: re.Pattern[str], reword: Callable[[re.Match[str]], str], text: str
) -> str:
    matches = _outside_quotes(pattern, text)
    pairs = zip(_between(matches, text), [*map(reword, matches), ""], strict=True)
    return "".join(kept + new for kept, new in pairs)


def _json_at(text: str, start: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        raise UnreadableError("Its JSON is broken or cut off.") from None


def find_json(text: str) -> Any:
    """The first JSON that a text holds, inside any fence or chatter, or None if it is prose."""
    start = _JSON_STARTS.search(text)
    lead = text[: start.start()].rpartition("\n")[2].strip() if start else ""
    if not start or (lead and not lead.endswith((":", "```", "```json"))):
        return None
    return _json_at(text, start.start())[0]


def every_json(text: str) -> list[Any]:
    """Whatever looks like JSON is read, or the text is refused."""
    values, done = [], 0
    while start := _JSON_STARTS.search(text, done):
        value, done = _json_at(text, start.start())
        values.append(value)
    if text[done:].lstrip().startswith((",", "}", "]")) or text.rstrip().endswith(("{", "[")):
        raise UnreadableError("Its JSON is broken or cut off.")
    return values


def fields(record: dict[str, Any]) -> dict[str, Any]:
    """A JSON object with its keys in one spelling."""
    return {re.sub(r"[\s_-]+", " ", key).strip().lower(): value for key, value in record.items()}


def _line(raw: str, follows_gap: bool) -> Line:
    text = raw.strip()
    hashed = bool(re.match(r"#{1,6}\s", text))
    text = text.lstrip("#> ") if hashed or text.startswith("> ") else text
    bold = text.startswith(("**", "__")) and text.rstrip(":").endswith(("**", "__"))
    bold = bold and text.count("**") <= 2
    text = re.sub(r"\*\*|`|\\(?=[<>*_#.\[\]])|(?<!\w)__|__(?!\w)", "", text).strip()
    listed, number = False, None
    for _ in range(2):  # A bullet may come before a number or a tick box.
        if marker := _MARKER.match(text):
            text, listed = text[marker.end() :], True
            if number is None and (digits := re.search(r"[0-9]+", marker[0])):
                number = int(digits[0])
    if len(text) > 2 and text[0] == text[-1] and text[0] in "*_":
        text = text[1:-1]
    return Line(text, len(raw) - len(raw.lstrip()), listed, hashed or bold, follows_gap, number)


def lines(text: str) -> list[Line]:
    """The lines that say something, without their markup."""
    found, gap = [], False
    for raw in text.splitlines():
        line = _line(raw, gap)
        gap = not line.text or bool(_DECORATION.fullmatch(raw.strip()))
        if not gap:
            found.append(line)
    return found


def entries(text: str) -> list[Line]:
    """The lines of a typed list, without titles."""
    return [
        line
        for line in lines(text)
        if not line.text.endswith((":", "：")) and (line.listed or not line.prominent)
    ]
