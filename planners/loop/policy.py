"""What the checked loop does next, as a pure function of what it has seen."""

from dataclasses import dataclass

import numpy as np

from ..seeing.findings import States, distances
from .beliefs import EDIT_WORKS, Beliefs, drawn_right

POLICIES = ("checked", "best_of_n")
MAX_BUDGET = 64
BUDGET_SPENT = "the budget is spent"
EDITOR_SPENT = "the editor could do no more"
# The worth of an image is counted in checks.
_WEIGHTS = {"must": 1.0, "nice": 0.3}
# What each further object too many or too few costs: four ducks are a gain on five.
_PER_OBJECT = 0.4
# An edit can spoil what no check asks about, and an extra object is a fault that must not be traded.
_WEAR, _EXTRA = 0.03, 1.5
# The original is the user's own choice, and only good evidence of a gain replaces it.
_LEAST_GAIN = 0.2
# How many tries our guess of an editor's success is worth, and how many drawings our guess of the
# generator's. The latter is little: a generator repeats its faults.
_FAITH_IN_EDITS, _FAITH_IN_DRAWING = 3.0, 0.6
# Edits in a row that bring nothing, after which a nice-to-have or a step of the plan is let go.
_PATIENCE = 2
# Of one change. An edit that is expected to have come less far was not seen to work.
_LEAST_PROGRESS = 0.25
# How many new images are imagined, to tell what one would be worth.
_FUTURES = 512


@dataclass(frozen=True)
class Options:
    policy: str = "checked"
    # Images in all, the original included.
    budget: int = 8
    confidence: float = 0.8
    can_regenerate: bool = False
    # The planner's verdict was that editing is hopeless.
    starts_afresh: bool = False
    # The checks that stand for steps of the plan.
    steps: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Edit:
    source: int
    target: int
    # The other checks that are worth trying.
    others: tuple[int, ...]


@dataclass(frozen=True)
class Regenerate:
    failed: tuple[int, ...] = ()


@dataclass(frozen=True)
class Stop:
    reason: str


def lineage(beliefs: Beliefs, image: int) -> list[int]:
    """An image and those that it was edited from, the earliest first."""
    parent = beliefs.images[image].parent
    return [image] if parent is None else [*lineage(beliefs, parent), image]


def _weights(beliefs: Beliefs) -> States:
    return np.array([_WEIGHTS[check.weight] for check in beliefs.checks])


def _distances(beliefs: Beliefs) -> States:
    """(images, checks): how many single changes each is expected to need."""
    own = [
        np.array(states) @ distances(check.claim)
        for states, check in zip(beliefs.states, beliefs.checks, strict=True)
    ]
    return np.array(own).reshape(len(own), len(beliefs.images)).T


def worth(beliefs: Beliefs) -> States:
    unmet = 1 - beliefs.chances
    faults = (unmet + _PER_OBJECT * (_distances(beliefs) - unmet)) @ _weights(beliefs)
    lineages = [lineage(beliefs, image) for image in range(len(beliefs.images))]
    edits = np.array([len(own) - 1 for own in lineages])
    extras = np.array([sum(len(beliefs.images[image].extras) for image in own) for own in lineages])
    return np.asarray(-faults - _WEAR * edits - _EXTRA * extras)


def _stands(beliefs: Beliefs, image: int) -> bool:
    """Building on an edit that nobody can see would add a second cup, and then a third."""
    own = beliefs.images[image]
    if own.parent is None or own.target is None:
        return True
    distance = _distances(beliefs)[:, own.target]
    is_seen = beliefs.checks[own.target].claim.kind == "count" or not beliefs.is_wrong(
        image, own.target
    )
    return is_seen and bool(distance[image] < distance[own.parent] - _LEAST_PROGRESS)


def best(beliefs: Beliefs) -> int:
    if beliefs.is_guessing:
        return 0
    values = worth(beliefs)
    stands = [_stands(beliefs, image) for image in range(len(values))]
    winner = int(np.where(stands, values, -np.inf).argmax())
    # Where all that was wrong is minor, mending it is all the gain there can be.
    wrong = [weight for index, weight in enumerate(_weights(beliefs)) if beliefs.is_wrong(0, index)]
    return winner if values[winner] > values[0] + _LEAST_GAIN * max(wrong, default=1.0) else 0


def is_gain(beliefs: Beliefs, check: int) -> bool:
    """Whether the last image would be the best, and is nearer to meeting that check."""
    parent, distance = beliefs.images[-1].parent, _distances(beliefs)[:, check]
    is_nearer = distance[-1] < distance[parent] - _LEAST_PROGRESS
    return bool(is_nearer) and best(beliefs) == len(beliefs.images) - 1


