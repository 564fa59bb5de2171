"""Turns an image and checks into findings, from an MLLM and an optional locator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from PIL import Image

from ...common.job import Job
from ...common.judge import Judge, as_judge
from ...common.mllm import MLLM, Question, chance_of_yes, count_of
from ...common.pixels.boxes import Box, Boxes, around
from ..checks.check import Check
from ..checks.claims import Claim
from ..checks.nouns import Noun
from . import identities, questions, readings, reliability, witnesses
from .findings import Finding, Reading
from .locator import Locator
from .locators.asking import AskingLocator
from .marks import Mark, with_marks
from .reliability import Reliability
from .second_look import SecondLook

# Each box that is in dispute costs a look. Of more than this, a judge's count is no challenge.
_MOST_CONFIRMED = 8
# Crops are small and odd, so it takes a firm no to strike a box out.
_STRUCK_OUT = 0.25


@dataclass(frozen=True)
class Inspection:
    findings: tuple[Finding, ...]
    # All that the locator saw, by name in the singular, and each particular thing by its key.
    located: Mapping[str, Boxes] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


@dataclass(frozen=True)
class Inspector:
    mllm: MLLM
    locator: Locator | None = None
    looks_twice: bool = True
    marks: tuple[Mark, ...] = ()

    @cached_property
    def judge(self) -> Judge:
        return as_judge(self.mllm)

    @property
    def asked(self) -> Reliability:
        return reliability.BY_GRADE[self.judge.grade]

    @property
    def boxed(self) -> Reliability:
        return reliability.of_locator(self.locator)

    @property
    def is_one_witness(self) -> bool:
        return isinstance(self.locator, AskingLocator) and self.locator.is_judge(self.mllm)

    def locate(self, image: Image.Image, nouns: Sequence[Noun], job: Job) -> dict[str, Boxes]:
        subjects = [noun.name for noun in identities.with_owners(nouns) if noun.is_plain]
        return witnesses.locate(self.locator, image, subjects, job) if self.locator else {}

    def inspect(
        self, image: Image.Image, checks: Sequence[Check], job: Job, changed: Box | None = None
    ) -> Inspection:
        """`changed` is where an edit has just acted, which is the first place to look again."""
        viewing = witnesses.Viewing(self.judge, image, job, not any(map(_holder, checks)))
        visit = _Visit(self, viewing, checks, SecondLook(viewing, self.asked, checks, changed))
        findings: list[Finding] = []
        for check in checks:
            is_moot = any(findings[need].verdict in ("failed", "not asked") for need in check.needs)
            findings.append(Finding(check, is_asked=False) if is_moot else visit.finding(check))
        return Inspection(tuple(findings), visit.located)


@dataclass
class _Visit:
    """One inspection."""

    inspector: Inspector
    viewing: witnesses.Viewing
    checks: Sequence[Check]
    second_look: SecondLook

    def __post_init__(self) -> None:
        self.is_open = self.viewing.judge.answers_openly
        self.looks_twice = self.inspector.looks_twice and self.is_open
        nouns = [noun for check in self.checks for noun in check.claim.nouns]
        found = self.inspector.locate(self.viewing.image, nouns, self.viewing.job)
        found = identities.without_the_wanted(found, [check.claim for check in self.checks])
        self.answer = self.viewing.ask(self._questions(self.checks))
        confirmed = {
            noun.name: self._confirmed(noun, found[noun.name]) for noun in self._disputed(found)
        }
        # A locator whose every box is denied has only been overruled. It has not said no.
        self.overruled = {name for name, boxes in confirmed.items() if not boxes}
        self.located = identities.identify(
            nouns, with_marks(found | confirmed, self.inspector.marks), self._fit
        )

    def _questions(self, checks: Sequence[Check]) -> list[Question]:
        ways = (questions.as_written, questions.openly) if self.is_open else (questions.as_written,)
        return [question for check in checks for way in ways if (question := way(check))]

    def _by_asking(self, check: Check, answer: readings.Answers) -> Finding:
        return readings.by_asking(check, answer, self.inspector.asked, self.is_open)

    def _denies(self, check: Check, boxes: Boxes) -> bool:
        """Whether the judge sees fewer of its subject than that."""
        said = self.answer(questions.openly(check) or questions.as_written(check))
        if check.claim.kind != "count":
            return check.claim.kind in ("present", "absent") and chance_of_yes(said) < 0.5
        count = count_of(said)
        return count is not None and count < len(boxes)

    def _disputed(self, found: Mapping[str, Boxes]) -> set[Noun]:
        """Where the judge agrees with the locator, it has confirmed the boxes already."""
        return {
            subject
            for check in (self.checks if self.looks_twice else ())
            if (subject := check.claim.subject) and not subject.is_particular
            if 0 < len(found.get(subject.name, ())) <= _MOST_CONFIRMED
            if self._denies(check, found[subject.name])
        }

    def _confirmed(self, noun: Noun, boxes: Boxes) -> Boxes:
        question = questions.is_there(replace(noun, text=noun.one, is_plural=False))
        answers = (self.viewing.ask([question], questions.crop_around(box)) for box in boxes)
        pairs = zip(boxes, answers, strict=True)
        return tuple(box for box, answer in pairs if chance_of_yes(answer(question)) > _STRUCK_OUT)

    def _on_crop(self, check: Check, where: Box) -> Finding:
        """All that is asked of that thing and its belongings comes along."""
        own = questions.on_its_crop(check)
        alike = [questions.on_its_crop(c) for c in self.checks if _holder(c) == _holder(check)]
        answer = self.viewing.ask(self._questions(alike), questions.crop_around(where))
        return replace(self._by_asking(own, answer), check=check)

    def _fit(self, twin: Noun, box: Box) -> float:
        own = (check for check in self.checks if _holder(check) == twin.key)
        return sum(self._on_crop(check, box).chance for check in own)

    def _crop_for(self, check: Check) -> Box | None:
        """Whether an owner has a thing is seen on the owner, and how it looks on the thing."""
        subject, kind = check.claim.subject, check.claim.kind
        if not (subject and _holder(check)):
            return None
        boxes = identities.place_of(subject if kind in _LOOKS else subject.owner, self.located)
        return around(boxes) if boxes else None

    def _by_marks(self, claim: Claim) -> Reading | None:
        names = {noun.name for noun in claim.nouns}
        marks = [mark for mark in self.inspector.marks if mark.name in names]
        rates = reliability.EXACT if any(mark.is_own for mark in marks) else self.inspector.boxed
        reading = readings.by_boxes(claim, self.located, rates) if marks else None
        return reading and replace(reading, witness="you")

    def finding(self, check: Check) -> Finding:
        claim, crop = check.claim, self._crop_for(check)
        finding = self._on_crop(check, crop) if crop else self._by_asking(check, self.answer)
        finding = replace(
            finding, boxes=self.located.get(claim.subject.key) if claim.subject else None
        )
        if by_user := self._by_marks(claim):
            return replace(finding, readings=(by_user,))
        has_a_vote = self.overruled.isdisjoint(noun.key for noun in claim.nouns)
        if has_a_vote and (reading := readings.by_boxes(claim, self.located, self.inspector.boxed)):
            earlier = () if self.inspector.is_one_witness else finding.readings
            finding = replace(finding, readings=(*earlier, reading))
        can_err = self.inspector.judge.grade != "exact"
        return (
            self.second_look.at(finding) if self.looks_twice and can_err and not crop else finding
        )


_LOOKS = ("attribute", "text")


def _holder(check: Check) -> str:
    """The key of the one on whose crop it is asked, if on any. Lettering is read from close by."""
    subject, kind = check.claim.subject, check.claim.kind
    if subject is None or kind not in (*_LOOKS, "present", "count"):
        return ""
    if subject.owner:
        return subject.owner.key
    return subject.key if kind == "text" or (subject.which and kind in _LOOKS) else ""
