"""Green means right: on pictures of shapes, with models that misbehave."""

import json
from dataclasses import dataclass, replace
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from grape_moce.common.job import Job
from grape_moce.common.pixels.boxes import FRAME
from grape_moce.common.pixels.layers import digest_of
from grape_moce.common.pixels.pictures import resize
from grape_moce.common.pixels.shapes import Shape
from grape_moce.common.recipes import Patch
from grape_moce.demo import reader
from grape_moce.demo.judge import ExactJudge, scene_of
from grape_moce.demo.lessons import scatter
from grape_moce.demo.painter import KeepsDrafts
from grape_moce.demo.scenes import Thing, render
from grape_moce.editors.editor import Settings
from grape_moce.nodes.performing import Models, Performer
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.planners.loop import report
from grape_moce.planners.loop.choices import read_choices, tag_of, with_choices
from grape_moce.planners.loop.fix import fix_batch
from grape_moce.planners.loop.image_store import ImageStore
from grape_moce.planners.loop.orders import Overrides
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.status import verdict_of
from grape_moce.planners.loop.task import Checker, Task
from grape_moce.planners.plan import Plan
from grape_moce.planners.repairs.proposal import Proposal, Work
from shapes import CIRCLE, SQUARE, STAR

TRIANGLE = Thing("yellow", "triangle")
HABITS = "obeys", "idles", "wipes", "scribbles", "restores"


@dataclass
class Painter:
    """Works on whole pictures, so that a test can say what is in them."""

    habit: str = "obeys"
    source: dict | None = None
    settings = Settings(1, resolution=96, zoom=1)

    def paint(self, image, mask, description, strength, seed, job):
        if self.habit == "scribbles":
            return render(scatter(Random(seed), [CIRCLE, TRIANGLE] * 6))[None]
        pictures = {"wipes": torch.ones_like(image), "restores": render(self.source or {})[None]}
        # Its seed shows in the lowest bits, as a real model's does.
        return pictures.get(self.habit, image) * (1 - seed % 7 / 1000)


@dataclass
class Editor:
    """Takes one circle away or adds one, and what else its habit is."""

    habit: str = "obeys"
    settings = Settings(1, resolution=96, zoom=1)

    def edit(self, images, instruction, seed, *how):
        for image in images:
            scene, rng = reader.read(image[0]), Random(seed)
            circles = [cell for cell, thing in scene.items() if thing == CIRCLE]
            if self.habit != "idles" and instruction.startswith("Add"):
                scene[rng.choice([cell for cell in range(16) if cell not in scene])] = CIRCLE
            elif self.habit != "idles" and circles:
                del scene[circles[-1]]
            if self.habit in ("wipes", "scribbles") and scene:
                scene.pop(rng.choice(sorted(scene)))
            yield render(scene)[None]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return ImageStore(tmp_path_factory.mktemp("store"))


def fixed(store, scenes, prompt, model, choices=None, judge=None, overrides=Overrides(), **changes):
    """Returns a batch's runs, as Fix Image makes them."""
    models, judge = Models(model), judge or ExactJudge()
    pictures = [render(scene)[None] if isinstance(scene, dict) else scene for scene in scenes]
    checker = Checker(judge, checklist_by_rule(prompt or " "), budget=4, replans=False)
    task = Task(Plan("aligned"), 0, checker, locator=ExactJudge(), tools=models.tools(True, False))
    task = replace(task, checklist_for=checklist_by_rule, **changes)
    runs = [Run(task, overrides, store)] * len(scenes)
    runs = with_choices(
        runs, list(map(digest_of, pictures)), read_choices(json.dumps(choices or {}))
    )
    perform = Performer(models, object(), store, Job()).perform
    return fix_batch(runs, pictures, perform, lambda *_: None, Job())


