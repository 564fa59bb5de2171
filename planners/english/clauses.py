"""Cuts a prompt into clauses, and leaves out those that the rules can't read."""

import re
from collections.abc import Iterable

from ...common import markup
from . import grammar
from .idioms import plainly
from .lexicon import FOREIGN, GROUPS
from .mentions import Mention, mentions

_CLAUSE_END = re.compile(r"[,;:.!?\n，。；：、！—–]| - ")
# Whose work it is to look like, what it was taken with, and where it is seen from.
CREDIT = re.compile(
    r"\b(?:in the style of|style of|(?:art|painted|drawn|directed|inspired) by|(?:shot|trending) on)\b.*"
    r"|^\s*(?:by|using)\b.*|\b(?:shot|taken|captured|filmed) (?:on|with) (?:an? )?(?-i:i?[A-Z])(?:(?! of ).)*"
    r"|\b(?:(?:seen|viewed|shot|photographed) from\b.*|from (?:above|below|behind|the side)\s*$)"
    r"|\bby (?-i:[A-Z]).*",
    re.I,
)
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-ZÀ-ɏ]")
_ENGLISH = grammar.words("the an and of with on is are at by for from to")


def is_foreign(text: str) -> bool:
    small = re.findall(r"[a-z]+", markup.QUOTATION.sub("", text).lower())
    return len(FOREIGN.intersection(small)) > max(len(_ENGLISH.intersection(small)), 1)


def _joined(found: Iterable[Mention]) -> list[Mention]:
    """In "to the left of the dog" and "a flock of goats", the first noun is no thing."""
    joined: list[Mention] = []
    for mention in found:
        before = joined[-1] if joined and mention.link == ["of"] else None
        place = before.text.lower().removesuffix(" side") if before else ""
        if before and place in {*grammar.SIDES, "front"}:
            mention.link = [*before.link, *filter(None, [before.determiner]), place, "of"]
            joined.pop()
        elif before and before.head == "depth":  # Of field.
            continue
        elif before and before.head in GROUPS:
            mention.link, mention.determiner = before.link, "some"
            joined.pop()
        joined.append(mention)
    return joined


def clauses_of(text: str) -> Iterable[tuple[str, list[Mention]]]:
    """Each with its mentions, which are none if it is in another script."""
    text = plainly(text)
    for part in filter(None, map(str.strip, markup.split_outside_quotes(_CLAUSE_END, text))):
        own = markup.sub_outside_quotes(CREDIT, lambda _: "", part)
        is_readable = not _OTHER_SCRIPT.search(markup.QUOTATION.sub("", own))
        yield part, _joined(mentions(own)) if is_readable else []
