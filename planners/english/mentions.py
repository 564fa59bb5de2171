"""Finds the noun phrases in an English clause, from its function words and a small lexicon."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ...common.markup import QUOTATION
from ...common.vocabulary import COLOURS, PREPOSITIONS, SHADES, word_set
from . import grammar
from .grammar import MATERIALS, NOUNS_IN_ING, PATTERNS
from .lexicon import GARMENTS, PARTS, PEOPLE, PLACES, STYLE_ADJECTIVES, STYLE_NOUNS, THINGS

Aspect = Literal["colour", "material", "other"]
_TOKEN = re.compile(rf"{QUOTATION.pattern}|[^\W_]+(?:['’-][^\W_]+)*")
_DETERMINERS = word_set("""a an the another no any some several many his her its their my your this these
    those each other it's it’s""")
_FUNCTION_WORDS = PREPOSITIONS | word_set("""of and or but while that which who whose where when is are
    was were be been being has have had wears wear holds hold sits sit stands stand lies lie rests
    rest says say reads read there it he she they we you i him them not nor then also so than up down
    out off away made shows show features feature include includes keep make change replace add
    remove create generate use maintain preserve turn should must can will all both only just let put
    more few always before after least most exactly together taken seen shown worn held lit draw
    take takes do does get gets give gives rather neither except she's he's they're that's""")
# Things that are named by a colour or a material, and need not have it.
_COMPOUNDS = re.compile(
    r"orange (?:tree|juice|peel|slice|grove|blossom)|black hole|blue (?:whale|jay|cheese)|red (?:panda|fox|wine)"
    r"|green (?:tea|bean|onion)|white (?:wine|shark)|golden (?:retriever|hour|gate)|stone age|full moon"
    r"|heavy metal|black widow"
)
_SCENERY = word_set("nature scenery landscape sun cloud")
_NOUNS = THINGS | PARTS | PLACES | _SCENERY
_LIGHTS = re.compile(r"(?:traffic|street|stop|fairy|christmas) lights?$")
_ADJECTIVE_ENDINGS = tuple("ed ful ous ic ive less ish ward ial ual ional cent ffy".split())
_CONTAINERS = word_set(
    "cup glass bottle bowl plate slice piece bag box jar mug bouquet basket loaf can pot"
)


@dataclass
class Mention:
    """A noun phrase or a quotation in a clause, with the words that lead up to it."""

    # The words between the last mention and this one.
    link: list[str]
    determiner: str = ""
    count: int | None = None
    words: list[str] = field(default_factory=list)
    # The text inside quotation marks. A mention has either this or `words`.
    quotation: str = ""
    # A word that we don't know follows it, which may be the rest of its name.
    may_go_on: bool = False

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def head(self) -> str:
        return grammar.head(self.text) if self.words else ""

    @property
    def is_style(self) -> bool:
        """Returns whether the phrase says how the picture looks, and names nothing in it."""
        if self.head in THINGS or _LIGHTS.search(self.text.lower()):
            return False
        last = self.words[-1].lower()
        is_adjective = _is_modifier(last) or (last.endswith(_ADJECTIVE_ENDINGS) and len(last) > 4)
        is_style_noun = not STYLE_NOUNS.isdisjoint([self.head, last, last.rpartition("-")[2]])
        return (is_adjective and last not in ("orange", "glass")) or is_style_noun

    def looks_and_name(self) -> tuple[list[tuple[Aspect, str]], str]:
        """Returns the phrase's looks, as (aspect, value) pairs, and the name of the thing."""
        lower = [word.lower() for word in self.words]
        looks: list[tuple[Aspect, str]] = []
        start = 0
        head_index = (lower.index("of") if "of" in lower else len(lower)) - 1
        for index, word in enumerate(lower[:head_index]):
            if _COMPOUNDS.match(" ".join(lower[index : index + 2])):
                return looks, " ".join(self.words[index:])
            if self.words[index].istitle() and self.words[index + 1].istitle():  # The White House.
                continue
            if word in COLOURS:
                is_shaded = index > 0 and lower[index - 1] in SHADES
                looks.append(("colour", f"{lower[index - 1]} {word}" if is_shaded else word))
            elif word in MATERIALS | PATTERNS:
                looks.append(("material" if word in MATERIALS else "other", word))
            else:
                continue
            start = index + 1
        *rest, last = self.words[start:]
        name_words = [word for word in rest if not _is_style_word(word) and not word[0].isdigit()]
        has_of = "of" in name_words
        end = name_words.index("of") if has_of else len(name_words)
        is_short = end <= 1 or self.head not in THINGS | PARTS or has_of
        reach = 2 if has_of else 1
        kept = (
            name_words[max(0, end - reach) :] if is_short or self.determiner or self.count else []
        )
        # Further from its noun, a look may be another word's.
        return looks if end <= reach else [], " ".join([*kept, last])

    @property
    def is_run_on(self) -> bool:
        """Whether it is several tags with no comma between them, as "sky clouds" is."""
        *leading, _ = (grammar.singular(word.lower()) for word in self.words)
        if "of" in leading or self.head in PEOPLE or _COMPOUNDS.search(self.text.lower()):
            return False
        nouns = [word for word in leading if word in _NOUNS and not _is_modifier(word)]
        if self.head in PARTS and not GARMENTS.isdisjoint(nouns):
            return True
        return len(nouns) > 1 or (
            bool(nouns) and not (self.determiner or self.count) and leading[-1] in PLACES | _SCENERY
        )


