"""Reads a folder of finished pictures, and finds the prompt of each."""

import hashlib
import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from ..common.files import change_stamp, named_by_us, write_file
from ..common.mllm import checked_prompt
from .metadata import prompt_of_text, saved_prompt
from .opening import open_picture
from .prompts import Prompt
from .tables import read_table, read_text
from .worker import Original, Task, original_key

MAX_PICTURES = 100_000
_PICTURE_SUFFIXES = ".png .jpg .jpeg .jfif .jpe .webp .bmp .tif .tiff .gif .avif .heic .jxl".split()
_DEFAULT_TABLE_NAMES = ("prompts.csv", "prompts.tsv", "metadata.csv")
NAME_COLUMNS = ("file", "file name", "filename", "image", "image name", "picture", "path", "name")
_PROMPT_COLUMNS = ("prompt", "text", "caption")
_INDEX_FILE = "originals.json"


@dataclass(frozen=True)
class _IndexEntry:
    """What was read from one picture, valid until its file or its supplied prompt changes.

    The field names are the keys in originals.json.
    """

    stamp: str
    # The prompt from a table or a text file, or an empty string if there was none.
    given: str
    key: str
    prompt: str
    has_alpha: bool
    # Of the file's bytes alone.
    digest: str = ""
    # Why `prompt` is empty, if it is.
    doubt: str = ""


@dataclass
class Folder:
    """A folder of pictures, with a task for each that can be mended."""

    path: Path
    tasks: list[Task] = field(default_factory=list)
    # Why a picture has no task, by the picture's name.
    skipped: dict[str, str] = field(default_factory=dict)
    # The names in the table that match no picture.
    missing: list[str] = field(default_factory=list)
    index_entries: dict[str, _IndexEntry] = field(default_factory=dict)
    # The tasks of those skipped pictures that lack only a prompt.
    promptless: list[Task] = field(default_factory=list)

    def as_amended(self, prompts: Mapping[str, str], struck: Collection[str]) -> "Folder":
        """Returns the folder without the struck pictures, and with other prompts for some."""
        tasks = []
        for task in sorted([*self.tasks, *self.promptless], key=lambda task: task.number):
            assert task.original
            if (name := task.original.name) in prompts:
                prompt = checked_prompt(prompts[name])
                key = original_key(name, prompt, task.original.file.read_bytes())
                task = replace(task, key=key, prompt=Prompt(prompt))
            if task.prompt.text and name not in struck:
                tasks.append(task)
        settled = {*prompts, *struck}
        skipped = {name: cause for name, cause in self.skipped.items() if name not in settled}
        return replace(self, tasks=tasks, skipped=skipped, promptless=[])

    def save_index(self, output: Path) -> None:
        """Saves what was read from each picture, so that a resumed run decodes nothing."""
        pictures = {name: asdict(entry) for name, entry in self.index_entries.items()}
        content = json.dumps({"folder": str(self.path), "pictures": pictures})
        write_file(output / _INDEX_FILE, content.encode(), named_by_us)


