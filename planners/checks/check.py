"""One thing that an image must get right, and the edit that would put it right."""

from dataclasses import dataclass, field
from typing import Literal

from .claims import Claim, parse

Weight = Literal["must", "nice"]
_TOWARDS = {"on": "onto"}


@dataclass(frozen=True)
class Check:
    question: str
    # Empty stands for the usual one.
    fix: str = ""
    # Earlier checks, by index, without which this one makes no sense.
    needs: tuple[int, ...] = ()
    weight: Weight = "must"
    claim: Claim = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "question", " ".join(self.question.split()))
        object.__setattr__(self, "claim", parse(self.question))
        object.__setattr__(self, "fix", " ".join(self.fix.split()) or self.usual_fix)

    @property
    def requirement(self) -> str:
        """The check as something to ask a generator for."""
        claim = self.claim
        thing = claim.subject.text if claim.subject else "image"
        match claim.kind:
            case "present":
                return claim.value
            case "absent":
                return f"no {thing}"
            case "count":
                assert claim.subject
                return f"{claim.amount} {claim.subject.counted(claim.count)}"
            case "attribute" | "position":
                return f"the {thing} {claim.place}"
            case "text":
                return f'the {thing} saying "{claim.value}"'
        verb, _, rest = (bare := self.question.rstrip("?？؟ ")).partition(" ")
        return rest if verb.lower() in ("is", "are") else bare

    @property
    def has_usual_fix(self) -> bool:
        """A count's fix that only repeats the number says no more than the usual one."""
        is_bare_count = self.claim.kind == "count" and self.claim.amount in self.fix.lower()
        return self.fix == self.usual_fix or is_bare_count

    @property
    def usual_fix(self) -> str:
        """For when nothing is known of the image but that it fails."""
        claim = self.claim
        thing = claim.subject.text if claim.subject else ""
        match claim.kind:
            case "present":
                return f"Add {claim.value[0].lower()}{claim.value[1:]}"
            case "absent":
                return f"Remove the {thing}"
            case "count":
                return f"Show {self.requirement}"
            case "attribute":
                return f"Make the {thing} {claim.value.replace('made of', 'out of').removeprefix('made ')}"
            case "position":
                start, _, rest = claim.place.partition(" ")
                towards = _TOWARDS.get(start, start) if claim.other else "to"
                return f"Move the {thing} {towards} {rest}"
            case "text" if thing:
                return f'Make the {thing} say "{claim.value}"'
            case "text":
                return f'Write the text "{claim.value}"'
        return f"Edit the image so this is true: {self.question}"
