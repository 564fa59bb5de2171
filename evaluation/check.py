"""The `check` command. What it prints is fit to paste into a bug report."""

import re
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from itertools import chain
from pathlib import Path, PureWindowsPath

from ..common.downloads import DOWNLOADS, PIXEDIT, SAM3
from .client import Json, PromptError, Server
from .exercise import PROMPTS, SHAPE_PROMPTS, run_trial
from .terminal import say, server_urls
from .workflow import read_workflow, wire_default_witnesses

_ROOT = Path(__file__).parents[1]
# The templates that draw and mend with no API key, the lightest first.
_KEYLESS_TEMPLATES = ("grape_klein", "grape_sdxl")
_DEMO_WORKFLOW = _ROOT / "demo" / "workflows" / "api" / "grape_miniature.json"
_UPDATE = "a newer ComfyUI, 0.33 or later"
_FILES = DOWNLOADS | {
    PIXEDIT: {
        "name": PIXEDIT,
        "directory": "diffusion_models",
        "url": "https://huggingface.co/aggr8/PixEdit-v1",
    }
}
_FOLDER_PATH = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:|~)?[\\/](?:[^\\/\n'\"]+[\\/]+)+")


def without_paths(text: str) -> str:
    """Returns the text with each path cut to its file name, since folders may name the user."""
    return _FOLDER_PATH.sub(".../", text)


def _version_lines(server: Server) -> Iterator[str]:
    """Yields lines on the versions of ComfyUI, Python and PyTorch, and on each device."""
    stats = server.get("/system_stats")
    system = stats["system"]
    python = str(system["python_version"]).partition(" ")[0]
    yield f"ComfyUI {system['comfyui_version']}"
    yield f"Python {python}, PyTorch {system['pytorch_version']}, on {system['os']}"
    yield from (
        f"{device['name']}, {device['vram_total'] / 2**30:.1f} GB" for device in stats["devices"]
    )


def _pack_lines(server: Server) -> Iterator[str]:
    """Yields lines on the installed pack's build, and on what it misses in this ComfyUI."""
    try:
        about = server.get("/grape_moce/about")
    except PromptError:
        raise ValueError(
            "This ComfyUI has no grape-moce, or an older one. Install it, restart ComfyUI, and look "
            "for IMPORT FAILED in its log."
        ) from None
    yield f"grape-moce, build {about['build']}, with front end {about['front_end']}"
    yield from (
        f"  This ComfyUI lacks {a['name']}, so {a['without']}."
        for a in about["adapters"]
        if not a["is_found"] and a["is_needed"]
    )


@cache
def _model_files(server: Server, directory: str) -> list[str]:
    try:
        return [PureWindowsPath(name).name for name in server.get(f"/models/{directory}")]
    except PromptError:
        return []


def _missing_requirements(server: Server, node_types: Json, template: str) -> list[str]:
    """Returns a line for each node and model file that the template needs and the server lacks."""
    graph = wire_default_witnesses(_read_api_template(template))
    needed_types = [node["class_type"] for node in graph.values()]
    values = [value for node in graph.values() for value in node["inputs"].values()]
    if SAM3 in values:
        needed_types.append("SAM3_Detect")
    files = (_FILES[value] for value in values if isinstance(value, str) and value in _FILES)
    lines = [_UPDATE for node_type in needed_types if node_type not in node_types]
    lines += [
        f"models/{file['directory']}/{file['name']}: {file['url']}"
        for file in files
        if file["name"] not in _model_files(server, file["directory"])
    ]
    return list(dict.fromkeys(lines))


def _read_api_template(template: str) -> Json:
    return read_workflow(_ROOT / "workflows" / "api" / f"{template}.json")


def _first_template(missing_by_template: dict[str, list[str]]) -> str:
    """Returns the first keyless template that is ready, or else the lightest."""
    ready = (name for name in _KEYLESS_TEMPLATES if not missing_by_template[name])
    return next(ready, _KEYLESS_TEMPLATES[0])


def _choose_workflow(
    args: Namespace, node_types: Json, missing_by_template: dict[str, list[str]]
) -> tuple[str, Json]:
    """Returns the name and graph of the user's workflow, the demo, or else a ready template."""
    if args.workflow:
        return args.workflow.stem, read_workflow(args.workflow)
    if "MiniatureLoader" in node_types and _DEMO_WORKFLOW.exists():
        return _DEMO_WORKFLOW.stem, read_workflow(_DEMO_WORKFLOW)
    first = _first_template(missing_by_template)
    if not missing_by_template[first]:
        return first, _read_api_template(first)
    raise ValueError(
        f"Nothing can run: {first} lacks {missing_by_template[first][0]}. Or name your own with --workflow."
    )


def _next_step_lines(missing_by_template: dict[str, list[str]]) -> Iterator[str]:
    """Yields what to do first, and then in short what the other templates lack."""
    first = _first_template(missing_by_template)
    if lacks := missing_by_template[first]:
        files = [line for line in lacks if line != _UPDATE]
        steps = ["update ComfyUI to 0.33 or later"] if _UPDATE in lacks else []
        if files:
            steps.append("download these")
        yield f"Next: to run the template {first}, {', and '.join(steps)}."
        yield from (f"  {line}" for line in files)
    else:
        yield f"Next: open Templates > grape-moce > {first}, which has all that it needs."
    if ready := [name for name, missing in missing_by_template.items() if not missing]:
        yield f"Ready: {', '.join(ready)}."
    others = (
        f"{name} ({len(m)})" for name, m in missing_by_template.items() if m and name != first
    )
    if listed := ", ".join(others):
        yield f"Other templates, with how many things each lacks: {listed}."


def check(args: Namespace) -> int:
    """Prints the set-up, and with --run tries a few prompts. Returns the exit status."""
    try:
        return _check(args)
    except (PromptError, OSError, ValueError) as error:
        raise ValueError(without_paths(str(error))) from None


def _check(args: Namespace) -> int:
    server = Server(url := server_urls(args)[0])
    if problem := server.connection_problem():
        raise ValueError(f"{problem} Start ComfyUI, or name it with --server.")
    about = [*_version_lines(server), *_pack_lines(server)]
    _model_files.cache_clear()
    node_types = server.get("/object_info")
    templates = sorted(file.stem for file in _ROOT.glob("workflows/*.json"))
    missing_by_template = {
        name: _missing_requirements(server, node_types, name) for name in templates
    }
    for line in chain(_next_step_lines(missing_by_template), about):
        say(line)
    if not args.run:
        return 0
    name, graph = _choose_workflow(args, node_types, missing_by_template)
    say(f"Running {name}.")
    is_miniature = any(node["class_type"] == "MiniatureLoader" for node in graph.values())
    output = args.output or Path("runs", "check")
    if not args.output or (output / "run.json").exists():  # Its figures would be given again.
        output /= f"{datetime.now():%Y%m%d-%H%M%S}"
    prompts = SHAPE_PROMPTS if is_miniature else PROMPTS
    return run_trial(url, graph, args.prompt_node, prompts, output, without_paths)
