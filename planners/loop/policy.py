"""One rule: take the proposal with the most to expect for its cost, and stop when none is worth it."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ..repairs.proposal import Proposal
from ..seeing.findings import States, distances
from .beliefs import Aim, Beliefs, drawn_right, shifts


class Margin(NamedTuple):
    always: float
    if_right: float

    def over(self, beliefs: Beliefs) -> float:
        return self.always + self.if_right * float(beliefs.chances[0].prod())


POLICIES = ("checked", "best_of_n")
MAX_BUDGET = 64
# A picture's worth is counted in checks.
_WEIGHTS = {"must": 1.0, "nice": 0.5}
# What each further object too many or too few costs: four ducks are a gain on five.
_PER_OBJECT = 0.4
# The original is the user's own choice. Each step away from it has to earn a margin, and more by
# the chance that the original was right all along. A new picture gives up the most.
_EDIT, _NEW_PICTURE = Margin(0.2, if_right=1.0), Margin(0.5, if_right=3.0)
# A thing that nobody asked for, and a check on which an edit sets the witnesses at odds.
_EXTRA, _DISPUTE = 1.5, 0.5
# The least gain that is worth a picture.
_PRICE = 0.05
# How many successes, and how many drawings, our guesses about a user's models are worth.
_FAITH = 1.0
# The share of models that are no use at all for their part, as a painter that undoes every draft is.
_USELESS = 0.3
# How many new pictures are imagined, to tell what one would be worth.
_FUTURES = 512


def aim_of(proposal: Proposal) -> Aim:
    fault = proposal.fault
    assert fault
    return Aim(
        fault.index, fault.change, proposal.repair, proposal.way, proposal.chance, proposal.by
    )


def _losses(beliefs: Beliefs, check: int) -> States:
    """What each of a check's states takes from a picture's worth."""
    own = beliefs.checks[check]
    distance = distances(own.claim)
    return _WEIGHTS[own.weight] * np.where(distance, 1 + _PER_OBJECT * (distance - 1), 0)


def _loss(beliefs: Beliefs, image: int, check: int) -> float:
    return float(beliefs.states[check][image] @ _losses(beliefs, check))


def _wear(beliefs: Beliefs, image: int) -> float:
    own = beliefs.images[image]
    pairs = zip(beliefs.images[own.parent or 0].findings, own.findings, strict=True)
    disputes = [after for before, after in pairs if after.is_disputed and not before.is_disputed]
    margin = _NEW_PICTURE if own.parent is None else _EDIT
    return margin.over(beliefs) + _EXTRA * len(own.extras) + _DISPUTE * len(disputes)


def worth(beliefs: Beliefs, image: int) -> float:
    faults = sum(_loss(beliefs, image, check) for check in range(len(beliefs.checks)))
    return -faults - sum(_wear(beliefs, step) for step in beliefs.lineage(image) if step)


def best(beliefs: Beliefs, rivals: Sequence[int] = ()) -> int:
    return max(rivals or range(len(beliefs.images)), key=lambda image: worth(beliefs, image))


def _progress(beliefs: Beliefs, image: int, aim: Aim) -> float:
    """How much of what an edit was to do is believed done, from 0 to 1."""
    own, states = beliefs.images[image], beliefs.states[aim.check]
    if own.parent is None or own.extras:
        return 0.0
    nearer = (states[own.parent] - states[image]) @ distances(beliefs.checks[aim.check].claim)
    return float(np.clip(nearer / max(abs(aim.change), 1), 0, 1))


def is_gain(beliefs: Beliefs, aim: Aim, rivals: Sequence[int] = ()) -> bool:
    """Whether the last image would be the best, and for that reason."""
    last = len(beliefs.images) - 1
    return best(beliefs, rivals) == last and _progress(beliefs, last, aim) > _EDIT.always


def _tries(beliefs: Beliefs, is_alike: Callable[[Aim], bool]) -> tuple[States, States]:
    """For each such attempt on this picture: its usual chance, and how far it succeeded."""
    own = [
        (n, aim) for n, image in enumerate(beliefs.images) for aim in image.aims if is_alike(aim)
    ]
    return np.array([a.chance for _, a in own]), np.array(
        [_progress(beliefs, *each) for each in own]
    )


def chance_of(beliefs: Beliefs, aim: Aim) -> float:
    """Its usual chance, if its model is any use, scaled by how it has done on this very check."""
    usual, seen = _tries(beliefs, lambda own: own.by == aim.by)
    if_able = (1 - _USELESS) * np.prod(seen * usual + (1 - seen) * (1 - usual))
    is_able = if_able / (if_able + _USELESS * np.prod(1 - seen) + 1e-9)
    usual, seen = _tries(beliefs, lambda own: (own.repair, own.check) == (aim.repair, aim.check))
    skill = (_FAITH + seen.sum()) / (_FAITH + usual.sum())
    return float(min(aim.chance * is_able * skill, 1.0))


def _gain_of_edit(beliefs: Beliefs, source: int, aim: Aim) -> float:
    """If it works. To add one to a count that was right after all is a loss."""
    before, losses = beliefs.states[aim.check][source], _losses(beliefs, aim.check)
    left = before @ shifts(len(before), {aim.change: 1}) @ losses if aim.change else 0.0
    # A missing thing comes with its looks.
    dependents = [n for n, check in enumerate(beliefs.checks) if aim.check in check.needs]
    mended = sum(_loss(beliefs, source, check) for check in (aim.check, *dependents))
    return mended - float(left)


def _gain_of_drawing(beliefs: Beliefs, source: int, proposal: Proposal) -> float:
    """A generator repeats its faults, and a new picture is kept only if it is better."""
    drawn = beliefs.chances[[image.parent is None for image in beliefs.images]]
    usual = np.array([drawn_right(check.claim) for check in beliefs.checks])
    right = (drawn.sum(0) + _FAITH * usual) / (len(drawn) + _FAITH)
    right[list(proposal.favours)] = proposal.chance
    is_wrong = np.random.default_rng(0).random((_FUTURES, len(right))) > right
    worths = -(is_wrong @ [_WEIGHTS[check.weight] for check in beliefs.checks]) - _NEW_PICTURE.over(
        beliefs
    )
    return fmean(np.maximum(worths - worth(beliefs, source), 0))


def promise(beliefs: Beliefs, source: int, proposal: Proposal) -> float:
    if not proposal.fault:
        return _gain_of_drawing(beliefs, source, proposal) / proposal.cost
    aim = aim_of(proposal)
    return chance_of(beliefs, aim) * _gain_of_edit(beliefs, source, aim) / proposal.cost


def ranked(beliefs: Beliefs, source: int, proposals: Iterable[Proposal]) -> Sequence[Proposal]:
    """Those that are worth a picture, the best first. Of equals, the way that was tried least."""
    tried = [aim for image in beliefs.images for aim in image.aims]
    offers = [(promise(beliefs, source, own), own) for own in proposals]
    offers.sort(key=lambda offer: tried.count(aim_of(offer[1])) if offer[1].fault else 0)
    offers.sort(key=lambda offer: -offer[0])
    return [proposal for expected, proposal in offers if expected > _PRICE]
