"""One rule: take the proposal with the most expected gain for its cost, while any is worth it."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ..repairs.proposal import Proposal
from ..seeing.findings import States, distances_to_met
from .beliefs import Aim, Beliefs, count_shifts, generator_accuracy


class _Margin(NamedTuple):
    """What a step away from the original must gain, since the original is the user's own choice."""

    base: float
    # More, in proportion to the probability that the original was right all along.
    if_right: float

    def required(self, beliefs: Beliefs) -> float:
        return self.base + self.if_right * float(beliefs.probabilities[0].prod())


# Utility is counted in checks.
_CHECK_WEIGHTS = {"must": 1.0, "nice": 0.5}
_EDIT_MARGIN = _Margin(0.2, if_right=1.0)
_NEW_PICTURE_MARGIN = _Margin(0.5, if_right=3.0)
# For each further object too many or too few: four ducks are a gain on five.
_MISCOUNT_LOSS = 0.4
_UNASKED_THING_LOSS = 1.5
# More than any repair gains, so that one with a flaw is undone.
_FLAW_LOSS = 100
_NEW_DISPUTE_LOSS = 0.5
_MIN_GAIN_PER_PICTURE = 0.05
# How many observed successes, or drawings, our guesses about a user's models are worth.
_PRIOR_WEIGHT = 1.0
# Some models are no use at all for their part, as a painter that undoes every draft is.
_USELESS_MODEL_SHARE = 0.3
_SIMULATED_DRAWINGS = 512


def aim_of(proposal: Proposal) -> Aim:
    fault = proposal.fault
    assert fault
    return Aim(
        fault.index, fault.change, proposal.repair, proposal.way, proposal.chance, proposal.by
    )


def utility(beliefs: Beliefs, image: int) -> float:
    """Returns minus the expected loss from an image's faults and from each step that led to it."""
    faults = sum(_expected_loss(beliefs, image, check) for check in range(len(beliefs.checks)))
    return -faults - _cost_of_steps(beliefs, image)


def best(beliefs: Beliefs, candidates: Sequence[int] = ()) -> int:
    """Returns the candidate with the most utility. With none named, every image is one."""
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates or range(len(beliefs.images)), key=lambda image: utility(beliefs, image))


def is_gain(beliefs: Beliefs, aim: Aim, candidates: Sequence[int] = ()) -> bool:
    """Returns whether the last image would be the best, and because it met that aim."""
    last = len(beliefs.images) - 1
    return best(beliefs, candidates) == last and _progress(beliefs, last, aim) > _EDIT_MARGIN.base


def success_probability(beliefs: Beliefs, aim: Aim) -> float:
    """Returns its usual rate, if its model is any use, scaled by its record on this very check."""
    rates, progress = _record(beliefs, lambda past: past.by == aim.by)
    if_able = (1 - _USELESS_MODEL_SHARE) * np.prod(progress * rates + (1 - progress) * (1 - rates))
    is_able = if_able / (if_able + _USELESS_MODEL_SHARE * np.prod(1 - progress) + 1e-9)
    rates, progress = _record(beliefs, lambda p: (p.repair, p.check) == (aim.repair, aim.check))
    skill = (_PRIOR_WEIGHT + progress.sum()) / (_PRIOR_WEIGHT + rates.sum())
    return float(min(aim.success_rate * is_able * skill, 1.0))


def expected_gain(beliefs: Beliefs, source: int, proposal: Proposal) -> float:
    """Returns the utility that a proposal should add, for each picture that it costs."""
    if not proposal.fault:
        return _gain_of_drawing(beliefs, source, proposal) / proposal.cost
    aim = aim_of(proposal)
    return success_probability(beliefs, aim) * _gain_of_edit(beliefs, source, aim) / proposal.cost


def ranked(beliefs: Beliefs, source: int, proposals: Iterable[Proposal]) -> Sequence[Proposal]:
    """Returns the proposals that are worth a picture, best first, and of equals the least tried."""
    tried = [aim for image in beliefs.images for aim in image.aims]
    offers = [(expected_gain(beliefs, source, proposal), proposal) for proposal in proposals]
    offers.sort(key=lambda offer: tried.count(aim_of(offer[1])) if offer[1].fault else 0)
    offers.sort(key=lambda offer: -offer[0])
    return [proposal for gain, proposal in offers if gain > _MIN_GAIN_PER_PICTURE]


