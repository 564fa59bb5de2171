"""Cross-examines a judge that has no locator beside it, before its word changes a pixel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log
from typing import NamedTuple

from PIL import Image, ImageOps

from ...common.job import Job
from ...common.mllm import Question, likeliest_count, probability_of_yes
from ..checks.check import Check
from ..checks.claims import MAX_COUNT
from . import questions, witnesses
from .findings import CONTRADICTED, Finding
from .inspector import Inspector


class _Odds(NamedTuple):
    """How often a judge that sees passes a test, and how often one that guesses does."""

    if_seeing: float
    if_guessing: float

    def evidence(self, has_passed: bool) -> float:
        """Returns the log odds that the outcome gives for a judge that sees."""
        seeing, guessing = self if has_passed else (1 - self.if_seeing, 1 - self.if_guessing)
        return log(seeing / guessing)


_SAME_VERDICT_MIRRORED = _Odds(0.78, 0.5)
_SAME_COUNT_MIRRORED = _Odds(0.6, 0.32)
_AGREES_WITH_ITS_COUNT = _Odds(0.82, 0.5)
# The log odds that a judge must have earned, and how much more once it has seen a second picture.
MIN_TRUST, MORE_TRUST_LATER = -1.5, 1.2
_MIRRORED_SIDES = {
    "to the left of": "to the right of",
    "to the right of": "to the left of",
    "on the left": "on the right",
    "on the right": "on the left",
}
# A mirror would change what these mean in ways that we can't word.
_UNMIRRORED_KINDS = "text", "other"


def in_doubt(finding: Finding) -> Finding:
    """Returns a failed finding as an unsure one, on which nothing is spent."""
    return finding.with_no_weight(CONTRADICTED) if finding.verdict == "failed" else finding


@dataclass(frozen=True)
class Audit:
    """One picture's findings by a lone judge, and the same questions on the picture mirrored."""

    inspector: Inspector
    image: Image.Image
    findings: Sequence[Finding]
    job: Job

    def outcome(self) -> tuple[list[Finding], float]:
        """Returns the findings with what was seen again, and the log odds that the judge sees at all."""
        again = self._mirrored_findings()
        evidence = sum(self._tests(again))
        findings = [
            self._if_doubling_agrees(replace(first, readings=(*first.readings, *second.readings)))
            if second
            else first
            for first, second in zip(self.findings, again, strict=True)
        ]
        return findings, evidence

    def _mirrored_findings(self) -> list[Finding | None]:
        checks = [
            _mirrored(finding.check) if finding.is_asked else None for finding in self.findings
        ]
        inspector = replace(self.inspector, looks_twice=False)
        mirrored = ImageOps.mirror(self.image)
        seen = iter(inspector.inspect(mirrored, list(filter(None, checks)), self.job).findings)
        return [_renamed(next(seen)) if check else None for check in checks]

    def _tests(self, again: Sequence[Finding | None]) -> Iterator[float]:
        for first, second in zip(self.findings, again, strict=True):
            if not (second and first.readings and second.readings):
                continue
            if first.counts and second.counts:
                yield _SAME_COUNT_MIRRORED.evidence(first.counts[0] == second.counts[0])
                yield from filter(None, map(self._agrees_with_its_count, (first, second)))
            elif first.check.claim.kind != "present":  # Even a guesser says yes to those.
                yield _SAME_VERDICT_MIRRORED.evidence(
                    (first.probability > 0.5) == (second.probability > 0.5)
                )

    def _agrees_with_its_count(self, finding: Finding) -> float:
        """Returns the evidence from whether the judge says yes to the very number that it counted."""
        claim, count = finding.check.claim, finding.counts[0]
        if not (0 < count <= MAX_COUNT and self.inspector.judge_reliability.count.is_informative):
            return 0.0
        is_mirrored = any("mirrored" in reading.witness for reading in finding.readings)
        image = ImageOps.mirror(self.image) if is_mirrored else self.image
        question = Question(Check.of(replace(claim, counts=range(count, count + 1))).question)
        answer = witnesses.ask_one(self.inspector.judge, image, question, self.job)
        return _AGREES_WITH_ITS_COUNT.evidence(probability_of_yes(answer) > 0.5)

    def _if_doubling_agrees(self, finding: Finding) -> Finding:
        """Returns a failed count in doubt, unless the picture twice over has twice as many.

        A judge that always counts one short agrees with itself in every other way.
        """
        claim, count = finding.check.claim, finding.count
        if (
            finding.verdict != "failed"
            or count is None
            or not claim.subject
            or 2 * count > MAX_COUNT
        ):
            return finding
        doubled = questions.side_by_side(self.image, self.image)
        question = questions.how_many(claim.subject)
        total = likeliest_count(
            witnesses.ask_one(self.inspector.judge, doubled, question, self.job)
        )
        # A judge that can't count so many says nothing against its own count.
        towards_wanted = 1 if count < claim.counts[0] else -1
        is_twice_wanted = total in range(2 * claim.counts[0], 2 * claim.counts[-1] + 1)
        is_doubtful = is_twice_wanted or total == 2 * count + towards_wanted
        return in_doubt(finding) if is_doubtful else finding


def _mirrored(check: Check) -> Check | None:
    """Returns the check as it is asked of the mirrored picture, or None if it can't be."""
    claim = check.claim
    if claim.kind in _UNMIRRORED_KINDS or any(noun.which for noun in claim.nouns):
        return None
    if claim.kind == "position" and claim.value in _MIRRORED_SIDES:
        return Check.of(replace(claim, value=_MIRRORED_SIDES[claim.value]))
    return replace(check, needs=())


def _renamed(finding: Finding) -> Finding:
    readings = (replace(r, witness=f"{r.witness}, mirrored") for r in finding.readings)
    return replace(finding, readings=tuple(readings))
