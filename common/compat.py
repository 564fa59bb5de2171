"""ComfyUI's private names that the pack uses, and what happens without each.

A host that has changed may cost speed or comfort. It must never make a picture wrong.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class PrivateName:
    """A name inside ComfyUI that is no part of its public API."""

    path: str
    # What happens if the host lacks it, worded to end a sentence.
    without: str
    # False for one that only some hosts have ever had, or need.
    is_needed: bool = True

    def find(self) -> Any:
        """Returns the named object, or None if this host lacks it."""
        try:
            return resolve_name(self.path)
        except (ImportError, AttributeError):
            return None


PROGRESS = PrivateName(
    "comfy_execution.progress:get_progress_state",
    "the open loop can't run, and nothing is kept from one run to the next",
)
CONTEXT = PrivateName(
    "comfy_execution.utils:get_executing_context",
    "the open loop can't run, and most nodes show no status",
)
RUNNING = PrivateName(
    "server:PromptServer.instance.prompt_queue.currently_running",
    "the queue is copied at each look, which is slower",
)
STATUS_TEXT = PrivateName("server:PromptServer.send_progress_text", "status lines go to the log")
OVERRIDES = PrivateName(
    "comfy_api.internal:first_real_override", "edits are made again where they could be reused"
)
STREAMING_LAYER = PrivateName(
    "comfy.ops:manual_cast.Linear", "a local judge or locator must fit on the card whole"
)
DYNAMIC_VRAM, *CLEAN_UPS = (
    PrivateName(path, "this host needs no clean-up, which is fine", is_needed=False)
    for path in (
        "comfy.memory_management:aimdo_enabled",
        "comfy.model_management:reset_cast_buffers",
        "comfy.model_prefetch:cleanup_prefetch_queues",
        "comfy_aimdo.model_vbar:vbars_reset_watermark_limits",
    )
)
PREFETCH_CLEANUP = CLEAN_UPS[1]
PRIVATE_NAMES = (
    PROGRESS,
    CONTEXT,
    RUNNING,
    STATUS_TEXT,
    OVERRIDES,
    STREAMING_LAYER,
    DYNAMIC_VRAM,
    *CLEAN_UPS,
)


def missing_name_warnings() -> list[str]:
    """Returns a warning for each needed name that this host lacks."""
    missing = (name for name in PRIVATE_NAMES if name.is_needed and name.find() is None)
    return [
        f"This ComfyUI has no {name.path.partition(':')[2]}, so {name.without}." for name in missing
    ]
