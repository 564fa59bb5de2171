"""Turns an image and checks into findings, from an MLLM and an optional locator."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from PIL import Image

from ...common.boxes import Box, Boxes, around
from ...common.job import Job
from ...common.mllm import MLLM, Answer, Question, chance_of_yes, count_of
from ..checks.check import Check
from ..checks.english import Noun
from . import geometry, questions, reliability, witnesses
from .findings import Finding, Reading
from .locator import Locator
from .reliability import Rates, Reliability

# Overlapping corners, in which a small thing is several times its share of the whole.
_CORNERS = tuple(Box(x, y, x + 0.6, y + 0.6) for y in (0.0, 0.4) for x in (0.0, 0.4))
# Four looks are four chances of a false yes, so a corner's must be a firm one.
_FIRM = 0.75
# A crop that is more of the frame than this is the same look again.
_MOST_OF_A_CROP = 0.7
# A position that passes by less than this is asked the other way round too.
_TOSS_UP = 0.55
_CROP_MARGIN = 0.15
# The same model, asked again in other words, mostly repeats itself.
_REPHRASED = Rates(0.25, 0.25)


@dataclass(frozen=True)
class Inspection:
    findings: tuple[Finding, ...]
    # All that the locator saw, by name in the singular.
    located: Mapping[str, Boxes] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


def _letters(text: str) -> str:
    return "".join(re.findall(r"\w", text.casefold()))


def _presence(witness: str, check: Check, yes: float, rates: Rates) -> Reading:
    """From whether the subject is there, which for an absent check is a failure."""
    if check.claim.kind == "absent":
        return Reading.of_yes(witness, check.claim, 1 - yes, Rates(rates.false_no, rates.false_yes))
    return Reading.of_yes(witness, check.claim, yes, rates)


@dataclass(frozen=True)
class Inspector:
    mllm: MLLM
    locator: Locator | None = None
    looks_twice: bool = True

    @property
    def _needs_second_look(self) -> bool:
        return (
            self.looks_twice
            and witnesses.answers_openly(self.mllm)
            and self.asked != reliability.EXACT
        )

    @property
    def asked(self) -> Reliability:
        return reliability.reliability_of(self.mllm, reliability.MLLM)

    @property
    def boxed(self) -> Reliability:
        return reliability.reliability_of(self.locator, reliability.DETECTOR)

    def inspect(
        self, image: Image.Image, checks: Sequence[Check], job: Job, changed: Box | None = None
    ) -> Inspection:
        """`changed` is where an edit has just acted, which is the first place to look again."""
        located = self.locate(image, [noun for check in checks for noun in check.claim.nouns], job)
        is_open = witnesses.answers_openly(self.mllm)
        ways = (questions.as_written, questions.openly) if is_open else (questions.as_written,)
        asked = [question for check in checks for way in ways if (question := way(check))]
        answer = witnesses.ask(self.mllm, image, asked, job)
        second = _SecondLook(self, image, checks, changed, job)
        findings: list[Finding] = []
        for check in checks:
            if any(findings[parent].verdict in ("failed", "not asked") for parent in check.needs):
                findings.append(Finding(check, is_asked=False))
                continue
            finding = self._by_boxes(self._by_asking(check, answer, is_open), located)
            findings.append(second.at(finding) if self._needs_second_look else finding)
        return Inspection(tuple(findings), located)

    def locate(self, image: Image.Image, nouns: Sequence[Noun], job: Job) -> dict[str, Boxes]:
        subjects = [noun.key for noun in nouns if noun.is_plain]
        return witnesses.locate(self.locator, image, subjects, job) if self.locator else {}

    def _by_asking(
        self, check: Check, answer: Callable[[Question], Answer], is_open: bool
    ) -> Finding:
        claim, written, finding = check.claim, questions.as_written(check), Finding(check)
        readings = []
        if written.form == "yes/no":
            yes, rates = chance_of_yes(answer(written)), self.asked.of_kind(claim.kind)
            finding = replace(finding, as_written=yes)
            # Asked both ways whether a thing is absent, a model is still one witness.
            if rates.is_telling and not (is_open and claim.kind == "absent"):
                readings.append(Reading.of_yes("mllm", claim, yes, rates))
        if is_open and (question := questions.openly(check)):
            said = answer(question)
            if claim.kind == "absent":
                readings.append(_presence("mllm", check, chance_of_yes(said), self.asked.present))
            elif claim.kind == "text":
                finding = replace(finding, text=max(said, key=said.__getitem__, default=""))
                is_read = _letters(claim.value) in _letters(finding.text or "")
                readings.append(
                    Reading.of_yes("mllm reading", claim, float(is_read), self.asked.reading)
                )
            elif (count := count_of(said)) is not None:
                readings.append(
                    Reading.of_count(
                        "mllm counting", count, self.asked.counting, self.asked.counts_up_to
                    )
                )
        return replace(finding, readings=tuple(readings))

    def _by_boxes(self, finding: Finding, located: Mapping[str, Boxes]) -> Finding:
        claim, reading = finding.check.claim, None
        boxes, others = (
            located.get(noun.key) if noun else None for noun in (claim.subject, claim.other)
        )
        if boxes is not None and claim.kind == "count":
            reading = Reading.of_count("locator", len(boxes), self.boxed.counting)
        elif boxes is not None and claim.kind in ("present", "absent"):
            reading = _presence("locator", finding.check, 1.0 if boxes else 0.0, self.boxed.present)
        elif (
            claim.kind == "position" and (holds := geometry.holds(claim, boxes, others)) is not None
        ):
            reading = Reading.of_yes("locator", claim, float(holds), self.boxed.position)
        readings = (*finding.readings, reading) if reading else finding.readings
        return replace(finding, readings=readings, boxes=boxes)


@dataclass
class _SecondLook:
    """A different look at one image, so that no single mistake is acted on."""

    inspector: Inspector
    image: Image.Image
    checks: Sequence[Check]
    changed: Box | None
    job: Job

    def _ask(self, where: Box | None, question: Question, alike: Sequence[Question] = ()) -> Answer:
        """The questions that are `alike` come along, as a visit costs more than a question."""
        view = where.crop(self.image) if where else self.image
        return witnesses.ask(self.inspector.mllm, view, [question, *alike], self.job)(question)

    def _alike(self, check: Check, is_same_subject: bool) -> list[Question]:
        return [
            questions.as_written(other)
            for other in self.checks
            if other.claim.kind == check.claim.kind
            and (not is_same_subject or other.claim.subject == check.claim.subject)
        ]

    def _on_crop(self, finding: Finding) -> Finding:
        check, where = finding.check, around(finding.boxes or ()).grown(_CROP_MARGIN)
        yes = chance_of_yes(self._ask(where, questions.as_written(check), self._alike(check, True)))
        reading = Reading.of_yes("crop", check.claim, yes, self.inspector.asked.crop)
        return replace(finding, readings=(*finding.readings, reading))

    def _places(self) -> list[tuple[Box, float]]:
        """Where a missing thing may be, and how firm a yes it needs there."""
        if self.changed and self.changed.area < _MOST_OF_A_CROP:
            return [(self.changed, 0.5)]
        # A service is paid by the picture, and sees more of each than a local model does.
        return (
            []
            if getattr(self.inspector.mllm, "is_metered", False)
            else [(c, _FIRM) for c in _CORNERS]
        )

    def _search(self, finding: Finding) -> Finding:
        """A closer look that finds it overrules the same model's look at the whole."""
        check = finding.check
        for where, firm in self._places():
            yes = chance_of_yes(
                self._ask(where, questions.as_written(check), self._alike(check, False))
            )
            if yes > firm:
                closer = Reading.of_yes("crop", check.claim, yes, self.inspector.asked.present)
                return replace(finding, readings=(closer, *finding.readings[1:]))
        return finding

    def _rephrased(self, finding: Finding, question: Question) -> Finding:
        others = [q for check in self.checks if (q := questions.otherwise(check))]
        answer = self._ask(None, question, others)
        if question.form == "yes/no":
            rates = max(_REPHRASED, self.inspector.asked.of_kind(finding.check.claim.kind), key=sum)
            reading = Reading.of_yes(
                "mllm again", finding.check.claim, chance_of_yes(answer), rates
            )
        elif (count := count_of(answer)) is not None:
            is_there = 1.0 if count else 0.0
            reading = _presence("mllm again", finding.check, is_there, _REPHRASED)
        else:
            return finding
        return replace(finding, readings=(*finding.readings, reading))

    def at(self, finding: Finding) -> Finding:
        kind = finding.check.claim.kind
        if kind == "attribute" and finding.boxes:
            return self._on_crop(finding)
        is_toss_up = kind == "position" and finding.chance < _TOSS_UP and not finding.is_disputed
        if finding.verdict != "failed" and not is_toss_up:
            return finding
        if kind == "present" and self._places():
            return self._search(finding)
        if kind == "text" and finding.boxes:
            return self._on_crop(finding)
        question = questions.otherwise(finding.check)
        return (
            self._rephrased(finding, question)
            if question and len(finding.readings) == 1
            else finding
        )
