"""A claim as JSON, for a check that its question alone would not bring back."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from ...common.mllm import UnreadableError
from .claims import ANY_COUNT, Claim
from .kinds import KINDS
from .nouns import Noun


class _Data(BaseModel):
    kind: str
    subject: Noun | None = None
    value: str = ""
    least: int = Field(default=0, ge=0, le=ANY_COUNT[-1])
    most: int = Field(default=-1, ge=-1, le=ANY_COUNT[-1])
    other: Noun | None = None


def as_data(claim: Claim) -> dict[str, Any]:
    named = {"subject": claim.subject, "value": claim.value, "other": claim.other}
    data = _Data(kind=claim.kind, least=claim.counts.start, most=claim.counts.stop - 1, **named)  # type: ignore[arg-type]
    return data.model_dump(exclude_defaults=True)


def claim_from(given: Any) -> Claim:
    try:
        data = _Data.model_validate(given)
    except ValidationError as invalid:
        raise UnreadableError(
            f"A claim in its JSON is wrong: {invalid.errors()[0]['msg']}."
        ) from None
    claim = Claim(data.kind, data.subject, data.value, range(data.least, data.most + 1), data.other)
    is_counted = claim.kind != "count" or 0 < len(claim.counts) < len(ANY_COUNT)
    has_subject = claim.subject or claim.kind in ("text", "other")
    has_value = claim.value or claim.kind in ("absent", "count", "other")
    if not (claim.kind in KINDS and is_counted and has_subject and has_value):
        raise UnreadableError("A claim in its JSON is not whole. Delete it, and keep its question.")
    return claim


def is_about(claim: Claim, question: str) -> bool:
    """False once someone has changed the question, which then speaks for itself."""
    if claim.kind == "other":
        return all(noun.the in question for noun in claim.nouns)
    return question == " ".join(KINDS[claim.kind].question(claim).split())
