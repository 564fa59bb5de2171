"""Runs the host's own nodes by their ids, which change less than the modules that they live in."""

from collections.abc import Sequence
from typing import Any

import nodes as host_nodes
from comfy_api.latest import io


def run_stock(node: str, /, **inputs: Any) -> Sequence[Any]:
    """Runs the host's node with this id and returns its outputs."""
    if not (node_class := host_nodes.NODE_CLASS_MAPPINGS.get(node)):
        raise ValueError(f"This ComfyUI has no {node} node, which this model needs. Update it.")
    result = getattr(node_class(), node_class.FUNCTION)(**inputs)
    return tuple(result.args if isinstance(result, io.NodeOutput) else result)
