"""An emulated GPU, as a node pack. It patches its host, so it is for tests and benchmarks only."""

from typing import Any


async def comfy_entrypoint() -> Any:
    from .pack import Extension

    return Extension()
