"""The prompt that ComfyUI or A1111 saved inside a picture."""

import json
import re
from collections.abc import Iterator
from typing import Any

from PIL import ExifTags, Image

from .client import Json
from .workflow import needed_by

# The inputs that hold typed words, and those through which words or their encoding arrive.
_WORDS = ("text", "prompt", "value", "string", "t5xxl", "text_g", "populated_text")
_LEADS = re.compile(r"positive|guider|conditioning\w*|cond1|string_[ab]|" + "|".join(_WORDS))
_SAMPLERS_LEADS = ("prompt", "positive", "guider")
# These take the whole prompt, as a sampler does.
_OURS = ("GraPEFixImage", "GraPEPlan")
_A1111_END = re.compile(r"^(?:Negative prompt:|Steps: \d)", re.M)


def _words(graph: Json, value: Any, visited: set[str]) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, list) and (node := str(value[0])) not in visited:
        visited.add(node)
        leads = {name: own for name, own in graph[node]["inputs"].items() if _LEADS.fullmatch(name)}
        # What a node such as an LLM made of its input is not saved.
        if not leads:
            raise ValueError(
                f"its prompt was made by a {graph[node]['class_type']} node, and not saved"
            )
        for own in leads.values():
            yield from _words(graph, own, visited)


def _from_graph(graph: Json) -> str:
    """Of the first sampler: later ones, such as a face detailer, have prompts for a part."""
    samplers = {
        node
        for node, own in graph.items()
        if "latent_image" in own["inputs"] or own["class_type"] in _OURS
    }
    prompts = set()
    for node in samplers:
        inputs = graph[node]["inputs"]
        if samplers & needed_by(graph, [node]).keys() == {node}:
            lead = next((inputs[name] for name in _SAMPLERS_LEADS if name in inputs), None)
            prompts.add(", ".join(dict.fromkeys(filter(None, _words(graph, lead, set())))))
    if len(prompts - {""}) > 1:
        raise ValueError("its workflow draws from several prompts")
    return max(prompts, default="")


def _from_comfyui(text: str) -> str:
    try:
        return _from_graph(json.loads(text))
    except (json.JSONDecodeError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("the workflow inside it is damaged") from None


def _user_comment(exif: Image.Exif) -> str:
    """Where A1111 keeps a JPEG's or WebP's parameters."""
    comment = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment)
    if isinstance(comment, bytes) and comment.startswith(b"UNICODE\0"):
        text = comment.removeprefix(b"UNICODE\0").decode("utf-16-be", "replace")
        return text if _A1111_END.search(text) else ""
    return ""


def saved_prompt(picture: Image.Image) -> str:
    """Empty if it has none. One that can't be told is an error."""
    exif = picture.getexif()
    if parameters := picture.info.get("parameters") or _user_comment(exif):
        return _A1111_END.split(str(parameters))[0].strip()
    in_webp = str(exif.get(ExifTags.Base.Model, ""))
    graph = (
        in_webp.removeprefix("prompt:")
        if in_webp.startswith("prompt:")
        else picture.info.get("prompt")
    )
    return _from_comfyui(str(graph)) if graph else ""
