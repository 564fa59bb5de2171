"""The evidence about one check in one image, and how much it weighs.

A check is in one of a few states: unmet or met, or for a count, each number. A reading is the
likelihood of one witness's answer in each state.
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
from ..checks.claims import ANY_COUNT, MAX_COUNT, Claim
from .reliability import Rates

# One value for each state of a check.
States = NDArray[np.float64]
Verdict = Literal["met", "failed", "unsure", "not asked"]
# The states of a count. The last stands for any number over MAX_COUNT.
COUNTS = np.array(ANY_COUNT)
# Each further step from the true count is this much less likely to be a witness's mistake.
_MISCOUNT_FALLOFF = 0.3
# Indexed [true count, reported count]: the probability of that report, if it is a wrong one.
_MISCOUNT_PROBABILITIES = _MISCOUNT_FALLOFF ** np.abs(COUNTS[:, None] - COUNTS) * (
    1 - np.eye(len(COUNTS))
)
_MISCOUNT_PROBABILITIES /= _MISCOUNT_PROBABILITIES.sum(1, keepdims=True)
# The same falloff for the mistakes of an image generator, which is right about half of the time.
_MISDRAW_FALLOFF = 0.45
# Witnesses are not in dispute if one's evidence is this many times the other's.
_MAX_DISPUTE_RATIO = 3.0
# Weaker evidence disputes nothing. A yes to "exactly three?" is weaker, since a model agrees with
# any likely number.
_MIN_DISPUTE_LOG_ODDS = 0.5
# Outside this range, the rest of the evidence has settled a disagreement.
_DISPUTE_PROBABILITY_RANGE = 0.15, 0.9
_CLEAR_COUNT_PROBABILITY = 0.65
# A guess at how often a picture that misleads one witness misleads the next in the same way.
_SHARED_ERROR_PROBABILITY = 1 / 3
# Acting needs a margin. From this probability up to one half, a check is only in doubt.
FAIL_THRESHOLD = 0.4
# The witness of a finding on which a lone judge has contradicted itself.
CONTRADICTED = "mllm, contradicting itself"


def verdict_at(probability: float) -> Verdict:
    if probability < FAIL_THRESHOLD:
        return "failed"
    return "met" if probability > 0.5 else "unsure"


@lru_cache(1024)
def met_states(claim: Claim) -> NDArray[np.bool_]:
    """Returns a mask of the states in which the claim is met."""
    return np.isin(COUNTS, claim.counts) if claim.kind == "count" else np.array([False, True])


@lru_cache(1024)
def distances_to_met(claim: Claim) -> States:
    """Returns how many single changes each state is from being met."""
    states = np.arange(len(met := met_states(claim)))
    return np.asarray(np.abs(states[:, None] - states[met]).min(1), float)


@lru_cache(1024)
def prior(claim: Claim, probability: float = 0.5) -> States:
    """Returns a prior over the states, in which the claim is met with this probability."""
    met = met_states(claim)
    falloff = _MISDRAW_FALLOFF ** distances_to_met(claim)
    return np.asarray(
        np.where(met, probability / met.sum(), (1 - probability) * falloff / falloff[~met].sum())
    )


@dataclass(frozen=True)
class Reading:
    """One witness's answer, with its likelihood in each state of the check."""

    # Who answered, and how they were asked: "mllm", "locator", "crop".
    witness: str
    # "yes", "no", or a number in digits.
    answer: str
    likelihood: tuple[float, ...]

    @classmethod
    def of_yes(cls, witness: str, claim: Claim, yes_probability: float, rates: Rates) -> "Reading":
        """Returns the reading of a yes/no answer, where yes means that the claim is met."""
        yes_likelihood = np.where(met_states(claim), 1 - rates.false_no, rates.false_yes)
        likelihood = yes_probability * yes_likelihood + (1 - yes_probability) * (1 - yes_likelihood)
        return cls(witness, "yes" if yes_probability > 0.5 else "no", tuple(likelihood.tolist()))

    @classmethod
    def of_count(
        cls, witness: str, count: int, accuracy: float, up_to: int = MAX_COUNT + 1
    ) -> "Reading":
        """Returns the reading of a count, from a witness that only guesses above `up_to`."""
        reported = min(count, MAX_COUNT + 1)
        likelihood = np.where(
            reported == COUNTS, accuracy, (1 - accuracy) * _MISCOUNT_PROBABILITIES[:, reported]
        )
        guess = np.where(reported <= COUNTS + 1, 1 / (COUNTS + 1), likelihood)
        likelihood = np.where(up_to < COUNTS, guess, likelihood)
        return cls(witness, str(reported), tuple(likelihood.tolist()))

    def weight(self, claim: Claim) -> float:
        """Returns this reading's evidence that the claim is met, in log odds."""
        posterior, met = prior(claim) * self.likelihood, met_states(claim)
        return log(posterior[met].sum() / posterior[~met].sum())


