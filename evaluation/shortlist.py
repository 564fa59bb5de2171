"""A dry run's list of what it would mend, from which the user can strike pictures."""

import json
from collections.abc import Mapping
from pathlib import Path

from ..common.files import named_by_us, write_file
from .originals import NAME_COLUMNS, comparable
from .tables import read_table, write_table

_HEADER = ("file", "mend", "faults", "prompt")
_ANSWERS = dict.fromkeys(("yes", "y", "x", "1", "true"), True) | dict.fromkeys(
    ("no", "n", "", "0", "false"), False
)


class Shortlist:
    def __init__(self, output: Path) -> None:
        self.file = output / "to-mend.csv"
        # The names that the file had when it was written, by which a deleted row is known.
        self._as_written = output / "dry-run" / "listed.json"

    def _wanted(self) -> dict[str, bool]:
        rows = read_table(self.file, NAME_COLUMNS)
        if rows is None:
            raise ValueError(f"{self.file} has lost its header. Restore it, or delete the file.")
        wanted = {}
        for row in rows:
            name = next((row[column] for column in NAME_COLUMNS if column in row), "")
            if (answer := row.get("mend", "yes").lower()) not in _ANSWERS:
                raise ValueError(
                    f"In {self.file.name}, mend is {answer[:40]!r} for {name}. Write yes or no."
                )
            wanted[comparable(name).removeprefix("'")] = _ANSWERS[answer]
        return wanted

    def _listed(self) -> list[str]:
        return list(json.loads(self._as_written.read_bytes())) if self._as_written.exists() else []

    def struck(self, names: list[str]) -> list[str]:
        """Those whose row is deleted, or says no."""
        if not (self.file.exists() and self._as_written.exists()):
            return []
        wanted, listed = self._wanted(), set(self._listed())
        return [
            name
            for name in names
            if not wanted.get(comparable(name).removeprefix("'"), name not in listed)
        ]

    def write(self, faults: Mapping[str, tuple[str, str]], struck: list[str]) -> None:
        """`faults` has them and the prompt, by name. What was struck stays so."""
        if self.file.exists() and not self._as_written.exists():
            raise ValueError(f"{self.file} is there already, and is not ours. Move it.")
        # A strike outlasts a run in which its picture was absent or unreadable.
        struck = list(dict.fromkeys([*struck, *self.struck(self._listed())]))
        rows = [[name, "yes", *own] for name, own in faults.items()]
        rows += [[name, "no", "", ""] for name in struck]
        write_file(self._as_written, json.dumps([name for name, *_ in rows]).encode(), named_by_us)
        write_table(self.file, _HEADER, rows, named_by_us)
