"""Words an edit from what was seen: "Remove the rightmost duck"."""

from collections.abc import Sequence

from ..checks.check import Check
from ..checks.english import Noun, indefinite, spelt
from ..seeing.findings import Finding

# Past this many, a number to add or remove is no use to an editor.
_MOST_NAMED = 6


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


def _described(subject: Noun, checks: Sequence[Check]) -> Noun:
    """With the looks that other checks want of it: an editor may not copy the ones that it sees."""
    looks = [
        check.claim.value.removeprefix("made of ")
        for check in checks
        if check.claim.kind == "attribute"
        and check.claim.subject
        and check.claim.subject.key == subject.key
    ]
    return Noun(" ".join([*looks[:2], subject.text]))


def instruction_for(
    finding: Finding, checks: Sequence[Check], seen: int | None = None, side: str = "right"
) -> str:
    """`seen` is a count that is known better than this finding alone knows it."""
    check, subject = finding.check, finding.check.claim.subject
    seen = finding.count if seen is None else seen
    if check.claim.kind == "count" and subject and seen is not None:
        change = change_of_count(finding, seen)
        if change > 0 and (change <= _MOST_NAMED or seen == 0):
            return _more(_described(subject, checks), seen, change)
        if 0 < -change <= _MOST_NAMED:
            return _fewer(subject, -change, side)
    return check.fix
