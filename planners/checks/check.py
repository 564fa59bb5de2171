"""One thing that an image must get right, and the edit that would put it right."""

import re
from dataclasses import dataclass, field
from typing import Literal

from .claims import Claim
from .kinds import KINDS, parse

Weight = Literal["must", "nice"]
# The default claim, for a question that someone typed. It is replaced by parsing the question.
_PARSE_FROM_QUESTION = Claim("")
_FILLER_WORDS = "sure so that it there is are the image picture shows has number of to".split()


@dataclass(frozen=True)
class Check:
    """A yes/no question about an image, with what it claims and how to fix a failure."""

    question: str
    # The edit instruction to use if the check fails. If it is empty, `usual_fix` takes its place.
    fix: str = ""
    # Earlier checks, by index, without which this one makes no sense.
    needs: tuple[int, ...] = ()
    weight: Weight = "must"
    claim: Claim = field(default=_PARSE_FROM_QUESTION, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "question", " ".join(self.question.split()))
        if self.claim is _PARSE_FROM_QUESTION:
            object.__setattr__(self, "claim", parse(self.question))
        object.__setattr__(self, "fix", " ".join(self.fix.split()) or self.default_fix)

    @classmethod
    def of(cls, claim: Claim, needs: tuple[int, ...] = (), weight: Weight = "must") -> "Check":
        """Returns the check for a claim, with its question worded from the claim."""
        return cls(KINDS[claim.kind].question(claim), "", needs, weight, claim)

    @property
    def requirement(self) -> str:
        """Returns the check worded as something to ask a generator for."""
        question = self.question.rstrip("?？؟ ")
        verb, _, rest = question.partition(" ")
        as_asked = rest if verb.lower() in ("is", "are") else question
        return KINDS[self.claim.kind].requirement(self.claim) or as_asked

    @property
    def has_default_fix(self) -> bool:
        """Returns whether the fix says no more than the usual one.

        A fix that only repeats the count in the question says no more.
        """
        _, *fix_words = re.findall(r"\w+", self.fix.lower()) or [""]
        question_words = {*re.findall(r"\w+", self.question.lower()), *_FILLER_WORDS}
        repeats_count = self.claim.kind == "count" and self.claim.amount in self.fix.lower()
        return self.fix == self.default_fix or (
            repeats_count and question_words.issuperset(fix_words)
        )

    @property
    def default_fix(self) -> str:
        """Returns the default fix, for when nothing is known of the image but that it fails."""
        fix = KINDS[self.claim.kind].fix(self.claim)
        return fix or f"Edit the image so this is true: {self.question}"
