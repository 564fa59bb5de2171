"""The loop's pictures, on disk, and which step gave which.

A loop is a function of its inputs, its witnesses' answers and its editor's pictures. With the last
two kept, running it again costs nothing up to the point where it does something new.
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
_LEFT_FREE = 10**9
_MOST_RESULTS = 20_000


class LostImageError(OSError):
    pass


def digest_of(picture: Tensor) -> str:
    content = hashlib.sha256(f"{picture.shape} {picture.dtype}".encode())
    content.update(_as_bytes(picture))
    return content.hexdigest()


def _as_bytes(picture: Tensor) -> memoryview:
    return picture.detach().cpu().contiguous().view(torch.uint8).numpy().data.cast("B")


@dataclass(frozen=True)
class StoredImage:
    file: Path
    shape: torch.Size
    dtype: torch.dtype

    @property
    def digest(self) -> str:
        return self.file.name

    @property
    def size(self) -> int:
        return self.shape.numel() * self.dtype.itemsize

    def load(self) -> Tensor:
        picture = torch.empty(self.shape, dtype=self.dtype)
        with suppress(FileNotFoundError), self.file.open("rb") as stream:
            if stream.readinto(_as_bytes(picture)) == self.size:
                return picture
        raise LostImageError(
            "ComfyUI's temp folder was emptied while the loop was using it. Press Run again."
        )

    @property
    def is_whole(self) -> bool:
        with suppress(OSError):
            return self.file.stat().st_size == self.size
        return False


def loaded(picture: Tensor | StoredImage) -> Tensor:
    return picture.load() if isinstance(picture, StoredImage) else picture


def name_of(picture: Tensor | StoredImage) -> str:
    return picture.digest if isinstance(picture, StoredImage) else digest_of(picture)


class ImageStore:
    """Past its limit the pictures used longest ago go, but never those of the last two runs.

    The run in progress often repeats the one before, and needs its oldest pictures first.
    """

    def __init__(self, folder: Path, limit: int = MAX_BYTES) -> None:
        self._folder, self._limit, self._lock = folder, limit, Lock()
        self._pictures: OrderedDict[str, StoredImage] = OrderedDict()
        self._steps: LRUCache[str] = LRUCache(_MOST_RESULTS)
        self._bytes = 0
        self._run = ""
        self._in_use, self._used_before = set[str](), set[str]()

    def begin(self, run: str) -> None:
        if run != self._run:
            self._run = run
            self._used_before, self._in_use = self._in_use, set()

    def find(self, digest: str) -> StoredImage | None:
        with self._lock:
            kept = self._pictures.get(digest)
        return kept if kept and kept.is_whole else None

    def keep(self, picture: Tensor) -> StoredImage:
        digest = digest_of(picture)
        kept = self.find(digest) or self._write(digest, picture)
        self._use(kept)
        return kept

    def keep_result(self, step: Hashable, picture: Tensor) -> StoredImage:
        """`step` must hold everything that the picture depends on."""
        kept = self.keep(picture)
        self._steps.put(step, kept.digest)
        return kept

    def result_of(self, step: Hashable) -> StoredImage | None:
        if kept := self.find(self._steps.get(step) or ""):
            self._use(kept)
        return kept

    def _write(self, digest: str, picture: Tensor) -> StoredImage:
        kept = StoredImage(self._folder / digest, picture.shape, picture.dtype)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._make_room(kept.size)
            kept.file.write_bytes(_as_bytes(picture))
        except OSError as error:
            kept.file.unlink(missing_ok=True)
            raise OSError(
                f"The loop can't keep its pictures in {self._folder} ({error.strerror}). Make room "
                "there, or start ComfyUI with another --temp-directory."
            ) from None
        return kept

    def _drop_oldest(self) -> None:
        _, oldest = self._pictures.popitem(last=False)
        self._bytes -= oldest.size
        oldest.file.unlink(missing_ok=True)

    def _make_room(self, size: int) -> None:
        """On a disk that is nearly full, only the pictures of the run in progress stay."""
        with self._lock:
            while self._pictures and next(iter(self._pictures)) not in self._in_use:
                if shutil.disk_usage(self._folder).free > size + _LEFT_FREE:
                    return
                self._drop_oldest()

    def _is_needed(self, digest: str) -> bool:
        return digest in self._in_use or digest in self._used_before

    def _use(self, kept: StoredImage) -> None:
        with self._lock:
            if kept.digest not in self._pictures:
                self._bytes += kept.size
            self._pictures[kept.digest] = kept
            self._pictures.move_to_end(kept.digest)
            self._in_use.add(kept.digest)
            while self._bytes > self._limit and not self._is_needed(next(iter(self._pictures))):
                self._drop_oldest()
