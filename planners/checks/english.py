"""As much English as checks need: numbers, plurals, and the words for looks and places."""

import re
from dataclasses import dataclass

from ...common.mllm import NUMBER_WORDS


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


COLOURS = words("""red orange yellow green blue purple violet pink brown black white gray grey golden
    gold silver beige teal turquoise cyan magenta crimson maroon navy blonde""")
SHADES = words("light dark pale deep bright")
MATERIALS = words("glass metal plastic stone leather ceramic marble steel brick")
PATTERNS = words("wooden metallic spotted striped checkered chequered sparkling transparent plaid")
PREPOSITIONS = words("""in on at by with without to from into onto under over above below behind beside
    between inside outside near next beneath underneath against across along around through among
    atop toward towards like as for within during amid past upon""")

# Each relation by its spellings. The first is the one that we write.
RELATIONS = {
    spelling: spellings[0]
    for spellings in (
        ("to the left of", "on the left of", "on the left side of", "at the left of", "left of"),
        (
            "to the right of",
            "on the right of",
            "on the right side of",
            "at the right of",
            "right of",
        ),
        ("above", "over"),
        ("below",),
        ("under", "beneath", "underneath"),
        ("on top of", "atop", "on the top of"),
        ("on",),
        ("in front of",),
        ("behind",),
        ("next to", "beside", "near", "close to"),
        ("inside", "inside of"),
        ("in",),
    )
    for spelling in spellings
}
SIDES = {
    "left": "on the left",
    "right": "on the right",
    "top": "at the top",
    "bottom": "at the bottom",
    "middle": "in the middle",
    "centre": "in the middle",
    "center": "in the middle",
}

_IRREGULAR = dict(
    pair.split(":")
    for pair in """person:people man:men woman:women child:children mouse:mice goose:geese foot:feet
    tooth:teeth knife:knives leaf:leaves wolf:wolves shelf:shelves loaf:loaves calf:calves
    scarf:scarves elf:elves cactus:cacti ox:oxen tomato:tomatoes potato:potatoes hero:heroes
    bus:buses glass:glasses octopus:octopuses lens:lenses cookie:cookies pie:pies tie:ties movie:movies
    brownie:brownies hoodie:hoodies beanie:beanies zombie:zombies policeman:policemen
    snowman:snowmen fireman:firemen fisherman:fishermen sheep:sheep fish:fish deer:deer
    goldfish:goldfish jellyfish:jellyfish moose:moose dice:dice aircraft:aircraft""".split()
)
_SINGULARS = {many: one for one, many in _IRREGULAR.items()}


def number(word: str) -> int | None:
    if word.isascii() and word.isdigit() and len(word) <= 3:
        return int(word)
    return NUMBER_WORDS.index(word.lower()) if word.lower() in NUMBER_WORDS else None


def spelt(count: int) -> str:
    return NUMBER_WORDS[count] if count < len(NUMBER_WORDS) else str(count)


def singular(word: str) -> str:
    if word.lower() in _SINGULARS:
        return _SINGULARS[word.lower()]
    if re.search(r"(?:ss|us|is)$", word) or word.lower() in _IRREGULAR:
        return word
    if re.search(r"[^aeiou]ies$", word):
        return word[:-3] + "y"
    return word[:-2] if re.search(r"(?:ss|x|ch|sh)es$", word) else word.removesuffix("s")


def plural(word: str) -> str:
    if word.lower() in _IRREGULAR:
        return _IRREGULAR[word.lower()]
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if re.search(r"(?:s|x|ch|sh)$", word) else "s")


def indefinite(noun: str) -> str:
    return f"{'an' if noun[:1].lower() in ('a', 'e', 'i', 'o', 'u') else 'a'} {noun}"


@dataclass(frozen=True)
class Noun:
    """A thing as a check names it, without its article: "red cups", "bottle of sauce"."""

    text: str

    @property
    def _head(self) -> int:
        """Which word takes the plural: the last before any "of", preposition or participle."""
        parts = self.text.lower().split()
        ends = (
            index
            for index, word in enumerate(parts)
            if index
            and (
                word in PREPOSITIONS | {"of", "that", "which"}
                or (
                    word.endswith("ing")
                    and parts[index + 1 : index + 2] in (["a"], ["an"], ["the"])
                )
            )
        )
        return next(ends, len(parts)) - 1

    def _with_head(self, word: str) -> str:
        parts = self.text.split()
        parts[self._head] = word
        return " ".join(parts)

    @property
    def head(self) -> str:
        return singular(self.text.split()[self._head]).lower()

    @property
    def is_plural(self) -> bool:
        return self.one != self.text

    @property
    def one(self) -> str:
        return self._with_head(singular(self.text.split()[self._head]))

    @property
    def many(self) -> str:
        return (
            self.text if self.is_plural else self._with_head(plural(self.text.split()[self._head]))
        )

    @property
    def key(self) -> str:
        """The same for "Ducks" and "duck"."""
        return self.one.lower()

    @property
    def is_plain(self) -> bool:
        """Whether it only names a thing. A detector would find any cup for "cup on the table"."""
        parts = self.text.lower().split()
        return len(parts) <= 5 and not set(parts) & (PREPOSITIONS | {"a", "an", "the", "and", "or"})

    def counted(self, count: int) -> str:
        return self.one if count == 1 else self.many
