"""An edit instruction, read once for its verb, its subject and how much of the picture it is about."""

import re
from collections.abc import Sequence
from copy import copy
from enum import IntEnum
from functools import lru_cache
from typing import Literal

from .vocabulary import COLOURS, PREPOSITIONS, SHADES, word_set

Verb = Literal["add", "remove", "replace", "move", "change"]
Words = tuple[str, ...]


class Scope(IntEnum):
    """How much of the picture an edit may change. Of several clauses, the widest counts."""

    UNKNOWN = 0
    OBJECT = 1
    # The sky, the background: too much of the frame for the rest to show what drift is.
    LARGE_PART = 2
    WHOLE = 3
    # A zoom or a crop, which must not be put back.
    FRAMING = 4


class Instruction(str):
    """The text of an edit, with what it means. Being a str, it keeps that through any STRING wire."""

    words: Words
    verb: Verb
    # What the verb acts on: ("a", "cup") in "add a cup next to the table".
    subject: Words
    # For "replace", what takes the subject's place.
    replacement: Words
    scope: Scope
    # Things only come, go or move, so any change of a thing's colour is drift.
    rearranges: bool

    @property
    def is_order(self) -> bool:
        """False for a description, such as "a blue wall"."""
        return self.verb != "change" or not _CHANGING_VERBS.isdisjoint(self.words[:1])

    @property
    def bare_subject(self) -> Words:
        return tuple(word for word in self.subject if word not in _DETERMINERS)

    @property
    def outcome(self) -> Words:
        """What the subject is to become: ("blue",) in "make it blue", or ("a", "cat")."""
        rest = self.replacement or self.words[1 + len(self.subject) :]
        return rest[1:] if rest[:1] in (("to",), ("into",), ("in",)) else rest

    @staticmethod
    def read(text: str) -> "Instruction":
        """Returns the text parsed as English, or as it is if it has been read already."""
        return text if isinstance(text, Instruction) else _parse(text)

    @staticmethod
    def of(text: str, scope: Scope, rearranges: bool = False) -> "Instruction":
        """Returns an instruction whose writer knows its scope better than its words can tell."""
        instruction = copy(Instruction.read(text))
        instruction.scope, instruction.rearranges = scope, rearranges
        return instruction


_VERBS: dict[str, Verb] = {
    **dict.fromkeys(word_set("add put place insert draw include"), "add"),
    **dict.fromkeys(word_set("remove delete erase eliminate take"), "remove"),
    **dict.fromkeys(word_set("move swap reposition shift"), "move"),
    "replace": "replace",
}
# "Take it at night" and "shift the colours" move nothing.
_REARRANGING_VERBS = frozenset(_VERBS) - {"take", "shift"}
_CHANGING_VERBS = word_set("""
    make turn change paint color colour recolor recolour tint set give let have convert transform
    apply use increase decrease raise lower boost reduce adjust enhance improve fix correct shift
    brighten darken lighten warm cool saturate desaturate sharpen soften blur dim deepen mute fade
    relight restyle render tone""")
# These end in what their subject is to become: "make the sky stormier".
_LINKING_VERBS = word_set("make turn let have")

_WHOLE = word_set("""
    it this everything all image picture photo photograph pic scene frame shot thing overall
    color colour palette tone tint hue cast saturation vibrance vibrancy contrast brightness
    exposure gamma warmth temperature balance light lighting sunlight daylight moonlight shadow
    highlight midtone mood atmosphere ambience vibe feel look style filter effect grade grading
    grain noise haze fog mist rain snow weather season time sunset sunrise dusk dawn night
    vignette sharpness blur glow sepia detail""")
_LARGE_PARTS = word_set("""
    sky skie background backdrop foreground ground floor ceiling wall grass lawn field meadow sea
    ocean water lake river sand beach desert road street forest foliage landscape scenery room
    surrounding environment mountain hill cloud horizon half side top bottom""")
# "The colour of the car" is as large as the car.
_QUALITIES = word_set("""
    color colour tone tint hue saturation contrast brightness style look shadow detail top bottom
    side half bit touch""")
