"""Published measures of how well an image matches its prompt."""

from collections.abc import Sequence
from math import prod
from statistics import fmean
from typing import Any

from PIL import Image

from ...common.job import Job
from ...common.judge import as_judge
from ...common.mllm import MLLM, Answer, Question, likeliest_count, probability_of_yes
from ..checks.check import Check
from ..checks.checklist import Checklist
from . import questions, witnesses


def passed(answer: float | None) -> bool:
    """Returns whether the probability of the expected answer is over one half."""
    return answer is not None and answer > 0.5


def dsg(yes: Sequence[bool], needs: Sequence[Sequence[int]]) -> float:
    """Returns the DSG score (Cho et al., 2024): a no zeroes its direct children, but not theirs."""
    return fmean(
        is_yes and all(yes[parent] for parent in parents)
        for is_yes, parents in zip(yes, needs, strict=True)
    )


def soft_tifa(probabilities: Sequence[float]) -> float:
    """Returns GenEval2's Soft-TIFA: the geometric mean of the expected answers' probabilities."""
    return float(prod(probability ** (1 / len(probabilities)) for probability in probabilities))


def _expected_probability(check: Check, question: Question, answer: Answer) -> float:
    """Returns the probability of the answer that the check expects: yes, or a right count."""
    if question.form == "yes/no":
        return probability_of_yes(answer)
    return sum(answer.get(str(count), 0.0) for count in check.claim.counts)


def score(mllm: MLLM, image: Image.Image, checklist: Checklist, job: Job) -> dict[str, Any]:
    """Returns the DSG and Soft-TIFA scores of an image, with the answers behind them.

    Every question is asked as it is written, whatever its parents' answers, as the measures do.
    """
    checks, answers_openly = checklist.checks, as_judge(mllm).answers_openly
    written_questions = [questions.as_written(check) for check in checks]
    # GenEval2 asks a count openly.
    soft_questions = [
        questions.how_many(check.claim.subject)
        if answers_openly and check.claim.kind == "count" and check.claim.subject
        else question
        for check, question in zip(checks, written_questions, strict=True)
    ]
    answer = witnesses.ask(mllm, image, [*written_questions, *soft_questions], job)
    probabilities = [
        _expected_probability(check, question, answer(question))
        for check, question in zip(checks, written_questions, strict=True)
    ]
    soft_probabilities = [
        probability
        if likeliest_count(answer(question)) is None
        else _expected_probability(check, question, answer(question))
        for check, question, probability in zip(checks, soft_questions, probabilities, strict=True)
    ]
    yes = [passed(probability) for probability in probabilities]
    return {
        "dsg": dsg(yes, [check.needs for check in checks]),
        "dsg_independent": fmean(yes),
        "soft_tifa": soft_tifa(soft_probabilities),
        "soft_tifa_arithmetic": fmean(soft_probabilities),
        "passed": yes.count(True),
        "asked": len(yes),
        "answers": [
            [check.question, round(probability, 4)]
            for check, probability in zip(checks, probabilities, strict=True)
        ],
        "kinds": [check.claim.kind for check in checks],
    }
