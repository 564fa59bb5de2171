"""The pictures of a run so far, how each was made, and which of them is the best."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from PIL import Image
from torch import Tensor

from ...common.instruction import Instruction
from ...common.pixels.boxes import Box, Boxes
from ...common.pixels.layers import Picture
from ...common.recipes import Patch
from ..repairs.proposal import Stage
from ..seeing.findings import Finding, Verdict
from ..seeing.marks import Mark
from . import policy
from .beliefs import Aim, Beliefs, Evidence


@dataclass(frozen=True)
class Action:
    """An edit of an earlier attempt, or with no source a new picture."""

    seed: int
    prompt: str
    instruction: Instruction = Instruction.read("")
    source: int | None = None
    aims: tuple[Aim, ...] = ()
    # Where models are to work. With none, and no draft, the instruction goes with the whole frame.
    patches: tuple[Patch, ...] = ()
    # What they start from, in the source's place.
    draft: Picture | None = None
    draft_thumbnail: Image.Image | None = None
    # The user asked for just this, so it is not the judge's to undo.
    is_ordered: bool = False
    stage: Stage | None = None

    @property
    def kind(self) -> Literal["edit", "regenerate"]:
        return "regenerate" if self.source is None else "edit"

    @property
    def target(self) -> int | None:
        """The index of the check that it is chiefly for."""
        return self.aims[0].check if self.aims else None

    @property
    def change(self) -> int:
        """How many things it is to add for that check, or below zero to remove."""
        return self.aims[0].change if self.aims else 0

    @property
    def is_aimed(self) -> bool:
        """Whether we chose its pixels, and did not leave that to an editor."""
        return bool(self.patches) or self.draft is not None

    @property
    def bounds(self) -> list[Box]:
        """The boxes outside which its patches change nothing."""
        return [patch.region.bounds for patch in self.patches]

    @property
    def parts(self) -> list[list[Patch]]:
        """Its patches, in groups that ask a model for the same. Each has dials of its own."""
        groups = defaultdict(list)
        for patch in self.patches:
            groups[patch.request].append(patch)
        return list(groups.values())

    @property
    def is_painted(self) -> bool:
        return any(patch.model == "painter" for patch in self.patches)

    @property
    def needs_model(self) -> bool:
        """False when its draft is the result already, as a mirrored picture is."""
        return bool(self.patches) or self.draft is None


@dataclass(frozen=True)
class Attempt:
    """One picture of the run. The original has no action, and an unchecked picture no evidence."""

    thumbnail: Image.Image
    picture: Picture
    action: Action | None = None
    evidence: Evidence | None = None
    located: Mapping[str, Boxes] = field(default_factory=dict)
    marks: tuple[Mark, ...] = ()
    # The kinds of thing that got their own pixels back after an edit of the whole frame.
    restored: tuple[str, ...] = ()
    # The editor gave back the very picture that it was given.
    is_unchanged: bool = False
    # The edit was about one thing, and no part of the picture kept its pixels.
    is_fully_repainted: bool = False


@dataclass(frozen=True)
class History:
    attempts: tuple[Attempt, ...] = ()
    # What was seen in each draft, whether or not it was used.
    drafts: tuple[Evidence, ...] = ()
    # The proposals that had no good draft, each with its source.
    discarded: frozenset[Hashable] = frozenset()
    # The attempt that the user kept, and how many there were then. Only it and later ones can win.
    pinned: tuple[int, int] | None = None

    @cached_property
    def beliefs(self) -> Beliefs:
        evidence = [attempt.evidence for attempt in self.attempts if attempt.evidence]
        return Beliefs(evidence, self.drafts)

    @cached_property
    def best(self) -> int:
        """The index of the result so far: the best by the evidence, or with none the latest."""
        if self.attempts[0].evidence:
            return policy.best(self.beliefs, self.candidates(len(self.beliefs.images)))
        return self.candidates(len(self.attempts))[-1]

    @cached_property
    def kept(self) -> frozenset[int]:
        """The indices of the result, and of the attempts that it was edited from."""
        return frozenset(self.lineage(self.best))

    @cached_property
    def soundest(self) -> frozenset[int]:
        """The same for the attempt that would be the result, if the user had chosen nothing."""
        return frozenset(self.lineage(policy.best(self.beliefs)))

    @property
    def result(self) -> Tensor:
        return self.picture(self.best)

    @property
    def actions(self) -> Iterator[Action]:
        return (attempt.action for attempt in self.attempts if attempt.action)

    def picture(self, index: int) -> Tensor:
        return self.attempts[index].picture.load()

    def candidates(self, count: int) -> list[int]:
        """Returns those of the first `count` attempts that may be the result."""
        pinned, first_after = self.pinned or (0, 1)
        return [pinned, *range(first_after, count)]

    def lineage(self, index: int) -> list[int]:
        """Returns the attempt and those that it was edited from, the earliest first."""
        lineage = [index]
        while (action := self.attempts[lineage[-1]].action) and action.source is not None:
            lineage.append(action.source)
        return lineage[::-1]

    def actions_to(self, index: int) -> list[Action]:
        """Returns the actions that led to the attempt, the earliest first."""
        return list(filter(None, (self.attempts[step].action for step in self.lineage(index))))

    def edits_of(self, source: int) -> list[Action]:
        return [action for action in self.actions if action.source == source]

    def findings(self, index: int) -> list[Finding]:
        """Returns an attempt's findings in the light of its relatives, or none if it is unchecked."""
        return self.beliefs.findings(index) if self.attempts[index].evidence else []

    def with_verdict(self, *verdicts: Verdict) -> list[Finding]:
        """Returns the result's findings that have one of those verdicts."""
        findings = self.findings(self.best) if self.attempts else []
        return [finding for finding in findings if finding.verdict in verdicts]

    @property
    def still_wrong(self) -> list[Finding]:
        return self.with_verdict("failed", "not asked")

    @property
    def unsure(self) -> list[Finding]:
        return self.with_verdict("unsure")

    def add(self, attempt: Attempt) -> "History":
        return replace(self, attempts=(*self.attempts, attempt))

    def add_draft(self, draft: Evidence) -> "History":
        """Returns the history with that evidence, unless it only repeats an earlier draft's."""
        is_new = not any(map(draft.repeats, self.drafts))
        return replace(self, drafts=(*self.drafts, draft)) if is_new else self

    def pin(self, index: int) -> "History":
        """Returns the history in which that attempt beats all others so far."""
        pinned = replace(self, pinned=(index, len(self.attempts)))
        if "beliefs" in vars(self):  # They take a pass over all attempts, and no pin changes them.
            vars(pinned)["beliefs"] = self.beliefs
        return pinned
