"""Means with 95% confidence intervals."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def _student(values: Sequence[float], least: float, most: float) -> Estimate:
    from scipy import stats

    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean, least, most)
    if len(set(values)) == 1:  # So few may all be alike by luck, with this share of others unseen.
        unseen = 1 - 0.025 ** (1 / len(values))
        return Estimate(mean, mean + unseen * (least - mean), mean + unseen * (most - mean))
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(mean, max(mean - margin, least), min(mean + margin, most))


def estimate(values: Sequence[float], most: float = 1.0) -> Estimate:
    """Of values from 0 to `most`. Wilson's interval for a rate, which holds near 0 and 1 too."""
    from scipy import stats

    if most == 1 and set(values) <= {0, 1}:
        interval = stats.binomtest(int(sum(values)), len(values)).proportion_ci(method="wilson")
        return Estimate(fmean(values), float(interval.low), float(interval.high))
    return _student(values, 0.0, most)


def gain(before: Sequence[float], after: Sequence[float], most: float = 1.0) -> Estimate:
    """Paired, so that what makes a case hard for both cancels out."""
    return _student([b - a for a, b in zip(before, after, strict=True)], -most, most)


def is_lopsided(wins: int, losses: int) -> bool:
    """Whether a coin would split so unevenly less than one time in twenty."""
    from scipy import stats

    return bool(wins + losses and stats.binomtest(wins, wins + losses).pvalue < 0.05)
