"""Mends a surplus or forbidden thing by erasing it with its shadow, and painting the ground."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ...common.instruction import Instruction, Scope
from ...common.pixels.boxes import Box
from ..seeing.detections import Detections
from ..seeing.outlines import Outline
from .drafting.collage import Collage
from .drafting.placing import completeness
from .proposal import Fault, Proposal, Situation, Work
from .words import BARE_GROUND, counted_phrase

_MAX_WAYS = 3
GROUND_STRENGTH = 0.6


def _least_missed_first(detections: Detections, boxes: Sequence[Box]) -> list[Outline]:
    """Returns the outlines of the unprotected boxes, the best to erase first.

    The best are cut off by the frame, least surely detected, small, or hiding no other.
    """
    candidates = detections.outlines(boxes)
    things = [*candidates, *detections.outlines(detections.other_boxes(boxes))]
    largest_area = max(box.area for box in boxes)

    def ease(thing: Outline) -> float:
        is_cut_off = thing.is_traced and thing.is_cut_off
        freedom = 1.5 if is_cut_off else completeness(detections, thing, things)
        doubt = boxes.index(thing.box) / len(boxes)
        return freedom + 0.5 * doubt - 0.5 * thing.box.area / largest_area

    allowed = [thing for thing in candidates if not detections.is_protected(thing.shape)]
    return sorted(allowed, key=ease, reverse=True)


def erase_work(situation: Situation, things: Sequence[Outline], words: str) -> Work | None:
    """Returns the work that erases the things, or None if a protected part would change.

    With no painter, the editor gets `words` as its instruction on the crop of each.
    """
    collage = Collage(situation.sight, things)
    if not collage.is_allowed:
        return None
    patches = collage.patches(collage.holes, situation.styled(BARE_GROUND), GROUND_STRENGTH)
    if situation.tools.takes_drafts:
        return Work(words, patches, collage.draw)
    instruction = Instruction.of(words, Scope.OBJECT, rearranges=True)
    return Work(
        words, tuple(replace(patch, model="editor", words=instruction) for patch in patches)
    )


def _prepare(situation: Situation, fault: Fault, surplus: int, way: int) -> Work | None:
    """Returns the work that erases `surplus` things, passing over the `way` best, or None."""
    assert fault.claim.subject
    subject, detections = fault.claim.subject, situation.sight
    chosen = _least_missed_first(detections, detections.boxes(subject))[way : way + surplus]
    if len(chosen) < surplus:
        return None
    # Only the region is taken from an editor, so it need not tell one from another.
    phrase = (
        counted_phrase(surplus, subject) if situation.tools.takes_drafts else f"every {subject.one}"
    )
    return erase_work(situation, chosen, f"Remove {phrase}")


def propose(situation: Situation) -> Iterator[Proposal]:
    """Yields a few choices of what to erase, for each surplus that the locator also finds."""
    tools = situation.tools
    for fault in (
        situation.aimable("count", "absent") if tools.takes_drafts or tools.has_editor else ()
    ):
        located_count = len(situation.sight.boxes(fault.claim.subject))
        max_count = fault.claim.counts[-1] if fault.claim.kind == "count" else 0
        surplus = (
            min(located_count, -fault.change) if fault.claim.kind == "count" else located_count
        )
        if surplus > 0 and located_count > max_count:
            for way in range(min(_MAX_WAYS, located_count - surplus + 1)):
                prepare = partial(_prepare, situation, fault, surplus, way)
                if tools.takes_drafts:
                    yield Proposal(
                        "erase", fault, 0.75, prepare, way=way, is_checkable=True, by="painter"
                    )
                else:
                    yield Proposal("erase", fault, 0.5, prepare, way=way, by="editor on a crop")
