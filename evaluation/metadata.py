"""Reads the prompt that a tool saved with a picture.

A format is recognised by its content, wherever in the file it is kept.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

from ..common.saved_graph import UnknowableError, prompt_in_graph

# Where the settings begin, in A1111's text and its many imitations.
_SETTINGS_START = re.compile(
    r"^[ \t]*(?:(?:Negative(?:[ _]prompts?)?|Undesired content) ?:|Steps ?: ?\d|Seed ?: ?\d+[ \t]*(?:,|$))"
    r"|\bNegative[ _]prompts? ?:",
    re.M | re.I,
)
_PARAMETERS_TITLE = re.compile(r"\A\s*parameters\s*\n", re.I)
# Other tools give the prompt a label, as they do each setting.
_PROMPT_LABEL = re.compile(r"^[ \t]*(?:positive(?:[ _]prompt)?|prompt) ?:", re.M | re.I)
_NEXT_LABEL = re.compile(r"\n[ \t]*[A-Za-z][\w ]{0,30}:\s")
_MIDJOURNEY_END = re.compile(r"\sJob ID: [0-9a-f-]{36}")
# ComfyUI labels the JSON that it puts in EXIF.
_LABELLED_JSON = re.compile(r"\s*(?P<label>prompt|workflow): ?(?=\{)", re.I)
NOTE_KEY = "grape-moce"
_INVOKE_NEGATIVE = re.compile(r"\[[^][]*\]")
_PROMPT_KEYS = ("prompt", "positiveprompt", "positive")
_SETTING_KEYS = set(
    "negativeprompt negative uc seed steps cfg cfgscale sampler model width".split()
)
# The keys under which SwarmUI, NovelAI, Civitai and InvokeAI nest their records.
_WRAPPER_KEYS = ("suiimageparams", "comment", "extrametadata", "image")
# What savers write when nothing was wired to them.
_PLACEHOLDERS = ("", "unknown", "none")
# These texts may hold a prompt, but among much else.
_MARKUP_FIELDS = ("workflow", "XML:com.adobe.xmp")
# These texts hold a prompt even with no settings after it.
_BARE_PROMPT_FIELDS = ("parameters", "prompt")


def _parse_json(text: str) -> Any:
    """Returns the parsed JSON, or None if the text isn't JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(text.strip("\0 \r\n"), strict=False)
    return None


def _is_graph(data: Any) -> bool:
    """Returns whether the data looks like a ComfyUI graph in API format."""
    return isinstance(data, dict) and any(
        isinstance(node, dict) and "inputs" in node for node in data.values()
    )


def _prompt_in_record(data: Any, depth: int = 3) -> str | None:
    """Returns the positive prompt in a tool's JSON record or one nested in it, or None."""
    data = _parse_json(data) if isinstance(data, str) else data
    if not (depth and isinstance(data, dict)):
        return None
    fields = {re.sub("[^a-z]", "", key.lower()): value for key, value in data.items()}
    prompts = [text for key in _PROMPT_KEYS if isinstance(text := fields.get(key), str)]
    if isinstance(weighted := fields.get("prompt"), list):  # InvokeAI 2.
        parts = (str(part.get("prompt", "")) for part in weighted if isinstance(part, dict))
        prompts = [_INVOKE_NEGATIVE.sub("", ", ".join(parts))]
    if prompts and (fields.keys() & _SETTING_KEYS or len(fields) == 1):
        return prompts[0]
    nested = (_prompt_in_record(fields.get(key), depth - 1) for key in _WRAPPER_KEYS)
    return next(filter(None, nested), None)


def prompt_in_settings(text: str) -> str | None:
    """Returns the positive prompt if the text is a tool's record of its settings, or else None."""
    if isinstance(data := _parse_json(text), dict):
        return _prompt_in_record(data)
    if not (end := _SETTINGS_START.search(text) or _MIDJOURNEY_END.search(text)):
        return None
    if label := _PROMPT_LABEL.search(text):
        labelled = _NEXT_LABEL.split(text[label.end() :], maxsplit=1)[0]
        return _SETTINGS_START.split(labelled, maxsplit=1)[0].strip()
    return _PARAMETERS_TITLE.sub("", text[: end.start()]).strip()


