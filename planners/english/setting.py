"""The words of a prompt that say how to draw, around the words that say what."""

import re
from collections.abc import Sequence

from .clauses import CREDIT, clauses_of
from .lexicon import CHINESE_STYLE
from .prompt_text import triggers, wanted_part, without_tags

# Up to a comma or a full stop, but whole brackets, tags and quotations.
_CLAUSE = re.compile(r'(?:\([^()]*\)|<[^<>]*>|"[^"]*"|\.(?=\d)|[^,;.\n，。；、])+')
_OF = re.compile(r"\s(?:of|showing|depicting)\s")
# "One of them black" is about the subject, though it names none.
_POINTS_BACK = re.compile(r"\b(?:them|they|he|she|each|both|the other|one is)\b", re.I)
_MEDIA = (
    r"(?:[\w-]+ )?\w+[ -](?:style|art|render)|watercolou?r|anime|cartoon|manga|cinematic|"
    r"photorealistic|isometric|cyberpunk|steampunk|claymation|lineart|low[ -]poly"
)
_LEADING_STYLE = re.compile(rf"(?:an? )?(?P<style>(?:{_MEDIA})(?: (?:{_MEDIA})){{0,2}}) ", re.I)


def _names_nothing(text: str) -> bool:
    """A word that we don't know may be a thing, so all of it must be known for style."""
    for clause, found in clauses_of(without_tags(text).replace("BREAK", "")):
        is_unread = not (found or clause.isascii() or any(word in clause for word in CHINESE_STYLE))
        if (
            is_unread
            or _POINTS_BACK.search(clause)
            or not all(own.words and own.is_style for own in found)
        ):
            return False
    return True


def _lead_in(clause: str) -> str:
    """As in "a watercolour painting of "."""
    leads = [
        clause[: of.end()] for of in _OF.finditer(clause) if _names_nothing(clause[: of.start()])
    ]
    return max(leads, key=len, default="")


def _leading_style(clause: str, concepts: Sequence[str]) -> list[str]:
    """As in "pixel art soup", unless a concept has those words itself."""
    styles = [found["style"]] if (found := _LEADING_STYLE.match(clause)) else []
    return [own for own in styles if not any(own.casefold() in c.casefold() for c in concepts)]


def setting_of(prompt: str, concepts: Sequence[str] = ()) -> tuple[str, str]:
    """The style, viewpoint and trigger words, as the text to put before and after a subject."""
    before: list[str] = []
    after: list[str] = []
    # None until a clause names a subject.
    lead_in: str | None = None
    for clause in filter(None, map(str.strip, _CLAUSE.findall(wanted_part(prompt)))):
        is_concept = any(concept.casefold() in clause.casefold() for concept in concepts)
        if not is_concept and _names_nothing(clause):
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
