"""Too many, or a forbidden thing: erase it with its shadow, and paint the ground."""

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
from .words import BARE_GROUND, several

_WAYS = 3
GROUND_STRENGTH = 0.6


def _least_missed_first(sight: Detections, boxes: Sequence[Box]) -> list[Outline]:
    """The cut-off, the least sure, the small, and those that hide no other."""
    own = sight.outlines(boxes)
    things, largest = [*own, *sight.outlines(sight.beside(boxes))], max(b.area for b in boxes)

    def ease(thing: Outline) -> float:
        is_cut_off = thing.is_traced and thing.is_cut_off
        freedom = 1.5 if is_cut_off else completeness(sight, thing, things)
        doubt = boxes.index(thing.box) / len(boxes)
        return freedom + 0.5 * doubt - 0.5 * thing.box.area / largest

    allowed = [thing for thing in own if not sight.is_protected(thing.shape)]
    return sorted(allowed, key=ease, reverse=True)


def erasing(situation: Situation, things: Sequence[Outline], words: str) -> Work | None:
    """With no painter, the editor is told `words` on the crop of each."""
    collage = Collage(situation.sight, things)
    if not collage.is_allowed:
        return None
    patches = collage.patches(collage.holes, situation.styled(BARE_GROUND), GROUND_STRENGTH)
    if situation.tools.takes_drafts:
        return Work(words, patches, collage.draw)
    told = Instruction.of(words, Scope.OBJECT, rearranges=True)
    return Work(words, tuple(replace(patch, model="editor", words=told) for patch in patches))


def _prepare(situation: Situation, fault: Fault, surplus: int, way: int) -> Work | None:
    assert fault.claim.subject
    subject, sight = fault.claim.subject, situation.sight
    chosen = _least_missed_first(sight, sight.boxes(subject))[way : way + surplus]
    if len(chosen) < surplus:
        return None
    # Only the region is taken from an editor, so it need not tell one from another.
    named = several(surplus, subject) if situation.tools.takes_drafts else f"every {subject.one}"
    return erasing(situation, chosen, f"Remove {named}")


def propose(situation: Situation) -> Iterator[Proposal]:
    tools = situation.tools
    for fault in situation.aimable("count", "absent") if tools.takes_drafts or tools.edits else ():
        found = len(situation.sight.boxes(fault.claim.subject))
        most = fault.claim.counts[-1] if fault.claim.kind == "count" else 0
        surplus = min(found, -fault.change) if fault.claim.kind == "count" else found
        if surplus > 0 and found > most:
            for way in range(min(_WAYS, found - surplus + 1)):
                prepare = partial(_prepare, situation, fault, surplus, way)
                if tools.takes_drafts:
                    yield Proposal(
                        "erase", fault, 0.75, prepare, way=way, is_checkable=True, by="painter"
                    )
                else:
                    yield Proposal("erase", fault, 0.5, prepare, way=way, by="editor on a crop")
