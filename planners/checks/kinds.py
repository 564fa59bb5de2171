"""The kinds of check, and the words for each. To add one, give it an entry in KINDS, with a `form`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from ..english import forms, grammar
from .claims import Claim
from .nouns import Noun

_TOWARDS = {"on": "onto"}


@dataclass(frozen=True)
class Kind:
    # For reports.
    meaning: str
    # The check as something to ask a generator for, and as an edit. Empty leaves the question itself.
    requirement: Callable[[Claim], str]
    fix: Callable[[Claim], str]
    # The field of `Reliability` that holds a witness's error rates on it.
    rates: str = "other"
    # A pattern for its questions, with the groups subject and value. It is tried before `forms`.
    form: str = ""
    # How to ask it, where it came from a scene and nobody has typed a question.
    question: Callable[[Claim], str] = lambda claim: ""


def _the(claim: Claim) -> str:
    return claim.subject.the if claim.subject else "the image"


def _subject(claim: Claim) -> Noun:
    assert claim.subject
    return claim.subject


def _does(noun: Noun | None) -> str:
    return f"{'Do' if noun.is_plural else 'Does'} {noun.the}" if noun else "Does the image"


def _is(claim: Claim) -> str:
    return f"{'Are' if _subject(claim).is_plural else 'Is'} {_the(claim)} {claim.place}?"


def _on_owner(claim: Claim, preposition: str) -> str:
    owner = _subject(claim).owner
    return f" {preposition} {owner.the}" if owner else ""


def _counted(claim: Claim) -> str:
    return f"{claim.amount} {_subject(claim).counted(claim.count)}"


def _is_there(claim: Claim, things: str, are_several: bool) -> str:
    if owner := _subject(claim).owner:
        return f"{_does(owner)} have {things}?"
    return f"{'Are' if are_several else 'Is'} there {things}?"


def _is_present(claim: Claim) -> str:
    subject = _subject(claim)
    is_uncountable = claim.value == subject.one == subject.many
    if is_uncountable and not subject.owner:
        return f"Does the image show {claim.value}?"
    return _is_there(claim, claim.value, subject.is_plural)


def _placed(claim: Claim) -> str:
    return f"{_the(claim)} {claim.place}"


def _alter(claim: Claim) -> str:
    look = claim.value.replace("made of", "out of").removeprefix("made ")
    return f"Make {_the(claim)} {look}"


def _move(claim: Claim) -> str:
    preposition, _, rest = claim.place.partition(" ")
    towards = _TOWARDS.get(preposition, preposition) if claim.other else "to"
    return f"Move {_the(claim)} {towards} {rest}"


def _says(claim: Claim) -> str:
    return f'{_does(claim.subject)} {"say" if claim.subject else "show the text"} "{claim.value}"?'


def _write(claim: Claim) -> str:
    if claim.subject:
        return f'Make {_the(claim)} say "{claim.value}"'
    return f'Write the text "{claim.value}"'


KINDS = {
    "present": Kind(
        "a thing is there",
        requirement=lambda claim: f"{claim.value}{_on_owner(claim, 'on')}",
        fix=lambda claim: f"Add {claim.value[0].lower()}{claim.value[1:]}{_on_owner(claim, 'to')}",
        rates="present",
        question=_is_present,
    ),
    "absent": Kind(
        "a thing is not there",
        requirement=lambda claim: f"no {_subject(claim).text}",
        fix=lambda claim: f"Remove {_the(claim)}",
        rates="absent",
        question=lambda claim: f"Is the image free of any {_subject(claim).text}?",
    ),
    "count": Kind(
        "how many",
        requirement=lambda claim: f"{_counted(claim)}{_on_owner(claim, 'on')}",
        fix=lambda claim: f"Show {_counted(claim)}{_on_owner(claim, 'on')}",
        rates="count",
        question=lambda claim: _is_there(claim, _counted(claim), claim.count != 1),
    ),
    "attribute": Kind("a colour, material or state", _placed, _alter, "attribute", question=_is),
    "position": Kind("where a thing is", _placed, _move, "position", question=_is),
    "text": Kind(
        "what is written",
        requirement=lambda claim: f'{_the(claim)} saying "{claim.value}"',
        fix=_write,
        rates="text",
        question=_says,
    ),
    "other": Kind("any other question", requirement=lambda claim: "", fix=lambda claim: ""),
}


@lru_cache(16_384)
def parse(question: str) -> Claim:
    """The only place where a question's words are read, and only if someone typed them."""
    for name, kind in KINDS.items():
        if kind.form and (found := re.fullmatch(kind.form, forms.bare(question), re.I)):
            return Claim(name, grammar.noun(found["subject"]), found["value"])
    return forms.read(question)
