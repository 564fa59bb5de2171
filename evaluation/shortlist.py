"""to-mend.csv, which is the user's file: we add rows to it and read it, and change none."""

import json
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import chain, count
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from ..common.files import named_by_us, write_file
from .originals import NAME_COLUMNS, Folder, normalise_name
from .tables import append_rows, read_table, write_table

_HEADER = ("file", "mend", "faults", "prompt")
_YES_OR_NO = dict.fromkeys(("yes", "y", "x", "1", "true"), True) | dict.fromkeys(
    ("no", "n", "", "0", "false"), False
)


class _Picture(NamedTuple):
    """A picture as it was last seen, which shows what the user has deleted or changed since."""

    name: str
    # Of its bytes.
    digest: str
    # From outside the table. None if the record doesn't say.
    own_prompt: str | None
    # The file cell of its row, if it has ever had one. That stays when the picture is renamed.
    label: str = ""
    # The prompt that its row began with.
    row_prompt: str | None = None


# How a picture is known again, the surest first: it is as it was, it has been renamed, or it has
# been saved anew. A name alone is not enough, since ComfyUI gives it to the next picture.
_IDENTITIES = attrgetter("name", "digest"), attrgetter("digest"), attrgetter("name", "own_prompt")


def _row_name(name: str) -> str:
    """Returns a name as it compares equal after a spreadsheet has saved it."""
    return normalise_name(name.strip().removeprefix("'").strip())


def _plain(prompt: str) -> str:
    return " ".join(prompt.strip().removeprefix("'").split())


def _is_wanted(row: Mapping[str, str]) -> bool:
    return _YES_OR_NO[row["mend"].lower()]


def _read_record(file: Path, present: Mapping[str, _Picture]) -> list[_Picture]:
    """Returns the recorded pictures. The first format has only the names of those with a row."""
    pictures = []
    for entry in json.loads(file.read_bytes()):
        fields: list[Any] = [entry, "", None] if isinstance(entry, str) else entry
        name, digest, prompt, *row = fields
        if prompt is None and name in present:
            prompt = present[name].own_prompt
        pictures.append(_Picture(name, digest, prompt, *(row or (name, prompt))))
    return pictures


def _recognise(present: Collection[_Picture], earlier: Collection[_Picture]) -> dict[str, _Picture]:
    """Returns what was recorded of each picture, by the name that it has now."""
    found: dict[str, _Picture] = {}
    for identity in _IDENTITIES:
        claimed = set(found.values())
        free = {identity(picture): picture for picture in earlier if picture not in claimed}
        for picture in present:
            if picture.name not in found and identity(picture) in free:
                found[picture.name] = free[identity(picture)]
    return found


class Shortlist:
    """The table in a run's folder, as it applies to the pictures that are in `folder` now."""

    def __init__(self, output: Path, folder: Folder) -> None:
        self.file, self._record = output / "to-mend.csv", output / ".to-mend.json"
        present = {
            name: _Picture(name, entry.digest, entry.prompt)
            for name, entry in folder.index_entries.items()
        }
        record = self._record if self._record.exists() else output / "dry-run" / "listed.json"
        earlier = _read_record(record, present) if record.exists() and self.file.exists() else []
        found = _recognise(present.values(), earlier)
        claimed = set(found.values())
        self._absent = [picture for picture in earlier if picture.label and picture not in claimed]
        self._labels = {_row_name(picture.label) for picture in earlier if picture.label}
        self._pictures = {
            name: self._with_row(picture, found.get(name, picture))
            for name, picture in present.items()
        }

    def _with_row(self, picture: _Picture, earlier: _Picture) -> _Picture:
        """Returns the picture with the row that it had, or else one that the user has typed for it."""
        name = _row_name(picture.name)
        is_typed = name in self._rows and name not in self._labels
        label = picture.name if is_typed and not self._row_of(earlier) else earlier.label
        prompt = picture.own_prompt if earlier.row_prompt is None else earlier.row_prompt
        return picture._replace(label=label, row_prompt=prompt) if label else picture

    def _row_of(self, picture: _Picture) -> dict[str, str] | None:
        return self._rows.get(_row_name(picture.label)) if picture.label else None

    @cached_property
    def _rows(self) -> dict[str, dict[str, str]]:
        """The table's rows, by their file cell."""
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
            row.setdefault("prompt", "")
            pair = by_name.setdefault(_row_name(name), row), row
            if name and len({(_is_wanted(one), _plain(one["prompt"])) for one in pair}) > 1:
                raise ValueError(f"{self.file.name} has rows for {name} that disagree. Delete one.")
        return by_name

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
            if _plain(row["prompt"]) != _plain(picture.row_prompt or "") or not picture.own_prompt
        }

    @property
    def namesakes(self) -> list[str]:
        """The pictures without a row, whose name is in the row of another."""
        return [
            name
            for name, picture in self._pictures.items()
            if not picture.label and _row_name(name) in self._rows
        ]

    def _new_label(self, name: str) -> str:
        """Returns the name, with a number if another picture's row has had it."""
        labels = chain([name], (f"{name} ({number})" for number in count(2)))
        label = next(label for label in labels if _row_name(label) not in self._labels)
        self._labels.add(_row_name(label))
        return label

    def add(self, faults: Mapping[str, str]) -> None:
        """Adds a row for each picture that has never had one, given its failed questions by name."""
        self._labels.update(self._rows)
        rows = []
        for name, wrong in faults.items():
            if not (picture := self._pictures[name]).label:
                label, prompt = self._new_label(name), picture.own_prompt or ""
                self._pictures[name] = picture._replace(label=label, row_prompt=prompt)
                rows.append([label, "yes", wrong, prompt])
        if self.file.exists():
            append_rows(
                self.file, NAME_COLUMNS, [dict(zip(_HEADER, row, strict=True)) for row in rows]
            )
        else:
            write_table(self.file, _HEADER, rows, named_by_us)
        self.save()

    def save(self) -> None:
        """Records each picture as it is now, to know it again after its next change."""
        if self.file.exists():
            content = json.dumps([*self._absent, *self._pictures.values()])
            write_file(self._record, content.encode(), named_by_us)
