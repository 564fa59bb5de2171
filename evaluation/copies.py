"""`fixed/`, as a function of the results: one file for each original, and the one that the report shows."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import PurePosixPath

from PIL import Image
from tqdm import tqdm

from ..common.files import never_ours, stamp_of, write_file
from . import summary
from .client import Json, PromptError
from .grafting import grafted
from .opening import opened
from .originals import comparable
from .store import Store, is_inside
from .worker import Task, content_of


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _names(wanted: str) -> Iterator[str]:
    path = PurePosixPath(wanted)
    yield wanted
    yield from (str(path.with_name(f"{path.stem}-{n}{path.suffix}")) for n in count(2))


def _as_png(name: str) -> str:
    """cat.jpg and cat.png may both be there."""
    return name if name.lower().endswith(".png") else f"{name}.png"


class Copies:
    """The store's ledger says which file is whose. A line goes in before its file does."""

    def __init__(self, store: Store, tasks: Sequence[Task]) -> None:
        self.store, self.folder = store, store.folder / "fixed"
        self.tasks = {task.key: task for task in tasks}
        # No other picture's copy may take an original's own name.
        self.reserved = {comparable(task.original.name) for task in tasks if task.original}
        store.ledger.drop_torn_line()
        self.entries = store.copies()
        # By an original's name, why it has no copy.
        self.failures: dict[str, str] = {}

    def _note(self, entry: Json) -> None:
        self.store.ledger.add(entry)
        if entry["key"]:
            self.entries[entry["file"]] = entry
        else:
            del self.entries[entry["file"]]

    def _is_as_written(self, entry: Json) -> bool:
        file = self.folder / entry["file"]
        return stamp_of(file) == entry.get("stamp") or _digest(file.read_bytes()) == entry["digest"]

    def _retire(self, entry: Json) -> None:
        """Nothing is deleted: its original may be gone. A file that the user has changed stays."""
        file = self.folder / entry["file"]
        if file.is_file() and self._is_as_written(entry):
            aside = self.store.folder / "set-aside" / entry["digest"][:16] / file.name
            aside.parent.mkdir(parents=True, exist_ok=True)
            file.replace(aside)
        self._note({**entry, "key": None})

    def _content(self, task: Task, record: Json) -> tuple[str, bytes]:
        assert task.original
        content = content_of(task)
        before, after = (
            Image.open(self.store.picture(record[stage]["files"][0])) for stage in summary.STAGES
        )
        attempts = (own for loop in summary.looped(record)[:1] for own in loop["attempts"][1:])
        steps = [own.get("instruction") or "Drawn again" for own in attempts if own["kept"]]
        with before, after:
            mended = grafted(opened(content), before, after, task.prompt.text, steps)
        return (_as_png(task.original.name), mended) if mended else (task.original.name, content)

    def _free_name(self, wanted: str, own: str) -> str:
        def is_free(name: str) -> bool:
            is_anothers = name != own and comparable(name) in self.reserved
            return not (is_anothers or (self.folder / name).exists())

        return next(filter(is_free, _names(wanted)))

    def write(self, record: Json) -> None:
        task = self.tasks[record["key"]]
        if "error" in record or not task.original:
            return
        try:
            wanted, content = self._content(task, record)
            name = self._free_name(wanted, task.original.name)
            self._note(entry := {"file": name, "key": task.key, "digest": _digest(content)})
            write_file(self.folder / name, content, never_ours)
            self._note({**entry, "stamp": stamp_of(self.folder / name)})
        except (OSError, ValueError, PromptError) as error:
            cause = getattr(error, "strerror", None) or error
            self.failures[task.original.name] = f"its copy can't be written ({cause})"

    def _shows(self, name: str, record: Json) -> bool:
        result = self.store.picture(record["after"]["files"][0])
        with suppress(OSError), Image.open(self.folder / name) as copy, Image.open(result) as kept:
            return copy.tobytes() == kept.tobytes()
        return False

    def _adopt_unlisted(self) -> None:
        """Earlier releases kept no ledger. A file of theirs is known by its pixels."""
        for record in self.store.journal:
            name = _as_png(record.get("name", ""))
            if "after" in record and is_inside(name) and self._shows(name, record):
                digest = _digest((self.folder / name).read_bytes())
                self._note({"file": name, "key": "unlisted", "digest": digest})

    def settle(self) -> None:
        """Sets aside what no result stands behind any more, and writes what is missing."""
        if not self.store.ledger.file.stat().st_size:
            self._adopt_unlisted()
        results = {own["key"]: own for own in self.store.results() if "error" not in own}
        for entry in list(self.entries.values()):
            if entry["key"] not in results or not (self.folder / entry["file"]).is_file():
                self._retire(entry)
        written = {entry["key"] for entry in self.entries.values()}
        due = [record for key, record in results.items() if key not in written]
        for record in tqdm(due, "Copying", unit="picture", leave=False) if due else ():
            self.write(record)
