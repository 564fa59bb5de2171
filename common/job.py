"""What long work needs from whoever started it: a way to report, and to be stopped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# Under this name, a node that failed but still gave a result says so in ComfyUI's history.
FAILURES_KEY = "grape_moce_failures"


@dataclass(frozen=True)
class Job:
    """The callbacks and the token log that are handed to one piece of long work."""

    # Spending limits count per run: one press of Queue.
    run: str = ""
    # Raises once the user has cancelled. Safe to call from any thread.
    stop_if_cancelled: Callable[[], None] = lambda: None
    progress: Callable[[int, int], None] = lambda done, total: None
    # Shows the user a line of status.
    say: Callable[[str], None] = lambda text: None
    # Tokens read and written, one entry for each call of a language model.
    calls: list[tuple[int, int]] = field(default_factory=list)


def usage(calls: Sequence[tuple[int, int]]) -> dict[str, int]:
    """Returns the number of model calls, and their total input and output tokens."""
    return {
        "calls": len(calls),
        "input_tokens": sum(read for read, _ in calls),
        "output_tokens": sum(written for _, written in calls),
    }