def middle(cell):
    return (cell % 4 + 0.5) / 4, (cell // 4 + 0.5) / 4


def clicked(run, *earlier, **order):
    """Returns choices with one more order, on the run's result."""
    order |= {"on": run.history.attempts[run.history.best].picture.digest, "after": run.spent}
    return {"pictures": {run.overrides.tag: [*earlier, order | report.panel_view(run)["context"]]}}


def seen(run):
    return reader.read(run.history.result[0])


@settings(max_examples=150)
@given(st.randoms(use_true_random=False), st.sampled_from(HABITS), st.booleans())
def test_whenever_it_is_green_all_that_was_asked_for_is_there_and_nothing_is_lost(
    store, rng, habit, has_editor
):
    rng = Random(rng.getrandbits(32))
    scene, wanted = (
        scatter(rng, [*[CIRCLE] * rng.randint(1, 4), SQUARE, STAR, TRIANGLE]),
        rng.randint(2, 4),
    )
    model = Editor(habit) if has_editor else Painter(habit, scene)
    (run,) = fixed(store, [scene], prompt := f"{wanted} red circles", model)
    others = {cell: thing for cell, thing in scene.items() if thing != CIRCLE}
    if do := rng.choice([None, "remove", "move", "copy"]):
        cell, free = rng.choice(sorted(others)), rng.choice(sorted(set(range(16)) - set(seen(run))))
        order = {"do": do, "point": middle(cell), **({"to": middle(free)} if do == "move" else {})}
        (run,) = fixed(store, [scene], prompt, model, clicked(run, **order))
        thing = others[cell] if do == "copy" else others.pop(cell)
        others |= {free: thing} if do == "move" else {}
    if verdict_of(run).is_green:
        result = seen(run)
        assert list(result.values()).count(CIRCLE) == wanted
        assert others.items() <= result.items()
        assert (
            do is None
            or list(result.values()).count(thing) == {"remove": 0, "move": 1, "copy": 2}[do]
        )


SCENE = {0: CIRCLE, 5: CIRCLE, 10: SQUARE, 15: STAR}


@pytest.mark.parametrize(
    ("habit", "order", "status", "words"),
    [
        ("obeys", {"do": "remove"}, "as asked", "as you asked"),
        ("obeys", {"do": "move", "to": middle(3)}, "as asked", "as you asked"),
        ("restores", {"do": "remove"}, "wrong", "still there"),
        ("obeys", {"do": "change", "words": "a green star"}, "wrong", "Nothing changed there"),
    ],
)
def test_the_users_own_change_is_looked_at_and_stays(store, habit, order, status, words):
    (first,) = fixed(store, [SCENE], "", model := Painter(habit, SCENE))
    (run,) = fixed(store, [SCENE], "", model, clicked(first, point=middle(10), **order))
    assert (verdict_of(first).status, verdict_of(run).status, run.history.best) == (
        "unchecked",
        status,
        1,
    )
    assert words in report.status_line(run)


def test_a_change_that_is_made_again_in_other_words_is_judged_by_those(store):
    class Judge(ExactJudge):
        def answer(self, image, questions, job):
            return [{"yes" if '"a green star"' in one.text else "no": 1.0} for one in questions]

    def run(choices=None):
        return fixed(store, [SCENE], "", Painter("restores", {10: STAR}), choices, Judge())[0]

    choices = clicked(run(), do="change", point=middle(10), words="a green star")
    (orders,) = choices["pictures"].values()
    changed = run(choices)
    assert verdict_of(changed).status == "as asked"
    again = run(clicked(changed, *orders, do="again", words="a red star"))
    assert verdict_of(again).wrong == ['The judge does not see it done: "a red star".']


def test_an_editor_that_leaves_what_target_removes_is_not_believed(store):
    target = torch.zeros(1, 96, 96)
    target[:, :48, :48] = 1
    overrides = Overrides(target=target, target_steps=("Remove the circles",))
    (run,) = fixed(store, [SCENE], "", Editor(), overrides=overrides)
    assert verdict_of(run).wrong == ["What was to go is still there."]


def test_a_repair_that_loses_a_bystander_is_undone(store):
    def loses_the_star(situation):
        work = Work("Tidy", (Patch(Shape.of_box(FRAME), "painter", "redraw", "", ""),))
        yield Proposal("tidy", situation.faults[0], 0.9, lambda: work)

    model = Painter("restores", {0: CIRCLE, 10: SQUARE})
    (run,) = fixed(store, [SCENE], "one red circle", model, repairs=[loses_the_star])
    assert (seen(run), run.history.attempts[1].evidence.flaws) == (
        SCENE,
        ("It lost the green star.",),
    )


def test_a_draft_that_no_model_finished_says_so_first(store):
    (run,) = fixed(store, [SCENE], "one red circle", KeepsDrafts())
    assert report.status_line(run).startswith("Done: no model finished the draft")


@pytest.mark.parametrize(
    ("prompt", "status", "named"),
    [
        ("a red circle", "right", ""),
        ("a pair of red circles", "wrong", "two"),
        ("a dozen red circles", "wrong", "twelve"),
        ("several red circles", "wrong", "at least two"),
        ("25 circles", "unchecked", "25 circles"),
        ("a red circle and nothing else", "unchecked", "nothing else"),
        ("circles, one of them blue", "unchecked", "one of them blue"),
    ],
)
def test_what_the_prompt_demands_is_checked_or_named(store, prompt, status, named):
    (run,) = fixed(store, [{0: CIRCLE}], prompt, Editor("idles"))
    assert (report.as_json(run)["status"], named in report.status_line(run)) == (status, True)


def test_things_are_checked_before_looks_and_the_rest_is_named():
    things = "cup hat dog cat cow pig bus car van bed fox owl duck".split()
    checklist = checklist_by_rule(", ".join(f"a red {thing}" for thing in things))
    assert {check.claim.kind for check in checklist.checks} == {"present"}
    assert "Is there a duck?" in checklist.unchecked


@pytest.mark.parametrize(
    ("read", "status"), [("Open!", "right"), ("NOT OPEN", "unsure"), ("OPEN OPNE OEPN", "unsure")]
)
def test_only_the_words_that_were_asked_for_pass(store, read, status):
    class Reader(ExactJudge):
        def answer(self, image, questions, job):
            return [{read if question.form == "words" else "yes": 1.0} for question in questions]

    (run,) = fixed(store, [SCENE], 'a sign that says "OPEN"', Editor(), judge=Reader())
    assert (verdict_of(run).status, run.spent) == (status, 1)


@pytest.mark.parametrize(
    "prompt",
    [
        "one circle next to a mirror that shows its reflection",
        "one circle beside its own portrait",
        "seamless tile, one circle",
    ],
)
def test_likenesses_and_wrapped_halves_are_not_counted(store, prompt):
    (run,) = fixed(store, [SCENE], prompt, Painter())
    assert (seen(run), "1 circle" in verdict_of(run).unchecked) == (SCENE, True)


class OneShort(ExactJudge):
    grade = "mllm"

    def answer(self, image, questions, job):
        tiles = [image.crop((left, 0, left + 96, 96)) for left in range(0, image.width, 96)]
        count = sum(thing == CIRCLE for tile in tiles for thing in scene_of(tile).values()) - 1
        agrees = {"exactly two": count == 2, "exactly three": count == 3}

        def said(question):
            is_so = all(holds for words, holds in agrees.items() if words in question.text)
            return str(count) if question.form == "number" else "yes" if is_so else "no"

        return [{said(question): 1.0} for question in questions]


def test_a_lone_judge_that_counts_one_short_changes_nothing(store):
    scene = {0: CIRCLE, 5: CIRCLE, 10: CIRCLE}
    (run,) = fixed(store, [scene], "three circles", Editor(), judge=OneShort(), locator=None)
    assert (run.spent, verdict_of(run).status, "Connect a locator" in run.notes[0]) == (
        1,
        "unsure",
        True,
    )


def test_a_new_picture_with_less_detail_is_not_taken(store):
    class Drawer(Editor):
        can_draw = True

        def draw(self, *how):
            return render({0: STAR})[None]

    small = render({0: CIRCLE})[None]
    large = resize(small, 288, 288)
    runs = [
        fixed(
            store,
            [p],
            "a green star",
            Drawer("idles"),
            can_regenerate=True,
            plan=Plan("regenerate"),
        )[0]
        for p in (small, large)
    ]
    assert [run.history.best for run in runs] == [1, 0]


@pytest.mark.parametrize(
    ("seed", "prompt"), [(1, "one red circle"), (0, "one red circle."), (2, "one circle, a star")]
)
def test_a_click_holds_under_another_seed_or_prompt(store, seed, prompt):
    (first,) = fixed(store, [SCENE], "one red circle", Painter())
    choices = clicked(first, do="remove", point=middle(10))
    (before,), (after,) = (
        fixed(store, [SCENE], p, Painter(), choices, seed=s)
        for s, p in ((0, "one red circle"), (seed, prompt))
    )
    assert torch.equal(before.history.result, after.history.result)
    assert (10 in seen(after), verdict_of(after).status, after.task.prompt) == (
        False,
        "as asked",
        prompt,
    )


def test_a_click_that_cannot_hold_is_not_green(store):
    (first,) = fixed(store, [SCENE], "one red circle", Painter())
    choices = clicked(first, do="remove", point=middle(10))
    (run,) = fixed(store, [SCENE], "one red circle", Editor(), choices)
    assert verdict_of(run).status == "wrong"


@pytest.mark.parametrize("seed", [0, 1])
def test_released_choices_give_the_same_actions(store, seed):
    digest = digest_of(render(SCENE)[None])
    # The second digest is of a picture that the release's own masks made.
    orders = [
        {"do": "remove", "point": middle(10), "on": digest[:12], "after": 1},
        {"do": "remove", "point": middle(15), "on": "5e1f0c77ab90", "after": 2},
    ]
    choices = {"pictures": {tag_of((digest, "two red circles", 0)): orders}}
    (run,) = fixed(store, [SCENE], "two red circles", Painter(), choices, seed=seed)
    assert (seen(run), verdict_of(run).status) == ({0: CIRCLE, 5: CIRCLE}, "as asked")


def test_a_painter_that_fails_on_the_last_picture_loses_none(store):
    class RunsOut(Painter):
        calls = 0

        def paint(self, *how):
            self.calls += 1
            if self.calls == 4:
                raise torch.cuda.OutOfMemoryError("Out of memory.")
            return super().paint(*how)

    scenes = [{**SCENE, cell: TRIANGLE} for cell in (2, 3, 7, 12)]
    runs = fixed(store, scenes, "one red circle", RunsOut())
    assert [verdict_of(run).status for run in runs] == ["right", "right", "right", "failed"]
    assert (seen(runs[3]), runs[3].error) == (scenes[3], "The painter failed. Out of memory.")


def broken(base, **members):
    return type("Broken", (base,), members)()


def fails_to_draft(situation):
    yield Proposal("erase", situation.faults[0], 0.9, lambda: 1 / 0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"locator": broken(ExactJudge, locate=lambda *_: {"circle": [(0, 0, torch.nan, 1)]})},
            "The locator gave the box",
        ),
        (
            {"locator": broken(ExactJudge, locate=lambda *_: {"circle": [(0.5, 0.5, 0.5, 0.5)]})},
            "The locator gave the box",
        ),
        (
            {"model": broken(Painter, paint=lambda *_: torch.ones(1, 8, 8, 3))},
            "The painter gave 8×8 px",
        ),
        (
            {
                "judge": broken(
                    ExactJudge,
                    answer=lambda _, image, asked, job: [{"yes": torch.nan}] * len(asked),
                )
            },
            "The judge gave",
        ),
        ({"repairs": [fails_to_draft]}, "A repair failed"),
    ],
)
def test_nonsense_is_a_failure_that_names_its_model(store, changes, cause):
    (run,) = fixed(store, [SCENE], "one red circle", **{"model": Painter(), **changes})
    entry = json.loads(json.dumps(report.as_json(run), allow_nan=False))
    assert (entry["status"], entry["error"][: len(cause)], seen(run)) == ("failed", cause, SCENE)


def test_a_repair_that_protect_blocks_says_so(store):
    (run,) = fixed(store, [SCENE], "one red circle", Editor(), protect=torch.ones(1, 96, 96))
    assert "lies in the protected area" in report.status_line(run)


@pytest.mark.parametrize(
    ("prompt", "never"),
    [
        ("A lake with a fisherman holding a rod", "lake holding"),
        ("A gently lit room", "gently"),
        ("Two swans swim and three swans fly", "exactly t"),
        ("red balls beside a dog. The dog's expression is calm", "calm"),
        ("a triangle holding a RED dot", "RED"),
    ],
)
def test_the_rules_make_no_check_or_style_where_they_are_unsure(prompt, never):
    checklist = checklist_by_rule(prompt)
    assert never not in " ".join([*checklist.questions, *checklist.style])
