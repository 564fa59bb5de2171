"""Builds a mended copy: the original, with only the repaired pixels changed."""

import io
import json
import struct
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from .metadata import NOTE_KEY, prompt_in_settings, texts_of


def _colour_chunks(picture: Image.Image) -> Iterator[tuple[bytes, bytes]]:
    """Yields the type and data of the PNG colour chunks that Pillow reads but doesn't write."""
    if "gamma" in picture.info:
        yield b"gAMA", struct.pack(">I", round(picture.info["gamma"] * 100_000))
    if "chromaticity" in picture.info:
        points = (round(x * 100_000) for x in picture.info["chromaticity"])
        yield b"cHRM", struct.pack(">8I", *points)
    if "srgb" in picture.info:
        yield b"sRGB", bytes([picture.info["srgb"]])


def _png_info(original: Image.Image, prompt: str, steps: list[str]) -> PngImagePlugin.PngInfo:
    """Returns the copy's PNG chunks: the original's metadata, and a note of what was mended.

    What tools keep in a JPEG's EXIF they look for in a PNG's text, so it is moved there.
    """
    texts = texts_of(original)
    png_info = PngImagePlugin.PngInfo()
    exif_records = [
        text for name, text in texts.items() if name.startswith("exif") and prompt_in_settings(text)
    ]
    copied_texts = {name: text for name, text in texts.items() if not name.startswith("exif")}
    # ComfyUI takes any `parameters` for a workflow, so a bare prompt stays in our note.
    if exif_records and not copied_texts.keys() & {"parameters", "prompt"}:
        copied_texts["parameters"] = exif_records[0]
    if xmp := original.info.get("xmp"):
        copied_texts.setdefault("XML:com.adobe.xmp", xmp.decode(errors="replace"))
    copied_texts[NOTE_KEY] = json.dumps({"prompt": prompt, "mended": steps})
    for name, text in copied_texts.items():
        (png_info.add_itxt if name.startswith("XML:") else png_info.add_text)(name, text)
    for chunk_type, content in _colour_chunks(original):
        png_info.add(chunk_type, content)
    return png_info


def _with_changes(
    original: Image.Image, before: Image.Image, after: Image.Image
) -> Image.Image | None:
    """Returns the original with the changes from `before` to `after`, or None if there are none.

    ComfyUI rounds whatever passes through it, so its result counts only where it differs from its
    own copy of the original.
    """
    if not original.size == before.size == after.size:
        return after
    mode = "RGBA" if original.has_transparency_data or after.has_transparency_data else "RGB"
    original_pixels, before_pixels, after_pixels = (
        np.asarray(picture.convert(mode)) for picture in (original, before, after)
    )
    is_changed = before_pixels != after_pixels
    if original.has_transparency_data and not after.has_transparency_data:
        is_changed[..., 3] = False
    is_changed[..., :3] = is_changed[..., :3].any(-1, keepdims=True)
    if not is_changed.any():
        return None
    return Image.fromarray(np.where(is_changed, after_pixels, original_pixels))


def graft_repairs(
    original: Image.Image, before: Image.Image, after: Image.Image, prompt: str, steps: list[str]
) -> bytes | None:
    """Returns the mended copy as a PNG with the original's metadata, or None if nothing changed."""
    upright = ImageOps.exif_transpose(original)
    if not (picture := _with_changes(upright, before, after)):
        return None
    is_colour = Image.getmodebase(original.mode) != "L"
    settings = {
        "pnginfo": _png_info(upright, prompt, steps),
        "icc_profile": original.info.get("icc_profile") if is_colour else None,
        "dpi": original.info.get("dpi"),
        "exif": upright.getexif() or None,
    }
    present = {name: value for name, value in settings.items() if value}
    picture.save(png := io.BytesIO(), "PNG", **present)
    return png.getvalue()
