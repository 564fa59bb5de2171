"""A template with the miniature models in place of the large ones. Its wiring stays."""

import copy
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from ...common.downloads import DOWNLOADS, PIXEDIT
from ...common.pixels.pictures import to_pil
from ...demo import graphs
from ...demo.lessons import BLIND_SPOTS, scatter
from ...demo.scenes import SIZE, THINGS, Holder, caption, render
from ...editors.families import OTHER_FAMILY
from ...evaluation.workflow import wire_default_witnesses
from ..harness.graph import Graph


def placeholder_files(folder: Path) -> None:
    """Empty files under the models' names, which is all that the host's validation asks."""
    places = {name: file["directory"] for name, file in DOWNLOADS.items()}
    for name, directory in {**places, PIXEDIT: "diffusion_models"}.items():
        (folder / "models" / directory).mkdir(parents=True, exist_ok=True)
        (folder / "models" / directory / name).touch()


def _replacements(graph: Graph) -> Iterator[tuple[tuple[str, int], list[Any]]]:
    """Each output of a large model's loader, with the link to use in its place."""
    originals = dict(graph.nodes)
    small, reader = graph.add("MiniatureLoader", model="generator"), graph.add("MiniatureReader")
    model, clip, vae = map(small.output, ("MODEL", "CLIP", "VAE"))
    editor, mllm = graphs.editor(graph).first, reader.output("mllm")
    latent = graph.add("EmptyLatentImage", width=SIZE, height=SIZE, batch_size=1).first
    outputs = {
        "CheckpointLoaderSimple": [model, clip, vae],
        "UNETLoader": [model],
        "LoraLoaderModelOnly": [model],
        "CLIPLoader": [clip],
        "VAELoader": [vae],
        "GraPELoadEditor": [editor],
        "GraPELoadDiffusersEditor": [editor],
        "GraPELocalMLLM": [mllm],
        "GraPEClipMLLM": [mllm],
        "GraPELoadLocator": [reader.output("locator")],
        "GraPESam3Locator": [reader.output("locator")],
        "GraPEApiMLLM": [mllm],
        "MoCELoadScorer": [reader.output("scorer")],
        **{f"Empty{kind}LatentImage": [latent] for kind in ("", "SD3", "Flux2")},
    }
    for node_id, node in originals.items():
        for slot, link in enumerate(outputs.get(node["class_type"], ())):
            yield (node_id, slot), link


def example_picture(folder: Path, seed: int) -> str:
    """Puts one in the server's input folder, and gives a prompt of which it lacks three objects."""
    things = Random(seed).sample(THINGS, 7)
    to_pil(render(scatter(Random(seed), things[3:]))[None])[0].save(folder / "input/example.png")
    return caption(things)


def miniature(template: Graph, seed: int, folder: Path, least_steps: int = 0) -> Graph:
    """`folder` is the server's."""
    graph, scene = (
        Graph(wire_default_witnesses(copy.deepcopy(template.nodes))),
        example_picture(folder, seed),
    )
    kinds = {node["class_type"] for node in graph.nodes.values()}
    has_loop = kinds & {"GraPEPlanIterator", "GraPEFixImage"}
    prompt = scene if has_loop else str(Holder(*list(BLIND_SPOTS)[seed % 3]))
    links = dict(_replacements(graph))
    for node in graph.nodes.values():
        for name, value in node["inputs"].items():
            if isinstance(value, list):
                node["inputs"][name] = links.get((value[0], value[1]), value)
            elif name == "cfg":
                node["inputs"][name] = 1.0
            elif name == "scheduler" and node["class_type"] == "GraPEMakePainter":
                node["inputs"][name] = "simple"
            elif name == "steps" and isinstance(value, int):
                node["inputs"][name] = max(value, least_steps)
        if node["class_type"] == "GraPEMakeEditor":
            node["inputs"] |= {"family": OTHER_FAMILY, "steps": 6, "resolution": SIZE}
    graph.nodes[graph.titled("prompt")]["inputs"]["value"] = prompt
    graph.nodes[graph.titled("seed")]["inputs"]["value"] = seed
    return graph
