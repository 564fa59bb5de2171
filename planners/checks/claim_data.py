"""Converts claims to and from JSON, for checks whose claim can't be parsed from the question."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from ...common.mllm import UnreadableError
from .claims import ANY_COUNT, Claim
from .kinds import KINDS
from .nouns import Noun


class _Data(BaseModel):
    """The JSON form of a claim. `least` and `most` are the ends of its range of counts."""

    kind: str
    subject: Noun | None = None
    value: str = ""
    least: int = Field(default=0, ge=0, le=ANY_COUNT[-1])
    most: int = Field(default=-1, ge=-1, le=ANY_COUNT[-1])
    other: Noun | None = None


def claim_to_json(claim: Claim) -> dict[str, Any]:
    """Returns the claim as a JSON object, without the fields that have their default values."""
    fields = {"subject": claim.subject, "value": claim.value, "other": claim.other}
    data = _Data(kind=claim.kind, least=claim.counts.start, most=claim.counts.stop - 1, **fields)  # type: ignore[arg-type]
    return data.model_dump(exclude_defaults=True)


def claim_from_json(json_value: Any) -> Claim:
    """Returns the claim in a JSON object. Raises UnreadableError if it is invalid or incomplete."""
    try:
        data = _Data.model_validate(json_value)
    except ValidationError as invalid:
        raise UnreadableError(
            f"A claim in its JSON is wrong: {invalid.errors()[0]['msg']}."
        ) from None
    claim = Claim(data.kind, data.subject, data.value, range(data.least, data.most + 1), data.other)
    has_valid_counts = claim.kind != "count" or 0 < len(claim.counts) < len(ANY_COUNT)
    has_subject = claim.subject or claim.kind in ("text", "other")
    has_value = claim.value or claim.kind in ("absent", "count", "other")
    if not (claim.kind in KINDS and has_valid_counts and has_subject and has_value):
        raise UnreadableError("A claim in its JSON is not whole. Delete it, and keep its question.")
    return claim


def matches_question(claim: Claim, question: str) -> bool:
    """Returns whether the claim still matches the question.

    It does not once someone has changed the question, and the question is then parsed afresh.
    """
    if claim.kind == "other":
        return all(noun.the in question for noun in claim.nouns)
    return question == " ".join(KINDS[claim.kind].question(claim).split())
