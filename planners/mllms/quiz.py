"""Asks many questions in one request, for models that can only answer in text."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image

from ...common import markup
from ...common.job import Job
from ...common.mllm import (
    NUMBER_WORDS,
    Message,
    Question,
    UnreadableError,
    ask,
    strict_object_schema,
)
from ..prompts import QUIZ, QUIZ_HINTS

_YES_WORDS = "yes true yeah yep correct 是 是的 有 对 はい 네 예 да oui ja sí si sim".split()
_NO_WORDS = "no false nope 否 不 不是 没有 いいえ 아니요 нет non nein não".split()
# A word is an answer only if the sentence stops or turns there: not in "No image was provided".
_ANSWER_WORD = re.compile(
    r"\W{0,8}(\w+)[\"'*_]{0,3}(?:$|\s*[.,;:!(。，！]|\s+[-–—]\s| (?:it|there|the|they|i)\b)", re.I
)
_NO_IMAGE_COMPLAINT = re.compile(
    r"\b(?:no|any|the) (?:image|picture) (?:was|is|has been) (?:provided|attached)"
    r"|\bi can(?:no|')t (?:see|view) (?:\w+ )?(?:image|picture)",
    re.I,
)
# The model saw some and gave no number. That is no evidence of a count, and other answers stand.
_UNCOUNTED = "some"
_SCHEMAS: dict[str, dict[str, Any]] = {
    "yes/no": {"type": "string", "enum": ["yes", "no"]},
    "number": {"type": "string", "enum": [*NUMBER_WORDS, "many"]},
    "words": {"type": "string"},
}


def _read_yes_or_no(text: str) -> str | None:
    """Returns "yes" or "no", or None if the text says neither."""
    for part in re.split(r"[:|]| [-–—] ", text)[:8]:
        word = match[1].lower() if (match := _ANSWER_WORD.match(part.strip())) else ""
        if word in _YES_WORDS or word in _NO_WORDS:
            return "yes" if word in _YES_WORDS else "no"
    return None


def _read_number(text: str) -> str | None:
    """Returns the text's one number in digits, "some" for a vague amount, or else None."""
    digits_by_word = {word: str(n) for n, word in enumerate(NUMBER_WORDS)}
    digits_by_word |= {"none": "0", "no": "0", "many": str(len(NUMBER_WORDS))}
    words = re.findall(r"[a-z]+|[0-9]{1,4}", text.lower())
    numbers = {str(int(word)) if word.isdigit() else digits_by_word.get(word) for word in words}
    numbers.discard(None)
    if not numbers and {"yes", "several", "some", "few", "multiple"} & set(words):
        return _UNCOUNTED
    return numbers.pop() if len(numbers) == 1 else None


def _read_one(text: str, question: Question) -> str | None:
    """Returns the answer to one question in its standard form, or None if it is unreadable."""
    if _NO_IMAGE_COMPLAINT.search(text):
        raise UnreadableError("It says that it got no image.")
    if question.form == "words":
        return text.removeprefix(question.text).strip(' "“”')
    # A model may repeat the question before it answers.
    before_mark, _, after_mark = text.rpartition("?")
    read = _read_yes_or_no if question.form == "yes/no" else _read_number
    return read(after_mark.strip() or before_mark.strip()) or None


def _json_entries(data: Any) -> list[tuple[int | None, str]]:
    """Returns (question number or None, answer text) for each entry of a JSON reply."""
    if isinstance(data, dict) and len(data) == 1:
        (inner,) = data.values()
        if isinstance(inner, list | dict):
            data = inner
    entries = []
    for name, item in data.items() if isinstance(data, dict) else ((None, item) for item in data):
        record = markup.with_normalised_keys(item) if isinstance(item, dict) else {"answer": item}
        number = re.fullmatch(
            r"\D{0,9}([0-9]{1,3})", str(record.get("number", record.get("id", name)))
        )
        entries.append((int(number[1]) if number else None, str(record.get("answer"))))
    return entries


def _prose_entries(text: str) -> list[tuple[int | None, str]]:
    """Returns (question number or None, answer text) for each line of a reply in prose."""
    lines = markup.lines(re.sub(r"(?<=[a-z.,;]) (?=\d{1,2}[.:)] \w)", "\n", text))
    entries: list[tuple[int | None, str]] = []
    for line in [line for line in lines if line.is_list_item] or lines:
        if not line.is_list_item and (numbered := re.fullmatch(r"([0-9]{1,3}) (.+)", line.text)):
            entries.append((int(numbered[1]), numbered[2]))
        else:
            entries.append((line.number, line.text))
    return entries


def read_replies(reply: str, questions: Sequence[Question]) -> list[str]:
    """Returns the reply's answer to each question, or raises UnreadableError.

    Each answer goes to the question of its number, and by position only if none has a number.
    """
    text = markup.without_thinking(reply)
    data = markup.find_json(text)
    entries = _prose_entries(text) if data is None else _json_entries(data)
    if len(questions) == 1 and not entries:
        entries = [(None, text)]  # "3." is an answer, though it looks like an empty list item.
    numbered = [(number, answer_text) for number, answer_text in entries if number is not None]
    if numbered:
        if sorted(number for number, _ in numbered) != list(range(1, len(questions) + 1)):
            raise UnreadableError(f"Its answers are not numbered 1 to {len(questions)}, once each.")
        texts = [answer_text for _, answer_text in sorted(numbered)]
    else:
        texts = [answer_text for _, answer_text in entries]
        if len(texts) > len(questions) and {question.form for question in questions} == {"yes/no"}:
            texts = [answer_text for answer_text in texts if _read_one(answer_text, questions[0])]
    if len(texts) != len(questions):
        raise UnreadableError(f"It has {len(texts)} answers for {len(questions)} questions.")
    answers = list(map(_read_one, texts, questions))
    if None in answers:
        index = answers.index(None)
        wanted = "yes or no" if questions[index].form == "yes/no" else "one number"
        raise UnreadableError(f"Answer {index + 1} is not {wanted}.")
    return [answer or "" for answer in answers]


def quiz(
    reply: Callable[[Sequence[Message], Job], str],
    image: Image.Image,
    questions: Sequence[Question],
    job: Job,
) -> list[str]:
    """Returns the model's answer to each question: "yes" or "no", a number in digits, or words."""
    numbered = dict(enumerate(questions, 1))
    question_list = "\n".join(f"{n}. {question.text}" for n, question in numbered.items())
    hints = "".join(
        hint
        for form, hint in QUIZ_HINTS.items()
        if any(question.form == form for question in questions)
    )
    schema = strict_object_schema(
        **{str(n): _SCHEMAS[question.form] for n, question in numbered.items()}
    )
    request = Message("user", QUIZ.format(hints=hints, questions=question_list), image, schema)
    return ask(reply, [request], lambda text: read_replies(text, questions), job)
