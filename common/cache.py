"""Small things that were costly to get, kept while there is room."""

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
    """Forgets what was used longest ago. Any thread may use it."""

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
    return image.size, hashlib.sha256(image.tobytes()).digest()


# Checklists and instructions that models wrote, at a few kilobytes each.
_writings: LRUCache[Any] = LRUCache(4096)


def written_once(mllm: Any, request: Hashable, write: Callable[[], T]) -> T:
    if not (judge := as_judge(mllm)).identity:
        return write()
    key = judge.identity, judge.sampling, request
    written: T | None = _writings.get(key)
    if written is None:
        written = write()
        _writings.put(key, written)
    return written


class _Unreadable(str):
    """Why a reply was no use. The error itself would keep its frames, and their models, alive."""


def tried_once(mllm: Any, request: Hashable, write: Callable[[], T]) -> T:
    """For writing that a rule can stand in for: a reply that was no use is not paid for again."""

    def attempt() -> T | _Unreadable:
        try:
            return write()
        except UnreadableError as error:
            return _Unreadable(error)

    outcome = written_once(mllm, ("tried", request), attempt)
    if isinstance(outcome, _Unreadable):
        raise UnreadableError(str(outcome))
    return outcome
