"""How much of a picture an instruction is about: as its repair states, or as typed English says."""

import re
from enum import IntEnum


class Scope(IntEnum):
    UNKNOWN = 0
    OBJECT = 1
    # The sky, the background: too much of the frame for the rest to show what drift is.
    LARGE_PART = 2
    WHOLE = 3
    # A zoom or a crop, which must not be put back.
    FRAMING = 4


class Instruction(str):
    """Words that state their own reach. Being text, they keep it through any wire."""

    scope = Scope.UNKNOWN
    rearranges = False

    @classmethod
    def of(cls, words: str, scope: Scope, rearranges: bool = False) -> "Instruction":
        made = cls(words)
        made.scope, made.rearranges = scope, rearranges
        return made


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WHOLE = _words("""
    it this everything all image picture photo photograph pic scene frame shot thing overall
    color colour palette tone tint hue cast saturation vibrance vibrancy contrast brightness
    exposure gamma warmth temperature balance light lighting sunlight daylight moonlight shadow
    highlight midtone mood atmosphere ambience vibe feel look style filter effect grade grading
    grain noise haze fog mist rain snow weather season time sunset sunrise dusk dawn night
    vignette sharpness blur glow sepia detail""")
_LARGE_PARTS = _words("""
    sky skie background backdrop foreground ground floor ceiling wall grass lawn field meadow sea
    ocean water lake river sand beach desert road street forest foliage landscape scenery room
    surrounding environment mountain hill cloud horizon half side top bottom""")
_QUALITIES = _words(
    "color colour tone tint hue saturation contrast brightness style look shadow detail top bottom side half"
)
_ALSO_THINGS = _words("light shadow picture photo photograph image frame palette")
_REARRANGES = _words("add put place insert draw include remove delete erase move swap replace")
_ADDS = _REARRANGES | {"write"}
# Before "light" or "shadow", any other word names a thing: a traffic light.
_KINDS_OF_LIGHT = _words("ambient natural overall golden morning evening harsh")
_CHANGES = _words("""
    make turn change paint color colour recolor recolour tint set give let have convert transform
    apply use increase decrease raise lower boost reduce adjust enhance improve fix correct shift
    brighten darken lighten warm cool saturate desaturate sharpen soften blur dim deepen mute fade
    relight restyle render tone""")
_COLOURS = _words("red orange yellow green blue purple pink brown black white grey gray gold teal")
_DETERMINERS = _words("the a an some this that its his her their my whole entire")
_STATES = _COLOURS | _words("""
    more less much very bit little look seem appear feel be a an and up down warm cool cold dark
    light bright pale deep soft clear vivid dull wet dry pop sepia monochrome grayscale greyscale
    night day overcast lush should must is needs somewhat just""")
# The endings of adjectives and adverbs, as in "make the sky stormier".
_STATE_ENDINGS = ("er", "y", "ed", "ish", "ful", "ic", "ant", "ent", "ous", "less")
_PREPOSITIONS = _words("""
    in into on onto to with at by from for behind beside near next under over above below between
    around across like as so that which of""")
_POLITE = _words("please now then also just slightly gently let's lets can could you")

_QUOTED = re.compile(r'"[^"]*"|“[^”]*”|\([^()]*\)')
_PREAMBLE = re.compile(r"^\W*edit (?:the|this) (?:image|picture|photo) so\b[^:.]*:?", re.I)
# What is to stay the same is not what the instruction is about.
_SPARED = re.compile(r"\b(?:keep\w*|leav(?:e|ing)|preserv\w+|without|do not|don't)\b[^.;!\n]*")
_CLAUSES = re.compile(r"[.,;:!\n]|\b(?:and|then|but)\b")
_REFRAMES = re.compile(
    r"\b(?:zoom(?:ed)? (?:in|out)|close-?up|reframe|outpaint)\b|(?:^|\W\s)crop\b"
)


def _breadth(word: str) -> Scope:
    forms = {word, word.removesuffix("s")}
    if forms & _WHOLE:
        return Scope.WHOLE
    return Scope.LARGE_PART if forms & _LARGE_PARTS else Scope.OBJECT


