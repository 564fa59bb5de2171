"""The first release's policy. `bench loop` runs it as the baseline yes_no."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..planners.seeing.faithfulness import passed
from .beliefs import Sighting, Table, beliefs

POLICIES = ("checked", "best_of_n")
MAX_BUDGET = 64
# Each try that left a check failing makes another check the better bet.
_DISCOUNT = 0.75
# Edits in a row that bring no better image, before a new start is the better move.
_PATIENCE = 3
# What an edit must gain, in checks, to be kept: it can also spoil what no question asks about.
_WEAR = 0.15


@dataclass(frozen=True)
class Rules:
    needs: tuple[tuple[int, ...], ...]
    policy: str = "checked"
    # Images in all, the original included.
    budget: int = 8
    confidence: float = 0.8
    can_regenerate: bool = False
    # The planner's verdict was that editing is hopeless.
    starts_afresh: bool = False


@dataclass(frozen=True)
class Edit:
    source: int
    target: int
    # How often this check has been tried already.
    tries: int


@dataclass(frozen=True)
class Regenerate:
    failed: tuple[int, ...] = ()


@dataclass(frozen=True)
class Stop:
    reason: str


def best(sightings: Sequence[Sighting], chances: Table) -> int:
    """The image with the most checks that we expect to be met, for the fewest edits."""
    edits: list[int] = []
    for sighting in sightings:
        edits.append(0 if sighting.parent is None else edits[sighting.parent] + 1)
    worth = chances.sum(1) - _WEAR * np.array(edits)
    # Building on an edit that the checker can't see would add a second cup, and then a third.
    stands = [s.target is None or passed(s.answers[s.target]) for s in sightings]
    return int(np.where(stands, worth, -np.inf).argmax())


def _has_stalled(sightings: Sequence[Sighting], chances: Table) -> bool:
    recent = sightings[-_PATIENCE:]
    if len(sightings) <= _PATIENCE or any(sighting.parent is None for sighting in recent):
        return False
    expected = chances.sum(1)
    return bool(expected[-_PATIENCE:].max() < expected[:-_PATIENCE].max() + 0.25)


def decide(rules: Rules, sightings: Sequence[Sighting]) -> Edit | Regenerate | Stop:
    chances = beliefs(sightings, rules.needs)
    source = best(sightings, chances)
    current, left = chances[source], rules.budget - len(sightings)
    if current.min() >= rules.confidence:
        return Stop("confident that every check is met")
    if left <= 0:
        return Stop("the budget is spent")
    if rules.policy == "best_of_n":
        return Regenerate()
    failed = tuple(index for index, chance in enumerate(current) if chance < 0.5)
    hopeless = rules.starts_afresh and len(sightings) == 1
    # A new image is worth its place only with room left to repair it.
    if rules.can_regenerate and (hopeless or (left > 1 and _has_stalled(sightings, chances))):
        return Regenerate(failed)
    tries = [sum(s.target == index for s in sightings) for index in range(len(current))]
    ready = [
        index
        for index, needs in enumerate(rules.needs)
        if not set(needs) & set(failed) and any(s.answers[index] is not None for s in sightings)
    ]
    target = max(ready, key=lambda index: (1 - current[index]) * _DISCOUNT ** tries[index])
    return Edit(source, target, tries[target])
