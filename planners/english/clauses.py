"""Cuts a prompt into clauses, and leaves out those that the rules can't read."""

import re
from collections.abc import Iterable

from ...common import markup
from ...common.vocabulary import word_set
from . import grammar
from .idioms import simplify_idioms
from .lexicon import FOREIGN, GROUPS
from .mentions import Mention, mentions

_CLAUSE_END = re.compile(r"[,;:.!?\n，。；：、！—–]| - ")
# Phrases that credit an artist, or name a camera or a viewpoint.
CREDIT = re.compile(
    r"\b(?:in the style of|style of|(?:art|painted|drawn|directed|inspired) by|(?:shot|trending) on)\b.*"
    r"|^\s*(?:by|using)\b.*|\b(?:shot|taken|captured|filmed) (?:on|with) (?:an? )?(?-i:i?[A-Z])(?:(?! of ).)*"
    r"|\b(?:(?:seen|viewed|shot|photographed) from\b.*|from (?:above|below|behind|the side)\s*$)"
    r"|(?<!ed )\bby (?-i:[A-Z]).*",
    re.I,
)
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-ZÀ-ɏ]")
_ENGLISH_FUNCTION_WORDS = word_set("the an and of with on is are at by for from to")


def is_foreign(text: str) -> bool:
    """Returns whether the text has more foreign function words than English, and at least two."""
    lower_words = re.findall(r"[a-z]+", markup.QUOTATION.sub("", text).lower())
    english_count = len(_ENGLISH_FUNCTION_WORDS.intersection(lower_words))
    return len(FOREIGN.intersection(lower_words)) > max(english_count, 1)


def _merge_of_phrases(unmerged: Iterable[Mention]) -> list[Mention]:
    """Returns the mentions, with each that only leads up to "of" merged into the next.

    In "to the left of the dog" and "a flock of goats", the first noun is no thing.
    """
    merged: list[Mention] = []
    for mention in unmerged:
        previous = merged[-1] if merged and mention.link == ["of"] else None
        place = previous.text.lower().removesuffix(" side") if previous else ""
        if previous and place in {*grammar.SIDES, "front"}:
            mention.link = [*previous.link, *filter(None, [previous.determiner]), place, "of"]
            merged.pop()
        elif previous and previous.head == "depth":  # In "depth of field", the field is no thing.
            continue
        elif previous and previous.head in GROUPS:
            mention.link, mention.determiner = previous.link, "some"
            merged.pop()
        merged.append(mention)
    return merged


def clauses_of(text: str) -> Iterable[tuple[str, list[Mention]]]:
    """Yields each clause with its mentions. A clause in another script has none."""
    text = simplify_idioms(text)
    for clause in filter(None, map(str.strip, markup.split_outside_quotes(_CLAUSE_END, text))):
        uncredited = markup.sub_outside_quotes(CREDIT, lambda _: "", clause)
        is_readable = not _OTHER_SCRIPT.search(markup.QUOTATION.sub("", uncredited))
        yield clause, _merge_of_phrases(mentions(uncredited)) if is_readable else []
