"""Leaves out the claims that no picture could meet together with those before them."""

from collections import defaultdict
from collections.abc import Sequence

from ..english.depiction import can_be_banned
from ..english.grammar import head
from .claims import DIRECTIONS, Claim
from .lettering import contains_letters
from .nouns import PLACES, Noun

_FRAME_CENTRE = "the middle of the frame"


def _words(text: str) -> set[str]:
    return set(text.lower().split())


class Consistency:
    """Admits claims one at a time, and refuses those that conflict with earlier ones.

    `wanted` is every claim of the scene, because asking for a thing outranks a ban on it, whichever
    comes first.
    """

    def __init__(self, wanted: Sequence[Claim]) -> None:
        self._counts: dict[str, range] = {}
        # By axis and thing, the things that lie further along.
        self._further: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._text_claims = [claim for claim in wanted if claim.kind == "text"]
        # By noun key, the words of each wanted thing's name and looks.
        self._words_by_thing: dict[str, set[str]] = defaultdict(set)
        self._nouns: dict[str, Noun] = {}
        for claim in wanted:
            if claim.subject and claim.kind in ("present", "count", "attribute"):
                looks = claim.value if claim.kind == "attribute" else ""
                self._nouns[claim.subject.key] = claim.subject
                self._words_by_thing[claim.subject.key] |= _words(f"{looks} {claim.subject.name}")

    def admits(self, claim: Claim) -> bool:
        """Returns whether the claim can be met with the others, and records it for later ones."""
        if claim.kind == "absent" and claim.subject:
            return not self._is_wanted(claim.subject)
        if claim.kind == "count" and claim.subject:
            return self._admits_count(claim.subject, claim.counts)
        if claim.kind == "text":
            return not any(self._is_part_of(claim, other) for other in self._text_claims)
        return self._admits_position(claim) if claim.kind == "position" else True

    def _is_wanted(self, banned: Noun) -> bool:
        """Returns whether the ban would forbid something that the scene asks for."""
        if self._text_claims and banned.name in ("text", "lettering", "word", "letter", "writing"):
            return True
        names = (noun.name for noun in self._nouns.values())
        is_asked_for = any(_words(banned.name) <= words for words in self._words_by_thing.values())
        return is_asked_for or not can_be_banned(banned.name, names)

    def _admits_count(self, noun: Noun, counts: range) -> bool:
        """Returns whether the count agrees with the scene's other things and earlier counts.

        Exactly one cup can't be asked for beside a red cup and a blue cup.
        """

        def is_rival(key: str) -> bool:
            other = self._nouns[key]
            is_one_of_them = key == noun.key or (other.which and other.name == noun.name)
            has_its_words = _words(noun.name) <= self._words_by_thing[key]
            return head(other.name) == head(noun.name) and has_its_words and not is_one_of_them

        is_alone = noun.owner is not None or not any(map(is_rival, self._words_by_thing))
        is_open_ended = counts[0] > 0 and len(counts) > 1
        return (is_alone or is_open_ended) and self._counts.setdefault(noun.key, counts) == counts

    def _is_part_of(self, claim: Claim, other: Claim) -> bool:
        """Returns whether the claim's text is already asked for as part of the other's.

        Read out with the longer text, it would seem to be written twice.
        """
        shares_bearer = claim.subject in (None, other.subject)
        is_lesser = len(claim.value) < len(other.value) or (other.subject and not claim.subject)
        return bool(shares_bearer and is_lesser and contains_letters(other.value, claim.value))

    def _lies_before(self, axis: str, start: str, end: str) -> bool:
        """Returns whether the positions recorded so far put `start` before `end` on the axis."""
        frontier, reached = [start], {start}
        while frontier:
            further = self._further[axis, frontier.pop()] - reached
            reached |= further
            frontier += further
        return end in reached

    def _admits_position(self, claim: Claim) -> bool:
        """Returns whether the position agrees with the earlier ones, and records it if so."""
        assert claim.subject
        subject = claim.subject.key
        other = claim.other.key if claim.other else _FRAME_CENTRE
        axis, sign = DIRECTIONS.get("on top of" if claim.value == "on" else claim.value, ("", 0))
        if subject == other or not sign:
            return subject != other
        first, last = (subject, other) if sign < 0 else (other, subject)
        for noun in claim.nouns:  # "The cup on the left" has a place by its name.
            if noun.which in PLACES and noun.which in DIRECTIONS:
                name_axis, name_sign = DIRECTIONS[noun.which]
                if name_sign < 0:
                    self._further[name_axis, noun.key].add(_FRAME_CENTRE)
                else:
                    self._further[name_axis, _FRAME_CENTRE].add(noun.key)
        if self._lies_before(axis, last, first):
            return False
        self._further[axis, first].add(last)
        return True
