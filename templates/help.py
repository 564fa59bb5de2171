"""The tables that end each help page, made from the node's own schema."""

from collections.abc import Iterator
from pathlib import Path

from ..evaluation.client import Json
from ..harness.server import ROOT

_START = "\n## Inputs\n"


def _row(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |\n"


def _tables(node: Json) -> str:
    text = f"{_START}\n{_row('Name', 'Default', 'Meaning')}{_row(*['---'] * 3)}"
    for kind in ("required", "optional"):
        for name, (_, options) in node["input"].get(kind, {}).items():
            fallback = "optional" if kind == "optional" else ""
            default = options.get("default", "")
            text += _row(f"`{name}`", fallback if default == "" else default, options["tooltip"])
    text += f"\n## Outputs\n\n{_row('Name', 'Meaning')}{_row('---', '---')}"
    outputs = zip(node["output_name"], node["output_tooltips"], strict=True)
    return text + "".join(_row(f"`{name}`", tooltip) for name, tooltip in outputs)


def pages(object_info: Json) -> Iterator[tuple[Path, str]]:
    """Each page's file, and the text that it should have."""
    for node_id, node in object_info.items():
        if node_id.startswith(("GraPE", "MoCE")):
            file = ROOT / "nodes" / "web" / "docs" / f"{node_id}.md"
            yield file, file.read_text(encoding="utf-8").partition(_START)[0] + _tables(node)
