"""Text and tables as people save them, and CSV that a spreadsheet won't take for formulas."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ..common.files import Signature, starts_with, write_file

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


def _headings(line: str, separator: str) -> list[str]:
    """Nothing if a cell reads like a prompt: in "a poster, text, bold", text is no heading."""
    try:
        cells = next(
            csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), []
        )
    except csv.Error:
        return []
    names = list(map(column_name, cells))
    return [] if any(re.match(r"(?:an?|the) \w", name) for name in names) else names


def is_surely_header(line: str, columns: Collection[str]) -> bool:
    """It has several headings, one of `columns` and one more that only a table would have."""
    for names in (_headings(line, separator) for separator in _SEPARATORS):
        wanted = set(names) & set(columns)
        others = [name for name in names if name in wanted or is_label(name) or name == "question"]
        if len(names) > 1 and wanted and ("prompt" in wanted or len(others) > 1):
            return True
    return False


def is_label(name: str) -> bool:
    """Whether a column only numbers or names its rows."""
    return bool(re.fullmatch(r"(?:\w+ )?(?:id|idx|index|number|no\.?|nr|name|key)", name))


def _header(lines: Sequence[str], columns: Collection[str]) -> tuple[int, str] | None:
    """The line that names one of `columns`, below any title, and its separator."""
    found: list[tuple[int, str]] = []
    for number, line in enumerate(lines):
        splits = {separator: _headings(line, separator) for separator in _SEPARATORS}
        if fitting := [s for s, names in splits.items() if set(names) & set(columns)]:
            separator = max(fitting, key=lambda s: len(splits[s]))
            # A title may be a column's name too, but it has no other columns beside it.
            if is_surely_header(line, columns) or (len(splits[separator]) > 1 and not found):
                return number, separator
            found.append((number, separator))
    return found[0] if found else None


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


def _line(cells: Iterable[Any]) -> bytes:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return text.getvalue().encode(errors="replace")


def table_signature(header: Sequence[str]) -> Signature:
    """Its first columns, which no release changes. A spreadsheet saves them without their quotes."""
    return starts_with(codecs.BOM_UTF8 + _line(header[:7]).rstrip())


def write_table(
    file: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    is_ours: Signature | None = None,
) -> None:
    lines = chain([codecs.BOM_UTF8, _line(header)], map(_line, rows))
    write_file(file, lines, is_ours or table_signature(header))
