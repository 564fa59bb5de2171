"""One thing that an image must get right, and the edit that would put it right."""

import re
from dataclasses import dataclass, field
from typing import Literal

from .claims import Claim
from .kinds import KINDS, parse

Weight = Literal["must", "nice"]
# In place of a claim, for a question that someone typed.
_AS_IT_READS = Claim("")
_FILLER = "sure so that it there is are the image picture shows has".split()


@dataclass(frozen=True)
class Check:
    question: str
    # Empty stands for the usual one.
    fix: str = ""
    # Earlier checks, by index, without which this one makes no sense.
    needs: tuple[int, ...] = ()
    weight: Weight = "must"
    claim: Claim = field(default=_AS_IT_READS, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "question", " ".join(self.question.split()))
        if self.claim is _AS_IT_READS:
            object.__setattr__(self, "claim", parse(self.question))
        object.__setattr__(self, "fix", " ".join(self.fix.split()) or self.usual_fix)

    @classmethod
    def of(cls, claim: Claim, needs: tuple[int, ...] = (), weight: Weight = "must") -> "Check":
        return cls(KINDS[claim.kind].question(claim), "", needs, weight, claim)

    @property
    def requirement(self) -> str:
        """The check as something to ask a generator for."""
        bare = self.question.rstrip("?？؟ ")
        verb, _, rest = bare.partition(" ")
        as_asked = rest if verb.lower() in ("is", "are") else bare
        return KINDS[self.claim.kind].requirement(self.claim) or as_asked

    @property
    def has_usual_fix(self) -> bool:
        """Whether the fix says no more than the usual one, as one that only repeats a count does."""
        _, *said = re.findall(r"\w+", self.fix.lower()) or [""]
        asked = {*re.findall(r"\w+", self.question.lower()), *_FILLER}
        repeats_count = self.claim.kind == "count" and self.claim.amount in self.fix.lower()
        return self.fix == self.usual_fix or (repeats_count and asked.issuperset(said))

    @property
    def usual_fix(self) -> str:
        """For when nothing is known of the image but that it fails."""
        fix = KINDS[self.claim.kind].fix(self.claim)
        return fix or f"Edit the image so this is true: {self.question}"
