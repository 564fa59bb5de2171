"""A folder of finished pictures, and the prompt for each."""

import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from ..common.files import named_by_us, stamp_of, write_file
from ..common.mllm import checked_prompt
from .metadata import prompt_of_text, saved_prompt
from .opening import opened
from .prompts import Prompt
from .tables import read_table, read_text
from .worker import Original, Task, key_of

MAX_PICTURES = 100_000
_SUFFIXES = ".png .jpg .jpeg .jfif .jpe .webp .bmp .tif .tiff .gif .avif .heic .jxl".split()
_USUAL_TABLES = ("prompts.csv", "prompts.tsv", "metadata.csv")
NAME_COLUMNS = ("file", "file name", "filename", "image", "image name", "picture", "path", "name")
_PROMPT_COLUMNS = ("prompt", "text", "caption")
_INDEX = "originals.json"


@dataclass(frozen=True)
class _Read:
    """What came of reading a picture. It holds for as long as its file and its given prompt do."""

    stamp: str
    given: str
    key: str
    prompt: str
    has_alpha: bool


@dataclass
class Folder:
    path: Path
    tasks: list[Task] = field(default_factory=list)
    # By a picture's name, why it has no task.
    skipped: dict[str, str] = field(default_factory=dict)
    # What the table names, and the folder lacks.
    missing: list[str] = field(default_factory=list)
    read: dict[str, _Read] = field(default_factory=dict)

    def remember(self, output: Path) -> None:
        """So that resuming decodes nothing."""
        pictures = {name: asdict(own) for name, own in self.read.items()}
        content = json.dumps({"folder": str(self.path), "pictures": pictures})
        write_file(output / _INDEX, content.encode(), named_by_us)