def _split_label(name: str, text: str) -> tuple[str, str]:
    """Returns the name and text of an EXIF field. ComfyUI's label, if any, becomes the name."""
    match = _LABELLED_JSON.match(text)
    return (match["label"].lower(), text[match.end() :]) if match else (name, text)


def _decode_user_comment(comment: bytes) -> str:
    """Returns the text of an EXIF UserComment.

    Its first eight bytes name its encoding, but not the byte order of UTF-16.
    """
    encoding_tag, body = comment[:8], comment[8:]
    if encoding_tag != b"UNICODE\0":
        has_tag = encoding_tag in (b"ASCII\0\0\0", bytes(8))
        return (body if has_tag else comment).decode(errors="replace")
    is_big_endian = body[::2].count(0) >= body[1::2].count(0)
    return body.decode("utf-16-be" if is_big_endian else "utf-16-le", "replace").lstrip("\ufeff")


def _redecode_utf8(text: str) -> str:
    """Returns the text decoded again as UTF-8, where that is possible.

    EXIF and a PNG's plain text are meant to be Latin-1, but many tools write UTF-8 there.
    """
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def _exif_texts(exif: Image.Exif) -> Iterator[tuple[str, str]]:
    """Yields the name and text of each EXIF field that holds text."""
    for tag, value in {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}.items():
        if isinstance(value, str):
            yield _split_label(f"exif {tag}", _redecode_utf8(value))
        elif tag == ExifTags.Base.UserComment and isinstance(value, bytes):
            yield _split_label(f"exif {tag}", _decode_user_comment(value))


def texts_of(picture: Image.Image) -> dict[str, str]:
    """Returns all of the picture's text fields, by name.

    ComfyUI's graph and workflow go under the names that they have in a PNG.
    """
    texts = dict(_exif_texts(picture.getexif()))
    if isinstance(comment := picture.info.get("comment"), bytes):
        texts["comment"] = comment.decode(errors="replace")
    for data in map(_parse_json, list(texts.values())):
        if isinstance(data, dict):
            nested = (name for name in ("prompt", "workflow") if isinstance(data.get(name), dict))
            texts |= {name: json.dumps(data[name]) for name in nested}
    chunks = ((str(name), value) for name, value in picture.info.items() if isinstance(value, str))
    return texts | {name: _redecode_utf8(value) for name, value in chunks}


def _is_prompt(text: str | None) -> bool:
    """Returns whether the text is more than a placeholder."""
    return text is not None and text.strip().lower() not in _PLACEHOLDERS


def prompt_of_text(text: str, file_name: str = "") -> str:
    """Returns the prompt in a text from the user: a tool's record, a graph, or just the prompt."""
    if (prompt := prompt_in_settings(text)) is not None:
        return prompt.strip() if _is_prompt(prompt) else ""
    data = _parse_json(text)
    return prompt_in_graph(data, file_name) if _is_graph(data) else text.strip()


def saved_prompt(picture: Image.Image, file_name: str = "") -> str:
    """Returns the prompt that was saved in the picture, or an empty string if there is none.

    A tool's own record comes before a graph, since the record has its wildcards filled in.
    """
    texts = {name: text for name, text in texts_of(picture).items() if name not in _MARKUP_FIELDS}
    recorded_prompts = {name: prompt_in_settings(text) for name, text in texts.items()}
    if prompt := next(filter(_is_prompt, recorded_prompts.values()), None):
        return prompt.strip()
    graphs = filter(_is_graph, map(_parse_json, texts.values()))
    if prompt := next(filter(None, (prompt_in_graph(graph, file_name) for graph in graphs)), None):
        return prompt
    for name in _BARE_PROMPT_FIELDS:
        if name not in texts or recorded_prompts[name] is not None:
            continue
        text = texts[name].strip()
        if not text.startswith("{"):
            return text if _is_prompt(text) else ""
        if not _is_graph(_parse_json(text)):
            raise UnknowableError("the settings inside it are damaged, or in an unknown form")
    if texts.get("Software") == "NovelAI":  # At first it kept the prompt apart from the settings.
        return texts.get("Description", "").strip()
    note = _parse_json(texts.get(NOTE_KEY, ""))
    return str(note.get("prompt", "")) if isinstance(note, dict) else ""
