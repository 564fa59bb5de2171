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
from ..seeing.findings import FAIL_THRESHOLD, Finding, States, Verdict, met_states, prior

# Guesses, since the loop is not told how good the user's models are.
_GENERATOR_ACCURACY = 0.75
_GENERATOR_COUNT_ACCURACY = 0.6
# As in a public log of 2,700 real edits: one that is of no kind in particular works a third of
# the time, and breaks one in ten of the checks that it was not about.
_EDIT_SUCCESS_RATE = 1 / 3
_EDIT_HARM_RATE = 0.1
_EDIT_HEAL_RATE = 0.02
# For a check whose subject has kept its pixels.
_SPARED_HARM_RATE = 0.01
# A draft is plain pixel work, which fails only on a wrong box or outline.
_DRAFT_SUCCESS_RATE = 0.9
# A witness that is shown the same thing again makes the same mistake again.
_REPEAT_RATE = 0.8
_REPEAT_RATE_AFTER_CHANGE = 0.2
# By how much an edit changes a count by accident, when it does.
_COUNT_SLIPS = {-1: 0.45, 1: 0.45, -2: 0.05, 2: 0.05}
# The share of those accidents that may leave any number, as when a whole group is repainted.
_WRECK_SHARE = 0.2
# The likelihood of a check being met though one that it needs has failed.
_MET_WITHOUT_PARENT = 0.02
# A picture's relatives cast doubt on a failure above the first, and end a doubt above the second.
_DOUBT_PROBABILITY = 0.6
_SETTLED_PROBABILITY = 0.9
# How often an edit that is to add a missing thing adds more than it was told to.
_OVERSHOOT_RATE = 0.2


@dataclass(frozen=True)
class Aim:
    """What an edit was to do for one check, and by which repair."""

    check: int
    # How many it was to add, or below zero to remove.
    change: int = 0
    repair: str = "sentence"
    way: int = 0
    success_rate: float = _EDIT_SUCCESS_RATE
    # What does the work.
    by: str = "editor"


@dataclass(frozen=True)
class Evidence:
    """One image: where it came from, and what was found in it."""

    findings: tuple[Finding, ...]
    # The image that was edited, or None for one from the generator.
    parent: int | None = None
    aims: tuple[Aim, ...] = ()
    # The checks whose subjects have kept their pixels.
    spared: frozenset[int] = frozenset()
    # Things that it has gained, and that nobody asked for.
    extras: tuple[str, ...] = ()
    # It was to add a missing thing, and has too many: it may have had one all along.
    has_overshot: bool = False
    # Sentences on what it lost, or failed to do, beyond what the checks ask.
    flaws: tuple[str, ...] = ()
    # The words of an order that no witness could say was followed.
    unconfirmed: str = ""
    # For a lone judge, the log odds from this picture that it sees and doesn't guess.
    trust: float | None = None

    def as_draft(self) -> "Evidence":
        """Returns the same evidence, for an image that no model has touched."""
        aims = (replace(aim, success_rate=_DRAFT_SUCCESS_RATE) for aim in self.aims)
        return replace(self, aims=tuple(aims))

    def repeats(self, other: "Evidence") -> bool:
        """Returns whether it is the same change to the same picture, and was seen alike."""

        def gist(image: Evidence) -> object:
            aims = [
                (aim.check, aim.change, image.findings[aim.check].answers) for aim in image.aims
            ]
            return image.parent, aims

        return gist(self) == gist(other)

    def aim_at(self, check: int) -> Aim | None:
        return next((aim for aim in self.aims if aim.check == check), None)


class Beliefs:
    """The posterior of every check in every image. Drafts are evidence about their sources only."""

    def __init__(self, images: Sequence[Evidence], drafts: Sequence[Evidence] = ()) -> None:
        self.images = images
        new_drafts = [draft for draft in drafts if not any(map(draft.repeats, images))]
        tree = [*_discount_retries(images), *new_drafts]
        self.checks = [finding.check for finding in images[0].findings]
        # By check, and then by image.
        self.states: list[list[States]] = []
        # (images, checks): the probability that the check is met.
        self.probabilities: States = np.zeros((len(images), len(self.checks)))
        for index, check in enumerate(self.checks):
            states = [
                posterior if images[image].findings[index].is_asked else self._unseen(image, check)
                for image, posterior in enumerate(_propagate(tree, index)[: len(images)])
            ]
            self.states.append(states)
            self.probabilities[:, index] = np.array(states) @ met_states(check.claim)

    def count(self, image: int, index: int) -> int:
        """Returns the likeliest count, of those that would fail the check."""
        is_met = met_states(self.checks[index].claim)
        return int(np.where(is_met, 0, self.states[index][image]).argmax())

    def findings(self, image: int) -> list[Finding]:
        """Returns an image's findings, with the verdicts that stand in the light of its relatives."""
        pairs = zip(self.images[image].findings, self.probabilities[image], strict=True)
        return [finding.settled_as(_settle(finding.verdict, p)) for finding, p in pairs]

    def _unseen(self, image: int, check: Check) -> States:
        """Returns the states for a subject that wasn't found: as drawn if it is there, else unmet."""
        is_there = self.probabilities[image, list(check.needs)].prod()
        states = is_there * _drawing_prior(check.claim)
        states[0] += 1 - is_there
        return np.asarray(states)


