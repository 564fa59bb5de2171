"""How a check names a thing: its singular and plural, its owner, and which of several it is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...common.mllm import NUMBER_WORDS

# Things of one kind are told apart by place, by order, or only by what is asked of each.
PLACES = ("on the left", "on the right", "at the top", "at the bottom", "in the middle")
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
ANONYMOUS_LABELS = ("one", "another", "a third", "a fourth", "a fifth", "a sixth")
_VOWEL_SOUND = re.compile(
    r"(?!e[uw]|on(?:e|ce)\b|u[bfkrst][aeiou]|uk|usb|uni(?![mn]|d[^i])|unan)[aeiou]"
    r"|hour|hon(?:est|ou?r)|heir|8|1[18]\b|x-",
    re.I,
)


def number_word(count: int) -> str:
    """Returns the count as a word, or in digits if it is large."""
    return NUMBER_WORDS[count] if count < len(NUMBER_WORDS) else str(count)


def indefinite(noun: str) -> str:
    """Returns the noun after "a" or "an", by its first sound."""
    return f"{'an' if _VOWEL_SOUND.match(noun) else 'a'} {noun}"


@dataclass(frozen=True)
class Noun:
    """A noun phrase that names a thing in a check."""

    # Without an article: "red cups", "bottle of sauce".
    text: str
    # The singular and the plural.
    one: str
    many: str = field(compare=False)
    is_plural: bool = field(default=False, compare=False)
    # Whether it only names a thing. A detector would find any cup for "cup on the table".
    is_plain: bool = field(default=True, compare=False)
    owner: "Noun | None" = None
    # One of PLACES, ORDINALS or ANONYMOUS_LABELS.
    which: str = ""

    @property
    def name(self) -> str:
        """Returns the name for a locator: "duck" for both "Ducks" and "the duck on the left"."""
        return self.one.lower()

    @property
    def is_particular(self) -> bool:
        """Returns whether it is picked out from others of its kind, by an owner or by `which`."""
        return bool(self.owner or self.which)

    @property
    def key(self) -> str:
        """Returns a string that is the same wherever this very thing is meant."""
        return replace(self, text=self.one).the.lower() if self.is_particular else self.name

    @property
    def unqualified(self) -> "Noun":
        """Returns the noun without owner or `which`, as on its own crop, where it is alone."""
        return replace(self, owner=None, which="")

    @property
    def the(self) -> str:
        """Returns it as a sentence names it: "the cups", "the man's jacket", "another sign"."""
        if self.owner and (self.owner.which in PLACES or self.owner.is_plural):
            return f"the {self.text} of {self.owner.the}"
        if self.owner:
            return f"{self.owner.the}'s {self.text}"
        if self.which in ANONYMOUS_LABELS:
            return f"{self.which} {self.text}"
        if self.which in PLACES:
            return f"the {self.text} {self.which}"
        return " ".join(filter(None, ["the", self.which, self.text]))

    def form_for_count(self, count: int) -> str:
        """Returns the singular or the plural, whichever goes with the count."""
        return self.one if count == 1 else self.many

    def with_looks(self, looks: Sequence[str]) -> "Noun":
        """Returns the noun with the looks put before it, as "red cup" from "cup"."""
        text, one, many = (" ".join([*looks, form]) for form in (self.text, self.one, self.many))
        return replace(self, text=text, one=one, many=many)
