"""Compares what is written in a picture with what should be, letter for letter."""

import re
import unicodedata
from itertools import accumulate

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
# Accents, and the vowel signs of the scripts of India and South-East Asia.
_MARKS = r"\u0300-\u036f\u0900-\u0eff"
_WORD = re.compile(
    rf"[{_UNSPACED}]|\d+(?:[.,:]\d+)*|(?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+|[$€£¥₹%&@#+]"
)
# Capitals lose these differences in Turkish and Greek.
_AS_IN_CAPITALS = str.maketrans("ıάέήίόύώ", "iαεηιουω", "\u0307'’")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


def _words(text: str) -> list[str]:
    """Case, spacing and punctuation are a designer's to choose, and a reader's to get wrong."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_AS_IN_CAPITALS)
    return _WORD.findall(_THOUSANDS.sub("", plain)) or plain.split()


def holds_letters(read: str, wanted: str, times: int = 1) -> bool:
    """That many times in a row, from the start of a word to the end of one."""
    words, sought = _words(read), "".join(_words(wanted)) * times
    letters, edges = "".join(words), set(accumulate(map(len, words), initial=0))
    return any(letters.startswith(sought, at) and at + len(sought) in edges for at in edges)


def reads_right(read: str, wanted: str, may_repeat: bool = False) -> bool:
    return holds_letters(read, wanted) and (may_repeat or not holds_letters(read, wanted, times=2))
