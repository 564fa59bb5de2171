"""Makes a scene's checks. Their questions are worded from their claims, and never parsed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from ..english.grammar import RELATIONS as RELATION_BY_SPELLING
from .check import Check
from .checklist import Checklist, most_important
from .claims import RELATIONS, Claim
from .consistency import Consistency
from .entities import Entities, Group
from .nouns import PLACES, Noun, indefinite, number_word
from .scene import Attribute, Lettering, Relation, Scene, Thing

# A long negative prompt must not push the subject off the list.
_MAX_TOP_RANKED_BANS = 3
# A picture with these shows a thing twice, or in two halves, so that its count means nothing.
_LIKENESSES = re.compile(
    r"\b(?:mirror|reflect(?:ion of|ed in)|self-portrait|seamless|tile?able|tiling|repeating pattern"
    r"|(?:its|his|her|their) (?:own )?(?:reflection|portrait|picture|photo|painting|statue|likeness))",
    re.I,
)
# Demands for which a scene has no place but a question of its own.
_SWEEPING = re.compile(
    r"\b(?:nothing else|no other \w+|(?:one|two|each|half) of (?:them|which)[^,.;]*)", re.I
)
_MATERIAL_NOUNS = {"wooden": "wood", "woolen": "wool", "woollen": "wool", "metallic": "metal"}


class _Rank(IntEnum):
    """A check's priority when a prompt has too many. The lowest ranks are chosen first."""

    EXACT = 0  # Counts, lettering and bans, which are never filler.
    MAIN = 1
    DETAIL = 2
    LOOK = 3  # Whether things are there matters more than how they look.
    MINOR = 4


@dataclass(frozen=True)
class _Candidate:
    """A check that may go on the list, with its rank and the prompt's words that it came from."""

    check: Check
    rank: _Rank
    quote: str


def _looks_to_check(attributes: Sequence[Attribute]) -> list[str]:
    """Returns the looks to check on one thing: its colours, its materials, then any others.

    Colours are joined, because a thing that is "red and white" is not red.
    """
    colours = dict.fromkeys(attr.value.lower() for attr in attributes if attr.aspect == "colour")
    materials = dict.fromkeys(attr.value for attr in attributes if attr.aspect == "material")
    made_of = " and ".join(
        _MATERIAL_NOUNS.get(name, name.removeprefix("made of ")) for name in materials
    )
    others = dict.fromkeys(attr.value for attr in attributes if attr.aspect == "other")
    return list(filter(None, [" and ".join(colours), made_of and f"made of {made_of}", *others]))


def _presence_check(group: Group, looks: Sequence[str]) -> Check:
    """Returns the check that the group is there. Its fix also gives the count and the looks."""
    noun, is_some = group.noun, group.members[0].number == "some"
    check = Check.of(
        Claim("present", noun, noun.text if noun.is_plural or is_some else indefinite(noun.text))
    )
    described = noun.with_looks([look.removeprefix("made of ") for look in looks[:2]]).text
    if group.counts:
        phrase = f"{number_word(group.min_count)} {described}"
    else:
        phrase = described if noun.is_plural or is_some else indefinite(described)
    return replace(check, fix=Check.of(replace(check.claim, value=phrase)).fix)


def _has_several_owners(group: Group) -> bool:
    """Returns whether the group has several owners: two men with a sword may have one each."""
    return bool(group.noun.owner and group.noun.owner.is_plural)


