"""Reads a step of a plan: what it acts on, and which check it is meant to mend."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..checks.check import Check
from ..checks.nouns import Noun
from .grammar import COLOURS, PREPOSITIONS, head, noun, singular, words

Verb = Literal["add", "remove", "move", "change"]
_VERBS: dict[Verb, frozenset[str]] = {
    "add": words("add insert place put draw include"),
    "remove": words("remove delete erase eliminate take"),
    "move": words("move swap reposition shift"),
}
_FILLER = words("a an the is are there does do image show to of in on it add make")
_ENDS_OBJECT = PREPOSITIONS | words("where so that which and")


def _stems(text: str) -> list[str]:
    return [singular(word) for word in re.findall(r"\w+", text.lower())]


@dataclass(frozen=True)
class Step:
    verb: Verb
    # The words of what the verb acts on. In "add a cup next to the table", the table is not one.
    acts_on: tuple[str, ...]
    # What replaces that, if anything does.
    brings: tuple[str, ...]
    stems: frozenset[str]

    @classmethod
    def read(cls, text: str) -> "Step":
        def phrase(rest: list[str]) -> tuple[str, ...]:
            return tuple(
                rest[: next((i for i, w in enumerate(rest) if i and w in _ENDS_OBJECT), len(rest))]
            )

        first, *rest = [word for word in _stems(text) if word not in ("please", "then")] or [""]
        verb = next((verb for verb, spellings in _VERBS.items() if first in spellings), "change")
        replaces = first == "replace" and "with" in rest
        brings = phrase(rest[rest.index("with") + 1 :]) if replaces else ()
        return cls("remove" if replaces else verb, phrase(rest), brings, frozenset(rest))  # type: ignore[arg-type]

    @property
    def thing(self) -> Noun | None:
        """What it acts on, for a locator. "Make the cup red" acts on the cup."""
        named = [
            w for w in self.acts_on if w not in _FILLER | COLOURS and not w.endswith("er")
        ] or list(self.acts_on)
        return noun(named[-1]) if named else None

    def adds(self, thing: Noun) -> bool:
        return _names(self.acts_on if self.verb == "add" else self.brings, thing)

    def removes(self, thing: Noun) -> bool:
        return self.verb == "remove" and _names(self.acts_on, thing)


def _names(phrase: Sequence[str], thing: Noun) -> bool:
    """As its last word: a dog bowl is no dog."""
    stems = _stems(thing.text)
    return bool(phrase) and set(stems) <= set(phrase) and phrase[-1] == stems[-1]


def mends(text: str, check: Check) -> bool:
    step, claim = Step.read(text), check.claim
    if text == check.fix:
        return True
    if claim.kind == "text":
        return claim.value.lower() in text.lower()
    if claim.subject is None or claim.kind == "other":
        asked = set(_stems(check.question)) - _FILLER
        return set() < asked <= step.stems and step.verb != "remove"
    is_about = head(claim.subject.text) in step.acts_on
    match claim.kind:
        case "present":
            return step.adds(claim.subject)
        case "absent":
            return step.removes(claim.subject)
        case "count":
            restates = head(claim.subject.text) in step.stems and bool(
                {"number", "exactly"} & step.stems
            )
            return restates or step.adds(claim.subject) or step.removes(claim.subject)
        case "attribute":
            has_value = _stems(claim.value)[-1] in step.stems
            return has_value and (
                (step.verb == "change" and is_about) or _names(step.brings, claim.subject)
            )
        case "position":
            places = step.verb == "move" or (step.verb == "add" and step.acts_on[:1] == ("the",))
            return places and any(head(own.text) in step.acts_on for own in claim.nouns)
    return is_about and set(_stems(claim.value)) <= step.stems
