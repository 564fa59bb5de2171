"""The words of a prompt that say how to draw, around the words that say what."""

import re
from collections.abc import Sequence
from contextlib import suppress

from ...common.mllm import UnreadableError
from .phrases import CREDIT, from_phrases
from .prompt_text import triggers

# Up to a comma or a full stop, but whole brackets, tags and quotations.
_CLAUSE = re.compile(r'(?:\([^()]*\)|<[^<>]*>|"[^"]*"|\.(?=\d)|[^,;.\n，。；、])+')
_OF = re.compile(r"\s(?:of|showing|depicting)\s")


def _names_nothing(text: str) -> bool:
    with suppress(UnreadableError):  # It has no words at all.
        return not from_phrases(text).checks
    return True


def _lead_in(clause: str) -> str:
    """As in "a watercolour painting of "."""
    leads = [
        clause[: of.end()] for of in _OF.finditer(clause) if _names_nothing(clause[: of.start()])
    ]
    return max(leads, key=len, default="")


def setting_of(prompt: str, concepts: Sequence[str] = ()) -> tuple[str, str]:
    """The style, viewpoint and trigger words, as the text to put before and after a subject."""
    before, after, lead_in, has_subject = list[str](), list[str](), "", False
    for clause in filter(None, map(str.strip, _CLAUSE.findall(prompt))):
        is_concept = any(concept.casefold() in clause.casefold() for concept in concepts)
        if not is_concept and _names_nothing(clause):
            (after if has_subject else before).append(clause)
            continue
        lead_in, has_subject = lead_in if has_subject else _lead_in(clause), True
        after += [word for word in triggers(clause) if word not in lead_in]
        if credit := CREDIT.search(clause):
            after.append(credit[0].strip())
    if not has_subject:
        return "", ""
    return "".join(f"{clause}, " for clause in before) + lead_in, "".join(
        f", {clause}" for clause in after
    )