class _Composer:
    """Turns the entries of a scene into candidate checks."""

    def __init__(self, scene: Scene, can_count: bool) -> None:
        self.scene, self.can_count = scene, can_count
        self.entities = Entities(scene)
        self.attributes: dict[str, list[Attribute]] = defaultdict(list)
        for attribute in scene.attributes:
            if attribute.thing not in self.entities.named_by_looks:
                self.attributes[attribute.thing].append(attribute)

    def _rank(self, group: Group) -> _Rank:
        if group is self.entities.groups[0]:
            return _Rank.MAIN
        return _Rank.MINOR if all(thing.minor for thing in group.members) else _Rank.DETAIL

    def _group_candidates(self, group: Group) -> Iterator[_Candidate]:
        """Yields the checks on a group's presence and count, and its members' looks and places."""
        first, *others = group.members
        rank = self._rank(group)
        looks = [] if others else _looks_to_check(self.attributes[first.id])
        # "Is her hair red?" asks whether she has any, too.
        if group.min_count and not (group.noun.owner and looks):
            yield _Candidate(_presence_check(group, looks), rank, first.quote)
        if (counts := group.counts) and self.can_count and not _has_several_owners(group):
            noun = replace(group.noun, text=group.noun.form_for_count(counts[0] or counts[-1]))
            yield _Candidate(
                Check.of(Claim("count", noun, counts=counts)), _Rank.EXACT, first.quote
            )
        for thing in group.members if group.min_count else ():
            if thing.id not in self.entities.nouns:
                continue
            noun = self.entities.nouns[thing.id]
            for look in _looks_to_check(self.attributes[thing.id]):
                yield _Candidate(
                    Check.of(Claim("attribute", noun, look)), max(rank, _Rank.LOOK), thing.quote
                )
            if thing.which in PLACES and not noun.which:
                placed = Check.of(Claim("position", noun, thing.which))
                yield _Candidate(placed, max(rank, _Rank.LOOK), thing.quote)

    def _relation_candidate(self, entry: Relation) -> _Candidate:
        subject, other = self.entities.nouns[entry.thing], self.entities.nouns[entry.other]
        relation = entry.relation
        if relation not in RELATIONS:
            relation = RELATION_BY_SPELLING.get(relation, relation)
        check = Check.of(Claim("position", subject, relation, other=other))
        if relation not in RELATIONS:  # It is an action, such as "riding".
            check = Check(check.question, claim=Claim("other", subject, other=other))
        ranks = (self._rank(self.entities.group_of[thing]) for thing in (entry.thing, entry.other))
        return _Candidate(check, max(*ranks, _Rank.LOOK), entry.quote)

    def _without_shared_bearer(self, lettering: Lettering) -> Lettering:
        """Returns the lettering, without its bearer if that is several things with several texts.

        Of two signs that say LEFT and RIGHT, neither says both.
        """
        bearer = self.entities.nouns.get(lettering.thing or "")
        texts = {entry.text for entry in self.scene.lettering if entry.thing == lettering.thing}
        is_shared = bearer and bearer.is_plural and len(texts) > 1
        return lettering.model_copy(update={"thing": None}) if is_shared else lettering

    def candidates(self) -> Iterator[_Candidate]:
        """Yields every candidate check. A relation comes as soon as both of its things have."""
        nouns = self.entities.nouns
        pending = list(self.scene.relations)
        introduced_ids: set[str] = set()
        lettering = list(map(self._without_shared_bearer, self.scene.lettering))
        for group in self.entities.groups:
            yield from self._group_candidates(group)
            new_ids = {thing.id for thing in group.members if thing.id in nouns and group.min_count}
            introduced_ids |= new_ids
            for text in (entry for entry in lettering if entry.thing in new_ids):
                claim = Claim("text", nouns[str(text.thing)], " ".join(text.text.split()))
                yield _Candidate(Check.of(claim), _Rank.EXACT, text.quote)
            ready = [entry for entry in pending if {entry.thing, entry.other} <= introduced_ids]
            yield from map(self._relation_candidate, ready)
            pending = [entry for entry in pending if entry not in ready]
        for text in (entry for entry in lettering if entry.thing not in introduced_ids):
            claim = Claim("text", None, " ".join(text.text.split()))
            yield _Candidate(Check.of(claim), _Rank.EXACT, text.quote)
        for index, ban in enumerate(self.scene.forbidden):
            is_plural = ban.one != ban.many and ban.many.lower() in ban.quote.lower()
            noun = Noun(ban.many if is_plural else ban.one, ban.one, ban.many, is_plural)
            rank = _Rank.EXACT if index < _MAX_TOP_RANKED_BANS else _Rank.DETAIL
            yield _Candidate(Check.of(Claim("absent", noun)), rank, ban.quote)
        for extra in self.scene.extras:
            yield _Candidate(Check(extra.question, claim=Claim("other")), _Rank.DETAIL, extra.quote)

    def _is_uncounted(self, thing: Thing) -> bool:
        """Returns whether the prompt gives the thing a count that no check will ask about."""
        group = self.entities.group_of.get(thing.id)
        if not (group and thing.count):
            return False
        return not self.can_count or (
            thing.count > 1 and (_has_several_owners(group) or not group.counts)
        )

    @property
    def unchecked_quotes(self) -> list[str]:
        """Returns the quotes about things that can't be told apart, or can't be counted."""
        scene, named = self.scene, self.entities.nouns.keys()
        return [
            *(thing.quote for thing in scene.things if thing.id not in self.entities.group_of),
            *(thing.quote for thing in scene.things if thing.which and thing.id not in named),
            *(thing.quote for thing in scene.things if self._is_uncounted(thing)),
            *(entry.quote for entry in scene.attributes if entry.thing not in named),
            *(entry.quote for entry in scene.relations if not {entry.thing, entry.other} <= named),
        ]


