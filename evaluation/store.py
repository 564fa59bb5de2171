"""A run's folder: its settings, one line for each result, and the pictures."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from .client import Json

FORMAT_VERSION = 1


def _write(file: Path, content: bytes, mode: str = "wb") -> None:
    with file.open(mode) as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


@dataclass(frozen=True)
class Journal:
    """JSON Lines that survive a kill: a line counts once its line end is on the disk."""

    file: Path

    def __iter__(self) -> Iterator[Json]:
        if not self.file.exists():
            return
        with self.file.open("rb") as stream:
            for number, line in enumerate(stream, 1):
                try:
                    if line.strip() and line.endswith(b"\n"):
                        yield json.loads(line)
                except ValueError:
                    raise ValueError(
                        f"Line {number} of {self.file} is damaged. Delete it."
                    ) from None

    def drop_torn_line(self) -> None:
        with self.file.open("a+b") as stream:
            stream.seek(0)
            stream.truncate(sum(len(line) for line in stream if line.endswith(b"\n")))

    def add(self, record: Json) -> None:
        _write(self.file, json.dumps(record).encode() + b"\n", "ab")


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def settings(self) -> Json:
        file = self.folder / "run.json"
        if not file.is_file():
            raise ValueError(
                f"{self.folder} holds no run. Name a folder that `run` or `mine` made."
            )
        settings: Json = json.loads(file.read_bytes())
        if settings["version"] > FORMAT_VERSION:
            raise ValueError(f"{self.folder} is in a newer format. Update grape-moce.")
        return settings

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / "results.jsonl")

    def outcomes(self) -> dict[str, bool]:
        """By key, whether the last try succeeded."""
        return {record["key"]: "error" not in record for record in self.journal}

    def results(self) -> list[Json]:
        """The last record of each key, in the order of the prompts."""
        latest = {record["key"]: record for record in self.journal}
        return sorted(latest.values(), key=lambda record: (record["number"], record["seed"]))

    def picture(self, name: str) -> Path:
        # A folder from a stranger must not put other files into a report.
        return self.folder / "images" / Path(name).name

    def add(self, record: Json, pictures: Mapping[str, bytes]) -> None:
        for name, content in pictures.items():
            _write(self.picture(name), content)
        self.journal.add(record)


def _begin(store: Store, recipe: Json) -> None:
    file, draft = store.folder / "run.json", store.folder / "run.json.part"
    if not file.exists():
        settings = {"version": FORMAT_VERSION, "id": str(uuid.uuid4()), "recipe": recipe}
        _write(draft, json.dumps(settings, indent=1).encode())
        draft.replace(file)
    if store.settings["recipe"] != recipe:
        raise ValueError(
            f"{store.folder} holds a run of another workflow or other options. Choose a new --output."
        )
    store.journal.drop_torn_line()


@contextmanager
def open_store(folder: Path, recipe: Json) -> Iterator[Store]:
    """Starts or resumes. `recipe` is everything that must not change in between."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            _begin(store := Store(folder), recipe)
            yield store
    except Timeout:
        raise ValueError(f"Another grape-moce is writing to {folder}. Let it finish.") from None
