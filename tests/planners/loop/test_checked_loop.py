"""The checked loop on pictures of shapes, with editors that do just what a test says."""

import json
from dataclasses import replace
from itertools import product
from random import Random

import numpy as np
import pytest
import torch

from grape_moce.common.job import Job
from grape_moce.common.pixels.pictures import to_pil
from grape_moce.common.pixels.seams import paste_back, without_drift
from grape_moce.demo import graphs, reader
from grape_moce.demo.judge import ExactJudge
from grape_moce.demo.lessons import scatter
from grape_moce.demo.scenes import Thing, render
from grape_moce.planners.checks.check import Check
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.checks.steps import steps_for
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.planners.loop import report
from grape_moce.planners.loop.fix import start, step
from grape_moce.planners.loop.inputs import region_of
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.task import Checker, Task
from grape_moce.planners.plan import Plan
from grape_moce.planners.replies import read_typed_plan
from grape_moce.scripts.benchmarks.unchanged import textured
from grape_moce.scripts.harness.graph import Graph
from helpers import Loop, seen, values
from shapes import COUNTS
from witnesses import Asked, row

CIRCLE, SQUARE, STAR = Thing("red", "circle"), Thing("blue", "square"), Thing("green", "star")
FIVE = {**dict.fromkeys(range(5), CIRCLE), 15: SQUARE}
THREE = "Are there exactly three circles?"


def begin(scene, checks, steps=(), has_locator=True, **more):
    checker = Checker(ExactJudge(), read_checklist(checks, "a prompt"), replans=False)
    plan = Plan("edit" if steps else "aligned", tuple(steps))
    run = Run(Task(plan, 0, checker, locator=ExactJudge() if has_locator else None, **more))
    return start(run, render(scene)[None], Job())


def play(scene, checks, editor, steps=(), **more):
    """Gives the final scene, the instructions and the report."""
    run, told = begin(scene, checks, steps, **more), []
    while action := run.pending:
        told.append(action.instruction or "regenerate")
        source = dict(reader.read(run.history.picture(action.source or 0)[0]))
        run = step(run, render(editor(source, told[-1]))[None], Job())
    return reader.read(run.history.result[0]), told, report.as_json(run)


def one_at_a_time(scene, instruction):
    if instruction.startswith("Add"):
        return {**scene, min(set(range(16)) - set(scene)): CIRCLE}
    last = max(cell for cell in scene if scene[cell] == CIRCLE)
    return {cell: thing for cell, thing in scene.items() if cell != last}


@pytest.mark.parametrize("has_locator", [True, False])
def test_coming_nearer_is_a_gain_and_the_words_follow_the_count(has_locator):
    scene, told, _ = play(FIVE, THREE, one_at_a_time, has_locator=has_locator)
    assert told == ["Remove the two rightmost circles", "Remove the rightmost circle"]
    assert list(scene.values()).count(CIRCLE) == 3
    _, told, _ = play({0: CIRCLE}, THREE, one_at_a_time, has_locator=has_locator)
    assert told == ["Add two more circles, like the other", "Add one more circle, like the others"]


def test_what_is_added_is_described_as_the_other_checks_want_it():
    run = begin({0: CIRCLE}, f"{THREE}\nAre the circles red?")
    assert run.pending.instruction == "Add two more red circles, like the other"


def test_a_new_image_with_a_double_does_not_replace_the_original():
    checker = Checker(
        ExactJudge(), read_checklist("Is there a circle?", "a circle"), "best_of_n", 2
    )
    run = start(
        Run(Task(Plan("aligned"), 0, checker, True, locator=ExactJudge())), render({})[None], Job()
    )
    assert step(run, render({0: CIRCLE, 1: CIRCLE})[None], Job()).history.best == 0


