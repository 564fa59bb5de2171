"""The miniature text encoder: one bag-of-words token for each phrase it knows."""

import re

import torch
from torch import Tensor

from .scenes import COLOURS, MAX_OBJECTS, SHAPES

VERBS = {
    "add": ("add", "put", "place", "insert", "draw", "include", "show"),
    "remove": ("remove", "delete", "erase", "take", "drop"),
    "change": ("change", "make", "turn", "paint", "recolour", "recolor", "replace", "swap"),
}
VOCABULARY = (*COLOURS, *SHAPES, "dot", "moon", *VERBS)
_MEANING = {word: word for word in VOCABULARY} | {
    synonym: verb for verb, synonyms in VERBS.items() for synonym in synonyms
}


def phrases(text: str) -> list[tuple[str, ...]]:
    """Known words in order, with each colour joined to the noun right after it."""
    found: list[tuple[str, ...]] = []
    previous = None
    for spelling in re.findall(r"[a-z]+", text.lower()):
        word = _MEANING.get(spelling.removesuffix("s"))
        if word in (*SHAPES, "dot") and previous in COLOURS:
            found[-1] = (*found[-1], str(word))
        elif word:
            found.append((word,))
        previous = word
    return found


def encode(text: str) -> Tensor:
    rows = [[float(word in phrase) for word in VOCABULARY] for phrase in phrases(text)]
    padding = [[0.0] * len(VOCABULARY)] * MAX_OBJECTS
    return torch.tensor((rows + padding)[:MAX_OBJECTS])