def _presence_index(noun: Noun | None, presences: dict[str, int]) -> int | None:
    """Returns the index of the presence check for the noun, or else for its kind or its owner."""
    if noun is None:
        return None
    index = presences.get(noun.key, presences.get(noun.name) if noun.which else None)
    return _presence_index(noun.owner, presences) if index is None else index


def _with_dependencies(candidates: Sequence[_Candidate]) -> list[Check]:
    """Returns the candidates' checks, each with its weight and the presence checks it needs."""
    checks: list[Check] = []
    presences: dict[str, int] = {}
    for candidate in candidates:
        claim = candidate.check.claim
        needs = {_presence_index(noun, presences) for noun in claim.nouns if claim.kind != "absent"}
        parents = tuple(sorted(need for need in needs if need is not None))
        if claim.subject and claim.kind == "present":
            presences[claim.subject.key] = len(checks)
        weight = "nice" if candidate.rank == _Rank.MINOR else candidate.check.weight
        checks.append(replace(candidate.check, needs=parents, weight=weight))
    return checks


def compose(
    scene: Scene, prompt: str, unread: Sequence[str] = (), style: Sequence[str] = ()
) -> Checklist:
    """Returns a scene's checklist. `unread` demands and `style` words never reached the scene."""
    composer = _Composer(scene, can_count=not _LIKENESSES.search(prompt))
    by_question = {
        candidate.check.question.lower(): candidate for candidate in composer.candidates()
    }
    candidates = list(by_question.values())
    consistency = Consistency([candidate.check.claim for candidate in candidates])
    admitted: list[_Candidate] = []
    refused_quotes: list[str] = []
    for candidate in candidates:
        if consistency.admits(candidate.check.claim):
            admitted.append(candidate)
        else:
            refused_quotes.append(candidate.quote)
    checks, dropped = most_important(
        _with_dependencies(admitted), [candidate.rank for candidate in admitted]
    )
    covering = [*scene.extras, *scene.attributes, *(thing for thing in scene.things if thing.among)]
    sweeping = (
        d
        for d in _SWEEPING.findall(prompt)
        if not any(d in e.quote or "of them" in e.quote for e in covering)
    )
    unchecked = tuple(
        dict.fromkeys([*dropped, *composer.unchecked_quotes, *sweeping, *scene.rest, *unread])
    )
    left_out = tuple(dict.fromkeys([*unchecked, *refused_quotes, *style, *scene.style]))
    return Checklist(
        checks, prompt, left_out=left_out or (() if checks else (prompt,)), unchecked=unchecked
    )
