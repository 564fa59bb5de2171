"""Makes a checklist from an English prompt with no model, by splitting it into phrases."""

import re
from collections import Counter
from dataclasses import dataclass

from .checklist import Check, Checklist

_COLOURS = (
    "red|orange|yellow|green|blue|purple|violet|pink|brown|black|white|gr[ae]y|golden|silver|"
    "beige|teal|turquoise|cyan|magenta"
)
_COUNTS = r"two|three|four|five|six|seven|eight|nine|ten|[2-9]|10"
_RELATIONS = (
    r"(?:on|to|at) the (?:left|right|top|bottom)(?: side)? of|(?:on top|in front|inside) of|"
    "next to|close to|on|in|at|under|above|below|behind|beside|between|inside|near|over|with|by|"
    "holding|wearing|riding|carrying"
)
# A relation counts only before a new noun phrase: "a man in red" stays whole.
_RELATION = re.compile(
    rf" (?:(?:is|are) )?(?:(?:\w+ing|positioned|placed|located) )?(?:{_RELATIONS}) "
    rf"(?=(?:an?|the|one|{_COUNTS}) )",
    re.I,
)
_CLAUSE_END = re.compile(r"[,;.!](?: |$)|[\n，。；、]|\b(?:and|while) ", re.I)
_UNSPLITTABLE = re.compile(rf'"[^"\n]*"|“[^”\n]*”|\b(?:{_COLOURS}) and (?={_COLOURS})', re.I)
_FRAMING = re.compile(
    r"^(?:there (?:is|are)|(?:an? )?(?:photo|photograph|picture|image) of|with) ", re.I
)
_QUALITY_TAG = re.compile(r"\d+k|hdr|masterpiece|(?:\w+[ -])?(?:quality|detailed|resolution)", re.I)
_NOUN_PHRASE = re.compile(
    rf"(?:(?P<article>an?|the|one) |(?P<count>{_COUNTS}) |(?P<absent>no|without(?: an?| any)?) )?"
    rf"(?:(?P<colour>{_COLOURS}) (?!and ))?(?P<noun>.+)",
    re.I,
)


@dataclass(frozen=True)
class _Phrase:
    text: str
    noun: str
    article: str | None
    count: str | None
    colour: str | None
    absent: str | None


def _split(pattern: re.Pattern[str], text: str) -> list[str]:
    masked = _UNSPLITTABLE.sub(lambda match: "_" * len(match[0]), text)
    cuts = [0, *(edge for match in pattern.finditer(masked) for edge in match.span()), len(text)]
    parts = (text[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True))
    return [part for part in parts if re.search(r"\w", part)]


def _phrase(text: str) -> _Phrase:
    match = _NOUN_PHRASE.fullmatch(text)
    assert match, "every part but the noun is optional"
    return _Phrase(text, **match.groupdict())


def _indefinite(noun: str) -> str:
    return f"{'an' if noun[0].lower() in 'aeiou' else 'a'} {noun}"


def _checks(phrase: _Phrase, noun_is_shared: bool, index: int) -> list[Check]:
    """Presence first, then the attributes that depend on it."""
    noun = f"{phrase.colour} {phrase.noun}" if phrase.colour else phrase.noun
    if phrase.absent:
        return [Check(f"Is the image free of any {noun}?", f"Remove the {noun}")]
    if not (phrase.article or phrase.count):
        return [Check(f"Does the image show {phrase.text}?", f"Add {phrase.text}")]
    # With two cups in the prompt, "the cup" would be ambiguous.
    asks_colour = phrase.colour and not noun_is_shared
    thing = phrase.noun if asks_colour else noun
    verb, some = ("Are", thing) if phrase.count else ("Is", _indefinite(thing))
    # What follows "the" may be plural or uncountable.
    is_definite = (phrase.article or "").lower() == "the"
    presence = f"Does the image show the {thing}?" if is_definite else f"{verb} there {some}?"
    checks = [Check(presence, f"Add {phrase.text}")]
    if phrase.count:
        exactly = f"exactly {phrase.count} {thing}"
        checks.append(Check(f"Are there {exactly}?", f"Show {exactly}", (index,)))
    if asks_colour:
        coloured = f"the {thing} {phrase.colour}"
        checks.append(Check(f"{verb} {coloured}?", f"Make {coloured}", (index,)))
    return checks


def from_phrases(prompt: str) -> Checklist:
    clauses = [_FRAMING.sub("", c) for c in _split(_CLAUSE_END, re.sub(r"[^\S\n]+", " ", prompt))]
    clauses = [c[0].lower() + c[1:] if _phrase(c).noun != c else c for c in clauses]
    parsed = {
        clause: [_phrase(text) for text in _split(_RELATION, clause)]
        for clause in clauses
        if not _QUALITY_TAG.fullmatch(clause)
    }
    nouns = Counter(p.noun.lower() for p in {p for phrases in parsed.values() for p in phrases})
    checks: list[Check] = []
    presence: dict[_Phrase, int] = {}
    for clause, phrases in parsed.items():
        for phrase in phrases:
            if phrase not in presence:
                presence[phrase] = len(checks)
                checks += _checks(phrase, nouns[phrase.noun.lower()] > 1, len(checks))
        if len(phrases) > 1:
            needs = tuple(presence[phrase] for phrase in phrases)
            checks.append(Check(f"Does the image show {clause}?", f"Show {clause}", needs))
    return Checklist(tuple(checks), prompt)
