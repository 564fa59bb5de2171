"""Reads text and tables as people save them, and writes CSV that is safe in a spreadsheet."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ..common.files import OwnershipTest, named_by_us, starts_with, write_file

_MAX_FILE_BYTES = 64_000_000
_SEPARATORS = ",;\t|"
_MAX_HEADER_SEARCH_LINES = 10


def read_text(file: Path) -> str:
    """Returns the text of a UTF-8 file, or raises if it is too large or in another encoding."""
    if file.stat().st_size > _MAX_FILE_BYTES:
        raise ValueError(
            f"{file.name} is over the limit of {_MAX_FILE_BYTES // 10**6} MB. Split it."
        )
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{file.name} is not UTF-8 text. Save it as UTF-8.")
    return text


def column_name(heading: str) -> str:
    """Returns a heading in its standard form: lower case, singular, and with plain spaces."""
    return re.sub(r"[\s_-]+", " ", heading).strip(" :#\"'").lower().removesuffix("s")


def _headings(line: str, separator: str) -> list[str]:
    """Returns a line's cells as column names, or an empty list if a cell reads like a prompt.

    In "a poster, text, bold", for example, text is not a heading.
    """
    try:
        cells = next(
            csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), []
        )
    except csv.Error:
        return []
    names = list(map(column_name, cells))
    return [] if any(re.match(r"(?:an?|the) \w", name) for name in names) else names


def is_surely_header(line: str, columns: Collection[str]) -> bool:
    """Returns whether a line can only be a table's header.

    It must have several headings, one of them from `columns`. Unless that one is "prompt", it needs
    a second that only a table would have.
    """
    for names in (_headings(line, separator) for separator in _SEPARATORS):
        wanted = set(names) & set(columns)
        table_headings = [
            name for name in names if name in wanted or is_label_column(name) or name == "question"
        ]
        if len(names) > 1 and wanted and ("prompt" in wanted or len(table_headings) > 1):
            return True
    return False


def is_label_column(name: str) -> bool:
    """Returns whether a column only numbers or names its rows."""
    return bool(re.fullmatch(r"(?:\w+ )?(?:id|idx|index|number|no\.?|nr|name|key)", name))


def _find_header(lines: Sequence[str], columns: Collection[str]) -> tuple[int, str] | None:
    """Returns the header's line index and separator, or None if no line names one of `columns`."""
    candidates: list[tuple[int, str]] = []
    for index, line in enumerate(lines):
        splits = {separator: _headings(line, separator) for separator in _SEPARATORS}
        if fitting := [sep for sep, names in splits.items() if set(names) & set(columns)]:
            separator = max(fitting, key=lambda sep: len(splits[sep]))
            # A title may be a column's name too, but it has no other columns beside it.
            if is_surely_header(line, columns) or (len(splits[separator]) > 1 and not candidates):
                return index, separator
            candidates.append((index, separator))
    return candidates[0] if candidates else None


def parse_rows(
    lines: Iterable[str], separator: str, file_name: str, skipped_lines: int = 0
) -> list[list[str]]:
    """Returns the non-empty CSV rows, with their cells stripped.

    `file_name` and `skipped_lines` only serve to say where an error is.
    """
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    except csv.Error as error:
        place = f"{file_name}, line {skipped_lines + reader.line_num}"
        raise ValueError(f"{place}: a quotation mark is out of place ({error}).") from None


def read_table(file: Path, columns: Collection[str]) -> list[dict[str, str]] | None:
    """Returns each row's cells by column name, or None if no header names one of `columns`."""
    lines = list(io.StringIO(read_text(file).lstrip()))
    if not (header := _find_header(lines[:_MAX_HEADER_SEARCH_LINES], columns)):
        return None
    start, separator = header
    headings, *rows = parse_rows(lines[start:], separator, file.name, start)
    names = list(map(column_name, headings))
    if duplicates := [name for name in columns if names.count(name) > 1]:
        raise ValueError(f"{file.name} has two columns named {duplicates[0]}. Rename one.")
    for row in rows:
        if len(names) == 1:  # With one column, a separator can only be part of the text.
            row[:] = [f"{separator} ".join(filter(None, row))]
        if any(row[len(names) :]):
            raise ValueError(
                f"{file.name}: the row that starts {row[0][:60]!r} has more cells than the "
                f"header. Put quotation marks around text that contains {separator!r}."
            )
    return [dict(zip(names, row, strict=False)) for row in rows]


def _escape_formula(cell: Any) -> Any:
    """Returns the cell, with a leading apostrophe if a spreadsheet would take it for a formula."""
    is_formula = isinstance(cell, str) and re.match(r"[\t\r]|\s*[=+\-@＝＋－＠]", cell)
    return f"'{cell}" if is_formula else cell


def _csv_line(cells: Iterable[Any], separator: str = ",") -> bytes:
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_escape_formula, cells))
    return text.getvalue().encode(errors="replace")


def append_rows(file: Path, name_columns: Sequence[str], rows: Sequence[dict[str, str]]) -> None:
    """Adds rows in the table's own order of columns and with its separator. All its bytes stay.

    Whichever of `name_columns` it has takes each row's cell for the first of them.
    """
    lines = list(io.StringIO(read_text(file).lstrip()))
    header = _find_header(lines[:_MAX_HEADER_SEARCH_LINES], name_columns)
    assert header
    names = _headings(lines[header[0]], header[1])
    names[names.index(next(name for name in name_columns if name in names))] = name_columns[0]
    cells = ({column_name(heading): cell for heading, cell in row.items()} for row in rows)
    added = [_csv_line([row.get(name, "") for name in names], header[1]) for row in cells]
    if added:
        content = file.read_bytes()
        line_end = b"" if content[-1:] in b"\r\n" else b"\r\n"
        write_file(file, [content, line_end, *added], named_by_us)


def table_signature(header: Sequence[str]) -> OwnershipTest:
    """Returns a test of whether a file is a table with this header, as we wrote it.

    It goes by the first columns, which no release changes. A spreadsheet saves them without their
    quotes, so a table that the user has saved is no longer ours.
    """
    return starts_with(codecs.BOM_UTF8 + _csv_line(header[:7]).rstrip())


def write_table(
    file: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    is_ours: OwnershipTest | None = None,
) -> None:
    lines = chain([codecs.BOM_UTF8, _csv_line(header)], map(_csv_line, rows))
    write_file(file, lines, is_ours or table_signature(header))