_ALSO_THINGS = word_set("light shadow picture photo photograph image frame palette")
# Before "light" or "shadow", any other word names a thing: a traffic light.
_KINDS_OF_LIGHT = word_set("ambient natural overall golden morning evening harsh")
_DEGREES = SHADES | word_set(
    "more less much very bit little a an and somewhat look seem appear feel be"
)
_STATES = (
    COLOURS
    | _DEGREES
    | word_set("""
    up down warm cool cold soft clear vivid dull wet dry pop sepia monochrome grayscale greyscale
    night day overcast lush should must is needs just big large small tall short""")
)
# Adjectives and adverbs end like this, and so do flower, puppy and elephant.
_ADJECTIVE_ENDINGS = ("er", "y", "ed", "ish", "ful", "ic", "ant", "ent", "ous", "less")
_DETERMINERS = word_set("the a an some this that its his her their my whole entire")
_PHRASE_ENDS = PREPOSITIONS | word_set("so that which where")
_POLITE = word_set("please now then also just slightly gently let's lets can could you")

_QUOTED = re.compile(r'"[^"]*"|“[^”]*”|\([^()]*\)')
_PREAMBLE = re.compile(r"^\W*edit (?:the|this) (?:image|picture|photo) so\b[^:.]*:?", re.I)
# What is to stay the same is not what the instruction is about.
_SPARED = re.compile(r"\b(?:keep\w*|leav(?:e|ing)|preserv\w+|without|do not|don't)\b[^.;!\n]*")
_CLAUSE_END = re.compile(r"[.,;:!\n]|\b(?:and|then|but)\b")
_REFRAMES = re.compile(
    r"\b(?:zoom(?:ed)? (?:in|out)|close-?up|reframe|outpaint)\b|(?:^|\W\s)crop\b"
)
_MAX_PARSED_CHARACTERS = 2000
_OTHER_WORDS_FOR_REMOVE = re.compile(
    r"^\W*(?:please )?(?:get rid of|take (?:away|out|off)|do away with|wipe (?:out|away)|lose)\b",
    re.I,
)
# No more of such an order can be read, but it must not be painted as a description.
_FOREIGN_REMOVE = re.compile(
    r"去掉|去除|删除|删掉|移除|擦除|消して|削除|지워|제거|убер|удал"
    r"|\b(?:entfern|supprim|enl[eè]v|quita|elimina\b|borra|rimuov|togli|remov[ae]r?\b(?<!remove))",
    re.I,
)


def _is_state(word: str) -> bool:
    """Returns whether the word is a known adjective or adverb, or the comparative of one."""
    stems = (word[:-1], word[:-2], word[:-3]) if word.endswith("er") else ()
    return not _STATES.isdisjoint([word, *stems])


def _may_be_state(word: str) -> bool:
    """Returns whether the word could be an adjective. Ask only where the grammar expects one."""
    return _is_state(word) or word.endswith(_ADJECTIVE_ENDINGS)


def _split_phrase(words: Sequence[str], *more_ends: str) -> tuple[Words, Words]:
    """Returns the words up to the first preposition, and the rest."""
    ends = (i for i, word in enumerate(words) if i and (word in _PHRASE_ENDS or word in more_ends))
    end = next(ends, len(words))
    return tuple(words[:end]), tuple(words[end:])


def _subject(verb: str, words: Sequence[str]) -> Words:
    """Returns what the verb acts on, without what that is to become: the flower, and not its red."""
    if words[:1] in (["it"], ["them"]):
        return tuple(words[:1])
    phrase, rest = _split_phrase(words, "and")
    is_state = _may_be_state if verb in _LINKING_VERBS and not rest else _is_state
    if verb in _VERBS or not phrase or not is_state(phrase[-1]):
        return phrase
    subject = phrase[:-1]
    while subject and subject[-1] in _DEGREES and not _DETERMINERS.issuperset(subject[:-1]):
        subject = subject[:-1]
    return phrase if _DETERMINERS.issuperset(subject) else subject


def _scope_of_noun(word: str) -> Scope:
    forms = {word, word.removesuffix("s")}
    if forms & _WHOLE:
        return Scope.WHOLE
    return Scope.LARGE_PART if forms & _LARGE_PARTS else Scope.OBJECT


def _scope_of_addition(phrase: Words) -> Scope:
    """Returns a wide scope for adding light or clouds, and a narrow one for a light or a cloud."""
    head, scope = phrase[-1], _scope_of_noun(phrase[-1])
    is_one_thing = phrase[0] in ("a", "an", "one", "another") and scope == Scope.LARGE_PART
    is_named_thing = phrase[0] in _DETERMINERS and head in _ALSO_THINGS
    is_mood = head == "light" and phrase[-2:-1] in (("warm",), ("cool",), ("soft",), ("golden",))
    return Scope.OBJECT if (is_one_thing or is_named_thing) and not is_mood else scope


