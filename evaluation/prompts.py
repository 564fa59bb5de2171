"""Reads prompts from text, CSV, JSON and JSON Lines, with the questions that benchmarks attach."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from ..common.mllm import MAX_PROMPT_CHARS
from ..planners.english.grammar import number
from .tables import (
    column_name,
    is_label_column,
    is_surely_header,
    parse_rows,
    read_table,
    read_text,
)

MAX_PROMPTS = 100_000
_PROMPT_COLUMNS = ("prompt", "sentence", "text", "caption")
# T2I-CompBench keeps its prompt in the picture's file name.
_COMPBENCH_FILE_NAME = re.compile(r"(.+ .+)_\d+\.(?:png|jpe?g)")
_DSG_QUESTION_COLUMN = "question natural language"
_BENCHMARK_COLUMNS = (
    "question",
    _DSG_QUESTION_COLUMN,
    "dependency",
    "vqa list",
    "skill",
    "atom count",
)
_TITLE_LINE = re.compile(r"#+ .*|(?:[\w-]+ ){0,2}prompts:?|prompt:?|.{1,60}:", re.I)
_LIST_MARKER = re.compile(r"(?:\d{1,6}[.)]|[-*•])\s+")

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Question:
    text: str
    # The numbers of the earlier questions that it depends on, counting from 1.
    needs: tuple[int, ...] = ()


@dataclass(frozen=True)
class Prompt:
    text: str
    questions: tuple[Question, ...] = ()


@dataclass(frozen=True)
class PromptFile:
    prompts: list[Prompt]
    # The columns or fields that are filled in but unused.
    ignored: list[str]


def read_lines(file: Path) -> list[str]:
    """Returns the non-empty lines, without a title, and without list markers if all have one."""
    lines = [line.strip() for line in read_text(file).split("\n") if line.strip()]
    if lines and _TITLE_LINE.fullmatch(lines[0]):
        del lines[0]
    is_list = all(map(_LIST_MARKER.match, lines))
    return [_LIST_MARKER.sub("", line, count=1) if is_list else line for line in lines]


def _read_table_entries(file: Path, columns: Sequence[str]) -> list[Any]:
    """Returns a table's rows as records, or as plain prompts if it is one column with no header."""
    if (records := read_table(file, [*columns, "image name"])) is not None:
        return records
    rows = parse_rows(io.StringIO(read_text(file)), ",", file.name)
    if any(len(row) > 1 or re.search("[;\t|]", row[0]) for row in rows):
        raise ValueError(
            f"{file.name} has several columns, or prompts with separators in them, and no header "
            f"named {' or '.join(columns)}. Add one, use --column, or name it .txt for whole lines."
        )
    if rows and re.fullmatch(r"\w+", rows[0][0], re.A):
        raise ValueError(
            f"In {file.name}, {rows[0][0][:60]!r} could be a header or a prompt. Put the header "
            "prompt on the first line, or use --column."
        )
    return [row[0] for row in rows]


