"""Decides whether a mention surely names something that must be in the picture, and how many."""

from collections.abc import Iterable

from ...common.vocabulary import word_set
from ..checks.scene import Number
from . import grammar
from .grammar import ACTIONS, NOUNS_IN_ING, POSES, RELATIONS
from .lexicon import BANNABLE, PARTS, PEOPLE, STUFF, THINGS
from .mentions import Mention

MAX_NAME_CHARS = 100
# What follows one of these is compared with, waited for or only possible.
_HYPOTHETICAL_LINKS = word_set("like as than for or")
# "The shape of a cat" needs no cat.
_LIKENESSES = word_set("shape shadow form size")
# These go with an action as often as with a thing: "taking a nap".
_LIGHT_VERBS = word_set("""has have having take takes taking do does doing making get gets getting give gives
    giving enjoying creating adding conveying evoking suggesting""")
_PICTURE_NOUNS = word_set(
    "photo photograph picture image portrait shot view close-up painting illustration drawing poster"
)


def number_of(mention: Mention, name: str) -> tuple[Number, int | None]:
    """Returns the `number` and `count` of a mention, such as ("at least", 3) or ("a", None)."""
    noun = grammar.noun(name)
    is_many = noun.is_plural or noun.one == noun.many
    if mention.count and not mention.determiner.startswith("a") and (is_many or mention.count == 1):
        bounds: dict[str, Number] = {"least": "at least", "most": "at most", "than": "some"}
        number = bounds.get("".join(mention.link[-1:]), "exactly")
        return number, None if number == "some" else mention.count
    if mention.determiner == "several" and noun.is_plural:
        return "at least", 2
    is_one = mention.determiner in ("a", "an", "another")
    return "some" if not is_one and (is_many or mention.head in STUFF) else "a", None


def is_numbered_name(mention: Mention, after: Mention) -> bool:
    """Returns whether the number after the mention is part of a name, as in "Apollo 11".

    In "Two cats 3 dogs" it is not, since "cats" has no capital.
    """
    is_name = bool(mention.words) and mention.words[-1].istitle() and not mention.count
    return is_name and after.count is not None and not after.link


def _may_be_absent(before: Mention, mention: Mention, after: Mention) -> bool:
    """Returns whether a correct picture could lack the thing, although the prompt names it."""
    is_thought_of = mention.link[-1:] == ["of"] and (
        before.head in _LIKENESSES or mention.link[0] in ("dreaming", "thinking")
    )
    is_compared = not _HYPOTHETICAL_LINKS.isdisjoint(mention.link[-1:]) and mention.count is None
    is_name = is_numbered_name(mention, after) and not mention.determiner
    return is_thought_of or is_compared or is_name or after.link == ["or"]


def _is_depicted(before: Mention, mention: Mention, after: Mention) -> bool:
    """Returns whether the words around a bare noun show that it is a subject of the picture.

    A bare word after "a photo of", or before "in a" or "sitting", is no artist or tag.
    """
    is_placed = " ".join(after.link) in RELATIONS and after.determiner in ("a", "an")
    is_acting = not (POSES | ACTIONS).isdisjoint(after.link[:1])
    is_first = not (before.words or before.quotation)
    is_pictured = before.head in _PICTURE_NOUNS and mention.link == ["of"]
    return is_pictured or (is_first and (is_placed or is_acting))


def is_thing(before: Mention, mention: Mention, after: Mention, is_late: bool) -> bool:
    """Returns whether the mention names a thing that the picture must show.

    A word that we don't know must have an article or a number, and not be a name. One that
    `is_late` in a long prompt is as often "a counterpoint" as a thing, and must have more.
    """
    if (
        _may_be_absent(before, mention, after)
        or len(mention.text) > MAX_NAME_CHARS
        or mention.is_run_on
    ):
        return False
    if mention.head.endswith("ing") and mention.head not in NOUNS_IN_ING:
        return False
    if mention.head in THINGS or mention.head in PARTS:
        return mention.determiner not in ("other", "each", "any")
    if mention.head.endswith("ly") or mention.head in ("nature", "text", "letter"):
        return False
    if not (_LIGHT_VERBS.isdisjoint(mention.link[-1:]) or mention.count):
        return False
    looks, name = mention.looks_and_name()
    is_introduced = mention.determiner in ("a", "an", "another", "some", "several")
    is_counted = number_of(mention, name)[1] is not None
    is_introduced = is_introduced and (bool(looks) or not is_late)
    is_name = name.split()[-1].istitle() and not mention.text.isupper()
    is_shown = _is_depicted(before, mention, after) or (
        bool(looks) and not (mention.link or is_late)
    )
    return not mention.is_style and (is_introduced or is_counted or (is_shown and not is_name))


def can_be_banned(name: str, wanted: Iterable[str]) -> bool:
    """Returns whether a ban on `name` can be checked in a picture of the wanted things.

    A negative prompt's "people" are other people, and its "hands" are bad ones.
    """
    mention = Mention([], words=name.split())
    if mention.head in ("person", "human"):
        return PEOPLE.isdisjoint(map(grammar.head, wanted))
    return mention.head in BANNABLE or not (mention.head in PARTS or mention.is_style)
