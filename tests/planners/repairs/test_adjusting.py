"""The dials of a repair, and the correcting of a selection."""

import pytest
import torch

from grape_moce.common.pixels.layers import digest_of
from grape_moce.demo.scenes import render
from grape_moce.editors.editor import Settings
from grape_moce.planners.loop.orders import Order, Overrides
from shapes import CIRCLE, SQUARE, mended, scene_of

SCENE = {1: CIRCLE, 6: CIRCLE, 12: SQUARE}
ONE_CIRCLE = "Is there exactly one circle?"


class Recorder:
    """Keeps each draft, and tints it by the seed so that no two tries are one picture."""

    settings = Settings(1, resolution=96)

    def __init__(self):
        self.given = []

    def paint(self, image, mask, description, strength, seed, job):
        self.given.append({"words": description, "strength": strength, "seed": seed})
        return image * (1 - seed % 97 / 9700)


def again(**dials):
    """Returns what the painter got for our repair and for the user's, and the run."""
    ours = mended(SCENE, ONE_CIRCLE, Recorder()).history.attempts[1]
    order, painter = Order(do="again", on=ours.picture.digest, step=1, **dials), Recorder()
    run = mended(SCENE, ONE_CIRCLE, painter, overrides=Overrides((order,)))
    return *painter.given, run


@pytest.mark.parametrize("dial", [{"strength": 0.35}, {"words": "green grass"}])
def test_a_dial_reaches_the_painter_and_changes_nothing_else(dial):
    ours, theirs, run = again(**dial)
    assert (theirs, run.history.best) == (ours | dial, 2)


def test_a_dial_for_one_part_leaves_the_other_as_it_was():
    def moved(*more):
        order = Order(
            do="move", on=digest_of(render(SCENE)[None]), point=(0.375, 0.125), to=(0.875, 0.125)
        )
        overrides = Overrides((order, *more))
        return mended(
            SCENE, "Is there a square?", painter := Recorder(), overrides=overrides
        ), painter.given

    on = moved()[0].history.attempts[1].picture.digest
    _, (hole, landing, *again) = moved(Order(do="again", on=on, part=1, words="a plum"))
    assert again == [hole, landing | {"words": "a plum"}]
    assert "no part 2" in moved(Order(do="again", on=on, part=2, words="a plum"))[0].notes[0]


@pytest.mark.parametrize("growth", [-2, 4])
def test_growth_changes_what_is_taken_back(growth):
    *_, run = again(growth=growth)
    ours, theirs = (a.action.patches[0].region.bounds for a in run.history.attempts[1:])
    assert 96 * (theirs.width - ours.width) == pytest.approx(2 * growth, abs=3)


def test_another_try_of_our_own_repair_changes_only_the_seed():
    ours, theirs, run = again()
    assert [name for name in ours if ours[name] != theirs[name]] == ["seed"]
    assert [attempt.action.source for attempt in run.history.attempts[1:]] == [0, 0]


@pytest.mark.parametrize(("dial", "value"), [("strength", 1.5), ("growth", 300)])
def test_a_dial_out_of_range_is_named(dial, value):
    with pytest.raises(ValueError, match=dial):
        Order(do="again", on="0" * 12, **{dial: value})


def removed(**selection):
    original = mended(SCENE, "Is there a square?").history.attempts[0]
    order = Order(do="remove", on=original.picture.digest, point=(0.375, 0.125), **selection)
    return mended(SCENE, "Is there a square?", overrides=Overrides((order,)))


def test_a_part_can_be_added_to_a_selection_and_taken_from_it():
    sixth = 0.625, 0.375
    assert scene_of(removed(plus=[sixth])) == {12: SQUARE}
    assert scene_of(removed(plus=[sixth], minus=[sixth])) == {6: CIRCLE, 12: SQUARE}


def test_a_selection_with_nothing_left_is_refused_and_changes_nothing():
    run = removed(minus=[(0.375, 0.125)])
    assert torch.equal(run.history.result[0], render(SCENE))
    assert "nothing is left of the selection" in run.notes[0]
