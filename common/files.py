"""The one way that we write a file: whole or not at all, and never over somebody else's."""

import io
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path

from PIL import Image, PngImagePlugin

# Tells from a file's content whether we wrote it.
OwnershipTest = Callable[[Path], bool]
# Our mark in a PNG comes after its colour profile.
_HEAD_BYTES = 4_000_000
_PNG_AUTHOR = "Software", "grape-moce"


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def starts_with(mark: bytes) -> OwnershipTest:
    return lambda file: _head(file).startswith(mark)


def mentions_early(mark: bytes) -> OwnershipTest:
    return lambda file: mark in _head(file)


def never_ours(file: Path) -> bool:
    """Returns False, so that no file with content is overwritten."""
    return False


def named_by_us(file: Path) -> bool:
    """Returns True. Use it for a name that nobody else would choose, in a folder of our own."""
    return True


def change_stamp(file: Path) -> str:
    """Returns a string that changes at each write, even by a tool that resets the file's date."""
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _may_write(file: Path, is_ours: OwnershipTest) -> bool:
    return not file.exists() or (file.is_file() and (not file.stat().st_size or is_ours(file)))


def check_may_write(file: Path, is_ours: OwnershipTest) -> None:
    """Raises ValueError if writing the file would overwrite somebody else's."""
    if not _may_write(file, is_ours):
        raise ValueError(
            f"{file} is there already, and is not as grape-moce wrote it, so it was left alone. "
            "Move it, or choose another --output."
        )


def write_file(file: Path, content: bytes | Iterable[bytes], is_ours: OwnershipTest) -> None:
    """Writes the file atomically, or raises ValueError if somebody else's is there."""
    check_may_write(file, is_ours)
    file = file.resolve()  # A link stays a link.
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".{uuid.uuid4().hex[:12]}.part")
    try:
        with temporary.open("xb") as stream:
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def write_picture(file: Path, picture: Image.Image, texts: Mapping[str, str] | None = None) -> Path:
    """Writes a PNG and returns its path, which is numbered if the name is somebody else's."""
    metadata = PngImagePlugin.PngInfo()
    is_ours = mentions_early("\0".join(_PNG_AUTHOR).encode())
    for name, text in [_PNG_AUTHOR, *(texts or {}).items()]:
        metadata.add_text(name, text)
    picture.save(png := io.BytesIO(), "PNG", pnginfo=metadata)
    paths = (file if n == 1 else file.with_stem(f"{file.stem}-{n}") for n in count(1))
    free_path = next(path for path in paths if _may_write(path, is_ours))
    write_file(free_path, png.getvalue(), is_ours)
    return free_path
