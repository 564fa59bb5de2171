"""Which file a MODEL was loaded from, and which LoRAs are on it. The model knows better than the graph."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

import folder_paths
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from .graph import Graph, Link, reachable

_MAY_BE_A_MODEL = "MODEL", "*", "COMFY_MATCHTYPE_V3"
_FILE = re.compile(r".+\.(?:safetensors|sft|gguf|ckpt|pt|pth|bin)", re.I)
# LoRAs that change how a model must be run. Others are of no concern here.
_TELLING = re.compile("lightning|turbo|distill|edit", re.I)


def is_model_file(value: Any) -> bool:
    return isinstance(value, str) and bool(_FILE.fullmatch(value))


def _switch_value(graph: Graph, node: str) -> bool | None:
    if not (link := graph.links(node).get("switch")):
        return bool(graph.inputs(node).get("switch"))
    value = graph.inputs(link.node).get("value")
    return (
        value if graph.kind(link.node) == "PrimitiveBoolean" and isinstance(value, bool) else None
    )


def _sources(graph: Graph, node: str) -> list[str]:
    links = graph.links(node)
    if graph.kind(node) != "ComfySwitchNode":
        return [own.node for own in links.values() if graph.carries(own) in _MAY_BE_A_MODEL]
    value = _switch_value(graph, node)
    sides = ("on_true", "on_false") if value is None else ("on_true" if value else "on_false",)
    return [links[side].node for side in sides if side in links]


def _named_on_the_way(graph: Graph, link: Link) -> tuple[list[str], list[str]]:
    """The files of the loaders, and of the nodes after them."""
    loaded, patches = list[str](), list[str]()
    for node in sorted(reachable([link.node], lambda own: _sources(graph, own))):
        inputs = graph.inputs(node)
        if 0 not in (inputs.get("strength_model"), inputs.get("lora_strength")):
            (patches if _sources(graph, node) else loaded).extend(
                filter(is_model_file, inputs.values())
            )
    return loaded, patches


def _file_of(model: Any) -> list[str]:
    """Newer hosts note how they loaded it, so as to load it again."""
    match getattr(model, "cached_patcher_init", None):
        case (_, (str(path), *_), *_):
            return [path]
    return []


def _tensors(held: Any) -> Iterator[Tensor]:
    if isinstance(held, Tensor):
        yield held
    elif isinstance(held, list | tuple):
        yield from (tensor for part in held for tensor in _tensors(part))
    elif hasattr(held, "weights"):
        yield from _tensors(held.weights)


def _is_among(file: str, applied: list[Tensor]) -> bool:
    try:
        with safe_open(folder_paths.get_full_path("loras", file), "pt") as opened:
            every = sorted(opened.keys())
            names = [name for name in every if len(opened.get_slice(name).get_shape()) > 1]
            samples = [opened.get_tensor(name) for name in names[:: len(names) // 4 + 1]]
    except (SafetensorError, OSError):
        return False
    pairs = ((own, other) for own in samples for other in applied if own.shape == other.shape)
    return any(torch.equal(own, other.to(own)) for own, other in pairs)


def _loras_in(model: Any) -> list[str] | None:
    """Whatever loader or switch they came through. None for a model that keeps its LoRAs elsewhere."""
    patches = getattr(model, "patches", None)
    if (
        patches is None
        or type(model.model).__module__ != "comfy.model_base"
        or getattr(model, "injections", None)
    ):
        return None
    applied = [
        t
        for each in patches.values()
        for strength, patch, *_ in each
        if strength
        for t in _tensors(patch)
    ]
    telling = filter(_TELLING.search, folder_paths.get_filename_list("loras") if applied else ())
    return [file for file in telling if _is_among(file, applied)]


def model_files(model: Any, graph: Graph, link: Link) -> tuple[list[str], list[str]]:
    """The names of the files that it may have been loaded from, and of the LoRAs that are on."""
    loaded, named = _named_on_the_way(graph, link)
    found = _file_of(model) or loaded, named if (on := _loras_in(model)) is None else on
    files, loras = ([PureWindowsPath(file).name for file in own] for own in found)
    return files, loras
