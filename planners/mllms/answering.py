"""Reads answers, with their probabilities, off a language model's next-token logits."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from ...common.job import Job
from ...common.mllm import NUMBER_WORDS, Answer, PlannerError, Question
from ..prompts import QUESTIONS

# Stands for the question while a chat template is cut in two.
PLACEHOLDER = "\ue000"
# Limits a free-text answer, such as the text that a picture is said to show.
_MAX_ANSWER_TOKENS = 48

# Takes the text that follows the image, and returns the logits of the next token.
NextLogits = Callable[[str], Tensor]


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
        answers: list[Answer] = []
        for question in questions:
            job.stop_if_cancelled()
            job.progress(len(answers) + 1, len(questions))
            question_text = self.without_control_tokens(question.text)
            text = QUESTIONS[question.form].format(question=question_text) + tail
            if question.form == "words":
                answers.append({self._greedy_text(next_logits, text, job): 1.0})
            else:
                answers.append(self._answer_probabilities(next_logits, text, question.form))
        return answers

    def _answer_probabilities(self, next_logits: NextLogits, text: str, form: str) -> Answer:
        """Returns the probability of each possible answer as the first token."""
        probabilities = next_logits(text).cpu().double().softmax(0)
        if probabilities.isnan().any():
            raise OverflowedError
        answer = {
            option: float(probabilities[ids].sum())
            for option, ids in self.answer_token_ids[form].items()
        }
        first_token = self.tokenizer.decode(probabilities.argmax())
        if form == "number" and first_token.strip() in ("1", "2"):  # It may be the start of 12.
            two_tokens = first_token.strip() + self.tokenizer.decode(
                next_logits(text + first_token).argmax()
            )
            if two_tokens.isdigit():
                answer[two_tokens], answer[first_token.strip()] = answer[first_token.strip()], 0.0
        return answer

    def _greedy_text(self, next_logits: NextLogits, text: str, job: Job) -> str:
        """Returns a free-text answer, decoded greedily up to the first special token."""
        token_ids: list[int] = []
        while len(token_ids) < _MAX_ANSWER_TOKENS:
            job.stop_if_cancelled()
            token = int(next_logits(text + self.tokenizer.decode(token_ids)).argmax())
            if self.control_tokens.fullmatch(self.tokenizer.decode(token)):
                break
            token_ids.append(token)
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
