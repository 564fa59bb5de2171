"""What the panel's orders do, given through the API."""

import json

import pytest

from grape_moce.demo.judge import ExactJudge
from grape_moce.demo.scenes import render
from grape_moce.evaluation.workflow import Workflow
from grape_moce.planners.loop.orders import Order, Overrides
from grape_moce.planners.loop.status import verdict_of
from grape_moce.scripts.harness.graph import Graph
from helpers import Fix, fails, hosted, seen, values
from service import says
from shapes import CIRCLE, SQUARE, mended, scene_of

SCENE = {1: CIRCLE, 6: CIRCLE, 11: CIRCLE, 12: SQUARE}
SIXTH = [0.5, 0.25, 0.75, 0.5]


def hopeless(**options):
    return Fix("red circle", "a red circle and a green star", mends=False, **options)


def ordered(fix, report, *orders):
    return fix.wire(fix.end, choices=json.dumps({"pictures": {report["tag"]: orders}}))


def on(report, step, do, **more):
    return {"do": do, "on": report["attempts"][step]["picture"][:12], **more}


@pytest.mark.parametrize("cell", [1, 6, 11])
def test_target_takes_that_very_circle_with_an_editor_and_no_painter(server, cell):
    fix = Fix("red circle", "", steps="Remove the red circle").showing(server, render(SCENE))
    graph, (row, column) = fix.graph, divmod(cell, 4)
    masks = [graph.add("SolidMask", value=v, width=n, height=n) for v, n in ((0.0, 96), (1.0, 24))]
    place = {"x": 24 * column, "y": 24 * row, "operation": "add"}
    target = graph.add("MaskComposite", destination=masks[0], source=masks[1], **place)
    fix.wire(fix.start, target=target.first)
    left = values(server, graph, cells=graph.add("ReadCells", image=fix.end))["cells"]
    assert left == sorted(set(SCENE) - {cell})


def test_an_empty_target_changes_nothing_and_says_so(server):
    fix = Fix("red circle", "", steps="Remove the red circle")
    fix.wire(fix.start, target=fix.graph.add("SolidMask", value=0.0, width=8, height=8).first)
    _, (report,) = fix.run(server)
    assert (len(report["attempts"]), "target is empty" in report["notes"][0]) == (
        1,
        True,
    )


def test_an_action_costs_one_repair_and_one_look(server, service):
    fix = Fix("red circle", "", mends=False, checks="Is it night?", budget=3)
    service.script = [says("1. no")]
    _, (report,) = fix.wire(fix.start, mllm=hosted(server, fix.graph, service).first).run(server)
    orders = []
    for words in ("Make it blue", "Make it green"):
        before = len(seen(server, fix.edits)), len(service.requests)
        orders.append(on(report, -1, "change", box=[0, 0, 1, 1], words=words))
        _, (report,) = ordered(fix, report, *orders).run(server)
        assert len(seen(server, fix.edits)) == before[0] + 1
        assert len(service.requests) <= before[1] + 1
        assert report["chosen_step"] == len(report["attempts"]) - 1
    assert len(seen(server, fix.draws)) == 1


def test_going_on_never_undoes_what_was_asked_for():
    orders = Order(do="remove", on="0" * 12, box=SIXTH), Order(do="more")
    named = orders[0].model_copy(update={"on": ""})
    run = mended(SCENE, "Are there exactly three circles?", overrides=Overrides((named, orders[1])))
    assert (scene_of(run), run.spent) == ({1: CIRCLE, 11: CIRCLE, 12: SQUARE}, 2)
    assert run.stop_reason.startswith("the rest is left as you chose")


def test_a_missed_outline_that_the_user_adds_still_counts_after_a_repair():
    class Blinkered(ExactJudge):
        def locate(self, image, subjects, job):
            found = super().locate(image, subjects, job)
            return {name: [box for box in found[name] if list(box) != SIXTH] for name in found}

    mark = Order(do="mark", on="0" * 12, thing="circle", box=SIXTH).model_copy(update={"on": ""})
    overrides = Overrides((mark.model_copy(update={"after": 1}), Order(do="more")))
    run = mended(SCENE, "Are there exactly four circles?", judge=Blinkered(), overrides=overrides)
    assert (list(scene_of(run).values()).count(CIRCLE), verdict_of(run).is_green) == (4, True)


