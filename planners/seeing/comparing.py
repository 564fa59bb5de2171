"""What an edit did, told from before and after: where it acted, whether it obeyed, what it added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...common.job import Job
from ...common.mllm import Question, chance_of_yes, count_of
from ...common.pixels import sheets
from ...common.pixels.boxes import Box, Boxes, around
from .. import prompts
from ..checks.check import Check
from ..checks.nouns import Noun, indefinite
from . import questions, witnesses
from .findings import Finding, Reading
from .inspector import Inspector
from .reliability import Rates

# What the locator saw before, and after.
Located = Sequence[Mapping[str, Boxes]]

# Pictures are compared at this size, at which repainted texture averages out.
_SIZE = 192
# A change of colour that repainting does not explain, and the least share of the frame to have it.
_CHANGED, _LEAST_AREA = 0.08, 0.0005
# A crop is at least this much of the frame across, or there is too little to know a thing by.
_LEAST_CROP = 0.3
# An edit that did nothing did not obey. One that did something may have.
_PIXELS = Rates(0.35, 0.02)
# A change this much weaker than the strongest is its shadow or reflection.
_LEAST_OF_STRONGEST = 1 / 8
# A crop shows some of what is around the change.
_CROP_SCALE = 1.3
# A mean change of colour that shows in a picture whose every part changed alike.
_VISIBLE = 0.01
# An edit is undone only on a firm yes.
_FIRM = 0.75


def not_done(check: Check) -> Finding:
    """A step's check, in the picture that the step was written for."""
    return Finding(check, (Reading.of_yes("plan", check.claim, 0.0, Rates(0.01, 0.01)),))


def singles(checks: Sequence[Check]) -> list[Noun]:
    """Things of which one is wanted. A count that a check watches is that check's business."""
    subjects = [(check.claim.kind, check.claim.subject) for check in checks if check.claim.subject]
    counted = {noun.key for kind, noun in subjects if kind == "count"}
    lone = (
        noun for kind, noun in subjects if kind == "present" and not (noun.is_plural or noun.owner)
    )
    return [noun for noun in dict.fromkeys(lone) if noun.key not in counted]


def doubled(
    checks: Sequence[Check], original: Mapping[str, Boxes], drawn: Mapping[str, Boxes]
) -> tuple[str, ...]:
    """The extras of a new image: what it has several of, and the original had not."""
    return tuple(
        f"another {noun.one}"
        for noun in singles(checks)
        if len(drawn.get(noun.key, ())) > max(len(original.get(noun.key, ())), 1)
    )


def overshot(target: Check, findings: Sequence[Finding]) -> tuple[str, ...]:
    """The extra of an edit that was to add a missing thing, if any witness now counts too many."""
    thing = target.claim.subject
    for own in findings if thing and target.claim.kind == "present" else ():
        claim = own.check.claim
        is_its_count = claim.kind == "count" and thing and claim.nouns[0].key == thing.key
        if is_its_count and max(own.counts, default=0) > claim.counts[-1]:
            return (f"another {claim.nouns[0].one}",)
    return ()


