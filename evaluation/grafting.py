"""A mended copy: the original, with only the repaired pixels changed."""

import io
import json
import struct
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from .metadata import recognised, texts_of

NOTE = "grape-moce"


def _colour_chunks(picture: Image.Image) -> Iterator[tuple[bytes, bytes]]:
    """Pillow reads these and doesn't write them."""
    if "gamma" in picture.info:
        yield b"gAMA", struct.pack(">I", round(picture.info["gamma"] * 100_000))
    if "chromaticity" in picture.info:
        yield (
            b"cHRM",
            struct.pack(">8I", *(round(x * 100_000) for x in picture.info["chromaticity"])),
        )
    if "srgb" in picture.info:
        yield b"sRGB", bytes([picture.info["srgb"]])


def _notes(original: Image.Image, prompt: str, mended: list[str]) -> PngImagePlugin.PngInfo:
    """What tools keep in a JPEG's EXIF, they look for in a PNG's text."""
    texts, notes = texts_of(original), PngImagePlugin.PngInfo()
    records = [text for name, text in texts.items() if name.startswith("exif") and recognised(text)]
    kept = {name: text for name, text in texts.items() if not name.startswith("exif")}
    if not kept.keys() & {"parameters", "prompt"}:
        kept["parameters"] = next(iter(records), prompt)
    if xmp := original.info.get("xmp"):
        kept.setdefault("XML:com.adobe.xmp", xmp.decode(errors="replace"))
    for name, text in {**kept, NOTE: json.dumps({"prompt": prompt, "mended": mended})}.items():
        (notes.add_itxt if name.startswith("XML:") else notes.add_text)(name, text)
    for kind, content in _colour_chunks(original):
        notes.add(kind, content)
    return notes


def _with_changes(
    original: Image.Image, before: Image.Image, after: Image.Image
) -> Image.Image | None:
    """The host rounds what passes through it, so its pixels count only where they differ from its own."""
    if not original.size == before.size == after.size:
        return after
    mode = "RGBA" if original.has_transparency_data or after.has_transparency_data else "RGB"
    own, old, new = (np.asarray(picture.convert(mode)) for picture in (original, before, after))
    is_changed = old != new
    if original.has_transparency_data and not after.has_transparency_data:
        is_changed[..., 3] = False
    is_changed[..., :3] = is_changed[..., :3].any(-1, keepdims=True)
    return Image.fromarray(np.where(is_changed, new, own)) if is_changed.any() else None


def grafted(
    original: Image.Image, before: Image.Image, after: Image.Image, prompt: str, mended: list[str]
) -> bytes | None:
    """A PNG, or None if nothing has changed."""
    upright = ImageOps.exif_transpose(original)
    if not (picture := _with_changes(upright, before, after)):
        return None
    is_colour = Image.getmodebase(original.mode) != "L"
    settings = {
        "pnginfo": _notes(upright, prompt, mended),
        "icc_profile": original.info.get("icc_profile") if is_colour else None,
        "dpi": original.info.get("dpi"),
        "exif": upright.getexif() or None,
    }
    picture.save(png := io.BytesIO(), "PNG", **{k: v for k, v in settings.items() if v})
    return png.getvalue()
