"""Prompt files: text, CSV, JSON and JSON Lines, with the questions that benchmarks attach."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from ..common.mllm import MAX_PROMPT
from ..planners.english.grammar import number
from .tables import column_name, is_label, is_surely_header, read_table, read_text, rows_of

MAX_PROMPTS = 100_000
_COLUMNS = ("prompt", "sentence", "text", "caption")
# T2I-CompBench keeps its prompt in the picture's file name.
_FILE_NAME = re.compile(r"(.+ .+)_\d+\.(?:png|jpe?g)")
_DSG_QUESTION = "question natural language"
_TITLE = re.compile(r"#+ .*|(?:[\w-]+ ){0,2}prompts:?|prompt:?|.{1,60}:", re.I)
_MARKER = re.compile(r"(?:\d{1,6}[.)]|[-*•])\s+")

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Question:
    text: str
    # Earlier questions that it depends on, counting from 1.
    needs: tuple[int, ...] = ()


@dataclass(frozen=True)
class Prompt:
    text: str
    questions: tuple[Question, ...] = ()


@dataclass(frozen=True)
class PromptFile:
    prompts: list[Prompt]
    # Columns or fields that hold something, and that nothing reads.
    ignored: list[str]


def read_lines(file: Path) -> list[str]:
    """One entry a line, without a title, and without markers if every line has one."""
    lines = [line.strip() for line in read_text(file).split("\n") if line.strip()]
    if lines and _TITLE.fullmatch(lines[0]):
        del lines[0]
    listed = all(map(_MARKER.match, lines))
    return [_MARKER.sub("", line, count=1) if listed else line for line in lines]


def _from_table(file: Path, columns: Sequence[str]) -> list[Any]:
    if (records := read_table(file, [*columns, "image name"])) is not None:
        return records
    rows = rows_of(io.StringIO(read_text(file)), ",", file.name)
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


def _from_json(file: Path, columns: Sequence[str]) -> list[Any]:
    """One value or several in a row, which covers JSON Lines under either suffix."""
    text, values, place = read_text(file), [], 0
    decoder, start = json.JSONDecoder(strict=False), re.compile(r"\S")
    while found := start.search(text, place):
        try:
            value, place = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{file.name} is not valid JSON: {error}") from None
        values.append(value)
    whole = values[0] if len(values) == 1 else values
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    if any(column_name(key) in columns and isinstance(v, str) for key, v in whole.items()):
        return [whole]
    lists = {key: value for key, value in whole.items() if isinstance(value, list)}
    lists = {key: value for key, value in lists.items() if column_name(key) in columns} or lists
    if len(lists) > 1:
        raise ValueError(f"{file.name} has several lists ({', '.join(lists)}). Use --column.")
    by_id = all(isinstance(value, dict) or key.isdigit() for key, value in whole.items())
    return next(iter(lists.values()), list(whole.values()) if by_id else [whole])


def _column(records: Sequence[Record], columns: Sequence[str], name: str) -> str:
    present = dict.fromkeys(key for record in records for key in record)
    found = [column for column in columns if column in present]
    if len(found) > 1 and "prompt" not in found:
        raise ValueError(f"In {name}, {' or '.join(found)} could be the prompt. Use --column.")
    if not found and not all(_FILE_NAME.fullmatch(str(r.get("image name"))) for r in records):
        raise ValueError(
            f"{name} has no {' or '.join(columns)} among its fields "
            f"({', '.join(present)[:200]}). Use --column to name the prompt's."
        )
    return found[0] if found else "image name"


def _dsg_questions(rows: Sequence[Record]) -> tuple[Question, ...]:
    """Parents first. A reference to nothing, or one that closes a circle, is dropped."""
    by_id = {str(row.get("proposition id")): row for row in rows}
    ordered: dict[str, Question] = {}

    def place(own: str, above: tuple[str, ...]) -> None:
        named = re.findall(r"\d+", str(by_id[own].get("dependency", "")))
        for parent in named:
            if parent in by_id and parent not in (*above, own, *ordered):
                place(parent, (*above, own))
        needs = tuple(line for line, other in enumerate(ordered, 1) if other in named)
        ordered[own] = Question(str(by_id[own][_DSG_QUESTION]), needs)

    for own in by_id:
        if own not in ordered:
            place(own, ())
    return tuple(ordered.values())


def _with_answer(pair: Sequence[Any], where: str) -> Question:
    """GenEval2's: a question and the answer that it expects."""
    question, answer = (str(part).strip() for part in pair)
    if question.lower().startswith("how many") and number(answer) is not None:
        return Question(f"{question.rstrip('?')}? {answer.lower()}")
    return _question({"question": question, "answer": answer}, where)


