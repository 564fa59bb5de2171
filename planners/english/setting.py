"""Finds the words of a prompt that say how to draw, around the words that say what to draw."""

import re
from collections.abc import Sequence

from .clauses import CREDIT, clauses_of
from .lexicon import CHINESE_STYLE
from .prompt_text import triggers, wanted_part, without_tags

# A clause runs to a comma or a full stop, but never ends inside brackets, a tag or a quotation.
_CLAUSE = re.compile(r'(?:\([^()]*\)|<[^<>]*>|"[^"]*"|\.(?=\d)|[^,;.\n，。；、])+')
_OF = re.compile(r"\s(?:of|showing|depicting)\s")
# "One of them black" is about the subject, though it names none.
_POINTS_BACK = re.compile(r"\b(?:them|they|he|she|each|both|the other|one is)\b", re.I)
_MEDIA = (
    r"(?:[\w-]+ )?\w+[ -](?:style|art|render)|watercolou?r|anime|cartoon|manga|cinematic|"
    r"photorealistic|isometric|cyberpunk|steampunk|claymation|lineart|low[ -]poly"
)
_LEADING_STYLE = re.compile(rf"(?:an? )?(?P<style>(?:{_MEDIA})(?: (?:{_MEDIA})){{0,2}}) ", re.I)


def _is_only_style(text: str) -> bool:
    """Returns whether the text is all about style, and names no subject.

    A word that we don't know may be a thing, so every phrase must be known to be style.
    """
    for clause, mentions in clauses_of(without_tags(text).replace("BREAK", "")):
        is_unread = not (
            mentions or clause.isascii() or any(word in clause for word in CHINESE_STYLE)
        )
        if (
            is_unread
            or _POINTS_BACK.search(clause)
            or not all(mention.words and mention.is_style for mention in mentions)
        ):
            return False
    return True


def _lead_in(clause: str) -> str:
    """Returns the style words that lead up to the subject, as "a watercolour painting of "."""
    leads = [
        clause[: match.end()]
        for match in _OF.finditer(clause)
        if _is_only_style(clause[: match.start()])
    ]
    return max(leads, key=len, default="")


def _leading_style(clause: str, concepts: Sequence[str]) -> list[str]:
    """Returns the style that opens the clause, as in "pixel art soup", in a list of one.

    The list is empty if there is none, or if a concept has those words itself.
    """
    styles = [match["style"]] if (match := _LEADING_STYLE.match(clause)) else []
    return [
        style
        for style in styles
        if not any(style.casefold() in concept.casefold() for concept in concepts)
    ]


def style_affixes(prompt: str, concepts: Sequence[str] = ()) -> tuple[str, str]:
    """Returns the style, viewpoint and trigger words, as text for before and after a subject."""
    before: list[str] = []
    after: list[str] = []
    # None until a clause names a subject.
    lead_in: str | None = None
    for clause in filter(None, map(str.strip, _CLAUSE.findall(wanted_part(prompt)))):
        is_concept = any(concept.casefold() in clause.casefold() for concept in concepts)
        if not is_concept and _is_only_style(clause):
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