def _is_state(word: str) -> bool:
    return word in _STATES or word.endswith(_STATE_ENDINGS)


def _of_addition(phrase: list[str]) -> Scope:
    """Adding light or clouds reaches far, and adding a light or a cloud does not."""
    head, breadth = phrase[-1], _breadth(phrase[-1])
    is_one_thing = phrase[0] in ("a", "an", "one", "another") and breadth == Scope.LARGE_PART
    is_named_thing = phrase[0] in _DETERMINERS and head in _ALSO_THINGS
    is_mood = (
        head == "light" and len(phrase) > 1 and phrase[-2] in ("warm", "cool", "soft", "golden")
    )
    return Scope.OBJECT if (is_one_thing or is_named_thing) and not is_mood else breadth


def _of_phrase(words: list[str], is_changed: bool) -> Scope:
    """`words` follow the verb. What is changed may be followed by what it is to become."""
    end = next((i for i, word in enumerate(words) if i and word in _PREPOSITIONS), len(words))
    phrase, rest = words[:end], words[end:]
    if not phrase or phrase[0] in _PREPOSITIONS:
        return Scope.WHOLE
    if rest[:1] == ["of"] and phrase[-1].removesuffix("s") in _QUALITIES | {"bit", "touch"}:
        owner = _of_phrase(rest[1:], is_changed)
        is_side = _breadth(phrase[-1]) == Scope.LARGE_PART
        return min(owner, Scope.LARGE_PART) if is_side else owner
    if not is_changed:
        return _of_addition(phrase)
    if phrase[0] in ("it", "everything") or all(map(_is_state, phrase)):
        return Scope.WHOLE if phrase[0] not in ("a", "an") else _breadth(phrase[-1])
    for index, word in enumerate(phrase):
        following = phrase[index + 1 : index + 2]
        # In "make the cup light blue" the subject has gone by, and in "wall clock" it is to come.
        nouns = [w for w in phrase[:index] if w not in _DETERMINERS and not _is_state(w)]
        is_shade = bool(nouns) and (
            word in _STATES or (word != "wall" and bool(_COLOURS & {*following}))
        )
        before = phrase[index - 1] if index else "the"
        is_thing = word in _ALSO_THINGS and before not in _DETERMINERS | _STATES | _KINDS_OF_LIGHT
        if (
            not (is_shade or is_thing)
            and all(map(_is_state, following))
            and _breadth(word) != Scope.OBJECT
        ):
            return _breadth(word)
    return Scope.OBJECT


def _words_of(clause: str) -> list[str]:
    return [word for word in re.findall(r"[a-z']+", clause) if word not in _POLITE]


def _of_clause(clause: str, is_first: bool) -> Scope:
    if not (words := _words_of(clause)):
        return Scope.UNKNOWN
    verb, *rest = words
    if verb in _ADDS | _CHANGES:
        rest = rest[1:] if rest[:1] in (["up"], ["down"]) else rest
        return _of_phrase(rest, is_changed=verb in _CHANGES)
    # With no verb, as in "warmer colours" or "the sky should be bluer", only breadth is sure.
    found = _of_phrase(words, is_changed=True) if is_first else Scope.UNKNOWN
    return Scope.UNKNOWN if found == Scope.OBJECT else found


def _clauses(instruction: str) -> list[str]:
    return _CLAUSES.split(_SPARED.sub("", _QUOTED.sub("", instruction[:2000].lower())))


def scope_of(instruction: str) -> Scope:
    if isinstance(instruction, Instruction):
        return instruction.scope
    clauses = _clauses(_PREAMBLE.sub("", instruction))
    if _REFRAMES.search(". ".join(clauses)):
        return Scope.FRAMING
    return max(_of_clause(text, index == 0) for index, text in enumerate(clauses))


def rearranges(instruction: str) -> bool:
    """Whether things only come, go or move, so that any change of a thing's colour is drift."""
    if isinstance(instruction, Instruction):
        return instruction.rearranges
    verbs = [words[0] for clause in _clauses(instruction) if (words := _words_of(clause))]
    return bool(_REARRANGES.intersection(verbs)) and not _CHANGES.intersection(verbs)
