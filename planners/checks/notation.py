"""Checks as text: lines of `question | fix | needs 1, 2 | nice`, or JSON with those fields."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...common import markup
from ...common.mllm import UnreadableError
from ..plan import MAX_INSTRUCTION_CHARS, MAX_STEPS
from .check import Check
from .claim_data import claim_from_json, claim_to_json, matches_question
from .claims import Claim
from .kinds import parse

_SEPARATOR = re.compile(
    r"\||\t|->|=>|→|(?<=[?？؟])\s?(?:[;,–—]|- )|(?=\((?:needs|depends on|nice)\b)", re.I
)
_NEEDS = re.compile(r"\(?(?:needs|depends on|after|requires)?(?:\W|\d|and|none|n/a)*", re.I)
_WEIGHT = re.compile(r"\(?(?:(?P<nice>nice(?:.to.have)?|optional)|must|required)\)?", re.I)
_QUESTION_MARK = re.compile(r"[?？؟]")
_TITLE_WORD = re.compile(r"\b(?:(?:check)?list|checks|questions)\b", re.I)


@dataclass(frozen=True)
class _Row:
    """One check as it was written, before its `needs` are resolved to indices."""

    question: str
    fix: str = ""
    # The numbers written on the lines that it needs, which may differ from their positions.
    needs: tuple[int, ...] = ()
    is_nice: bool = False
    number: int | None = None
    # Whether the line is a single cell with no list marker, as a title would be.
    is_bare: bool = False
    claim: Claim | None = None

    def to_check(self, needs: tuple[int, ...]) -> Check:
        """Returns the row's check. Its stored claim is used only if it matches the question."""
        typed = Check(self.question, self.fix, needs, "nice" if self.is_nice else "must")
        if self.claim is None or not matches_question(self.claim, typed.question):
            return typed
        return Check(typed.question, self.fix, needs, typed.weight, self.claim)


def _cells(line: str) -> list[str]:
    """Returns the line's non-empty cells, split at the separators outside quotations."""
    if len(line) > 3 * MAX_INSTRUCTION_CHARS:
        raise UnreadableError(
            f"A line of the checklist is over {3 * MAX_INSTRUCTION_CHARS:,} characters."
        )
    return [cell.strip() for cell in markup.split_outside_quotes(_SEPARATOR, line) if cell.strip()]


def _numbers(text: str) -> tuple[int, ...]:
    """Returns the positive numbers in the text, sorted, with ranges such as "2-4" expanded."""
    spans = re.findall(r"(\d{1,3})(?:[-–](\d{1,2}))?", text)
    return tuple(
        sorted({n for low, high in spans for n in range(int(low), int(high or low) + 1)} - {0})
    )


def _text_row(line: markup.Line) -> _Row | None:
    """Returns the row on a line of text, or None for an empty line or a table's header."""
    cells, number = _cells(line.text), line.number
    if cells and re.fullmatch(r"#|#?[0-9]{1,3}", cells[0]):
        number = int(cells.pop(0).strip("#") or 0)
    if not cells or cells[0].lower() in ("question", "questions"):
        return None
    question, *rest = cells
    weights = [match for cell in rest if (match := _WEIGHT.fullmatch(cell))]
    rest = [cell for cell in rest if not _WEIGHT.fullmatch(cell)]
    fix = ", ".join(cell for cell in rest if not _NEEDS.fullmatch(cell))
    return _Row(
        question,
        re.sub(r"^fix: ?", "", fix, flags=re.I),
        _numbers(" ".join(filter(_NEEDS.fullmatch, rest))),
        any(weight["nice"] for weight in weights),
        number,
        is_bare=len(cells) == 1 and not line.is_list_item,
    )


def _json_row(entry: Any) -> _Row:
    """Returns the row for a JSON entry, which is an object or only a question."""
    record = markup.with_normalised_keys(entry) if isinstance(entry, dict) else {"question": entry}
    if not isinstance(record.get("question"), str) or not record["question"].strip():
        raise UnreadableError("An entry in its JSON has no question.")
    needs = [value for name, value in record.items() if name.startswith(("need", "depend"))]
    number = record.get("number", record.get("id"))
    return _Row(
        record["question"],
        str(record.get("fix") or ""),
        _numbers(str(needs)),
        str(record.get("weight")).lower() == "nice",
        number if isinstance(number, int) else None,
        claim=claim_from_json(record["claim"]) if "claim" in record else None,
    )


