"""Each private name of the host that the pack leans on, and what happens without it.

A host that has changed may cost speed or comfort. It must never cost a right picture.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class PrivateName:
    path: str
    without: str
    # False for one that only some hosts have ever had, or need.
    is_missed: bool = True

    def find(self) -> Any:
        """None where this host lacks it."""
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
PREFETCH_CLEANUP = PrivateName(
    "comfy.model_prefetch:cleanup_prefetch_queues",
    "this host needs no clean-up, which is fine",
    is_missed=False,
)
EVERY = (PROGRESS, CONTEXT, RUNNING, STATUS_TEXT, OVERRIDES, STREAMING_LAYER, PREFETCH_CLEANUP)


def shortfalls() -> list[str]:
    missed = (own for own in EVERY if own.is_missed and own.find() is None)
    return [
        f"This ComfyUI has no {own.path.partition(':')[2]}, so {own.without}." for own in missed
    ]
