"""A picture as a whole layer and the parts that repairs changed, so a repair costs what its region does."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from ..cache import LRUCache
from .boxes import Box
from .pictures import Edges, redraw, to_pil
from .sheets import TILE_PX

# What a layer's file and its pasting cost, as bytes of pixels. It keeps small pictures whole.
_LAYER_OVERHEAD_BYTES = 2**20
_views: LRUCache[Image.Image] = LRUCache(6)


class LostImageError(OSError):
    pass


def as_bytes(pixels: Tensor) -> memoryview:
    return pixels.detach().cpu().contiguous().view(torch.uint8).numpy().data.cast("B")


def digest_of(pixels: Tensor) -> str:
    """Returns the SHA-256 of a tensor's shape, type and values."""
    content = hashlib.sha256(f"{pixels.shape} {pixels.dtype}".encode())
    content.update(as_bytes(pixels))
    return content.hexdigest()


@dataclass(frozen=True)
class Layer:
    """A rectangle of pixels, in RAM or as raw bytes in a file."""

    held: Tensor | Path
    digest: str
    shape: torch.Size
    dtype: torch.dtype
    left: int = 0
    top: int = 0

    @classmethod
    def of(cls, pixels: Tensor, left: int = 0, top: int = 0) -> "Layer":
        return cls(pixels, digest_of(pixels), pixels.shape, pixels.dtype, left, top)

    @property
    def edges(self) -> Edges:
        return self.left, self.top, self.left + self.shape[2], self.top + self.shape[1]

    @property
    def nbytes(self) -> int:
        return self.shape.numel() * self.dtype.itemsize

    @property
    def is_intact(self) -> bool:
        with suppress(OSError):
            return isinstance(self.held, Tensor) or self.held.stat().st_size == self.nbytes
        return False

    def load(self) -> Tensor:
        """Returns a private copy. A file is mapped, so only the pages that are used are read."""
        if isinstance(self.held, Tensor):
            return self.held.clone()
        if not self.is_intact:
            raise LostImageError(
                "ComfyUI's temp folder was emptied while the loop was using it. Press Run again."
            )
        values = torch.from_file(str(self.held), False, self.shape.numel(), dtype=self.dtype)
        return values.view(self.shape)


@dataclass(frozen=True, eq=False)
class Picture:
    """One image, which never changes: a whole layer, or some layers over another picture."""

    layers: tuple[Layer, ...]
    under: "Picture | None" = None

    @classmethod
    def of(cls, pixels: Tensor) -> "Picture":
        return cls((Layer.of(pixels),))

    @property
    def stack(self) -> Iterator[Layer]:
        """All its layers, from the whole one upwards."""
        yield from self.under.stack if self.under else ()
        yield from self.layers

    @cached_property
    def shape(self) -> torch.Size:
        return (self.under or self.layers[0]).shape

    @cached_property
    def digest(self) -> str:
        """A name for its pixels. A whole picture's is `digest_of` them, as saved choices expect."""
        if not self.under:
            return self.layers[0].digest
        parts = self.under.digest, [(layer.edges, layer.digest) for layer in self.layers]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def load(self) -> Tensor:
        """Returns the pixels, for the caller to keep or change."""
        whole, *parts = self.stack
        pixels = whole.load()
        for part in parts:
            _part(pixels, part.edges).copy_(part.load())
        return pixels

    def view(self) -> Image.Image:
        """Returns it as `to_pil` does, for witnesses and previews. Only new layers are drawn."""
        if not (view := _views.get(self.digest)):
            if self.under and (view := _views.get(self.under.digest)):
                view, pixels = view.copy(), self.load()
                for layer in self.layers:
                    redraw(view, pixels, layer.edges)
            else:
                (view,) = to_pil(self.load())
            _views.put(self.digest, view)
        return view.copy()

    def thumbnail(self) -> Image.Image:
        (small := self.view()).thumbnail((TILE_PX, TILE_PX))
        return small

    def changed_to(self, pixels: Tensor, boxes: Iterable[Box] = ()) -> "Picture":
        """Returns `pixels` as a picture, which is this very one if nothing differs.

        With `boxes`, the caller vouches that nothing differs outside them.
        """
        before, (_, height, width, channels) = self.load(), self.shape
        if (pixels.shape, pixels.dtype) != (before.shape, before.dtype):
            return Picture.of(pixels)
        # A cut-out is shown on a ground that all of it decides, so it stays whole.
        edges = dict.fromkeys(box.clipped().pixels(width, height) for box in boxes if channels == 3)
        parts = [(_part(pixels, own), own) for own in edges]
        whole, *earlier = self.stack
        sizes = [*(layer.nbytes for layer in earlier), *(part.nbytes for part, _ in parts)]
        if not parts or sum(sizes) + len(sizes) * _LAYER_OVERHEAD_BYTES > whole.nbytes / 2:
            return self if pixels.equal(before) else Picture.of(pixels)
        layers = tuple(
            Layer.of(part.clone(), *own[:2])
            for part, own in parts
            if not part.equal(_part(before, own))
        )
        return Picture(layers, self) if layers else self


def _part(pixels: Tensor, edges: Edges) -> Tensor:
    left, top, right, bottom = edges
    return pixels[:, top:bottom, left:right]
