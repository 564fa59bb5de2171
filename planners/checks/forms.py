"""The English forms in which the usual kinds of check are asked."""

import re
from collections.abc import Callable, Iterable

from ...common.mllm import NUMBER_WORDS
from . import english
from .claims import MAX_COUNT, Claim
from .english import Noun


def _any_of(options: Iterable[str]) -> str:
    return "|".join(sorted(options, key=lambda option: (-len(option), option)))


_PICTURE = r"(?:the|this) (?:image|picture|photo|scene|frame)"
_THERE = (
    rf"(?:(?:is|are) there|does {_PICTURE} (?:show|contain|have|include|depict)|(?:can|do) you see)"
)
_IN_VIEW = re.compile(
    rf" (?:(?:visible|present|shown) )?(?:anywhere )?(?:in|of) {_PICTURE}$| in total$", re.I
)
_NUMBER = rf"(?P<number>\d{{1,3}}|{_any_of(NUMBER_WORDS)}|a single|a dozen)"
_BOUND = r"(?:(?P<bound>exactly|only|just|precisely|at least|at most|(?:no )?(?:more|fewer|less) than) )?"
_THE = r"(?:is|are) (?:all (?:of )?)?(?:the|both|every|each) (?P<subject>.+?)"
_QUOTED = r"""["“'‘「](?P<text>.+)["”'’」]"""
_COLOUR = rf"(?:(?:{_any_of(english.SHADES)}) )?(?:{_any_of(english.COLOURS)})"
_BY_BOXES = [s for s, r in english.RELATIONS.items() if r.startswith(("to the", "above", "below"))]
_NOT_THINGS = english.words("image picture photo scene style lighting mood atmosphere")


def _noun(text: str) -> Noun:
    return Noun(re.sub(r"^(?:an?|the|any|some) (?=\S)", "", text.strip(), flags=re.I))


def _text(found: re.Match[str]) -> Claim:
    subject = found.groupdict().get("subject")
    is_thing = subject and subject.lower() not in _NOT_THINGS | {"text"}
    return Claim("text", _noun(subject) if subject and is_thing else None, found["text"])


def _absent(found: re.Match[str]) -> Claim:
    return Claim("absent", _noun(found["subject"]))


def _count(found: re.Match[str]) -> Claim | None:
    named = {"a single": 1, "a dozen": 12}.get(
        found["number"].lower(), english.number(found["number"])
    )
    if named is None or named > MAX_COUNT:
        return Claim("other", _noun(found["subject"]))
    many = MAX_COUNT + 2
    counts = {
        "at least": range(named, many),
        "more than": range(named + 1, many),
        "no fewer than": range(named, many),
        "no less than": range(named, many),
        "at most": range(named + 1),
        "no more than": range(named + 1),
        "fewer than": range(named),
        "less than": range(named),
    }.get((found.groupdict().get("bound") or "").lower(), range(named, named + 1))
    if counts == range(1):
        return _absent(found)
    is_telling = 0 < len(counts) < many
    return Claim("count", _noun(found["subject"]), counts=counts) if is_telling else None


def _present(found: re.Match[str]) -> Claim:
    asked = re.sub(r"^any ", "", found["subject"], flags=re.I)
    return Claim("present", _noun(asked), asked)


def _position(found: re.Match[str]) -> Claim | None:
    subject, relation = _noun(found["subject"]), english.RELATIONS[found["relation"].lower()]
    is_action = subject.text.lower().endswith("ing") and " " in subject.text
    if is_action or not subject.is_plain:
        return None
    return Claim("position", subject, relation, other=_noun(found["other"]))


def _side(found: re.Match[str]) -> Claim:
    return Claim("position", _noun(found["subject"]), english.SIDES[found["side"].lower()])


def _action(found: re.Match[str]) -> Claim | None:
    if found["verb"].lower() in english.PATTERNS:
        return None
    return Claim(
        "other", _noun(found["subject"]), other=_noun(found["other"]) if found["other"] else None
    )


def _attribute(found: re.Match[str]) -> Claim | None:
    subject = _noun(found["subject"])
    is_thing = subject.is_plain and subject.head not in _NOT_THINGS
    return Claim("attribute", subject, found["value"]) if is_thing else None


_POSED = r"(?: (?:sitting|standing|lying|resting|placed|positioned|located|parked))?"
# The first that fits wins.
_FORMS: list[tuple[str, Callable[[re.Match[str]], Claim | None]]] = [
    (
        rf"do(?:es)? the (?:text on the )?(?P<subject>.+?) (?:say|read|spell)(?: exactly)?:? {_QUOTED}",
        _text,
    ),
    (
        rf"(?:{_THERE}|is|are) the (?:text|words?) {_QUOTED}(?: visible| written| shown| legible)?",
        _text,
    ),
    (rf"is {_QUOTED} written on the (?P<subject>.+)", _text),
    (r"how many (?P<subject>.+?)(?: (?:are|is)\b[^?]*)?\? ?" + _BOUND + _NUMBER, _count),
    (
        rf"(?:is the number of) (?P<subject>.+?)(?: in {_PICTURE})? (?:equal to )?{_BOUND}{_NUMBER}",
        _count,
    ),
    (rf"(?:{_THERE} )?{_BOUND}{_NUMBER} (?!of )(?P<subject>.+?)(?: visible| present)?", _count),
    (rf"(?:{_THERE} )?no (?P<subject>.+?)(?: visible| present)?", _absent),
    (r"(?:is|are) the .+? (?:free (?:of|from)|without) (?P<subject>.+)", _absent),
    (rf"{_THE} (?:absent|missing|gone)(?: from {_PICTURE})?", _absent),
    (
        rf"{_THE}{_POSED} (?:on|at|in|to) the (?P<side>{_any_of(english.SIDES)})(?: side| half)?",
        _side,
    ),
    (
        rf"{_THE}{_POSED} (?P<relation>{_any_of(english.RELATIONS)}) (?P<other>(?:the|an?) .+)",
        _position,
    ),
    (rf"{_THERE} (?P<subject>an? .+?) (?P<relation>{_any_of(_BY_BOXES)}) (?P<other>.+)", _position),
    (rf"{_THERE} (?P<subject>.+?)(?: visible| present)?", _present),
    (r"(?:is|are) (?P<subject>(?:an?|the|any) .+) (?:visible|present|shown)", _present),
    (
        rf"{_THE} (?P<value>{_COLOUR}(?: and {_COLOUR})?|made (?:out )?of [\w ]+)(?: in colou?r)?",
        _attribute,
    ),
    (rf"{_THE} (?P<verb>\w{{3,}}ing)(?: (?:\w+ )?(?P<other>(?:the|an?) .+))?", _action),
    (rf"{_THE} (?P<value>(?:very |not )?[\w-]+)", _attribute),
]
_COMPILED = [(re.compile(form, re.I), to_claim) for form, to_claim in _FORMS]
_BARE_THING = re.compile(r"(?P<subject>an? .+)", re.I)


def bare(question: str) -> str:
    """Without its question mark, and words such as "in the picture"."""
    return _IN_VIEW.sub("", " ".join(question.split()).rstrip("?？؟. "))


def read(question: str) -> Claim:
    """Whatever is in no known form is still a question that an MLLM can answer."""
    text = bare(question)
    for form, to_claim in _COMPILED:
        found = form.fullmatch(text)
        claim = to_claim(found) if found else None
        if claim:
            return claim
    # People also list things, with no question around them.
    thing = _BARE_THING.fullmatch(text) if "?" not in question else None
    return _present(thing) if thing else Claim("other")
