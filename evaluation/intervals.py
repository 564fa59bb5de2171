"""Means with 95% confidence intervals."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple


class Estimate(NamedTuple):
    """A mean, with the two ends of its 95% confidence interval."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def _t_interval(values: Sequence[float], minimum: float, maximum: float) -> Estimate:
    """Returns the mean with Student's t interval, clipped to the values' possible range."""
    from scipy import stats

    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean, minimum, maximum)
    if len(set(values)) == 1:
        # A small sample may be uniform by luck, and miss up to this share of other values.
        unseen_share = 1 - 0.025 ** (1 / len(values))
        return Estimate(
            mean, mean + unseen_share * (minimum - mean), mean + unseen_share * (maximum - mean)
        )
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(mean, max(mean - margin, minimum), min(mean + margin, maximum))


def estimate(values: Sequence[float], maximum: float = 1.0) -> Estimate:
    """Returns the mean and interval of values that lie between 0 and `maximum`.

    A rate gets Wilson's interval, which holds near 0 and 1 too.
    """
    from scipy import stats

    if maximum == 1 and set(values) <= {0, 1}:
        interval = stats.binomtest(int(sum(values)), len(values)).proportion_ci(method="wilson")
        return Estimate(fmean(values), float(interval.low), float(interval.high))
    return _t_interval(values, 0.0, maximum)


def paired_gain(before: Sequence[float], after: Sequence[float], maximum: float = 1.0) -> Estimate:
    """Returns the mean and interval of after less before.

    The values are paired, so that what makes a case hard for both cancels out.
    """
    return _t_interval([b - a for a, b in zip(before, after, strict=True)], -maximum, maximum)


def passes_sign_test(wins: int, losses: int) -> bool:
    """Returns whether a fair coin would split this unevenly less than one time in twenty."""
    from scipy import stats

    return bool(wins + losses and stats.binomtest(wins, wins + losses).pvalue < 0.05)
