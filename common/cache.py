"""In-memory caches for small results that were costly to get."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from threading import Lock
from typing import Any, Generic, TypeVar

from PIL import Image

Q = TypeVar("Q")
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

    def get_or_make(self, key: Hashable, make: Callable[[], T]) -> T:
        if (value := self.get(key)) is None:
            self.put(key, value := make())
        return value


def fingerprint(image: Image.Image) -> Hashable:
    """Returns a cache key for the image's size and pixels."""
    return image.size, hashlib.sha256(image.tobytes()).digest()


class Memory:
    """What models have said about their last few images, so that nothing is asked twice.

    A model's `identity` changes with anything that could change its results. Without one, nothing
    is remembered.
    """

    def __init__(self, images: int) -> None:
        self._results: LRUCache[dict[Any, Any]] = LRUCache(images)

    def recall(
        self,
        identity: str,
        image: Image.Image,
        queries: Iterable[Q],
        find: Callable[[list[Q]], Mapping[Q, T]],
    ) -> dict[Q, T]:
        """Returns all results for the image, after calling `find` for the queries that are new.

        `find` may add results, and a query that it leaves out is not put again.
        """
        key = identity and (identity, fingerprint(image))
        results = self._results.get(key) or {}
        if new := [query for query in dict.fromkeys(queries) if query not in results]:
            results = results | dict.fromkeys(new) | dict(find(new))
            if identity:
                self._results.put(key, results)
        return {query: result for query, result in results.items() if result is not None}
