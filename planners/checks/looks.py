"""How things should look: the looks in a name, and those that the checks give a thing."""

from collections.abc import Sequence

from ...common.vocabulary import COLOURS, SHADES
from ..english.grammar import MATERIALS, PATTERNS, head
from ..english.grammar import noun as noun_named
from ..english.lexicon import GARMENTS, PARTS, STUFF
from ..english.setting import scenery
from .check import Check
from .nouns import Noun, indefinite

_LOOKS = COLOURS | MATERIALS | PATTERNS


def split_looks(name: str) -> tuple[str, str]:
    """Returns the colours, materials and patterns that open a name, and the rest of it."""
    *leading, _ = words = name.split()
    opening = next((i for i, w in enumerate(leading) if w not in _LOOKS | SHADES), len(leading))
    # A shade is a look only before a colour, and not in "light bulb".
    end = max((i + 1 for i in range(opening) if words[i] in _LOOKS), default=0)
    return " ".join(words[:end]), " ".join(words[end:])


def wanted_attributes(subject: Noun, checks: Sequence[Check]) -> list[str]:
    """Returns the attributes, such as colour and material, that the checks want of the subject."""
    return [
        check.claim.value.removeprefix("made of ")
        for check in checks
        if check.claim.kind == "attribute"
        and check.claim.subject
        and check.claim.subject.key == subject.key
    ]


def with_wanted_looks(subject: Noun, checks: Sequence[Check]) -> Noun:
    """Returns the subject with up to two attributes that the checks want of it.

    They are spelt out because an editor may not copy them from the things that it sees.
    """
    return subject.unqualified.with_looks(wanted_attributes(subject, checks)[:2])


def described(name: str, checks: Sequence[Check]) -> str:
    """Returns the thing with that name or key, with its looks and those of its parts and clothes."""
    nouns = list(dict.fromkeys(noun for check in checks for noun in check.claim.nouns))
    owners = [noun.owner for noun in nouns if noun.owner]
    subject = next((noun for noun in (*nouns, *owners) if noun.key == name), None)
    if not subject:
        return _one_of(noun_named(name))
    banned = {check.claim.subject for check in checks if check.claim.kind == "absent"}
    parts = (n for n in nouns if n.owner and n.owner.key == subject.key and n not in banned)
    whole, *belongings = (_one_of(with_wanted_looks(noun, checks)) for noun in (subject, *parts))
    return f"{whole} with {', '.join(belongings)}" if belongings else whole


def _one_of(noun: Noun) -> str:
    """Returns "a duck" for ducks, but "green eyes" and "black hair"."""
    kind = head(noun.text)
    is_uncounted = kind in STUFF or kind in ("hair", "skin", "fur")
    is_a_pair = noun.is_plural and kind in PARTS | GARMENTS
    return noun.text if is_uncounted or is_a_pair else indefinite(noun.one)


def in_setting(description: str, prompt: str, erased: str) -> str:
    """Returns the description with the prompt's place and medium, and nothing of what is erased."""
    return ", ".join([description, *scenery(prompt, erased)])
