"""What the user can tell the loop to do with one picture, and what their orders have overridden."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator
from torch import Tensor

from ...common.mllm import MAX_PROMPT_CHARS
from ...common.seeds import MAX_SEED
from ..plan import MAX_INSTRUCTION_CHARS, MAX_STEPS

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_INSTRUCTION_CHARS)]
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{10,64}$")]
_Points = Annotated[tuple[tuple[Share, Share], ...], Field(max_length=32)]
# The orders that repair a thing which the user has pointed at, and those that direct the loop.
Pointed = Literal["remove", "copy", "redraw", "change", "move"]
Directed = Literal[
    "strike", "mark", "mend", "take", "go on", "more", "stop", "reword", "correct", "again"
]
POINTED = frozenset(get_args(Pointed))
# Beside these, a pointed repair needs a box or a point.
_REQUIRED_FIELDS = {
    **dict.fromkeys(("remove", "copy", "redraw", "take", "go on", "again"), ("on",)),
    **dict.fromkeys(("strike", "mark"), ("on", "thing", "box")),
    "change": ("on", "words"),
    "move": ("on", "to"),
    "mend": ("on", "checks"),
    "stop": ("after",),
    "reword": ("on", "old", "words"),
    "correct": ("old",),
}


class Order(BaseModel):
    """One action of the user's. Places are in shares of the picture's width and height."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    do: Pointed | Directed
    # The attempt that it is about: how its digest begins, and its number if that must match too.
    on: Digest | None = None
    step: Count | None = None
    # How many pictures there are when it applies. With none, it waits for the loop to end.
    after: Count | None = None
    box: tuple[Share, Share, Share, Share] | None = None
    point: tuple[Share, Share] | None = None
    # Where the middle of the box, or the point, is to go.
    to: tuple[Share, Share] | None = None
    # Points on parts to add to what was pointed at, and on parts to take from it.
    plus: _Points = ()
    minus: _Points = ()
    # For "again". With neither of these nor words, it is another try with another seed.
    strength: Annotated[float, Field(ge=0.05, le=1)] | None = None
    growth: Annotated[int, Field(ge=-256, le=256)] | None = None
    # Which part of the repair they are for, if not for all.
    part: Count | None = None
    thing: Text = ""
    words: Text = ""
    # The question or the instruction that the words replace.
    old: Text = ""
    # The questions that were ticked.
    checks: Annotated[tuple[Text, ...], Field(max_length=2 * MAX_STEPS)] | None = None
    # For a stop, the tag of the settings of the run that was stopped.
    setup: Text = ""
    # Those of the run that it was given in. They hold until it has been carried out.
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] | None = None
    prompt: Annotated[str, StringConstraints(max_length=MAX_PROMPT_CHARS)] | None = None
    # If no attempt has its digest, it is about the result so far.
    or_result: bool = False

    @model_validator(mode="after")
    def _check_fields(self) -> "Order":
        present = self.model_dump(exclude_defaults=True)
        if missing := [name for name in _REQUIRED_FIELDS.get(self.do, ()) if name not in present]:
            raise ValueError(f"{self.do} needs {missing[0]}")
        if self.do in POINTED and (self.box is None) == (self.point is None):
            raise ValueError(f"{self.do} needs either a box or a point")
        if self.box:
            left, top, right, bottom = self.box
            if left >= right or top >= bottom:
                raise ValueError("a box is left, top, right, bottom, and must have some area")
        return self


@dataclass(frozen=True)
class Overrides:
    """The user's say in a run: what they have yet to have done, and what they have decided."""

    orders: tuple[Order, ...] = ()
    # The name under which the picture's orders are kept.
    tag: str = ""
    # The name under which an earlier release kept some.
    old_tag: str = ""
    # The node's own seed and prompt, for once those that the orders carry have had their turn.
    context: tuple[int, str] | None = None
    # The tag of the workflow's settings, to compare with a stop's.
    setup: str = ""
    asks_first: bool = False
    # (1, height, width), and the typed steps that are still to be made inside it.
    target: Tensor | None = None
    target_steps: tuple[str, ...] = ()
    # Why the loop may not go on by itself, if it may not.
    halt_reason: str = ""
    # The questions that are not to be mended.
    waived: frozenset[str] = frozenset()
    # From an instruction of ours to theirs.
    rewordings: Mapping[str, str] = field(default_factory=dict)
    # The pictures that they have allowed in all, where that is more than the checker's budget.
    budget: int = 0
    correction_count: int = 0
    # Whether an order of theirs could not be carried out.
    has_lapsed: bool = False
