"""How often each witness is wrong, for each way of asking it."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from ..checks.claims import MAX_COUNT
from ..checks.kinds import KINDS


class Rates(NamedTuple):
    """How often a witness says yes when the truth is no, and no when it is yes."""

    false_yes: float
    false_no: float

    @property
    def is_informative(self) -> bool:
        """Returns whether the answers are clearly better than a coin toss."""
        return self.false_yes + self.false_no < 0.8


@dataclass(frozen=True)
class Reliability:
    """One witness's error rates.

    The defaults are rough on purpose: nobody tells us how good a user's models are.
    """

    # Asked a yes/no question, by the kind of check.
    present: Rates = Rates(0.12, 0.12)
    absent: Rates = Rates(0.15, 0.15)
    # Models agree with any plausible number, so a yes can't stand against their own open count.
    count: Rates = Rates(0.6, 0.06)
    attribute: Rates = Rates(0.17, 0.12)
    position: Rates = Rates(0.2, 0.2)
    text: Rates = Rates(0.35, 0.1)
    other: Rates = Rates(0.15, 0.12)
    # Asked about an attribute on the object's crop.
    crop: Rates = Rates(0.1, 0.1)
    # Asked to read the text out.
    reading: Rates = Rates(0.05, 0.12)
    # Shown before and after, side by side.
    comparison: Rates = Rates(0.2, 0.2)
    # The share of open counts that are exactly right.
    counting: float = 0.75
    # With more things than this, the witness's count is a guess that is seldom too high.
    counts_up_to: int = MAX_COUNT + 1

    def of_kind(self, kind: str) -> Rates:
        rates: Rates = getattr(self, KINDS[kind].rates)
        return rates


_COIN_TOSS = Rates(0.5, 0.5)
_NEAR_PERFECT = Rates(0.01, 0.01)
MLLM = Reliability()
# Like SmolVLM on generated images: good for what is there, at chance on a yes or no about
# how many, and little better on where.
SMALL_MLLM = Reliability(
    absent=_COIN_TOSS,
    count=_COIN_TOSS,
    position=Rates(0.4, 0.38),
    text=_COIN_TOSS,
    comparison=_COIN_TOSS,
    counts_up_to=4,
)
DETECTOR = Reliability(present=Rates(0.06, 0.15), position=Rates(0.1, 0.1), counting=0.85)
_ALL_NEAR_PERFECT: dict[str, Any] = {
    field.name: _NEAR_PERFECT for field in fields(Reliability) if field.type is Rates
}
EXACT = Reliability(**_ALL_NEAR_PERFECT, counting=0.99)
BY_GRADE = {"small": SMALL_MLLM, "exact": EXACT, "mllm": MLLM}


def of_locator(locator: object) -> Reliability:
    """Returns a detector's error rates, unless the locator names its `grade` as a judge does."""
    return BY_GRADE.get(getattr(locator, "grade", ""), DETECTOR)
