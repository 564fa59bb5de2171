"""The prompt that a tool saved with a picture. A format is known by its content, wherever it is kept."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

from .saved_graph import UnknowableError, prompt_in

# Where the settings begin, in A1111's text and its many imitations.
_SETTINGS = re.compile(
    r"^[ \t]*(?:(?:Negative(?:[ _]prompts?)?|Undesired content) ?:|Steps ?: ?\d|Seed ?: ?\d+[ \t]*(?:,|$))"
    r"|\bNegative[ _]prompts? ?:",
    re.M | re.I,
)
_TITLE = re.compile(r"\A\s*parameters\s*\n", re.I)
# Other tools give the prompt a label, as they do each setting.
_LABEL = re.compile(r"^[ \t]*(?:positive(?:[ _]prompt)?|prompt) ?:", re.M | re.I)
_NEXT_LABEL = re.compile(r"\n[ \t]*[A-Za-z][\w ]{0,30}:\s")
_MIDJOURNEY_END = re.compile(r"\sJob ID: [0-9a-f-]{36}")
# ComfyUI labels the JSON that it puts in EXIF.
_LABELLED_JSON = re.compile(r"\s*(?P<label>prompt|workflow): ?(?=\{)", re.I)
_PROMPT_KEYS = ("prompt", "positiveprompt", "positive")
_SETTING_KEYS = set(
    "negativeprompt negative uc seed steps cfg cfgscale sampler model width".split()
)
# Those of SwarmUI, NovelAI, Civitai and InvokeAI.
_WRAPPERS = ("suiimageparams", "comment", "extrametadata", "image")
# What savers write when nothing was wired to them.
_PLACEHOLDERS = ("", "unknown", "none")
# A prompt may be in these, but among much else.
_MARKUP = ("workflow", "XML:com.adobe.xmp")
# These hold a prompt even with no settings after it.
_BARE = ("parameters", "prompt")


def _json(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text.strip("\0 \r\n"), strict=False)
    return None


def _is_graph(data: Any) -> bool:
    return isinstance(data, dict) and any(
        isinstance(own, dict) and "inputs" in own for own in data.values()
    )


def _in_record(data: Any, depth: int = 3) -> str | None:
    data = _json(data) if isinstance(data, str) else data
    if not (depth and isinstance(data, dict)):
        return None
    fields = {re.sub("[^a-z]", "", key.lower()): own for key, own in data.items()}
    prompts = [own for key in _PROMPT_KEYS if isinstance(own := fields.get(key), str)]
    if prompts and (fields.keys() & _SETTING_KEYS or len(fields) == 1):
        return prompts[0]
    return next(filter(None, (_in_record(fields.get(key), depth - 1) for key in _WRAPPERS)), None)


def recognised(text: str) -> str | None:
    """The positive prompt, if the text is some tool's record of its settings."""
    if isinstance(data := _json(text), dict):
        return _in_record(data)
    if not (end := _SETTINGS.search(text) or _MIDJOURNEY_END.search(text)):
        return None
    if label := _LABEL.search(text):
        labelled = _NEXT_LABEL.split(text[label.end() :], maxsplit=1)[0]
        return _SETTINGS.split(labelled, maxsplit=1)[0].strip()
    return _TITLE.sub("", text[: end.start()]).strip()


def _unlabelled(name: str, text: str) -> tuple[str, str]:
    found = _LABELLED_JSON.match(text)
    return (found["label"].lower(), text[found.end() :]) if found else (name, text)


def _user_comment(comment: bytes) -> str:
    """Its first eight bytes name its encoding, but not which end of UTF-16 comes first."""
    code, body = comment[:8], comment[8:]
    if code != b"UNICODE\0":
        has_code = code in (b"ASCII\0\0\0", bytes(8))
        return (body if has_code else comment).decode(errors="replace")
    is_big_endian = body[::2].count(0) >= body[1::2].count(0)
    return body.decode("utf-16-be" if is_big_endian else "utf-16-le", "replace").lstrip("\ufeff")


def _as_written(text: str) -> str:
    """EXIF and a PNG's plain text are meant to be Latin-1, and many tools write UTF-8 there."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def _exif_texts(exif: Image.Exif) -> Iterator[tuple[str, str]]:
    for tag, value in {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}.items():
        if isinstance(value, str):
            yield _unlabelled(f"exif {tag}", _as_written(value))
        elif tag == ExifTags.Base.UserComment and isinstance(value, bytes):
            yield _unlabelled(f"exif {tag}", _user_comment(value))


def texts_of(picture: Image.Image) -> dict[str, str]:
    """All its text, with ComfyUI's graph and workflow under the names that they have in a PNG."""
    texts = dict(_exif_texts(picture.getexif()))
    if isinstance(comment := picture.info.get("comment"), bytes):
        texts["comment"] = comment.decode(errors="replace")
    for data in map(_json, list(texts.values())):
        if isinstance(data, dict):
            nested = (name for name in ("prompt", "workflow") if isinstance(data.get(name), dict))
            texts |= {name: json.dumps(data[name]) for name in nested}
    chunks = ((str(name), own) for name, own in picture.info.items() if isinstance(own, str))
    return texts | {name: _as_written(own) for name, own in chunks}


def _is_prompt(text: str | None) -> bool:
    return text is not None and text.strip().lower() not in _PLACEHOLDERS


def prompt_of_text(text: str, file_name: str = "") -> str:
    """For what a user gives: a tool's record, a graph, or just the prompt."""
    if (found := recognised(text)) is not None:
        return found.strip() if _is_prompt(found) else ""
    return prompt_in(data, file_name) if _is_graph(data := _json(text)) else text.strip()


def saved_prompt(picture: Image.Image, file_name: str = "") -> str:
    """Empty if it has none. A tool's own record comes first, since that has its wildcards filled in."""
    texts = {name: text for name, text in texts_of(picture).items() if name not in _MARKUP}
    records = {name: recognised(text) for name, text in texts.items()}
    if found := next(filter(_is_prompt, records.values()), None):
        return found.strip()
    graphs = filter(_is_graph, map(_json, texts.values()))
    if found := next(filter(None, (prompt_in(graph, file_name) for graph in graphs)), None):
        return found
    for text in (texts[name].strip() for name in _BARE if name in texts and records[name] is None):
        if not text.startswith("{"):
            return text if _is_prompt(text) else ""
        if not _is_graph(_json(text)):
            raise UnknowableError("the settings inside it are damaged, or in an unknown form")
    return ""
