"""A run's folder: its settings, one line for each result, and the pictures."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..common.files import check_may_write, named_by_us, never_ours, starts_with, write_file
from .client import Json

FORMAT_VERSION = 1
# The cause, among those of skipped pictures, that is no failure.
STRUCK = "you struck it from to-mend.csv"
_RESULT_FIELDS = "key", "number", "prompt", "seed"


@dataclass(frozen=True)
class Journal:
    """A JSON Lines file that survives a kill: a line counts once its line end is on the disk."""

    file: Path
    # The keys that every record must have.
    required_keys: tuple[str, ...] = ()

    def _parse_line(self, line: bytes, number: int) -> Json:
        with suppress(ValueError):
            record = json.loads(line)
            if isinstance(record, dict) and record.keys() >= set(self.required_keys):
                return record
        raise ValueError(f"Line {number} of {self.file} is damaged. Delete it.")

    def __iter__(self) -> Iterator[Json]:
        if not self.file.exists():
            return
        with self.file.open("rb") as stream:
            for number, line in enumerate(stream, 1):
                if line.strip() and line.endswith(b"\n"):
                    yield self._parse_line(line, number)

    def drop_torn_line(self) -> None:
        """Cuts off a last line that a kill left unfinished, and creates the file if absent."""
        with self.file.open("a+b") as stream:
            stream.seek(0)
            stream.truncate(sum(len(line) for line in stream if line.endswith(b"\n")))

    def add(self, record: Json) -> None:
        with self.file.open("ab") as stream:
            stream.write(json.dumps(record).encode() + b"\n")
            stream.flush()
            os.fsync(stream.fileno())


def _read_object(file: Path, *fields: str) -> Json:
    """Returns the JSON object in a file, or raises if it is damaged or lacks one of `fields`."""
    with suppress(ValueError):
        content = json.loads(file.read_bytes())
        if isinstance(content, dict) and content.keys() >= set(fields):
            return content
    raise ValueError(
        f"{file} is empty, damaged or not grape-moce's. Restore it, or start a run in a new folder."
    )


def is_inside(name: str) -> bool:
    """Returns whether a relative name stays inside its folder.

    A run's folder may come from a stranger, and must not be able to have other files moved.
    """
    return not Path(name).anchor and ".." not in Path(name).parts


def prompt_digest(key: str) -> str:
    """Returns the prompt's digest from a result's key, which has the form digest-seed."""
    return key.partition("-")[0]


@dataclass(frozen=True)
class Store:
    """Reads and writes the files in a run's folder."""

    folder: Path

    @property
    def settings(self) -> Json:
        """Returns the content of run.json: the format's version, the run's id and its recipe."""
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
        """Returns the journal of results, which has a line for each try at a task."""
        return Journal(self.folder / "results.jsonl", _RESULT_FIELDS)

    @property
    def ledger(self) -> Journal:
        """Returns the journal of the copies in `fixed/`."""
        return Journal(self.folder / "copies.jsonl", ("file", "key", "digest"))

    def copies(self) -> dict[str, Json]:
        """Returns the latest ledger entry of each current copy, by its name in `fixed/`."""
        latest = {entry["file"]: entry for entry in self.ledger}
        return {name: entry for name, entry in latest.items() if entry["key"] and is_inside(name)}

    def success_by_key(self) -> dict[str, bool]:
        """Returns whether the last try at each task succeeded, by the task's key."""
        return {record["key"]: "error" not in record for record in self.journal}

    def set_current_prompts(self, numbers: Mapping[str, int], seeds: int) -> None:
        """Saves the digest and number of each prompt that is now to be run, and on how many seeds."""
        content = json.dumps({"current_prompts": numbers, "seeds": seeds}).encode()
        write_file(self.folder / "current.json", content, starts_with(b'{"current_prompts"'))

    def set_skipped(self, causes: Mapping[str, str]) -> None:
        """Saves why each skipped picture was never tried, by the picture's name."""
        content = json.dumps({"skipped_pictures": causes}).encode()
        write_file(self.folder / "skipped.json", content, starts_with(b'{"skipped_pictures"'))

    def skipped(self) -> dict[str, str]:
        """Returns why each skipped picture was never tried, by the picture's name."""
        if not (file := self.folder / "skipped.json").exists():
            return {}
        return dict(_read_object(file, "skipped_pictures")["skipped_pictures"])

    def results(self) -> list[Json]:
        """Returns the last record of each task whose prompt is still current, in prompt order."""
        latest = list({record["key"]: record for record in self.journal}.values())
        if (file := self.folder / "current.json").exists():
            numbers = _read_object(file, "current_prompts")["current_prompts"]
            numbered = ((record, numbers.get(prompt_digest(record["key"]))) for record in latest)
            latest = [{**record, "number": number} for record, number in numbered if number]
        return sorted(latest, key=lambda record: (record["number"], record["seed"]))

    def untried_count(self) -> int:
        """Returns how many tasks, of the current prompts and seeds, have no record at all."""
        if not (file := self.folder / "current.json").exists():
            return 0
        current = _read_object(file, "current_prompts")
        tried = {(prompt_digest(record["key"]), record["seed"]) for record in self.journal}
        prompts, seeds = current["current_prompts"], int(current.get("seeds", 1))
        return len(prompts) * seeds - sum(prompt in prompts and n < seeds for prompt, n in tried)

    def picture(self, name: str) -> Path:
        """Returns the path of a stored picture."""
        # Only the base name is used, so that a stranger's folder can't put other files in a report.
        return self.folder / "images" / Path(name).name

    def add(self, record: Json, pictures: Mapping[str, bytes]) -> None:
        """Stores a result's pictures, and then its record."""
        for name, content in pictures.items():
            write_file(self.picture(name), content, named_by_us)
        self.journal.add(record)


def _has_only_failures(store: Store) -> bool:
    """Returns whether the run has records, and none of them holds any work."""
    records = list(store.journal)  # This includes prompts that have left the file.
    return bool(records) and not any("after" in record or "loops" in record for record in records)


def _start_or_resume(store: Store, recipe: Json) -> None:
    """Creates the run, or checks that the one in the folder has the same recipe."""
    file = store.folder / "run.json"
    settings = {"version": FORMAT_VERSION, "id": str(uuid.uuid4()), "recipe": recipe}
    content = json.dumps(settings, indent=1).encode()
    if not file.exists():
        for journal in ("results.jsonl", "proposals.jsonl"):
            check_may_write(store.folder / journal, never_ours)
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
    """Yields the locked store of a new or resumed run.

    `recipe` is everything that must not change between starting and resuming.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            _start_or_resume(store := Store(folder), recipe)
            yield store
    except Timeout:
        raise ValueError(f"Another grape-moce is writing to {folder}. Let it finish.") from None
