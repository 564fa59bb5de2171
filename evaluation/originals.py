"""A folder of finished pictures, and the prompt for each."""

import hashlib
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from PIL import Image

from ..common.mllm import checked_prompt
from .metadata import saved_prompt
from .prompts import Prompt
from .tables import read_table, read_text
from .worker import Original, Task

MAX_PICTURES = 100_000
_SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".webp",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".avif",
    ".heic",
    ".jxl",
}
_USUAL_TABLES = ("prompts.csv", "prompts.tsv", "metadata.csv")
_NAME_COLUMNS = ("file", "file name", "filename", "image", "image name", "picture", "path", "name")
_PROMPT_COLUMNS = ("prompt", "text", "caption")


@dataclass
class Folder:
    tasks: list[Task] = field(default_factory=list)
    # By a picture's name, why it has no task.
    skipped: dict[str, str] = field(default_factory=dict)
    # What the table names, and the folder lacks.
    missing: list[str] = field(default_factory=list)


def _files(folder: Path, output: Path) -> list[Path]:
    def is_ours_or_hidden(file: Path) -> bool:
        is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        return is_hidden or file.is_relative_to(output)

    return sorted(
        file for file in folder.rglob("*") if not (file.is_dir() or is_ours_or_hidden(file))
    )


def _comparable(name: str) -> str:
    """Systems differ in their slashes, their letter case and how they store an accent."""
    plain = unicodedata.normalize("NFKC", name).replace("\\", "/").casefold()
    return PurePosixPath(plain).as_posix()


def _read_rows(table: Path) -> dict[str, set[str]]:
    """From each name, as it is compared, to the prompts that the table gives it."""
    rows = read_table(table, _PROMPT_COLUMNS) or []
    headings = {heading for row in rows for heading in row}
    name, prompt = (
        next((c for c in own if c in headings), None) for own in (_NAME_COLUMNS, _PROMPT_COLUMNS)
    )
    if not (name and prompt):
        raise ValueError(
            f"{table.name} needs the columns file and prompt, with a row for each picture."
        )
    prompts = defaultdict(set)
    for row in rows:
        if text := row.get(prompt, "").replace("\N{NO-BREAK SPACE}", " ").strip():
            prompts[_comparable(row.get(name, ""))].add(text)
    return prompts


def _spellings(file: Path, folder: Path) -> list[str]:
    """What a table may call it, the most exact first."""
    inside = file.relative_to(folder)
    paths = file, inside, inside.with_suffix(""), Path(file.name), Path(file.stem)
    return [_comparable(path.as_posix()) for path in paths]


def _task(file: Path, name: str, number: int, typed: set[str], beside: Path | None) -> Task:
    try:
        with Image.open(file) as picture:
            picture.load()
            if getattr(picture, "is_animated", False) and picture.format != "MPO":
                raise ValueError("it is an animation")
            if len(typed) > 1:
                raise ValueError("the table gives it several prompts")
            text = "".join(typed) or (beside and read_text(beside).strip()) or saved_prompt(picture)
            original = Original(file, name, picture.has_transparency_data)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"it can't be read ({error})") from None
    if not text:
        raise ValueError(f"it has no prompt. Put one in {file.stem}.txt, or in a table")
    prompt = Prompt(checked_prompt(text.replace("\N{NO-BREAK SPACE}", " ")))
    digest = hashlib.sha256(repr((name, prompt.text)).encode() + file.read_bytes()).hexdigest()
    return Task(f"{digest[:16]}-0", number, prompt, 0, original)


def read_folder(folder: Path, output: Path, table: Path | None = None) -> Folder:
    """A table's prompt comes first, then a text file's, and then the picture's own."""
    folder, output = folder.resolve(), output.resolve()
    if folder.is_relative_to(output):
        raise ValueError(
            f"The pictures are inside {output}, where results go. Choose another --output."
        )
    files = _files(folder, output)
    pictures = [file for file in files if file.suffix.lower() in _SUFFIXES]
    if not 0 < len(pictures) <= MAX_PICTURES:
        raise ValueError(
            f"{folder} has {len(pictures):,} pictures. Name a folder of 1 to {MAX_PICTURES:,}."
        )
    by_name = {file.relative_to(folder).as_posix().casefold(): file for file in files}
    table = table or next((by_name[name] for name in _USUAL_TABLES if name in by_name), None)
    rows, found, used = _read_rows(table) if table else {}, Folder(), set[str]()
    for number, file in enumerate(pictures, 1):
        inside = file.relative_to(folder)
        listed = [spelling for spelling in _spellings(file, folder) if spelling in rows]
        texts = inside.with_suffix(".txt").as_posix(), f"{inside.as_posix()}.txt"
        beside = by_name.get(texts[1].casefold()) or by_name.get(texts[0].casefold())
        used.update(listed)
        try:
            typed = rows[listed[0]] if listed else set()
            found.tasks.append(_task(file, inside.as_posix(), number, typed, beside))
        except ValueError as error:
            found.skipped[inside.as_posix()] = str(error).rstrip(".")
    found.missing = sorted(rows.keys() - used)
    return found
