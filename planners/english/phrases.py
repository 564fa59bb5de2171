"""Reads an English prompt into a scene by rule, leaving out any words that it is unsure of."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...common.vocabulary import word_set
from ..checks.checklist import Checklist
from ..checks.composing import compose
from ..checks.scene import MAX_ENTRIES, Attribute, Forbidden, Lettering, Relation, Scene, Thing
from . import grammar
from .clauses import clauses_of, is_foreign
from .depiction import MAX_NAME_CHARS, is_numbered_name, is_thing, number_of
from .grammar import ACTIONS, POSES, RELATIONS, SIDES
from .lexicon import BANNABLE, GARMENTS, PARTS, PEOPLE, SEVERAL_VIEWS, STUFF, THINGS
from .mentions import Mention
from .prompt_text import triggers, without_tags
from .setting import is_only_style, style_affixes

_WRITING = word_set("text word letter lettering title caption headline phrase name slogan label")
_SAYING = word_set("says saying say reads reading read written labeled labelled")
_NEGATIONS = word_set("not never avoid instead rather neither nor except remove replace")
# What follows one of these goes with its owner, and a later relation is still the owner's.
_OWNING = word_set("with wearing wears holding holds carrying has in")
# With more things than this, those that are only named in passing are minor.
_MAX_THINGS_WITHOUT_MINORS = 5
_MAX_SHORT_WORDS = 40


def _is_side_of_frame(mention: Mention) -> bool:
    """Returns whether a side is the picture's, as in "at the top" but not "on top of it"."""
    return mention.determiner == "the" and mention.link[-1:] in (["on"], ["at"], ["in"], ["to"])


