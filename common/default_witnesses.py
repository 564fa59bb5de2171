"""The nodes that load the default judge and locator, for whoever builds a graph."""

from collections.abc import Callable
from typing import Any

from .downloads import JUDGE, SAM3

# Takes a node's class and inputs, and returns a node that gives its outputs' links by index.
AddNode = Callable[..., Any]


def add_judge(add: AddNode, file: str = JUDGE) -> Any:
    # With a generator's type, the host would load it as that generator's text encoder.
    clip = add("CLIPLoader", clip_name=file, type="stable_diffusion")
    return add("GraPEClipMLLM", clip=clip[0])


def add_locator(add: AddNode, file: str = SAM3) -> Any:
    sam = add("CheckpointLoaderSimple", ckpt_name=file)
    return add("GraPESam3Locator", model=sam[0], clip=sam[1])
