"""Makes a checklist from an English prompt with no model, from the things that it mentions."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum

from ...common import markup
from . import english
from .check import Check
from .checklist import MOST_MADE, Checklist, most_important
from .claims import MAX_COUNT
from .english import COLOURS, PREPOSITIONS, RELATIONS, SIDES, Noun, words
from .mentions import Mention, mentions
from .prompt_text import triggers, without_tags
from .style_words import CHINESE_STYLE

_CLAUSE_END = re.compile(r"[,;:.!?\n，。；：、！—–]| - ")
# Whose work it is to look like, and where it is seen from.
CREDIT = re.compile(
    r"\b(?:in the style of|style of|(?:art|painted|drawn|directed|inspired) by|(?:shot|trending) on)\b.*|^\s*by\b.*"
    r"|\b(?:(?:seen|viewed|shot|photographed) from\b.*|from (?:above|below|behind|the side)\s*$)"
)
_NOT_ENGLISH = re.compile(r"[^\W\d_a-zA-ZÀ-ɏ]")
_PEOPLE = words("man woman girl boy person child lady guy character narrator")
_WRITING = words("text word letter lettering title caption headline phrase name slogan")
_NEGATIONS = words("not don't never avoid instead")
_SAYING = words("says saying say reads reading read")
_OWNED = words("his her its their")
_PICTURES = words("""photo photograph photography picture image portrait shot view close-up closeup
    painting illustration drawing sketch render rendering video scene footage art""")
_POSES = words("sitting standing lying resting placed parked sits stands lies rests")
_ACTIONS = words("""riding chasing playing jumping eating drinking reading pulling pushing driving
    hugging feeding flying leaning wearing holding carrying""")
# A prompt with more articles than this is prose.
_FEW = 4
_LONGEST_TAG = 7
# What follows one of these belongs to its owner, and a later relation is still the owner's.
_OWNING = words("with wearing wears holding holds carrying has in")


class _Rank(IntEnum):
    """Which checks a long prompt keeps."""

    EXACT = 0  # Counts, quoted text and negations, which are never filler.
    MAIN = 1
    DETAIL = 2
    ASIDE = 3


@dataclass
class _Thing:
    noun: Noun
    presence: int
    rank: _Rank
    is_many: bool

    @property
    def be(self) -> str:
        return f"{'Are' if self.is_many else 'Is'} the {self.noun.text}"


@dataclass
class _Writer:
    # Nouns that the prompt gives different attributes: with two cups, "the cup" is ambiguous.
    shared: set[str]
    trusts_bare_words: bool
    checks: list[Check] = field(default_factory=list)
    ranks: list[_Rank] = field(default_factory=list)
    things: dict[str, _Thing] = field(default_factory=dict)
    places: dict[str, int] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    def add(self, question: str, rank: _Rank, *needs: _Thing, fix: str = "") -> int:
        if question.lower() not in self.places:
            self.places[question.lower()] = len(self.checks)
            self.checks.append(
                Check(question, fix, tuple(sorted({thing.presence for thing in needs})))
            )
            self.ranks.append(rank)
        return self.places[question.lower()]

    def _introduce(self, mention: Mention, noun: Noun, attributes: list[str]) -> _Thing:
        is_person = mention.is_bare and noun.text.lower() in _PEOPLE
        is_new = (
            mention.determiner in ("a", "an", "another") or mention.count is not None or is_person
        )
        rank = _Rank.DETAIL if is_new else _Rank.ASIDE
        if not self.things:
            rank = _Rank.MAIN
        is_many = noun.is_plural or (mention.count or 1) > 1
        described = " ".join([*(a.removeprefix("made of ") for a in attributes), noun.text])
        if mention.count is not None:
            question = (
                f"Are there {noun.text}?"
                if is_many
                else f"Is there {english.indefinite(noun.text)}?"
            )
            fix = f"Add {english.spelt(mention.count)} {described}"
        elif is_new:
            question, fix = (
                f"Is there {english.indefinite(noun.text)}?",
                f"Add {english.indefinite(described)}",
            )
        else:  # It may be plural or uncountable.
            article = "the " if mention.determiner else ""
            question, fix = (
                f"Does the image show {article}{noun.text}?",
                f"Add {article}{described}",
            )
        return _Thing(noun, self.add(question, rank, fix=fix), rank, is_many)

    def thing(self, mention: Mention) -> _Thing:
        attributes, noun = mention.split()
        # In "the dog runs", only the dog's earlier mention shows that there are no dog runs.
        if noun.is_plural and any(
            t.noun.head in noun.text.split()[:-1] for t in self.things.values()
        ):
            noun = Noun(noun.text.rpartition(" ")[0]) if mention.determiner == "the" else noun
        if noun.key in self.shared and attributes:
            named = [attribute.removeprefix("made of ") for attribute in attributes]
            attributes, noun = [], Noun(" ".join([*named, noun.text]))
        # "The fox" is the red fox of the sentence before.
        earlier = [
            t
            for t in self.things.values()
            if t.noun.head == noun.head and mention.determiner == "the"
        ]
        thing = self.things.get(noun.key) or (
            earlier[0] if earlier and noun.head not in self.shared else None
        )
        thing = thing or self.things.setdefault(
            noun.key, self._introduce(mention, noun, attributes)
        )
        if mention.count and mention.count <= MAX_COUNT:
            verb = "Is" if mention.count == 1 else "Are"
            amount = f"{english.spelt(mention.count)} {thing.noun.counted(mention.count)}"
            self.add(f"{verb} there exactly {amount}?", _Rank.EXACT, thing)
        for attribute in attributes:
            self.add(f"{thing.be} {attribute}?", thing.rank, thing)
        return thing

    def text(self, quotation: str, bearer: _Thing | None) -> None:
        if bearer and bearer.noun.head in _PEOPLE:
            self.skipped.append(quotation)  # It is spoken.
        elif bearer:
            verb = "Do" if bearer.is_many else "Does"
            self.add(f'{verb} the {bearer.noun.text} say "{quotation}"?', _Rank.EXACT, bearer)
        else:
            self.add(f'Does the image show the text "{quotation}"?', _Rank.EXACT)

    def relate(self, subject: _Thing, link: list[str], other: _Thing) -> None:
        link = [word for word in link if word not in ("is", "are", "that", "which")]
        phrase, rank = " ".join(link), max(subject.rank, other.rank, _Rank.DETAIL)
        pose, _, rest = phrase.partition(" ")
        is_posed = pose in _POSES
        relation = RELATIONS.get(rest if is_posed else phrase)
        if relation is None and pose in _ACTIONS and len(link) <= 2:
            relation = phrase
        # "A man in a suit" is no position.
        if relation and relation != "in" and subject is not other:
            self.add(f"{subject.be} {relation} the {other.noun.text}?", rank, subject, other)

    def _is_wanted(self, mention: Mention, link: list[str]) -> bool:
        if mention.determiner in _OWNED or link[-1:] in (["like"], ["as"]):
            return False
        if not mention.is_bare or mention.split()[0]:
            return True
        return self.trusts_bare_words and (
            not link or link[-1] in PREPOSITIONS | {"and", "of"} | _OWNING
        )

    def clause(self, found: list[Mention]) -> None:
        subject: _Thing | None = None
        for mention, following in zip(found, [*found[1:], Mention([])], strict=False):
            link, said = mention.link, " ".join(mention.words).lower()
            if _NEGATIONS & {*link, said}:
                return
            if mention.quotation:
                self.text(mention.quotation, subject if _SAYING & set(link) else None)
            elif (side := said.removesuffix(" side")) in SIDES:
                if subject and link[-1:] in (["on"], ["at"], ["in"], ["to"]):
                    self.add(
                        f"{subject.be} {SIDES[side]}?", max(subject.rank, _Rank.DETAIL), subject
                    )
            elif following.quotation and mention.split()[1].head in _WRITING:
                continue
            elif mention.is_style:
                self.skipped.append(said)
                # After "the lighting is" or "depth of", all is style. After "a photo of" it is not.
                is_picture = english.singular(said.split()[-1]) in _PICTURES
                if following.link[:1] in (["is"], ["are"]) or (
                    following.link == ["of"] and not is_picture
                ):
                    return
            elif mention.determiner == "no" or link[-1:] == ["without"] or mention.count == 0:
                self.add(f"Is the image free of any {said}?", _Rank.EXACT)
            elif self._is_wanted(mention, link):
                thing = self.thing(mention)
                if subject:
                    self.relate(subject, link, thing)
                subject = subject if subject and link and link[-1] in _OWNING else thing
            else:
                self.skipped.append(said)
                subject = None


def _with_places_as_links(found: Iterable[Mention]) -> list[Mention]:
    """In "to the left of the dog", the left is no thing but part of the link."""
    joined: list[Mention] = []
    for mention in found:
        place = " ".join(joined[-1].words).lower().removesuffix(" side") if joined else ""
        if place in {*SIDES, "front"} and mention.link == ["of"] and not mention.is_style:
            before = joined.pop()
            mention.link = [*before.link, *filter(None, [before.determiner]), place, "of"]
        joined.append(mention)
    return joined


def _shared_nouns(clauses: list[list[Mention]]) -> set[str]:
    colours: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for mention in (m for clause in clauses for m in clause if m.words and not m.is_style):
        attributes, noun = mention.split()
        if attributes and (mention.determiner != "the" or COLOURS & set(attributes)):
            colours[noun.key].add(tuple(attributes))
    return {noun for noun, ways in colours.items() if len(ways) > 1}


def _is_foreign(clause: str) -> bool:
    return bool(_NOT_ENGLISH.search(markup.QUOTATION.sub("", clause)))


def from_phrases(prompt: str) -> Checklist:
    parts = markup.split_outside_quotes(_CLAUSE_END, without_tags(prompt))
    texts = [text for part in parts if (text := CREDIT.sub("", part).strip())]
    clauses = [_with_places_as_links(mentions(text)) for text in texts if not _is_foreign(text)]
    # Prose has verbs and adjectives that look like things. A list of tags has only things.
    with_articles = [mention for clause in clauses for mention in clause if not mention.is_bare]
    sentences = [text for text in texts if len(text.split()) > _LONGEST_TAG]
    is_prose = len(with_articles) > _FEW or len(sentences) > 1
    writer = _Writer(_shared_nouns(clauses), trusts_bare_words=not is_prose)
    for clause in clauses:
        writer.clause(clause)
    for text in filter(_is_foreign, texts):
        if any(word in text for word in CHINESE_STYLE):
            writer.skipped.append(text)
        else:
            writer.add(f"Does the image show {text[:200]}?", _Rank.DETAIL)
    is_long = len(writer.checks) > MOST_MADE
    weighted = [
        replace(check, weight="nice") if is_long and rank == _Rank.ASIDE else check
        for check, rank in zip(writer.checks, writer.ranks, strict=True)
    ]
    checks, dropped = most_important(weighted, writer.ranks)
    credits = (credit[0].strip() for part in parts if (credit := CREDIT.search(part)))
    skipped = dict.fromkeys([*writer.skipped, *credits, *triggers(prompt)])
    return Checklist(checks, prompt, left_out=(*dropped, *skipped), dropped=tuple(dropped))
