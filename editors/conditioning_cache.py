"""An editor's encoded texts. Bringing the text encoder back to the card costs more than using it."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from ..common.cache import LRUCache

T = TypeVar("T")
# At up to 16 MB each.
_MOST_KEPT = 64


def encode(clip: Any, text: str) -> list[list[Any]]:
    return list(clip.encode_from_tokens_scheduled(clip.tokenize(text)))


class ConditioningCache(Generic[T]):
    def __init__(self, clip: Any, encode: Callable[[str], T]) -> None:
        self._clip, self._encode = clip, encode
        self._kept: LRUCache[T] = LRUCache(_MOST_KEPT)
        # What may be asked for next, the likeliest first.
        self.upcoming: Sequence[str] = ()

    def _is_off_the_card(self) -> bool:
        patcher = getattr(self._clip, "patcher", None)
        if patcher is None or patcher.load_device == patcher.offload_device:
            return False
        return bool(patcher.loaded_size() < patcher.model_size())

    def encoded(self, text: str) -> T:
        if (known := self._kept.get(text)) is not None:
            return known
        # An encoder that stays on the card, or on the CPU, gains nothing by working ahead.
        ahead = self.upcoming[: _MOST_KEPT // 2] if self._is_off_the_card() else ()
        wanted = self._encode(text)
        self._kept.put(text, wanted)
        for other in ahead:
            if self._kept.get(other) is None:
                self._kept.put(other, self._encode(other))
        return wanted
