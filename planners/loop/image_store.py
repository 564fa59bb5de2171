"""The loop's pictures on disk, and which step gave which.

A loop is a function of its inputs, its witnesses' answers and its editor's pictures. With the last
two cached, running it again costs nothing up to the point where it does something new.
"""

import hashlib
import shutil
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import torch
from torch import Tensor

from ...common.cache import LRUCache

# About 600 pictures of one megapixel.
MAX_BYTES = 8 * 10**9
# For the host's own previews and results.
_MIN_FREE_BYTES = 10**9
_MAX_RESULTS = 20_000


class LostImageError(OSError):
    pass


@dataclass(frozen=True)
class StoredImage:
    """A tensor's raw bytes, in a file that is named by their digest."""

    file: Path
    shape: torch.Size
    dtype: torch.dtype

    @property
    def digest(self) -> str:
        return self.file.name

    @property
    def nbytes(self) -> int:
        return self.shape.numel() * self.dtype.itemsize

    @property
    def is_intact(self) -> bool:
        with suppress(OSError):
            return self.file.stat().st_size == self.nbytes
        return False

    def load(self) -> Tensor:
        picture = torch.empty(self.shape, dtype=self.dtype)
        with suppress(FileNotFoundError), self.file.open("rb") as stream:
            if stream.readinto(_as_bytes(picture)) == self.nbytes:
                return picture
        raise LostImageError(
            "ComfyUI's temp folder was emptied while the loop was using it. Press Run again."
        )


def load(picture: Tensor | StoredImage | None) -> Tensor:
    """Returns a picture's pixels, wherever it is held."""
    assert picture is not None
    return picture.load() if isinstance(picture, StoredImage) else picture


def digest_of(picture: Tensor | StoredImage) -> str:
    """Returns the SHA-256 of a picture's shape, type and pixels."""
    if isinstance(picture, StoredImage):
        return picture.digest
    content = hashlib.sha256(f"{picture.shape} {picture.dtype}".encode())
    content.update(_as_bytes(picture))
    return content.hexdigest()


def _as_bytes(picture: Tensor) -> memoryview:
    return picture.detach().cpu().contiguous().view(torch.uint8).numpy().data.cast("B")


class ImageStore:
    """An LRU cache on disk, which never evicts the pictures of the last two runs.

    The run in progress often repeats the one before, and needs its oldest pictures first.
    """

    def __init__(self, folder: Path, limit: int = MAX_BYTES) -> None:
        self._folder, self._limit, self._lock = folder, limit, Lock()
        self._images: OrderedDict[str, StoredImage] = OrderedDict()
        self._results: LRUCache[str] = LRUCache(_MAX_RESULTS)
        self._bytes = 0
        self._run = ""
        self._in_use, self._used_before = set[str](), set[str]()

    def begin(self, run: str) -> None:
        """Says which run the pictures are used by from now on."""
        if run != self._run:
            self._run = run
            self._used_before, self._in_use = self._in_use, set()

    def find(self, digest: str) -> StoredImage | None:
        with self._lock:
            stored = self._images.get(digest)
        return stored if stored and stored.is_intact else None

    def save(self, picture: Tensor) -> StoredImage:
        digest = digest_of(picture)
        stored = self.find(digest) or self._write(digest, picture)
        self._touch(stored)
        return stored

    def save_result(self, step: Hashable, picture: Tensor) -> StoredImage:
        """Returns the picture stored as the result of `step`, which must hold all that it depends on."""
        stored = self.save(picture)
        self._results.put(step, stored.digest)
        return stored

    def result_of(self, step: Hashable) -> StoredImage | None:
        if stored := self.find(self._results.get(step) or ""):
            self._touch(stored)
        return stored

    def _write(self, digest: str, picture: Tensor) -> StoredImage:
        stored = StoredImage(self._folder / digest, picture.shape, picture.dtype)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._make_room(stored.nbytes)
            stored.file.write_bytes(_as_bytes(picture))
        except OSError as error:
            stored.file.unlink(missing_ok=True)
            raise OSError(
                f"The loop can't keep its pictures in {self._folder} ({error.strerror}). Make room "
                "there, or start ComfyUI with another --temp-directory."
            ) from None
        return stored

    def _evict_oldest(self) -> None:
        _, oldest = self._images.popitem(last=False)
        self._bytes -= oldest.nbytes
        oldest.file.unlink(missing_ok=True)

    def _make_room(self, nbytes: int) -> None:
        """On a disk that is nearly full, evicts all but the pictures of the run in progress."""
        with self._lock:
            while self._images and next(iter(self._images)) not in self._in_use:
                if shutil.disk_usage(self._folder).free > nbytes + _MIN_FREE_BYTES:
                    return
                self._evict_oldest()

    def _is_needed(self, digest: str) -> bool:
        return digest in self._in_use or digest in self._used_before

    def _touch(self, stored: StoredImage) -> None:
        """Marks a picture as just used, and evicts others while the store is over its limit."""
        with self._lock:
            if stored.digest not in self._images:
                self._bytes += stored.nbytes
            self._images[stored.digest] = stored
            self._images.move_to_end(stored.digest)
            self._in_use.add(stored.digest)
            while self._bytes > self._limit and not self._is_needed(next(iter(self._images))):
                self._evict_oldest()
