"""In-memory caches for small results that were costly to get."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, Generic, TypeVar

from PIL import Image

from .judge import as_judge
from .mllm import UnreadableError

T = TypeVar("T")


class LRUCache(Generic[T]):
    """A thread-safe cache that evicts the least recently used entry."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, Lock()
        self._items: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if key in self._items:
                self._items.move_to_end(key)
            return self._items.get(key)

    def put(self, key: Hashable, value: T) -> None:
        with self._lock:
            self._items[key] = value
            self._items.move_to_end(key)
            if len(self._items) > self._size:
                self._items.popitem(last=False)


def fingerprint(image: Image.Image) -> Hashable:
    """Returns a cache key for the image's size and pixels."""
    return image.size, hashlib.sha256(image.tobytes()).digest()


# Checklists and instructions that models wrote, at a few kilobytes each.
_written_texts: LRUCache[Any] = LRUCache(4096)


def write_cached(mllm: Any, request: Hashable, write: Callable[[], T]) -> T:
    """Returns the result of `write()`, cached by judge and request if the judge has an identity."""
    if not (judge := as_judge(mllm)).identity:
        return write()
    key = judge.identity, judge.sampling, request
    written: T | None = _written_texts.get(key)
    if written is None:
        written = write()
        _written_texts.put(key, written)
    return written


class _Unreadable(str):
    """An UnreadableError's message. The error itself would keep its frames and models alive."""


def try_cached(mllm: Any, request: Hashable, write: Callable[[], T]) -> T:
    """Returns the cached result of `write()`. An UnreadableError is cached too, and raised again.

    It is for text that a rule can write instead, so that a useless reply is not paid for twice.
    """

    def attempt() -> T | _Unreadable:
        try:
            return write()
        except UnreadableError as error:
            return _Unreadable(error)

    outcome = write_cached(mllm, ("tried", request), attempt)
    if isinstance(outcome, _Unreadable):
        raise UnreadableError(str(outcome))
    return outcome