def test_the_users_words_come_first_then_the_planners_and_then_ours():
    step = "Remove the two circles on the far right"
    bare = f"{THREE} | Make the number of circles exactly three"
    assert play(FIVE, bare, one_at_a_time, [step])[1] == [step, "Remove the rightmost circle"]
    assert (
        play(FIVE, f"{THREE} | Erase a circle", one_at_a_time, [step])[1] == ["Erase a circle"] * 2
    )


@pytest.mark.parametrize(
    ("question", "step", "mends"),
    [
        ("Is the car red?", "Remove the red hydrant in front of the car", False),
        ("Is the car red?", "Paint the blue car red", True),
        ("Is the car red?", "Replace the van with a red car", True),
        ("Is there a stop sign?", "Remove the duplicate stop sign", False),
        ("Is there a dog?", "Add a dog bowl", False),
        ("Are there exactly three ducks?", "Add a hat to the duck", False),
        ("Is the cat to the left of the dog?", "Move the dog to the right", True),
    ],
)
def test_a_step_is_a_checks_fix_only_if_it_would_mend_it(question, step, mends):
    assert bool(steps_for([step], Check(question))) == mends


@pytest.mark.parametrize("obeys", [True, False])
def test_a_step_that_no_check_covers_is_made_and_judged_by_comparing(obeys):
    step = "Remove the duplicate circle"
    editor = one_at_a_time if obeys else lambda scene, instruction: {**scene, 9: STAR}
    scene, told, report = play({0: CIRCLE, 1: CIRCLE}, "Is there a circle?", editor, [step])
    assert (told, len(scene)) == (([step], 1) if obeys else ([step] * 2, 2))
    assert (step in report["stopped_because"]) != obeys


def test_a_step_that_was_not_needed_is_named():
    _, told, report = play({0: CIRCLE}, "Is there a circle?", None, ["Add a circle"])
    assert (told, report["plan_steps_not_tried"]) == ([], ["Add a circle"])
    assert "Add a circle" in report["stopped_because"]


@pytest.mark.parametrize("has_locator", [True, False])
@pytest.mark.parametrize("extra", [CIRCLE, STAR])
def test_no_extra_survives_an_edit(extra, has_locator):
    results = iter([{0: CIRCLE, 10: extra}, {0: CIRCLE}])
    scene, _, _ = play(
        {15: SQUARE},
        "Is there a circle?",
        lambda scene, _: scene | next(results),
        has_locator=has_locator,
    )
    assert scene == {0: CIRCLE, 15: SQUARE}


def test_what_was_right_is_put_back():
    def clumsy(scene, instruction):
        return {**one_at_a_time(scene, instruction), 15: STAR, 12: SQUARE}

    scene, told, report = play(FIVE, f"{THREE}\nIs the square blue?", clumsy)
    assert (scene, len(told)) == ({0: CIRCLE, 1: CIRCLE, 2: CIRCLE, 15: SQUARE}, 2)
    assert "square" in report["attempts"][1]["put_back"]


def test_a_pasted_box_is_exact_and_leaves_no_step_in_a_tinted_picture():
    source, mask = torch.full((1, 256, 256, 3), 0.5), torch.zeros(1, 256, 256)
    mask[:, 100:150, 100:150] = 1
    result = paste_back(source, source + 0.05, mask)[0, 125, :, 0]
    assert (result[100:150] == 0.5).all()
    assert result.diff().abs().max() < 0.005
    assert float(result[0]) == pytest.approx(0.55)


def test_an_editors_shift_and_tint_are_taken_out_before_anything_is_put_back():
    wanted = (source := textured(0, 384)).clone()
    wanted[:, 100:160, 100:160] = 0.2
    drifted = wanted.roll((2, 1), (1, 2)) * torch.tensor([1.05, 1, 0.95]) + 0.02
    assert float((without_drift(source, drifted) - wanted).abs().mean()) < 0.003


