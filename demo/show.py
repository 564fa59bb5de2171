"""Runs GraPE and MoCE on miniature models through a real ComfyUI, and writes sheets of the results."""

import argparse
import io
import json
import shutil
import sys
import tempfile
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from ..common.files import write_picture
from ..common.job import Job
from ..common.pixels import sheets
from ..common.pixels.pictures import to_pil
from ..evaluation.client import Json, PromptError
from ..planners.english.phrases import checklist_by_rule
from ..planners.seeing.inspector import Inspector
from ..scripts.harness.graph import Graph, Node
from ..scripts.harness.server import LocalServer, serve
from . import graphs, reader
from .judge import ExactJudge
from .scenes import COLOURS, MAX_OBJECTS, SHAPES, Thing, render

# For fix_miniature, whose prompt wants a blue square too.
_EXAMPLE = {5: Thing("red", "circle"), 10: Thing("green", "triangle")}


def _scored(picture: Image.Image, prompt: str, title: str) -> sheets.Tile:
    checks, judge = checklist_by_rule(prompt).checks, ExactJudge()
    findings = Inspector(judge, judge).inspect(picture, checks, Job()).findings
    faults = [str(finding) for finding in findings if finding.verdict == "failed"]
    passed = sum(finding.verdict == "met" for finding in findings)
    caption = "\n".join([f"Exact reader: {passed} of {len(findings)}", *faults])
    return sheets.Tile(picture, title, caption, sheets.BAD if faults else sheets.GOOD)


def _mending(prompt: str, seed: int) -> Graph:
    """With no new pictures, so that before and after differ by the repairs alone."""
    graph = graphs.fix(prompt, seed, may_redraw=False)
    fixed_id, _ = graph.nodes[graph.titled("after")]["inputs"]["images"]
    graph.add("PreviewImage", "history", images=Node(fixed_id, "GraPEFixImage").output("history"))
    return graph


def _shown(server: LocalServer, output: Json) -> Image.Image:
    return Image.open(io.BytesIO(server.image(output["images"][0])))


def _compare(
    server: LocalServer, build: Callable[[str, int], Graph], prompt: str, seeds: range, folder: Path
) -> None:
    name, detail = ("moce", "probes") if build is graphs.rescue else ("grape", "history")
    rows: dict[str, list[sheets.Tile]] = {"before": [], "after": []}
    print(f"{name}: {prompt}", flush=True)
    for seed in seeds:
        graph = build(prompt, seed)
        outputs = server.run(graph.nodes)["outputs"]
        pictures = {
            title: _shown(server, outputs[graph.titled(title)]) for title in (*rows, detail)
        }
        write_picture(folder / f"{name}-{detail}-seed-{seed}.png", pictures[detail])
        for title, row in rows.items():
            row.append(_scored(pictures[title], prompt, f"{title}, seed {seed}"))
        before, after = (row[-1].caption.splitlines()[0] for row in rows.values())
        print(f"  seed {seed}. {before} before, {after.partition(': ')[2]} after", flush=True)
    sheet = sheets.sheet(list(rows.values()))
    banner = sheets.banner(f"{name}: {prompt}", sheet.width)
    write_picture(folder / f"{name}.png", sheets.stack([[banner], [sheet]]))


def _mend_picture(server: LocalServer, prompt: str, image: Path, folder: Path) -> None:
    shutil.copy(image, server.folder / "input" / f"picture{image.suffix}")
    graph = graphs.draft(prompt, f"picture{image.suffix}")
    outputs = server.run(graph.nodes)["outputs"]
    (report,) = json.loads(outputs[graph.titled("report")]["text"][0])["images"]
    for attempt in report["attempts"]:
        print(f"{attempt['step']}. {attempt.get('instruction', 'The original')}")
        for finding in attempt.get("findings", ()):
            print(f"   {finding['verdict']}: {finding['question']} {finding['seen']}")
    print(f"Done: {report['stopped_because']}", *report["notes"], sep="\n")
    for title, name in (("after", "mended.png"), ("history", "history.png")):
        picture = _shown(server, outputs[graph.titled(title)])
        print(f"Saved {write_picture(folder / name, picture)}")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("dev.py demo", description=__doc__)
    parser.add_argument(
        "prompt", nargs="?", help=f'such as "{graphs.COUNTED_SCENE}" or "{graphs.BLIND_SPOT}"'
    )
    parser.add_argument(
        "--image",
        type=Path,
        help="mend the counts and positions in a real picture, by drafts alone",
    )
    parser.add_argument(
        "--serve", action="store_true", help="open ComfyUI with both graphs as templates"
    )
    parser.add_argument("--seeds", type=int, default=6, help="how many, counting from 0")
    parser.add_argument("--output", type=Path, default=Path("demo-output"), help="where results go")
    given = parser.parse_args()
    if given.image and not (given.prompt and given.image.is_file()):
        parser.error(
            "--image needs a picture that exists, and a prompt that says what it should show"
        )
    if not 1 <= given.seeds <= 100:
        parser.error("--seeds must be from 1 to 100")
    if (
        given.prompt
        and not given.image
        and not 0 < len(reader.concepts(given.prompt)) <= MAX_OBJECTS
    ):
        parser.error(
            f"name 1 to {MAX_OBJECTS} kinds of object. "
            f"Shapes: {', '.join(SHAPES)}. Colours: {', '.join(COLOURS)}."
        )
    return given


def _run(server: LocalServer, given: argparse.Namespace) -> None:
    if given.serve:
        write_picture(server.folder / "input" / "example.png", to_pil(render(_EXAMPLE)[None])[0])
        print(f"ComfyUI is at {server.url}. The graphs are under Templates > grape-moce-demo.")
        print(f"What you save goes to {given.output.resolve()}. Press Ctrl+C to stop.", flush=True)
        webbrowser.open(server.url)
        server.process.wait()
        return
    started = time.monotonic()
    if given.image:
        _mend_picture(server, given.prompt, given.image, given.output)
    else:
        for prompt in [given.prompt] if given.prompt else [graphs.COUNTED_SCENE, graphs.BLIND_SPOT]:
            build = graphs.rescue if " holding " in prompt else _mending
            _compare(server, build, prompt, range(given.seeds), given.output)
    print(f"Wrote sheets to {given.output.resolve()} in {time.monotonic() - started:.0f} s.")


def lasting_folders(folder: Path) -> list[str]:
    """The server's own folder is temporary, and what a person saves must outlast it."""
    # Not one folder for both: /view serves all of the output folder, and keys are in the user's.
    return [
        f"--user-directory={folder.resolve()}",
        f"--output-directory={folder.resolve() / 'output'}",
    ]


def main() -> None:
    given = _arguments()
    downloads = (
        " The first run downloads SmolVLM, DETR and SAM 2 (under 1 GB)." if given.image else ""
    )
    print(f"Starting ComfyUI.{downloads}", flush=True)
    given.output.mkdir(parents=True, exist_ok=True)
    flags = lasting_folders(given.output) if given.serve else ()
    try:
        with tempfile.TemporaryDirectory() as folder, serve(Path(folder), flags=flags) as server:
            _run(server, given)
    except PromptError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("Stopped.")


if __name__ == "__main__":
    main()
