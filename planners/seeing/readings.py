"""Turns a judge's answers and a locator's boxes into a finding's readings."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ...common.mllm import Answer, Question, likeliest_count, probability_of_yes
from ...common.pixels.boxes import Boxes
from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.lettering import lettering_matches
from . import geometry, questions
from .findings import Finding, Reading
from .reliability import Rates, Reliability

Answers = Callable[[Question], Answer]


def presence_reading(witness: str, claim: Claim, yes_probability: float, rates: Rates) -> Reading:
    """Returns the reading of whether the subject is there, which fails an "absent" check."""
    if claim.kind == "absent":
        return Reading.of_yes(
            witness, claim, 1 - yes_probability, Rates(rates.false_no, rates.false_yes)
        )
    return Reading.of_yes(witness, claim, yes_probability, rates)


def _with_open_answer(finding: Finding, answer: Answer, reliability: Reliability) -> Finding:
    """Returns the finding with a reading of the judge's answer to the open-ended question."""
    claim = finding.check.claim
    if claim.kind == "absent":
        return finding.with_reading(
            presence_reading("mllm", claim, probability_of_yes(answer), reliability.present)
        )
    if claim.kind == "text":
        text = max(answer, key=answer.__getitem__, default="")
        may_repeat = not claim.subject or claim.subject.is_plural
        is_right = lettering_matches(text, claim.value, may_repeat)
        reading = Reading.of_yes(
            "mllm reading", claim, 1.0 if is_right else 0.0, reliability.reading
        )
        # A judge will agree that "OPENN" says "OPEN", so its yes is nothing beside what it read.
        return replace(finding, text=text, readings=(reading,))
    if (count := likeliest_count(answer)) is None:
        return finding
    return finding.with_reading(
        Reading.of_count("mllm counting", count, reliability.counting, reliability.counts_up_to)
    )


def finding_from_answers(
    check: Check, answer: Answers, reliability: Reliability, answers_openly: bool
) -> Finding:
    """Returns a finding with the readings of the judge's answers about the check."""
    claim, finding = check.claim, Finding(check)
    written = questions.as_written(check)
    if written.form == "yes/no":
        yes_probability = probability_of_yes(answer(written))
        rates = reliability.of_kind(claim.kind)
        finding = replace(finding, as_written_probability=yes_probability)
        # Asked both ways whether a thing is absent, a model is still one witness.
        if rates.is_informative and not (answers_openly and claim.kind == "absent"):
            finding = finding.with_reading(Reading.of_yes("mllm", claim, yes_probability, rates))
    question = questions.open_ended(check) if answers_openly else None
    return _with_open_answer(finding, answer(question), reliability) if question else finding


def reading_from_boxes(
    claim: Claim, located: Mapping[str, Boxes], reliability: Reliability
) -> Reading | None:
    """Returns the locator's reading of the claim, or None if boxes can't decide it."""
    boxes, others = (
        located.get(noun.key) if noun else None for noun in (claim.subject, claim.other)
    )
    if boxes is not None and claim.kind == "count":
        return Reading.of_count("locator", len(boxes), reliability.counting)
    if boxes is not None and claim.kind in ("present", "absent"):
        return presence_reading("locator", claim, 1.0 if boxes else 0.0, reliability.present)
    if (
        claim.kind == "position"
        and (holds := geometry.position_holds(claim, boxes, others)) is not None
    ):
        return Reading.of_yes("locator", claim, 1.0 if holds else 0.0, reliability.position)
    return None
