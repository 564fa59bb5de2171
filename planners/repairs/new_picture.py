"""Mends several faults at once with a new picture, from a prompt that spells out the layout.

Rules turn the checks into layout phrases. These are either appended to the prompt, or handed to the
judge, which rewrites the prompt around them.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ...common import markup
from ...common.job import Job
from ...common.judge import written
from ...common.mllm import (
    MAX_PROMPT_CHARS,
    MLLM,
    Message,
    UnreadableError,
    strict_object_schema,
)
from .. import prompts
from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.looks import with_wanted_looks
from ..checks.nouns import number_word
from ..checks.steps import is_step
from ..checks.writing import verbatim_parts
from .proposal import Fault, Proposal, Situation, Work
from .words import counted_phrase

_FORM = strict_object_schema(prompt={"type": "string"})

# For a position: the part of the picture for its subject, and that for the other thing.
_HALVES = {
    "to the left of": ("on the left side", "on the right side"),
    "to the right of": ("on the right side", "on the left side"),
    "above": ("in the upper half", "in the lower half"),
    "below": ("in the lower half", "in the upper half"),
    "in front of": ("in the foreground", "in the background"),
    "behind": ("in the background", "in the foreground"),
}
_SPATIAL_KINDS = ("count", "position")
_OPENINGS = ("Layout", "Composition", "The picture clearly shows")
# A longer row is where counting goes wrong.
_MAX_PER_ROW = 4


def checks_to_spell_out(faults: Iterable[Fault]) -> list[Check]:
    """Returns the faults' checks, without those that stand for an edit step."""
    return [fault.finding.check for fault in faults if not is_step(fault.finding.check)]


def _arrangements(count: int) -> list[str]:
    """Returns phrases for ways to arrange that many things, the easiest to count first."""
    back, front = number_word(count // 2), number_word(count - count // 2)
    one_row, two_rows = "side by side in one row", f"{front} in front and {back} behind"
    two_groups = f"{front} on the left and {back} on the right"
    rows = [one_row, two_rows] if count <= _MAX_PER_ROW else [two_rows, one_row]
    return [*rows, two_groups, "evenly spaced, with room around each"]


def _layout_phrase(claim: Claim, checks: Sequence[Check], wording: int) -> str:
    """Returns a phrase that spells out the claim, or "" if there is no rule for it."""
    if claim.kind == "count" and claim.subject and claim.count > 1 and not claim.subject.owner:
        arrangements = _arrangements(claim.count)
        arrangement = arrangements[wording % len(arrangements)]
        things = with_wanted_looks(claim.subject, checks).many
        return f"{claim.amount} {things}, {arrangement}, each whole and apart"
    if claim.kind == "position" and claim.subject and claim.other and claim.value in _HALVES:
        subject_half, other_half = _HALVES[claim.value]
        return f"{claim.subject.the} {subject_half} and {claim.other.the} {other_half}"
    if claim.kind in ("present", "attribute") and claim.subject and not claim.subject.is_particular:
        noun = with_wanted_looks(claim.subject, checks)
        return noun.text if noun.is_plural or noun.one == noun.many else counted_phrase(1, noun)
    return ""


def _layout_phrases(
    checks: Sequence[Check], failed: Sequence[Check], wording: int
) -> Iterator[str]:
    """Yields a phrase for each failed check, and then for the other counts and positions."""
    for check in failed:
        yield _layout_phrase(check.claim, checks, wording) or check.requirement
    others = (
        check.claim
        for check in checks
        if check not in failed and check.claim.kind in _SPATIAL_KINDS
    )
    yield from filter(None, (_layout_phrase(claim, checks, wording) for claim in others))


def prompt_with_layout(
    prompt: str, checks: Sequence[Check], failed: Sequence[Check], wording: int
) -> str:
    """Returns the prompt followed by a layout sentence, which differs for each `wording` number.

    The prompt stays whole, with its style and trigger words.
    """
    opening = _OPENINGS[wording % len(_OPENINGS)]
    phrases = dict.fromkeys(_layout_phrases(checks, failed, wording))
    return f"{prompt}\n{opening}: {'; '.join(phrases)}."


def read_rewrite(reply: str, original: str) -> str:
    """Returns the rewritten prompt in a reply. Raises UnreadableError if it is missing or unfit.

    It is unfit if it is too long, or loses text that must stay letter for letter.
    """
    if len(rewritten := markup.read_text(reply, _FORM)) > MAX_PROMPT_CHARS:
        raise UnreadableError(f"Its prompt is over {MAX_PROMPT_CHARS:,} characters.")
    if lost := [text for text in verbatim_parts(original) if text not in rewritten]:
        raise UnreadableError(f"It loses {lost[0]!r}, which must stay letter for letter.")
    return rewritten


def _rewrite_by_judge(mllm: MLLM, prompt: str, phrases: Iterable[str], job: Job) -> str:
    text = prompts.REWRITE.format(
        prompt=prompt, layout="\n".join(f"- {phrase}" for phrase in phrases)
    )
    request = Message("user", text, form=_FORM)
    read = partial(read_rewrite, original=prompt)
    return written(mllm, [request], read, job, has_fallback=True)


def _prepare(situation: Situation) -> Work:
    """Returns the work of drawing a new picture, from a prompt that spells out the failed checks.

    Only the first wording is the judge's, since words that can't be prefetched bring the text
    encoder back onto the GPU.
    """
    prompt, checks, wording = situation.prompt, situation.checks, len(situation.drawn)
    if not (failed := checks_to_spell_out(situation.faults)):
        return Work(prompt)
    by_rule = prompt_with_layout(prompt, checks, failed, wording)
    phrases = _layout_phrases(checks, failed, wording)
    by_judge = partial(_rewrite_by_judge, situation.mllm, prompt, phrases, situation.sight.job)
    return Work(by_rule if wording else situation.worded(by_judge, by_rule))


def propose(situation: Situation) -> Iterator[Proposal]:
    if situation.may_redraw:
        yield Proposal("new picture", None, 0.4, partial(_prepare, situation))
