"""Makes a scene's checks. Their questions are worded from their claims, and never read again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from ..english.grammar import RELATIONS as SPELLINGS
from .check import Check
from .checklist import Checklist, most_important
from .claims import RELATIONS, Claim
from .consistency import Consistency
from .entities import Entities, Family
from .nouns import PLACES, Noun, indefinite, spelt
from .scene import Attribute, Lettering, Relation, Scene, Thing

# A long negative prompt must not push the subject off the list.
_FIRST_BANS = 3
_AS_NOUNS = {"wooden": "wood", "woolen": "wool", "woollen": "wool", "metallic": "metal"}


class _Rank(IntEnum):
    """Which checks a long prompt keeps."""

    EXACT = 0  # Counts, lettering and bans, which are never filler.
    MAIN = 1
    DETAIL = 2
    MINOR = 3


@dataclass(frozen=True)
class _Candidate:
    check: Check
    rank: _Rank
    quote: str


def _looks(attributes: Sequence[Attribute]) -> list[str]:
    """A thing of two colours is "red and white", since it is not red."""
    colours = dict.fromkeys(own.value.lower() for own in attributes if own.aspect == "colour")
    materials = dict.fromkeys(own.value for own in attributes if own.aspect == "material")
    made_of = " and ".join(_AS_NOUNS.get(own, own.removeprefix("made of ")) for own in materials)
    others = dict.fromkeys(own.value for own in attributes if own.aspect == "other")
    return list(filter(None, [" and ".join(colours), made_of and f"made of {made_of}", *others]))


def _presence(family: Family, looks: Sequence[str]) -> Check:
    noun, is_some = family.noun, family.members[0].number == "some"
    check = Check.of(
        Claim("present", noun, noun.text if noun.is_plural or is_some else indefinite(noun.text))
    )
    described = noun.looking([look.removeprefix("made of ") for look in looks[:2]]).text
    if family.counts:
        wanted = f"{spelt(family.least)} {described}"
    else:
        wanted = described if noun.is_plural or is_some else indefinite(described)
    return replace(check, fix=Check.of(replace(check.claim, value=wanted)).fix)


def _is_shared_out(family: Family) -> bool:
    """Two men with a sword may have one each."""
    return bool(family.noun.owner and family.noun.owner.is_plural)


class _Composer:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.cast = scene, Entities(scene)
        self.attributes: dict[str, list[Attribute]] = defaultdict(list)
        for own in scene.attributes:
            if own.thing not in self.cast.named_by_looks:
                self.attributes[own.thing].append(own)

    def _rank(self, family: Family) -> _Rank:
        if family is self.cast.families[0]:
            return _Rank.MAIN
        return _Rank.MINOR if all(thing.minor for thing in family.members) else _Rank.DETAIL

    def _of_family(self, family: Family) -> Iterator[_Candidate]:
        (first, *others), rank = family.members, self._rank(family)
        looks = [] if others else _looks(self.attributes[first.id])
        # "Is her hair red?" asks whether she has any, too.
        if family.least and not (family.noun.owner and looks):
            yield _Candidate(_presence(family, looks), rank, first.quote)
        if (counts := family.counts) and not _is_shared_out(family):
            noun = replace(family.noun, text=family.noun.counted(counts[0] or counts[-1]))
            yield _Candidate(
                Check.of(Claim("count", noun, counts=counts)), _Rank.EXACT, first.quote
            )
        for thing in family.members if family.least else ():
            if thing.id not in self.cast.nouns:
                continue
            noun = self.cast.nouns[thing.id]
            for look in _looks(self.attributes[thing.id]):
                yield _Candidate(Check.of(Claim("attribute", noun, look)), rank, thing.quote)
            if thing.which in PLACES and not noun.which:
                placed = Check.of(Claim("position", noun, thing.which))
                yield _Candidate(placed, max(rank, _Rank.DETAIL), thing.quote)

    def _of_relation(self, own: Relation) -> _Candidate:
        subject, other = self.cast.nouns[own.thing], self.cast.nouns[own.other]
        relation = (
            own.relation if own.relation in RELATIONS else SPELLINGS.get(own.relation, own.relation)
        )
        check = Check.of(Claim("position", subject, relation, other=other))
        if relation not in RELATIONS:  # It is something that one does to the other.
            check = Check(check.question, claim=Claim("other", subject, other=other))
        ranks = (self._rank(self.cast.family_of[thing]) for thing in (own.thing, own.other))
        return _Candidate(check, max(*ranks, _Rank.DETAIL), own.quote)

    def _on_its_bearer(self, text: Lettering) -> Lettering:
        """Of two signs that say LEFT and RIGHT, neither says both."""
        bearer = self.cast.nouns.get(text.thing or "")
        texts = {own.text for own in self.scene.lettering if own.thing == text.thing}
        is_shared = bearer and bearer.is_plural and len(texts) > 1
        return text.model_copy(update={"thing": None}) if is_shared else text

    def wishes(self) -> Iterator[_Candidate]:
        """Each relation comes as soon as both of its things have."""
        nouns, waiting, met = self.cast.nouns, list(self.scene.relations), set[str]()
        lettering = list(map(self._on_its_bearer, self.scene.lettering))
        for family in self.cast.families:
            yield from self._of_family(family)
            new = {thing.id for thing in family.members if thing.id in nouns and family.least}
            met |= new
            for text in (own for own in lettering if own.thing in new):
                claim = Claim("text", nouns[str(text.thing)], " ".join(text.text.split()))
                yield _Candidate(Check.of(claim), _Rank.EXACT, text.quote)
            yield from (self._of_relation(r) for r in waiting if {r.thing, r.other} <= met)
            waiting = [own for own in waiting if not {own.thing, own.other} <= met]
        for text in (own for own in lettering if own.thing not in met):
            claim = Claim("text", None, " ".join(text.text.split()))
            yield _Candidate(Check.of(claim), _Rank.EXACT, text.quote)
        for place, ban in enumerate(self.scene.forbidden):
            is_plural = ban.one != ban.many and ban.many.lower() in ban.quote.lower()
            noun = Noun(ban.many if is_plural else ban.one, ban.one, ban.many, is_plural)
            rank = _Rank.EXACT if place < _FIRST_BANS else _Rank.DETAIL
            yield _Candidate(Check.of(Claim("absent", noun)), rank, ban.quote)
        for extra in self.scene.extras:
            yield _Candidate(Check(extra.question, claim=Claim("other")), _Rank.DETAIL, extra.quote)

    def _is_uncounted(self, thing: Thing) -> bool:
        family = self.cast.family_of.get(thing.id)
        return bool(
            family and (thing.count or 1) > 1 and (_is_shared_out(family) or not family.counts)
        )

    @property
    def unasked(self) -> list[str]:
        """The words of the entries about a thing that can't be told from its like, or counted."""
        scene, known = self.scene, self.cast.nouns.keys()
        return [
            *(thing.quote for thing in scene.things if thing.id not in self.cast.family_of),
            *(thing.quote for thing in scene.things if thing.which and thing.id not in known),
            *(thing.quote for thing in scene.things if self._is_uncounted(thing)),
            *(own.quote for own in scene.attributes if own.thing not in known),
            *(own.quote for own in scene.relations if not {own.thing, own.other} <= known),
        ]


