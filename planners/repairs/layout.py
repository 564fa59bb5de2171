"""A prompt that spells out where things stand, which a generator follows better than a bare number."""

from collections.abc import Iterator, Sequence

from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.nouns import spelt
from .words import described, several

# For a position: the part of the picture for its subject, and that for the other thing.
_HALVES = {
    "to the left of": ("on the left side", "on the right side"),
    "to the right of": ("on the right side", "on the left side"),
    "above": ("in the upper half", "in the lower half"),
    "below": ("in the lower half", "in the upper half"),
    "in front of": ("in the foreground", "in the background"),
    "behind": ("in the background", "in the foreground"),
}
_SPATIAL = ("count", "position")
_OPENINGS = ("Layout", "Composition", "The picture clearly shows")
# A longer row is where counting goes wrong.
_LONGEST_ROW = 4


def _arrangements(count: int) -> list[str]:
    back, front = spelt(count // 2), spelt(count - count // 2)
    one_row, two_rows = "side by side in one row", f"{front} in front and {back} behind"
    two_groups = f"{front} on the left and {back} on the right"
    rows = [one_row, two_rows] if count <= _LONGEST_ROW else [two_rows, one_row]
    return [*rows, two_groups, "evenly spaced, with room around each"]


def _spelt_out(claim: Claim, checks: Sequence[Check], wording: int) -> str:
    if claim.kind == "count" and claim.subject and claim.count > 1 and not claim.subject.owner:
        ways, things = _arrangements(claim.count), described(claim.subject, checks).many
        return f"{claim.amount} {things}, {ways[wording % len(ways)]}, each whole and apart"
    if claim.kind == "position" and claim.subject and claim.other and claim.value in _HALVES:
        own, other = _HALVES[claim.value]
        return f"{claim.subject.the} {own} and {claim.other.the} {other}"
    if claim.kind in ("present", "attribute") and claim.subject and not claim.subject.is_particular:
        look = described(claim.subject, checks)
        return look.text if look.is_plural or look.one == look.many else several(1, look)
    return ""


def layout(checks: Sequence[Check], failed: Sequence[Check], wording: int) -> Iterator[str]:
    """What went wrong comes first."""
    for check in failed:
        yield _spelt_out(check.claim, checks, wording) or check.requirement
    others = (own.claim for own in checks if own not in failed and own.claim.kind in _SPATIAL)
    yield from filter(None, (_spelt_out(claim, checks, wording) for claim in others))


def laid_out(prompt: str, checks: Sequence[Check], failed: Sequence[Check], wording: int) -> str:
    """The prompt stays whole, with its style and trigger words. Each `wording` is another."""
    opening = _OPENINGS[wording % len(_OPENINGS)]
    return f"{prompt}\n{opening}: {'; '.join(dict.fromkeys(layout(checks, failed, wording)))}."
