"""Rebuilds the templates, their API forms, their thumbnails and the help pages' lists."""

import io
import json
import re
import sys
import textwrap
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw
from playwright.sync_api import Page

from ...common.downloads import DOWNLOADS
from ...common.pixels import sheets
from ...evaluation.summary import STAGES
from ..harness.server import ROOT, LocalServer, serve
from . import help, standins
from .blueprints import blueprints
from .browser import comfy_page
from .catalogue import DEMOS, TEMPLATES, Template

_THUMBNAIL = 560
_SEEDS_TO_TRY, _STEPS_FOR_CRISP_SHAPES = 5, 20
# Steps of this many degrees keep any number of hues apart.
_GOLDEN_ANGLE = 137.5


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


def _example(server: LocalServer, name: str, template: Template, number: int) -> list[bytes]:
    """Before and after on the miniature models, at the first seed that leaves something to do."""
    for seed in range(number * _SEEDS_TO_TRY, (number + 1) * _SEEDS_TO_TRY):
        graph = template.build()
        if name not in DEMOS:
            graph = standins.miniature(graph, seed, server.folder, _STEPS_FOR_CRISP_SHAPES)
        outputs = server.run(graph.nodes)["outputs"]
        files = [server.image(outputs[graph.titled(title)]["images"][0]) for title in STAGES]
        before, after = (Image.open(io.BytesIO(file)).tobytes() for file in files)
        if before != after:
            return files
    raise RuntimeError(f"{name} changed nothing on {_SEEDS_TO_TRY} seeds.")


def _thumbnail(example: list[bytes], template: Template, number: int) -> Image.Image:
    """Its own colour and headline, over the example."""
    hue = number * _GOLDEN_ANGLE % 360
    page = Image.new("RGB", (_THUMBNAIL, _THUMBNAIL), f"hsl({hue:.0f}, 60%, 24%)")
    draw, middle = ImageDraw.Draw(page), _THUMBNAIL / 2
    headline = textwrap.fill(template.headline, 18)
    draw.multiline_text((middle, 135), headline, "white", sheets.font(46), "mm", align="center")
    for left, content in zip((36, 294), example, strict=True):
        page.paste(Image.open(io.BytesIO(content)).resize((230, 230)), (left, 262))
    draw.text(
        (middle, 524), "Before and after, on miniature models", "white", sheets.font(22), "mm"
    )
    return page


def _build(server: LocalServer, name: str, template: Template, number: int) -> None:
    folder = ROOT / "demo" / "workflows" if name in DEMOS else ROOT / "workflows"
    api_form = json.dumps(template.build().nodes, indent=1)
    (folder / "api" / f"{name}.json").write_text(api_form + "\n")
    # A page remembers values by node id, and would hand them on to the next graph.
    with comfy_page(server) as page:
        (folder / f"{name}.json").write_text(_workflow(page, name, template))
    example = _example(server, name, template, number)
    _thumbnail(example, template, number).save(folder / f"{name}.jpg", quality=88)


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
            standins.example_picture(server.folder, 0)
            for number, (name, template) in enumerate({**TEMPLATES, **DEMOS}.items()):
                if name in names or not names:
                    print(name, flush=True)
                    _build(server, name, template, number)
            for file, text in help.pages(server.get("/object_info")):
                file.write_text(text, encoding="utf-8")
    _write_blueprints()


main(*sys.argv[1:])
