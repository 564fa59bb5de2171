"""How likely each check is to be truly met in each image, given witnesses that are often wrong.

Images form a tree: an edit is the child of the image that it started from. Each check is a hidden
Markov chain along that tree, so what is seen in one image is evidence about its relatives too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..checks.check import Check
from ..checks.claims import Claim
from ..seeing.findings import FAILS_BELOW, Finding, States, Verdict, met_states, prior

# Guesses, since the loop is not told how good the user's models are.
DRAWN_RIGHT, COUNTED_RIGHT = 0.75, 0.6
# As in a public log of 2,700 real edits: one that is of no kind in particular works a third of
# the time, and breaks one in ten of the checks that it was not about.
EDIT_WORKS, EDIT_HARMS, EDIT_HEALS = 1 / 3, 0.1, 0.02
# For a check whose subject has kept its pixels.
_SPARED_HARMS = 0.01
# A draft is plain pixel work, which fails only on a wrong box or outline.
_DRAFT_WORKS = 0.9
# A witness that is shown the same thing again makes the same mistake again.
_REPEATS, _REPEATS_AFTER_A_CHANGE = 0.8, 0.2
# By how much an edit changes a count by accident, when it does.
_SLIPS = {-1: 0.45, 1: 0.45, -2: 0.05, 2: 0.05}
# The share of those accidents that may leave any number, as when a whole group is repainted.
_WRECKS = 0.2
# The likelihood of a check being met though one that it needs has failed.
_DESPITE_ITS_PARENT = 0.02
# A picture's relatives cast doubt on a failure above the first, and end a doubt above the second.
_IN_DOUBT, _SETTLED = 0.6, 0.9
# How often an edit that is to add a missing thing adds more than it was told to.
_OVERSHOOTS = 0.2


@dataclass(frozen=True)
class Aim:
    """What an edit was to do for one check, and by which repair."""

    check: int
    # How many it was to add, or below zero to remove.
    change: int = 0
    repair: str = "sentence"
    way: int = 0
    # How often it usually works, and what does the work.
    chance: float = EDIT_WORKS
    by: str = "editor"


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
    # It was to add a missing thing, and has too many: it may have had one all along.
    has_overshot: bool = False

    def __post_init__(self) -> None:
        if self.target is not None and not self.aims:
            object.__setattr__(self, "aims", (Aim(self.target, self.change),))

    def as_draft(self) -> "Evidence":
        return replace(self, aims=tuple(replace(own, chance=_DRAFT_WORKS) for own in self.aims))

    def repeats(self, other: "Evidence") -> bool:
        """Whether it is the same change to the same picture, and was seen alike."""

        def gist(own: Evidence) -> object:
            aims = [(aim.check, aim.change, own.findings[aim.check].said) for aim in own.aims]
            return own.parent, aims

        return gist(self) == gist(other)

    def aim_at(self, check: int) -> Aim | None:
        return next((aim for aim in self.aims if aim.check == check), None)


def drawn_right(claim: Claim) -> float:
    return COUNTED_RIGHT if claim.kind == "count" else DRAWN_RIGHT


def _likelihood(finding: Finding) -> States:
    if finding.is_asked:
        return finding.likelihood
    # What it needs has failed, so it is in its first state: unmet, or a count of none.
    return np.where(np.arange(len(finding.likelihood)) == 0, 1.0, _DESPITE_ITS_PARENT)


def shifts(size: int, chances: dict[int, float]) -> States:
    """(before, after) for a count that moves by each amount with its chance."""
    moves, states = np.zeros((size, size)), np.arange(size)
    for amount, chance in chances.items():
        np.add.at(moves, (states, np.clip(states + amount, 0, size - 1)), chance)
    return moves


def _moves(claim: Claim, aim: Aim | None, harms: float) -> States:
    """(before, after): the chance of each change. What a row lacks of 1 is that of no change."""
    if claim.kind != "count":
        return np.array([[0, aim.chance if aim else min(harms, EDIT_HEALS)], [harms, 0]])
    size, works = len(met_states(claim)), aim.chance if aim and aim.change else 0.0
    # An edit that is about a count, and doesn't do as it was told, often does something.
    strays = (1 - works) * (EDIT_WORKS if aim else harms)
    slips = {amount: share * strays for amount, share in _SLIPS.items()}
    wrecks = strays * _WRECKS / size
    return (
        shifts(size, slips) * (1 - _WRECKS)
        + wrecks
        + shifts(size, {aim.change if aim else 0: works})
    )


def _link(parent: Evidence, child: Evidence, index: int) -> States:
    """(before, after): of going from one state to the other, and of seeing what was then seen."""
    before, after = parent.findings[index], child.findings[index]
    claim, seen = after.check.claim, _likelihood(after)
    if after.is_asked and not before.is_asked:  # Its subject has only just come.
        return np.tile(prior(claim, drawn_right(claim)) * seen, (len(seen), 1))
    aim, harms = child.aim_at(index), _SPARED_HARMS if index in child.spared else EDIT_HARMS
    if index == child.target and child.has_overshot:
        return np.array([[1e-9, _OVERSHOOTS], [1e-9, 1]])
    moves = _moves(claim, aim, harms)
    touched = {noun for own in child.aims for noun in child.findings[own.check].check.claim.nouns}
    is_same = before.said == after.said
    shares_subject = not aim and not touched.isdisjoint(claim.nouns)
    repeats = _REPEATS_AFTER_A_CHANGE if shares_subject else _REPEATS
    seen_again = (1 - repeats) * seen + (repeats if is_same else 0.0)
    return np.asarray(np.diag((1 - moves.sum(1)) * seen_again) + moves * seen + 1e-9)


def _normal(states: States) -> States:
    return np.asarray(states / states.sum())


def _tells_of_parent(parent: Evidence, child: Evidence, index: int) -> bool:
    """What an edit breaks by accident is no evidence against its source, however often it does."""
    before, after = parent.findings[index], child.findings[index]
    return child.aim_at(index) is not None or before.said == after.said


def _chain(images: Sequence[Evidence], index: int) -> list[States]:
    """Belief propagation: evidence goes up the tree, and then down."""
    claim = images[0].findings[index].check.claim
    below = [np.ones(len(met_states(claim))) for _ in images]
    links = {}
    for number, image in reversed(list(enumerate(images))):
        if image.parent is not None:
            link = _link(images[image.parent], image, index) * below[number]
            if _tells_of_parent(images[image.parent], image, index):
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


def _with_falling_hopes(images: Sequence[Evidence]) -> Iterator[Evidence]:
    """A model that misses once may be bad at this, so each further miss says less of the picture."""
    tries = Counter[tuple[int | None, int]]()
    for image in images:
        tries.update((image.parent, aim.check) for aim in image.aims)
        aims = (replace(a, chance=a.chance / tries[image.parent, a.check]) for a in image.aims)
        yield replace(image, aims=tuple(aims))


class Beliefs:
    """`drafts` were inspected and are no result, but what they showed tells of their sources."""

    def __init__(self, images: Sequence[Evidence], drafts: Sequence[Evidence] = ()) -> None:
        self.images = images
        news = [own for own in drafts if not any(map(own.repeats, images))]
        every = [*_with_falling_hopes(images), *news]
        self.checks = [finding.check for finding in images[0].findings]
        # By check, and then by image.
        self.states: list[list[States]] = []
        # (images, checks): the chance that it is met.
        self.chances: States = np.zeros((len(images), len(self.checks)))
        for index, check in enumerate(self.checks):
            chain = enumerate(_chain(every, index)[: len(images)])
            own = [
                s if images[n].findings[index].is_asked else self._unseen(n, check)
                for n, s in chain
            ]
            self.states.append(own)
            self.chances[:, index] = np.array(own) @ met_states(check.claim)

    def _unseen(self, image: int, check: Check) -> States:
        """Of a thing that wasn't found: as drawn if it is there after all, and otherwise unmet."""
        is_there = self.chances[image, list(check.needs)].prod()
        states = is_there * prior(check.claim, drawn_right(check.claim))
        states[0] += 1 - is_there
        return np.asarray(states)

    def count(self, image: int, index: int) -> int:
        """The likeliest count, of those that would not do."""
        is_met = met_states(self.checks[index].claim)
        return int(np.where(is_met, 0, self.states[index][image]).argmax())

    def lineage(self, image: int) -> list[int]:
        """An image and those that it was edited from, the earliest first."""
        parent = self.images[image].parent
        return [image] if parent is None else [*self.lineage(parent), image]

    def findings(self, image: int) -> list[Finding]:
        """Its own, with the verdicts that stand in the light of its relatives."""
        pairs = zip(self.images[image].findings, self.chances[image], strict=True)
        return [replace(own, settled=_verdict(own.verdict, chance)) for own, chance in pairs]


def _verdict(own: Verdict, chance: float) -> Verdict:
    """Relatives can end a doubt or raise one. They never turn what was seen into its opposite."""
    match own:
        case "met" if chance < FAILS_BELOW:
            return "unsure"
        case "failed" if chance > _IN_DOUBT:
            return "unsure"
        case "unsure" if not FAILS_BELOW < chance < _SETTLED:
            return "met" if chance > _SETTLED else "failed"
    return own
