"""What an edit did, told from before and after: where it acted, whether it obeyed, what it added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ...common.job import Job
from ...common.mllm import Question, chance_of_yes, count_of
from .. import prompts
from ..checks import questions, witnesses
from ..checks.boxes import Box, Boxes
from ..checks.check import Check
from ..checks.english import Noun, indefinite
from ..checks.findings import Finding, Reading
from ..checks.inspector import Inspector
from ..checks.reliability import Rates

_SIZE = 192
# A change of colour that repainting does not explain, and the least share of the frame to have it.
_CHANGED, _LEAST_AREA = 0.08, 0.0005
# A crop is at least this much of the frame across, or there is too little to know a thing by.
_LEAST_CROP = 0.3
# An edit that did nothing did not obey. One that did something may have.
_PIXELS = Rates(0.35, 0.02)
_FIRM = 0.75


def not_done(check: Check) -> Finding:
    """A step's check, in the picture that the step was written for."""
    return Finding(check, (Reading.of_yes("plan", check.claim, 0.0, Rates(0.01, 0.01)),))


def singles(checks: Sequence[Check]) -> list[Noun]:
    """Things of which one is wanted. A count that a check watches is that check's business."""
    subjects = [(check.claim.kind, check.claim.subject) for check in checks if check.claim.subject]
    counted = {noun.key for kind, noun in subjects if kind == "count"}
    lone = (noun for kind, noun in subjects if kind == "present" and not noun.is_plural)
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


@dataclass(frozen=True)
class Comparison:
    before: Image.Image
    after: Image.Image
    inspector: Inspector
    job: Job

    @cached_property
    def _difference(self) -> NDArray[np.float64]:
        size = (
            ImageOps.contain(self.before, (_SIZE, _SIZE)).size
            if max(self.before.size) > _SIZE
            else self.before.size
        )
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
        (height, width), weights = strength.shape, np.bincount(regions.ravel(), strength.ravel())
        found = [
            (
                weight,
                Box(
                    across.start / width,
                    down.start / height,
                    across.stop / width,
                    down.stop / height,
                ),
            )
            for weight, (down, across) in zip(
                weights[1:], ndimage.find_objects(regions), strict=True
            )
        ]
        strongest = max(weights[1:], default=0)
        return [
            box
            for weight, box in sorted(found, reverse=True)
            if box.area > _LEAST_AREA and weight > strongest / 8
        ]

    @property
    def focus(self) -> Box | None:
        """A crop around the strongest change."""
        if not self.changes:
            return None
        box = self.changes[0]
        half = max(_LEAST_CROP, 1.3 * (box.right - box.left), 1.3 * (box.bottom - box.top)) / 2
        x, y = (
            min(max(middle, half), 1 - half) if half < 0.5 else 0.5 for middle in (box.x, box.y)
        )
        return Box(x - half, y - half, x + half, y + half).clipped()

    def _side_by_side(self, question: str) -> float | None:
        """The probability of yes, from an MLLM that can compare."""
        if not (
            self.inspector.asked.comparison.is_telling
            and witnesses.answers_openly(self.inspector.mllm)
        ):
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
        did_something = bool(self.changes) or np.abs(self._difference).mean() > 0.01
        yes = self._side_by_side(prompts.OBEYED.format(step=check.fix)) if did_something else None
        if yes is None:
            return Finding(
                check, (Reading.of_yes("pixels", check.claim, float(did_something), _PIXELS),)
            )
        return Finding(
            check, (Reading.of_yes("mllm", check.claim, yes, self.inspector.asked.comparison),)
        )

    def _counts(self, noun: Noun, located: Sequence[Mapping[str, Boxes]]) -> list[list[int]]:
        """Before and after, by each witness that can count it."""
        counts = (
            [[len(own[noun.key]) for own in located]]
            if all(noun.key in own for own in located)
            else []
        )
        if witnesses.answers_openly(self.inspector.mllm):
            question = questions.how_many(noun)
            answers = [
                witnesses.ask(self.inspector.mllm, image, [question], self.job)(question)
                for image in (self.before, self.after)
            ]
            counts.append([count_of(answer) or 0 for answer in answers])
        return counts

    def extras(
        self, target: Check, checks: Sequence[Check], located: Sequence[Mapping[str, Boxes]]
    ) -> tuple[str, ...]:
        """`located` is for before and after."""
        before, after = located
        found = []
        for noun in singles(checks):
            is_suspect = (
                noun == target.claim.subject
                or len(self.changes) > 1
                or len(after.get(noun.key, ())) > 1
            )
            counts = self._counts(noun, located) if is_suspect and self.changes else []
            if counts and all(now > max(then, 1) for then, now in counts):
                found.append(f"another {noun.one}")
        if len(self.changes) < 2 or not target.claim.subject:
            return tuple(found)
        named = [
            box for check in checks for noun in check.claim.nouns for box in after.get(noun.key, ())
        ]
        if target.claim.subject.key in after:
            for name, boxes in after.items():
                new = [
                    box
                    for box in boxes
                    if all(box.shared_with(known) < box.area / 2 for known in named)
                ]
                found += (
                    [indefinite(name)] if new and len(boxes) > len(before.get(name, ())) else []
                )
        elif not (found or target.claim.subject.is_plural or target.claim.kind == "position"):
            question = prompts.INTRUDED.format(subject=target.claim.subject.text)
            if (self._side_by_side(question) or 0) > _FIRM:
                found.append("something that nobody asked for")
        return tuple(found)