def _joint_likelihood(claim: Claim, readings: Sequence[Reading]) -> States:
    """Returns the likelihood of all the readings in each state, if they are independent."""
    ones = np.ones(len(met_states(claim)))
    return np.asarray(
        np.prod([ones, *(np.array(reading.likelihood) for reading in readings)], axis=0)
    )


@dataclass(frozen=True)
class Finding:
    """All the readings of one check in one image, and the verdict that follows from them."""

    check: Check
    readings: tuple[Reading, ...] = ()
    # The subject's boxes, or None if no locator could say.
    boxes: Boxes | None = None
    # For a text check, what the judge read.
    text: str | None = None
    # The probability of yes to the question just as it is written.
    as_written_probability: float | None = None
    # False when a check that it needs has failed.
    is_asked: bool = True
    # The verdict, once other pictures of the run have been weighed too.
    settled_verdict: Verdict | None = None

    def with_no_weight(self, witness: str, answer: str = "?") -> "Finding":
        """Returns the finding as unsure, with one reading that favours no state."""
        flat = (1.0,) * len(met_states(self.check.claim))
        return replace(self, readings=(Reading(witness, answer, flat),))

    def settled_as(self, verdict: Verdict) -> "Finding":
        """Returns the finding with that verdict: itself, with all that it has worked out, if it can."""
        return self if verdict == self.verdict else replace(self, settled_verdict=verdict)

    @property
    def is_contradicted(self) -> bool:
        return CONTRADICTED in self.answers

    def with_reading(self, reading: Reading) -> "Finding":
        return replace(self, readings=(*self.readings, reading))

    @cached_property
    def answers(self) -> dict[str, str]:
        """Returns each witness's answer, by the witness's name."""
        return {reading.witness: reading.answer for reading in self.readings}

    @cached_property
    def likelihood(self) -> States:
        """Returns the likelihood of the readings in each state.

        Witnesses that agree are discounted, since they may have made one mistake between them.
        """
        claim = self.check.claim
        count_readings = [reading for reading in self.readings if reading.answer.isdigit()]
        comparable = count_readings if claim.kind == "count" else list(self.readings)
        others_likelihood = _joint_likelihood(
            claim, [reading for reading in self.readings if reading not in comparable]
        )
        if len({reading.answer for reading in comparable}) != 1 or len(comparable) == 1:
            return others_likelihood * _joint_likelihood(claim, comparable)
        surest = max(comparable, key=lambda reading: abs(reading.weight(claim)))
        independent = _joint_likelihood(claim, comparable)
        correlated = _joint_likelihood(claim, [surest])
        return others_likelihood * (
            (1 - _SHARED_ERROR_PROBABILITY) * independent + _SHARED_ERROR_PROBABILITY * correlated
        )

    @cached_property
    def posterior(self) -> States:
        joint = prior(self.check.claim) * self.likelihood
        return np.asarray(joint / joint.sum())

    @cached_property
    def probability(self) -> float:
        """Returns the probability that the check is met, or 0 if it was not asked."""
        return float(self.posterior[met_states(self.check.claim)].sum()) if self.is_asked else 0.0

    @property
    def count(self) -> int | None:
        """Returns the likeliest count that agrees with the verdict, or None if nobody counted."""
        if self.check.claim.kind != "count" or not self.counts:
            return None
        agreeing = met_states(self.check.claim) == (self.probability > 0.5)
        return int(np.where(agreeing, self.posterior, 0).argmax())

    @property
    def counts(self) -> list[int]:
        return [int(reading.answer) for reading in self.readings if reading.answer.isdigit()]

    @property
    def is_straddled(self) -> bool:
        """Returns whether one witness counts too many and another too few.

        Unless one count is clearly the likeliest, a repair then has no direction to take.
        """
        counts, wanted = self.counts, self.check.claim.counts
        is_either_side = bool(counts) and min(counts) < wanted[0] and max(counts) > wanted[-1]
        return is_either_side and self.posterior.max() < _CLEAR_COUNT_PROBABILITY

    @cached_property
    def is_disputed(self) -> bool:
        """Returns whether witnesses of similar weight disagree, and nothing else settles it."""
        if self.is_straddled:
            return True
        weights = [reading.weight(self.check.claim) for reading in self.readings]
        evidence_for, evidence_against = max(weights, default=0.0), -min(weights, default=0.0)
        weaker, stronger = sorted([evidence_for, evidence_against])
        return (
            weaker > _MIN_DISPUTE_LOG_ODDS
            and stronger < _MAX_DISPUTE_RATIO * weaker
            and _DISPUTE_PROBABILITY_RANGE[0] < self.probability < _DISPUTE_PROBABILITY_RANGE[1]
        )

    @cached_property
    def verdict(self) -> Verdict:
        if self.settled_verdict:
            return self.settled_verdict
        if not self.is_asked:
            return "not asked"
        has_weight = any(len(set(reading.likelihood)) > 1 for reading in self.readings)
        return verdict_at(self.probability) if has_weight and not self.is_disputed else "unsure"

    @cached_property
    def observation(self) -> str:
        """Returns a few words on what the image shows, or "" if yes or no says it all."""
        claim = self.check.claim
        if not self.is_asked:
            return ""
        if not self.readings:
            return "this MLLM can't judge that. Connect a locator, or a larger MLLM"
        if self.is_disputed:
            return ", ".join(f"{reading.witness}: {reading.answer}" for reading in self.readings)
        if self.count is not None and claim.subject:
            count = f"over {MAX_COUNT}" if self.count > MAX_COUNT else self.count
            bound = claim.amount.rpartition(" ")[0].replace("exactly", "")
            wanted = f"{bound} {claim.count}".strip()
            return f"{count} {claim.subject.form_for_count(self.count)}, {wanted} wanted"
        if self.text is not None:
            return f'it reads "{self.text[:80]}"'
        if claim.kind in ("present", "absent") and self.boxes and claim.subject:
            return f"{len(self.boxes)} {claim.subject.form_for_count(len(self.boxes))} found"
        return ""

    @property
    def summary(self) -> str:
        return self.check.question + (f" ({self.observation})" if self.observation else "")

    def __str__(self) -> str:
        mark = {"met": "yes", "failed": "NO"}.get(self.verdict, self.verdict)
        return f"{mark}: {self.summary}"

    @cached_property
    def json(self) -> dict[str, Any]:
        return {
            "question": self.check.question,
            "kind": self.check.claim.kind,
            "weight": self.check.weight,
            "things": [noun.key for noun in self.check.claim.nouns],
            "verdict": self.verdict,
            "chance": round(self.probability, 3),
            "seen": self.observation,
            "said": self.answers,
            "boxes": self.boxes and [[round(edge, 4) for edge in box] for box in self.boxes],
        }
