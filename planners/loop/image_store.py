"""The loop's pictures on disk, and which step gave which.

A loop is a function of its inputs, its witnesses' answers and its editor's pictures. With the last
two cached, running it again costs nothing up to the point where it does something new.
"""

import shutil
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock

from torch import Tensor

from ...common.cache import LRUCache
from ...common.pixels.layers import Layer, Picture, as_bytes

# About 600 whole pictures of one megapixel.
MAX_BYTES = 8 * 10**9
# For the host's own previews and results.
_MIN_FREE_BYTES = 10**9
_MAX_NAMES = 40_000


class ImageStore:
    """An LRU cache on disk, which never evicts the pictures of the last two runs.

    The run in progress often repeats the one before, and needs its oldest pictures first.
    """

    def __init__(self, folder: Path, limit: int = MAX_BYTES) -> None:
        self._folder, self._limit, self._lock = folder, limit, Lock()
        # The size of each layer's file, by its digest.
        self._files: OrderedDict[str, int] = OrderedDict()
        # By digest, and by the step that gave them.
        self._pictures: LRUCache[Picture] = LRUCache(_MAX_NAMES)
        self._bytes = 0
        self._run = ""
        self._in_use, self._used_before = set[str](), set[str]()

    def begin(self, run: str) -> None:
        """Says which run the pictures are used by from now on."""
        if run != self._run:
            self._run = run
            self._used_before, self._in_use = self._in_use, set()

    def find(self, name: Hashable) -> Picture | None:
        """Returns the picture with that digest, or the result of that step, if all of it is there."""
        picture = self._pictures.get(name)
        return picture if picture and all(layer.is_intact for layer in picture.stack) else None

    def save(self, picture: Picture) -> Picture:
        """Returns the picture with its layers on disk. What is under them must be saved already."""
        stored = replace(picture, layers=tuple(map(self._stored, picture.layers)))
        self._pictures.put(stored.digest, stored)
        self._touch(stored)
        return stored

    def save_result(self, step: Hashable, picture: Picture) -> Picture:
        """Returns the picture stored as the result of `step`, which must hold all that it depends on."""
        self._pictures.put(step, stored := self.save(picture))
        return stored

    def result_of(self, step: Hashable) -> Picture | None:
        if stored := self.find(step):
            self._touch(stored)
        return stored

    def _stored(self, layer: Layer) -> Layer:
        stored = replace(layer, held=(file := self._folder / layer.digest))
        if stored.is_intact or not isinstance(layer.held, Tensor):
            return stored
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._make_room(layer.nbytes)
            file.write_bytes(as_bytes(layer.held))
        except OSError as error:
            file.unlink(missing_ok=True)
            raise OSError(
                f"The loop can't keep its pictures in {self._folder} ({error.strerror}). Make room "
                "there, or start ComfyUI with another --temp-directory."
            ) from None
        return stored

    def _evict_oldest(self) -> None:
        digest, nbytes = self._files.popitem(last=False)
        self._bytes -= nbytes
        with suppress(OSError):  # Windows keeps a file for as long as it is mapped.
            (self._folder / digest).unlink()

    def _make_room(self, nbytes: int) -> None:
        """On a disk that is nearly full, evicts all but the pictures of the run in progress."""
        with self._lock:
            while self._files and next(iter(self._files)) not in self._in_use:
                if shutil.disk_usage(self._folder).free > nbytes + _MIN_FREE_BYTES:
                    return
                self._evict_oldest()

    def _is_needed(self, digest: str) -> bool:
        return digest in self._in_use or digest in self._used_before

    def _touch(self, picture: Picture) -> None:
        """Marks a picture as just used, and evicts others while the store is over its limit."""
        with self._lock:
            for layer in picture.stack:
                self._bytes += layer.nbytes - self._files.pop(layer.digest, 0)
                self._files[layer.digest] = layer.nbytes
                self._in_use.add(layer.digest)
            while self._bytes > self._limit and not self._is_needed(next(iter(self._files))):
                self._evict_oldest()
