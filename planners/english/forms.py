"""The English forms in which the usual kinds of check are asked."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from ...common.mllm import NUMBER_WORDS
from ..checks.claims import ANY_COUNT, MAX_COUNT, Claim
from ..checks.nouns import ORDINALS, TWINS, Noun
from . import grammar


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
_BOUND = r"(?:(?P<bound>exactly|only|just|precisely|at least|at most|up to|(?:no )?(?:more|fewer|less) than) )?"
_AMOUNT = rf"{_BOUND}{_NUMBER}(?P<open>\+| or (?:more|fewer|less))?"
_ONE = rf"(?:(?:all (?:of )?)?(?:the|both|every|each)|{_any_of(TWINS)}) .+?"
_THE = rf"(?:is|are) (?P<subject>{_ONE}(?<!traffic)(?<!street))"
_HAS = rf"do(?:es)? (?!{_PICTURE} )(?P<owner>{_ONE}) (?:have|hold|wear|carry|contain)"
_WORDS = r"(?:(?:the|a|any) )?(?:(?:text|words?|letters|lettering|phrase|name|number|title|caption|writing) )"
_SAYS = r"(?:says?|saying|reads?|reading|spells?|spelling|displays?|displaying|labell?ed)(?: out| exactly)?:?"
_WRITTEN = (
    r"(?: (?:clearly |correctly )?(?:written|printed|painted|shown|visible|legible|displayed"
    r"|present|spel(?:led|t)|appear)(?: correctly)?)"
)
_QUOTED = r"""["“'‘「](?P<text>.+)["”'’」]"""
_COLOUR = rf"(?:(?:{_any_of(grammar.SHADES)}) )?(?:{_any_of(grammar.COLOURS)})"
_BY_BOXES = [s for s, r in grammar.RELATIONS.items() if r.startswith(("to the", "above", "below"))]
_NOT_THINGS = grammar.words("image picture photo scene style lighting mood atmosphere")


_POSSESSIVE = re.compile(
    r"(?P<owner>.+)['’]s (?P<thing>.+)|(?P<part>.+?) of (?P<whole>the .+)", re.I
)
_WHICH = re.compile(
    rf"(?P<before>{_any_of(TWINS)}|the (?:{_any_of([*ORDINALS, 'left', 'right', 'middle'])})) (?P<thing>.+)"
    rf"|the (?P<placed>.+?) (?:on|at|in|to) the (?P<side>{_any_of(grammar.SIDES)})(?: side)?",
    re.I,
)


def _noun(text: str) -> Noun:
    """With its owner, and which one it is."""
    text = re.sub(r"^(?:all (?:of )?the|both|every|each) (?=\S)", "the ", text.strip(), flags=re.I)
    if text.lower().startswith(("the ", *TWINS)) and (found := _POSSESSIVE.fullmatch(text)):
        owner = _noun(found["owner"] or found["whole"])
        return replace(_noun(found["thing"] or found["part"]), owner=owner)
    if found := _WHICH.fullmatch(text):
        which = (found["before"] or found["side"]).lower().removeprefix("the ")
        thing = grammar.noun(found["thing"] or found["placed"])
        return replace(thing, which=grammar.SIDES.get(which, which))
    return grammar.noun(re.sub(r"^(?:an?|the|any|some) (?=\S)", "", text, flags=re.I))


def _subject(found: re.Match[str]) -> Noun:
    owner = found.groupdict().get("owner")
    noun = _noun(found["subject"])
    return replace(noun, owner=_noun(owner)) if owner else noun


def _text(found: re.Match[str]) -> Claim:
    bearer = _noun(named) if (named := found.groupdict().get("subject")) else None
    is_thing = bearer and bearer.name not in _NOT_THINGS | {"text", "word", "writing", "lettering"}
    return Claim("text", bearer if is_thing else None, found["text"])


def _absent(found: re.Match[str]) -> Claim:
    return Claim("absent", _noun(found["subject"]))


def _count(found: re.Match[str]) -> Claim | None:
    word = found["number"].lower()
    named = {"a single": 1, "a dozen": 12}.get(word, grammar.number(word))
    if named is None or named > MAX_COUNT:
        return Claim("other", _subject(found))
    bounds = {
        ("at least", "no fewer than", "no less than", "or more", "+"): ANY_COUNT[named:],
        ("more than",): ANY_COUNT[named + 1 :],
        ("at most", "up to", "no more than", "or fewer", "or less"): range(named + 1),
        ("fewer than", "less than"): range(named),
    }
    said = (found["open"] or found["bound"] or "").strip().lower()
    counts = next((own for words, own in bounds.items() if said in words), range(named, named + 1))
    if counts == range(1):
        return Claim("absent", _subject(found))
    subject = _subject(found)
    # In "a 7 year old boy" the number is of nothing that can be counted.
    is_of_it = named == 1 or subject.is_plural or subject.one == subject.many
    is_telling = 0 < len(counts) < len(ANY_COUNT)
    return Claim("count", subject, counts=counts) if is_telling and is_of_it else Claim("other")


def _present(found: re.Match[str]) -> Claim:
    asked = re.sub(r"^any ", "", found["subject"], flags=re.I)
    return Claim("present", _subject(found), asked)


def _worn(found: re.Match[str]) -> Claim | None:
    subject = _subject(found)
    return Claim("attribute", subject, found["value"]) if subject.is_plain else None


def _position(found: re.Match[str]) -> Claim | None:
    subject, relation = _noun(found["subject"]), grammar.RELATIONS[found["relation"].lower()]
    is_action = subject.text.lower().endswith("ing") and " " in subject.text
    if is_action or not subject.is_plain or found["other"].lower().split()[1] in grammar.SIDES:
        return None
    return Claim("position", subject, relation, other=_noun(found["other"]))


def _side(found: re.Match[str]) -> Claim:
    return Claim("position", _noun(found["subject"]), grammar.SIDES[found["side"].lower()])


def _action(found: re.Match[str]) -> Claim | None:
    if found["verb"].lower() in grammar.PATTERNS:
        return None
    return Claim(
        "other", _noun(found["subject"]), other=_noun(found["other"]) if found["other"] else None
    )


def _attribute(found: re.Match[str]) -> Claim | None:
    subject = _noun(found["subject"])
    is_thing = subject.is_plain and grammar.head(subject.text) not in _NOT_THINGS
    return Claim("attribute", subject, found["value"]) if is_thing else None


_POSED = r"(?: (?:sitting|standing|lying|resting|placed|positioned|located|parked))?"
# The first that fits wins.
_FORMS: list[tuple[str, Callable[[re.Match[str]], Claim | None]]] = [
    (
        rf"do(?:es)? (?:the (?:text|words?|writing) on )?(?P<subject>{_ONE}) (?:{_SAYS}|show|have) {_WORDS}?{_QUOTED}(?: on it)?",
        _text,
    ),
    (
        rf"(?:{_THERE}|is|are|does) {_WORDS}?{_QUOTED}{_WRITTEN}?(?: (?:on|in|across) (?P<subject>.+))?",
        _text,
    ),
    (
        rf"(?:{_THERE}|is|are) (?P<subject>.+?) (?:(?:that|which) )?(?:{_SAYS} {_WORDS}?|with {_WORDS}){_QUOTED}(?: on it)?",
        _text,
    ),
    (rf"is the (?:text|word|writing) on (?P<subject>.+?) {_QUOTED}", _text),
    (rf"how many (?P<subject>.+?)(?: (?:are|is)\b[^?]*)?\? ?{_AMOUNT}", _count),
    (rf"(?:is the number of) (?P<subject>.+?)(?: in {_PICTURE})? (?:equal to )?{_AMOUNT}", _count),
    (rf"{_HAS} {_AMOUNT} (?!of )(?P<subject>.+)", _count),
    (rf"(?:{_THERE} )?{_AMOUNT} (?!of )(?P<subject>.+?)(?: visible| present)?", _count),
    (
        rf"(?:is|are) (?P<owner>{_ONE}) (?:wearing|in) (?:an? )?(?P<value>{_COLOUR}) (?P<subject>.+)",
        _worn,
    ),
    (rf"do(?:es)? (?!{_PICTURE} )(?P<owner>{_ONE}) have (?P<subject>an? .+|\w+s)", _present),
    (rf"(?:{_THERE} )?no (?P<subject>.+?)(?: visible| present)?", _absent),
    (r"(?:is|are) the .+? (?:free (?:of|from)|without) (?P<subject>.+)", _absent),
    (rf"{_THE} (?:absent|missing|gone)(?: from {_PICTURE})?", _absent),
    (
        rf"{_THE}{_POSED} (?:on|at|in|to) the (?P<side>{_any_of(grammar.SIDES)})(?: side| half)?",
        _side,
    ),
    (
        rf"{_THE}{_POSED} (?P<relation>{_any_of(grammar.RELATIONS)}) (?P<other>(?:the|an?) .+)",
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
