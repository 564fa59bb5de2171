"""Compares what is written in a picture with what should be, letter for letter."""

import re
import unicodedata

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|\d+(?:[.,:]\d+)*|[^\W\d_{_UNSPACED}]+|[$€£¥₹%&@#+]")


def _words(text: str) -> list[str]:
    """Case, spacing and punctuation are a designer's to choose, and a reader's to get wrong."""
    plain = re.sub("['’]", "", unicodedata.normalize("NFKC", text).casefold())
    return _WORD.findall(plain) or plain.split()


def holds_letters(read: str, wanted: str, times: int = 1) -> bool:
    """As whole words, that many times in a row."""
    found, sought = _words(read), _words(wanted) * times
    return any(found[start : start + len(sought)] == sought for start in range(len(found)))


def reads_right(read: str, wanted: str, may_repeat: bool = False) -> bool:
    return holds_letters(read, wanted) and (may_repeat or not holds_letters(read, wanted, times=2))
