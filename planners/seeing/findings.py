"""What was seen of one check in one image, and how much it weighs.

A check is in one of a few states: unmet or met, or for a count, each number. A reading is the
likelihood of what one witness said, in each state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import log
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...common.pixels.boxes import Boxes
from ..checks.check import Check
from ..checks.claims import MAX_COUNT, Claim
from .reliability import Rates

States = NDArray[np.float64]
Verdict = Literal["met", "failed", "unsure", "not asked"]
COUNTS = np.arange(MAX_COUNT + 2)
# Each further step from the true count is this much less likely to be a witness's mistake.
_MISCOUNT_FALLOFF = 0.3
_SLIPS = _MISCOUNT_FALLOFF ** np.abs(COUNTS[:, None] - COUNTS) * (1 - np.eye(len(COUNTS)))
_SLIPS /= _SLIPS.sum(1, keepdims=True)
# The same for a generator's, which is right about half of the time.
_MISDRAW_FALLOFF = 0.45
# Witnesses are comparable while neither's evidence is more than this many times the other's.
_COMPARABLE = 3.0
# In log odds. A yes to "exactly three?" is less, since a model agrees with any likely number.
_AN_OPINION = 0.5
# Beyond these, the rest of the evidence has settled a disagreement.
_SETTLED = 0.15, 0.9
_CLEAR_COUNT = 0.65
# A guess at how often a picture that misleads one witness misleads the next in the same way.
_TOGETHER = 1 / 3
# Acting needs a margin. From here up to an even chance, a check is only in doubt.
FAILS_BELOW = 0.4


def verdict_at(chance: float) -> Verdict:
    if chance < FAILS_BELOW:
        return "failed"
    return "met" if chance > 0.5 else "unsure"


@lru_cache(1024)
def met_states(claim: Claim) -> NDArray[np.bool_]:
    return np.isin(COUNTS, claim.counts) if claim.kind == "count" else np.array([False, True])


@lru_cache(1024)
def distances(claim: Claim) -> States:
    """How many single changes each state is from being met."""
    states = np.arange(len(met := met_states(claim)))
    return np.asarray(np.abs(states[:, None] - states[met]).min(1), float)


@lru_cache(1024)
def prior(claim: Claim, chance: float = 0.5) -> States:
    met, wrong = met_states(claim), _MISDRAW_FALLOFF ** distances(claim)
    return np.asarray(np.where(met, chance / met.sum(), (1 - chance) * wrong / wrong[~met].sum()))


@dataclass(frozen=True)
class Reading:
    # Who said it, and how they were asked: "mllm", "locator", "crop".
    witness: str
    said: str
    likelihood: tuple[float, ...]

    @classmethod
    def of_yes(cls, witness: str, claim: Claim, yes: float, rates: Rates) -> "Reading":
        heard_yes = np.where(met_states(claim), 1 - rates.false_no, rates.false_yes)
        likelihood = yes * heard_yes + (1 - yes) * (1 - heard_yes)
        return cls(witness, "yes" if yes > 0.5 else "no", tuple(likelihood.tolist()))

    @classmethod
    def of_count(
        cls, witness: str, count: int, accuracy: float, up_to: int = MAX_COUNT + 1
    ) -> "Reading":
        said = min(count, MAX_COUNT + 1)
        likelihood = np.where(said == COUNTS, accuracy, (1 - accuracy) * _SLIPS[:, said])
        guess = np.where(said <= COUNTS + 1, 1 / (COUNTS + 1), likelihood)
        likelihood = np.where(up_to < COUNTS, guess, likelihood)
        return cls(witness, str(said), tuple(likelihood.tolist()))

    def weight(self, claim: Claim) -> float:
        """Its evidence that the check is met, in log odds."""
        posterior, met = prior(claim) * self.likelihood, met_states(claim)
        return log(posterior[met].sum() / posterior[~met].sum())


def _product(claim: Claim, readings: Sequence[Reading]) -> States:
    states = np.ones(len(met_states(claim)))
    return np.asarray(np.prod([states, *(np.array(own.likelihood) for own in readings)], axis=0))


@dataclass(frozen=True)
class Finding:
    check: Check
    readings: tuple[Reading, ...] = ()
    # Of the subject. None where no locator could say.
    boxes: Boxes | None = None
    # What the text was read as.
    text: str | None = None
    # The probability of yes to the question just as it is written.
    as_written: float | None = None
    # False when a check that it needs has failed.
    is_asked: bool = True
    # The verdict, once other pictures of the run have been weighed too.
    settled: Verdict | None = None

    def also(self, reading: Reading) -> "Finding":
        return replace(self, readings=(*self.readings, reading))

    @property
    def said(self) -> dict[str, str]:
        """By witness."""
        return {reading.witness: reading.said for reading in self.readings}

    @cached_property
    def likelihood(self) -> States:
        """Witnesses that agree may have made one mistake between them."""
        claim = self.check.claim
        counts = [own for own in self.readings if own.said.isdigit()]
        comparable = counts if claim.kind == "count" else list(self.readings)
        others = _product(claim, [own for own in self.readings if own not in comparable])
        if len({own.said for own in comparable}) != 1 or len(comparable) == 1:
            return others * _product(claim, comparable)
        surest = max(comparable, key=lambda own: abs(own.weight(claim)))
        apart, together = _product(claim, comparable), _product(claim, [surest])
        return others * ((1 - _TOGETHER) * apart + _TOGETHER * together)

    @cached_property
    def posterior(self) -> States:
        joint = prior(self.check.claim) * self.likelihood
        return np.asarray(joint / joint.sum())

    @property
    def chance(self) -> float:
        return float(self.posterior[met_states(self.check.claim)].sum()) if self.is_asked else 0.0

    @property
    def count(self) -> int | None:
        """The likeliest count, if anyone counted."""
        is_counted = self.check.claim.kind == "count" and any(
            r.said.isdigit() for r in self.readings
        )
        if not is_counted:
            return None
        agreeing = met_states(self.check.claim) == (self.chance > 0.5)
        return int(np.where(agreeing, self.posterior, 0).argmax())

    @property
    def counts(self) -> list[int]:
        """By each witness that counted."""
        return [int(reading.said) for reading in self.readings if reading.said.isdigit()]

    @property
    def is_straddled(self) -> bool:
        """One witness counts too many and another too few, so there is no way to go."""
        counts, wanted = self.counts, self.check.claim.counts
        is_either_side = bool(counts) and min(counts) < wanted[0] and max(counts) > wanted[-1]
        return is_either_side and self.posterior.max() < _CLEAR_COUNT

    @cached_property
    def is_disputed(self) -> bool:
        if self.is_straddled:
            return True
        weights = [reading.weight(self.check.claim) for reading in self.readings]
        for_it, against = max(weights, default=0.0), -min(weights, default=0.0)
        weaker, stronger = sorted([for_it, against])
        return (
            weaker > _AN_OPINION
            and stronger < _COMPARABLE * weaker
            and _SETTLED[0] < self.chance < _SETTLED[1]
        )

    @property
    def verdict(self) -> Verdict:
        if self.settled:
            return self.settled
        if not self.is_asked:
            return "not asked"
        return "unsure" if self.is_disputed or not self.readings else verdict_at(self.chance)

    @property
    def seen(self) -> str:
        """A few words on what the image shows, where there is more to say than yes or no."""
        claim = self.check.claim
        if not self.is_asked:
            return ""
        if not self.readings:
            return "this MLLM can't judge that. Connect a locator, or a larger MLLM"
        if self.is_disputed:
            return ", ".join(f"{reading.witness}: {reading.said}" for reading in self.readings)
        if self.count is not None and claim.subject:
            count = f"over {MAX_COUNT}" if self.count > MAX_COUNT else self.count
            bound = claim.amount.rpartition(" ")[0].replace("exactly", "")
            wanted = f"{bound} {claim.count}".strip()
            return f"{count} {claim.subject.counted(self.count)}, {wanted} wanted"
        if self.text is not None:
            return f'it reads "{self.text[:80]}"'
        if claim.kind in ("present", "absent") and self.boxes and claim.subject:
            return f"{len(self.boxes)} {claim.subject.counted(len(self.boxes))} found"
        return ""

    def __str__(self) -> str:
        mark = {"met": "yes", "failed": "NO"}.get(self.verdict, self.verdict)
        return f"{mark}: {self.check.question}" + (f" ({self.seen})" if self.seen else "")

    def as_json(self) -> dict[str, Any]:
        return {
            "question": self.check.question,
            "kind": self.check.claim.kind,
            "weight": self.check.weight,
            "things": [noun.key for noun in self.check.claim.nouns],
            "verdict": self.verdict,
            "chance": round(self.chance, 3),
            "seen": self.seen,
            "said": self.said,
            "boxes": self.boxes and [[round(edge, 4) for edge in box] for box in self.boxes],
        }
