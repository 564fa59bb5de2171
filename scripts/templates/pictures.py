"""Makes the manual's pictures, from the real page and the miniature models."""

import io
import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Page

from ...demo import graphs
from ...evaluation.cli import main as command
from ..harness.graph import Graph
from ..harness.server import ROOT, LocalServer, serve
from . import standins
from .browser import blank_page, comfy_page
from .catalogue import TEMPLATES

_SHOWN = ("grape_klein", "grape_open_loop", "grape_qwen_edit", "grape_paper_pixedit")
_PROMPTS = (
    graphs.COUNTED_SCENE,
    "two blue stars and a yellow triangle",
    "four green squares and a black circle",
    "a red star, a blue circle, a purple square and a yellow triangle",
)
_PLACE_NODE = """(type) => {
    const node = app.graph.nodes.find((node) => node.type === type);
    node.pos = [9000, 0];
    node.setSize([760, 900]);
    Object.assign(app.canvas.ds, { scale: 1, offset: [-8700, 160] });
    app.canvas.setDirty(true, true);
}"""


def _save(name: str, png: bytes) -> None:
    print(name, flush=True)
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.save(ROOT / "docs" / "images" / f"{name}.jpg", quality=88, subsampling=0)


def _open(page: Page, name: str) -> None:
    workflow = json.loads((ROOT / "workflows" / f"{name}.json").read_text())
    page.evaluate("workflow => app.loadGraphData(workflow).then(() => {})", workflow)
    page.evaluate("app.extensionManager.command.execute('Comfy.Canvas.FitView')")
    page.wait_for_timeout(2000)


def _templates(server: LocalServer) -> None:
    standins.miniature(TEMPLATES["grape_fix_my_picture"].build(), 0, server.folder)
    with comfy_page(server, 1600, 950) as page:
        for name in _SHOWN:
            _open(page, name)
            _save(name, page.screenshot())
        _open(page, "grape_klein")
        page.evaluate(
            "Object.assign(app.canvas.ds, { scale: 1.2, offset: [-365, 110] }), app.canvas.setDirty(true, true)"
        )
        page.wait_for_timeout(1000)
        _save("loaders", page.screenshot(clip={"x": 70, "y": 110, "width": 400, "height": 560}))


def _panel(server: LocalServer) -> None:
    with comfy_page(server, 1400, 1150) as page:
        page.evaluate("graph => app.loadApiJson(graph, 'fix')", graphs.fix(seed=1).nodes)
        page.evaluate(_PLACE_NODE, "GraPEFixImage")
        page.get_by_test_id("queue-button").click()
        panel = page.locator(".grape-moce-panel")
        panel.get_by_text("Done:").wait_for(timeout=120_000)
        page.wait_for_timeout(1500)
        _save("panel", panel.screenshot())


def _probes(server: LocalServer) -> None:
    graph = graphs.rescue(seed=2)
    (sheet,) = server.run(graph.nodes)["outputs"][graph.titled("probes")]["images"]
    _save("probes", server.image(sheet))


def _run(server: LocalServer, *arguments: object) -> None:
    with suppress(SystemExit):  # It ends so even when all is well. A missing report will tell.
        command([*map(str, arguments), f"--server={server.url}"])


def _sweep(server: LocalServer, folder: Path, graph: Graph) -> Path:
    workflow, prompts = folder.with_suffix(".json"), folder.with_suffix(".txt")
    workflow.write_text(json.dumps(graph.nodes))
    prompts.write_text("\n".join(_PROMPTS))
    _run(server, "run", workflow, "--prompts", prompts, "--seeds=3", "--output", folder)
    return folder


def _reports(server: LocalServer, folder: Path) -> None:
    thrifty = graphs.fix()
    next(node for node in thrifty.nodes.values() if "mllm" in node["inputs"])["inputs"][
        "budget"
    ] = 2
    runs = (
        _sweep(server, folder / "budget-2", thrifty),
        _sweep(server, folder / "budget-8", graphs.fix()),
    )
    with suppress(SystemExit):
        command(["report", *map(str, runs), "--output", str(folder / "two.html")])
    pictures, workflow = folder / "pictures", folder / "fix.json"
    pictures.mkdir()
    for number, file in enumerate(sorted(folder.glob("budget-2/images/*before*")), 1):
        file.rename(pictures / f"picture-{number}.png")  # Each holds its prompt.
    small = standins.miniature(TEMPLATES["grape_fix_my_picture"].build(), 0, server.folder)
    workflow.write_text(json.dumps(small.nodes))
    _run(server, "fix", pictures, "--workflow", workflow, "--output", folder / "mended")
    with blank_page(1000, 1000) as page:
        page.goto((folder / "mended" / "report.html").as_uri())
        _save("report", page.screenshot())
        page.goto(f"{(folder / 'two.html').as_uri()}#compared")
        page.wait_for_timeout(500)
        _save("compared", page.screenshot())


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        standins.placeholder_files(folder / "server")
        with serve(folder / "server") as server:
            for make in (_panel, _probes, _templates):
                make(server)
            _reports(server, folder)


if __name__ == "__main__":
    main()
