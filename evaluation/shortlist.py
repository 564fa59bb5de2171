"""A dry run's list of what it would mend, from which the user can strike pictures."""

import json
from collections.abc import Mapping
from pathlib import Path

from ..common.files import named_by_us, write_file
from .originals import NAME_COLUMNS, normalise_name
from .tables import read_table, write_table

_HEADER = ("file", "mend", "faults", "prompt")
_YES_OR_NO = dict.fromkeys(("yes", "y", "x", "1", "true"), True) | dict.fromkeys(
    ("no", "n", "", "0", "false"), False
)


class Shortlist:
    """The table to-mend.csv in a run's folder."""

    def __init__(self, output: Path) -> None:
        self.file = output / "to-mend.csv"
        # This file holds the names that the table had when written, which reveals a deleted row.
        self._listed_file = output / "dry-run" / "listed.json"

    def _read_choices(self) -> dict[str, bool]:
        """Returns whether each row says to mend its picture, by the picture's normalised name."""
        rows = read_table(self.file, NAME_COLUMNS)
        if rows is None:
            raise ValueError(f"{self.file} has lost its header. Restore it, or delete the file.")
        wanted = {}
        for row in rows:
            name = next((row[column] for column in NAME_COLUMNS if column in row), "")
            if (answer := row.get("mend", "yes").lower()) not in _YES_OR_NO:
                raise ValueError(
                    f"In {self.file.name}, mend is {answer[:40]!r} for {name}. Write yes or no."
                )
            wanted[normalise_name(name).removeprefix("'")] = _YES_OR_NO[answer]
        return wanted

    def _listed_names(self) -> list[str]:
        """Returns the names that the table had when it was written."""
        return (
            list(json.loads(self._listed_file.read_bytes())) if self._listed_file.exists() else []
        )

    def struck(self, names: list[str]) -> list[str]:
        """Returns the names whose row the user has deleted, or has set to no."""
        if not (self.file.exists() and self._listed_file.exists()):
            return []
        wanted, listed = self._read_choices(), set(self._listed_names())
        return [
            name
            for name in names
            if not wanted.get(normalise_name(name).removeprefix("'"), name not in listed)
        ]

    def write(self, faults: Mapping[str, tuple[str, str]], struck: list[str]) -> None:
        """Writes the table. A picture that was struck stays struck.

        `faults` holds each picture's failed questions and its prompt, by the picture's name.
        """
        if self.file.exists() and not self._listed_file.exists():
            raise ValueError(f"{self.file} is there already, and is not ours. Move it.")
        # A strike outlasts a run in which its picture was absent or unreadable.
        struck = list(dict.fromkeys([*struck, *self.struck(self._listed_names())]))
        rows = [[name, "yes", questions, prompt] for name, (questions, prompt) in faults.items()]
        rows += [[name, "no", "", ""] for name in struck]
        write_file(self._listed_file, json.dumps([name for name, *_ in rows]).encode(), named_by_us)
        write_table(self.file, _HEADER, rows, named_by_us)
