"""Words for an edit or a painting, written from the findings: "Remove the rightmost duck"."""

from collections.abc import Sequence

from ...common.instruction import Instruction, Scope
from ..checks.check import Check
from ..checks.looks import with_wanted_looks
from ..checks.nouns import Noun, indefinite, number_word
from ..seeing.findings import Finding

# Past this many, a number to add or remove is no use to an editor.
_MAX_COUNT_CHANGE = 6
# A thing that fills more of the frame, such as the sky, leaves too little to tell drift by.
_MAX_OBJECT_AREA_SHARE = 0.35
# For the place where a thing was. To name the thing, even after a "no", would bring it back.
BARE_GROUND = "an empty background, the bare ground and surroundings continuing naturally"


def _instruction_to_add(subject: Noun, count: int, missing: int) -> str:
    """Returns an instruction to add the missing things to the `count` that are there."""
    if count == 0 and missing == 1:
        return f"Add {indefinite(subject.one)}"
    if count == 0:
        return f"Add {number_word(missing)} {subject.many}"
    existing = "the other" if count == 1 else "the others"
    return f"Add {number_word(missing)} more {subject.form_for_count(missing)}, like {existing}"


def _instruction_to_remove(subject: Noun, extra: int, side: str) -> str:
    if extra == 1:
        return f"Remove the {side}most {subject.one}"
    return f"Remove the {number_word(extra)} {side}most {subject.many}"


def change_of_count(finding: Finding, count: int) -> int:
    """Returns how many to add to reach the nearest allowed count. It is negative for too many."""
    allowed_counts = finding.check.claim.counts
    return min(max(count, allowed_counts[0]), allowed_counts[-1]) - count


def scoped_instruction(finding: Finding, words: str) -> Instruction:
    """Returns the words as an instruction, with the scope that mending this finding has."""
    claim = finding.check.claim
    if not claim.subject or claim.kind == "other":
        return Instruction.of(words, Scope.UNKNOWN)
    is_large = sum(box.area for box in finding.boxes or ()) > _MAX_OBJECT_AREA_SHARE
    rearranges = claim.kind in ("present", "absent", "count", "position")
    scope = Scope.LARGE_PART if is_large and not rearranges else Scope.OBJECT
    return Instruction.of(words, scope, rearranges)


def styled(style: tuple[str, str], subject: str) -> str:
    before, after = style
    return f"{before}{subject}{after}"


def counted_phrase(count: int, subject: Noun) -> str:
    """Returns the subject with its number, such as "a duck" or "three ducks"."""
    return indefinite(subject.one) if count == 1 else f"{number_word(count)} {subject.many}"


def instruction_for(
    finding: Finding, checks: Sequence[Check], count: int | None = None, side: str = "right"
) -> str:
    """Returns the instruction that mends the finding.

    Pass `count` if the number of things is known better than this finding alone knows it.
    """
    check, subject = finding.check, finding.check.claim.subject
    count = finding.count if count is None else count
    if check.claim.kind == "count" and subject and count is not None:
        change = change_of_count(finding, count)
        if change > 0 and (change <= _MAX_COUNT_CHANGE or count == 0):
            return _instruction_to_add(with_wanted_looks(subject, checks), count, change)
        if 0 < -change <= _MAX_COUNT_CHANGE:
            return _instruction_to_remove(subject, -change, side)
    return check.fix
