"""Turns an image and checks into findings, from an MLLM and an optional locator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations

from PIL import Image

from ...common.job import Job
from ...common.judge import Judge, as_judge
from ...common.mllm import MLLM, Question, likeliest_count, probability_of_yes
from ...common.pixels.boxes import Box, Boxes, enclosing_box
from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.lettering import has_other_words
from ..checks.nouns import Noun
from . import identities, questions, readings, reliability, witnesses
from .findings import Finding, Reading
from .locator import Locator
from .locators.asking import AskingLocator
from .marks import Mark, with_marks
from .reliability import Reliability
from .second_look import SecondLook

# Each disputed box costs a look, and a judge's count of more things is too poor to dispute them.
_MAX_BOXES_TO_CONFIRM = 8
# Crops are small and odd, so it takes a firm no to strike a box out.
_MIN_CONFIRM_PROBABILITY = 0.25
_FIRM_YES_PROBABILITY = 0.6
_MAX_SHARE_IN_ANOTHER = 0.8
_MIN_AREA_RATIO = 0.12
# The kinds of check that are about how a thing looks.
_APPEARANCE_KINDS = ("attribute", "text")


@dataclass(frozen=True)
class Inspection:
    """The findings for one image, in the order of the checks, and the boxes behind them."""

    findings: tuple[Finding, ...]
    # All that the locator saw, by name in the singular, and each particular thing by its key.
    located: Mapping[str, Boxes] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


@dataclass(frozen=True)
class Inspector:
    """Checks images with a judge, an optional locator and the user's marks."""

    mllm: MLLM
    locator: Locator | None = None
    looks_twice: bool = True
    marks: tuple[Mark, ...] = ()

    @cached_property
    def judge(self) -> Judge:
        return as_judge(self.mllm)

    @property
    def judge_reliability(self) -> Reliability:
        return reliability.BY_GRADE[self.judge.grade]

    @property
    def locator_reliability(self) -> Reliability:
        return reliability.of_locator(self.locator)

    @property
    def locator_is_judge(self) -> bool:
        """Returns whether both are one model, whose answers must not be counted twice."""
        return isinstance(self.locator, AskingLocator) and self.locator.is_judge(self.mllm)

    def locate(self, image: Image.Image, nouns: Sequence[Noun], job: Job) -> dict[str, Boxes]:
        """Returns the boxes of the plain nouns and their owners, by name, if there is a locator."""
        subjects = [noun.name for noun in identities.with_owners(nouns) if noun.is_plain]
        return witnesses.locate(self.locator, image, subjects, job) if self.locator else {}

    def inspect(
        self,
        image: Image.Image,
        checks: Sequence[Check],
        job: Job,
        changed: Box | None = None,
        known: Sequence[Finding] = (),
    ) -> Inspection:
        """Returns a finding for each check, leaving unasked those whose prerequisites failed.

        `changed` is where an edit has just acted, which is the first place to look again. The `known`
        findings are about pixels that it has left alone, and are not asked for again.
        """
        viewing = witnesses.Viewing(self.judge, image, job, not any(map(_crop_key, checks)))
        kept = {finding.check: finding for finding in known}
        second_look = SecondLook(
            viewing, self.judge_reliability, [c for c in checks if c not in kept], changed
        )
        visit = _Visit(self, viewing, checks, second_look)
        findings: list[Finding] = []
        for check in checks:
            is_moot = any(findings[need].verdict in ("failed", "not asked") for need in check.needs)
            if is_moot:
                findings.append(Finding(check, is_asked=False))
            else:
                findings.append(kept.get(check) or visit.finding(check))
        return Inspection(tuple(findings), visit.located)


