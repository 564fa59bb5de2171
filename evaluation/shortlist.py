"""to-mend.csv, which is the user's file: we add rows to it and read it, and change none."""

from collections.abc import Mapping
from itertools import chain, count
from pathlib import Path

from ..common.files import named_by_us
from .identities import Identity, read_record, recognise, write_record
from .originals import NAME_COLUMNS, Folder, normalise_name
from .tables import append_rows, read_table, write_table

_HEADER = ("file", "mend", "faults", "prompt")
_YES_OR_NO = dict.fromkeys(("yes", "y", "x", "1", "true"), True) | dict.fromkeys(
    ("no", "n", "", "0", "false"), False
)


def _row_name(name: str) -> str:
    """Returns a name as it compares equal after a spreadsheet has saved it."""
    return normalise_name(name.strip().removeprefix("'").strip())


def _plain(prompt: str) -> str:
    return " ".join(prompt.strip().removeprefix("'").split())


def _is_wanted(row: Mapping[str, str]) -> bool:
    return _YES_OR_NO[row["mend"].lower()]


def _read_rows(file: Path) -> dict[str, dict[str, str]]:
    """Returns the table's rows by their file cell, each with a mend and a prompt."""
    if (rows := read_table(file, NAME_COLUMNS)) is None:
        raise ValueError(f"{file} has lost its header. Restore it, or delete the file.")
    by_name: dict[str, dict[str, str]] = {}
    for cells in rows:
        name = next((cells[column] for column in NAME_COLUMNS if column in cells), "")
        if "mend" not in cells and "no" in map(str.lower, cells.values()):
            raise ValueError(f"{file.name} says no for {name}, but has no column named mend.")
        row = {"mend": "yes", "prompt": "", **cells}
        if (answer := row["mend"].lower()) not in _YES_OR_NO:
            raise ValueError(
                f"In {file.name}, mend is {answer[:40]!r} for {name}. Write yes or no."
            )
        pair = (by_name.setdefault(_row_name(name), row), row) if name else ()
        if len({(_is_wanted(one), _plain(one["prompt"])) for one in pair}) > 1:
            raise ValueError(f"{file.name} has rows for {name} that disagree. Delete one.")
    return by_name


class Shortlist:
    """The table in a run's folder, as it applies to the pictures that are in `folder` now."""

    def __init__(self, output: Path, folder: Folder) -> None:
        self.file = output / "to-mend.csv"
        present = {
            name: Identity(name, entry.digest, entry.prompt)
            for name, entry in folder.index_entries.items()
        }
        self._rows = _read_rows(self.file) if self.file.exists() else {}
        earlier = read_record(output, present) if self.file.exists() else []
        self._pictures, self._absent = recognise(present.values(), earlier)
        self._used_labels = {*self._rows, *self._owners()}
        self._follow_typed_names()

    def _owners(self) -> dict[str, Identity]:
        """Returns each picture that has had a row, by that row's name."""
        pictures = chain(self._absent, self._pictures.values())
        return {_row_name(picture.label): picture for picture in pictures if picture.label}

    def _row_of(self, picture: Identity) -> dict[str, str] | None:
        return self._rows.get(_row_name(picture.label)) if picture.label else None

    def _newly_named(self) -> list[Identity]:
        """Returns the pictures whose name the user has typed in a row, a new one or an old one."""
        owners = self._owners()
        named = {
            name: picture
            for picture in self._pictures.values()
            if (name := _row_name(picture.name)) in self._rows and name != _row_name(picture.label)
        }

        def has_its_prompt(name: str) -> bool:
            own, owners_prompt = _plain(named[name].row_prompt), _plain(owners[name].row_prompt)
            return bool(own) and _plain(self._rows[name]["prompt"]) == own != owners_prompt

        sure = {name for name in named if name not in owners or has_its_prompt(name)}
        # Another picture's label is free once that has moved on, for one whose own row has gone.
        vacated = {_row_name(named[name].label) for name in sure}
        unchanged = self._rows.keys() - sure
        return [
            picture
            for name, picture in named.items()
            if name in sure
            or (name in vacated and picture.label and _row_name(picture.label) not in unchanged)
        ]

    def _follow_typed_names(self) -> None:
        """Gives each picture the row that has been given its name. Raises if it then has two."""
        moving = {_row_name(picture.name): picture for picture in self._newly_named()}
        for picture in moving.values():
            if self._row_of(picture) and _row_name(picture.label) not in moving:
                raise ValueError(
                    f"In {self.file.name}, the rows {picture.label} and {picture.name} are for one "
                    "picture. Delete one."
                )
        for name, picture in self._pictures.items():
            if moving.get(_row_name(name)) is picture:
                prompt = picture.row_prompt if picture.label else picture.own_prompt
                self._pictures[name] = picture._replace(label=name, row_prompt=prompt)
            elif _row_name(picture.label) in moving:  # Its own row has been deleted.
                self._pictures[name] = picture._replace(label=self._new_label(name))

    def _new_label(self, name: str) -> str:
        """Returns the name, with a number if a row has had it."""
        labels = chain([name], (f"{name} ({number})" for number in count(2)))
        label = next(label for label in labels if _row_name(label) not in self._used_labels)
        self._used_labels.add(_row_name(label))
        return label

    @property
    def struck(self) -> list[str]:
        """The pictures whose row the user has deleted, or has set to no."""
        return [
            name
            for name, picture in self._pictures.items()
            if picture.label and not ((row := self._row_of(picture)) and _is_wanted(row))
        ]

    @property
    def prompts(self) -> dict[str, str]:
        """The prompts of the rows that the user has changed, or whose picture has no other."""
        return {
            name: row["prompt"].removeprefix("'")
            for name, picture in self._pictures.items()
            if (row := self._row_of(picture)) and _is_wanted(row) and _plain(row["prompt"])
            if _plain(row["prompt"]) != _plain(picture.row_prompt) or not picture.own_prompt
        }

    @property
    def namesakes(self) -> list[str]:
        """The pictures without a row, whose name is in the row of another."""
        return [
            name
            for name, picture in self._pictures.items()
            if not picture.label and _row_name(name) in self._rows
        ]

    @property
    def strays(self) -> list[str]:
        """The rows that have never named a picture."""
        return sorted(self._rows.keys() - self._owners().keys())

    def add(self, faults: Mapping[str, str]) -> None:
        """Adds a row for each picture that has never had one, given its failed questions by name."""
        rows = []
        for name, wrong in faults.items():
            if not (picture := self._pictures[name]).label:
                label = self._new_label(name)
                self._pictures[name] = picture._replace(label=label, row_prompt=picture.own_prompt)
                rows.append([label, "yes", wrong, picture.own_prompt])
        if self.file.exists():
            append_rows(
                self.file, NAME_COLUMNS, [dict(zip(_HEADER, row, strict=True)) for row in rows]
            )
        else:
            write_table(self.file, _HEADER, rows, named_by_us)
        self.save()

    def save(self) -> None:
        """Records each picture as it is now, to know it again after its next change."""
        write_record(self.file.parent, [*self._absent, *self._pictures.values()])
