"""Leaves out the claims that no picture could meet together with those before them."""

from collections import defaultdict
from collections.abc import Sequence

from ..english.depiction import can_be_banned
from ..english.grammar import head
from .claims import DIRECTIONS, Claim
from .lettering import holds_letters
from .nouns import PLACES, Noun

_FRAME = "the middle of the frame"


def _words(text: str) -> set[str]:
    return set(text.lower().split())


class Consistency:
    """`wanted` is every claim of the scene, since a wish outranks a ban wherever it stands."""

    def __init__(self, wanted: Sequence[Claim]) -> None:
        self._counts: dict[str, range] = {}
        # By axis and thing, the things that lie further along.
        self._further: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._texts = [claim for claim in wanted if claim.kind == "text"]
        self._things: dict[str, set[str]] = defaultdict(set)
        self._nouns: dict[str, Noun] = {}
        for claim in wanted:
            if claim.subject and claim.kind in ("present", "count", "attribute"):
                looks = claim.value if claim.kind == "attribute" else ""
                self._nouns[claim.subject.key] = claim.subject
                self._things[claim.subject.key] |= _words(f"{looks} {claim.subject.name}")

    def admits(self, claim: Claim) -> bool:
        if claim.kind == "absent" and claim.subject:
            return not self._is_wanted(claim.subject)
        if claim.kind == "count" and claim.subject:
            return self._has_room(claim.subject, claim.counts)
        if claim.kind == "text":
            return not any(self._is_part(claim, other) for other in self._texts)
        return self._can_place(claim) if claim.kind == "position" else True

    def _is_wanted(self, banned: Noun) -> bool:
        if self._texts and banned.name in ("text", "lettering", "word", "letter", "writing"):
            return True
        names = (noun.name for noun in self._nouns.values())
        is_asked_for = any(_words(banned.name) <= words for words in self._things.values())
        return is_asked_for or not can_be_banned(banned.name, names)

    def _has_room(self, noun: Noun, counts: range) -> bool:
        """Exactly one cup can't be asked for beside a red cup and a blue cup."""

        def is_rival(key: str) -> bool:
            other = self._nouns[key]
            is_one_of_them = key == noun.key or (other.which and other.name == noun.name)
            is_of_its_kind = head(other.name) == head(noun.name)
            return is_of_its_kind and _words(noun.name) <= self._things[key] and not is_one_of_them

        is_alone = noun.owner is not None or not any(map(is_rival, self._things))
        is_open_ended = counts[0] > 0 and len(counts) > 1
        return (is_alone or is_open_ended) and self._counts.setdefault(noun.key, counts) == counts

    def _is_part(self, claim: Claim, other: Claim) -> bool:
        """Read out with the longer text, it would seem to be written twice."""
        shares_bearer = claim.subject in (None, other.subject)
        is_lesser = len(claim.value) < len(other.value) or (other.subject and not claim.subject)
        return bool(shares_bearer and is_lesser and holds_letters(other.value, claim.value))

    def _lies_before(self, axis: str, start: str, end: str) -> bool:
        waiting, reached = [start], {start}
        while waiting:
            further = self._further[axis, waiting.pop()] - reached
            reached |= further
            waiting += further
        return end in reached

    def _can_place(self, claim: Claim) -> bool:
        assert claim.subject
        own, other = claim.subject.key, claim.other.key if claim.other else _FRAME
        axis, sign = DIRECTIONS.get("on top of" if claim.value == "on" else claim.value, ("", 0))
        if own == other or not sign:
            return own != other
        first, last = (own, other) if sign < 0 else (other, own)
        for noun in claim.nouns:  # "The cup on the left" has a place by its name.
            if noun.which in PLACES and noun.which in DIRECTIONS:
                along, way = DIRECTIONS[noun.which]
                near, far = (noun.key, _FRAME) if way < 0 else (_FRAME, noun.key)
                self._further[along, near].add(far)
        if self._lies_before(axis, last, first):
            return False
        self._further[axis, first].add(last)
        return True