def test_the_region_is_where_the_step_should_act():
    def cells(scene):
        return set(
            region_of(begin(scene, THREE), Job())[0, 12::24, 12::24]
            .flatten()
            .nonzero()[:, 0]
            .tolist()
        )

    assert cells(FIVE) == {2, 3}
    assert cells({0: CIRCLE, 15: SQUARE}) == set(range(1, 15))


def test_it_draws_again_when_editing_does_not_pay_and_names_what_is_left():
    stubborn = {3: CIRCLE, 0: SQUARE}
    scene, told, report = play(
        stubborn, "Is the circle to the left of the square?", lambda s, _: s, can_regenerate=True
    )
    assert "regenerate" in told
    assert told.count("regenerate") < len(told)
    assert (scene, report["chosen_step"]) == (stubborn, 0)
    assert "Still wrong: Is the circle to the left of the square?" in report["stopped_because"]


def test_a_judge_that_contradicts_itself_on_a_count_is_still_heard_on_the_rest():
    judge = Asked({"How many circles": "3", "How many": "0", "": "no"})
    checker = Checker(judge, read_checklist(f"{THREE}\nIs there a boat?"))
    run = start(Run(Task(Plan("aligned"), 0, checker)), torch.zeros(1, 8, 8, 3), Job())
    assert (run.pending.instruction, report.questions_of(run.history.unsure)) == (
        "Add a boat",
        [THREE],
    )


@pytest.mark.parametrize("typed", ["Make the blue square bigger", "Add a second circle"])
def test_a_typed_step_is_tried_though_the_checks_on_its_thing_pass(typed):
    checker = Checker(ExactJudge(), checklist_by_rule("a red circle and a blue square"))
    run = Run(Task(read_typed_plan(f"{typed}\nAdd a star"), 0, replace(checker, budget=3)))
    run, told = start(run, picture := render({0: CIRCLE, 5: SQUARE})[None], Job()), []
    while run.pending:
        told.append(run.pending.instruction)
        run = step(run, picture, Job())
    assert told == [typed, "Add a star"]
    assert len(run.history.still_wrong) == 2


@pytest.mark.parametrize(
    ("result", "told"),
    [
        ({0: CIRCLE}, "“Remove the square” was undone, since it broke this: Is there a square?"),
        ({0: CIRCLE, 5: SQUARE}, "Was this done: Remove the square"),
    ],
)
def test_a_step_that_goes_against_the_prompt_is_told_from_one_that_the_editor_ignored(result, told):
    checker = Checker(ExactJudge(), checklist_by_rule("a red circle and a blue square"))
    run = Run(Task(read_typed_plan("Remove the square"), 0, checker))
    run = start(run, render({0: CIRCLE, 5: SQUARE})[None], Job())
    while run.pending:
        run = step(run, render(result)[None], Job())
    assert run.history.best == 0
    assert report.status_line(run).endswith(f"Still wrong: {told}")


def test_an_undone_edit_is_no_evidence_against_its_source():
    checks = checklist_by_rule("a green star to the left of a blue square")
    scene, told, report = play({0: SQUARE, 3: STAR}, str(checks), lambda *_: {3: STAR})
    assert (scene, len(told) > 2) == ({0: SQUARE, 3: STAR}, True)
    assert all(words.startswith("Move") for words in told)
    ticks = report["attempts"][0]["findings"]
    assert report["still_wrong"] == [own["question"] for own in ticks if own["verdict"] != "met"]
    assert report["still_wrong"] == ["Is the star to the left of the square?"]