@dataclass(frozen=True)
class Comparison:
    before: Image.Image
    after: Image.Image
    inspector: Inspector
    job: Job

    @cached_property
    def _difference(self) -> NDArray[np.float64]:
        is_large = max(self.before.size) > _SIZE
        size = sheets.contained(self.before, _SIZE).size if is_large else self.before.size
        before, after = (
            np.asarray(picture.resize(size), float) / 255 for picture in (self.before, self.after)
        )
        return np.asarray(after - before)

    @cached_property
    def changes(self) -> list[Box]:
        """The separate places that changed, the strongest first."""
        from scipy import ndimage

        drift = np.median(self._difference, (0, 1))
        strength = ndimage.gaussian_filter(np.abs(self._difference - drift).max(-1), 1)
        regions, _ = ndimage.label(strength > _CHANGED)
        height, width = strength.shape
        _, *weights = np.bincount(regions.ravel(), strength.ravel())
        boxes = [
            Box(across.start / width, down.start / height, across.stop / width, down.stop / height)
            for down, across in ndimage.find_objects(regions)
        ]
        least_weight = _LEAST_OF_STRONGEST * max(weights, default=0)
        ranked = sorted(zip(weights, boxes, strict=True), reverse=True)
        return [box for weight, box in ranked if box.area > _LEAST_AREA and weight > least_weight]

    @property
    def focus(self) -> Box | None:
        """A crop around the strongest change."""
        if not self.changes:
            return None
        box = self.changes[0]
        side = _CROP_SCALE * max(box.right - box.left, box.bottom - box.top)
        half = max(_LEAST_CROP, side) / 2
        x, y = (
            min(max(middle, half), 1 - half) if half < 0.5 else 0.5 for middle in (box.x, box.y)
        )
        return Box(x - half, y - half, x + half, y + half).clipped()

    @property
    def _can_compare(self) -> bool:
        return self.inspector.judge.answers_openly and self.inspector.asked.comparison.is_telling

    def _side_by_side(self, question: str) -> float | None:
        """The probability of yes, from an MLLM that can compare."""
        if not self._can_compare:
            return None
        width, height = self.before.size
        pair = Image.new("RGB", (2 * width, height))
        pair.paste(self.before, (0, 0))
        pair.paste(self.after, (width, 0))
        pair.thumbnail((1536, 1536))
        asked = Question(prompts.COMPARE.format(question=question))
        return chance_of_yes(witnesses.ask(self.inspector.mllm, pair, [asked], self.job)(asked))

    def obeyed(self, check: Check) -> Finding:
        """For a step that no check covers."""
        did_something = bool(self.changes) or np.abs(self._difference).mean() > _VISIBLE
        yes = self._side_by_side(prompts.OBEYED.format(step=check.fix)) if did_something else None
        if yes is None:
            reading = Reading.of_yes("pixels", check.claim, 1.0 if did_something else 0.0, _PIXELS)
        else:
            reading = Reading.of_yes("mllm", check.claim, yes, self.inspector.asked.comparison)
        return Finding(check, (reading,))

    def blemishes(self, painted: Sequence[Box]) -> tuple[str, ...]:
        """Asked of before too, since some judges find every painting a little smeared."""
        mllm, asked = self.inspector.mllm, Question(prompts.BLEMISHED)
        if not (painted and self._can_compare):
            return ()
        where = around(painted).grown(_CROP_SCALE - 1)

        def is_blemished(picture: Image.Image, firm: float) -> bool:
            answer = witnesses.ask(mllm, where.crop(picture), [asked], self.job)(asked)
            return chance_of_yes(answer) > firm

        is_new = is_blemished(self.after, _FIRM) and not is_blemished(self.before, 0.5)
        return ("a patch that looks pasted or smeared",) if is_new else ()

    def _counts(self, noun: Noun, located: Located) -> list[list[int]]:
        """Before and after, by each witness that can count it."""
        counts = []
        if all(noun.key in own for own in located):
            counts.append([len(own[noun.key]) for own in located])
        if self.inspector.judge.answers_openly:
            question = questions.how_many(noun)
            answers = [
                witnesses.ask(self.inspector.mllm, image, [question], self.job)(question)
                for image in (self.before, self.after)
            ]
            counts.append([count_of(answer) or 0 for answer in answers])
        return counts

    def _doubles(self, target: Check, checks: Sequence[Check], located: Located) -> Iterator[str]:
        _, after = located
        for noun in singles(checks) if self.changes else ():
            is_target, is_several = noun == target.claim.subject, len(after.get(noun.key, ())) > 1
            if is_target or is_several or len(self.changes) > 1:
                counts = self._counts(noun, located)
                if counts and all(now > max(then, 1) for then, now in counts):
                    yield f"another {noun.one}"

    def _newcomers(self, checks: Sequence[Check], located: Located) -> Iterator[str]:
        """What the locator sees more of, away from everything that a check names."""
        before, after = located
        nouns = (noun for check in checks for noun in check.claim.nouns)
        named = [box for noun in nouns for box in after.get(noun.key, ())]

        def is_apart(box: Box) -> bool:
            return all(box.intersection_area(known) < box.area / 2 for known in named)

        for name, boxes in after.items():
            if len(boxes) > len(before.get(name, ())) and any(map(is_apart, boxes)):
                yield indefinite(name)

    def extras(self, target: Check, checks: Sequence[Check], located: Located) -> tuple[str, ...]:
        doubles, subject = tuple(self._doubles(target, checks, located)), target.claim.subject
        _, after = located
        if len(self.changes) < 2 or not subject:
            return doubles
        if subject.key in after:
            return (*doubles, *self._newcomers(checks, located))
        # Several things, or one that moved, change several places by right.
        if doubles or subject.is_plural or target.claim.kind == "position":
            return doubles
        intruded = self._side_by_side(prompts.INTRUDED.format(subject=subject.text)) or 0
        return ("something that nobody asked for",) if intruded > _FIRM else ()