def _load_index(folder: Path, output: Path) -> dict[str, _IndexEntry]:
    """Returns the entries that an earlier run saved. Raises if it read another folder."""
    try:
        index = json.loads((output / _INDEX_FILE).read_bytes())
        earlier_folder = Path(index["folder"])
        entries = {name: _IndexEntry(**fields) for name, fields in index["pictures"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
    if earlier_folder.is_dir() and not earlier_folder.samefile(folder):
        raise ValueError(f"{output} holds the copies of {earlier_folder}. Choose another --output.")
    return entries


def _is_a_run(folder: Path) -> bool:
    return (folder / "run.json").is_file() and (folder / "results.jsonl").is_file()


def _walk(folder: Folder, output: Path) -> Iterator[Path]:
    """Yields the folder's files, except hidden ones and our own results.

    A subfolder that is unreadable or a link is noted in `folder.skipped`.
    """

    def skip(path: str | Path, cause: str) -> None:
        folder.skipped[f"{Path(path).relative_to(folder.path).as_posix()}/"] = cause

    def unreadable(error: OSError) -> None:
        skip(error.filename, f"it can't be read ({error.strerror})")

    for parent, subfolder_names, files in os.walk(folder.path, onerror=unreadable):
        subfolders = [Path(parent, name) for name in subfolder_names if not name.startswith(".")]
        subfolder_names[:] = [
            path.name for path in subfolders if path != output and not _is_a_run(path)
        ]
        for link in filter(Path.is_symlink, subfolders):
            skip(link, "it is a link to a folder. Run fix on that folder itself")
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def normalise_name(name: str) -> str:
    """Returns a file name in a form that compares equal across systems.

    Systems differ in their slashes, their letter case and how they store an accent.
    """
    plain = unicodedata.normalize("NFKC", name).replace("\\", "/").casefold()
    return PurePosixPath(plain).as_posix()


class _Table:
    """A table of file names and prompts. A row is for the picture that it names most exactly."""

    def __init__(self, file: Path | None, folder: Path, names: Sequence[str]) -> None:
        self.folder = folder
        self.rows = _read_rows(file) if file else {}
        # For each spelling, the pictures that it fits, each with how loosely it does.
        self.matches: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for name in names if self.rows else ():
            for looseness, spelling in enumerate(self._spellings(name)):
                self.matches[spelling].append((looseness, name))

    def _spellings(self, name: str) -> list[str]:
        """Returns the ways in which a row may name that picture, the most exact first."""
        relative = PurePosixPath(name)
        paths = self.folder / name, relative, relative.with_suffix(""), relative.name, relative.stem
        return [normalise_name(str(path)) for path in paths]

    @property
    def unmatched_names(self) -> list[str]:
        return sorted(self.rows.keys() - self.matches.keys())

    def prompt_for(self, name: str, has_text_file: bool) -> str:
        """Returns the table's prompt for a picture, or an empty string. Raises if ambiguous."""
        for looseness, spelling in enumerate(self._spellings(name)):
            if spelling not in self.rows or min(self.matches[spelling])[0] < looseness:
                continue
            folders = {
                PurePosixPath(picture).parent
                for rank, picture in self.matches[spelling]
                if rank == looseness
            }
            if len(folders) > 1 and has_text_file:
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
    """Returns the prompts that the table gives each file, by the file's normalised name."""
    rows = read_table(table, _PROMPT_COLUMNS) or []
    headings = {heading for row in rows for heading in row}
    name_column = next((column for column in NAME_COLUMNS if column in headings), None)
    prompt_column = next((column for column in _PROMPT_COLUMNS if column in headings), None)
    if not (name_column and prompt_column):
        raise ValueError(
            f"{table.name} needs the columns file and prompt, with a row for each picture."
        )
    prompts = defaultdict(set)
    for row in rows:
        if text := row.get(prompt_column, "").replace("\N{NO-BREAK SPACE}", " ").strip():
            prompts[normalise_name(row.get(name_column, ""))].add(text)
    return prompts


def _supplied_prompt(name: str, table: _Table, files: Mapping[str, Path]) -> str:
    """Returns a picture's prompt from the table, or else its text file, or else an empty string."""
    txt_names = f"{name}.txt", str(PurePosixPath(name).with_suffix(".txt"))
    spellings = (spelling for txt in txt_names for spelling in (txt, txt.casefold()))
    text_file = next(filter(None, map(files.get, spellings)), None)
    text = table.prompt_for(name, bool(text_file)) or (read_text(text_file) if text_file else "")
    return prompt_of_text(text, PurePosixPath(name).name)


def _read_picture(
    file: Path, name: str, supplied_prompt: str, cached: _IndexEntry | None
) -> _IndexEntry:
    """Returns the entry for a picture, which is `cached` if that is still valid."""
    stamp = change_stamp(file)
    if cached and cached.digest and (cached.stamp, cached.given) == (stamp, supplied_prompt):
        return cached
    picture = open_picture(content := file.read_bytes())
    try:
        if not (text := supplied_prompt or saved_prompt(picture, file.name)):
            raise ValueError(f"it has no prompt. Put one in {file.stem}.txt, or in a table")
        prompt, doubt = checked_prompt(text.replace("\N{NO-BREAK SPACE}", " ")), ""
    except ValueError as error:
        prompt, doubt = "", str(error).rstrip(".")
    return _IndexEntry(
        stamp,
        supplied_prompt,
        original_key(name, prompt, content),
        prompt,
        picture.has_transparency_data,
        hashlib.sha256(content).hexdigest(),
        doubt,
    )


def read_folder(folder: Path, output: Path, table: Path | None = None) -> Folder:
    """Returns the folder, with a task for each picture that can be read and has a prompt.

    A prompt comes from the table, or else from a text file, or else from the picture itself.
    """
    folder, output = folder.resolve(), output.resolve()
    if folder.is_relative_to(output):
        raise ValueError(
            f"The pictures are inside {output}, where results go. Choose another --output."
        )
    result = Folder(folder)
    files = {
        file.relative_to(folder).as_posix(): file
        for file in sorted(_walk(result, output) if folder.is_dir() else ())
    }
    names = [name for name, file in files.items() if file.suffix.lower() in _PICTURE_SUFFIXES]
    if not 0 < len(names) <= MAX_PICTURES:
        raise ValueError(
            f"{folder} has {len(names):,} pictures. Name a folder of 1 to {MAX_PICTURES:,}."
        )
    files_by_name = {name.casefold(): file for name, file in files.items()} | files
    cached = _load_index(folder, output)
    table = table or next(
        (files_by_name[name] for name in _DEFAULT_TABLE_NAMES if name in files_by_name), None
    )
    prompt_table = _Table(table, folder, names)
    for number, name in enumerate(tqdm(names, "Reading", unit="picture", leave=False), 1):
        try:
            supplied_prompt = _supplied_prompt(name, prompt_table, files_by_name)
            entry = _read_picture(files[name], name, supplied_prompt, cached.get(name))
            result.index_entries[name] = entry
        except OSError as error:
            result.skipped[name] = f"it can't be read ({error.strerror})"
        except ValueError as error:
            result.skipped[name] = str(error).rstrip(".")
        else:
            original = Original(files[name], name, entry.has_alpha)
            task = Task(entry.key, number, Prompt(entry.prompt), 0, original)
            (result.promptless if entry.doubt else result.tasks).append(task)
            if entry.doubt:
                result.skipped[name] = entry.doubt
    result.missing = prompt_table.unmatched_names
    return result
