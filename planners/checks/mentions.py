"""Finds the things that an English clause mentions, by its small words alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...common.markup import QUOTATION
from . import english
from .english import COLOURS, MATERIALS, PATTERNS, PREPOSITIONS, SHADES, Noun, words
from .style_words import STYLE_ADJECTIVES, STYLE_NOUNS

_TOKEN = re.compile(rf"{QUOTATION.pattern}|[^\W_]+(?:['’-][^\W_]+)*")
_DETERMINERS = words("a an the another no any some his her its their my your this these those each")
_FUNCTION_WORDS = (
    PREPOSITIONS
    | words("""of and or but while that which who whose where when is are
    was were be been being has have had wears wear holds hold sits sit stands stand lies lie rests
    rest says say reads read there it he she they we you i him them not nor then also so than up down
    out off away made shows show features feature include includes keep make change replace add
    remove create generate use maintain preserve turn should must can will all both only just let put more few always before after""")
)
_NOUNS_IN_ING = words("""building painting drawing ceiling clothing ring king wing string swing spring
    earring dumpling duckling pudding railing awning lighting morning evening icing stocking sibling
    lightning wedding dining viking thing""")
_NOUNS_IN_LY = words("butterfly dragonfly fly lily jelly family belly firefly holly trolly")
# Things that are named by a colour or a material, and need not have it.
_COMPOUNDS = re.compile(
    r"orange (?:tree|juice|peel|slice|grove|blossom)|black hole|blue (?:whale|jay|cheese)|red (?:panda|fox|wine)"
    r"|green (?:tea|bean|onion)|white (?:wine|shark)|golden (?:retriever|hour|gate)|stone age|full moon"
)
_ADJECTIVE_ENDINGS = tuple("ed ful ous ic ive less ish ward ial ual ional cent ffy".split())
_NOUNS_LIKE_ADJECTIVES = words("""goldfish jellyfish starfish radish olive beehive locomotive detective
    mechanic picnic mosaic garlic tunic seaweed steed flowerbed crescent fabric""")
_CONTAINERS = words(
    "cup glass bottle bowl plate slice piece bag box jar mug bouquet basket loaf pair can pot"
)


@dataclass
class Mention:
    # The words between the last mention and this one.
    link: list[str]
    determiner: str = ""
    count: int | None = None
    words: list[str] = field(default_factory=list)
    # Set in place of words.
    quotation: str = ""

    @property
    def is_bare(self) -> bool:
        """With no article or number, it may as well be a verb or an adjective."""
        return not self.determiner and self.count is None

    @property
    def is_style(self) -> bool:
        telling = [
            word
            for word in self.words
            if not _is_style_adjective(word) and word.lower() not in SHADES
        ]
        if not telling or self.words[-1].lower() in (COLOURS | STYLE_NOUNS) - {"orange"}:
            return True
        last = telling[-1].lower()
        is_adjective = last.endswith(_ADJECTIVE_ENDINGS) and last not in _NOUNS_LIKE_ADJECTIVES
        heads = {Noun(" ".join(telling)).head, english.singular(last), last.rpartition("-")[2]}
        return (
            bool(heads & STYLE_NOUNS) or (is_adjective and len(last) > 4) or "style" in self.words
        )

    def split(self) -> tuple[list[str], Noun]:
        """Its attributes, and the thing itself."""
        lower = [word.lower() for word in self.words]
        end = lower.index("of") if "of" in lower else len(lower)
        attributes, start = list[str](), 0
        for index, word in enumerate(lower[: end - 1]):
            if _COMPOUNDS.match(" ".join(lower[index : index + 2])):
                return attributes, Noun(" ".join(self.words[index:]))
            if word in COLOURS and index > 1 and lower[index - 1] == "and" and attributes:
                attributes[-1] += f" and {word}"
            elif word in COLOURS:
                attributes.append(
                    f"{lower[index - 1]} {word}" if index and lower[index - 1] in SHADES else word
                )
            elif word in MATERIALS | PATTERNS:
                attributes.append(f"made of {word}" if word in MATERIALS else word)
            else:
                continue
            start = index + 1
        rest = self.words[start:]
        naming = [
            word
            for word in rest[:-1]
            if not _is_style_adjective(word) and word.lower() not in STYLE_NOUNS
        ]
        return attributes, Noun(" ".join([*naming[-4:], rest[-1]]))


def _is_style_adjective(word: str) -> bool:
    parts = word.lower().split("-")
    return (
        word.lower() in STYLE_ADJECTIVES
        or parts[-1] in STYLE_ADJECTIVES
        or (len(parts) > 1 and parts[-1] in STYLE_NOUNS)
    )


def _is_modifier(word: str) -> bool:
    return word.lower() in COLOURS | SHADES | MATERIALS | PATTERNS or _is_style_adjective(word)


def _continues(mention: Mention, word: str, following: str) -> bool:
    """Whether a word belongs to the phrase so far, or is the verb or the link after it."""
    last = mention.words[-1].lower() if mention.words else ""
    if word == "and":
        return last in COLOURS and following in COLOURS
    if word == "of":
        is_content = following.isalpha() and following not in _FUNCTION_WORDS | _DETERMINERS
        return (
            english.singular(last) in _CONTAINERS
            and is_content
            and english.number(following) is None
        )
    if word in _FUNCTION_WORDS | _DETERMINERS or english.number(word) is not None:
        return False
    is_adverb = word.endswith("ly") and word not in _NOUNS_IN_LY
    is_participle = (word.endswith("ing") and word not in _NOUNS_IN_ING) or (
        word.endswith("ed") and len(word) > 4
    )
    if not last:
        return not mention.is_bare or word in PATTERNS or not (is_adverb or is_participle)
    if last == "of":
        return True
    if last == "light" and len(mention.words) > 1 and word not in COLOURS:
        return False
    if _is_modifier(last) and (last != "orange" or not is_participle):
        return True
    is_one = mention.determiner in ("a", "an", "another") or mention.count == 1
    is_verb = english.singular(word) != word and (
        is_one or following in _DETERMINERS | {"up", "down"}
    )
    has_ended = english.singular(last) != last and not last.endswith(("'s", "’s"))
    return word in PATTERNS or not (is_adverb or is_participle or is_verb or has_ended)


def mentions(clause: str) -> Iterator[Mention]:
    tokens, current = [found[0] for found in _TOKEN.finditer(clause)], Mention([])
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        word, is_quotation = token.lower(), bool(QUOTATION.fullmatch(token))
        if not is_quotation and _continues(current, word, following.lower()):
            current.words.append(token)
            continue
        if current.words:
            yield current
            current = Mention([])
        if is_quotation:
            if text := token[1:-1].strip():
                yield Mention(current.link, quotation=text)
            current = Mention([])
        elif word in _DETERMINERS:
            current.determiner = word
        elif english.number(word) is not None:
            current.count = english.number(word)
        else:
            current = Mention([*current.link, *filter(None, [current.determiner]), word])
    if current.words:
        yield current
