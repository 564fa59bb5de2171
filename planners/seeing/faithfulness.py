"""Published measures of how well an image matches its prompt."""

from collections.abc import Sequence
from math import prod
from statistics import fmean
from typing import Any

from PIL import Image

from ...common.job import Job
from ...common.judge import as_judge
from ...common.mllm import MLLM, Answer, Question, chance_of_yes, count_of
from ..checks.check import Check
from ..checks.checklist import Checklist
from . import questions, witnesses


def passed(answer: float | None) -> bool:
    return answer is not None and answer > 0.5


def dsg(yes: Sequence[bool], needs: Sequence[Sequence[int]]) -> float:
    """Cho et al. (2024): a no zeroes its direct children, but not theirs."""
    return fmean(y and all(yes[p] for p in parents) for y, parents in zip(yes, needs, strict=True))


def soft_tifa(chances: Sequence[float]) -> float:
    """GenEval2's headline: the geometric mean of each expected answer's probability."""
    return float(prod(chance ** (1 / len(chances)) for chance in chances))


def _expected(check: Check, question: Question, answer: Answer) -> float:
    if question.form == "yes/no":
        return chance_of_yes(answer)
    return sum(answer.get(str(count), 0.0) for count in check.claim.counts)


def score(mllm: MLLM, image: Image.Image, checklist: Checklist, job: Job) -> dict[str, Any]:
    """Asks every question as it is written, whatever its parents' answers, as the measures do."""
    checks, is_open = checklist.checks, as_judge(mllm).answers_openly
    written = [questions.as_written(check) for check in checks]
    # GenEval2 asks a count openly.
    soft = [
        questions.how_many(check.claim.subject)
        if is_open and check.claim.kind == "count" and check.claim.subject
        else question
        for check, question in zip(checks, written, strict=True)
    ]
    answer = witnesses.ask(mllm, image, [*written, *soft], job)
    chances = [_expected(check, q, answer(q)) for check, q in zip(checks, written, strict=True)]
    soft_chances = [
        chance
        if count_of(answer(question)) is None
        else _expected(check, question, answer(question))
        for check, question, chance in zip(checks, soft, chances, strict=True)
    ]
    yes = [passed(chance) for chance in chances]
    return {
        "dsg": dsg(yes, [check.needs for check in checks]),
        "dsg_independent": fmean(yes),
        "soft_tifa": soft_tifa(soft_chances),
        "soft_tifa_arithmetic": fmean(soft_chances),
        "passed": yes.count(True),
        "asked": len(yes),
        "answers": [
            [check.question, round(p, 4)] for check, p in zip(checks, chances, strict=True)
        ],
        "kinds": [check.claim.kind for check in checks],
    }
