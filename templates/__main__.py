"""Rebuilds the templates, their API forms, their thumbnails and the help pages' tables."""

import io
import json
import re
import sys
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps
from playwright.sync_api import Page

from ..common import sheets
from ..harness.graph import Graph
from ..harness.server import ROOT, LocalServer, serve
from . import help, standins
from .blueprints import blueprints
from .browser import comfy_page
from .catalogue import DEMOS, TEMPLATES, Template
from .files import DOWNLOADS

_THUMBNAIL = 560


def _workflow(page: Page, name: str, template: Template) -> str:
    graph = template.build()
    given = {
        "nodes": graph.nodes,
        "groups": list(graph.groups.items()),
        "stacked": graph.stacked,
        "subgraphs": graph.subgraphs,
        "exposed": graph.exposed,
        "note": template.note,
        "seedControl": template.seed_control,
        "downloads": DOWNLOADS,
    }
    script = Path(__file__).with_name("arrange.js").read_text()
    arranged = page.evaluate(f"(given) => ({script.partition('export ')[2]})(given)", given)
    text = json.dumps(arranged, indent=1)
    # The page's ids are random, and a rebuild should change only what has changed.
    ids = dict.fromkeys(re.findall(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", text))
    for number, random_id in enumerate(ids):
        text = text.replace(random_id, str(uuid.uuid5(uuid.NAMESPACE_URL, f"{name}/{number}")))
    return text + "\n"


def _thumbnail(server: LocalServer, graph: Graph) -> Image.Image:
    outputs, tiles = server.run(graph.nodes)["outputs"], []
    for title in ("before", "after"):
        content = server.image(outputs[graph.titled(title)]["images"][0])
        tiles.append(sheets.Tile(Image.open(io.BytesIO(content)), title))
    sheet = sheets.sheet([tiles])
    caption = sheets.banner("This graph, run on our miniature test models", sheet.width)
    page = sheets.stack([[sheet], [caption]])
    return ImageOps.pad(page, (_THUMBNAIL, _THUMBNAIL), color=sheets.PAPER)


def _build(server: LocalServer, name: str, template: Template, seed: int) -> None:
    folder = ROOT / "demo" / "workflows" if name in DEMOS else ROOT / "workflows"
    graph = template.build()
    (folder / "api" / f"{name}.json").write_text(json.dumps(graph.nodes, indent=1) + "\n")
    # A page remembers values by node id, and would hand them on to the next graph.
    with comfy_page(server) as page:
        (folder / f"{name}.json").write_text(_workflow(page, name, template))
    small = graph if name in DEMOS else standins.miniature(graph, seed, server.folder)
    _thumbnail(server, small).save(folder / f"{name}.jpg", quality=88)


def _write_blueprints() -> None:
    workflows = (
        json.loads((ROOT / "workflows" / f"{name}.json").read_text()) for name in TEMPLATES
    )
    for title, blueprint in dict(pair for own in workflows for pair in blueprints(own)).items():
        (ROOT / "subgraphs" / f"{title}.json").write_text(json.dumps(blueprint, indent=1) + "\n")


def main(*names: str) -> None:
    with TemporaryDirectory() as folder:
        standins.placeholder_files(Path(folder))
        with serve(Path(folder)) as server:
            for seed, (name, template) in enumerate({**TEMPLATES, **DEMOS}.items()):
                if name in names or not names:
                    print(name, flush=True)
                    _build(server, name, template, seed)
            for file, text in help.pages(server.get("/object_info")):
                file.write_text(text, encoding="utf-8")
    _write_blueprints()


main(*sys.argv[1:])
