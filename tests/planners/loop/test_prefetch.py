"""The text encoder comes to the card once for all the words that a run is likely to need."""

from types import SimpleNamespace

import pytest

from grape_moce.common.job import Job
from grape_moce.demo.judge import ExactJudge
from grape_moce.demo.scenes import Thing, render
from grape_moce.editors.conditioning_cache import ConditioningCache
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.loop.fix import start, step
from grape_moce.planners.loop.prefetch import likely_texts
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.task import Checker, Task
from grape_moce.planners.plan import Plan


def circles(count):
    return render(dict.fromkeys(range(count), Thing("red", "circle")))[None]


def test_nothing_is_guessed_until_a_second_edit_and_then_the_rest_of_a_count_is():
    checker = Checker(ExactJudge(), read_checklist("Are there exactly two circles?"), replans=False)
    run = start(Run(Task(Plan("aligned", ()), 0, checker, locator=ExactJudge())), circles(6), Job())
    assert likely_texts([run]) == ([run.pending.instruction], [])
    run = step(run, circles(5), Job())
    (foreseen, _), told = likely_texts([run]), []
    for count in (4, 3, 2):
        told.append(run.pending.instruction)
        run = step(run, circles(count), Job())
    assert set(told) <= set(foreseen)
    assert len(set(told)) == 3


@pytest.mark.parametrize(("loaded", "first_visit"), [(0, ["a", "b", "c"]), (8, ["a"])])
def test_it_works_ahead_only_for_an_encoder_that_is_off_the_card(loaded, first_visit):
    sizes = {"loaded_size": lambda: loaded, "model_size": lambda: 8}
    patcher, encoded = SimpleNamespace(load_device="card", offload_device="cpu", **sizes), []
    texts = ConditioningCache(
        SimpleNamespace(patcher=patcher), lambda text: encoded.append(text) or [text]
    )
    texts.upcoming = ["a", "b", "c"]
    texts.get_or_encode("a")
    assert encoded == first_visit
    assert [texts.get_or_encode(text) for text in "bcab"] == [["b"], ["c"], ["a"], ["b"]]
    assert encoded == ["a", "b", "c"]
