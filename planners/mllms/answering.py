"""Reads answers, with their probabilities, off a language model's next-token logits."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from ...common.job import Job
from ...common.mllm import NUMBER_WORDS, Answer, PlannerError, Question, UnreadableError
from ..prompts import QUESTIONS

# Stands for the question while a chat template is cut in two.
PLACEHOLDER = "\ue000"
# Limits a free-text answer, such as the text that a picture is said to show.
_MAX_ANSWER_TOKENS = 48

# The mask of a pass grows with the square of its length.
_MAX_QUESTIONS_PER_PASS = 32
# A reply has gone round in circles once its last tokens are one stretch, three times or more.
_CIRCLE_TOKENS = 180

# Takes texts, each of which follows the image, and returns the logits of each one's next token.
NextLogits = Callable[[Sequence[str]], Tensor]


def refuse_circles(token_ids: Sequence[int]) -> None:
    """Raises if a reply has begun to repeat itself, which greedy decoding never recovers from."""
    tail = token_ids[-_CIRCLE_TOKENS:]
    periods = range(1, _CIRCLE_TOKENS // 3 + 1) if len(tail) == _CIRCLE_TOKENS else ()
    if any(tail[period:] == tail[:-period] for period in periods):
        raise UnreadableError("It went round in circles.")


class OverflowedError(PlannerError):
    def __str__(self) -> str:
        return "The model's numbers overflowed. Start ComfyUI with --force-fp32."


class Answering:
    """Answers questions from next-token logits, for any model that uses this tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.answer_token_ids = {
            "yes/no": {word: self._single_token_ids(word) for word in ("yes", "no")},
            "number": {
                str(n): self._single_token_ids(word, str(n)) for n, word in enumerate(NUMBER_WORDS)
            },
        }
        self.answer_token_ids["number"]["0"] += self._single_token_ids("none", "no")
        added = tokenizer.added_tokens_decoder.values()
        controls = [re.escape(token.content) for token in added if token.special]
        self.control_tokens = re.compile("|".join([*controls, PLACEHOLDER]))

    def without_control_tokens(self, text: str) -> str:
        """Returns the text with special tokens blanked, so that "<image>" is not taken for one."""
        return self.control_tokens.sub(" ", text)

    def answers(
        self, next_logits: NextLogits, questions: Sequence[Question], tail: str, job: Job
    ) -> list[Answer]:
        """Returns an answer to each question, with its probabilities.

        `tail` is what the chat template puts between a question and its answer.
        """
        texts = [
            QUESTIONS[question.form].format(question=self.without_control_tokens(question.text))
            + tail
            for question in questions
        ]
        rows = self._probabilities(next_logits, texts, job)
        answers: list[Answer] = [
            {self._greedy_text(next_logits, text, row, job): 1.0}
            if question.form == "words"
            else {
                word: float(row[ids].sum())
                for word, ids in self.answer_token_ids[question.form].items()
            }
            for question, text, row in zip(questions, texts, rows, strict=True)
        ]
        # A 1 may be the start of 12.
        firsts = {
            i: self.tokenizer.decode(rows[i].argmax())
            for i, q in enumerate(questions)
            if q.form == "number"
        }
        firsts = {i: first for i, first in firsts.items() if first.strip() in ("1", "2")}
        seconds = self._probabilities(
            next_logits, [texts[i] + first for i, first in firsts.items()], job
        )
        for (i, first), row in zip(firsts.items(), seconds, strict=True):
            if (both := first.strip() + self.tokenizer.decode(row.argmax())).isdigit():
                answers[i] = {**answers[i], both: answers[i][first.strip()], first.strip(): 0.0}
        return answers

    def _probabilities(
        self, next_logits: NextLogits, texts: Sequence[str], job: Job
    ) -> list[Tensor]:
        """Returns the distribution of each text's next token."""
        rows: list[Tensor] = []
        for start in range(0, len(texts), _MAX_QUESTIONS_PER_PASS):
            job.stop_if_cancelled()
            logits = next_logits(texts[start : start + _MAX_QUESTIONS_PER_PASS])
            rows += logits.cpu().double().softmax(1)
            job.progress(len(rows), len(texts))
        if any(row.isnan().any() for row in rows):
            raise OverflowedError
        return rows

    def _greedy_text(self, next_logits: NextLogits, text: str, first: Tensor, job: Job) -> str:
        """Returns a free-text answer, decoded greedily up to the first special token."""
        token_ids, token = list[int](), int(first.argmax())
        while len(token_ids) < _MAX_ANSWER_TOKENS:
            if self.control_tokens.fullmatch(self.tokenizer.decode(token)):
                break
            job.stop_if_cancelled()
            token_ids.append(token)
            token = int(next_logits([text + self.tokenizer.decode(token_ids)]).argmax())
        return str(self.tokenizer.decode(token_ids)).strip()

    def _single_token_ids(self, *words: str) -> list[int]:
        """Returns the ids of the single tokens that spell any of the words."""
        forms = {
            space + form for space in ("", " ") for word in words for form in (word, word.title())
        }
        encodings = [
            self.tokenizer.encode(form, add_special_tokens=False) for form in sorted(forms)
        ]
        return sorted({ids[0] for ids in encodings if len(ids) == 1})
