"""Compares the pictures before and after an edit: what changed, was it obeyed, what was added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...common.job import Job
from ...common.mllm import Question, likeliest_count, probability_of_yes
from ...common.pixels import sheets
from ...common.pixels.boxes import Box, Boxes, enclosing_box
from .. import prompts
from ..checks.check import Check
from ..checks.nouns import Noun, indefinite
from . import questions, witnesses
from .findings import Finding, Reading
from .inspector import Inspector
from .reliability import Rates

# The locator's boxes by name: first for the picture before the edit, then for the one after.
BoxesBeforeAndAfter = Sequence[Mapping[str, Boxes]]

# Pictures are compared at this size, at which repainted texture averages out.
_COMPARISON_SIZE_PX = 192
# Repainting alone does not explain a change of colour larger than this.
_MIN_COLOUR_CHANGE = 0.08
_MIN_CHANGED_FRAME_SHARE = 0.0005
# A narrower crop shows too little to recognise a thing by.
_MIN_CROP_SIDE_SHARE = 0.3
# An edit that did nothing did not obey. One that did something may have.
_PIXEL_RATES = Rates(0.35, 0.02)
# A weaker change is only the shadow or reflection of the strongest one.
_MIN_SHARE_OF_STRONGEST = 1 / 8
# A crop shows some of what is around the change.
_CROP_SCALE = 1.3
# An edit that changes the whole picture alike has no changed region, but shows in the mean.
_MIN_MEAN_COLOUR_CHANGE = 0.01
# An edit is undone only on a firm yes.
_FIRM_YES_PROBABILITY = 0.75


def pending_step_finding(check: Check) -> Finding:
    """Returns a failed finding for a plan step, in the picture that the step was written for."""
    return Finding(check, (Reading.of_yes("plan", check.claim, 0.0, Rates(0.01, 0.01)),))


def _single_subjects(checks: Sequence[Check]) -> list[Noun]:
    """Returns the nouns of which one is wanted, leaving those with a count check to that check."""
    subjects = [(check.claim.kind, check.claim.subject) for check in checks if check.claim.subject]
    counted_keys = {noun.key for kind, noun in subjects if kind == "count"}
    singular = (
        noun for kind, noun in subjects if kind == "present" and not (noun.is_plural or noun.owner)
    )
    return [noun for noun in dict.fromkeys(singular) if noun.key not in counted_keys]


def _have_multiplied(counts: Sequence[Sequence[int]]) -> bool:
    return all(after > max(before, 1) for before, after in counts)


def duplicate_extras(
    checks: Sequence[Check], original: Mapping[str, Boxes], drawn: Mapping[str, Boxes]
) -> tuple[str, ...]:
    """Returns "another X" for each single subject that a redrawn image has multiplied."""
    return tuple(
        f"another {noun.one}"
        for noun in _single_subjects(checks)
        if len(drawn.get(noun.key, ())) > max(len(original.get(noun.key, ())), 1)
    )


def overshoot_extras(target: Check, findings: Sequence[Finding]) -> tuple[str, ...]:
    """Returns "another X" if an edit was to add a missing X and any witness now counts too many."""
    subject = target.claim.subject
    if not subject or target.claim.kind != "present":
        return ()
    for finding in findings:
        claim = finding.check.claim
        is_its_count = claim.kind == "count" and claim.nouns[0].key == subject.key
        if is_its_count and max(finding.counts, default=0) > claim.counts[-1]:
            return (f"another {claim.nouns[0].one}",)
    return ()


@dataclass(frozen=True)
class Comparison:
    """The pictures before and after one edit."""

    before: Image.Image
    after: Image.Image
    inspector: Inspector
    job: Job

    @cached_property
    def _difference(self) -> NDArray[np.float64]:
        """Returns after minus before, downscaled, with colours from 0 to 1."""
        size = self.before.size
        if max(size) > _COMPARISON_SIZE_PX:
            size = sheets.scaled_to_side(self.before, _COMPARISON_SIZE_PX).size
        before, after = (
            np.asarray(picture.resize(size), float) / 255 for picture in (self.before, self.after)
        )
        return np.asarray(after - before)

    @cached_property
    def changes(self) -> list[Box]:
        """Returns a box for each separate region that changed, the strongest first."""
        from scipy import ndimage

        drift = np.median(self._difference, (0, 1))
        strength = ndimage.gaussian_filter(np.abs(self._difference - drift).max(-1), 1)
        regions, _ = ndimage.label(strength > _MIN_COLOUR_CHANGE)
        height, width = strength.shape
        _, *weights = np.bincount(regions.ravel(), strength.ravel())
        boxes = [
            Box(
                columns.start / width, rows.start / height, columns.stop / width, rows.stop / height
            )
            for rows, columns in ndimage.find_objects(regions)
        ]
        min_weight = _MIN_SHARE_OF_STRONGEST * max(weights, default=0)
        ranked = sorted(zip(weights, boxes, strict=True), reverse=True)
        return [
            box
            for weight, box in ranked
            if box.area > _MIN_CHANGED_FRAME_SHARE and weight > min_weight
        ]

    @property
    def focus_crop(self) -> Box | None:
        """Returns a crop around the strongest change, or None if no region changed."""
        if not self.changes:
            return None
        box = self.changes[0]
        side = _CROP_SCALE * max(box.width, box.height)
        half = max(_MIN_CROP_SIDE_SHARE, side) / 2
        x, y = (
            min(max(middle, half), 1 - half) if half < 0.5 else 0.5 for middle in (box.x, box.y)
        )
        return Box(x - half, y - half, x + half, y + half).clipped()

    @property
    def _can_compare(self) -> bool:
        return (
            self.inspector.judge.answers_openly
            and self.inspector.judge_reliability.comparison.is_informative
        )

    def _ask_side_by_side(self, question: str) -> float | None:
        """Returns the probability of yes about the pair, or None if the judge can't compare."""
        if not self._can_compare:
            return None
        pair = questions.side_by_side(self.before, self.after)
        pair.thumbnail((1536, 1536))
        pair_question = Question(prompts.COMPARE.format(question=question))
        return probability_of_yes(
            witnesses.ask_one(self.inspector.mllm, pair, pair_question, self.job)
        )

    def obedience(self, instruction: str) -> float | None:
        """Returns the judge's probability that the edit did as told, or None if it can't compare."""
        return self._ask_side_by_side(prompts.OBEYED.format(step=instruction))

    def obedience_finding(self, check: Check) -> Finding:
        """Returns a finding on whether the edit did as told, for a step that no check covers."""
        did_something = (
            bool(self.changes) or np.abs(self._difference).mean() > _MIN_MEAN_COLOUR_CHANGE
        )
        yes_probability = self.obedience(check.fix) if did_something else None
        if yes_probability is None:
            reading = Reading.of_yes("pixels", check.claim, float(did_something), _PIXEL_RATES)
        else:
            rates = self.inspector.judge_reliability.comparison
            reading = Reading.of_yes("mllm", check.claim, yes_probability, rates)
        return Finding(check, (reading,))

    def blemishes(self, painted: Sequence[Box]) -> tuple[str, ...]:
        """Returns a complaint if the painted area has come to look pasted or smeared.

        The earlier picture is judged too, since some judges find every painting a little smeared.
        """
        mllm, question = self.inspector.mllm, Question(prompts.BLEMISHED)
        if not (painted and self._can_compare):
            return ()
        crop = enclosing_box(painted).grown(_CROP_SCALE - 1)

        def is_blemished(picture: Image.Image, threshold: float) -> bool:
            answer = witnesses.ask_one(mllm, crop.crop(picture), question, self.job)
            return probability_of_yes(answer) > threshold

        if is_blemished(self.after, _FIRM_YES_PROBABILITY) and not is_blemished(self.before, 0.5):
            return ("a patch that looks pasted or smeared",)
        return ()

    def _counts(self, noun: Noun, located: BoxesBeforeAndAfter) -> list[list[int]]:
        """Returns the noun's [before, after] counts from each witness that can count it."""
        counts = []
        if all(noun.key in boxes_by_name for boxes_by_name in located):
            counts.append([len(boxes_by_name[noun.key]) for boxes_by_name in located])
        # The judge is shown both pictures again only if the locator leaves room for doubt.
        if self.inspector.judge.answers_openly and _have_multiplied(counts):
            question = questions.how_many(noun)
            answers = [
                witnesses.ask_one(self.inspector.mllm, image, question, self.job)
                for image in (self.before, self.after)
            ]
            counts.append([likeliest_count(answer) or 0 for answer in answers])
        return counts

    def _duplicates(
        self, target: Check, checks: Sequence[Check], located: BoxesBeforeAndAfter
    ) -> Iterator[str]:
        """Yields "another X" for each single subject that all witnesses say has multiplied."""
        _, after = located
        for noun in _single_subjects(checks) if self.changes else ():
            is_target = noun == target.claim.subject
            is_several = len(after.get(noun.key, ())) > 1
            if is_target or is_several or len(self.changes) > 1:
                counts = self._counts(noun, located)
                if counts and _have_multiplied(counts):
                    yield f"another {noun.one}"

    def _new_things(self, checks: Sequence[Check], located: BoxesBeforeAndAfter) -> Iterator[str]:
        """Yields the things that the locator now sees more of, away from all that checks name."""
        before, after = located
        nouns = (noun for check in checks for noun in check.claim.nouns)
        named_boxes = [box for noun in nouns for box in after.get(noun.key, ())]

        def is_apart(box: Box) -> bool:
            return all(box.intersection_area(named_box) < box.area / 2 for named_box in named_boxes)

        for name, boxes in after.items():
            if len(boxes) > len(before.get(name, ())) and any(map(is_apart, boxes)):
                yield indefinite(name)

    def extras(
        self, target: Check, checks: Sequence[Check], located: BoxesBeforeAndAfter
    ) -> tuple[str, ...]:
        """Returns a phrase for each unwanted thing that the edit added."""
        duplicates = tuple(self._duplicates(target, checks, located))
        subject = target.claim.subject
        _, after = located
        if len(self.changes) < 2 or not subject:
            return duplicates
        if subject.key in after:
            return (*duplicates, *self._new_things(checks, located))
        # Several things, or one that moved, are expected to change several places.
        if duplicates or subject.is_plural or target.claim.kind == "position":
            return duplicates
        added = self._ask_side_by_side(prompts.OBJECT_ADDED.format(subject=subject.text)) or 0
        return ("something that nobody asked for",) if added > _FIRM_YES_PROBABILITY else ()
