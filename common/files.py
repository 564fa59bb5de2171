"""The one way that we write a file: whole or not at all, and never over somebody else's."""

import io
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path

from PIL import Image, PngImagePlugin

# Tells from a file's content whether we wrote it.
Signature = Callable[[Path], bool]
# Our mark in a PNG comes after its colour profile.
_HEAD = 4_000_000
_PNG_AUTHOR = "Software", "grape-moce"


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD)


def starts_with(mark: bytes) -> Signature:
    return lambda file: _head(file).startswith(mark)


def mentions_early(mark: bytes) -> Signature:
    return lambda file: mark in _head(file)


def never_ours(file: Path) -> bool:
    return False


def named_by_us(file: Path) -> bool:
    """For a name that nobody else would choose, in a folder of our own."""
    return True


def stamp_of(file: Path) -> str:
    """Changes whenever the file is written to, even by a tool that puts its date back."""
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _may_write(file: Path, is_ours: Signature) -> bool:
    return not file.exists() or (file.is_file() and (not file.stat().st_size or is_ours(file)))


def claim(file: Path, is_ours: Signature) -> None:
    if not _may_write(file, is_ours):
        raise ValueError(
            f"{file} is there already, and is not as grape-moce wrote it, so it was left alone. "
            "Move it, or choose another --output."
        )


def write_file(file: Path, content: bytes | Iterable[bytes], is_ours: Signature) -> None:
    claim(file, is_ours)
    file = file.resolve()  # A link stays a link.
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex[:12]}.part")
    try:
        with draft.open("xb") as stream:
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def write_picture(file: Path, picture: Image.Image, texts: Mapping[str, str] | None = None) -> Path:
    """As a PNG. If the name is somebody else's, it takes the next free number."""
    notes, is_ours = PngImagePlugin.PngInfo(), mentions_early("\0".join(_PNG_AUTHOR).encode())
    for name, text in [_PNG_AUTHOR, *(texts or {}).items()]:
        notes.add_text(name, text)
    picture.save(png := io.BytesIO(), "PNG", pnginfo=notes)
    names = (file if n == 1 else file.with_stem(f"{file.stem}-{n}") for n in count(1))
    free = next(name for name in names if _may_write(name, is_ours))
    write_file(free, png.getvalue(), is_ours)
    return free
