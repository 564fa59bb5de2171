"""grape-moce: ComfyUI nodes that make an image match its prompt."""

from typing import Any

WEB_DIRECTORY = "./nodes/web"


async def comfy_entrypoint() -> Any:
    # Imported late, so that the command line and the tests load this package without ComfyUI.
    from .nodes import Extension

    return Extension()
