"""Opens a finished picture as ComfyUI does, or says why it can't be mended exactly."""

import io
import struct
from threading import Lock
from unittest.mock import patch

from PIL import ExifTags, Image, ImageFile, PngImagePlugin

_EXACT_MODES = ("1", "L", "LA", "P", "PA", "RGB", "RGBA")
# Pillow keeps text chunks in `info` beside these numbers, so a chunk may take one's name.
_NUMERIC_INFO_KEYS = ("dpi", "gamma", "chromaticity", "srgb")
# Guards the patching of a setting that is global to Pillow.
_PILLOW_SETTING_LOCK = Lock()
# A large workflow unpacks to more than Pillow's usual megabyte.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def _check_exif(picture: Image.Image) -> None:
    try:
        picture.getexif().get_ifd(ExifTags.IFD.Exif)
    except (SyntaxError, TypeError, struct.error):
        raise ValueError("its EXIF data is damaged, so ComfyUI can't load it") from None


def open_picture(content: bytes) -> Image.Image:
    """Returns the decoded picture, or raises a ValueError if it can't be mended exactly."""
    try:
        # This forgives a bad checksum on a text chunk. A torn picture still fails when it loads.
        with _PILLOW_SETTING_LOCK, patch.object(ImageFile, "LOAD_TRUNCATED_IMAGES", True):
            picture = Image.open(io.BytesIO(content))
        # Pillow would read 16-bit colour as 8.
        is_16_bit = any(";16" in str(tile[-1]) for tile in picture.tile)
        picture.load()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is no picture that Pillow knows" if "BytesIO" in str(error) else error
        raise ValueError(f"it can't be read ({cause})") from None
    _check_exif(picture)
    for name in _NUMERIC_INFO_KEYS:
        if isinstance(picture.info.get(name), str):
            del picture.info[name]
    if getattr(picture, "n_frames", 1) > 1 and picture.format != "MPO":
        raise ValueError("it is an animation")
    if is_16_bit or picture.mode not in _EXACT_MODES:
        kind = "16-bit" if is_16_bit or picture.mode.startswith("I") else picture.mode
        raise ValueError(
            f"it is {kind}, and ComfyUI would change every pixel. Save it as 8-bit RGB"
        )
    return picture


def prepare_upload(content: bytes) -> bytes:
    """Returns the bytes to upload, with any colour-keyed transparency turned into alpha.

    Load Image overlooks a colour that stands for transparent.
    """
    picture = open_picture(content)
    if "transparency" not in picture.info:
        return content
    picture.convert("RGBA").save(png := io.BytesIO(), "PNG", exif=picture.getexif())
    return png.getvalue()
