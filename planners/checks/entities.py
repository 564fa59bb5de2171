"""Sorts a scene's things into groups of one kind, counts each group, and names each thing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from .claims import ANY_COUNT, MAX_COUNT
from .nouns import ANONYMOUS_LABELS, Noun
from .scene import Scene, Thing


@dataclass(frozen=True)
class Group:
    """The things of one kind and one owner. A picture can't show which entry each came from."""

    noun: Noun
    members: Sequence[Thing]
    min_count: int
    # Infinite if there is no upper limit.
    max_count: float

    @property
    def counts(self) -> range | None:
        """Returns the counts that pass, or None if there is nothing to count, or too much."""
        if self.max_count == inf:
            return ANY_COUNT[self.min_count :] if 1 < self.min_count <= MAX_COUNT else None
        is_sayable = self.min_count in (0, self.max_count) and self.max_count <= MAX_COUNT
        return range(self.min_count, int(self.max_count) + 1) if is_sayable else None


def _count_bounds(thing: Thing) -> tuple[int, float]:
    """Returns the minimum and maximum count that one entry allows."""
    count = thing.count or 1
    min_count = 0 if thing.number == "at most" else count
    is_exact = thing.number in ("exactly", "at most") or (thing.number != "at least" and count > 1)
    return min_count, count if is_exact else inf


def _is_several(thing: Thing) -> bool:
    return thing.number == "some" or (thing.count or 1) > 1


def _total_bounds(members: Sequence[Thing]) -> tuple[int, float]:
    """Returns the minimum and maximum count of all the entries together.

    Their counts add up, except that one picked out of another entry is in its count already.
    """
    ids = {thing.id for thing in members}
    bounds = [_count_bounds(thing) for thing in members if thing.among not in ids]
    picked_count = sum(_count_bounds(thing)[0] for thing in members if thing.among in ids)
    min_count = max(picked_count, sum(low for low, _ in bounds))
    max_count = sum(high for _, high in bounds)
    return min_count, max_count if max_count >= min_count else inf


def _noun_for(thing: Thing, is_plural: bool, owner: Noun | None) -> Noun:
    """Returns the noun for a thing, allowing for mass nouns and those that are always plural."""
    one, many = (" ".join(text.split()) for text in (thing.one, thing.many))
    is_mass = thing.number == "some" and one == many
    is_pair = one == many and one.endswith("s") and not one.endswith(("ss", "us"))  # Sunglasses.
    return Noun(
        many if is_plural else one, one, many, is_pair or (is_plural and not is_mass), owner=owner
    )


class Entities:
    """The groups of things in a scene, and the noun by which checks name each thing."""

    def __init__(self, scene: Scene) -> None:
        self.groups: list[Group] = []
        # By id. A thing that can't be told from others of its kind has no noun, and so no checks.
        self.nouns: dict[str, Noun] = {}
        self.group_of: dict[str, Group] = {}
        # The ids of things whose looks are part of their names: "the red cup" beside a blue one.
        self.named_by_looks: set[str] = set()
        self._looks: dict[str, list[str]] = defaultdict(list)
        for attribute in scene.attributes:
            self._looks[attribute.thing].append(attribute.value.removeprefix("made of "))
        by_owner_and_kind: dict[tuple[str | None, str], list[Thing]] = defaultdict(list)
        for thing in scene.things:
            by_owner_and_kind[thing.owner, " ".join(thing.one.lower().split())].append(thing)
        for (owner, _), members in by_owner_and_kind.items():
            if owner is None or owner in self.nouns:
                self._add_kind(members, self.nouns[owner] if owner else None)

    def _add_group(self, members: Sequence[Thing], noun: Noun) -> Group:
        group = Group(noun, members, *_total_bounds(members))
        self.groups.append(group)
        self.group_of |= {thing.id: group for thing in members}
        return group

    def _add_kind(self, members: Sequence[Thing], owner: Noun | None) -> None:
        """Records the things of one kind and one owner, and names those that can be told apart."""
        first, *others = members
        noun = _noun_for(first, bool(others) or _is_several(first), owner)
        if owner and any(group.noun.key == noun.key for group in self.groups):
            return  # Its owner was named twice over.
        if others and self._differ_in_looks(members):
            for thing in members:
                described = _noun_for(thing, _is_several(thing), owner).with_looks(
                    self._looks[thing.id]
                )
                self.nouns[thing.id] = self._add_group([thing], described).noun
                self.named_by_looks.add(thing.id)
        elif others:
            self._add_group(members, noun)
            self._tell_apart(members, noun)
        else:
            self.nouns[first.id] = self._add_group(members, noun).noun

    def _differ_in_looks(self, members: Sequence[Thing]) -> bool:
        """Returns whether adjectives alone tell the members apart, as a red and a blue cup."""
        looks = [frozenset(map(str.lower, self._looks[thing.id])) for thing in members]
        overlap = any(a & b for index, a in enumerate(looks) for b in looks[:index])
        # "Asleep on its back" can't stand before a noun.
        are_adjectives = all(
            values and max(len(look.split()) for look in values) <= 2 for values in looks
        )
        is_any_picked_out = any(thing.which or thing.among for thing in members)
        return are_adjectives and not (overlap or is_any_picked_out)

    def _tell_apart(self, members: Sequence[Thing], group_noun: Noun) -> None:
        """Names each single member by its place or order, or else as "one", "another" and so on."""
        ids = {thing.id for thing in members}
        twins = iter(ANONYMOUS_LABELS)
        taken: set[str] = set()
        top_level = [thing for thing in members if thing.among not in ids]
        for thing in members:
            if top_level == [thing]:
                self.nouns[thing.id] = group_noun
            elif not (_is_several(thing) or group_noun.owner or thing.number == "at most"):
                which = thing.which if thing.which not in (None, *taken) else next(twins, None)
                if which:
                    self.nouns[thing.id] = replace(_noun_for(thing, False, None), which=which)
                    taken.add(which)
