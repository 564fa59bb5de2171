"""A cache of an editor's encoded texts.

Loading the text encoder back onto the GPU costs more than running it, so texts that are likely to
be needed are encoded ahead of time.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from ..common.cache import LRUCache

T = TypeVar("T")
# Each takes up to 16 MB.
_MAX_CACHED_TEXTS = 64


def encode(clip: Any, text: str) -> list[list[Any]]:
    return list(clip.encode_from_tokens_scheduled(clip.tokenize(text)))


class ConditioningCache(Generic[T]):
    def __init__(self, clip: Any, encode: Callable[[str], T]) -> None:
        self._clip, self._encode = clip, encode
        self._cache: LRUCache[T] = LRUCache(_MAX_CACHED_TEXTS)
        # The texts that may be asked for next, the likeliest first.
        self.upcoming: Sequence[str] = ()

    def _is_offloaded(self) -> bool:
        patcher = getattr(self._clip, "patcher", None)
        if patcher is None or patcher.load_device == patcher.offload_device:
            return False
        return bool(patcher.loaded_size() < patcher.model_size())

    def get_or_encode(self, text: str) -> T:
        """Returns the encoded text. A miss that loads the encoder also encodes `upcoming` texts."""
        if (cached := self._cache.get(text)) is not None:
            return cached
        # An encoder that stays on the GPU, or on the CPU, gains nothing by working ahead.
        to_prefetch = self.upcoming[: _MAX_CACHED_TEXTS // 2] if self._is_offloaded() else ()
        conditioning = self._encode(text)
        self._cache.put(text, conditioning)
        for upcoming_text in to_prefetch:
            if self._cache.get(upcoming_text) is None:
                self._cache.put(upcoming_text, self._encode(upcoming_text))
        return conditioning