@dataclass
class _Visit:
    """The state of one inspection. Creating it runs the locator and asks the first questions."""

    inspector: Inspector
    viewing: witnesses.Viewing
    checks: Sequence[Check]
    second_look: SecondLook

    def __post_init__(self) -> None:
        self.answers_openly = self.viewing.judge.answers_openly
        self.looks_twice = self.inspector.looks_twice and self.answers_openly
        nouns = [noun for check in self.checks for noun in check.claim.nouns]
        found = self.inspector.locate(self.viewing.image, nouns, self.viewing.job)
        found = identities.without_wanted_among_banned(
            found, [check.claim for check in self.checks]
        )
        self.answer = self.viewing.ask(self._questions(self.second_look.checks))
        close_ups = {
            noun.name: self._close_ups(noun, found[noun.name])
            for noun in self._disputed_subjects(found)
        }
        confirmed = {
            name: tuple(box for box, yes in seen.items() if yes > _MIN_CONFIRM_PROBABILITY)
            for name, seen in close_ups.items()
        }
        self.counted_up_close = {
            name
            for name, boxes in confirmed.items()
            if _are_plainly_several(boxes, close_ups[name])
        }
        # A locator whose every box is denied has only been overruled. It has not said no.
        self.overruled_names = {name for name, boxes in confirmed.items() if not boxes}
        self.located = identities.identify(
            nouns, with_marks(found | confirmed, self.inspector.marks), self._fit
        )

    def _questions(self, checks: Sequence[Check]) -> list[Question]:
        """Returns each check's question as written, and its open form if the judge takes one."""
        phrasings = (
            (questions.as_written, questions.open_ended)
            if self.answers_openly
            else (questions.as_written,)
        )
        return [question for check in checks for phrase in phrasings if (question := phrase(check))]

    def _finding_from_answers(self, check: Check, answer: readings.Answers) -> Finding:
        finding = readings.finding_from_answers(
            check, answer, self.inspector.judge_reliability, self.answers_openly
        )
        wanted = (other.claim.value for other in self.checks if other.claim.kind == "text")
        # "NOT OPEN" has the word that was asked for, and so has a sign with a shop's name above it.
        if finding.text and finding.verdict == "met" and has_other_words(finding.text, wanted):
            return finding.with_no_weight("mllm reading", "more")
        return finding

    def _judge_sees_fewer(self, check: Check, boxes: Boxes) -> bool:
        """Returns whether the judge sees fewer of the check's subject than there are boxes."""
        answer = self.answer(questions.open_ended(check) or questions.as_written(check))
        if check.claim.kind != "count":
            return check.claim.kind in ("present", "absent") and probability_of_yes(answer) < 0.5
        count = likeliest_count(answer)
        return count is not None and count < len(boxes)

    def _disputed_subjects(self, found: Mapping[str, Boxes]) -> set[Noun]:
        """Returns the subjects of which the judge sees fewer than the locator does.

        Where the judge agrees with the locator, it has confirmed the boxes already.
        """
        return {
            subject
            for check in (self.second_look.checks if self.looks_twice else ())
            if (subject := check.claim.subject) and not subject.is_particular
            if 0 < len(found.get(subject.name, ())) <= _MAX_BOXES_TO_CONFIRM
            if self._judge_sees_fewer(check, found[subject.name])
        }

    def _close_ups(self, noun: Noun, boxes: Boxes) -> dict[Box, float]:
        """Returns, for each box, the judge's probability that its crop shows the noun."""
        question = questions.is_there(replace(noun, text=noun.one, is_plural=False))
        answers = {box: self.viewing.ask([question], questions.crop_around(box)) for box in boxes}
        return {box: probability_of_yes(answer(question)) for box, answer in answers.items()}

    def _finding_on_crop(self, check: Check, box: Box) -> Finding:
        """Returns the check's finding on a crop around the box.

        All the other questions about that thing and its belongings are asked in the same call.
        """
        crop_check = questions.on_its_crop(check)
        crop_checks = [
            questions.on_its_crop(other)
            for other in self.checks
            if _crop_key(other) == _crop_key(check)
        ]
        answer = self.viewing.ask(self._questions(crop_checks), questions.crop_around(box))
        return replace(self._finding_from_answers(crop_check, answer), check=check)

    def _fit(self, twin: Noun, box: Box) -> float:
        """Returns how many of the twin's checks the thing in the box is expected to meet."""
        twin_checks = (check for check in self.checks if _crop_key(check) == twin.key)
        return sum(self._finding_on_crop(check, box).probability for check in twin_checks)

    def _crop_for(self, check: Check) -> Box | None:
        """Returns the box on which to ask the check, or None for the whole image.

        Whether an owner has a thing is seen on the owner, and how it looks is seen on the thing.
        """
        subject, kind = check.claim.subject, check.claim.kind
        if not (subject and _crop_key(check)):
            return None
        boxes = identities.boxes_or_owners(
            subject if kind in _APPEARANCE_KINDS else subject.owner, self.located
        )
        return enclosing_box(boxes) if boxes else None

    def _reading_from_marks(self, claim: Claim) -> Reading | None:
        """Returns a reading from the boxes, if the user has marked any of the claim's things."""
        names = {noun.name for noun in claim.nouns}
        marks = [mark for mark in self.inspector.marks if mark.name in names]
        if not marks:
            return None
        is_first_hand = any(mark.is_first_hand for mark in marks)
        rates = reliability.EXACT if is_first_hand else self.inspector.locator_reliability
        reading = readings.reading_from_boxes(claim, self.located, rates)
        return reading and replace(reading, witness="you")

    def finding(self, check: Check) -> Finding:
        """Returns the check's finding from all witnesses, or from the user's marks alone."""
        claim, crop = check.claim, self._crop_for(check)
        if crop:
            finding = self._finding_on_crop(check, crop)
        else:
            finding = self._finding_from_answers(check, self.answer)
        finding = replace(
            finding, boxes=self.located.get(claim.subject.key) if claim.subject else None
        )
        if claim.kind == "count" and claim.subject and claim.subject.key in self.counted_up_close:
            # The judge has now seen each one, which is worth more than its count at a glance.
            accuracy = self.inspector.judge_reliability.counting
            reading = Reading.of_count("mllm up close", len(finding.boxes or ()), accuracy)
            finding = replace(finding, readings=(reading,))
        if user_reading := self._reading_from_marks(claim):
            return replace(finding, readings=(user_reading,))
        locator_votes = self.overruled_names.isdisjoint(noun.key for noun in claim.nouns)
        rates = self.inspector.locator_reliability
        if locator_votes and (locators := readings.reading_from_boxes(claim, self.located, rates)):
            earlier = () if self.inspector.locator_is_judge else finding.readings
            finding = replace(finding, readings=(*earlier, locators))
        can_err = self.inspector.judge.grade != "exact"
        if self.looks_twice and can_err and not crop:
            return self.second_look.recheck(finding)
        return finding


def _are_plainly_several(boxes: Boxes, yes_probabilities: Mapping[Box, float]) -> bool:
    """Returns whether each box firmly holds a thing of its own, and none is a part or far off."""
    return len(boxes) > 1 and all(
        yes_probabilities[box] > _FIRM_YES_PROBABILITY
        and box.share_in(other) < _MAX_SHARE_IN_ANOTHER
        and box.area > _MIN_AREA_RATIO * other.area
        for box, other in permutations(boxes, 2)
    )


def _crop_key(check: Check) -> str:
    """Returns the key of the noun on whose crop the check is asked, or "" for the whole image.

    Text on a thing always gets a crop, since lettering is read from close by.
    """
    subject, kind = check.claim.subject, check.claim.kind
    if subject is None or kind not in (*_APPEARANCE_KINDS, "present", "count"):
        return ""
    if subject.owner:
        return subject.owner.key
    return subject.key if kind == "text" or (subject.which and kind in _APPEARANCE_KINDS) else ""