def _remembered(folder: Path, output: Path) -> dict[str, _Read]:
    try:
        index = json.loads((output / _INDEX).read_bytes())
        earlier = Path(index["folder"])
        known = {name: _Read(**own) for name, own in index["pictures"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
    if earlier.is_dir() and not earlier.samefile(folder):
        raise ValueError(f"{output} holds the copies of {earlier}. Choose another --output.")
    return known


def _is_a_run(folder: Path) -> bool:
    return (folder / "run.json").is_file() and (folder / "results.jsonl").is_file()


def _walk(found: Folder, output: Path) -> Iterator[Path]:
    """Without hidden files and our own results. A folder that it doesn't enter is named."""

    def skip(path: str | Path, cause: str) -> None:
        found.skipped[f"{Path(path).relative_to(found.path).as_posix()}/"] = cause

    def unreadable(error: OSError) -> None:
        skip(error.filename, f"it can't be read ({error.strerror})")

    for parent, folders, files in os.walk(found.path, onerror=unreadable):
        inside = [Path(parent, name) for name in folders if not name.startswith(".")]
        folders[:] = [own.name for own in inside if own != output and not _is_a_run(own)]
        for link in filter(Path.is_symlink, inside):
            skip(link, "it is a link to a folder. Run fix on that folder itself")
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def comparable(name: str) -> str:
    """Systems differ in their slashes, their letter case and how they store an accent."""
    plain = unicodedata.normalize("NFKC", name).replace("\\", "/").casefold()
    return PurePosixPath(plain).as_posix()


class _Table:
    """A row is for the picture that it names most exactly."""

    def __init__(self, file: Path | None, folder: Path, names: Sequence[str]) -> None:
        self.folder, self.rows = folder, _read_rows(file) if file else {}
        self.claims: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for name in names if self.rows else ():
            for looseness, spelling in enumerate(self._spellings(name)):
                self.claims[spelling].append((looseness, name))

    def _spellings(self, name: str) -> list[str]:
        inside = PurePosixPath(name)
        paths = self.folder / name, inside, inside.with_suffix(""), inside.name, inside.stem
        return [comparable(str(path)) for path in paths]

    @property
    def unused(self) -> list[str]:
        return sorted(self.rows.keys() - self.claims.keys())

    def prompt_for(self, name: str, has_own_text: bool) -> str:
        for looseness, spelling in enumerate(self._spellings(name)):
            if spelling not in self.rows or min(self.claims[spelling])[0] < looseness:
                continue
            folders = {
                PurePosixPath(own).parent
                for rank, own in self.claims[spelling]
                if rank == looseness
            }
            if len(folders) > 1 and has_own_text:
                return ""
            if len(folders) > 1:
                raise ValueError(
                    f"the table's row {spelling} fits pictures in several folders. Give its path"
                )
            if len(self.rows[spelling]) > 1:
                raise ValueError("the table gives it several prompts")
            return min(self.rows[spelling])
        return ""


def _read_rows(table: Path) -> dict[str, set[str]]:
    """From each name, as it is compared, to the prompts that the table gives it."""
    rows = read_table(table, _PROMPT_COLUMNS) or []
    headings = {heading for row in rows for heading in row}
    name, prompt = (
        next((c for c in own if c in headings), None) for own in (NAME_COLUMNS, _PROMPT_COLUMNS)
    )
    if not (name and prompt):
        raise ValueError(
            f"{table.name} needs the columns file and prompt, with a row for each picture."
        )
    prompts = defaultdict(set)
    for row in rows:
        if text := row.get(prompt, "").replace("\N{NO-BREAK SPACE}", " ").strip():
            prompts[comparable(row.get(name, ""))].add(text)
    return prompts


def _given(name: str, table: _Table, files: Mapping[str, Path]) -> str:
    texts = f"{name}.txt", str(PurePosixPath(name).with_suffix(".txt"))
    spellings = (own for text in texts for own in (text, text.casefold()))
    beside = next(filter(None, map(files.get, spellings)), None)
    text = table.prompt_for(name, bool(beside)) or (read_text(beside) if beside else "")
    return prompt_of_text(text, PurePosixPath(name).name)


def _read(file: Path, name: str, given: str, known: _Read | None) -> _Read:
    stamp = stamp_of(file)
    if known and (known.stamp, known.given) == (stamp, given):
        return known
    picture = opened(content := file.read_bytes())
    if not (text := given or saved_prompt(picture, file.name)):
        raise ValueError(f"it has no prompt. Put one in {file.stem}.txt, or in a table")
    prompt = checked_prompt(text.replace("\N{NO-BREAK SPACE}", " "))
    return _Read(stamp, given, key_of(name, prompt, content), prompt, picture.has_transparency_data)


def read_folder(folder: Path, output: Path, table: Path | None = None) -> Folder:
    """A table's prompt comes first, then a text file's, and then the picture's own."""
    folder, output = folder.resolve(), output.resolve()
    if folder.is_relative_to(output):
        raise ValueError(
            f"The pictures are inside {output}, where results go. Choose another --output."
        )
    found = Folder(folder)
    files = {
        file.relative_to(folder).as_posix(): file
        for file in sorted(_walk(found, output) if folder.is_dir() else ())
    }
    names = [name for name, file in files.items() if file.suffix.lower() in _SUFFIXES]
    if not 0 < len(names) <= MAX_PICTURES:
        raise ValueError(
            f"{folder} has {len(names):,} pictures. Name a folder of 1 to {MAX_PICTURES:,}."
        )
    by_name = {name.casefold(): own for name, own in files.items()} | files
    known = _remembered(folder, output)
    table = table or next((by_name[name] for name in _USUAL_TABLES if name in by_name), None)
    rows = _Table(table, folder, names)
    for number, name in enumerate(tqdm(names, "Reading", unit="picture", leave=False), 1):
        try:
            found.read[name] = read = _read(
                files[name], name, _given(name, rows, by_name), known.get(name)
            )
        except OSError as error:
            found.skipped[name] = f"it can't be read ({error.strerror})"
        except ValueError as error:
            found.skipped[name] = str(error).rstrip(".")
        else:
            original = Original(files[name], name, read.has_alpha)
            found.tasks.append(Task(read.key, number, Prompt(read.prompt), 0, original))
    found.missing = rows.unused
    return found
