"""Who is who in a scene: which entries are of one kind, how many that makes, and what each is called."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from .claims import ANY_COUNT, MAX_COUNT
from .nouns import TWINS, Noun
from .scene import Scene, Thing


@dataclass(frozen=True)
class Family:
    """The things of one kind and one owner. A picture can't show which entry each came from."""

    noun: Noun
    members: Sequence[Thing]
    # The fewest and the most that there may be.
    least: int
    most: float

    @property
    def counts(self) -> range | None:
        """None where there is nothing to count, or too much."""
        if self.most == inf:
            return ANY_COUNT[self.least :] if 1 < self.least <= MAX_COUNT else None
        is_sayable = self.least in (0, self.most) and self.most <= MAX_COUNT
        return range(self.least, int(self.most) + 1) if is_sayable else None


def _bounds(thing: Thing) -> tuple[int, float]:
    count = thing.count or 1
    fewest = 0 if thing.number == "at most" else count
    is_exact = thing.number in ("exactly", "at most") or (thing.number != "at least" and count > 1)
    return fewest, count if is_exact else inf


def _is_several(thing: Thing) -> bool:
    return thing.number == "some" or (thing.count or 1) > 1


def _total(members: Sequence[Thing]) -> tuple[int, float]:
    """Groups add up. One that is picked out of a group is in its count already."""
    ids = {thing.id for thing in members}
    groups = [_bounds(thing) for thing in members if thing.among not in ids]
    picked = sum(_bounds(thing)[0] for thing in members if thing.among in ids)
    least, most = max(picked, sum(own for own, _ in groups)), sum(own for _, own in groups)
    return least, most if most >= least else inf


def _named(thing: Thing, is_plural: bool, owner: Noun | None) -> Noun:
    one, many = (" ".join(text.split()) for text in (thing.one, thing.many))
    is_mass = thing.number == "some" and one == many
    is_pair = one == many and one.endswith("s") and not one.endswith(("ss", "us"))  # Sunglasses.
    return Noun(
        many if is_plural else one, one, many, is_pair or (is_plural and not is_mass), owner=owner
    )


class Entities:
    def __init__(self, scene: Scene) -> None:
        self.families: list[Family] = []
        # By id. One that can't be told from its like has no name, and nothing can be asked of it.
        self.nouns: dict[str, Noun] = {}
        self.family_of: dict[str, Family] = {}
        # Those whose looks have become part of their names, as "the red cup" beside a blue one.
        self.named_by_looks: set[str] = set()
        self._looks: dict[str, list[str]] = defaultdict(list)
        for own in scene.attributes:
            self._looks[own.thing].append(own.value.removeprefix("made of "))
        kinds: dict[tuple[str | None, str], list[Thing]] = defaultdict(list)
        for thing in scene.things:
            kinds[thing.owner, " ".join(thing.one.lower().split())].append(thing)
        for (owner, _), members in kinds.items():
            if owner is None or owner in self.nouns:
                self._add(members, self.nouns[owner] if owner else None)

    def _family(self, members: Sequence[Thing], noun: Noun) -> Family:
        self.families.append(family := Family(noun, members, *_total(members)))
        self.family_of |= {thing.id: family for thing in members}
        return family

    def _add(self, members: Sequence[Thing], owner: Noun | None) -> None:
        first, *others = members
        noun = _named(first, bool(others) or _is_several(first), owner)
        if owner and any(family.noun.key == noun.key for family in self.families):
            return  # Its owner was named twice over.
        if others and self._differ_in_looks(members):
            for thing in members:
                own = _named(thing, _is_several(thing), owner).looking(self._looks[thing.id])
                self.nouns[thing.id] = self._family([thing], own).noun
                self.named_by_looks.add(thing.id)
        elif others:
            self._family(members, noun)
            self._tell_apart(members, noun)
        else:
            self.nouns[first.id] = self._family(members, noun).noun

    def _differ_in_looks(self, members: Sequence[Thing]) -> bool:
        looks = [frozenset(map(str.lower, self._looks[thing.id])) for thing in members]
        overlap = any(a & b for place, a in enumerate(looks) for b in looks[:place])
        # "Asleep on its back" can't stand before a noun.
        are_adjectives = all(own and max(len(look.split()) for look in own) <= 2 for own in looks)
        return are_adjectives and not (overlap or any(own.which or own.among for own in members))

    def _tell_apart(self, members: Sequence[Thing], whole: Noun) -> None:
        ids, twins, taken = {thing.id for thing in members}, iter(TWINS), set[str]()
        groups = [thing for thing in members if thing.among not in ids]
        for thing in members:
            if groups == [thing]:
                self.nouns[thing.id] = whole
            elif not (_is_several(thing) or whole.owner or thing.number == "at most"):
                which = thing.which if thing.which not in (None, *taken) else next(twins, None)
                if which:
                    self.nouns[thing.id] = replace(_named(thing, False, None), which=which)
                    taken.add(which)