def test_a_flawless_picture_with_30_checks_is_seldom_edited():
    things = [f"{a}{b}thing" for a, b in product("abcde", "abcdef")]
    checklist = read_checklist("\n".join(f"Is there a {thing}?" for thing in things))

    class Doubting:
        """It misses the same things on every look at the whole."""

        def __init__(self, seed):
            rng = Random(seed)
            self.misses = {thing for thing in things if rng.random() < 0.05}

        def answer(self, image, questions, job):
            misses = self.misses if image.width > 8 else ()
            return [{"no" if q.text.split()[-1][:-1] in misses else "yes": 1.0} for q in questions]

        def locate(self, image, subjects, job):
            return {subject: [] if subject in self.misses else row(1) for subject in subjects}

    def is_edited(seed):
        run = Run(
            Task(
                Plan("aligned"),
                0,
                Checker(Doubting(seed), checklist),
                True,
                locator=Doubting(-1 - seed - 10**6),
            )
        )
        return bool(start(run, torch.zeros(1, 16, 16, 3), Job()).pending)

    assert np.mean([is_edited(seed) for seed in range(400)]) <= 0.1


def test_protect_attempts_and_region_on_a_server(server):
    loop = Loop("a\nb", width=64, height=64)
    loop.run(server)
    half = {
        "mask": loop.graph.add("SolidMask", value=0.0, width=64, height=64),
        "x": 0,
        "y": 0,
        "operation": "add",
    }
    left = loop.graph.add("SolidMask", value=1.0, width=32, height=64)
    loop.wire(
        loop.start,
        protect=loop.graph.add("MaskComposite", destination=half.pop("mask"), source=left, **half)[
            0
        ],
    )
    regions = loop.watch(loop.start[6])
    spared = loop.graph.add("ImageCrop", image=loop.end, width=32, height=64, x=0, y=0)
    got = values(server, loop.graph, attempts=loop.end[3], spared=spared)
    assert got["attempts"]["means"] == pytest.approx([0, 0.05, 0.1], abs=0.005)
    assert got["spared"]["means"] == [0]
    assert [(r["means"], r["last_channel"]) for r in seen(server, regions)] == [([0], 1)] * 2


def mended_on_server(server, seed, have, wanted):
    scene = scatter(Random(seed), [*[CIRCLE] * have, SQUARE, STAR])
    to_pil(render(scene)[None])[0].save(server.folder / "input" / f"count-{seed}.png")
    graph = Graph()
    judge, question = graph.add("MiniatureReader"), f"Are there exactly {wanted} red circles?"
    loop = graph.add(
        "GraPEPlanIterator",
        image=(image := graph.add("LoadImage", image=f"count-{seed}.png")),
        plan=graph.add("GraPEPlanFromText", text="", format="lines"),
        seed=seed,
        checker=judge,
        locator=judge[2],
        checklist=graph.add("GraPEChecklist", text=question, source="typed"),
    )
    edit = graph.add(
        "GraPEInstructEdit",
        editor=graphs.editor(graph),
        image=loop[1],
        instruction=loop[2],
        seed=loop[3],
    )
    end = graph.add("GraPEPlanIteratorEnd", loop=loop, image=edit)
    best = graph.add("GraPEPickBest", image=end[3], scores=end[4], count=1)
    score = graph.add(
        "GraPEScoreImage",
        image=end,
        mllm=judge,
        locator=judge[2],
        checklist=graph.add(
            "GraPEChecklist",
            text=f"{question}\nIs there one blue square?\nIs there one green star?",
            source="typed",
        ),
    )
    got = values(server, graph, before=image, after=end, best=best, report=score[7])
    count, *others = json.loads(got["report"])["images"][0]["findings"]
    cells = [
        round(4 * top) * 4 + round(4 * left)
        for other in others
        for left, top, _, _ in other["boxes"]
    ]
    assert [scene.get(cell) for cell in cells] == [SQUARE, STAR]
    assert count["verdict"] != "met" or got["best"] == got["after"]
    return count["verdict"] == "met", got["after"] == got["before"]


def test_wrong_counts_are_mended_and_right_ones_come_back_untouched(server):
    wrong = COUNTS
    assert (
        sum(mended_on_server(server, seed, *counts)[0] for seed, counts in enumerate(wrong)) >= 10
    )
    assert mended_on_server(server, 12, 3, 3) == (True, True)
