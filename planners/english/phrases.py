"""Reads an English prompt into a scene with no model. Where it is unsure, it leaves the words out."""

import re
from dataclasses import dataclass, field, replace

from ..checks.checklist import Checklist
from ..checks.composing import compose
from ..checks.scene import (
    MOST_ENTRIES,
    Attribute,
    Forbidden,
    Lettering,
    Number,
    Relation,
    Scene,
    Thing,
)
from . import grammar
from .clauses import clauses_of, is_foreign
from .grammar import NOUNS_IN_ING, RELATIONS, SIDES, words
from .lexicon import GARMENTS, PARTS, PEOPLE, SEVERAL_VIEWS, STUFF, THINGS
from .mentions import Mention
from .prompt_text import triggers, without_tags
from .setting import setting_of

_BANNABLE = words("text watermark logo beard glass collar leash")
_WRITING = words("text word letter lettering title caption headline phrase name slogan label")
_SAYING = words("says saying say reads reading read written labeled labelled titled")
_NEGATIONS = words("not don't never avoid instead nor")
_POSES = words("sitting standing lying resting placed parked sits sit stands stand lies rests")
_ACTIONS = words("""riding chasing playing jumping eating drinking reading pulling pushing driving
    hugging feeding flying leaning holding carrying""")
# What follows one of these goes with its owner, and a later relation is still the owner's.
_OWNING = words("with wearing wears holding holds carrying has in")
_PICTURES = words(
    "photo photograph picture image portrait shot view close-up painting illustration drawing poster"
)
# With more things than this, those that are only named in passing are minor.
_FEW = 5
_LONGEST_NAME = 100


def _number(mention: Mention, name: str) -> tuple[Number, int | None]:
    noun = grammar.noun(name)
    is_many = noun.is_plural or noun.one == noun.many
    if mention.count and not mention.determiner.startswith("a") and (is_many or mention.count == 1):
        bounds: dict[str, Number] = {"least": "at least", "most": "at most", "than": "some"}
        number = bounds.get("".join(mention.link[-1:]), "exactly")
        return number, None if number == "some" else mention.count
    is_one = mention.determiner in ("a", "an", "another")
    return "some" if not is_one and (is_many or mention.head in STUFF) else "a", None


def _is_numbered(mention: Mention, after: Mention) -> bool:
    """As "Windows 11" is. "Two cats 3 dogs" has no capital."""
    is_bare_name = mention.text.istitle() and not (mention.determiner or mention.count)
    return (
        is_bare_name and after.count is not None and not after.link and mention.text.endswith("s")
    )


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

    def _is_thing(self, mention: Mention, is_depicted: bool) -> bool:
        """A word that we don't know must have an article or a number, and not be a name."""
        if mention.link[-1:] in (["like"], ["as"]) or len(mention.text) > _LONGEST_NAME:
            return False
        if mention.head.endswith("ing") and mention.head not in NOUNS_IN_ING:
            return False
        if mention.head in THINGS or mention.head in PARTS:
            return mention.determiner not in ("other", "each", "any")
        looks, name = mention.split()
        is_introduced = mention.determiner in ("a", "an", "another", "some", "several")
        is_counted = _number(mention, name)[1] is not None
        is_name = name.split()[-1].istitle() and not mention.text.isupper()
        is_shown = is_depicted or (bool(looks) and not mention.link)
        return not mention.is_style and (is_introduced or is_counted or (is_shown and not is_name))

    def _owner(self, mention: Mention, subject: Thing | None) -> Thing | None:
        if mention.head not in PARTS and mention.head not in GARMENTS:
            return None
        if subject and mention.link[-1:] and mention.link[-1] in _OWNING | {"and"}:
            return subject if mention.link[-1] not in ("holding", "holds", "carrying") else None
        is_about_them = not subject and (mention.head in PARTS or not mention.count)
        return self.people[0] if is_about_them and len(self.people) == 1 else None

    def _thing(self, mention: Mention, owner: Thing | None) -> Thing:
        looks, name = mention.split()
        name = name.lower() if name.istitle() and " " not in name else name
        noun, (number, count) = grammar.noun(name), _number(mention, name)
        earlier = self.latest.get(mention.head) if not owner else None
        is_new = mention.determiner in ("a", "an", "another") or count is not None
        if earlier and not is_new and not looks:  # "The fox" is the fox of the sentence before.
            return earlier
        if count and (self.shows_several_views or (owner and count == 1)):
            number, count = ("a" if count == 1 else "some"), None
        # After "2girls", "1girl" is one of them.
        group = earlier and self.things.get(earlier.among or earlier.id)
        is_picked = group and (group.count or 0) > 1 and count == 1 and not mention.link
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
        relation = RELATIONS.get(rest if pose in _POSES else phrase)
        if relation is None and pose in _ACTIONS and len(link) <= 2:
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
        is_known = mention.head in THINGS or mention.head in _BANNABLE
        names_someone = mention.head in ("person", "human") and self.people
        if is_known and not names_someone and len(mention.text) <= _LONGEST_NAME:
            self.forbidden.append(Forbidden(quote=noun.text, one=noun.one, many=noun.many))
        else:
            self.skipped.append(f"no {mention.text}")

    def clause(self, found: list[Mention]) -> None:
        subject: Thing | None = None
        last: Thing | None = None
        is_banning, objects = False, set[str]()
        edge = Mention([])
        for before, mention, after in zip([edge, *found], found, [*found[1:], edge], strict=False):
            link, side = mention.link, mention.text.lower().removesuffix(" side")
            if _NEGATIONS.intersection([*link, side]):
                return
            is_banning = (is_banning and link in (["or"], ["and"]) and not mention.determiner) or (
                mention.determiner == "no" or link[-1:] == ["without"] or mention.count == 0
            )
            owner = self._owner(mention, subject) if mention.words else None
            # A bare word before "in a" is no artist or tag.
            is_placed = (
                mention is found[0]
                and " ".join(after.link) in RELATIONS
                and after.determiner in ("a", "an")
            )
            is_depicted = is_placed or (before.head in _PICTURES and link == ["of"])
            if mention.quotation:
                self._letter(mention, before, last)
            elif side in SIDES and subject and _is_side_of_frame(mention):
                subject = self.things[subject.id] = subject.model_copy(
                    update={"which": SIDES[side]}
                )
            elif is_banning:
                self._ban(mention)
            elif (
                not self._is_thing(mention, is_depicted)
                or _is_numbered(mention, after)
                or (mention.head in PARTS and not (owner and mention.split()[0]))
            ):
                self.skipped += [] if mention.head in _WRITING else [mention.text]
                subject, last = (subject if owner or mention.head in _WRITING else None), None
            else:
                last = self._thing(mention, owner)
                # In "a bus on a road behind a car", either may be behind it.
                if subject and not owner and subject.id not in objects:
                    self._relate(subject, link, last)
                if subject and link[-1:] not in (["and"], ["or"], ["while"]):
                    objects.add(last.id)
                keeps_subject = owner or (link and link[-1] in _OWNING)
                subject = subject if subject and keeps_subject else last

    def scene(self) -> Scene:
        is_long = len(self.things) > _FEW
        things = (
            own.model_copy(update={"minor": own.minor and is_long}) for own in self.things.values()
        )
        return Scene(
            things=tuple(things),
            attributes=tuple(self.attributes[:MOST_ENTRIES]),
            lettering=tuple(self.lettering[:MOST_ENTRIES]),
            relations=tuple(self.relations[:MOST_ENTRIES]),
            forbidden=tuple(self.forbidden[:MOST_ENTRIES]),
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
