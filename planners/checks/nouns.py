"""How a check names a thing: in the singular and plural, with its owner, and which one of its like."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...common.mllm import NUMBER_WORDS

# Things of one kind are told apart by their place, by their order, or only by what is asked of each.
PLACES = ("on the left", "on the right", "at the top", "at the bottom", "in the middle")
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
TWINS = ("one", "another", "a third", "a fourth", "a fifth", "a sixth")
_VOWEL_SOUND = re.compile(
    r"(?!e[uw]|on(?:e|ce)\b|u[bfkrst][aeiou]|uk|usb|uni(?![mn]|d[^i])|unan)[aeiou]"
    r"|hour|hon(?:est|ou?r)|heir|8|1[18]\b|x-",
    re.I,
)


def spelt(count: int) -> str:
    return NUMBER_WORDS[count] if count < len(NUMBER_WORDS) else str(count)


def indefinite(noun: str) -> str:
    """Returns the noun after "a" or "an", by its first sound."""
    return f"{'an' if _VOWEL_SOUND.match(noun) else 'a'} {noun}"


@dataclass(frozen=True)
class Noun:
    # Without an article: "red cups", "bottle of sauce".
    text: str
    one: str
    many: str = field(compare=False)
    is_plural: bool = field(default=False, compare=False)
    # Whether it only names a thing. A detector would find any cup for "cup on the table".
    is_plain: bool = field(default=True, compare=False)
    owner: "Noun | None" = None
    # One of PLACES, ORDINALS or TWINS.
    which: str = ""

    @property
    def name(self) -> str:
        """Its kind, as a locator is asked for it: the same for "Ducks" and "the duck on the left"."""
        return self.one.lower()

    @property
    def is_particular(self) -> bool:
        return bool(self.owner or self.which)

    @property
    def key(self) -> str:
        """The same wherever this very thing is meant."""
        return replace(self, text=self.one).the.lower() if self.is_particular else self.name

    @property
    def kind(self) -> "Noun":
        """As it is called on its own crop, where there is no other."""
        return replace(self, owner=None, which="")

    @property
    def the(self) -> str:
        """In a sentence: "the cups", "the man's jacket", "the second sign", "another sign"."""
        if self.owner and (self.owner.which in PLACES or self.owner.is_plural):
            return f"the {self.text} of {self.owner.the}"
        if self.owner:
            return f"{self.owner.the}'s {self.text}"
        if self.which in TWINS:
            return f"{self.which} {self.text}"
        if self.which in PLACES:
            return f"the {self.text} {self.which}"
        return " ".join(filter(None, ["the", self.which, self.text]))

    def counted(self, count: int) -> str:
        return self.one if count == 1 else self.many

    def looking(self, looks: Sequence[str]) -> "Noun":
        text, one, many = (" ".join([*looks, own]) for own in (self.text, self.one, self.many))
        return replace(self, text=text, one=one, many=many)
