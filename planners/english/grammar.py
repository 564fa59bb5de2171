"""As much English as checks need: numbers, plurals, and the words for looks and places."""

import re

from ...common.mllm import NUMBER_WORDS
from ...common.vocabulary import PREPOSITIONS, word_set
from ..checks.nouns import Noun

MATERIALS = word_set("glass metal plastic stone leather ceramic marble steel brick")
PATTERNS = word_set(
    "wooden metallic spotted striped checkered chequered sparkling transparent plaid"
)
NOUNS_IN_ING = word_set("""building painting drawing ceiling clothing ring king wing string swing spring
    earring dumpling duckling pudding railing awning lighting morning evening icing stocking sibling
    lightning wedding dining viking thing""")
POSES = word_set("sitting standing lying resting placed parked sits sit stands stand lies rests")
ACTIONS = word_set("""riding chasing playing jumping eating drinking reading pulling pushing driving
    hugging feeding flying leaning holding carrying""")

# Maps each spelling of a relation to the one that we write, which is the first in its row.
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

_IRREGULAR_PLURALS = dict(
    pair.split(":")
    for pair in """person:people man:men woman:women child:children mouse:mice goose:geese foot:feet
    tooth:teeth knife:knives leaf:leaves wolf:wolves shelf:shelves loaf:loaves calf:calves
    scarf:scarves elf:elves cactus:cacti ox:oxen tomato:tomatoes potato:potatoes hero:heroes
    bus:buses glass:glasses octopus:octopuses lens:lenses cookie:cookies pie:pies tie:ties movie:movies
    brownie:brownies hoodie:hoodies beanie:beanies zombie:zombies policeman:policemen
    snowman:snowmen fireman:firemen fisherman:fishermen sheep:sheep fish:fish deer:deer
    goldfish:goldfish jellyfish:jellyfish moose:moose dice:dice aircraft:aircraft kiwi:kiwis ski:skis taxi:taxis
    bikini:bikinis zucchini:zucchinis yeti:yetis corgi:corgis emoji:emojis alibi:alibis
    martini:martinis khaki:khakis emu:emus menu:menus guru:gurus tutu:tutus gnu:gnus cattle:cattle
    canvas:canvases atlas:atlases gas:gases axe:axes moustache:moustaches mustache:mustaches
    quiche:quiches volcano:volcanoes mango:mangoes mosquito:mosquitoes domino:dominoes
    half:halves hoof:hooves thief:thieves dwarf:dwarves wife:wives bookshelf:bookshelves
    werewolf:werewolves smoothie:smoothies collie:collies koi:koi samurai:samurai bison:bison
    salmon:salmon starfish:starfish reindeer:reindeer shoe:shoes lotus:lotuses walrus:walruses
    businessman:businessmen gentleman:gentlemen spacecraft:spacecraft""".split()
)
_IRREGULAR_SINGULARS = {many: one for one, many in _IRREGULAR_PLURALS.items()}


def number(word: str) -> int | None:
    """Returns the value of a number word or of up to three digits, or else None."""
    if word.isascii() and word.isdigit() and len(word) <= 3:
        return int(word)
    return NUMBER_WORDS.index(word.lower()) if word.lower() in NUMBER_WORDS else None


def singular(word: str) -> str:
    if word.lower() in _IRREGULAR_SINGULARS:
        return _IRREGULAR_SINGULARS[word.lower()]
    if re.search(r"(?:ss|us|is)$", word) or word.lower() in _IRREGULAR_PLURALS:
        return word
    if re.search(r"[^aeiou]ies$", word):
        return word[:-3] + "y"
    return word[:-2] if re.search(r"(?:ss|x|ch|sh)es$", word) else word.removesuffix("s")


def plural(word: str) -> str:
    if word.lower() in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[word.lower()]
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if re.search(r"(?:s|x|ch|sh)$", word) else "s")


def _head_index(parts: list[str]) -> int:
    """Returns the index of the head word, which takes the plural.

    It is the last word before any "of", preposition or participle.
    """
    for index, word in enumerate(part.lower() for part in parts[1:]):
        following = parts[index + 2 : index + 3]
        is_participle = word.endswith("ing") and word not in NOUNS_IN_ING
        is_verb = is_participle and following in ([], ["a"], ["an"], ["the"])
        if word in PREPOSITIONS | {"of", "that", "which"} or is_verb:
            return index
        if is_participle and singular(parts[index]) != parts[index]:
            return index
    return len(parts) - 1


def head(text: str) -> str:
    """Returns the phrase's head word, in the singular: "cup" for "red cups of tea"."""
    parts = text.split()
    return singular(parts[_head_index(parts)]).lower()


def noun(text: str) -> Noun:
    """Returns the Noun for a phrase that has no article."""
    parts = text.split()
    index = _head_index(parts)
    is_plural = singular(parts[index]) != parts[index]
    head_forms = (singular(parts[index]), parts[index] if is_plural else plural(parts[index]))
    one, many = (" ".join([*parts[:index], word, *parts[index + 1 :]]) for word in head_forms)
    function_words = PREPOSITIONS | {"a", "an", "the", "and", "or"}
    is_plain = len(parts) <= 5 and function_words.isdisjoint(text.lower().split())
    return Noun(text, one, many, is_plural, is_plain)
