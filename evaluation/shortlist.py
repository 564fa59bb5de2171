"""to-mend.csv, which is the user's file: we add rows to it and read it, and change none."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..common.files import named_by_us, write_file
from .originals import NAME_COLUMNS, Folder, normalise_name
from .tables import append_rows, read_table, write_table

_HEADER = ("file", "mend", "faults", "prompt")
_YES_OR_NO = dict.fromkeys(("yes", "y", "x", "1", "true"), True) | dict.fromkeys(
    ("no", "n", "", "0", "false"), False
)


class _Listed(NamedTuple):
    """A row as we wrote it, which shows what the user has deleted or changed since."""

    name: str
    # Of the picture's bytes. Earlier releases kept neither this nor the prompt.
    digest: str = ""
    prompt: str | None = None


def _row_name(name: str) -> str:
    """Returns a name as it compares equal after a spreadsheet has saved it."""
    return normalise_name(name.strip().removeprefix("'").strip())


def _plain(prompt: str) -> str:
    return " ".join(prompt.strip().removeprefix("'").split())


class Shortlist:
    """The table in a run's folder, as it applies to the pictures that are in `folder` now."""

    def __init__(self, output: Path, folder: Folder) -> None:
        self.file, self._record = output / "to-mend.csv", output / ".to-mend.json"
        self._entries = folder.index_entries
        record = self._record if self._record.exists() else output / "dry-run" / "listed.json"
        listed = json.loads(record.read_bytes()) if record.exists() and self.file.exists() else []
        self._listed = [_Listed(row) if isinstance(row, str) else _Listed(*row) for row in listed]

    @cached_property
    def _rows(self) -> dict[str, dict[str, str]]:
        """The table's rows, by their picture's name."""
        rows = read_table(self.file, NAME_COLUMNS) if self.file.exists() else []
        if rows is None:
            raise ValueError(f"{self.file} has lost its header. Restore it, or delete the file.")
        by_name: dict[str, dict[str, str]] = {}
        for row in rows:
            name = next((row[column] for column in NAME_COLUMNS if column in row), "")
            if (answer := row.setdefault("mend", "yes").lower()) not in _YES_OR_NO:
                raise ValueError(
                    f"In {self.file.name}, mend is {answer[:40]!r} for {name}. Write yes or no."
                )
            earlier = by_name.setdefault(_row_name(name), row)
            if name and _YES_OR_NO[earlier["mend"].lower()] != _YES_OR_NO[answer]:
                raise ValueError(f"{self.file.name} says both yes and no for {name}. Delete one.")
        return by_name

    def _matches(self) -> Iterator[tuple[str, _Listed | None, dict[str, str] | None]]:
        """Yields each picture with what we wrote of it, and its row. A row follows a renamed picture."""
        by_name = {listed.name: listed for listed in self._listed}
        by_both = {(listed.name, listed.digest): listed for listed in self._listed}
        current = {(name, entry.digest) for name, entry in self._entries.items()}
        moved = {listed.digest: listed for pair, listed in by_both.items() if pair not in current}
        for name, entry in self._entries.items():
            listed = (
                by_both.get((name, entry.digest)) or moved.get(entry.digest) or by_name.get(name)
            )
            row = self._rows.get(_row_name(listed.name)) if listed else None
            is_anothers = not listed and name in by_name
            yield name, listed, row or (None if is_anothers else self._rows.get(_row_name(name)))

    @property
    def struck(self) -> list[str]:
        """The pictures whose row the user has deleted, or has set to no."""
        return [
            name
            for name, listed, row in self._matches()
            if (not _YES_OR_NO[row["mend"].lower()] if row else listed)
        ]

    @property
    def prompts(self) -> dict[str, str]:
        """The prompts that the user has changed, by picture."""
        return {
            name: row["prompt"].removeprefix("'")
            for name, listed, row in self._matches()
            if row and row.get("prompt")
            if _plain(row["prompt"])
            != _plain((listed and listed.prompt) or self._entries[name].prompt)
        }

    def add(self, faults: Mapping[str, tuple[str, str]]) -> None:
        """Adds a row for each picture that has never had one.

        `faults` holds each picture's failed questions and its prompt, by the picture's name.
        """
        known = {name for name, listed, row in self._matches() if listed or row}
        rows = [[name, "yes", *fault] for name, fault in faults.items() if name not in known]
        if self.file.exists():
            append_rows(
                self.file, NAME_COLUMNS, [dict(zip(_HEADER, row, strict=True)) for row in rows]
            )
        else:
            write_table(self.file, _HEADER, rows, named_by_us)
        added = [_Listed(name, self._entries[name].digest, prompt) for name, _, _, prompt in rows]
        write_file(self._record, json.dumps([*self._listed, *added]).encode(), named_by_us)
