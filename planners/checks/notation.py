"""Checks as text: lines of `question | fix | needs 1, 2 | nice`, or JSON with those fields."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...common import markup
from ...common.mllm import UnreadableError
from ..plan import MAX_INSTRUCTION, MAX_STEPS
from .check import Check
from .claim_data import as_data, claim_from, is_about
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
    question: str
    fix: str = ""
    # By the numbers that the lines were given, which need not be their places.
    needs: tuple[int, ...] = ()
    is_nice: bool = False
    number: int | None = None
    is_bare: bool = False
    claim: Claim | None = None

    def check(self, needs: tuple[int, ...]) -> Check:
        typed = Check(self.question, self.fix, needs, "nice" if self.is_nice else "must")
        if self.claim is None or not is_about(self.claim, typed.question):
            return typed
        return Check(typed.question, self.fix, needs, typed.weight, self.claim)


def _cells(line: str) -> list[str]:
    if len(line) > 3 * MAX_INSTRUCTION:
        raise UnreadableError(
            f"A line of the checklist is over {3 * MAX_INSTRUCTION:,} characters."
        )
    return [cell.strip() for cell in markup.split_outside_quotes(_SEPARATOR, line) if cell.strip()]


def _numbers(text: str) -> tuple[int, ...]:
    spans = re.findall(r"(\d{1,3})(?:[-–](\d{1,2}))?", text)
    return tuple(
        sorted({n for low, high in spans for n in range(int(low), int(high or low) + 1)} - {0})
    )


def _typed_row(line: markup.Line) -> _Row | None:
    cells, number = _cells(line.text), line.number
    if cells and re.fullmatch(r"#|#?[0-9]{1,3}", cells[0]):
        number = int(cells.pop(0).strip("#") or 0)
    if not cells or cells[0].lower() in ("question", "questions"):
        return None
    question, *rest = cells
    weights = [found for cell in rest if (found := _WEIGHT.fullmatch(cell))]
    rest = [cell for cell in rest if not _WEIGHT.fullmatch(cell)]
    fix = ", ".join(cell for cell in rest if not _NEEDS.fullmatch(cell))
    return _Row(
        question,
        re.sub(r"^fix: ?", "", fix, flags=re.I),
        _numbers(" ".join(filter(_NEEDS.fullmatch, rest))),
        any(weight["nice"] for weight in weights),
        number,
        is_bare=len(cells) == 1 and not line.listed,
    )


def _json_row(item: Any) -> _Row:
    record = markup.fields(item) if isinstance(item, dict) else {"question": item}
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
        claim=claim_from(record["claim"]) if "claim" in record else None,
    )


def _is_title(first: _Row, second: _Row) -> bool:
    """Only people leave out question marks, and then a line that names a thing is a check."""
    if not first.is_bare or _QUESTION_MARK.search(first.question):
        return False
    names_a_thing = parse(first.question).kind != "other" or first.question.lower().startswith(
        "the "
    )
    if _TITLE_WORD.search(first.question):
        return True
    return bool(_QUESTION_MARK.search(second.question)) and not names_a_thing


def _rows(text: str, typed: bool) -> tuple[list[_Row], list[str]]:
    data = markup.find_json(text)
    if isinstance(data, dict):
        lists = (v for name, v in data.items() if isinstance(v, list) and "question" not in data)
        data = next(lists, [data])
    if data is not None:
        return [_json_row(item) for item in data], []
    entries = markup.entries(text)
    if not typed:  # Around a model's numbered list, bare lines are chatter.
        entries = [line for line in entries if line.listed] or entries
    rows = [row for row in map(_typed_row, entries) if row]
    if not typed:
        return [row for row in rows if _QUESTION_MARK.search(row.question)], []
    if len(rows) > 1 and _is_title(rows[0], rows[1]):
        return rows[1:], [f"{rows[0].question} (taken for a title)"]
    return rows, []


def read_checks(text: str, typed: bool = True) -> tuple[tuple[Check, ...], tuple[str, ...]]:
    """The checks, and any line that was not taken for one."""
    rows, left_out = _rows(markup.visible(text), typed)
    if len(rows) > MAX_STEPS:
        raise UnreadableError(f"The checklist has {len(rows)} questions; the limit is {MAX_STEPS}.")
    if long := [
        n for n, row in enumerate(rows, 1) if max(len(row.question), len(row.fix)) > MAX_INSTRUCTION
    ]:
        raise UnreadableError(f"Check {long[0]} is over {MAX_INSTRUCTION:,} characters.")
    numbers = [row.number for row in rows if row.number is not None]
    places = {row.number: index for index, row in enumerate(rows)}
    is_numbered = 2 * len(numbers) >= len(rows) and len(set(numbers)) == len(numbers)

    def parents(row: _Row) -> tuple[int, ...]:
        if not is_numbered:
            return tuple(number - 1 for number in row.needs)
        # A number that no line has is that of a line that was deleted.
        return tuple(sorted(places[number] for number in row.needs if number in places))

    return tuple(row.check(parents(row)) for row in rows), tuple(left_out)


def _line(number: int, check: Check) -> str:
    cells = [f"{number}. {check.question}", check.fix]
    if check.needs:
        cells.append(f"needs {', '.join(str(parent + 1) for parent in check.needs)}")
    if check.weight == "nice":
        cells.append("nice")
    return " | ".join(cells)


def _as_json(check: Check) -> str:
    def quoted(text: object) -> str:
        # Escaped, so that nothing in it can pass for a model's markers.
        return re.sub(
            r"[<\[◁]", lambda c: f"\\u{ord(c[0]):04x}", json.dumps(text, ensure_ascii=False)
        )

    needs = [parent + 1 for parent in check.needs]
    fields = f'"question": {quoted(check.question)}, "fix": {quoted(check.fix)}'
    fields += f', "needs": {needs}, "weight": "{check.weight}"'
    if check.claim != parse(check.question):
        fields += f', "claim": {quoted(as_data(check.claim))}'
    return f"{{{fields}}}"


def write_checks(checks: Sequence[Check]) -> str:
    """As lines, unless those would read back as something else."""
    lines = "\n".join(_line(number, check) for number, check in enumerate(checks, 1))
    with suppress(UnreadableError):
        if read_checks(lines) == (tuple(checks), ()):
            return lines
    return "[" + ",\n ".join(map(_as_json, checks)) + "]"