def test_try_more_and_take_touch_one_picture_of_a_batch(server):
    fix = hopeless(batch=4, budget=3)
    before, reports = fix.run(server)
    choices = {
        reports[1]["tag"]: [{"do": "more"}],
        reports[2]["tag"]: [on(reports[2], 1, "take", after=2)],
    }
    after, reports = fix.wire(fix.end, choices=json.dumps({"pictures": choices})).run(server)
    assert [len(report["attempts"]) for report in reports] == [3, 5, 2, 3]
    assert [a == b for a, b in zip(before["hashes"], after["hashes"], strict=True)] == [
        True,
        True,
        False,
        True,
    ]
    assert reports[2]["stopped_because"].startswith(
        "you chose this one. Still wrong: Is there a star?"
    )


def test_a_choice_lapses_with_a_word_when_its_picture_is_not_made_again(server):
    fix = hopeless(budget=3)
    _, (report,) = fix.run(server)
    ordered(fix, report, on(report, 2, "take"))
    _, (lapsed,) = fix.wire(fix.editor, editor=fix.miniature_editor()).run(server)
    assert lapsed["notes"] == [
        'Your "take" was not carried out: its picture is not among this run\'s.'
    ]


def test_a_stop_lapses_with_its_run(server):
    fix = hopeless(budget=3)
    _, (report,) = fix.run(server)
    _, (stopped,) = ordered(fix, report, {"do": "stop", "after": 2}).run(server)
    assert (len(stopped["attempts"]), stopped["stopped_because"][:14]) == (2, "you stopped it")
    _, (again,) = ordered(fix, report, {"do": "stop", "after": 2, "setup": "another"}).run(server)
    assert (len(again["attempts"]), "settings have changed" in again["notes"][0]) == (3, True)


def test_a_corrected_step_stays_with_its_picture(server):
    fix = Fix("red circle", "", steps="Add a blue star")
    _, (report,) = fix.run(server)
    ordered(fix, report, on(report, 0, "reword", old="Add a blue star", words="Add a green star"))
    assert fix.run(server)[1][0]["attempts"][-1]["instruction"] == "Add a green star"
    _, (other,) = fix.wire(fix.seed, value=2).run(server)
    assert other["attempts"][-1]["instruction"] == "Add a blue star"


def test_two_typed_steps_that_the_judge_undid_can_both_be_kept(server):
    fix = Fix("red circle", "", mends=False, steps="Add a star\nAdd a square")
    _, (report,) = fix.run(server)
    assert report["chosen_step"] == 0
    first = on(report, 1, "go on", after=len(report["attempts"]))
    _, (report,) = ordered(fix, report, first).run(server)
    second = next(own for own in report["attempts"] if own.get("from_step") == 1)
    _, (report,) = ordered(fix, report, first, on(report, second["step"], "go on")).run(server)
    kept = [own["instruction"] for own in report["attempts"][1:] if own["kept"]]
    assert kept == ["Add a star", "Add a square"]


def test_asking_first_spends_nothing_and_a_sweep_refuses_it(server):
    fix = hopeless(ask_first=True)
    got = values(server, Graph(dict(fix.graph.nodes)), before=fix.image, after=fix.end)
    assert (got["before"], seen(server, fix.edits)) == (got["after"], [])
    assert fix.run(server)[1][0]["waiting"]
    with pytest.raises(ValueError, match="ask_first"):
        Workflow(fix.graph.nodes, fix.end.id, {"after": fix.end.id})


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ({"do": "burn"}, r"at pictures\.tag\.0\.do"),
        ({"do": "remove", "on": "a" * 12}, "either a box or a point"),
        ({"do": "remove", "on": "../../etc", "point": [0, 0]}, r"tag\.0\.on"),
        (
            {"do": "copy", "on": "a" * 12, "box": [0, 0, 2, 1]},
            r"0\.box\.2: .*less than or equal to 1",
        ),
        ({"do": "change", "on": "a" * 12, "point": [0, 0], "words": "w" * 1001}, r"0\.words"),
    ],
)
def test_a_malformed_order_is_refused_with_its_place(server, order, cause):
    fix = hopeless(choices=json.dumps({"pictures": {"tag": [order]}}))
    fails(server, fix.graph, fix.end, cause)


def test_too_many_orders_are_refused(server):
    fix = hopeless(choices=json.dumps({"pictures": {"tag": [{"do": "more"}] * 201}}))
    fails(server, fix.graph, fix.end, "at most 200")