def _success_rates(beliefs: Beliefs) -> States:
    """For each check, how much nearer an edit has been bringing it, for each change asked for."""
    distance = _distances(beliefs)
    gains, tries = np.zeros(len(beliefs.checks)), np.zeros(len(beliefs.checks))
    for number, image in enumerate(beliefs.images):
        if image.parent is not None and image.target is not None:
            gain = distance[image.parent, image.target] - distance[number, image.target]
            gains[image.target] += (
                0 if image.extras else np.clip(gain / max(abs(image.change), 1), 0, 1)
            )
            tries[image.target] += 1
    return np.asarray((gains + _FAITH_IN_EDITS * EDIT_WORKS) / (tries + _FAITH_IN_EDITS))


def _drawing_pays(beliefs: Beliefs, wrong: list[int], rates: States) -> bool:
    """Whether a new image is expected to save more edits than the one image that it costs."""
    drawn = beliefs.chances[[image.parent is None for image in beliefs.images]]
    usual = np.array([drawn_right(check.claim) for check in beliefs.checks])
    right = (drawn.sum(0) + _FAITH_IN_DRAWING * usual) / (len(drawn) + _FAITH_IN_DRAWING)
    edits = _weights(beliefs) / rates
    # The edit that adds a missing thing gives it its looks too.
    wrong = [index for index in wrong if not set(beliefs.checks[index].needs) & set(wrong)]
    futures = np.random.default_rng(0).random((_FUTURES, len(edits))) > right
    return bool(np.maximum(edits[wrong].sum() - futures @ edits, 0).mean() > 1)


def _misses(beliefs: Beliefs, source: int, target: int) -> int:
    return [(image.parent, image.target) for image in beliefs.images].count((source, target))


def _worth_trying(options: Options, beliefs: Beliefs, source: int, wrong: list[int]) -> list[int]:
    def is_let_go(index: int) -> bool:
        is_minor = index in options.steps or beliefs.checks[index].weight == "nice"
        return is_minor and _misses(beliefs, source, index) >= _PATIENCE

    findings = beliefs.images[source].findings
    ready = [
        i for i in wrong if findings[i].is_asked and not set(beliefs.checks[i].needs) & set(wrong)
    ]
    return [index for index in ready if not is_let_go(index)]


def decide(options: Options, beliefs: Beliefs) -> Edit | Regenerate | Stop:
    source, indices = best(beliefs), range(len(beliefs.checks))
    chances = beliefs.chances[source]
    wrong = [index for index in indices if beliefs.is_wrong(source, index)]
    settled = [index for index in indices if not beliefs.is_unsure(source, index)]
    # A doubt spends nothing, unless drawing again and again is the whole policy.
    enough = options.confidence if options.policy == "best_of_n" else 0
    is_confident = not wrong and all(chances[index] >= enough for index in settled)
    if is_confident and any(map(beliefs.always_failed, indices)):
        return Stop(EDITOR_SPENT)
    if is_confident:
        return Stop(
            "confident that every check is met"
            if len(settled) == len(indices)
            else "nothing is known to be wrong"
        )
    if beliefs.is_guessing:
        return Stop("the checker contradicts itself, so the original was kept. Connect a locator")
    if len(beliefs.images) >= options.budget:
        return Stop(BUDGET_SPENT)
    if options.policy == "best_of_n":
        return Regenerate()
    targets, rates = _worth_trying(options, beliefs, source, wrong), _success_rates(beliefs)
    # The plan's own steps are about this picture, and a new one would lose them.
    is_wedded = any(index in targets or index not in wrong for index in options.steps)
    # New words are tried before the user's picture is given up.
    is_begun = any(0 < _misses(beliefs, source, index) <= _PATIENCE for index in targets)
    if options.can_regenerate and not (is_wedded or is_begun):
        is_hopeless = options.starts_afresh and len(beliefs.images) == 1
        if is_hopeless or not wrong or _drawing_pays(beliefs, wrong, rates):
            return Regenerate(tuple(wrong))
    if not targets:
        return Stop(EDITOR_SPENT if wrong else "nothing is known to be wrong")
    # The plan's steps keep their order. Otherwise, the edit with the most to expect comes first.
    steps = [index for index in targets if index in options.steps]
    promise = _weights(beliefs) * (1 - chances) * rates
    target = max(
        [*(set(targets) - set(steps)), *steps[:1]], key=lambda index: (promise[index], -index)
    )
    return Edit(source, target, tuple(index for index in targets if index != target))