def _read_json_entries(file: Path, columns: Sequence[str]) -> list[Any]:
    """Returns the entries of a JSON file.

    The file may hold one value or several in a row, which covers JSON Lines under either suffix.
    """
    text = read_text(file)
    decoder = json.JSONDecoder(strict=False)
    non_space = re.compile(r"\S")
    values, position = [], 0
    while match := non_space.search(text, position):
        try:
            value, position = decoder.raw_decode(text, match.start())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{file.name} is not valid JSON: {error}") from None
        values.append(value)
    document = values[0] if len(values) == 1 else values
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if any(
        column_name(key) in columns and isinstance(value, str) for key, value in document.items()
    ):
        return [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    lists = {key: value for key, value in lists.items() if column_name(key) in columns} or lists
    if len(lists) > 1:
        raise ValueError(f"{file.name} has several lists ({', '.join(lists)}). Use --column.")
    is_keyed_by_id = all(
        isinstance(value, dict) or key.isdigit() for key, value in document.items()
    )
    return next(iter(lists.values()), list(document.values()) if is_keyed_by_id else [document])


def _find_prompt_column(records: Sequence[Record], columns: Sequence[str], file_name: str) -> str:
    present = dict.fromkeys(key for record in records for key in record)
    candidates = [column for column in columns if column in present]
    if len(candidates) > 1 and "prompt" not in candidates:
        raise ValueError(
            f"In {file_name}, {' or '.join(candidates)} could be the prompt. Use --column."
        )
    if not candidates and not all(
        _COMPBENCH_FILE_NAME.fullmatch(str(record.get("image name"))) for record in records
    ):
        raise ValueError(
            f"{file_name} has no {' or '.join(columns)} among its fields "
            f"({', '.join(present)[:200]}). Use --column to name the prompt's."
        )
    return candidates[0] if candidates else "image name"


def _dsg_questions(rows: Sequence[Record]) -> tuple[Question, ...]:
    """Returns the questions in one prompt's DSG rows, parents first.

    A dependency on a missing question, or one that closes a cycle, is dropped.
    """
    rows_by_id = {str(row.get("proposition id")): row for row in rows}
    ordered: dict[str, Question] = {}

    def visit(question_id: str, descendants: tuple[str, ...]) -> None:
        parent_ids = re.findall(r"\d+", str(rows_by_id[question_id].get("dependency", "")))
        for parent in parent_ids:
            if parent in rows_by_id and parent not in (*descendants, question_id, *ordered):
                visit(parent, (*descendants, question_id))
        needs = tuple(line for line, other_id in enumerate(ordered, 1) if other_id in parent_ids)
        ordered[question_id] = Question(str(rows_by_id[question_id][_DSG_QUESTION_COLUMN]), needs)

    for question_id in rows_by_id:
        if question_id not in ordered:
            visit(question_id, ())
    return tuple(ordered.values())


def _record(entry: Mapping[str, Any]) -> Record:
    return {column_name(key): value for key, value in entry.items()}


def _parse_question_pair(pair: Sequence[Any], where: str) -> Question:
    """Returns the question for one of GenEval2's pairs of a question and its expected answer."""
    question, answer = (str(part).strip() for part in pair)
    if question.lower().startswith("how many") and number(answer) is not None:
        return Question(f"{question.rstrip('?')}? {answer.lower()}")
    return _parse_question({"question": question, "answer": answer}, where)


def _parse_question(entry: Any, where: str) -> Question:
    """Returns the question in an entry. `where` names the entry's place, for errors."""
    if isinstance(entry, list) and len(entry) == 2:
        return _parse_question_pair(entry, where)
    if isinstance(entry, str):
        return Question(entry.strip())
    record = _record(entry) if isinstance(entry, dict) else {}
    text = record.get("question") or record.get("text")
    if not isinstance(text, str) or str(record.get("answer", "yes")).lower() not in ("yes", "true"):
        raise ValueError(
            f"{where} has a question that can't be read: {str(entry)[:80]}. Give each as text, "
            'or as {"question": …}, and word it so that the right answer is yes.'
        )
    needs = record.get("need") or record.get("dependency") or record.get("depends on") or ""
    return Question(text.strip(), tuple(int(n) for n in re.findall(r"\d+", str(needs)) if int(n)))


def _parse_questions(record: Record, where: str) -> tuple[Question, ...]:
    """Returns the questions that a record attaches to its prompt."""
    cell = record.get("question") or record.get("vqa list") or []
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:  # A list in a cell, as JSON or as pandas writes it.
            cell = yaml.safe_load(cell)
        except (yaml.YAMLError, RecursionError):
            raise ValueError(
                f"{where} has a list of questions that is broken or cut off."
            ) from None
    if isinstance(cell, dict) and all(re.search(r"\d", str(key)) for key in cell):
        cell = list(cell.values())
    entries = cell.splitlines() if isinstance(cell, str) else cell
    entry_list = entries if isinstance(entries, list) else [entries]
    questions = (_parse_question(entry, where) for entry in entry_list if entry)
    return tuple(question for question in questions if question.text)


def _prompt_text(record: Record, column: str, where: str) -> str:
    """Returns a record's prompt, or raises if it is missing or too long."""
    text = record.get(column)
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{where} has no text under {column}. Fill it in, or remove the entry.")
    if len(text) > MAX_PROMPT_CHARS:
        raise ValueError(
            f"{where} has {len(text):,} characters; the limit is {MAX_PROMPT_CHARS:,}."
        )
    text = _COMPBENCH_FILE_NAME.sub(r"\1", text) if column == "image name" else text
    return text.replace("\N{NO-BREAK SPACE}", " ").strip()


def _read_entries(file: Path, columns: Sequence[str]) -> list[Any]:
    """Returns the file's entries, as texts or records, read according to its suffix."""
    suffix = file.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _read_table_entries(file, columns)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _read_json_entries(file, columns)
    lines = read_lines(file)
    _refuse_other_formats(lines, columns, file.name)
    return lines


def _refuse_other_formats(lines: Sequence[str], columns: Sequence[str], file_name: str) -> None:
    """Raises if a text file looks like JSON or a table, or has a quoted prompt on several lines."""
    if lines and re.match(r'[\[{]\s*(?:["{]|$)', lines[0]):
        raise ValueError(f"{file_name} looks like JSON. Name it .json.")
    are_numbered = len(lines) > 1 and all(re.match(r"\d+[,;\t|]\D", line) for line in lines)
    if are_numbered or any(is_surely_header(line, columns) for line in lines[:2]):
        raise ValueError(
            f"{file_name} looks like a table. Name it .csv, and head its prompts: prompt."
        )
    unpaired = [line for line in lines if line.count('"') % 2]
    for opening, closing in pairwise(unpaired):
        if opening.startswith('"') and closing.endswith('"'):
            raise ValueError(
                f"In {file_name}, the quoted prompt that starts {opening[:60]!r} runs over several "
                "lines. Put it on one, or name the file .csv with the header prompt."
            )


def _ignored_columns(records: Sequence[Record], column: str) -> list[str]:
    """Returns the columns that are filled in but unused, apart from those that only label rows."""
    used = column, *_BENCHMARK_COLUMNS
    filled = dict.fromkeys(name for record in records for name, value in record.items() if value)
    return [
        name
        for name in filled
        if name and name not in used and not (is_label_column(name) and "image" not in name)
    ]


def read_prompt_file(file: Path, column: str = "") -> PromptFile:
    """Returns a file's prompts and ignored columns. `column` names the prompts', if unusual."""
    columns = [column_name(column)] if column else _PROMPT_COLUMNS
    records = [
        _record(entry) if isinstance(entry, dict) else {columns[0]: entry}
        for entry in _read_entries(file, columns)
        if entry and str(entry).strip()
    ]
    if not 0 < len(records) <= MAX_PROMPTS:
        raise ValueError(f"{file.name} has {len(records):,} prompts. Give 1 to {MAX_PROMPTS:,}.")
    column = _find_prompt_column(records, columns, file.name)
    located_records = [(record, f"{file.name}: entry {n}") for n, record in enumerate(records, 1)]
    if _DSG_QUESTION_COLUMN not in records[0]:
        prompts = [
            Prompt(_prompt_text(record, column, where), _parse_questions(record, where))
            for record, where in located_records
        ]
        return PromptFile(prompts, _ignored_columns(records, column))
    rows_by_item: dict[tuple[str, str], list[Record]] = {}
    for record, where in located_records:
        item = str(record.get("item id")), _prompt_text(record, column, where)
        rows_by_item.setdefault(item, []).append(record)
    prompts = [Prompt(text, _dsg_questions(rows)) for (_, text), rows in rows_by_item.items()]
    return PromptFile(prompts, _ignored_columns(records, column))