def _is_head(phrase: Words, index: int) -> bool:
    """Returns whether that word is what is changed. "Sky" isn't, in "the cup sky blue"."""
    before, word, following = phrase[:index], phrase[index], phrase[index + 1 : index + 2]
    modifiers = _DETERMINERS | _KINDS_OF_LIGHT
    if word in _STATES:
        is_shade = not all(other in modifiers or _is_state(other) for other in before)
    else:
        has_subject = not all(other in _DETERMINERS or _may_be_state(other) for other in before)
        is_shade = has_subject and word != "wall" and not COLOURS.isdisjoint(following)
    is_thing = word in _ALSO_THINGS and bool(before) and before[-1] not in modifiers | _STATES
    return not (is_shade or is_thing) and all(map(_may_be_state, following))


def _scope_of_change(verb: str, phrase: Words) -> Scope:
    *leading, last = phrase
    ends_in_state = _may_be_state(last) if verb in _LINKING_VERBS else _is_state(last)
    if phrase[0] in ("it", "everything") or (ends_in_state and all(map(_is_state, leading))):
        return _scope_of_noun(last) if phrase[0] in ("a", "an") else Scope.WHOLE
    scopes = (_scope_of_noun(word) for i, word in enumerate(phrase) if _is_head(phrase, i))
    return next((scope for scope in scopes if scope != Scope.OBJECT), Scope.OBJECT)


def _scope_of_object(verb: str, words: Sequence[str]) -> Scope:
    phrase, rest = _split_phrase(words, "of")
    if not phrase or phrase[0] in _PHRASE_ENDS:
        return Scope.WHOLE
    if rest[:1] == ("of",) and phrase[-1].removesuffix("s") in _QUALITIES:
        owner = _scope_of_object(verb, rest[1:])
        is_side = _scope_of_noun(phrase[-1]) == Scope.LARGE_PART
        return min(owner, Scope.LARGE_PART) if is_side else owner
    return _scope_of_change(verb, phrase) if verb in _CHANGING_VERBS else _scope_of_addition(phrase)


def _scope_of_clause(words: Sequence[str], is_first: bool) -> Scope:
    if not words:
        return Scope.UNKNOWN
    verb, *rest = words
    if verb in _REARRANGING_VERBS | _CHANGING_VERBS or verb == "write":
        return _scope_of_object(verb, rest[1:] if rest[:1] in (["up"], ["down"]) else rest)
    # With no verb, as in "warmer colours" or "the sky should be bluer", only a wide scope is sure.
    scope = _scope_of_object("make", words) if is_first else Scope.UNKNOWN
    return Scope.UNKNOWN if scope == Scope.OBJECT else scope


def _tokens(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+(?:'s)?", text.lower()) if word not in _POLITE]


def _clauses(text: str) -> list[str]:
    """Returns the clauses that ask for a change, without quoted lettering."""
    asked = _PREAMBLE.sub("", text)[:_MAX_PARSED_CHARACTERS].lower()
    return _CLAUSE_END.split(_SPARED.sub("", _QUOTED.sub("", asked)))


@lru_cache(4096)
def _parse(text: str) -> Instruction:
    instruction, text = Instruction(text), _OTHER_WORDS_FOR_REMOVE.sub("remove", text)
    clauses = _clauses(text)
    instruction.words = tuple(word.removesuffix("'s") for word in _tokens(text))
    first, *rest = instruction.words or ("",)
    instruction.verb, instruction.subject = _VERBS.get(first, "change"), _subject(first, rest)
    instruction.replacement = ()
    if first not in _VERBS and _FOREIGN_REMOVE.search(text):
        instruction.verb, instruction.subject = "remove", ()
    if first == "replace" and "with" in rest:
        instruction.replacement, _ = _split_phrase(rest[rest.index("with") + 1 :], "and")

    tokens = [[word for word in _tokens(clause) if not word.isdigit()] for clause in clauses]
    scopes = (_scope_of_clause(words, index == 0) for index, words in enumerate(tokens))
    instruction.scope = Scope.FRAMING if _REFRAMES.search(". ".join(clauses)) else max(scopes)
    verbs = {words[0] for words in tokens if words}
    instruction.rearranges = bool(verbs & _REARRANGING_VERBS) and not verbs & _CHANGING_VERBS
    return instruction
