"""The lists that end each help page, made from the node's own schema. A table is too wide for the panel."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...evaluation.client import Json
from ..harness.server import ROOT

_START = "\n## Inputs\n"
_SUPPLIERS = {
    "MASK": "Load Image's mask editor",
    "MODEL": "Load Checkpoint or Load Diffusion Model",
    "CLIP": "Load Checkpoint or Load CLIP",
    "VAE": "Load Checkpoint or Load VAE",
    "CONDITIONING": "CLIP Text Encode",
    "LATENT": "Empty Latent Image or a sampler",
    "SIGMAS": "a scheduler node",
    "GRAPE_MLLM": "MLLM (from CLIP), MLLM (Local) or MLLM (API)",
    "GRAPE_EDITOR": "Make Editor, or another editor node",
    "GRAPE_LOCATOR": "Load Locator, or another locator node",
    "GRAPE_CHECKLIST": "Checklist",
    "GRAPE_PLAN": "MLLM Plan or Plan from Text",
    "GRAPE_LOOP": "Plan Iterator",
    "GRAPE_SCORES": "Score Image, Concept Balance or Fix Image",
    "MOCE_CONCEPTS": "MoCE Concepts",
    "MOCE_SCORER": "Load Concept Scorer or Concept Scorer from MLLM",
}
_WORDS = {
    "MLLM": "a language model that can see pictures",
    "check": "a question that a right picture passes",
    "locator": "a model that finds things, and gives a box for each",
    "concept": "one of the things that a prompt names",
    "probe": "a try at one step for switching from a prompt's first concept to all of it",
    "sketch": "a rough, cheap picture of how a probe would end",
    "DSG": "a benchmark's score: the share of checks passed, where a check fails with one that it needs",
    "MoCE": "drawing the concept that tends to vanish first, and then the whole prompt",
    "GraPE": "the method of generating, planning edits and then making them",
}


def _input(name: str, kind: object, options: Json, is_optional: bool) -> str:
    default, tooltip = options.get("default", ""), options["tooltip"]
    aside = " (optional)" if is_optional else ""
    if default != "":
        aside = f" ({str(default).lower()})"
    supplier = _SUPPLIERS.get(str(kind))
    source = f" From {supplier}." if supplier and "rom " not in tooltip else ""
    return f"- **{name}**{aside}: {tooltip}{source}\n"


def _sockets(node: Json) -> str:
    text = f"{_START}\n"
    for group in ("required", "optional"):
        for name, (kind, options) in node["input"].get(group, {}).items():
            text += _input(name, kind, options, is_optional=group == "optional")
    outputs = zip(node["output_name"], node["output_tooltips"], strict=True)
    return (
        text
        + "\n## Outputs\n\n"
        + "".join(f"- **{name}**: {tooltip}\n" for name, tooltip in outputs)
    )


def _words(page: str) -> str:
    used = [word for word in _WORDS if re.search(rf"\b{word}s?\b", page)]
    return (
        "\n## Words\n\n" + "".join(f"- **{word}**: {_WORDS[word]}.\n" for word in used)
        if used
        else ""
    )


def pages(object_info: Json) -> Iterator[tuple[Path, str]]:
    """Each page's file, and the text that it should have."""
    for node_id, node in object_info.items():
        if node_id.startswith(("GraPE", "MoCE")):
            file = ROOT / "nodes" / "web" / "docs" / f"{node_id}.md"
            written, _, _ = file.read_text(encoding="utf-8").partition(_START)
            page = written + _sockets(node)
            yield file, page + _words(page)
