"""What a check claims of an image, as data."""

from dataclasses import dataclass, replace

from .nouns import Noun, number_word

# No witness counts further than this, and one more stands for "many".
MAX_COUNT = 20
ANY_COUNT = range(MAX_COUNT + 2)
# For each position that orders things along an axis: the axis, and which way the subject lies.
DIRECTIONS = {
    "to the left of": ("x", -1),
    "to the right of": ("x", 1),
    "above": ("y", -1),
    "below": ("y", 1),
    "under": ("y", 1),
    "on top of": ("y", -1),
    "in front of": ("depth", -1),
    "behind": ("depth", 1),
    "on the left": ("x", -1),
    "on the right": ("x", 1),
    "at the top": ("y", -1),
    "at the bottom": ("y", 1),
}
RELATIONS = (
    *("to the left of", "to the right of", "above", "below", "under", "on top of", "on"),
    *("in front of", "behind", "next to", "inside", "in"),
)


@dataclass(frozen=True)
class Claim:
    """What must be true of an image for a check to pass."""

    # A key of `kinds.KINDS`.
    kind: str
    subject: Noun | None = None
    # For present, the thing as it was asked for: "a red cup". For attribute: "red". For position:
    # "to the left of", or "on the left" of the frame. For text: the text.
    value: str = ""
    # The counts that pass the check.
    counts: range = range(0)
    # What a position is measured from, or what an action is done to.
    other: Noun | None = None

    @property
    def nouns(self) -> list[Noun]:
        return [noun for noun in (self.subject, self.other) if noun]

    @property
    def amount(self) -> str:
        """Returns the wanted count in words, such as "exactly three"."""
        min_count, max_count = self.counts[0], self.counts[-1]
        if min_count == max_count:
            return f"exactly {number_word(min_count)}"
        return (
            f"at least {number_word(min_count)}"
            if min_count
            else f"at most {number_word(max_count)}"
        )

    @property
    def count(self) -> int:
        """Returns the number that the check names: 3 for "at least three" or "at most three"."""
        return self.counts[0] or self.counts[-1]

    @property
    def place(self) -> str:
        """Returns the value with the thing that it is measured from, if any: "above the table"."""
        return f"{self.value} {self.other.the}" if self.other else self.value

    @property
    def for_crop(self) -> "Claim":
        """Returns the claim for a crop of its subject, where the name needs no owner or place."""
        return replace(self, subject=self.subject and self.subject.unqualified)
