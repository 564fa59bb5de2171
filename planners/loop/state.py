"""One image's way through the loop, as plain values."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from PIL import Image
from torch import Tensor

from ...common import seeds
from ...common.mllm import MLLM
from ...common.pixels.boxes import Boxes
from ...common.pixels.stitching import Patch
from ..checks.check import Check
from ..checks.checklist import Checklist
from ..plan import Plan
from ..repairs.proposal import Repair, Stage, Tools
from ..seeing.findings import Finding, Verdict
from ..seeing.locator import Locator
from ..seeing.marks import Mark
from . import policy
from .beliefs import Aim, Beliefs, Evidence
from .image_store import ImageStore, StoredImage, loaded
from .orders import Helm

# What lies between the iterator and its End node: a bypassed editor is absent, and a plain filter
# is uninstructed.
EditorState = Literal["wired", "uninstructed", "absent"]


@dataclass(frozen=True)
class Checker:
    mllm: MLLM
    checklist: Checklist
    policy: str = "checked"
    budget: int = 8
    confidence: float = 0.8
    replans: bool = True


@dataclass(frozen=True)
class Action:
    kind: Literal["edit", "regenerate"]
    seed: int
    prompt: str
    instruction: str = ""
    source: int | None = None
    aims: tuple[Aim, ...] = ()
    # Where models are to work. With none, and no draft, the instruction goes with the whole frame.
    patches: tuple[Patch, ...] = ()
    # What they start from, in the source's place.
    draft: Tensor | StoredImage | None = None
    draft_thumbnail: Image.Image | None = None
    # The user asked for just this, so it is not the judge's to undo.
    is_ordered: bool = False
    stage: Stage | None = None

    @property
    def target(self) -> int | None:
        """The check that it is chiefly for."""
        return self.aims[0].check if self.aims else None

    @property
    def change(self) -> int:
        return self.aims[0].change if self.aims else 0

    @property
    def is_aimed(self) -> bool:
        return bool(self.patches) or self.draft is not None

    @property
    def is_painted(self) -> bool:
        return any(patch.model == "painter" for patch in self.patches)


@dataclass(frozen=True)
class Attempt:
    thumbnail: Image.Image
    picture: Tensor | StoredImage
    action: Action | None = None
    evidence: Evidence | None = None
    # The editor gave back the very picture that it was given.
    is_unchanged: bool = False
    located: Mapping[str, Boxes] = field(default_factory=dict)
    put_back: tuple[str, ...] = ()
    # The edit was about one thing, and no part of the picture kept its pixels.
    is_worn: bool = False
    marks: tuple[Mark, ...] = ()


@dataclass(frozen=True)
class Run:
    plan: Plan
    seed: int
    checker: Checker | None = None
    can_regenerate: bool = False
    attempts: tuple[Attempt, ...] = ()
    pending: Action | None = None
    reason: str = ""
    notes: tuple[str, ...] = ()
    # Set when the model fails to reword, so that it is not paid to fail again.
    words_by_rule: bool = False
    editor: EditorState = "wired"
    # Why it was cut short, if it was.
    error: str = ""
    locator: Locator | None = None
    # (1, height, width), white where the original must stay.
    protect: Tensor | None = None
    # Without one, the pictures stay in RAM.
    store: ImageStore | None = None
    # The user's choices: words in place of ours, the step to stop at, and the step to take.
    rewordings: Mapping[str, str] = field(default_factory=dict)
    last_step: int | None = None
    taken: int | None = None
    # How the digest of the picture that was taken begins. Another editor makes another step 2.
    taken_picture: str = ""
    tools: Tools = Tools()
    # In place of every repair that there is.
    repairs: Sequence[Repair] = ()
    # What was seen in each draft, whether or not it was used.
    drafts: tuple[Evidence, ...] = ()
    # The ways that had no good draft, each with its source.
    discarded: frozenset[Hashable] = frozenset()
    # A step of the plan that is not some check's fix becomes a check of its own.
    step_checks: tuple[Check, ...] = ()
    helm: Helm = Helm()

    @property
    def step_name(self) -> str:
        """The pending step, for an error."""
        assert self.pending
        return f"Step {len(self.attempts)} ({self.pending.instruction[:80] or 'regenerating'})"

    @property
    def prompt(self) -> str:
        return (self.checker.checklist.prompt if self.checker else "") or self.plan.prompt

    @property
    def checks(self) -> tuple[Check, ...]:
        return (*self.checker.checklist.checks, *self.step_checks) if self.checker else ()

    @cached_property
    def beliefs(self) -> Beliefs:
        return Beliefs(
            [attempt.evidence for attempt in self.attempts if attempt.evidence], self.drafts
        )

    @cached_property
    def best(self) -> int:
        if self.checker:
            return policy.best(self.beliefs, self.rivals(len(self.beliefs.images)))
        return self.rivals(len(self.attempts))[-1]

    def rivals(self, count: int) -> list[int]:
        """Of the first `count` attempts, those that may be the result."""
        kept, since = self.helm.base or (0, 1)
        return [kept, *range(since, count)]

    @property
    def budget(self) -> int:
        return max(self.checker.budget if self.checker else 0, self.helm.allowed)

    @property
    def is_taken(self) -> bool:
        """Whether the attempt that the user wants as the result is there."""
        judged = [attempt for attempt in self.attempts if attempt.evidence or not self.checker]
        if self.taken is None or self.taken >= len(judged):
            return False
        picture = self.attempts[self.taken].picture
        return not isinstance(picture, StoredImage) or picture.digest.startswith(self.taken_picture)

    @property
    def chosen(self) -> int:
        return self.taken if self.taken is not None and self.is_taken else self.best

    def findings(self, step: int) -> list[Finding]:
        """All ticks and closing words come from these. None for an attempt that wasn't judged."""
        return self.beliefs.findings(step) if self.attempts[step].evidence else []

    def _with_verdict(self, *verdicts: Verdict) -> list[int]:
        findings = self.findings(self.chosen) if self.attempts else []
        return [index for index, own in enumerate(findings) if own.verdict in verdicts]

    @property
    def still_wrong(self) -> list[int]:
        return self._with_verdict("failed", "not asked")

    @property
    def unsure(self) -> list[int]:
        return self._with_verdict("unsure")

    def was_aimed_at(self, check: int) -> bool:
        actions = filter(None, (attempt.action for attempt in self.attempts))
        return any(aim.check == check for action in actions for aim in action.aims)

    def having_seen(self, draft: Evidence) -> "Run":
        is_news = not any(map(draft.repeats, self.drafts))
        return replace(self, drafts=(*self.drafts, draft)) if is_news else self

    @property
    def is_at_last_step(self) -> bool:
        return self.last_step is not None and len(self.attempts) > self.last_step

    @property
    def kept(self) -> list[int]:
        """The chosen image and those that it was edited from, the earliest first."""
        return self.lineage(self.chosen)

    def lineage(self, index: int) -> list[int]:
        action = self.attempts[index].action
        return (
            [index]
            if not action or action.source is None
            else [*self.lineage(action.source), index]
        )

    def picture(self, index: int) -> Tensor:
        return loaded(self.attempts[index].picture)

    def stored(self, picture: Tensor) -> Tensor | StoredImage:
        return self.store.keep(picture) if self.store else picture

    def action(self, words: str = "", source: int | None = None) -> Action:
        """The next: an edit, or with no source a new picture, whose prompt the words then are."""
        seed = seeds.derive(self.seed, len(self.attempts))
        if source is None:
            return Action("regenerate", seed, words or self.prompt)
        return Action("edit", seed, self.prompt, words, source)

    def then(self, action: Action) -> "Run":
        """Words that the user has put in place of ours are a sentence, whatever ours were."""
        if not (words := self.rewordings.get(action.instruction)) or not self.tools.edits:
            return replace(self, pending=action)
        reworded = replace(self.action(words, action.source), aims=action.aims)
        return replace(self.noting(f"Your words replace: {action.instruction}"), pending=reworded)

    def stop(self, reason: str) -> "Run":
        stopped = replace(self, pending=None, reason=reason)
        if self.is_taken:
            return stopped.noting(f"Step {self.taken} is the result, as you chose.")
        if self.taken is not None:
            return replace(stopped, helm=replace(self.helm, has_lapsed=True)).noting(
                f"You chose an attempt {self.taken} which this run lacks. It kept its best."
            )
        return stopped

    def noting(self, note: str) -> "Run":
        return self if note in self.notes else replace(self, notes=(*self.notes, note))