def generator_accuracy(claim: Claim) -> float:
    """Returns how often a new picture is guessed to meet such a claim."""
    return _GENERATOR_COUNT_ACCURACY if claim.kind == "count" else _GENERATOR_ACCURACY


def count_shifts(size: int, probabilities: dict[int, float]) -> States:
    """Returns the (before, after) matrix of a count that moves by each amount with its probability."""
    matrix, states = np.zeros((size, size)), np.arange(size)
    for amount, probability in probabilities.items():
        np.add.at(matrix, (states, np.clip(states + amount, 0, size - 1)), probability)
    return matrix


def _drawing_prior(claim: Claim) -> States:
    return prior(claim, generator_accuracy(claim))


def _likelihood(finding: Finding) -> States:
    if finding.is_asked:
        return finding.likelihood
    # What it needs has failed, so it is in its first state: unmet, or a count of none.
    return np.where(np.arange(len(finding.likelihood)) == 0, 1.0, _MET_WITHOUT_PARENT)


def _transitions(claim: Claim, aim: Aim | None, harm_rate: float) -> States:
    """Returns the (before, after) probability of each change. What a row lacks of 1 is no change."""
    if claim.kind != "count":
        heal_rate = aim.success_rate if aim else min(harm_rate, _EDIT_HEAL_RATE)
        return np.array([[0, heal_rate], [harm_rate, 0]])
    size, works = len(met_states(claim)), aim.success_rate if aim and aim.change else 0.0
    # An edit that is about a count, and doesn't do as it was told, often does something.
    strays = (1 - works) * (_EDIT_SUCCESS_RATE if aim else harm_rate)
    slips = count_shifts(size, {amount: share * strays for amount, share in _COUNT_SLIPS.items()})
    as_told = count_shifts(size, {aim.change if aim else 0: works})
    return slips * (1 - _WRECK_SHARE) + strays * _WRECK_SHARE / size + as_told


def _edge(parent: Evidence, child: Evidence, index: int) -> States:
    """Returns the (before, after) probability of each change, and of what was then seen."""
    before, after = parent.findings[index], child.findings[index]
    claim, likelihood = after.check.claim, _likelihood(after)
    if after.is_asked and not before.is_asked:  # Its subject has only just come.
        return np.tile(_drawing_prior(claim) * likelihood, (len(likelihood), 1))
    if child.has_overshot and child.aims and child.aims[0].check == index:
        return np.array([[1e-9, _OVERSHOOT_RATE], [1e-9, 1]])
    aim = child.aim_at(index)
    moves = _transitions(
        claim, aim, _SPARED_HARM_RATE if index in child.spared else _EDIT_HARM_RATE
    )
    touched = {noun for a in child.aims for noun in child.findings[a.check].check.claim.nouns}
    shares_subject = not aim and not touched.isdisjoint(claim.nouns)
    repeats = _REPEAT_RATE_AFTER_CHANGE if shares_subject else _REPEAT_RATE
    repeated = repeats if before.answers == after.answers else 0.0
    if_unchanged = (1 - repeats) * likelihood + repeated
    return np.asarray(np.diag((1 - moves.sum(1)) * if_unchanged) + moves * likelihood + 1e-9)


def _normalize(states: States) -> States:
    return np.asarray(states / states.sum())


def _informs_parent(parent: Evidence, child: Evidence, index: int) -> bool:
    """Returns False for what an edit broke by accident, which is no evidence against its source."""
    before, after = parent.findings[index], child.findings[index]
    return child.aim_at(index) is not None or before.answers == after.answers


def _propagate(images: Sequence[Evidence], index: int) -> list[States]:
    """Returns one check's posterior in each image. Evidence goes up the tree, and then down."""
    claim = images[0].findings[index].check.claim
    from_below = [np.ones(len(met_states(claim))) for _ in images]
    edges = {}
    for number, image in reversed(list(enumerate(images))):
        if image.parent is not None:
            edge = _edge(images[image.parent], image, index) * from_below[number]
            if _informs_parent(images[image.parent], image, index):
                from_below[image.parent] = _normalize(from_below[image.parent] * edge.sum(1))
            edges[number] = edge / edge.sum(1, keepdims=True)
    posteriors: list[States] = []
    for number, image in enumerate(images):
        if image.parent is None:
            joint = _drawing_prior(claim) * _likelihood(image.findings[index])
            posteriors.append(_normalize(joint * from_below[number]))
        else:
            posteriors.append(posteriors[image.parent] @ edges[number])
    return posteriors


def _discount_retries(images: Sequence[Evidence]) -> Iterator[Evidence]:
    """Yields the images with lower success rates for retries: a model that missed may be bad at this."""
    tries = Counter[tuple[int | None, int]]()
    for image in images:
        tries.update((image.parent, aim.check) for aim in image.aims)
        aims = (
            replace(aim, success_rate=aim.success_rate / tries[image.parent, aim.check])
            for aim in image.aims
        )
        yield replace(image, aims=tuple(aims))


def _settle(verdict: Verdict, probability: float) -> Verdict:
    """Returns the verdict once relatives have ended a doubt or raised one. They never reverse it."""
    match verdict:
        case "met" if probability < FAIL_THRESHOLD:
            return "unsure"
        case "failed" if probability > _DOUBT_PROBABILITY:
            return "unsure"
        case "unsure" if not FAIL_THRESHOLD < probability < _SETTLED_PROBABILITY:
            return "met" if probability > _SETTLED_PROBABILITY else "failed"
    return verdict
