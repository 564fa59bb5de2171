"""Words for an edit or a painting, from what was seen: "Remove the rightmost duck"."""

from collections.abc import Sequence

from ...common.instruction import Instruction, Scope
from ..checks.check import Check
from ..checks.nouns import Noun, indefinite, spelt
from ..seeing.findings import Finding

# Past this many, a number to add or remove is no use to an editor.
_MOST_NAMED = 6
# Of the frame. A larger thing, such as the sky, leaves too little to tell drift by.
_MOST_OF_AN_OBJECT = 0.35
# For the place where a thing was. To name the thing, even after a "no", would bring it back.
BARE_GROUND = "an empty background, the bare ground and surroundings continuing naturally"


def _more(subject: Noun, seen: int, missing: int) -> str:
    if seen == 0 and missing == 1:
        return f"Add {indefinite(subject.one)}"
    if seen == 0:
        return f"Add {spelt(missing)} {subject.many}"
    models = "the other" if seen == 1 else "the others"
    return f"Add {spelt(missing)} more {subject.counted(missing)}, like {models}"


def _fewer(subject: Noun, extra: int, side: str) -> str:
    if extra == 1:
        return f"Remove the {side}most {subject.one}"
    return f"Remove the {spelt(extra)} {side}most {subject.many}"


def change_of_count(finding: Finding, seen: int) -> int:
    """How many to add, or below zero to remove."""
    counts = finding.check.claim.counts
    return min(max(seen, counts[0]), counts[-1]) - seen


def looks_of(subject: Noun, checks: Sequence[Check]) -> list[str]:
    return [
        check.claim.value.removeprefix("made of ")
        for check in checks
        if check.claim.kind == "attribute"
        and check.claim.subject
        and check.claim.subject.key == subject.key
    ]


def described(subject: Noun, checks: Sequence[Check]) -> Noun:
    """With the looks that other checks want of it: an editor may not copy the ones that it sees."""
    return subject.kind.looking(looks_of(subject, checks)[:2])


def about(finding: Finding, words: str) -> Instruction:
    """Words for mending a finding, with their reach."""
    claim = finding.check.claim
    if not claim.subject or claim.kind == "other":
        return Instruction.of(words, Scope.UNKNOWN)
    is_large = sum(box.area for box in finding.boxes or ()) > _MOST_OF_AN_OBJECT
    rearranges = claim.kind in ("present", "absent", "count", "position")
    scope = Scope.LARGE_PART if is_large and not rearranges else Scope.OBJECT
    return Instruction.of(words, scope, rearranges)


def styled(style: tuple[str, str], subject: str) -> str:
    before, after = style
    return f"{before}{subject}{after}"


def several(count: int, subject: Noun) -> str:
    return indefinite(subject.one) if count == 1 else f"{spelt(count)} {subject.many}"


def instruction_for(
    finding: Finding, checks: Sequence[Check], seen: int | None = None, side: str = "right"
) -> str:
    """`seen` is a count that is known better than this finding alone knows it."""
    check, subject = finding.check, finding.check.claim.subject
    seen = finding.count if seen is None else seen
    if check.claim.kind == "count" and subject and seen is not None:
        change = change_of_count(finding, seen)
        if change > 0 and (change <= _MOST_NAMED or seen == 0):
            return _more(described(subject, checks), seen, change)
        if 0 < -change <= _MOST_NAMED:
            return _fewer(subject, -change, side)
    return check.fix
