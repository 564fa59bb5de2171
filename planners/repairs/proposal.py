"""What a repair is given, and what it gives back.

A repair is a module of this package with a function `propose(situation)`, which yields proposals.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from ...common.mllm import MLLM
from ...common.recipes import ModelKind, Patch
from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.looks import described, in_setting
from ..seeing.detections import Detections
from ..seeing.findings import Finding
from .words import styled

# Words get a second seed before they are given up.
TRIES_PER_WORDING = 2


@dataclass(frozen=True)
class Tools:
    """What the connected models and the user's settings allow. The default is an editor alone."""

    # An editor is connected, which follows instructions.
    has_editor: bool = True
    # Something is connected that takes a draft.
    takes_drafts: bool = False
    # What takes the draft is a model, so it can also paint what no draft has.
    paints: bool = False
    # Repairs may be aimed at one part of the picture.
    may_aim: bool = False
    may_mirror: bool = False
    # All of a step's patches get one description, as in the open loop.
    paints_once: bool = False
    # A new picture can start with one prompt and finish with another.
    can_stage: bool = False
    painter_kind: ModelKind = "plain"
    # The painter only shows where it may paint, so there is nothing in its work to judge.
    only_marks: bool = False


@dataclass(frozen=True)
class Stage:
    """The first steps of a new picture, which draw one thing alone."""

    # The index of the check that it is for.
    check: int
    thing: str
    prompt: str
    # The share of the sampling steps that it takes.
    share: float


@dataclass(frozen=True)
class Fault:
    """A check that the picture fails, and what has been tried for it."""

    # Its check's index in the checklist.
    index: int
    finding: Finding
    # For a count, how many there are believed to be.
    count: int | None = None
    # For a count, how many to add. It is negative if some are to be removed.
    change: int = 0
    # The user's or a planner's own words for mending it.
    supplied_words: str = ""
    # The sentences that have failed to mend it in this very picture.
    tried: tuple[str, ...] = ()

    @property
    def claim(self) -> Claim:
        return self.finding.check.claim

    @property
    def has_words_left(self) -> bool:
        """Whether someone supplied an instruction for it, and that still has tries left."""
        return bool(self.supplied_words) and len(self.tried) < TRIES_PER_WORDING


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
    # For each picture that was drawn, the original too: its stage, and its findings.
    drawings: Sequence[tuple[Stage | None, Sequence[Finding]]] = ()

    @property
    def checks(self) -> list[Check]:
        return [finding.check for finding in self.findings]

    def aimable(self, *kinds: str) -> list[Fault]:
        """Returns the faults of those kinds that name a subject, if aimed repairs are on."""
        return [
            fault
            for fault in self.faults
            if self.tools.may_aim and fault.claim.kind in kinds and fault.claim.subject
        ]

    def styled(self, subject: str) -> str:
        """Returns the subject wrapped in the prompt's style words."""
        return styled(self.style, subject)

    def describe(self, name: str) -> str:
        """Returns one thing of that name or key, with all the looks that the checks give it."""
        return described(name, self.checks)

    def in_setting(self, description: str, erased: str) -> str:
        """Returns the description with the prompt's place and medium, and nothing of what is erased."""
        return in_setting(description, self.prompt, erased)

    def worded(self, by_judge: Callable[[], str], by_rule: str) -> str:
        """Returns the judge's wording, or the rule's if the judge doesn't write or fails to."""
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
    """A prepared repair. With neither patches nor a draft, its words apply to the whole frame."""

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
    """One way to mend a fault, with its odds and cost. Its work is prepared only on demand."""

    repair: str
    # None for a new picture, which is aimed at no one fault.
    fault: Fault | None
    # The prior probability that it works.
    chance: float
    # Called only for the proposal that is taken. It returns None if it finds no good way.
    prepare: Callable[[], Work | None]
    # Counted in generated pictures.
    cost: float = 1.0
    # Tells a repair's several ways of mending one fault apart.
    way: int = 0
    # Whether its draft alone should mend the fault, and so can be checked before a model runs.
    is_checkable: bool = False
    # What does the work. One that fails at one repair is trusted less with the others.
    by: Literal["editor", "editor on a crop", "painter", "pixels"] = "editor"
    # For a new picture, the checks that `chance` applies to. The others keep their usual odds.
    favours: tuple[int, ...] = ()


Repair = Callable[[Situation], Iterable[Proposal]]