def _question(given: Any, where: str) -> Question:
    if isinstance(given, list) and len(given) == 2:
        return _with_answer(given, where)
    if isinstance(given, str):
        return Question(given.strip())
    record = {column_name(k): v for k, v in given.items()} if isinstance(given, dict) else {}
    text = record.get("question") or record.get("text")
    if not isinstance(text, str) or str(record.get("answer", "yes")).lower() not in ("yes", "true"):
        raise ValueError(
            f"{where} has a question that can't be read: {str(given)[:80]}. Give each as text, "
            'or as {"question": …}, and word it so that the right answer is yes.'
        )
    needs = record.get("need") or record.get("dependency") or record.get("depends on") or ""
    return Question(text.strip(), tuple(int(n) for n in re.findall(r"\d+", str(needs)) if int(n)))


def _questions(record: Record, where: str) -> tuple[Question, ...]:
    given = record.get("question") or record.get("vqa list") or []
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        try:  # A list in a cell, as JSON or as pandas writes it.
            given = yaml.safe_load(given)
        except (yaml.YAMLError, RecursionError):
            raise ValueError(
                f"{where} has a list of questions that is broken or cut off."
            ) from None
    if isinstance(given, dict) and all(re.search(r"\d", str(key)) for key in given):
        given = list(given.values())
    entries = given.splitlines() if isinstance(given, str) else given
    listed = entries if isinstance(entries, list) else [entries]
    questions = (_question(entry, where) for entry in listed if entry)
    return tuple(question for question in questions if question.text)


def _text(record: Record, column: str, where: str) -> str:
    text = record.get(column)
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{where} has no text under {column}. Fill it in, or remove the entry.")
    if len(text) > MAX_PROMPT:
        raise ValueError(f"{where} has {len(text):,} characters; the limit is {MAX_PROMPT:,}.")
    text = _FILE_NAME.sub(r"\1", text) if column == "image name" else text
    return text.replace("\N{NO-BREAK SPACE}", " ").strip()


def _entries(file: Path, columns: Sequence[str]) -> list[Any]:
    suffix = file.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _from_table(file, columns)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _from_json(file, columns)
    lines = read_lines(file)
    _refuse_other_forms(lines, columns, file.name)
    return lines


def _refuse_other_forms(lines: Sequence[str], columns: Sequence[str], name: str) -> None:
    if lines and re.match(r'[\[{]\s*(?:["{]|$)', lines[0]):
        raise ValueError(f"{name} looks like JSON. Name it .json.")
    are_numbered = len(lines) > 1 and all(re.match(r"\d+[,;\t|]\D", line) for line in lines)
    if are_numbered or any(is_surely_header(line, columns) for line in lines[:2]):
        raise ValueError(f"{name} looks like a table. Name it .csv, and head its prompts: prompt.")
    unpaired = [line for line in lines if line.count('"') % 2]
    for opening, closing in pairwise(unpaired):
        if opening.startswith('"') and closing.endswith('"'):
            raise ValueError(
                f"In {name}, the quoted prompt that starts {opening[:60]!r} runs over several "
                "lines. Put it on one, or name the file .csv with the header prompt."
            )


def _ignored(records: Sequence[Record], column: str) -> list[str]:
    used = (column, "question", _DSG_QUESTION, "dependency", "vqa list", "skill", "atom count")
    filled = dict.fromkeys(name for record in records for name, value in record.items() if value)
    return [
        name
        for name in filled
        if name and name not in used and not (is_label(name) and "image" not in name)
    ]


def read_prompt_file(file: Path, column: str = "") -> PromptFile:
    columns = [column_name(column)] if column else _COLUMNS
    records = [
        {column_name(k): v for k, v in e.items()} if isinstance(e, dict) else {columns[0]: e}
        for e in _entries(file, columns)
        if e and str(e).strip()
    ]
    if not 0 < len(records) <= MAX_PROMPTS:
        raise ValueError(f"{file.name} has {len(records):,} prompts. Give 1 to {MAX_PROMPTS:,}.")
    column = _column(records, columns, file.name)
    placed = [(record, f"{file.name}: entry {n}") for n, record in enumerate(records, 1)]
    if _DSG_QUESTION not in records[0]:
        prompts = [Prompt(_text(r, column, where), _questions(r, where)) for r, where in placed]
        return PromptFile(prompts, _ignored(records, column))
    items: dict[tuple[str, str], list[Record]] = {}
    for record, where in placed:
        items.setdefault((str(record.get("item id")), _text(record, column, where)), []).append(
            record
        )
    prompts = [Prompt(text, _dsg_questions(rows)) for (_, text), rows in items.items()]
    return PromptFile(prompts, _ignored(records, column))


def read_prompts(file: Path, column: str = "") -> list[Prompt]:
    return read_prompt_file(file, column).prompts
