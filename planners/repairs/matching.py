"""Matches things of one kind to the prompt by their looks, to tell a wrong look from a missing thing."""

from ...common.instruction import Instruction, Scope
from ...common.mllm import Question, probability_of_yes
from ..checks.looks import split_looks
from ..checks.nouns import Noun
from ..seeing import questions, witnesses
from ..seeing.outlines import Outline
from .drafting.colours import colour_distance, colour_named, main_colour
from .proposal import Fault, Situation

# Each may cost a look at its crop.
_MAX_THINGS = 12


def miscast(situation: Situation, fault: Fault) -> list[Outline]:
    """Returns things that could be the missing ones with another look, as a black bag for a red one.

    They are those of its plain kind that the rest of the prompt has no use for.
    """
    from scipy.optimize import linear_sum_assignment

    subject, detections = fault.claim.subject, situation.sight
    is_short = fault.claim.kind == "present" or (fault.claim.kind == "count" and fault.change > 0)
    if not (subject and is_short and situation.tools.may_aim) or subject.is_particular:
        return []
    look, kind = split_looks(subject.name)
    if not look or not 0 < len(boxes := detections.find([kind]).get(kind, ())) <= _MAX_THINGS:
        return []
    things = [t for t in detections.outlines(boxes) if not detections.is_protected(t.shape)]
    looks = [*[look] * (fault.count or 0), *_other_looks(situation, subject, kind)]
    taken: set[int] = set()
    if looks and things:
        misfits = [
            [_misfit(situation, thing, kind, wanted) for thing in things] for wanted in looks
        ]
        taken = set(linear_sum_assignment(misfits)[1])
    return [thing for i, thing in enumerate(things) if i not in taken][: max(fault.change, 1)]


def order_for_look(situation: Situation, fault: Fault, thing: Outline) -> Instruction:
    """Returns an order for the whole frame that gives a miscast thing the look that is missing."""
    assert fault.claim.subject
    look, kind = split_looks(fault.claim.subject.name)
    ordered = sorted(situation.sight.find([kind])[kind], key=lambda box: box.x)
    sides = {ordered[0]: " on the left", ordered[-1]: " on the right"} if ordered[1:] else {}
    where = sides.get(thing.box, " in the middle" if sides else "")
    return Instruction.of(f"Make the {kind}{where} {look}", Scope.OBJECT)


def _other_looks(situation: Situation, subject: Noun, kind: str) -> list[str]:
    """Returns a look for each other thing of that kind that the prompt asks for."""
    wanted: dict[str, int] = {}
    for claim in (check.claim for check in situation.checks):
        if claim.subject and claim.subject.name != subject.name and claim.kind != "absent":
            look, other_kind = split_looks(claim.subject.name)
            if look and other_kind == kind:
                wanted[look] = max(wanted.get(look, 1), claim.counts[0] if claim.counts else 1)
    return [look for look, count in wanted.items() for _ in range(count)]


def _misfit(situation: Situation, thing: Outline, kind: str, look: str) -> float:
    """Returns how ill a look suits a thing: by its pixels for a colour, and otherwise by the judge."""
    detections = situation.sight
    if colour := colour_named(look):
        return colour_distance(main_colour(detections.picture, thing.shape), colour)
    question, crop = Question(f"Is the {kind} {look}?"), questions.crop_around(thing.box)
    answer = witnesses.ask_one(
        situation.mllm, crop.crop(detections.image), question, detections.job
    )
    return 1 - probability_of_yes(answer)
