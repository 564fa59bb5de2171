"""The `check` command. What it prints is fit to paste into a bug report."""

import json
import re
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path

from .client import Json, PromptError, Server
from .exercise import PROMPTS, SHAPE_PROMPTS, exercise
from .terminal import say, servers
from .workflow import read_workflow

_ROOT = Path(__file__).parents[1]
# Those that draw and mend with no key, the lightest first.
_TO_RUN = ("grape_klein", "grape_sdxl")
_DEMO = _ROOT / "demo" / "workflows" / "api" / "grape_miniature.json"
_FOLDERS = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:|~)?[\\/](?:[^\\/\n'\"]+[\\/]+)+")


def without_paths(text: str) -> str:
    """A file's name is enough, and its folders may hold the user's."""
    return _FOLDERS.sub(".../", text)


def _versions(server: Server) -> Iterator[str]:
    stats = server.get("/system_stats")
    system = stats["system"]
    python = str(system["python_version"]).partition(" ")[0]
    yield f"ComfyUI {system['comfyui_version']}"
    yield f"Python {python}, PyTorch {system['pytorch_version']}, on {system['os']}"
    yield from (f"{own['name']}, {own['vram_total'] / 2**30:.1f} GB" for own in stats["devices"])


def _pack(server: Server) -> Iterator[str]:
    try:
        about = server.get("/grape_moce/about")
    except PromptError:
        raise ValueError(
            "This ComfyUI has no grape-moce, or an older one. Install it, restart ComfyUI, and look "
            "for IMPORT FAILED in its log."
        ) from None
    yield f"grape-moce, build {about['build']}, with front end {about['front_end']}"
    for own in about["adapters"]:
        yield f"  {own['name']}: " + (
            "found" if own["is_found"] else f"missing, so {own['without']}"
        )


@cache
def _files_in(server: Server, directory: str) -> list[str]:
    try:
        return list(server.get(f"/models/{directory}"))
    except PromptError:
        return []


def _lacks(server: Server, kinds: Json, name: str) -> list[str]:
    workflow = json.loads((_ROOT / "workflows" / f"{name}.json").read_bytes())
    graphs = [workflow, *workflow.get("definitions", {}).get("subgraphs", ())]
    files = (
        file
        for own in graphs
        for node in own["nodes"]
        for file in node["properties"].get("models", ())
    )
    needed = (node["class_type"] for node in _api_form(name).values())
    lines = [f"the node {kind}: update ComfyUI" for kind in needed if kind not in kinds]
    lines += [
        f"models/{file['directory']}/{file['name']}: {file['url']}"
        for file in files
        if file["name"] not in _files_in(server, file["directory"])
    ]
    return list(dict.fromkeys(lines))


def _api_form(name: str) -> Json:
    return read_workflow(_ROOT / "workflows" / "api" / f"{name}.json")


def _what_to_run(given: Namespace, kinds: Json, lacks: dict[str, list[str]]) -> tuple[str, Json]:
    if given.workflow:
        return given.workflow.stem, read_workflow(given.workflow)
    if "MiniatureLoader" in kinds and _DEMO.exists():
        return _DEMO.stem, read_workflow(_DEMO)
    if ready := [name for name in _TO_RUN if not lacks[name]]:
        return ready[0], _api_form(ready[0])
    first = _TO_RUN[0]
    raise ValueError(
        f"Nothing can run: {first} lacks {lacks[first][0]}. Or name your own with --workflow."
    )


def check(given: Namespace) -> int:
    server = Server(url := servers(given)[0])
    if trouble := server.trouble():
        raise ValueError(f"{trouble} Start ComfyUI, or name it with --server.")
    for line in (line for part in (_versions, _pack) for line in part(server)):
        say(line)
    _files_in.cache_clear()
    kinds, names = (
        server.get("/object_info"),
        sorted(own.stem for own in _ROOT.glob("workflows/*.json")),
    )
    lacks = {name: _lacks(server, kinds, name) for name in names}
    for name, own in lacks.items():
        say(f"{name} lacks:" if own else f"{name} has its files.")
        for line in own:
            say(f"  {line}")
    if not given.run:
        return 0
    name, graph = _what_to_run(given, kinds, lacks)
    say(f"Running {name}.")
    is_miniature = any(node["class_type"] == "MiniatureLoader" for node in graph.values())
    output = given.output or Path("runs", f"check-{datetime.now():%Y%m%d-%H%M%S}")
    try:
        return exercise(
            url,
            graph,
            given.prompt_node,
            SHAPE_PROMPTS if is_miniature else PROMPTS,
            output,
            without_paths,
        )
    except PromptError as error:
        raise ValueError(without_paths(str(error))) from None
