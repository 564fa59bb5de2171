"""A run's folder: its settings, one line for each result, and the pictures."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..common.files import claim, named_by_us, never_ours, starts_with, write_file
from .client import Json

FORMAT_VERSION = 1
_RESULT_FIELDS = "key", "number", "prompt", "seed"


@dataclass(frozen=True)
class Journal:
    """JSON Lines that survive a kill: a line counts once its line end is on the disk."""

    file: Path
    # What every record has.
    fields: tuple[str, ...] = ()

    def _record(self, line: bytes, number: int) -> Json:
        with suppress(ValueError):
            record = json.loads(line)
            if isinstance(record, dict) and record.keys() >= set(self.fields):
                return record
        raise ValueError(f"Line {number} of {self.file} is damaged. Delete it.")

    def __iter__(self) -> Iterator[Json]:
        if not self.file.exists():
            return
        with self.file.open("rb") as stream:
            for number, line in enumerate(stream, 1):
                if line.strip() and line.endswith(b"\n"):
                    yield self._record(line, number)

    def drop_torn_line(self) -> None:
        with self.file.open("a+b") as stream:
            stream.seek(0)
            stream.truncate(sum(len(line) for line in stream if line.endswith(b"\n")))

    def add(self, record: Json) -> None:
        with self.file.open("ab") as stream:
            stream.write(json.dumps(record).encode() + b"\n")
            stream.flush()
            os.fsync(stream.fileno())


def _read_object(file: Path, *fields: str) -> Json:
    with suppress(ValueError):
        content = json.loads(file.read_bytes())
        if isinstance(content, dict) and content.keys() >= set(fields):
            return content
    raise ValueError(
        f"{file} is empty, damaged or not grape-moce's. Restore it, or start a run in a new folder."
    )


def is_inside(name: str) -> bool:
    """A folder from a stranger must not have other files moved."""
    return not Path(name).anchor and ".." not in Path(name).parts


def prompt_of(key: str) -> str:
    """A result's key is its prompt's digest, a hyphen and its seed."""
    return key.partition("-")[0]


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def settings(self) -> Json:
        file = self.folder / "run.json"
        if not file.is_file():
            raise ValueError(
                f"{self.folder} holds no run. Name a folder that `fix`, `run` or `mine` made."
            )
        settings = _read_object(file, "version", "id", "recipe")
        if settings["version"] > FORMAT_VERSION:
            raise ValueError(f"{self.folder} is in a newer format. Update grape-moce.")
        return settings

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / "results.jsonl", _RESULT_FIELDS)

    @property
    def ledger(self) -> Journal:
        return Journal(self.folder / "copies.jsonl", ("file", "key", "digest"))

    def copies(self) -> dict[str, Json]:
        """By its name in fixed/, the last line on each copy that stands."""
        latest = {entry["file"]: entry for entry in self.ledger}
        return {name: own for name, own in latest.items() if own["key"] and is_inside(name)}

    def outcomes(self) -> dict[str, bool]:
        """By key, whether the last try succeeded."""
        return {record["key"]: "error" not in record for record in self.journal}

    def set_current(self, numbers: Mapping[str, int]) -> None:
        """The digests of the prompts that the prompt file now holds, each with its place there."""
        content = json.dumps({"current_prompts": numbers}).encode()
        write_file(self.folder / "current.json", content, starts_with(b'{"current_prompts"'))

    def set_skipped(self, causes: Mapping[str, str]) -> None:
        """By name, the pictures that were never tried."""
        content = json.dumps({"skipped_pictures": causes}).encode()
        write_file(self.folder / "skipped.json", content, starts_with(b'{"skipped_pictures"'))

    def skipped(self) -> dict[str, str]:
        file = self.folder / "skipped.json"
        return (
            dict(_read_object(file, "skipped_pictures")["skipped_pictures"])
            if file.exists()
            else {}
        )

    def results(self) -> list[Json]:
        """The last record of each key, in the order of the prompts, for those still wanted."""
        latest = list({record["key"]: record for record in self.journal}.values())
        if (file := self.folder / "current.json").exists():
            numbers = _read_object(file, "current_prompts")["current_prompts"]
            places = ((record, numbers.get(prompt_of(record["key"]))) for record in latest)
            latest = [{**record, "number": number} for record, number in places if number]
        return sorted(latest, key=lambda record: (record["number"], record["seed"]))

    def picture(self, name: str) -> Path:
        # A folder from a stranger must not put other files into a report.
        return self.folder / "images" / Path(name).name

    def add(self, record: Json, pictures: Mapping[str, bytes]) -> None:
        for name, content in pictures.items():
            write_file(self.picture(name), content, named_by_us)
        self.journal.add(record)


def _has_only_failures(store: Store) -> bool:
    records = list(store.journal)  # With those of prompts that have left the file.
    return bool(records) and not any("after" in own or "loops" in own for own in records)


def _begin(store: Store, recipe: Json) -> None:
    file = store.folder / "run.json"
    settings = {"version": FORMAT_VERSION, "id": str(uuid.uuid4()), "recipe": recipe}
    content = json.dumps(settings, indent=1).encode()
    if not file.exists():
        for journal in ("results.jsonl", "proposals.jsonl"):
            claim(store.folder / journal, never_ours)
        write_file(file, content, never_ours)
    elif store.settings["recipe"] != recipe and _has_only_failures(store):
        write_file(file, content, named_by_us)  # The workflow has been mended since.
    if store.settings["recipe"] != recipe:
        raise ValueError(
            f"{store.folder} holds a run of another workflow or other options. Choose a new --output."
        )
    (store.folder / "images").mkdir(exist_ok=True)
    store.journal.drop_torn_line()


@contextmanager
def open_store(folder: Path, recipe: Json) -> Iterator[Store]:
    """Starts or resumes. `recipe` is everything that must not change in between."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            _begin(store := Store(folder), recipe)
            yield store
    except Timeout:
        raise ValueError(f"Another grape-moce is writing to {folder}. Let it finish.") from None
