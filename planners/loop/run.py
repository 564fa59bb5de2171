"""One picture's way through the loop: its task, its history, the user's say, and what comes next."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from ...common import seeds
from ...common.blame import ModelError
from ...common.instruction import Instruction
from ...common.pixels.layers import Picture
from .history import Action, History
from .image_store import ImageStore
from .orders import Overrides
from .task import Task


@dataclass(frozen=True)
class Run:
    task: Task
    overrides: Overrides = Overrides()
    # Without one, the pictures stay in RAM.
    store: ImageStore | None = None
    history: History = History()
    pending: Action | None = None
    stop_reason: str = ""
    # Why it was cut short, if it was.
    error: str = ""
    notes: tuple[str, ...] = ()

    @property
    def spent(self) -> int:
        """How many pictures there are so far, which is also the pending step's number."""
        return len(self.history.attempts)

    @property
    def budget(self) -> int:
        """How many pictures it may spend in all, with any more that the user has allowed."""
        return max(self.task.checker.budget if self.task.checker else 0, self.overrides.budget)

    @property
    def step_name(self) -> str:
        """The pending step, as an error names it."""
        assert self.pending
        return f"Step {self.spent} ({self.pending.instruction[:80] or 'regenerating'})"

    def save(self, picture: Picture) -> Picture:
        return self.store.save(picture) if self.store else picture

    def picture_from(self, pixels: Tensor) -> Picture:
        """Returns the pending action's result, or with none the original, as a saved picture."""
        if not self.pending or self.pending.source is None:
            return self.save(Picture.of(pixels))
        source = self.history.attempts[self.pending.source].picture
        return self.save(source.changed_to(pixels, self.pending.bounds))

    def new_edit(self, instruction: str, source: int) -> Action:
        seed = seeds.derive(self.task.seed, self.spent)
        return Action(seed, self.task.prompt, Instruction.read(instruction), source)

    def new_picture(self, prompt: str = "") -> Action:
        return Action(seeds.derive(self.task.seed, self.spent), prompt or self.task.prompt)

    def schedule(self, action: Action) -> "Run":
        """Returns the run with the action pending, as a plain sentence if the user has reworded it."""
        words = self.overrides.rewordings.get(action.instruction)
        if not (words and self.task.tools.has_editor) or action.source is None:
            return replace(self, pending=action)
        reworded = replace(self.new_edit(words, action.source), aims=action.aims)
        return replace(self.note(f"Your words replace: {action.instruction}"), pending=reworded)

    def override(self, **changes: Any) -> "Run":
        return replace(self, overrides=replace(self.overrides, **changes))

    def note(self, *notes: str) -> "Run":
        """Returns the run with those notes for the user, each only once."""
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def stop(self, reason: str) -> "Run":
        return replace(self, pending=None, stop_reason=reason)

    def fail(self, error: Exception) -> "Run":
        """Returns the run cut short, with the best picture so far as its result."""
        cause = str(error) if isinstance(error, ModelError) else f"A repair failed. {error}"
        return replace(self.stop(f"the best picture so far was kept. {cause}"), error=cause)