def _is_style_word(word: str) -> bool:
    last = word.lower().rpartition("-")[2]
    return word.lower() in STYLE_ADJECTIVES or last in STYLE_ADJECTIVES | STYLE_NOUNS


def _is_modifier(word: str) -> bool:
    """Returns whether the word, or its part after a hyphen, is an adjective that we know."""
    vocabularies = COLOURS, SHADES, MATERIALS, PATTERNS, STYLE_ADJECTIVES
    return any(
        word.rpartition("-")[2] in vocabulary or word in vocabulary for vocabulary in vocabularies
    )


def _continues(mention: Mention, word: str, following: str) -> bool:
    """Returns whether the word continues the phrase, and is not the verb or link after it."""
    last = mention.words[-1].lower() if mention.words else ""
    if word == "and":
        return last in COLOURS and following in COLOURS
    if word == "of":
        is_content = following.isalpha() and following not in _FUNCTION_WORDS | _DETERMINERS
        is_container = grammar.singular(last) in _CONTAINERS
        return is_container and is_content and grammar.number(following) is None
    if word in _FUNCTION_WORDS or word in _DETERMINERS or grammar.number(word) is not None:
        return False
    is_known = grammar.singular(word) in THINGS or word in NOUNS_IN_ING or word in PATTERNS
    is_verbal = word.endswith(("ly", "ing")) or (word.endswith("ed") and len(word) > 4)
    if not last or last == "of":
        return bool(last or mention.determiner or mention.count) or is_known or not is_verbal
    is_surname = len(mention.words) > 1 and mention.words[-1].istitle()
    if _is_modifier(last) and last not in ("orange", "light") and not (is_surname and is_verbal):
        return True
    # After a thing that we know, a word that we don't is more often a verb than the rest of a name.
    is_other_known_word = grammar.singular(word) in STYLE_NOUNS | PARTS or word in COLOURS
    if grammar.singular(last) in THINGS | PARTS and not (is_known or is_other_known_word):
        is_verb = is_verbal or word.endswith("s") or grammar.singular(last) != last
        return following in ("", "and", "with", "of") and not is_verb
    is_one = mention.determiner in ("a", "an", "another") or mention.count == 1
    is_verb = grammar.singular(word) != word and (is_one or following in _DETERMINERS)
    # A plural ends a phrase, but "a sports car" has none.
    has_ended = grammar.singular(last) != last and not (is_one or last.endswith(("'s", "’s")))
    return not (is_verb or has_ended or (is_verbal and not is_known))


def mentions(clause: str) -> Iterator[Mention]:
    """Yields the clause's noun phrases and quotations, in order."""
    tokens = [match[0] for match in _TOKEN.finditer(clause)]
    current = Mention([])
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        word, is_quotation = token.lower(), bool(QUOTATION.fullmatch(token))
        if not is_quotation and _continues(current, word, following.lower()):
            current.words.append(token)
            continue
        if current.words:
            is_unknown = word.isalpha() and word not in _FUNCTION_WORDS | _DETERMINERS | _NOUNS
            is_verb = word.endswith(("s", "ing", "ed", "ly")) or grammar.number(word) is not None
            current.may_go_on = is_unknown and not is_verb and current.determiner in ("a", "an")
            yield current
            current = Mention([])
        if is_quotation:
            if text := token[1:-1].strip():
                yield Mention(current.link, quotation=text)
            current = Mention([])
        elif word in _DETERMINERS:
            current.determiner = word
        elif grammar.number(word) is not None:
            current.count = grammar.number(word)
        else:
            current = Mention([*current.link, *filter(None, [current.determiner]), word])
    if current.words:
        yield current
