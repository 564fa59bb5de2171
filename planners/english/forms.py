"""Parses a typed English question into a claim, by the forms in which checks are usually asked."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from ...common.mllm import NUMBER_WORDS
from ...common.vocabulary import COLOURS, SHADES, word_set
from ..checks.claims import ANY_COUNT, MAX_COUNT, Claim
from ..checks.nouns import ANONYMOUS_LABELS, ORDINALS, Noun
from . import grammar


def _any_of(options: Iterable[str]) -> str:
    """Returns a pattern that matches any of the options, trying the longest first."""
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
# A definite noun phrase: "the cup", "both cups", "another cup".
_DEFINITE = rf"(?:(?:all (?:of )?)?(?:the|both|every|each)|{_any_of(ANONYMOUS_LABELS)}) .+?"
# The opening of "Is the cup red?".
_IS_THE = rf"(?:is|are) (?P<subject>{_DEFINITE}(?<!traffic)(?<!street))"
_HAS = rf"do(?:es)? (?!{_PICTURE} )(?P<owner>{_DEFINITE}) (?:have|hold|wear|carry|contain)"
_THE_TEXT = r"(?:(?:the|a|any) )?(?:(?:text|words?|letters|lettering|phrase|name|number|title|caption|writing) )"
_SAYS = r"(?:says?|saying|reads?|reading|spells?|spelling|displays?|displaying|labell?ed)(?: out| exactly)?:?"
_WRITTEN = (
    r"(?: (?:clearly |correctly )?(?:written|printed|painted|shown|visible|legible|displayed"
    r"|present|spel(?:led|t)|appear)(?: correctly)?)"
)
_QUOTED = r"""["“'‘「](?P<text>.+)["”'’」]"""
_COLOUR = rf"(?:(?:{_any_of(SHADES)}) )?(?:{_any_of(COLOURS)})"
# The spellings of the relations that bounding boxes alone can settle.
_BOX_RELATIONS = [
    spelling
    for spelling, relation in grammar.RELATIONS.items()
    if relation.startswith(("to the", "above", "below"))
]
_NOT_THINGS = word_set("image picture photo scene style lighting mood atmosphere")


_POSSESSIVE = re.compile(
    r"(?P<owner>.+)['’]s (?P<thing>.+)|(?P<part>.+?) of (?P<whole>the .+)", re.I
)
_WHICH = re.compile(
    rf"(?P<before>{_any_of(ANONYMOUS_LABELS)}|the (?:{_any_of([*ORDINALS, 'left', 'right', 'middle'])})) (?P<thing>.+)"
    rf"|the (?P<placed>.+?) (?:on|at|in|to) the (?P<side>{_any_of(grammar.SIDES)})(?: side)?",
    re.I,
)


def _parse_noun(text: str) -> Noun:
    """Returns the noun that a phrase names, with its owner and which one it is."""
    text = re.sub(r"^(?:all (?:of )?the|both|every|each) (?=\S)", "the ", text.strip(), flags=re.I)
    if text.lower().startswith(("the ", *ANONYMOUS_LABELS)) and (
        match := _POSSESSIVE.fullmatch(text)
    ):
        owner = _parse_noun(match["owner"] or match["whole"])
        return replace(_parse_noun(match["thing"] or match["part"]), owner=owner)
    if match := _WHICH.fullmatch(text):
        which = (match["before"] or match["side"]).lower().removeprefix("the ")
        thing = grammar.noun(match["thing"] or match["placed"])
        return replace(thing, which=grammar.SIDES.get(which, which))
    return grammar.noun(re.sub(r"^(?:an?|the|any|some) (?=\S)", "", text, flags=re.I))


def _subject(match: re.Match[str]) -> Noun:
    """Returns the noun in the match's "subject" group, with any owner that was matched."""
    owner = match.groupdict().get("owner")
    noun = _parse_noun(match["subject"])
    return replace(noun, owner=_parse_noun(owner)) if owner else noun


def _text_claim(match: re.Match[str]) -> Claim:
    bearer = _parse_noun(subject) if (subject := match.groupdict().get("subject")) else None
    is_thing = bearer and bearer.name not in _NOT_THINGS | {"text", "word", "writing", "lettering"}
    return Claim("text", bearer if is_thing else None, match["text"])


def _absent_claim(match: re.Match[str]) -> Claim:
    return Claim("absent", _parse_noun(match["subject"]))


def _count_claim(match: re.Match[str]) -> Claim | None:
    """Returns a count claim, "absent" for a count of zero, or "other" if it can't be counted."""
    word = match["number"].lower()
    number = {"a single": 1, "a dozen": 12}.get(word, grammar.number(word))
    if number is None or number > MAX_COUNT:
        return Claim("other", _subject(match))
    bounds = {
        ("at least", "no fewer than", "no less than", "or more", "+"): ANY_COUNT[number:],
        ("more than",): ANY_COUNT[number + 1 :],
        ("at most", "up to", "no more than", "or fewer", "or less"): range(number + 1),
        ("fewer than", "less than"): range(number),
    }
    bound = (match["open"] or match["bound"] or "").strip().lower()
    counts = next(
        (allowed for words, allowed in bounds.items() if bound in words), range(number, number + 1)
    )
    if counts == range(1):
        return Claim("absent", _subject(match))
    subject = _subject(match)
    # In "a 7 year old boy" the number is of nothing that can be counted.
    counts_the_subject = number == 1 or subject.is_plural or subject.one == subject.many
    can_pass_and_fail = 0 < len(counts) < len(ANY_COUNT)
    if can_pass_and_fail and counts_the_subject:
        return Claim("count", subject, counts=counts)
    return Claim("other")


def _present_claim(match: re.Match[str]) -> Claim:
    phrase = re.sub(r"^any ", "", match["subject"], flags=re.I)
    return Claim("present", _subject(match), phrase)


def _garment_claim(match: re.Match[str]) -> Claim | None:
    """Returns the claim on a garment's colour, as in "Is the man wearing a red hat?"."""
    subject = _subject(match)
    return Claim("attribute", subject, match["value"]) if subject.is_plain else None


def _position_claim(match: re.Match[str]) -> Claim | None:
    subject = _parse_noun(match["subject"])
    relation = grammar.RELATIONS[match["relation"].lower()]
    is_action = subject.text.lower().endswith("ing") and " " in subject.text
    is_side = any(word in grammar.SIDES for word in match["other"].lower().split()[1:2])
    if is_action or is_side or not subject.is_plain:
        return None
    return Claim("position", subject, relation, other=_parse_noun(match["other"]))


def _side_claim(match: re.Match[str]) -> Claim:
    return Claim("position", _parse_noun(match["subject"]), grammar.SIDES[match["side"].lower()])


def _action_claim(match: re.Match[str]) -> Claim | None:
    if match["verb"].lower() in grammar.PATTERNS:
        return None
    other = _parse_noun(match["other"]) if match["other"] else None
    return Claim("other", _parse_noun(match["subject"]), other=other)


def _attribute_claim(match: re.Match[str]) -> Claim | None:
    subject = _parse_noun(match["subject"])
    is_thing = subject.is_plain and grammar.head(subject.text) not in _NOT_THINGS
    return Claim("attribute", subject, match["value"]) if is_thing else None


_POSED = r"(?: (?:sitting|standing|lying|resting|placed|positioned|located|parked))?"
# Each pattern, with the function that makes a claim of its match. The first claim wins, and a
# function returns None to let the later patterns try.
_FORMS: list[tuple[str, Callable[[re.Match[str]], Claim | None]]] = [
    (
        rf"do(?:es)? (?:the (?:text|words?|writing) on )?(?P<subject>{_DEFINITE}) (?:{_SAYS}|show|have) {_THE_TEXT}?{_QUOTED}(?: on it)?",
        _text_claim,
    ),
    (
        rf"(?:{_THERE}|is|are|does) {_THE_TEXT}?{_QUOTED}{_WRITTEN}?(?: (?:on|in|across) (?P<subject>.+))?",
        _text_claim,
    ),
    (
        rf"(?:{_THERE}|is|are) (?P<subject>.+?) (?:(?:that|which) )?(?:{_SAYS} {_THE_TEXT}?|with {_THE_TEXT}){_QUOTED}(?: on it)?",
        _text_claim,
    ),
    (rf"is the (?:text|word|writing) on (?P<subject>.+?) {_QUOTED}", _text_claim),
    (rf"how many (?P<subject>.+?)(?: (?:are|is)\b[^?]*)?\? ?{_AMOUNT}", _count_claim),
    (
        rf"(?:is the number of) (?P<subject>.+?)(?: in {_PICTURE})? (?:equal to )?{_AMOUNT}",
        _count_claim,
    ),
    (rf"{_HAS} {_AMOUNT} (?!of )(?P<subject>.+)", _count_claim),
    (rf"(?:{_THERE} )?{_AMOUNT} (?!of )(?P<subject>.+?)(?: visible| present)?", _count_claim),
    (
        rf"(?:is|are) (?P<owner>{_DEFINITE}) (?:wearing|in) (?:an? )?(?P<value>{_COLOUR}) (?P<subject>.+)",
        _garment_claim,
    ),
    (
        rf"do(?:es)? (?!{_PICTURE} )(?P<owner>{_DEFINITE}) have (?P<subject>an? .+|\w+s)",
        _present_claim,
    ),
    (rf"(?:{_THERE} )?no (?P<subject>.+?)(?: visible| present)?", _absent_claim),
    (r"(?:is|are) the .+? (?:free (?:of|from)|without) (?P<subject>.+)", _absent_claim),
    (rf"{_IS_THE} (?:absent|missing|gone)(?: from {_PICTURE})?", _absent_claim),
    (
        rf"{_IS_THE}{_POSED} (?:on|at|in|to) the (?P<side>{_any_of(grammar.SIDES)})(?: side| half)?",
        _side_claim,
    ),
    (
        rf"{_IS_THE}{_POSED} (?P<relation>{_any_of(grammar.RELATIONS)}) (?P<other>(?:the|an?) .+)",
        _position_claim,
    ),
    (
        rf"{_THERE} (?P<subject>an? .+?) (?P<relation>{_any_of(_BOX_RELATIONS)}) (?P<other>.+)",
        _position_claim,
    ),
    (rf"{_THERE} (?P<subject>.+?)(?: visible| present)?", _present_claim),
    (r"(?:is|are) (?P<subject>(?:an?|the|any) .+) (?:visible|present|shown)", _present_claim),
    (
        rf"{_IS_THE} (?P<value>{_COLOUR}(?: and {_COLOUR})?|made (?:out )?of [\w ]+)(?: in colou?r)?",
        _attribute_claim,
    ),
    (rf"{_IS_THE} (?P<verb>\w{{3,}}ing)(?: (?:\w+ )?(?P<other>(?:the|an?) .+))?", _action_claim),
    (rf"{_IS_THE} (?P<value>(?:very |not )?[\w-]+)", _attribute_claim),
]
_COMPILED = [(re.compile(form, re.I), to_claim) for form, to_claim in _FORMS]
_BARE_THING = re.compile(r"(?P<subject>an? .+)", re.I)


def strip_question(question: str) -> str:
    """Returns the question without its question mark, or an ending such as "in the picture"."""
    return _IN_VIEW.sub("", " ".join(question.split()).rstrip("?？؟. "))


def read(question: str) -> Claim:
    """Returns the claim that a question makes, which is of kind "other" if it fits no form.

    Such a question is still one that an MLLM can answer.
    """
    text = strip_question(question)
    for form, to_claim in _COMPILED:
        match = form.fullmatch(text)
        claim = to_claim(match) if match else None
        if claim:
            return claim
    # People also list things, with no question around them.
    thing = _BARE_THING.fullmatch(text) if "?" not in question else None
    return _present_claim(thing) if thing else Claim("other")
