"""Pointed repairs on pictures that are large or cut out, with models that do what a test says."""

from dataclasses import dataclass, field
from itertools import pairwise

import pytest
import torch

from grape_moce.common.job import Job
from grape_moce.editors.cropping import Finisher
from grape_moce.editors.editor import Settings
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.loop import report
from grape_moce.planners.loop.fix import start, step
from grape_moce.planners.loop.inputs import draft_of
from grape_moce.planners.loop.orders import Order, Overrides
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.status import verdict_of
from grape_moce.planners.loop.task import Checker, Task
from grape_moce.planners.plan import Plan
from grape_moce.planners.repairs.proposal import Tools
from grape_moce.scripts.benchmarks.large import BallFinder, DriftingPainter

BOX = 0.1, 0.35, 0.4, 0.65
CHECK = "Is there a ball?"


@dataclass
class Whitener:
    """Turns what is red white, or else does nothing."""

    acts: bool = True
    settings: Settings = Settings(1, resolution=256)
    told: list = field(default_factory=list)

    def edit(self, images, instruction, *how):
        self.told.append(instruction)
        for image in images:
            yield image.masked_fill(self.acts & (image[..., :1] - image[..., 1:2] > 0.05), 0.96)


def ball(side=256, channels=3):
    picture = torch.full((1, side, side, channels), 0.5 if channels == 3 else 0.0)
    across = torch.linspace(0, 1, side)
    is_ball = (across[:, None] - 0.5) ** 2 + (across - 0.25) ** 2 < 0.14**2
    picture[0, is_ball] = torch.tensor([0.95, 0.05, 0.05, 1][:channels])
    return picture


def order(do, **more):
    return Overrides((Order(do=do, on="0" * 12, box=BOX, **more).model_copy(update={"on": ""}),))


def obeyed(picture, overrides, editor=None, painter=None, **more):
    checker = Checker(finder := BallFinder(), read_checklist(CHECK), replans=False)
    tools = Tools(bool(editor), takes_drafts=bool(painter), paints=bool(painter), may_aim=True)
    run = Run(
        Task(Plan("aligned"), 0, checker, locator=finder, tools=tools, **more), overrides=overrides
    )
    run = start(run, picture, Job())
    while action := run.pending:
        finished = Finisher(editor, painter).finish(draft_of(run), action.patches, 0, Job())
        run = step(run, finished, Job())
    return run, run.history.result


@pytest.mark.parametrize("do", ["remove", "redraw"])
@pytest.mark.parametrize("column", [254, 255, 256, 257])
def test_a_protected_line_one_pixel_wide_keeps_its_pixels(do, column):
    picture, protect = ball(1024), torch.zeros(1, 1024, 1024)
    protect[:, 450:570, column] = 1
    _, result = obeyed(picture, order(do), painter=DriftingPainter(0.3), protect=protect)
    assert torch.equal(result[protect > 0], picture[protect > 0])


def test_a_thing_that_is_moved_on_a_cut_out_takes_its_alpha_with_no_painter():
    _, result = obeyed(ball(channels=4), order("move", to=(0.75, 0.5)), Whitener())
    assert result[0, 128, [64, 192], 3].tolist() == [0, 1]


def test_a_thing_that_is_made_white_on_a_cut_out_stays():
    picture = ball(channels=4)
    _, result = obeyed(picture, order("change", words="Make it white"), Whitener())
    assert result[0, 128, 64].min() > 0.9
    assert (result[..., 3] >= picture[..., 3]).all()


def test_removing_a_part_of_the_target_goes_to_the_editor():
    picture, editor, painter = ball(), Whitener(), DriftingPainter()
    overrides = Overrides(target=(picture[..., 0] > 0.9).float(), target_steps=("Remove the ring",))
    obeyed(picture, overrides, editor, painter)
    assert (editor.told, painter.given) == (["Remove the ring"], [])


def test_an_order_that_changed_nothing_is_not_called_done():
    run, _ = obeyed(ball(), order("change", words="Make it white"), Whitener(acts=False))
    assert not verdict_of(run).is_green
    assert "as you asked" not in report.status_line(run)
    assert "the model changed nothing" in report.status_line(run)


def test_corrections_past_their_limit_lapse():
    questions = [CHECK, *(f"Is it day {number}?" for number in range(25))]
    orders = (Order(do="correct", old=old, words=new) for old, new in pairwise(questions))
    run, _ = obeyed(ball(32), Overrides(tuple(orders)), Whitener())
    assert run.task.checker.checklist.questions == ["Is it day 23?"]
    assert "the limit is 24" in report.status_line(run)
