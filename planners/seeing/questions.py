"""The ways of asking an MLLM about a check."""

from PIL import Image

from ...common.mllm import Question
from ...common.pixels.boxes import Box
from ..checks.check import Check
from ..checks.nouns import Noun, indefinite

_CROP_MARGIN_SHARE = 0.15
_OPPOSITES = {
    "to the left of": "to the right of",
    "to the right of": "to the left of",
    "above": "below",
    "below": "above",
    "under": "above",
    "on top of": "under",
    "on": "under",
    "in front of": "behind",
    "behind": "in front of",
    "next to": "next to",
}


def crop_around(box: Box) -> Box:
    """Returns the box with the margin that a judge is shown around it."""
    return box.grown(_CROP_MARGIN_SHARE)


def side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    pair = Image.new("RGB", (2 * left.width, left.height))
    pair.paste(left, (0, 0))
    pair.paste(right, (left.width, 0))
    return pair


def on_its_crop(check: Check) -> Check:
    """Returns the check as it is asked on a crop, where "the second sign" is only "the sign"."""
    return Check.of(check.claim.for_crop)


def how_many(noun: Noun) -> Question:
    """Returns the counting question in GenEval2's words, so that its score needs no other."""
    where = f"on {noun.owner.the}" if noun.owner else "in the image"
    return Question(f"How many {noun.many} are {where}?", "number")


def is_there(noun: Noun) -> Question:
    return Question(
        f"Are there any {noun.text}?" if noun.is_plural else f"Is there {indefinite(noun.text)}?"
    )


def as_written(check: Check) -> Question:
    """Returns the check's own question, reworded only if it is not really a question.

    That is so of a list of things, and of a "How many" that is followed by its answer.
    """
    claim = check.claim
    if claim.subject and not check.question.endswith(("?", "？", "؟")):
        if check.question.lower().startswith("how many"):
            return how_many(claim.subject)
        if not check.question.lower().startswith(("is ", "are ", "do ", "does ", "can ")):
            return Question(f"Does the image show {check.requirement}?")
    return Question(check.question)


def open_ended(check: Check) -> Question | None:
    """Returns a question that offers the model no answer to agree with, if the check has one."""
    claim = check.claim
    if claim.kind == "text":
        bearer = claim.subject.the if claim.subject else "the image"
        return Question(f"What text is written on {bearer}?", "words")
    if claim.subject and claim.kind == "count":
        return how_many(claim.subject)
    return is_there(claim.subject) if claim.subject and claim.kind == "absent" else None


def rephrased(check: Check) -> Question | None:
    """Returns a second way of asking, if any, for when there is nothing closer to look at."""
    claim = check.claim
    if claim.subject and claim.kind in ("present", "absent"):
        return how_many(claim.subject)
    if claim.subject and claim.kind == "attribute" and not claim.subject.is_particular:
        verb = "are" if claim.subject.is_plural else "is"
        return Question(f"Does the image show {claim.subject.text} that {verb} {claim.value}?")
    if claim.subject and claim.other and claim.value in _OPPOSITES:
        verb = "Are" if claim.other.is_plural else "Is"
        return Question(f"{verb} {claim.other.the} {_OPPOSITES[claim.value]} {claim.subject.the}?")
    return None
