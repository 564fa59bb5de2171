"""The `fixed/` folder: one copy of each original, which is the result that the report shows."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import PurePosixPath

from PIL import Image
from tqdm import tqdm

from ..common.files import change_stamp, never_ours, write_file
from . import summary
from .client import Json, PromptError
from .grafting import graft_repairs
from .opening import open_picture
from .originals import normalise_name
from .store import Store, is_inside
from .worker import Task, original_key, read_original


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _numbered_names(wanted: str) -> Iterator[str]:
    """Yields the wanted name, and then the same with -2, -3 and so on."""
    path = PurePosixPath(wanted)
    yield wanted
    yield from (str(path.with_name(f"{path.stem}-{n}{path.suffix}")) for n in count(2))


def _as_png(name: str) -> str:
    """Returns the name with .png appended if it lacks it, since cat.jpg and cat.png may coexist."""
    return name if name.lower().endswith(".png") else f"{name}.png"


class Copies:
    """Keeps `fixed/` in step with a run's results.

    The store's ledger says which file belongs to which result. A line goes in before its file does.
    """

    def __init__(self, store: Store, tasks: Sequence[Task]) -> None:
        self.store = store
        self.folder = store.folder / "fixed"
        self.tasks = {task.key: task for task in tasks}
        # An original's name is reserved for its own copy.
        self.reserved_names = {
            normalise_name(task.original.name) for task in tasks if task.original
        }
        store.ledger.drop_torn_line()
        self.entries = store.copies()
        # Why an original has no copy, by the original's name.
        self.failures: dict[str, str] = {}
        self.set_aside_count = 0
        # Without their reports, which a large folder has too many of to hold.
        record_by_key = {
            record["key"]: {field: record.get(field) for field in ("key", "name", "prompt")}
            for record in store.journal
        }
        # The files and results of the earlier copies, by their original's name.
        self._earlier: dict[str | None, list[tuple[str, Json]]] = defaultdict(list)
        for file, entry in self.entries.items():
            record = record_by_key.get(entry["key"], {})
            self._earlier[record.get("name")].append((file, record))

    def _add_to_ledger(self, entry: Json) -> None:
        """Adds an entry to the ledger. An entry without a key withdraws its file."""
        self.store.ledger.add(entry)
        if entry["key"]:
            self.entries[entry["file"]] = entry
        else:
            del self.entries[entry["file"]]

    def _is_as_written(self, entry: Json) -> bool:
        """Returns whether the entry's file is unchanged since we wrote it."""
        file = self.folder / entry["file"]
        has_same_stamp = change_stamp(file) == entry.get("stamp")
        return has_same_stamp or _digest(file.read_bytes()) == entry["digest"]

    def _set_aside(self, entry: Json) -> None:
        """Withdraws a copy from the ledger, and moves its file to `set-aside/`.

        Nothing is deleted, because the original may be gone. A file that the user has changed stays
        where it is.
        """
        file = self.folder / entry["file"]
        if file.is_file() and self._is_as_written(entry):
            destination = self.store.folder / "set-aside" / entry["digest"][:16] / file.name
            destination.parent.mkdir(parents=True, exist_ok=True)
            file.replace(destination)
            self.set_aside_count += 1
        self._add_to_ledger({**entry, "key": None})

    def _build_copy(self, task: Task, record: Json) -> tuple[str, bytes]:
        """Returns the copy's name and bytes, which are the original's if nothing was mended."""
        assert task.original
        content = read_original(task)
        before, after = (
            Image.open(self.store.picture(record[stage]["files"][0])) for stage in summary.STAGES
        )
        loops = summary.loop_reports(record)[:1]
        attempts = (attempt for loop in loops for attempt in loop["attempts"][1:])
        steps = [
            attempt.get("instruction") or "Drawn again" for attempt in attempts if attempt["kept"]
        ]
        with before, after:
            mended = graft_repairs(open_picture(content), before, after, task.prompt.text, steps)
        return (_as_png(task.original.name), mended) if mended else (task.original.name, content)

    def _set_aside_earlier(self, task: Task) -> None:
        """Sets aside the original's copies for other prompts. Another picture's of its name stay."""
        assert task.original
        for file, record in self._earlier.pop(name := task.original.name, ()):
            is_its_own = original_key(name, record["prompt"], read_original(task)) == record["key"]
            if is_its_own and file in self.entries:
                self._set_aside(self.entries[file])

    def _free_name(self, wanted: str, original_name: str) -> str:
        """Returns the first variant of `wanted` that is neither taken nor another original's."""

        def is_free(name: str) -> bool:
            is_reserved = name != original_name and normalise_name(name) in self.reserved_names
            return not (is_reserved or (self.folder / name).exists())

        return next(filter(is_free, _numbered_names(wanted)))

    def write(self, record: Json) -> None:
        """Writes the copy for a successful result, or notes in `failures` why it can't."""
        task = self.tasks[record["key"]]
        if "error" in record or not task.original:
            return
        try:
            wanted, content = self._build_copy(task, record)
            self._set_aside_earlier(task)
            name = self._free_name(wanted, task.original.name)
            entry = {"file": name, "key": task.key, "digest": _digest(content)}
            self._add_to_ledger(entry)
            write_file(self.folder / name, content, never_ours)
            self._add_to_ledger({**entry, "stamp": change_stamp(self.folder / name)})
        except (OSError, ValueError, PromptError) as error:
            cause = getattr(error, "strerror", None) or error
            self.failures[task.original.name] = f"its copy can't be written ({cause})"

    def _matches_result(self, name: str, record: Json) -> bool:
        """Returns whether the file of that name has the same pixels as the record's result."""
        result_file = self.store.picture(record["after"]["files"][0])
        with (
            suppress(OSError),
            Image.open(self.folder / name) as copy,
            Image.open(result_file) as result,
        ):
            return copy.tobytes() == result.tobytes()
        return False

    def _adopt_unlisted(self) -> None:
        """Enters the copies of earlier releases, which kept no ledger, known by their pixels."""
        for record in self.store.journal:
            name = _as_png(record.get("name", ""))
            if "after" in record and is_inside(name) and self._matches_result(name, record):
                digest = _digest((self.folder / name).read_bytes())
                self._add_to_ledger({"file": name, "key": "unlisted", "digest": digest})
                self._earlier[record["name"]].append((name, record))

    def synchronise(self) -> None:
        """Writes the copies that are missing. One whose original is gone or struck stays."""
        if not self.store.ledger.file.stat().st_size:
            self._adopt_unlisted()
        results = {
            record["key"]: record for record in self.store.results() if "error" not in record
        }
        for entry in list(self.entries.values()):
            if not (self.folder / entry["file"]).is_file():
                self._set_aside(entry)
        written_keys = {entry["key"] for entry in self.entries.values()}
        unwritten = [record for key, record in results.items() if key not in written_keys]
        for record in tqdm(unwritten, "Copying", unit="picture", leave=False) if unwritten else ():
            self.write(record)