def _is_title(first: _Row, second: _Row) -> bool:
    """Returns whether the first row is the list's title, and not a check.

    Only people leave out question marks, and then a line that names a thing is a check.
    """
    if not first.is_bare or _QUESTION_MARK.search(first.question):
        return False
    starts_with_the = first.question.lower().startswith("the ")
    names_a_thing = parse(first.question).kind != "other" or starts_with_the
    if _TITLE_WORD.search(first.question):
        return True
    return bool(_QUESTION_MARK.search(second.question)) and not names_a_thing


def _rows(text: str, typed: bool) -> tuple[list[_Row], list[str]]:
    """Returns the rows in JSON or in lines of text, and a note on any line taken for a title."""
    data = markup.find_json(text)
    if isinstance(data, dict):
        lists = (
            value
            for name, value in data.items()
            if isinstance(value, list) and "question" not in data
        )
        data = next(lists, [data])
    if data is not None:
        return [_json_row(entry) for entry in data], []
    entries = markup.entries(text)
    if not typed:  # Around a model's numbered list, bare lines are chatter.
        entries = [line for line in entries if line.is_list_item] or entries
    rows = [row for row in map(_text_row, entries) if row]
    if not typed:
        return [row for row in rows if _QUESTION_MARK.search(row.question)], []
    if len(rows) > 1 and _is_title(rows[0], rows[1]):
        return rows[1:], [f"{rows[0].question} (taken for a title)"]
    return rows, []


def read_checks(text: str, typed: bool = True) -> tuple[tuple[Check, ...], tuple[str, ...]]:
    """Returns the checks in the text, and a note on any line that was taken for a title."""
    rows, left_out = _rows(markup.without_thinking(text), typed)
    if len(rows) > MAX_STEPS:
        raise UnreadableError(f"The checklist has {len(rows)} questions; the limit is {MAX_STEPS}.")
    for position, row in enumerate(rows, 1):
        if max(len(row.question), len(row.fix)) > MAX_INSTRUCTION_CHARS:
            raise UnreadableError(f"Check {position} is over {MAX_INSTRUCTION_CHARS:,} characters.")
    numbers = [row.number for row in rows if row.number is not None]
    index_by_number = {row.number: index for index, row in enumerate(rows)}
    is_numbered_name = 2 * len(numbers) >= len(rows) and len(set(numbers)) == len(numbers)

    def parents(row: _Row) -> tuple[int, ...]:
        if not is_numbered_name:
            return tuple(number - 1 for number in row.needs)
        # A number that no line has is that of a line that was deleted.
        return tuple(
            sorted(index_by_number[number] for number in row.needs if number in index_by_number)
        )

    return tuple(row.to_check(parents(row)) for row in rows), tuple(left_out)


def _as_line(number: int, check: Check) -> str:
    cells = [f"{number}. {check.question}", check.fix]
    if check.needs:
        cells.append(f"needs {', '.join(str(parent + 1) for parent in check.needs)}")
    if check.weight == "nice":
        cells.append("nice")
    return " | ".join(cells)


def _as_json(check: Check) -> str:
    """Returns the check as a JSON object, with its claim if parsing would give another."""

    def quoted(text: object) -> str:
        # Escaped, so that nothing in it can pass for a model's markers.
        return re.sub(
            r"[<\[◁]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False)
        )

    needs = [parent + 1 for parent in check.needs]
    fields = f'"question": {quoted(check.question)}, "fix": {quoted(check.fix)}'
    fields += f', "needs": {needs}, "weight": "{check.weight}"'
    if check.claim != parse(check.question):
        fields += f', "claim": {quoted(claim_to_json(check.claim))}'
    return f"{{{fields}}}"


def write_checks(checks: Sequence[Check]) -> str:
    """Returns the checks as lines, or as JSON if lines would read back as something else."""
    lines = "\n".join(_as_line(number, check) for number, check in enumerate(checks, 1))
    with suppress(UnreadableError):
        if read_checks(lines) == (tuple(checks), ()):
            return lines
    return "[" + ",\n ".join(map(_as_json, checks)) + "]"
