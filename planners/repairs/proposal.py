"""What a repair is given, and what it gives back.

A repair is a module of this package with a function `propose(situation)`, which yields proposals.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from ...common.mllm import MLLM
from ...common.pixels.stitching import Patch
from ..checks.check import Check
from ..checks.claims import Claim
from ..seeing.detections import Detections
from ..seeing.findings import Finding
from .words import styled

# Words get a second seed before they are given up.
TRIES_PER_WORDING = 2


@dataclass(frozen=True)
class Tools:
    """What there is to mend with. The default is an editor, and sentences alone."""

    edits: bool = True
    # Something takes a draft, and whether that is a model, which can also paint what no draft has.
    takes_drafts: bool = False
    paints: bool = False
    aims: bool = False
    may_mirror: bool = False
    # All of a step's patches get one description, as in the open loop.
    paints_once: bool = False
    # A new picture can begin from other words than it ends with.
    stages: bool = False


@dataclass(frozen=True)
class Stage:
    """The first steps of a new picture, which draw one thing alone."""

    # The place of the check that it is for.
    check: int
    thing: str
    prompt: str
    # Of the steps.
    share: float


@dataclass(frozen=True)
class Fault:
    # Its check's place in the checklist.
    index: int
    finding: Finding
    # For a count, how many there are believed to be, and how many to add, or below zero to remove.
    count: int | None = None
    change: int = 0
    # The user's or a planner's own words for mending it.
    given: str = ""
    # The sentences that have failed to mend it in this very picture.
    tried: tuple[str, ...] = ()

    @property
    def claim(self) -> Claim:
        return self.finding.check.claim

    @property
    def has_words_left(self) -> bool:
        return bool(self.given) and len(self.tried) < TRIES_PER_WORDING


@dataclass
class Situation:
    """One picture, what is wrong with it, and the means at hand."""

    sight: Detections
    findings: Sequence[Finding]
    faults: Sequence[Fault]
    tools: Tools
    mllm: MLLM
    prompt: str = ""
    # The prompt's words on how to draw, to go before and after a subject.
    style: tuple[str, str] = ("", "")
    may_redraw: bool = False
    # Whether the judge writes words. It stops once it fails, so that it is not paid to fail again.
    judge_writes: bool = False
    notes: list[str] = field(default_factory=list)
    # The prompts of the new pictures so far.
    drawn: tuple[str, ...] = ()
    # For each picture that was drawn, the original too: its stage, and what was seen in it.
    drawings: Sequence[tuple[Stage | None, Sequence[Finding]]] = ()

    @property
    def checks(self) -> list[Check]:
        return [finding.check for finding in self.findings]

    def aimable(self, *kinds: str) -> list[Fault]:
        """The faults of those kinds that name a thing, unless repairs are not to be aimed."""
        return [
            f for f in self.faults if self.tools.aims and f.claim.kind in kinds and f.claim.subject
        ]

    def styled(self, subject: str) -> str:
        return styled(self.style, subject)

    def worded(self, by_judge: Callable[[], str], by_rule: str) -> str:
        if not self.judge_writes:
            return by_rule
        try:
            return by_judge()
        except RuntimeError as error:
            self.notes.append(f"The planner could not reword, so a rule did. {error}")
            self.judge_writes = False
            return by_rule


@dataclass(frozen=True)
class Work:
    """What a proposal comes to. With neither patches nor a draft, its words go with the whole frame."""

    # An instruction, or the prompt of a new picture. For aimed work, what it does, in short.
    words: str
    patches: tuple[Patch, ...] = ()
    # Makes the draft, by changing a copy of the picture in place.
    draft: Callable[[Tensor], None] | None = None
    stage: Stage | None = None
    # Whether its draft can be made on a cut-out as it is, and not on a plain ground.
    moves_alpha: bool = False


@dataclass(frozen=True)
class Proposal:
    repair: str
    # None for a new picture, which is aimed at no one fault.
    fault: Fault | None
    # How often it usually works.
    chance: float
    # Called only for the proposal that is taken. None if it finds no good way after all.
    prepare: Callable[[], Work | None]
    # In pictures.
    cost: float = 1.0
    # Tells a repair's several ways of mending one fault apart.
    way: int = 0
    # Whether its draft should mend the fault already, and so can be checked before a picture is spent.
    is_checkable: bool = False
    # What does the work. One that fails at one repair is trusted less with the others.
    by: Literal["editor", "editor on a crop", "painter", "pixels"] = "editor"
    # For a new picture: the checks that it meets with that chance, where any other has its usual one.
    favours: tuple[int, ...] = ()


Repair = Callable[[Situation], Iterable[Proposal]]
