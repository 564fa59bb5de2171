"""Text and tables as people save them, and CSV that a spreadsheet won't take for formulas."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

MAX_BYTES = 64_000_000
_SEPARATORS = ",;\t|"
_TITLE_LINES = 10


def read_text(file: Path) -> str:
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file.name} is over the limit of {MAX_BYTES // 10**6} MB. Split it.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{file.name} is not UTF-8 text. Save it as UTF-8.")
    return text


def column_name(heading: str) -> str:
    """In lower case and the singular."""
    return re.sub(r"[\s_-]+", " ", heading).strip(" :#\"'").lower().removesuffix("s")


def _header(lines: Sequence[str], columns: Collection[str]) -> tuple[int, str] | None:
    """The line that names one of `columns`, below any title, and its separator."""
    found = [
        (len(cells), -number, separator)
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        if set(cells := list(map(column_name, line.split(separator)))) & set(columns)
    ]
    if not found:
        return None
    # A title may be a column's name, but it has no other columns beside it.
    _, number, separator = max(found, key=lambda f: (f[0] > 1, f[1], f[0]))
    return -number, separator


def rows_of(lines: Iterable[str], separator: str, name: str, skipped: int = 0) -> list[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    except csv.Error as error:
        place = f"{name}, line {skipped + reader.line_num}"
        raise ValueError(f"{place}: a quotation mark is out of place ({error}).") from None


def read_table(file: Path, columns: Collection[str]) -> list[dict[str, str]] | None:
    """Rows by column name, or None if no header names one of `columns`."""
    lines = list(io.StringIO(read_text(file).lstrip()))
    if not (header := _header(lines[:_TITLE_LINES], columns)):
        return None
    start, separator = header
    headings, *rows = rows_of(lines[start:], separator, file.name, start)
    names = list(map(column_name, headings))
    if twice := [name for name in columns if names.count(name) > 1]:
        raise ValueError(f"{file.name} has two columns named {twice[0]}. Rename one.")
    for row in rows:
        if len(names) == 1:  # With one column, a separator can only be part of the text.
            row[:] = [f"{separator} ".join(filter(None, row))]
        if any(row[len(names) :]):
            raise ValueError(
                f"{file.name}: the row that starts {row[0][:60]!r} has more cells than the "
                f"header. Put quotation marks around text that contains {separator!r}."
            )
    return [dict(zip(names, row, strict=False)) for row in rows]


def _inert(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and re.match(r"[\t\r]|\s*[=+\-@＝＋－＠]", cell)
    return f"'{cell}" if is_formula else cell


def write_table(file: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with file.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(header)
        writer.writerows(map(_inert, row) for row in rows)
