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
# Tokens, for the text that a picture is said to show.
_LONGEST_WORDS = 48

# From the text that follows the image to the logits of the token after it.
NextLogits = Callable[[str], Tensor]


class OverflowedError(PlannerError):
    def __str__(self) -> str:
        return "The model's numbers overflowed. Start ComfyUI with --force-fp32."


class Answering:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.options = {
            "yes/no": {word: self._spellings(word) for word in ("yes", "no")},
            "number": {
                str(n): self._spellings(word, str(n)) for n, word in enumerate(NUMBER_WORDS)
            },
        }
        self.options["number"]["0"] += self._spellings("none", "no")
        added = tokenizer.added_tokens_decoder.values()
        controls = [re.escape(token.content) for token in added if token.special]
        self.control_tokens = re.compile("|".join([*controls, PLACEHOLDER]))

    def plain(self, text: str) -> str:
        """A prompt that mentions <image> must not be taken for one."""
        return self.control_tokens.sub(" ", text)

    def answers(
        self, next_logits: NextLogits, questions: Sequence[Question], tail: str, job: Job
    ) -> list[Answer]:
        """`tail` is what the chat template puts between a question and its answer."""
        answers: list[Answer] = []
        for question in questions:
            job.stop_if_cancelled()
            job.progress(len(answers) + 1, len(questions))
            text = QUESTIONS[question.form].format(question=self.plain(question.text)) + tail
            if question.form == "words":
                answers.append({self._words(next_logits, text, job): 1.0})
            else:
                answers.append(self._choice(next_logits, text, question.form))
        return answers

    def _choice(self, next_logits: NextLogits, text: str, form: str) -> Answer:
        """The probability of each answer as the first token."""
        chances = next_logits(text).cpu().double().softmax(0)
        if chances.isnan().any():
            raise OverflowedError
        answer = {said: float(chances[ids].sum()) for said, ids in self.options[form].items()}
        first = self.tokenizer.decode(chances.argmax())
        if form == "number" and first.strip() in ("1", "2"):  # Or the start of 12.
            longer = first.strip() + self.tokenizer.decode(next_logits(text + first).argmax())
            if longer.isdigit():
                answer[longer], answer[first.strip()] = answer[first.strip()], 0.0
        return answer

    def _words(self, next_logits: NextLogits, text: str, job: Job) -> str:
        written: list[int] = []
        while len(written) < _LONGEST_WORDS:
            job.stop_if_cancelled()
            token = int(next_logits(text + self.tokenizer.decode(written)).argmax())
            if self.control_tokens.fullmatch(self.tokenizer.decode(token)):
                break
            written.append(token)
        return str(self.tokenizer.decode(written)).strip()

    def _spellings(self, *words: str) -> list[int]:
        """The single tokens that spell any of them."""
        forms = {
            space + form for space in ("", " ") for word in words for form in (word, word.title())
        }
        encodings = [
            self.tokenizer.encode(form, add_special_tokens=False) for form in sorted(forms)
        ]
        return sorted({ids[0] for ids in encodings if len(ids) == 1})