def _needed(noun: Noun | None, presences: dict[str, int]) -> int | None:
    """The check that it is there, or else that its kind or its owner is."""
    if noun is None:
        return None
    own = presences.get(noun.key, presences.get(noun.name) if noun.which else None)
    return _needed(noun.owner, presences) if own is None else own


def _linked(wishes: Sequence[_Candidate]) -> list[Check]:
    checks: list[Check] = []
    presences: dict[str, int] = {}
    for wish in wishes:
        claim = wish.check.claim
        needs = {_needed(noun, presences) for noun in claim.nouns if claim.kind != "absent"}
        parents = tuple(sorted(need for need in needs if need is not None))
        if claim.subject and claim.kind == "present":
            presences[claim.subject.key] = len(checks)
        weight = "nice" if wish.rank == _Rank.MINOR else wish.check.weight
        checks.append(replace(wish.check, needs=parents, weight=weight))
    return checks


def compose(scene: Scene, prompt: str, left_out: Sequence[str] = ()) -> Checklist:
    composer = _Composer(scene)
    wishes = list({wish.check.question.lower(): wish for wish in composer.wishes()}.values())
    consistency = Consistency([wish.check.claim for wish in wishes])
    kept, refused = list[_Candidate](), list[str]()
    for wish in wishes:
        if consistency.admits(wish.check.claim):
            kept.append(wish)
        else:
            refused.append(wish.quote)
    checks, dropped = most_important(_linked(kept), [wish.rank for wish in kept])
    unchecked = dict.fromkeys([*dropped, *refused, *composer.unasked, *left_out, *scene.style])
    return Checklist(
        checks,
        prompt,
        left_out=tuple(unchecked) or (() if checks else (prompt,)),
        dropped=tuple(dropped),
    )
