"""Reads an English prompt into a scene with no model. Where it is unsure, it leaves the words out."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ..checks.checklist import Checklist
from ..checks.composing import compose
from ..checks.scene import MOST_ENTRIES, Attribute, Forbidden, Lettering, Relation, Scene, Thing
from . import grammar
from .clauses import clauses_of, is_foreign
from .depiction import LONGEST_NAME, is_numbered, is_thing, number_of
from .grammar import ACTIONS, POSES, RELATIONS, SIDES, words
from .lexicon import BANNABLE, GARMENTS, PARTS, PEOPLE, SEVERAL_VIEWS, STUFF, THINGS
from .mentions import Mention
from .prompt_text import triggers, without_tags
from .setting import setting_of

_WRITING = words("text word letter lettering title caption headline phrase name slogan label")
_SAYING = words("says saying say reads reading read written labeled labelled")
_NEGATIONS = words("not never avoid instead rather neither nor except remove replace")
# What follows one of these goes with its owner, and a later relation is still the owner's.
_OWNING = words("with wearing wears holding holds carrying has in")
# With more things than this, those that are only named in passing are minor.
_FEW = 5


def _is_side_of_frame(mention: Mention) -> bool:
    """Unlike "on top of it"."""
    return mention.determiner == "the" and mention.link[-1:] in (["on"], ["at"], ["in"], ["to"])


@dataclass
class _Reader:
    shows_several_views: bool
    things: dict[str, Thing] = field(default_factory=dict)
    attributes: list[Attribute] = field(default_factory=list)
    lettering: list[Lettering] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    forbidden: list[Forbidden] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # By head word, the last thing that had it.
    latest: dict[str, Thing] = field(default_factory=dict)
    # Those whom a tag such as "red hair" may be about.
    people: list[Thing] = field(default_factory=list)

    def _is_role(self, mention: Mention) -> bool:
        """The tags "1girl, maid" are one person, and Stephen King in a list of artists is no king."""
        is_bare = not (mention.determiner or mention.count or mention.link)
        is_name = bool(self.things) and len(mention.words) > 1 and mention.text.istitle()
        is_counted_already = any(own.count for own in self.people)
        return mention.head in PEOPLE and is_bare and (is_name or is_counted_already)

    def _owner(self, mention: Mention, subject: Thing | None, last: Thing | None) -> Thing | None:
        if mention.head not in PARTS and mention.head not in GARMENTS:
            return None
        if last and mention.link[-1:] == ["and"]:
            return self.things[last.owner] if last.owner else None
        if subject and not _OWNING.isdisjoint(mention.link[-1:]):
            return subject if mention.link[-1] not in ("holding", "holds", "carrying") else None
        is_about_them = not subject and (mention.head in PARTS or not mention.count)
        return self.people[0] if is_about_them and len(self.people) == 1 else None

    def _may_be_repeated(self, mention: Mention, fresh: Collection[str]) -> Thing | None:
        """The thing of an earlier clause that this may be again, as long captions have it."""
        earlier, (looks, name) = self.latest.get(mention.head), mention.split()
        if (
            not earlier
            or earlier.id in fresh
            or earlier.which
            or earlier.among
            or mention.determiner == "another"
        ):
            return None
        its_looks = {(own.aspect, own.value) for own in self.attributes if own.thing == earlier.id}
        looks_unlike = bool(looks and its_looks) and its_looks.isdisjoint(looks)
        is_as_many = (mention.count or 1) == (earlier.count or 1)
        is_same_kind = grammar.noun(name).one.lower() == earlier.one.lower()
        is_introduced = mention.determiner in ("a", "an") or (
            mention.count and not mention.determiner
        )
        return (
            earlier if is_introduced and is_as_many and is_same_kind and not looks_unlike else None
        )

    def _doubt(self, thing: Thing) -> None:
        """There may be one more like it, so its number and a person's tags are no longer sure."""
        if thing.number == "exactly":
            self.things[thing.id] = thing.model_copy(update={"number": "at least"})
        self.people += [thing] if thing in self.people else []

    def _thing(self, mention: Mention, owner: Thing | None) -> Thing:
        looks, name = mention.split()
        name = name.lower() if name.istitle() and " " not in name else name
        noun, (number, count) = grammar.noun(name), number_of(mention, name)
        earlier = self.latest.get(mention.head) if not owner else None
        is_counted_anew = count is not None and not (
            earlier and mention.determiner in ("the", "these")
        )
        is_new = mention.determiner in ("a", "an", "another") or is_counted_anew
        if earlier and not is_new and not looks:  # "The fox" is the fox of the sentence before.
            return earlier
        if count and (self.shows_several_views or (owner and count == 1)):
            number, count = ("a" if count == 1 else "some"), None
        # After "2girls", "1girl" is one of them.
        group = earlier and self.things.get(earlier.among or earlier.id)
        is_one = count == 1 or mention.determiner in ("a", "an")
        is_picked = group and (group.count or 0) > 1 and is_one and not mention.link
        thing = Thing(
            quote=mention.text,
            id=str(len(self.things)),
            one=noun.one,
            many=noun.one
            if mention.head in STUFF and not noun.is_plural and not is_new
            else noun.many,
            number=number,
            count=count,
            owner=owner.id if owner else None,
            among=group.id if group and is_picked and not looks else None,
            minor=not is_new and mention.head not in PEOPLE,
        )
        self.things[thing.id] = thing
        self.attributes += [
            Attribute(quote=mention.text, thing=thing.id, aspect=aspect, value=value)
            for aspect, value in looks
        ]
        if not owner:
            self.latest[mention.head] = thing
            self.people += [thing] if mention.head in PEOPLE else []
        return thing

    def _relate(self, subject: Thing, link: list[str], other: Thing) -> None:
        link = [word for word in link if word not in ("is", "are", "that", "which")]
        pose, _, rest = (phrase := " ".join(link)).partition(" ")
        relation = RELATIONS.get(rest if pose in POSES else phrase)
        if relation is None and pose in ACTIONS and len(link) <= 2:
            relation = phrase
        # "A man in a park" is too loose to be a position.
        if relation and relation != "in" and not self.shows_several_views:
            self.relations.append(
                Relation(quote=phrase, thing=subject.id, relation=relation, other=other.id)
            )

    def _letter(self, mention: Mention, before: Mention, bearer: Thing | None) -> None:
        """Quotation marks also go round names and speech, so lettering needs a word that says so."""
        is_said = bool(_SAYING.intersection(mention.link))
        is_spoken = is_said and bearer is not None and grammar.head(bearer.one) in PEOPLE
        if (is_said or before.head in _WRITING) and not is_spoken:
            own = bearer.id if bearer and is_said else None
            self.lettering.append(
                Lettering(quote=mention.quotation, thing=own, text=mention.quotation)
            )
        else:
            self.skipped.append(mention.quotation)

    def _ban(self, mention: Mention) -> None:
        noun = grammar.noun(mention.text.lower())
        is_known = mention.head in THINGS or mention.head in BANNABLE
        if is_known and len(mention.text) <= LONGEST_NAME:
            self.forbidden.append(Forbidden(quote=noun.text, one=noun.one, many=noun.many))
        else:
            self.skipped.append(f"no {mention.text}")

    def _is_checked_part(self, mention: Mention, owner: Thing | None) -> bool:
        """Everyone has hair, so only its looks are worth a check, unless it is the subject."""
        is_subject = not self.things and mention.determiner in ("a", "an")
        return is_subject or bool(owner and mention.split()[0])

    def clause(self, found: list[Mention]) -> None:
        subject: Thing | None = None
        last: Thing | None = None
        is_banning, objects, fresh = False, set[str](), set[str]()
        edge = Mention([])
        for place, (before, mention, after) in enumerate(
            zip([edge, *found], found, [*found[1:], edge], strict=False)
        ):
            link, side = mention.link, mention.text.lower().removesuffix(" side")
            if _NEGATIONS.intersection([*link, side]):
                self.skipped += [own.text for own in found[place:] if own.words]
                return
            if is_numbered(before, mention):
                mention = replace(mention, count=None)
            is_banning = (is_banning and link in (["or"], ["and"]) and not mention.determiner) or (
                mention.determiner == "no" or link[-1:] == ["without"] or mention.count == 0
            )
            owner = self._owner(mention, subject, last) if mention.words else None
            # In "a woman with a dog on the left", either may be there.
            is_plain_whose = not last or last.owner or (subject and last.id == subject.id)
            if mention.quotation:
                self._letter(mention, before, last)
            elif side in SIDES and subject and is_plain_whose and _is_side_of_frame(mention):
                subject = self.things[subject.id] = subject.model_copy(
                    update={"which": SIDES[side]}
                )
                self.latest[grammar.head(subject.one)] = subject
            elif is_banning:
                self._ban(mention)
            elif (
                not is_thing(before, mention, after)
                or self._is_role(mention)
                or (mention.head in PARTS and not self._is_checked_part(mention, owner))
            ):
                self.skipped += [] if mention.head in _WRITING else [mention.text]
                subject, last = (subject if owner or mention.head in _WRITING else None), None
            elif not owner and (earlier := self._may_be_repeated(mention, fresh)):
                self._doubt(earlier)
                self.skipped.append(mention.text)
                subject = last = None
            else:
                last = self._thing(mention, owner)
                fresh.add(last.id)
                # In "a bus on a road behind a car", either may be behind it.
                if subject and not owner and subject.id not in objects:
                    self._relate(subject, link, last)
                if subject and link[-1:] not in (["and"], ["while"]):
                    objects.add(last.id)
                keeps_subject = owner or (link and link[-1] in _OWNING)
                subject = subject if subject and keeps_subject else last

    def scene(self) -> Scene:
        is_long = len(self.things) > _FEW
        things = (
            own.model_copy(update={"minor": own.minor and is_long}) for own in self.things.values()
        )
        # That one man has no beard says nothing of the next.
        people = [own for own in self.things.values() if grammar.head(own.one) in PEOPLE]
        is_crowded = len(people) > 1 or any(
            own.number == "some" or (own.count or 1) > 1 for own in people
        )
        bans = [
            ban
            for ban in self.forbidden
            if not (is_crowded and grammar.head(ban.one) in GARMENTS | PARTS)
        ]
        self.skipped += [f"no {ban.quote}" for ban in self.forbidden if ban not in bans]
        return Scene(
            things=tuple(things),
            attributes=tuple(self.attributes[:MOST_ENTRIES]),
            lettering=tuple(self.lettering[:MOST_ENTRIES]),
            relations=tuple(self.relations[:MOST_ENTRIES]),
            forbidden=tuple(bans[:MOST_ENTRIES]),
        )


def scene_by_rule(prompt: str) -> tuple[Scene, list[str]]:
    """With the words that were left out."""
    text = without_tags(prompt)
    if is_foreign(text):
        return Scene(things=()), [text]
    reader = _Reader(not SEVERAL_VIEWS.isdisjoint(re.findall(r"[a-z]+", text.lower())))
    for section in re.split(r"\bBREAK\b", text):
        reader.people = []
        for clause, found in clauses_of(section):
            room = MOST_ENTRIES - len(reader.things)
            reader.clause(found[:room])
            reader.skipped += [clause] if not found or len(found) > room else []
    return reader.scene(), reader.skipped


def from_phrases(prompt: str) -> Checklist:
    scene, skipped = scene_by_rule(prompt)
    checklist = compose(scene, prompt, [*skipped, *triggers(prompt)])
    return replace(checklist, style=setting_of(prompt))
