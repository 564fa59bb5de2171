"""Fix Image's own proposals, with drafts that act on the boxes that were seen, wrong ones too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from torch import Tensor

from ....common.pixels.boxes import FRAME, Box
from ....common.pixels.shapes import Shape
from ....common.recipes import Patch
from ....planners.checks.looks import with_wanted_looks
from ....planners.loop.history import Action
from ....planners.repairs import every_repair
from ....planners.repairs.proposal import Proposal, Situation, Work
from ....planners.repairs.words import counted_phrase
from . import models
from .scenes import COLUMNS, ROWS, SUBJECTS, Cell, Prompt, cells_of, read, render
from .users import User

# As on real pictures with a real detector.
DRAFT_WORKS = {"erase": 0.85, "copy": 0.8, "lay out": 0.8, "move": 0.8}


def _cell(box: Box) -> Cell:
    return Cell(int(box.x * COLUMNS), int(box.y * ROWS))


def _strip(subject: str) -> Shape:
    """Regions serve only to tell that two subjects' drafts are apart."""
    left = SUBJECTS.index(subject) / len(SUBJECTS)
    return Shape.of_box(FRAME._replace(left=left + 0.05, right=left + 0.25))


@dataclass(frozen=True)
class Drafts:
    prompt: Prompt
    user: User

    def _draw(self, situation: Situation, proposal: Proposal, picture: Tensor) -> None:
        fault = proposal.fault
        assert fault
        subject, *others = (noun.name for noun in fault.claim.nouns)
        seen = list(map(_cell, situation.sight.located[subject]))
        luck = Random(f"{self.prompt.seed} {seen} {proposal.repair} {proposal.way}")
        canvas = models.Canvas(read(picture), luck, self.user)
        if luck.random() > self.user.rate(proposal.repair, DRAFT_WORKS[proposal.repair]):
            return
        if proposal.repair == "erase":
            for cell in luck.sample(seen, min(-fault.change, len(seen))):
                canvas.scene.pop(cell, None)
        elif proposal.repair == "move":
            (place, *_) = map(_cell, situation.sight.located[others[0]])
            canvas.move_beside(subject, place.column, to_the_left=True, only=seen)
        elif luck.choice(seen) in cells_of(canvas.scene, subject):  # A copy of nothing is nothing.
            canvas.recount(subject, fault.change)
        picture.copy_(render(canvas.scene))

    def _prepare(self, situation: Situation, proposal: Proposal) -> Work:
        fault = proposal.fault
        assert fault
        assert fault.claim.subject
        region = _strip(fault.claim.subject.name)
        if proposal.repair in DRAFT_WORKS:
            patch, draw = (
                Patch(region, "painter", "settle", "", ""),
                partial(self._draw, situation, proposal),
            )
            return Work(proposal.repair, (patch,), draw)
        words = fault.finding.check.fix
        if proposal.repair == "place":
            things = with_wanted_looks(fault.claim.subject, situation.checks)
            words = f"Add {counted_phrase(max(fault.change, 1), things)}"
        return Work(
            words,
            (Patch(region, "painter" if proposal.by == "painter" else "editor", "change", "", ""),),
        )

    def propose(self, situation: Situation) -> Iterator[Proposal]:
        for own in (proposal for repair in every_repair() for proposal in repair(situation)):
            is_aimed = own.fault and own.repair != "sentence"
            yield replace(own, prepare=partial(self._prepare, situation, own)) if is_aimed else own

    def finish(self, source: Tensor, action: Action) -> Tensor:
        """A painter keeps each change or undoes it. Work on a crop fares as a sentence does."""
        luck, keeps = (
            Random(f"painting {action.seed}"),
            self.user.rate("keeps", self.user.painter_keeps),
        )
        if not action.draft:
            is_hopeless = action.is_painted and not keeps
            words = "" if is_hopeless else action.instruction
            return models.edit(self.prompt, self.user, source, words, action.seed, is_on_crop=True)
        kept = {subject for subject in SUBJECTS if luck.random() < keeps}
        drafted = {
            cell: thing
            for cell, thing in read(action.draft.load()).items()
            if thing.subject in kept
        }
        undone = {cell: thing for cell, thing in read(source).items() if thing.subject not in kept}
        return render(drafted | undone)
