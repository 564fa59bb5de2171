"""What a check claims of an image, as data."""

from dataclasses import dataclass

from . import english
from .english import Noun

# No witness counts further than this, and one more stands for "many".
MAX_COUNT = 20


@dataclass(frozen=True)
class Claim:
    # A key of `kinds.KINDS`.
    kind: str
    subject: Noun | None = None
    # For present, the thing as it was asked for: "a red cup". For attribute: "red". For position:
    # "to the left of", or "on the left" of the frame. For text: the text.
    value: str = ""
    # The counts that would do.
    counts: range = range(0)
    # What a position is measured from, or what an action is done to.
    other: Noun | None = None

    @property
    def nouns(self) -> list[Noun]:
        return [noun for noun in (self.subject, self.other) if noun]

    @property
    def amount(self) -> str:
        """A count in words: "exactly three"."""
        least, most = self.counts[0], self.counts[-1]
        if least == most:
            return f"exactly {english.spelt(least)}"
        return (
            f"at most {english.spelt(most)}" if least == 0 else f"at least {english.spelt(least)}"
        )

    @property
    def count(self) -> int:
        """The number that the check names."""
        return self.counts[0] or self.counts[-1]

    @property
    def place(self) -> str:
        return f"{self.value} the {self.other.text}" if self.other else self.value
