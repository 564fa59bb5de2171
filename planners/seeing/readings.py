"""Turns a judge's answers and a locator's boxes into a finding's readings."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ...common.mllm import Answer, Question, chance_of_yes, count_of
from ...common.pixels.boxes import Boxes
from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.lettering import reads_right
from . import geometry, questions
from .findings import Finding, Reading
from .reliability import Rates, Reliability

Answers = Callable[[Question], Answer]


def of_presence(witness: str, claim: Claim, yes: float, rates: Rates) -> Reading:
    """From whether the subject is there, which for an absent check is a failure."""
    if claim.kind == "absent":
        return Reading.of_yes(witness, claim, 1 - yes, Rates(rates.false_no, rates.false_yes))
    return Reading.of_yes(witness, claim, yes, rates)


def _openly(finding: Finding, said: Answer, judge: Reliability) -> Finding:
    claim = finding.check.claim
    if claim.kind == "absent":
        return finding.also(of_presence("mllm", claim, chance_of_yes(said), judge.present))
    if claim.kind == "text":
        text = max(said, key=said.__getitem__, default="")
        may_repeat = not claim.subject or claim.subject.is_plural
        is_right = reads_right(text, claim.value, may_repeat)
        read = Reading.of_yes("mllm reading", claim, 1.0 if is_right else 0.0, judge.reading)
        # A judge will agree that "OPENN" says "OPEN", so its yes is nothing beside what it read.
        return replace(finding, text=text, readings=(read,))
    if (count := count_of(said)) is None:
        return finding
    return finding.also(
        Reading.of_count("mllm counting", count, judge.counting, judge.counts_up_to)
    )


def by_asking(check: Check, answer: Answers, judge: Reliability, is_open: bool) -> Finding:
    claim, written, finding = check.claim, questions.as_written(check), Finding(check)
    if written.form == "yes/no":
        yes, rates = chance_of_yes(answer(written)), judge.of_kind(claim.kind)
        finding = replace(finding, as_written=yes)
        # Asked both ways whether a thing is absent, a model is still one witness.
        if rates.is_telling and not (is_open and claim.kind == "absent"):
            finding = finding.also(Reading.of_yes("mllm", claim, yes, rates))
    question = questions.openly(check) if is_open else None
    return _openly(finding, answer(question), judge) if question else finding


def by_boxes(claim: Claim, located: Mapping[str, Boxes], locator: Reliability) -> Reading | None:
    boxes, others = (located.get(n.key) if n else None for n in (claim.subject, claim.other))
    if boxes is not None and claim.kind == "count":
        return Reading.of_count("locator", len(boxes), locator.counting)
    if boxes is not None and claim.kind in ("present", "absent"):
        return of_presence("locator", claim, 1.0 if boxes else 0.0, locator.present)
    if claim.kind == "position" and (holds := geometry.holds(claim, boxes, others)) is not None:
        return Reading.of_yes("locator", claim, 1.0 if holds else 0.0, locator.position)
    return None
