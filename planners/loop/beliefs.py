"""How likely each check is to be truly met in each image, given witnesses that are often wrong.

Images form a tree: an edit is the child of the image that it started from. Each check is a hidden
Markov chain along that tree, so what is seen in one image is evidence about its relatives too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from ..checks.claims import Claim
from ..seeing.findings import Finding, States, met_states, prior

# Rough guesses on purpose: the loop is not told how good the user's models are.
DRAWN_RIGHT, COUNTED_RIGHT = 0.75, 0.6
EDIT_WORKS, EDIT_HARMS, EDIT_HEALS = 0.45, 0.08, 0.02
# For a check whose subject was put back from the source.
_SPARED_HARMS = 0.01
# A witness that is shown the same thing again makes the same mistake again.
_REPEATS, _REPEATS_AFTER_A_CHANGE = 0.8, 0.2
# By how much an edit changes a count that it wasn't about, when it does.
_SLIPS = {-1: 0.45, 1: 0.45, -2: 0.05, 2: 0.05}
# The likelihood of a check being met though one that it needs has failed.
_DESPITE_ITS_PARENT = 0.02
# What the inspector has failed stays failed below the first of these, and a doubt ends at the second.
_OVERTURNS, _SETTLES = 0.8, 0.9


@dataclass(frozen=True)
class Aim:
    """What an edit was to do for one check, and by which repair."""

    check: int
    # How many it was to add, or below zero to remove.
    change: int = 0
    repair: str = "sentence"
    way: int = 0


@dataclass(frozen=True)
class Evidence:
    """One image: where it came from, and what was found in it."""

    findings: tuple[Finding, ...]
    # The image that was edited, or None for one from the generator.
    parent: int | None = None
    # For an edit with one aim, these two will do in place of `aims`.
    target: int | None = None
    change: int = 0
    # The checks whose subjects were put back.
    spared: frozenset[int] = frozenset()
    # Things that it has gained, and that nobody asked for.
    extras: tuple[str, ...] = ()
    aims: tuple[Aim, ...] = ()

    def __post_init__(self) -> None:
        if self.target is not None and not self.aims:
            object.__setattr__(self, "aims", (Aim(self.target, self.change),))

    def aim_at(self, check: int) -> Aim | None:
        return next((aim for aim in self.aims if aim.check == check), None)


def drawn_right(claim: Claim) -> float:
    return COUNTED_RIGHT if claim.kind == "count" else DRAWN_RIGHT


def _likelihood(finding: Finding) -> States:
    if finding.is_asked:
        return finding.likelihood
    # What it needs has failed, so it is in its first state: unmet, or a count of none.
    return np.where(np.arange(len(finding.likelihood)) == 0, 1.0, _DESPITE_ITS_PARENT)


def _shifts(size: int, chances: dict[int, float]) -> States:
    """(before, after) for a count that moves by each amount with its chance."""
    moves, states = np.zeros((size, size)), np.arange(size)
    for amount, chance in chances.items():
        np.add.at(moves, (states, np.clip(states + amount, 0, size - 1)), chance)
    return moves


def _binomial(made: int, asked: int) -> float:
    return comb(asked, made) * EDIT_WORKS**made * (1 - EDIT_WORKS) ** (asked - made)


def _moves(claim: Claim, is_target: bool, change: int, harms: float) -> States:
    """(before, after): the chance of each change. What a row lacks of 1 is that of no change."""
    if claim.kind != "count":
        gains = EDIT_WORKS if is_target else min(harms, EDIT_HEALS)
        return np.array([[0, gains], [harms, 0]])
    asked, size = abs(change) if is_target else 0, len(met_states(claim))
    direction = 1 if change > 0 else -1
    obeys = {direction * made: _binomial(made, asked) * (1 - harms) for made in range(1, asked + 1)}
    # Told only a total, an editor changes the count at random.
    strays = EDIT_WORKS if is_target and not change else harms
    slips = {amount: share * strays for amount, share in _SLIPS.items()}
    return _shifts(size, obeys) + _shifts(size, slips)


def _link(parent: Evidence, child: Evidence, index: int) -> States:
    """(before, after): of going from one state to the other, and of seeing what was then seen."""
    before, after = parent.findings[index], child.findings[index]
    claim, seen = after.check.claim, _likelihood(after)
    if before.is_asked != after.is_asked:  # Its subject has only just come, or has gone.
        return np.tile(prior(claim, drawn_right(claim)) * seen, (len(seen), 1))
    aim, harms = child.aim_at(index), _SPARED_HARMS if index in child.spared else EDIT_HARMS
    moves = _moves(claim, aim is not None, aim.change if aim else 0, harms)
    touched = {noun for own in child.aims for noun in child.findings[own.check].check.claim.nouns}
    is_same = before.said == after.said
    shares_subject = not aim and not touched.isdisjoint(claim.nouns)
    repeats = _REPEATS_AFTER_A_CHANGE if shares_subject else _REPEATS
    seen_again = (1 - repeats) * seen + (repeats if is_same else 0.0)
    return np.asarray(np.diag((1 - moves.sum(1)) * seen_again) + moves * seen + 1e-9)


def _normal(states: States) -> States:
    return np.asarray(states / states.sum())


def _chain(images: Sequence[Evidence], index: int) -> list[States]:
    """Belief propagation: evidence goes up the tree, and then down."""
    claim = images[0].findings[index].check.claim
    below = [np.ones(len(met_states(claim))) for _ in images]
    links = {}
    for number, image in reversed(list(enumerate(images))):
        if image.parent is not None:
            link = _link(images[image.parent], image, index) * below[number]
            below[image.parent] = _normal(below[image.parent] * link.sum(1))
            links[number] = link / link.sum(1, keepdims=True)
    posteriors: list[States] = []
    for number, image in enumerate(images):
        if image.parent is None:
            own = prior(claim, drawn_right(claim)) * _likelihood(image.findings[index])
            posteriors.append(_normal(own * below[number]))
        else:
            posteriors.append(posteriors[image.parent] @ links[number])
    return posteriors


class Beliefs:
    def __init__(self, images: Sequence[Evidence]) -> None:
        self.images = images
        self.checks = [finding.check for finding in images[0].findings]
        # By check, and then by image.
        self.states = [_chain(images, index) for index in range(len(self.checks))]
        met = [
            np.array(own) @ met_states(check.claim)
            for own, check in zip(self.states, self.checks, strict=True)
        ]
        # (images, checks): the chance that it is met.
        self.chances: States = np.array(met).reshape(len(self.checks), len(images)).T

    def count(self, image: int, index: int) -> int:
        """The likeliest count, of those that would not do."""
        is_met = met_states(self.checks[index].claim)
        return int(np.where(is_met, 0, self.states[index][image]).argmax())

    def is_wrong(self, image: int, index: int) -> bool:
        """Witnesses that disagree are no reason to edit, until more of them or an edit settle it."""
        own = self.images[image]
        finding = own.findings[index]
        has_no_majority = len(finding.readings) <= 2 or finding.is_straddled
        is_open = own.parent is None and finding.verdict == "unsure" and has_no_majority
        bar = _OVERTURNS if finding.verdict == "failed" else 0.5
        return bool(self.chances[image, index] < bar and not is_open)

    def always_failed(self, index: int) -> bool:
        return all(image.findings[index].verdict == "failed" for image in self.images)

    def is_unsure(self, image: int, index: int) -> bool:
        is_doubted = (
            self.images[image].findings[index].verdict != "met"
            and self.chances[image, index] < _SETTLES
        )
        return is_doubted and not self.is_wrong(image, index)

    @cached_property
    def is_guessing(self) -> bool:
        """Whether a lone MLLM has counted the very number that it then denied."""
        for image in self.images:
            for finding in image.findings:
                said = finding.said
                if said.keys() == {"mllm", "mllm counting"}:
                    is_wanted = int(said["mllm counting"]) in finding.check.claim.counts
                    if is_wanted and said["mllm"] == "no":
                        return True
        return False
