"""Yes/no questions about an image, each with the edit that turns a no into a yes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from ...common import markup
from ...common.job import Job
from ...common.mllm import MLLM, UnreadableError
from ..plan import MAX_INSTRUCTION, MAX_STEPS

_EXISTENCE = re.compile(r"(?:(?:is|are) there|does the \w+ (?:show|contain|have)) (.+)", re.I)
_SEPARATOR = re.compile(
    r"\||\t|->|=>|→|(?<=[?？؟])\s?(?:[;,–—]|- )|(?=\((?:needs|depends on)\b)", re.I
)
_NEEDS = re.compile(r"\(?(?:needs|depends on|after|requires)?(?:\W|\d|and|none|n/a)*", re.I)

# The probability of yes, or None for a question that was not worth asking.
Answers = tuple[float | None, ...]


@dataclass(frozen=True)
class Check:
    question: str
    fix: str
    # Earlier checks, by index, without which this one makes no sense.
    needs: tuple[int, ...] = ()

    @property
    def asks_presence(self) -> bool:
        return bool(_EXISTENCE.match(self.question))

    @property
    def requirement(self) -> str:
        """The question as something to ask a generator for."""
        bare = self.question.rstrip("?？؟ ")
        existence = _EXISTENCE.fullmatch(bare)
        return existence[1] if existence else re.sub(r"^(?:is|are) ", "", bare, flags=re.I)


@dataclass(frozen=True)
class Checklist:
    checks: tuple[Check, ...]
    prompt: str = ""
    # What writing it cost.
    calls: tuple[tuple[int, int], ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.checks:
            raise UnreadableError("The checklist has no questions. Put one on each line.")
        if len(self.checks) > MAX_STEPS:
            raise UnreadableError(
                f"The checklist has {len(self.checks)} questions; the limit is {MAX_STEPS}."
            )
        for index, check in enumerate(self.checks):
            if max(len(check.question), len(check.fix)) > MAX_INSTRUCTION:
                raise UnreadableError(f"Check {index + 1} is over {MAX_INSTRUCTION:,} characters.")
            if not all(0 <= parent < index for parent in check.needs):
                raise UnreadableError(f"Check {index + 1} can only depend on checks above it.")

    @property
    def questions(self) -> list[str]:
        return [check.question for check in self.checks]

    def __str__(self) -> str:
        """The form that `read_checklist` reads."""
        return "\n".join(
            f"{number}. {check.question} | {check.fix}"
            + (f" | needs {', '.join(str(i + 1) for i in check.needs)}" if check.needs else "")
            for number, check in enumerate(self.checks, 1)
        )


def default_fix(question: str) -> str:
    existence = _EXISTENCE.fullmatch(question.rstrip("?？؟ "))
    return f"Add {existence[1]}" if existence else f"Edit the image so this is true: {question}"


def _check(question: str, rest: Sequence[str]) -> Check:
    spans = re.findall(r"(\d{1,3})(?:[-–](\d{1,2}))?", " ".join(filter(_NEEDS.fullmatch, rest)))
    numbers = sorted({n for low, high in spans for n in range(int(low), int(high or low) + 1)})
    fix = ", ".join(cell for cell in rest if not _NEEDS.fullmatch(cell))
    fix = re.sub(r"^fix: ?", "", fix, flags=re.I) or default_fix(question)
    return Check(question, fix, tuple(number - 1 for number in numbers if number))


def _cells(line: str) -> list[str]:
    if len(line) > 3 * MAX_INSTRUCTION:
        raise UnreadableError(
            f"A line of the checklist is over {3 * MAX_INSTRUCTION:,} characters."
        )
    cells = [cell.strip() for cell in _SEPARATOR.split(line) if cell.strip()]
    return cells[1:] if (cells and cells[0].strip("#").isdigit()) or cells[:1] == ["#"] else cells


def _json_cells(item: Any) -> list[str]:
    record = markup.fields(item) if isinstance(item, dict) else {"question": item}
    needs = [value for name, value in record.items() if name.startswith(("need", "depend"))]
    if not isinstance(record.get("question"), str):
        raise UnreadableError("An entry in its JSON has no question.")
    cells = record["question"], record.get("fix") or "", re.findall(r"\d{1,3}", str(needs))
    return [" ".join(str(cell).split()) for cell in (*cells[:2], *cells[2])]


def read_checklist(text: str, prompt: str = "", typed: bool = True) -> Checklist:
    """Lines of `question | fix | needs 1, 2`, or JSON with those fields."""
    text = markup.visible(text)
    data = markup.find_json(text)
    if isinstance(data, dict):
        data = next((value for value in data.values() if isinstance(value, list)), [data])
    if data is not None:
        rows = [_json_cells(item) for item in data]
    else:
        entries = markup.entries(text)
        # Around a model's numbered list, bare lines are chatter.
        entries = entries if typed else [line for line in entries if line.listed] or entries
        rows = [_cells(line.text) for line in entries]
        rows = [row for row in rows if row and row[0].lower() not in ("question", "questions")]
        asked = [index for index, row in enumerate(rows) if re.search(r"[?？؟]", row[0])]
        # A title may stand above the questions; only people leave out question marks.
        titled = asked[:1] == [1] and len(rows[0]) == 1 and not _EXISTENCE.match(rows[0][0])
        rows = rows[titled:] if typed else [rows[index] for index in asked]
    return Checklist(tuple(_check(row[0], row[1:]) for row in rows), prompt)


def passed(answer: float | None) -> bool:
    return answer is not None and answer > 0.5


def answer(mllm: MLLM, image: Image.Image, checklist: Checklist, job: Job) -> Answers:
    """Skips a question when one that it needs has failed."""
    chance_of_yes = mllm.look(image, checklist.questions, job)
    answers: list[float | None] = []
    for check in checklist.checks:
        worth_asking = all(passed(answers[parent]) for parent in check.needs)
        answers.append(chance_of_yes(check.question) if worth_asking else None)
    return tuple(answers)


def describe(checklist: Checklist, answers: Answers) -> str:
    return "\n".join(
        f"{question} "
        + ("(not asked)" if p is None else f"{'yes' if passed(p) else 'NO'} ({p:.2f})")
        for question, p in zip(checklist.questions, answers, strict=True)
    )
