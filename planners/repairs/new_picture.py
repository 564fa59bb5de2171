"""Several faults at once: a new picture, from a prompt that spells out the layout."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ...common import markup
from ...common.cache import tried_once
from ...common.job import Job
from ...common.mllm import MAX_PROMPT, MLLM, Message, UnreadableError, ask, record_of
from .. import prompts
from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.nouns import spelt
from ..checks.steps import is_step
from ..checks.writing import verbatim
from .proposal import Fault, Proposal, Situation, Work
from .words import described, several

_TEXT = {"type": "string"}
_AFTERWORD = re.compile(
    r"(?:note|explanation|changes|i (?:have|'ve|moved|put|kept)|this (?:version|prompt|rewrite)|let me know)\b",
    re.I,
)


def _new_prompt(reply: str) -> str:
    text = markup.visible(reply)
    data = markup.find_json(text) if text.startswith(("{", "```")) else None
    if isinstance(data, dict):
        return str(markup.fields(data).get("prompt") or "").strip()
    found = re.search(r"prompt\W{0,3}:[*_\s]*(.+)", text, re.I | re.S)
    paragraphs = re.split(r"\n\s*\n", found[1].replace("```", "")) if found else []
    return "\n".join(
        p.strip() for p in paragraphs if p.strip() and not _AFTERWORD.match(p.strip(" (*_"))
    )


def read_rewrite(reply: str, original: str) -> str:
    rewritten = _new_prompt(reply)
    if not rewritten or len(rewritten) > MAX_PROMPT:
        raise UnreadableError('It has no line that starts with "Prompt:".')
    if lost := [text for text in verbatim(original) if text not in rewritten]:
        raise UnreadableError(f"It loses {lost[0]!r}, which must stay letter for letter.")
    return rewritten


def rewrite(mllm: MLLM, prompt: str, wanted: Iterable[str], job: Job) -> str:
    text = prompts.REWRITE.format(prompt=prompt, layout="\n".join(f"- {own}" for own in wanted))
    request, read = (
        Message("user", text, form=record_of(prompt=_TEXT)),
        partial(read_rewrite, original=prompt),
    )
    return tried_once(mllm, text, lambda: ask(mllm.reply, [request], read, job))


def to_spell_out(faults: Iterable[Fault]) -> list[Check]:
    return [fault.finding.check for fault in faults if not is_step(fault.finding.check)]


def _prepare(situation: Situation) -> Work:
    """Only the first is the judge's. Words that can't be foreseen bring the text encoder back to the card."""
    prompt, checks, wording = situation.prompt, situation.checks, len(situation.drawn)
    if not (failed := to_spell_out(situation.faults)):
        return Work(prompt)
    by_rule, wanted = laid_out(prompt, checks, failed, wording), layout(checks, failed, wording)
    by_judge = partial(rewrite, situation.mllm, prompt, wanted, situation.sight.job)
    return Work(by_rule if wording else situation.worded(by_judge, by_rule))


def propose(situation: Situation) -> Iterator[Proposal]:
    if situation.may_redraw:
        yield Proposal("new picture", None, 0.4, partial(_prepare, situation))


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
