"""What the user has told the loop to do with one picture, in the order that they told it."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator
from torch import Tensor

from ..plan import MAX_INSTRUCTION, MAX_STEPS

Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_INSTRUCTION)]
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{10,64}$")]
Pointed = Literal["remove", "copy", "redraw", "change", "move"]
Steered = Literal["strike", "mark", "mend", "take", "go on", "more", "stop", "reword", "correct"]
# Beside these, a pointed repair needs a box or a point.
_NEEDS = {
    **dict.fromkeys(("remove", "copy", "redraw", "take", "go on"), ("on",)),
    **dict.fromkeys(("strike", "mark"), ("on", "thing", "box")),
    "change": ("on", "words"),
    "move": ("on", "to"),
    "mend": ("on", "checks"),
    "stop": ("after",),
    "reword": ("on", "old", "words"),
    "correct": ("old",),
}
POINTED = frozenset(["remove", "copy", "redraw", "change", "move"])


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    do: Pointed | Steered
    # How the digest of the picture that it is about begins.
    on: Digest | None = None
    # How many pictures there were when it was given. With none, it waits for the loop to end.
    after: Annotated[int, Field(ge=1)] | None = None
    # Places are in shares of the picture's width and height.
    box: tuple[Share, Share, Share, Share] | None = None
    point: tuple[Share, Share] | None = None
    # Where the middle of the box, or the point, is to go.
    to: tuple[Share, Share] | None = None
    thing: Text = ""
    words: Text = ""
    # The question or the instruction that the words replace.
    old: Text = ""
    # The questions that were ticked.
    checks: Annotated[tuple[Text, ...], Field(max_length=2 * MAX_STEPS)] | None = None
    # For a stop, the tag of the settings of the run that was stopped.
    setup: Text = ""

    @model_validator(mode="after")
    def _is_whole(self) -> "Order":
        given = self.model_dump(exclude_defaults=True)
        if missing := [name for name in _NEEDS.get(self.do, ()) if name not in given]:
            raise ValueError(f"{self.do} needs {missing[0]}")
        if self.do in POINTED and (self.box is None) == (self.point is None):
            raise ValueError(f"{self.do} needs either a box or a point")
        if self.box:
            left, top, right, bottom = self.box
            if left >= right or top >= bottom:
                raise ValueError("a box is left, top, right, bottom, and must have some area")
        return self


@dataclass(frozen=True)
class Helm:
    """How far the user has taken a run over."""

    # Those that are still to be carried out.
    orders: tuple[Order, ...] = ()
    setup: str = ""
    asks_first: bool = False
    # (1, height, width), and the typed steps that are still to be made in it.
    target: Tensor | None = None
    targeted: tuple[str, ...] = ()
    # The attempt that they have kept, and how many there were then. Only it and later ones can win.
    base: tuple[int, int] | None = None
    # Why the loop may not go on by itself, if it may not.
    halt: str = ""
    # The questions that are not to be mended.
    waived: frozenset[str] = frozenset()
    # The pictures that they have allowed in all, where that is more than the budget.
    allowed: int = 0
    corrections: int = 0
    # Whether a choice of theirs could not be carried out.
    has_lapsed: bool = False
