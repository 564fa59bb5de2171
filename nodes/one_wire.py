"""Fills Fix Image's empty sockets: with what drew the picture, and with the templates' judge."""

from pathlib import PureWindowsPath
from typing import Any

import folder_paths
import nodes as host_nodes
from comfy_api.latest import io
from comfy_execution.graph_utils import GraphBuilder

from ..common.default_witnesses import add_judge, add_locator
from ..common.downloads import DOWNLOADS, JUDGE, SAM3
from ..common.drawing import Drawing, drawn_by
from ..common.saved_graph import GraphReader, UnknowableError, is_link
from . import host
from .graph import Graph, Link
from .provenance import files_in_graph

# On the copy of Fix Image that does the work, the line that says what was found.
FOUND = "found"
_WIRED = "mllm", "locator", "editor", "painter"
_MAX_SHOWN_CHARS = 60


def is_needed(inputs: dict[str, Any]) -> bool:
    return inputs["mllm"] is None or (inputs["editor"] is None and inputs["painter"] is None)


def expand(inputs: dict[str, Any], output_count: int) -> io.NodeOutput:
    """Returns a graph of the missing nodes and a Fix Image that has them wired, in this one's place."""
    graph, node, builder = Graph(host.running_prompt()), host.running_node(), GraphBuilder()
    links = {name: list(link) for name, link in graph.links(node).items()}
    inputs = inputs | {name: links[name] for name in _WIRED if name in links}
    found = []
    if inputs["editor"] is None and inputs["painter"] is None:
        drawing = _drawing(graph, node)
        inputs["editor"] = builder.node("GraPEFoundModel", "model", **drawing.inputs).out(0)
        found.append(_describe(graph, drawing))
        if not inputs["prompt"].strip():
            source, inputs["prompt"] = _prompt(graph, drawing)
            found.append(f"the prompt of {graph.name(source)}")
    if inputs["mllm"] is None:
        witnesses = _witnesses(builder, needs_locator=inputs["locator"] is None)
        inputs |= witnesses
        and_locator = " and the locator SAM 3" if "locator" in witnesses else ""
        found.append(f"the judge Qwen3-VL{and_locator}")
    host.current_job().say(line := f"Using {'; '.join(found)}.")
    present = {name: value for name, value in inputs.items() if value is not None}
    fixed = builder.node("GraPEFixImage", "fix", **present, **{FOUND: line})
    return io.NodeOutput(*map(fixed.out, range(output_count)), expand=builder.finalize())


def _reader(graph: Graph) -> GraphReader:
    return GraphReader(graph.nodes, name=graph.name)


def _drawing(graph: Graph, node: str) -> Drawing:
    try:
        if not (image := graph.links(node).get("image")):
            raise UnknowableError("the picture comes from no sampler")
        return drawn_by(_reader(graph), image)
    except UnknowableError as error:
        raise ValueError(
            f"Nothing is on editor or painter, and {error}. Wire Make Painter to painter, or "
            "Make Editor to editor."
        ) from None


def _prompt(graph: Graph, drawing: Drawing) -> tuple[str, Any]:
    """Returns the node that encoded the prompt, and its text or the link that brings that."""
    source, text = max(drawing.prompts.items(), key=lambda pair: bool(pair[1]))
    doubt = drawing.prompt_doubt
    makers = graph.upstream(text[0]) if is_link(text) else ()
    if any(map(graph.gives_lists, makers)):
        doubt = "its prompts come as a list"
    if doubt:
        raise ValueError(
            f"prompt is empty, and {doubt}. Type or wire what it should show in prompt."
        )
    return source, text


def _describe(graph: Graph, drawing: Drawing) -> str:
    """Returns the model, its LoRAs and its settings, in a few words."""
    inputs, model = drawing.inputs, Link(*drawing.inputs["model"])
    files, loras = (
        [PureWindowsPath(f).stem for f in some] for some in files_in_graph(graph, model)
    )

    def shown(name: str) -> str:
        try:
            return str(_reader(graph).resolve(inputs[name]))[:_MAX_SHOWN_CHARS]
        except UnknowableError:
            return "wired"

    forms = {
        "steps": "{} steps",
        "cfg": "cfg {}",
        "sampler_name": "{}",
        "scheduler": "{}",
        "guidance": "guidance {}",
    }
    settings = (form.format(shown(name)) for name, form in forms.items() if inputs.get(name))
    names = " + ".join([*(files or [graph.name(model.node)]), *loras])
    return f"{names} ({', '.join(settings)}), from {graph.name(drawing.sampler_node)}"


def _witnesses(builder: GraphBuilder, needs_locator: bool) -> dict[str, Any]:
    """Returns links to the templates' judge and locator, or raises an error that says how to get them."""
    names = {file: _installed(file) for file in ([JUDGE, SAM3] if needs_locator else [JUDGE])}
    is_new_host = "SAM3_Detect" in host_nodes.NODE_CLASS_MAPPINGS
    if missing := [DOWNLOADS[file] for file, name in names.items() if not (name and is_new_host)]:
        files = "\n".join(f"- {f['name']} in models/{f['directory']}: {f['url']}" for f in missing)
        raise ValueError(
            "Nothing is on mllm. Wire a judge to it, or download these for ComfyUI 0.33 or newer:\n"
            + files
        )

    def add(class_type: str, **inputs: Any) -> list[Any]:
        return list(map(builder.node(class_type, class_type, **inputs).out, range(2)))

    links = {"mllm": add_judge(add, names[JUDGE])[0]}
    if needs_locator:
        links["locator"] = add_locator(add, names[SAM3])[0]
    return links


def _installed(file: str) -> str:
    """Returns the name under which the host lists that file, in any subfolder, or nothing."""
    listed = folder_paths.get_filename_list(DOWNLOADS[file]["directory"])
    return str(next((name for name in listed if PureWindowsPath(name).name == file), ""))