@dataclass
class _Reader:
    """Collects the entries of a scene, one clause at a time."""

    shows_several_views: bool
    is_long: bool
    things: dict[str, Thing] = field(default_factory=dict)
    attributes: list[Attribute] = field(default_factory=list)
    lettering: list[Lettering] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    forbidden: list[Forbidden] = field(default_factory=list)
    # The prompt's words that went into no entry.
    skipped: list[str] = field(default_factory=list)
    # By head word, the last thing that had it.
    latest_by_head: dict[str, Thing] = field(default_factory=dict)
    # Those whom a tag such as "red hair" may be about.
    people: list[Thing] = field(default_factory=list)

    def _is_role(self, mention: Mention) -> bool:
        """Returns whether the mention is a person's role or a name, and not one more person.

        The tags "1girl, maid" are one person, and Stephen King in a list of artists is no king.
        """
        is_bare = not (mention.determiner or mention.count or mention.link)
        is_name = bool(self.things) and len(mention.words) > 1 and mention.text.istitle()
        is_counted_already = any(person.count for person in self.people)
        return mention.head in PEOPLE and is_bare and (is_name or is_counted_already)

    def _is_ambiguous(self, mention: Mention) -> bool:
        """Returns whether it is "the woman", where there are two."""
        alike = [thing for thing in self.things.values() if grammar.head(thing.one) == mention.head]
        return mention.determiner == "the" and len(alike) > 1 and not mention.looks_and_name()[0]

    def _owner(self, mention: Mention, subject: Thing | None, last: Thing | None) -> Thing | None:
        """Returns the thing that a body part or garment belongs to, if that is clear."""
        if mention.head not in PARTS and mention.head not in GARMENTS:
            return None
        if subject and grammar.head(subject.one) in PARTS | GARMENTS:
            subject = self.things.get(subject.owner or "")
        if last and mention.link[-1:] == ["and"]:
            return self.things[last.owner] if last.owner else None
        if subject and not _OWNING.isdisjoint(mention.link[-1:]):
            return subject if mention.link[-1] not in ("holding", "holds", "carrying") else None
        is_about_them = not subject and (mention.head in PARTS or not mention.count)
        return self.people[0] if is_about_them and len(self.people) == 1 else None

    def _possible_repeat(self, mention: Mention, ids_in_clause: Collection[str]) -> Thing | None:
        """Returns the thing of an earlier clause that this mention may name again, if any.

        Long captions often introduce the same thing twice.
        """
        earlier = self.latest_by_head.get(mention.head)
        looks, name = mention.looks_and_name()
        if (
            not earlier
            or earlier.id in ids_in_clause
            or earlier.which
            or earlier.among
            or mention.determiner == "another"
        ):
            return None
        earlier_looks = {
            (attr.aspect, attr.value) for attr in self.attributes if attr.thing == earlier.id
        }
        looks_unlike = bool(looks and earlier_looks) and earlier_looks.isdisjoint(looks)
        is_as_many = (mention.count or 1) == (earlier.count or 1)
        is_same_kind = grammar.noun(name).one.lower() == earlier.one.lower()
        is_introduced = mention.determiner in ("a", "an") or (
            mention.count and not mention.determiner
        )
        return (
            earlier if is_introduced and is_as_many and is_same_kind and not looks_unlike else None
        )

    def _mark_uncertain(self, thing: Thing) -> None:
        """Notes that there may be one more like the thing.

        Its number is then no longer sure, and nor is whom a person's tags are about.
        """
        if thing.number == "exactly":
            self.things[thing.id] = thing.model_copy(update={"number": "at least"})
        if thing in self.people:  # Listed twice, it is no longer the only person.
            self.people.append(thing)

    def _add_thing(self, mention: Mention, owner: Thing | None) -> Thing:
        """Records the mention's thing and its looks, and returns it or the earlier one it means."""
        looks, name = mention.looks_and_name()
        name = name.lower() if name.istitle() and " " not in name else name
        noun = grammar.noun(name)
        number, count = number_of(mention, name)
        earlier = self.latest_by_head.get(mention.head) if not owner else None
        is_counted_anew = count is not None and not (
            earlier and mention.determiner in ("the", "these")
        )
        is_new = mention.determiner in ("a", "an", "another") or is_counted_anew
        owned = (t for t in self.things.values() if owner and t.owner == owner.id)
        if same := next((t for t in owned if grammar.head(t.one) == mention.head), None):
            return same
        if earlier and not is_new and not looks:  # "The fox" is the fox of the sentence before.
            return earlier
        if count and (self.shows_several_views or (owner and count == 1)):
            number, count = ("a" if count == 1 else "some"), None
        # After "2girls", "1girl" is one of them.
        group = earlier and self.things.get(earlier.among or earlier.id)
        is_one = count == 1 or mention.determiner in ("a", "an")
        is_picked = group and (group.count or 0) > 1 and is_one and not mention.link
        is_mass = mention.head in STUFF and not noun.is_plural and not is_new
        thing = Thing(
            quote=f"{mention.count} {mention.text}" if mention.count else mention.text,
            id=str(len(self.things)),
            one=noun.one,
            many=noun.one if is_mass else noun.many,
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
            self.latest_by_head[mention.head] = thing
            if mention.head in PEOPLE:
                self.people.append(thing)
        return thing

    def _add_relation(self, subject: Thing, link: list[str], other: Thing) -> None:
        """Records the relation that the linking words state, if it is one that can be checked."""
        link = [word for word in link if word not in ("is", "are", "that", "which")]
        phrase = " ".join(link)
        pose, _, rest = phrase.partition(" ")
        relation = RELATIONS.get(rest if pose in POSES else phrase)
        if relation is None and pose in ACTIONS and len(link) <= 2:
            relation = phrase
        # "A man in a park" is too loose to be a position.
        if relation and relation != "in" and not self.shows_several_views:
            self.relations.append(
                Relation(quote=phrase, thing=subject.id, relation=relation, other=other.id)
            )

    def _add_lettering(self, mention: Mention, before: Mention, bearer: Thing | None) -> None:
        """Records a quotation as lettering if a nearby word says that it is, or else skips it.

        Quotation marks also go round names and speech.
        """
        is_said = bool(_SAYING.intersection(mention.link))
        is_spoken = is_said and bearer is not None and grammar.head(bearer.one) in PEOPLE
        if (is_said or before.head in _WRITING) and not is_spoken:
            bearer_id = bearer.id if bearer and is_said else None
            self.lettering.append(
                Lettering(quote=mention.quotation, thing=bearer_id, text=mention.quotation)
            )
        else:
            self.skipped.append(mention.quotation)

    def _add_ban(self, mention: Mention) -> None:
        """Records the mention as forbidden if it is a thing that we know, or else skips it."""
        noun = grammar.noun(mention.text.lower())
        is_known = mention.head in THINGS or mention.head in BANNABLE
        if is_known and len(mention.text) <= MAX_NAME_CHARS:
            self.forbidden.append(Forbidden(quote=noun.text, one=noun.one, many=noun.many))
        else:
            self.skipped.append(f"no {mention.text}")

    def _is_checked_part(self, mention: Mention, owner: Thing | None) -> bool:
        """Returns whether a body part is worth a check.

        Everyone has hair, so only its looks are worth one, unless it is the subject.
        """
        is_subject = not self.things and mention.determiner in ("a", "an")
        return is_subject or bool(owner and mention.looks_and_name()[0])

    def read_clause(self, mentions: list[Mention]) -> None:
        """Records the things, lettering, relations and bans in one clause's mentions."""
        subject: Thing | None = None
        last: Thing | None = None
        is_banning = False
        object_ids: set[str] = set()
        ids_in_clause: set[str] = set()
        blank = Mention([])
        for index, (before, mention, after) in enumerate(
            zip([blank, *mentions], mentions, [*mentions[1:], blank], strict=False)
        ):
            link, side = mention.link, mention.text.lower().removesuffix(" side")
            if _NEGATIONS.intersection([*link, side]):
                self.skipped += [unread.text for unread in mentions[index:] if unread.words]
                return
            if is_numbered_name(before, mention):
                mention = replace(mention, count=None)
            is_banning = (is_banning and link in (["or"], ["and"]) and not mention.determiner) or (
                mention.determiner == "no" or link[-1:] == ["without"] or mention.count == 0
            )
            owner = self._owner(mention, subject, last) if mention.words else None
            # In "a woman with a dog on the left", either may be there.
            is_about_subject = not last or last.owner or (subject and last.id == subject.id)
            if mention.quotation:
                self._add_lettering(mention, before, last)
            elif side in SIDES and subject and is_about_subject and _is_side_of_frame(mention):
                subject = subject.model_copy(update={"which": SIDES[side]})
                self.things[subject.id] = subject
                self.latest_by_head[grammar.head(subject.one)] = subject
            elif is_banning:
                self._add_ban(mention)
            elif (
                not is_thing(before, mention, after, self.is_long and len(self.things) > 1)
                or self._is_ambiguous(mention)
                or (mention.may_go_on and self.things)
                or self._is_role(mention)
                or (mention.head in PARTS and not self._is_checked_part(mention, owner))
            ):
                if mention.head not in _WRITING:
                    self.skipped.append(mention.text)
                subject, last = (subject if owner or mention.head in _WRITING else None), None
            elif not owner and (earlier := self._possible_repeat(mention, ids_in_clause)):
                self._mark_uncertain(earlier)
                self.skipped.append(mention.text)
                subject = last = None
            else:
                last = self._add_thing(mention, owner)
                ids_in_clause.add(last.id)
                # In "a bus on a road behind a car", either may be behind it.
                if (
                    subject
                    and is_about_subject
                    and not owner
                    and not subject.owner
                    and subject.id not in object_ids
                ):
                    self._add_relation(subject, link, last)
                if subject and link[-1:] not in (["and"], ["while"]):
                    object_ids.add(last.id)
                keeps_subject = owner or (link and link[-1] in _OWNING)
                subject = subject if subject and keeps_subject else last

    def scene(self) -> Scene:
        """Returns the scene of the clauses read so far, and adds unsafe bans to `skipped`."""
        unread = {grammar.singular(word) for text in self.skipped for word in text.lower().split()}
        for thing in list(self.things.values()):
            if (thing.count or 0) > 1 and grammar.head(thing.one) in unread:
                self._mark_uncertain(thing)
        is_long = len(self.things) > _MAX_THINGS_WITHOUT_MINORS
        things = (
            thing.model_copy(update={"minor": thing.minor and is_long})
            for thing in self.things.values()
        )
        # That one man has no beard says nothing of the next.
        people = [thing for thing in self.things.values() if grammar.head(thing.one) in PEOPLE]
        is_crowded = len(people) > 1 or any(
            thing.number == "some" or (thing.count or 1) > 1 for thing in people
        )
        bans = [
            ban
            for ban in self.forbidden
            if not (is_crowded and grammar.head(ban.one) in GARMENTS | PARTS)
        ]
        self.skipped += [f"no {ban.quote}" for ban in self.forbidden if ban not in bans]
        return Scene(
            things=tuple(things),
            attributes=tuple(self.attributes[:MAX_ENTRIES]),
            lettering=tuple(self.lettering[:MAX_ENTRIES]),
            relations=tuple(self.relations[:MAX_ENTRIES]),
            forbidden=tuple(bans[:MAX_ENTRIES]),
        )


def scene_by_rule(prompt: str) -> tuple[Scene, list[str]]:
    """Returns the scene that the rules read from the prompt, and the words they left out."""
    text = without_tags(prompt)
    if is_foreign(text):
        return Scene(things=()), [text]
    all_words = re.findall(r"[a-z]+", text.lower())
    reader = _Reader(not SEVERAL_VIEWS.isdisjoint(all_words), len(all_words) > _MAX_SHORT_WORDS)
    for section in re.split(r"\bBREAK\b", text):
        reader.people = []
        for clause, mentions in clauses_of(section):
            room = MAX_ENTRIES - len(reader.things)
            reader.read_clause(mentions[:room])
            if not mentions or len(mentions) > room:
                reader.skipped.append(clause)
    return reader.scene(), reader.skipped


def checklist_by_rule(prompt: str) -> Checklist:
    """Returns the checklist that the rules make from the prompt, with no model."""
    scene, skipped = scene_by_rule(prompt)
    unread = [words for words in skipped if words and not is_only_style(words)]
    checklist = compose(scene, prompt, unread, [*skipped, *triggers(prompt)])
    return replace(checklist, style=style_affixes(prompt))