def _losses(beliefs: Beliefs, index: int) -> States:
    """Returns what each of a check's states takes from a picture's utility."""
    check = beliefs.checks[index]
    distance = distances_to_met(check.claim)
    return _CHECK_WEIGHTS[check.weight] * np.where(distance, 1 + _MISCOUNT_LOSS * (distance - 1), 0)


def _expected_loss(beliefs: Beliefs, image: int, check: int) -> float:
    return float(beliefs.states[check][image] @ _losses(beliefs, check))


def _cost_of_steps(beliefs: Beliefs, image: int) -> float:
    """Returns the margin for each step to an image, and the loss from what it added or put in doubt."""
    if not image:
        return 0.0
    evidence = beliefs.images[image]
    pairs = zip(beliefs.images[evidence.parent or 0].findings, evidence.findings, strict=True)
    disputes = sum(after.is_disputed and not before.is_disputed for before, after in pairs)
    margin = _NEW_PICTURE_MARGIN if evidence.parent is None else _EDIT_MARGIN
    extras_loss = _UNASKED_THING_LOSS * len(evidence.extras) + _FLAW_LOSS * len(evidence.flaws)
    cost = margin.required(beliefs) + extras_loss + _NEW_DISPUTE_LOSS * disputes
    return _cost_of_steps(beliefs, evidence.parent or 0) + cost


def _progress(beliefs: Beliefs, image: int, aim: Aim) -> float:
    """Returns how much of what an edit was to do is believed done, from 0 to 1."""
    evidence, states = beliefs.images[image], beliefs.states[aim.check]
    if evidence.parent is None or evidence.extras or evidence.flaws:
        return 0.0
    distances = distances_to_met(beliefs.checks[aim.check].claim)
    nearer = (states[evidence.parent] - states[image]) @ distances
    return float(np.clip(nearer / max(abs(aim.change), 1), 0, 1))


def _record(beliefs: Beliefs, is_alike: Callable[[Aim], bool]) -> tuple[States, States]:
    """Returns the usual success rate of each such attempt so far, and how far each succeeded."""
    images = enumerate(beliefs.images)
    tries = [(image, aim) for image, evidence in images for aim in evidence.aims if is_alike(aim)]
    rates = np.array([aim.success_rate for _, aim in tries])
    return rates, np.array([_progress(beliefs, image, aim) for image, aim in tries])


def _gain_of_edit(beliefs: Beliefs, source: int, aim: Aim) -> float:
    """Returns the gain if the edit works. To add one to a count that was right is a loss."""
    before, losses = beliefs.states[aim.check][source], _losses(beliefs, aim.check)
    left = before @ count_shifts(len(before), {aim.change: 1}) @ losses if aim.change else 0.0
    # A missing thing comes with its looks.
    dependents = [index for index, check in enumerate(beliefs.checks) if aim.check in check.needs]
    mended = sum(_expected_loss(beliefs, source, check) for check in (aim.check, *dependents))
    return mended - float(left)


def _gain_of_drawing(beliefs: Beliefs, source: int, proposal: Proposal) -> float:
    """Returns the mean gain of a new picture, which tends to repeat faults and is kept only if better."""
    drawn = beliefs.probabilities[[image.parent is None for image in beliefs.images]]
    prior = np.array([generator_accuracy(check.claim) for check in beliefs.checks])
    accuracy = (drawn.sum(0) + _PRIOR_WEIGHT * prior) / (len(drawn) + _PRIOR_WEIGHT)
    accuracy[list(proposal.favours)] = proposal.chance
    is_wrong = np.random.default_rng(0).random((_SIMULATED_DRAWINGS, len(accuracy))) > accuracy
    weights = [_CHECK_WEIGHTS[check.weight] for check in beliefs.checks]
    utilities = -(is_wrong @ weights) - _NEW_PICTURE_MARGIN.required(beliefs)
    return fmean(np.maximum(utilities - utility(beliefs, source), 0))
