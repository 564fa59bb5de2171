"""How good one user's models are. The loop is told none of it."""

from dataclasses import dataclass, field
from random import Random

from ....planners.seeing.reliability import Rates

PROMPTS_PER_USER = 50


@dataclass(frozen=True)
class Errors:
    count: Rates = Rates(0.45, 0.05)
    attribute: Rates = Rates(0.2, 0.1)
    position: Rates = Rates(0.15, 0.3)
    comparison: Rates = Rates(0.2, 0.1)
    # The least and the most that any user's are.
    mllm_counts_right: tuple[float, float] = (0.65, 0.85)
    locator_counts_right: tuple[float, float] = (0.75, 0.93)
    # For an attribute on the locator's crop, and a position from its boxes.
    locator_wrong: float = 0.1
    # How often the locator errs only where the MLLM does, and in the same way.
    together: float = 0.5


@dataclass(frozen=True)
class User:
    seed: int
    errors: Errors = Errors()
    # The share of a draft's changes that the painter keeps. A guess.
    painter_keeps: float = 0.7
    _factors: dict[str, float] = field(default_factory=dict, compare=False)

    def between(self, name: str, least: float, most: float) -> float:
        if name not in self._factors:
            self._factors[name] = Random(f"{self.seed} {name}").uniform(least, most)
        return self._factors[name]

    def rate(self, name: str, usual: float) -> float:
        """Theirs is within a quarter of the usual one."""
        return min(usual * self.between(name, 0.75, 1.25), 0.99)
