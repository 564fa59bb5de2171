"""Finds the words of a prompt that say how to draw, around the words that say what to draw."""

import re
from collections.abc import Sequence
from functools import lru_cache

from .clauses import CREDIT, clauses_of
from .grammar import singular
from .lexicon import (
    CHINESE_STYLE,
    GARMENTS,
    MEDIA,
    PARTS,
    PEOPLE,
    PLACES,
    STYLE_ADJECTIVES,
    STYLE_NOUNS,
    THINGS,
)
from .mentions import Mention
from .prompt_text import triggers, wanted_part, without_tags

# A clause runs to a comma or a full stop, but never ends inside brackets, a tag or a quotation.
_CLAUSE = re.compile(r'(?:\([^()]*\)|<[^<>]*>|"[^"]*"|\.(?=\d)|[^,;.\n，。；、])+')
_OF = re.compile(r"\s(?:of|showing|depicting)\s")
# "One of them black" is about the subject, though it names none.
_POINTS_BACK = re.compile(
    r"\b(?:them|they|he|she|it|his|her|its|their|each|both|the other|one is)\b", re.I
)
_THINGS = (THINGS | PARTS) - STYLE_NOUNS
_STYLE_WORDS = STYLE_NOUNS | STYLE_ADJECTIVES
# Style that is named after a thing.
_IDIOM = re.compile(
    r"depth of field|(?:cowboy|body|head) shot|eye[ -]level|(?:bird|worm|fish)\W*s?\W*eye"
    r"|hand[ -](?:drawn|painted)|\b(?:oil|ink|rim|sun) \w+$",
    re.I,
)
_MAX_STYLE_WORDS = 12
_MEDIA = (
    r"(?:[\w-]+ )?\w+[ -](?:style|art|render)|watercolou?r|anime|cartoon|manga|cinematic|"
    r"photorealistic|isometric|cyberpunk|steampunk|claymation|lineart|low[ -]poly"
)
_LEADING_STYLE = re.compile(rf"(?:an? )?(?P<style>(?:{_MEDIA})(?: (?:{_MEDIA})){{0,2}}) ", re.I)


def is_only_style(text: str) -> bool:
    """Returns whether the text is all about style, and names no subject.

    A word that we don't know may be a thing, so every phrase must be known to be style.
    """
    for clause, mentions in clauses_of(without_tags(text).replace("BREAK", "")):
        words = re.findall(r"[a-z]+", CREDIT.sub("", clause).lower())
        if not clause.isascii() and not mentions and not any(w in clause for w in CHINESE_STYLE):
            return False
        is_unknown = words and not mentions and clause.isascii() and _STYLE_WORDS.isdisjoint(words)
        if is_unknown or len(words) > _MAX_STYLE_WORDS:
            return False
        names_a_thing = not _THINGS.isdisjoint(map(singular, words)) and not _IDIOM.search(clause)
        is_all_style = all(m.words and m.is_style for m in mentions)
        if names_a_thing or _POINTS_BACK.search(clause) or not is_all_style:
            return False
    return True


def _lead_in(clause: str) -> str:
    """Returns the style words that lead up to the subject, as "a watercolour painting of "."""
    leads = [
        clause[: match.end()]
        for match in _OF.finditer(clause)
        if is_only_style(clause[: match.start()])
    ]
    return max(leads, key=len, default="")


def _leading_style(clause: str, concepts: Sequence[str]) -> list[str]:
    """Returns the style that opens the clause, as in "pixel art soup", in a list of one.

    The list is empty if there is none, or if a concept has those words itself.
    """
    if not (match := _LEADING_STYLE.match(clause)):
        return []
    style = match["style"]
    return [] if any(style.casefold() in concept.casefold() for concept in concepts) else [style]


def style_affixes(prompt: str, concepts: Sequence[str] = ()) -> tuple[str, str]:
    """Returns the style, viewpoint and trigger words, as text for before and after a subject."""
    before: list[str] = []
    after: list[str] = []
    # None until a clause names a subject.
    lead_in: str | None = None
    for clause in filter(None, map(str.strip, _CLAUSE.findall(wanted_part(prompt)))):
        is_concept = any(concept.casefold() in clause.casefold() for concept in concepts)
        if not is_concept and is_only_style(clause):
            (before if lead_in is None else after).append(clause)
            continue
        if lead_in is None:
            lead_in = _lead_in(clause)
            before += [] if lead_in else _leading_style(clause, concepts)
        after += [word for word in triggers(clause) if word not in lead_in]
        if credit := CREDIT.search(clause):
            after.append(credit[0].strip())
    if lead_in is None:
        return "", ""
    return ", ".join([*before, lead_in]), ", ".join(["", *after])


@lru_cache(64)
def scenery(prompt: str, erased: str) -> tuple[str, ...]:
    """Returns the prompt's phrases for place and medium, which suit a part with no subject in it.

    Tags such as "smile", and trigger words, would invite the subject back.
    """
    phrases = []
    for clause, mentions in clauses_of(without_tags(prompt)):
        is_medium = not MEDIA.isdisjoint(re.findall(r"[a-z]+", clause.lower()))
        is_all_style = all(m.is_style or m.head in MEDIA for m in mentions if m.words)
        if is_medium and mentions and is_all_style:
            phrases.append(clause)
        else:
            phrases += [m.text for m in mentions if _is_place(m) or _is_medium(m)]
        phrases += _leading_style(clause, ())
    unwanted = {*erased.lower().split()[-1:], "portrait", "selfie"}
    kept = (
        p for p in phrases if unwanted.isdisjoint(map(singular, re.findall(r"[\w'’]+", p.lower())))
    )
    return tuple(dict.fromkeys(kept))


def _is_medium(mention: Mention) -> bool:
    return mention.head in MEDIA and mention.determiner != "no"


def _is_place(mention: Mention) -> bool:
    if mention.determiner == "no" or mention.head in PEOPLE | PARTS | GARMENTS or not mention.words:
        return False
    link = mention.link[-1] if mention.link else ""
    return (link in ("in", "inside", "at", "on") and mention.head != "viewer") or (
        mention.head in PLACES and link != "without"
    )
