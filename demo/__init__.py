"""Miniature diffusion models that really work. A node pack of its own, for demos and tests."""

from typing import Any


async def comfy_entrypoint() -> Any:
    from .loaders import Extension

    return Extension()
