"""Compares what is written in a picture with what should be, letter for letter."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import accumulate

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
# Accents, and the vowel signs of the scripts of India and South-East Asia.
_MARKS = r"\u0300-\u036f\u0900-\u0eff"
_WORD = re.compile(
    rf"[{_UNSPACED}]|\d+(?:[.,:]\d+)*|(?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+|[$€£¥₹%&@#+]"
)
# Capitals lose these differences in Turkish and Greek.
_FOLD_AS_CAPITALS = str.maketrans("ıάέήίόύώ", "iαεηιουω", "\u0307'’")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}\b)")


def _normalised_words(text: str) -> list[str]:
    """Returns the text's words, without differences of case, spacing or punctuation.

    Those are a designer's to choose, and a reader's to get wrong.
    """
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_FOLD_AS_CAPITALS)
    return _WORD.findall(_THOUSANDS_COMMA.sub("", plain)) or plain.split()


def contains_letters(read: str, wanted: str, times: int = 1) -> bool:
    """Returns whether `read` contains the letters of `wanted`, `times` times in a row.

    The match must run from the start of a word to the end of one.
    """
    words = _normalised_words(read)
    letters = "".join(words)
    sought = "".join(_normalised_words(wanted)) * times
    edges = set(accumulate(map(len, words), initial=0))
    return any(
        letters.startswith(sought, start) and start + len(sought) in edges for start in edges
    )


def lettering_matches(read: str, wanted: str, may_repeat: bool = False) -> bool:
    """Returns whether `read` contains `wanted`, and not twice in a row unless `may_repeat`."""
    return contains_letters(read, wanted) and (
        may_repeat or not contains_letters(read, wanted, times=2)
    )


def has_other_words(read: str, wanted: Iterable[str]) -> bool:
    """Returns whether `read` has any letters beyond those of the wanted texts."""
    rest = "".join(_normalised_words(read))
    for text in sorted(wanted, key=len, reverse=True):
        rest = rest.replace("".join(_normalised_words(text)), "")
    return any(map(str.isalnum, rest))
