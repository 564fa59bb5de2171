"""A node pack that loads ours while ComfyUI starts, and logs how long that took."""

import logging
import os
from time import perf_counter
from typing import Any


async def comfy_entrypoint() -> Any:
    import nodes
    from comfy_api.latest import ComfyExtension

    class Empty(ComfyExtension):
        async def get_node_list(self) -> list[Any]:
            return []

    started = perf_counter()
    if await nodes.load_custom_node(os.environ["TIMED_PACK"]):
        logging.info("Loading took %.4f s", perf_counter() - started)
    return Empty()
