"""Finds which file a MODEL was loaded from, and which LoRAs are applied to it.

The model itself is asked first, since it knows better than the graph.
"""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

import folder_paths
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from .graph import Graph, Link, reachable

_MODEL_LINK_TYPES = "MODEL", "*", "COMFY_MATCHTYPE_V3"
_MODEL_FILE = re.compile(r".+\.(?:safetensors|sft|gguf|ckpt|pt|pth|bin)", re.I)
# LoRAs that change how a model must be run. Others are of no concern here.
_RELEVANT_LORA = re.compile("lightning|turbo|distill|edit", re.I)


def is_model_file(value: Any) -> bool:
    return isinstance(value, str) and bool(_MODEL_FILE.fullmatch(value))


def _switch_value(graph: Graph, node: str) -> bool | None:
    """Returns a switch node's position, or None if it is only computed during the run."""
    if not (link := graph.links(node).get("switch")):
        return bool(graph.inputs(node).get("switch"))
    value = graph.inputs(link.node).get("value")
    is_constant = graph.class_type(link.node) == "PrimitiveBoolean" and isinstance(value, bool)
    return value if is_constant else None


def _model_sources(graph: Graph, node: str) -> list[str]:
    """Returns the nodes from which this node may get its model."""
    links = graph.links(node)
    if graph.class_type(node) != "ComfySwitchNode":
        return [link.node for link in links.values() if graph.link_type(link) in _MODEL_LINK_TYPES]
    value = _switch_value(graph, node)
    sides = ("on_true", "on_false") if value is None else ("on_true" if value else "on_false",)
    return [links[side].node for side in sides if side in links]


def files_in_graph(graph: Graph, link: Link) -> tuple[list[str], list[str]]:
    """Returns the files that the link's model loaders name, and those that later nodes name."""
    loader_files, patch_files = list[str](), list[str]()
    for node in sorted(reachable([link.node], lambda reader: _model_sources(graph, reader))):
        inputs = graph.inputs(node)
        if 0 not in (inputs.get("strength_model"), inputs.get("lora_strength")):
            files = patch_files if _model_sources(graph, node) else loader_files
            files.extend(filter(is_model_file, inputs.values()))
    return loader_files, patch_files


def _recorded_files(model: Any) -> list[str]:
    """Returns the path that the model was loaded from, in a list that is empty if it is unknown.

    Newer hosts note how they loaded a model, so as to load it again.
    """
    match getattr(model, "cached_patcher_init", None):
        case (_, (str(path), *_), *_):
            return [path]
    return []


def _tensors(patch: Any) -> Iterator[Tensor]:
    """Yields every tensor in a weight patch, however it is nested."""
    if isinstance(patch, Tensor):
        yield patch
    elif isinstance(patch, list | tuple):
        yield from (tensor for part in patch for tensor in _tensors(part))
    elif hasattr(patch, "weights"):
        yield from _tensors(patch.weights)


def _is_lora_applied(file: str, applied: list[Tensor]) -> bool:
    """Returns whether any of a few matrices sampled from the LoRA file is among `applied`."""
    try:
        with safe_open(folder_paths.get_full_path("loras", file), "pt") as opened:
            all_names = sorted(opened.keys())
            names = [name for name in all_names if len(opened.get_slice(name).get_shape()) > 1]
            samples = [opened.get_tensor(name) for name in names[:: len(names) // 4 + 1]]
    except (SafetensorError, OSError):
        return False
    return any(
        sample.shape == tensor.shape and torch.equal(sample, tensor.to(sample))
        for sample in samples
        for tensor in applied
    )


def _applied_loras(model: Any) -> list[str] | None:
    """Returns the files of the relevant LoRAs on the model, however they were loaded.

    Returns None for a model that keeps its LoRAs somewhere other than its patches.
    """
    patches = getattr(model, "patches", None)
    if (
        patches is None
        or type(model.model).__module__ != "comfy.model_base"
        or getattr(model, "injections", None)
    ):
        return None
    applied = [
        tensor
        for layer_patches in patches.values()
        for strength, patch, *_ in layer_patches
        if strength
        for tensor in _tensors(patch)
    ]
    if not applied:
        return []
    candidates = filter(_RELEVANT_LORA.search, folder_paths.get_filename_list("loras"))
    return [file for file in candidates if _is_lora_applied(file, applied)]


def model_files(model: Any, graph: Graph, link: Link) -> tuple[list[str], list[str]]:
    """Returns the names of the files that the model may come from, and of the LoRAs on it."""
    graph_files, graph_loras = files_in_graph(graph, link)
    files = _recorded_files(model) or graph_files
    if (loras := _applied_loras(model)) is None:
        loras = graph_loras
    file_names = [PureWindowsPath(file).name for file in files]
    lora_names = [PureWindowsPath(lora).name for lora in loras]
    return file_names, lora_names
