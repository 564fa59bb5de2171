"""The kinds of check. To add one, give it an entry in KINDS, with a `form`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from . import forms
from .claims import Claim
from .english import Noun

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


def _thing(claim: Claim) -> str:
    return claim.subject.text if claim.subject else "image"


def _counted(claim: Claim) -> str:
    assert claim.subject
    return f"{claim.amount} {claim.subject.counted(claim.count)}"


def _placed(claim: Claim) -> str:
    return f"the {_thing(claim)} {claim.place}"


def _alter(claim: Claim) -> str:
    look = claim.value.replace("made of", "out of").removeprefix("made ")
    return f"Make the {_thing(claim)} {look}"


def _move(claim: Claim) -> str:
    preposition, _, rest = claim.place.partition(" ")
    towards = _TOWARDS.get(preposition, preposition) if claim.other else "to"
    return f"Move the {_thing(claim)} {towards} {rest}"


def _write(claim: Claim) -> str:
    if claim.subject:
        return f'Make the {_thing(claim)} say "{claim.value}"'
    return f'Write the text "{claim.value}"'


KINDS = {
    "present": Kind(
        "a thing is there",
        requirement=lambda claim: claim.value,
        fix=lambda claim: f"Add {claim.value[0].lower()}{claim.value[1:]}",
        rates="present",
    ),
    "absent": Kind(
        "a thing is not there",
        requirement=lambda claim: f"no {_thing(claim)}",
        fix=lambda claim: f"Remove the {_thing(claim)}",
        rates="absent",
    ),
    "count": Kind("how many", _counted, lambda claim: f"Show {_counted(claim)}", rates="count"),
    "attribute": Kind("a colour, material or state", _placed, _alter, rates="attribute"),
    "position": Kind("where a thing is", _placed, _move, rates="position"),
    "text": Kind(
        "what is written",
        requirement=lambda claim: f'the {_thing(claim)} saying "{claim.value}"',
        fix=_write,
        rates="text",
    ),
    "other": Kind("any other question", requirement=lambda claim: "", fix=lambda claim: ""),
}


@lru_cache(16_384)
def parse(question: str) -> Claim:
    """The only place where a question's words are read."""
    for name, kind in KINDS.items():
        if kind.form and (found := re.fullmatch(kind.form, forms.bare(question), re.I)):
            return Claim(name, Noun(found["subject"]), found["value"])
    return forms.read(question)
