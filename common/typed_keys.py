"""A key typed into MLLM (API) is taken out of the request before ComfyUI stores or saves it."""

import json
from typing import Any

from .secrecy import HIDDEN, looks_like_key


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
