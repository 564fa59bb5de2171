"""Opens a finished picture as ComfyUI does, or says why it can't be mended exactly."""

import io
from unittest.mock import patch

from PIL import Image, ImageFile

_EXACT_MODES = ("1", "L", "LA", "P", "PA", "RGB", "RGBA")


def opened(content: bytes) -> Image.Image:
    try:
        # This forgives a bad checksum on a text chunk. A torn picture still fails when it loads.
        with patch.object(ImageFile, "LOAD_TRUNCATED_IMAGES", True):
            picture = Image.open(io.BytesIO(content))
        # Pillow would read 16-bit colour as 8.
        is_deep = any(";16" in str(tile[-1]) for tile in picture.tile)
        picture.load()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is no picture that Pillow knows" if "BytesIO" in str(error) else error
        raise ValueError(f"it can't be read ({cause})") from None
    if getattr(picture, "n_frames", 1) > 1 and picture.format != "MPO":
        raise ValueError("it is an animation")
    if is_deep or picture.mode not in _EXACT_MODES:
        kind = "16-bit" if is_deep or picture.mode.startswith("I") else picture.mode
        raise ValueError(
            f"it is {kind}, and ComfyUI would change every pixel. Save it as 8-bit RGB"
        )
    return picture


def for_the_host(content: bytes) -> bytes:
    """Load Image overlooks a colour that stands for transparent."""
    picture = opened(content)
    if "transparency" not in picture.info:
        return content
    picture.convert("RGBA").save(png := io.BytesIO(), "PNG", exif=picture.getexif())
    return png.getvalue()
