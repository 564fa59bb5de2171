"""The first release's beliefs, from yes/no answers alone. `bench loop` runs them as a baseline.

Images form a tree: an edit is the child of the image it started from. Each check is a hidden
Markov chain along that tree, so an answer about one image is evidence about its relatives too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Rough guesses on purpose: the policy is not told how good the user's models are.
PRIOR = 0.65
FALSE_YES, FALSE_NO = 0.15, 0.1
FIXES, HARMS, HEALS = 0.5, 0.3, 0.01

# The probability of yes, or None for a question that was not worth asking.
Answers = tuple[float | None, ...]
Table = NDArray[np.float64]


@dataclass(frozen=True)
class Sighting:
    """One image: where it came from, and what the checker said of it."""

    answers: Answers
    # The image that was edited, or None for one from the generator.
    parent: int | None = None
    target: int | None = None


def _likelihood(answers: Answers, needs: Sequence[Sequence[int]]) -> Table:
    """(checks, 2): of these answers if each check is unmet, and if it is met."""
    heard: list[float] = []
    for answer, parents in zip(answers, needs, strict=True):
        # A question goes unasked when what it needs has failed, and it fails as surely as that.
        heard.append(min(heard[parent] for parent in parents) if answer is None else answer)
    yes = np.array(heard)[:, None]
    return np.asarray(yes * [FALSE_YES, 1 - FALSE_NO] + (1 - yes) * [1 - FALSE_YES, FALSE_NO])


def _transition(target: int, needs: Sequence[Sequence[int]]) -> Table:
    """(checks, before, after) for an edit aimed at `target`, which may settle its dependants."""
    aimed = {target}
    for index, parents in enumerate(needs):
        if aimed.intersection(parents):
            aimed.add(index)
    harm = HARMS / max(len(needs) - 1, 4)
    gains = [FIXES if index in aimed else HEALS for index in range(len(needs))]
    return np.array([[[1 - gain, gain], [harm, 1 - harm]] for gain in gains])


def _normal(table: Table) -> Table:
    return np.asarray(table / table.sum(-1, keepdims=True))


def beliefs(sightings: Sequence[Sighting], needs: Sequence[Sequence[int]]) -> Table:
    """(images, checks), by belief propagation: evidence goes up the tree, and then down."""
    below = [_likelihood(sighting.answers, needs) for sighting in sightings]
    links = {}
    for index, sighting in reversed(list(enumerate(sightings))):
        if sighting.parent is not None and sighting.target is not None:
            step = _transition(sighting.target, needs)
            message = np.einsum("cba,ca->cb", step, below[index])
            below[sighting.parent] = _normal(below[sighting.parent] * message)
            links[index] = sighting.parent, step, message
    posterior: list[Table] = []
    for index, evidence in enumerate(below):
        above = np.array([1 - PRIOR, PRIOR])
        if index in links:
            parent, step, message = links[index]
            above = np.einsum("cb,cba->ca", posterior[parent] / message, step)
        posterior.append(_normal(above * evidence))
    return np.array(posterior)[..., 1]
