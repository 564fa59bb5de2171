"""The kinds of check, and how each is worded.

To add a kind, give it an entry in KINDS, with a `form`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from ..english import forms, grammar
from .claims import Claim
from .nouns import Noun

_MOTION_PREPOSITIONS = {"on": "onto"}


@dataclass(frozen=True)
class Kind:
    """How one kind of check is worded, recognised and weighed."""

    # A short description, for reports.
    meaning: str
    # These word the check as something to ask a generator for, and as an edit instruction.
    # If one returns an empty string, the question itself is used.
    requirement: Callable[[Claim], str]
    fix: Callable[[Claim], str]
    # The field of `Reliability` that holds a witness's error rates on it.
    rates: str = "other"
    # A pattern for its questions, with the groups subject and value. It is tried before `forms`.
    form: str = ""
    # Words the question for a claim that came from a scene, where nobody has typed one.
    question: Callable[[Claim], str] = lambda claim: ""


def _the_subject(claim: Claim) -> str:
    """Returns the subject as a sentence names it, or "the image" if there is none."""
    return claim.subject.the if claim.subject else "the image"


def _subject(claim: Claim) -> Noun:
    assert claim.subject
    return claim.subject


def _does_opening(noun: Noun | None) -> str:
    """Returns the opening of a question, such as "Does the man" or "Do the cups"."""
    return f"{'Do' if noun.is_plural else 'Does'} {noun.the}" if noun else "Does the image"


def _is_it_question(claim: Claim) -> str:
    """Returns a question such as "Is the cup red?" or "Are the cups on the table?"."""
    return f"{'Are' if _subject(claim).is_plural else 'Is'} {_the_subject(claim)} {claim.place}?"


def _owner_suffix(claim: Claim, preposition: str) -> str:
    """Returns a suffix such as " on the man", or nothing if the subject has no owner."""
    owner = _subject(claim).owner
    return f" {preposition} {owner.the}" if owner else ""


def _count_phrase(claim: Claim) -> str:
    """Returns a phrase such as "exactly three ducks"."""
    return f"{claim.amount} {_subject(claim).form_for_count(claim.count)}"


def _is_there_question(claim: Claim, things: str, are_several: bool) -> str:
    """Returns a question such as "Is there a hat?", or "Does the man have a hat?" if owned."""
    if owner := _subject(claim).owner:
        return f"{_does_opening(owner)} have {things}?"
    return f"{'Are' if are_several else 'Is'} there {things}?"


def _presence_question(claim: Claim) -> str:
    subject = _subject(claim)
    is_uncountable = claim.value == subject.one == subject.many
    if is_uncountable and not subject.owner:
        return f"Does the image show {claim.value}?"
    return _is_there_question(claim, claim.value, subject.is_plural)


def _subject_with_value(claim: Claim) -> str:
    """Returns a phrase such as "the cup red" or "the cup on the table"."""
    return f"{_the_subject(claim)} {claim.place}"


def _attribute_fix(claim: Claim) -> str:
    look = claim.value.replace("made of", "out of").removeprefix("made ")
    return f"Make {_the_subject(claim)} {look}"


def _position_fix(claim: Claim) -> str:
    preposition, _, rest = claim.place.partition(" ")
    towards = _MOTION_PREPOSITIONS.get(preposition, preposition) if claim.other else "to"
    return f"Move {_the_subject(claim)} {towards} {rest}"


def _text_question(claim: Claim) -> str:
    verb = "say" if claim.subject else "show the text"
    return f'{_does_opening(claim.subject)} {verb} "{claim.value}"?'


def _text_fix(claim: Claim) -> str:
    if claim.subject:
        return f'Make {_the_subject(claim)} say "{claim.value}"'
    return f'Write the text "{claim.value}"'


KINDS = {
    "present": Kind(
        "a thing is there",
        requirement=lambda claim: f"{claim.value}{_owner_suffix(claim, 'on')}",
        fix=lambda claim: (
            f"Add {claim.value[0].lower()}{claim.value[1:]}{_owner_suffix(claim, 'to')}"
        ),
        rates="present",
        question=_presence_question,
    ),
    "absent": Kind(
        "a thing is not there",
        requirement=lambda claim: f"no {_subject(claim).text}",
        fix=lambda claim: f"Remove {_the_subject(claim)}",
        rates="absent",
        question=lambda claim: f"Is the image free of any {_subject(claim).text}?",
    ),
    "count": Kind(
        "how many",
        requirement=lambda claim: f"{_count_phrase(claim)}{_owner_suffix(claim, 'on')}",
        fix=lambda claim: f"Show {_count_phrase(claim)}{_owner_suffix(claim, 'on')}",
        rates="count",
        question=lambda claim: _is_there_question(claim, _count_phrase(claim), claim.count != 1),
    ),
    "attribute": Kind(
        "a colour, material or state",
        _subject_with_value,
        _attribute_fix,
        "attribute",
        question=_is_it_question,
    ),
    "position": Kind(
        "where a thing is", _subject_with_value, _position_fix, "position", question=_is_it_question
    ),
    "text": Kind(
        "what is written",
        requirement=lambda claim: f'{_the_subject(claim)} saying "{claim.value}"',
        fix=_text_fix,
        rates="text",
        question=_text_question,
    ),
    "other": Kind("any other question", requirement=lambda claim: "", fix=lambda claim: ""),
}


@lru_cache(16_384)
def parse(question: str) -> Claim:
    """Returns the claim that a question makes.

    This is the only place where a question's words are read, and only if someone typed them.
    """
    for name, kind in KINDS.items():
        if kind.form and (match := re.fullmatch(kind.form, forms.strip_question(question), re.I)):
            return Claim(name, grammar.noun(match["subject"]), match["value"])
    return forms.read(question)
