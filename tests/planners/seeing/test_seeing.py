"""Owners and identities, lettering, boxes that are in doubt, and the margin for acting."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from grape_moce.common.job import Job
from grape_moce.common.pixels.boxes import Box, without_groups
from grape_moce.common.pixels.pictures import to_pil, to_tensor
from grape_moce.demo.judge import ExactJudge
from grape_moce.demo.scenes import Thing, render
from grape_moce.planners.checks.check import Check
from grape_moce.planners.checks.lettering import lettering_matches
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.planners.loop.fix import start
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.task import Checker, Task
from grape_moce.planners.plan import Plan
from grape_moce.planners.repairs.proposal import Tools
from grape_moce.planners.seeing.inspector import Inspector
from grape_moce.planners.seeing.locators.asking import AskingLocator, read_boxes
from helpers import Fix
from witnesses import Asked, Boxed

LEFT, RIGHT = Box(0.1, 0.3, 0.4, 0.7), Box(0.6, 0.3, 0.9, 0.7)


class ByShade:
    """Tells what it is shown by the shade in the middle: the left, the right, or the whole."""

    def __init__(self, left, right, whole=None):
        self.views = {50: left, 100: right, 255: whole or {"How many": "2", "": "yes"}}
        self.image = Image.new("RGB", (200, 100), "white")
        for box, shade in ((LEFT, 50), (RIGHT, 100)):
            self.image.paste((shade,) * 3, box.pixels(200, 100))

    def answer(self, image, questions, job):
        shade, *_ = image.getpixel((image.width // 2, image.height // 2))
        return Asked(self.views[shade]).answer(image, questions, job)


def begun(prompt, judge, boxes, image=None, may_redraw=False):
    checker = Checker(judge, checklist_by_rule(prompt), replans=False)
    run = Run(
        Task(
            Plan("aligned"), 0, checker, may_redraw, locator=Boxed(boxes), tools=Tools(may_aim=True)
        )
    )
    return start(run, to_tensor(image or judge.image), Job())


def wrong(run):
    return [finding.check.question for finding in run.history.still_wrong]


@pytest.mark.parametrize(
    ("question", "kind", "key", "counts"),
    [
        ("Are there two or more dogs?", "count", "dog", range(2, 22)),
        ("Does the cake have exactly five candles?", "count", "the cake's candle", range(5, 6)),
        ("Are there exactly three ducks swimming?", "count", "duck swimming", range(3, 4)),
        ('Is the word "OPEN" written on the sign?', "text", "sign", range(0)),
        ('Is there a sign that says "OPEN"?', "text", "sign", range(0)),
        (
            "Is the man on the left wearing a red jacket?",
            "attribute",
            "the jacket of the man on the left",
            range(0),
        ),
    ],
)
def test_typed_questions_are_read_as_they_are_meant(question, kind, key, counts):
    claim = Check(question).claim
    assert (claim.kind, claim.subject.key, claim.counts) == (kind, key, counts)


@pytest.mark.parametrize(
    ("wanted", "read", "is_right"),
    [
        ("OPEN", "OPENN", False),
        ("$15", "$150", False),
        ("$3.50", "$350", False),
        ("OPEN", "OPEN OPEN", False),
        ("दिल", "दाल", False),
        ("กัน", "กิน", False),
        ("καφές", "ΚΑΦΕΣ", True),
        ("İstanbul", "ISTANBUL", True),
        ("Wi-Fi", "WIFI", True),
        ("1,000", "1000", True),
        ("Open late", 'It says "OPEN\nLATE".', True),
    ],
)
def test_lettering_is_compared_letter_for_letter(wanted, read, is_right):
    assert lettering_matches(read, wanted) == is_right


def test_swapped_jackets_are_caught_each_on_its_owner():
    judge = ByShade({"blue": "yes", "": "no"}, {"red": "yes", "": "no"})
    prompt = "a man in a red jacket and a woman in a blue jacket"
    run = begun(prompt, judge, {"man": [LEFT], "woman": [RIGHT]})
    assert wrong(run) == ["Is the man's jacket red?", "Is the woman's jacket blue?"]
    (patch,) = run.pending.patches
    assert (patch.order, patch.region.bounds.x < 0.5) == ("Make the jacket red", True)


@pytest.mark.parametrize("boxes", [[LEFT, RIGHT], [RIGHT, LEFT]])
def test_one_wrong_sign_of_two_is_found_and_only_its_crop_is_edited(boxes):
    judge = ByShade({"What text": "EXIT", "": "yes"}, {"What text": "OPENN", "": "yes"})
    run = begun('a sign that says "OPEN" and a sign that says "EXIT"', judge, {"sign": boxes})
    assert wrong(run) == ['Does one sign say "OPEN"?']
    (patch,) = run.pending.patches
    assert (patch.model, patch.order) == ("editor", 'Make the sign say "OPEN"')
    assert patch.region.bounds.left > LEFT.right


def test_a_box_that_its_crop_denies_does_not_count():
    judge = ByShade({"": "yes"}, {"": "no"}, {"How many": "1", "": "yes"})
    run = begun("one duck", judge, {"duck": [RIGHT, LEFT]})
    assert (run.history.attempts[0].located["duck"], wrong(run), run.pending) == ((LEFT,), [], None)


def test_a_box_round_a_group_is_no_thing_but_one_dog_may_be_in_front_of_another():
    assert without_groups([LEFT, Box(0.08, 0.28, 0.9, 0.7), RIGHT]) == (LEFT, RIGHT)
    assert len(without_groups([LEFT, Box(0, 0.1, 0.5, 0.8)])) == 2


@pytest.mark.parametrize("yes", [0.35, 0.499, 0.56])
def test_a_doubt_spends_nothing(yes):
    judge = SimpleNamespace(look=lambda *_: lambda question: yes)
    run = begun("a duck", judge, {}, Image.new("RGB", (8, 8)), may_redraw=True)
    assert (run.pending, wrong(run), len(run.history.unsure)) == (None, [], int(yes < 0.5))


@pytest.mark.parametrize(
    "reply",
    [
        '{"label": "duck", "bbox_2d": [0, 0, 100, 100]}\n{"label": "duck", "bbox_2d": [500, 0, 600, 100]}',
        """[{"label": "duck", "bbox_2d": [0, 0, 100, 100]}, {"label": "lake", "bbox_2d": [0, 0, 900, 900]},
            {"label": "duck", "bbox_2d": [0, 0, 0, 0]}, {"label": "Ducks", "box_2d": [0, 500, 100, 600]}]""",
    ],
)
def test_every_good_box_is_read(reply):
    assert read_boxes(reply, ["duck"]) == {"duck": [Box(0, 0, 0.1, 0.1), Box(0.5, 0, 0.6, 0.1)]}


class Boxing(Asked):
    def reply(self, conversation, job):
        self.request = conversation[-1]
        return json.dumps([{"label": "duck", "box_2d": [0, 0, 500, 500]}])


def test_a_judge_that_gives_the_boxes_is_one_witness_and_gemini_gives_them_its_own_way():
    judge, other, image = Boxing({"": "yes"}), Boxing({"": "yes"}), Image.new("RGB", (8, 8))
    other.boxes_y_first = True

    def witnesses(locator):
        seen = Inspector(judge, locator).inspect(image, [Check("Is there a duck?")], Job())
        return len(seen.findings[0].readings)

    assert (witnesses(AskingLocator(judge)), witnesses(AskingLocator(other))) == (1, 2)
    assert '"bbox_2d": [left, top' in judge.request.text
    assert '"box_2d": [ymin, xmin' in other.request.text
    assert "bbox_2d" not in json.dumps(other.request.form)


def test_the_exact_reader_finds_shapes_on_a_crop_and_in_a_wide_picture():
    (image,) = to_pil(render({0: Thing("red", "circle"), 1: Thing("blue", "star")})[None])
    wide = Image.fromarray(np.hstack([image, image]))
    for view, circles, stars in ((image.crop((0, 0, 28, 28)), 1, 0), (wide, 2, 2)):
        found = ExactJudge().locate(view, ["red circle", "blue star"], Job())
        assert (len(found["red circle"]), len(found["blue star"])) == (circles, stars)


@pytest.mark.parametrize(
    ("scene", "prompt"),
    [
        ("blue circle, red square", "a red circle and a blue square"),
        (None, "a red circle on the left and a blue circle on the right"),
    ],
)
def test_swapped_colours_are_each_mended_on_their_own_crop(server, scene, prompt):
    fix = Fix(scene or "red circle", prompt, repairs="aimed", may_redraw=False).aimed()
    if not scene:
        fix.showing(server, render({4: Thing("blue", "circle"), 7: Thing("red", "circle")}))
    _, (report,) = fix.run(server)
    first, *_ = report["attempts"]
    kept = [own for own in report["attempts"][1:] if own["kept"]]
    assert [found["verdict"] for found in first["findings"]].count("failed") == 2
    assert report["still_wrong"] == report["unsure"] == []
    regions = [Box(*region) for own in kept for region in own["regions"]]
    assert len(regions) == 2, [(a["instruction"], a["repairs"]) for a in kept]
    assert max(region.area for region in regions) < 0.2
    assert regions[0].iou(regions[1]) < 0.3


@pytest.mark.parametrize("prompt", ["🐱", "it is raining"])
def test_a_prompt_with_nothing_to_check_passes_through_as_unchecked(server, prompt):
    _, (report,) = Fix("red circle", prompt).run(server)
    assert (report["unchecked"], len(report["attempts"])) == (True, 1)
    assert report["stopped_because"].startswith("unchecked")


def test_owl_gives_a_box_to_the_better_of_two_subjects():
    from grape_moce.planners.seeing.locators.detectors import Detector

    owl = Detector.__new__(Detector)
    outputs = SimpleNamespace(
        logits=torch.tensor([[[2.0, 1.0]]]), pred_boxes=torch.tensor([[[0.5, 0.5, 0.2, 0.2]]])
    )
    owl.threshold, owl._run = 0.25, lambda *_, **text: outputs
    found = owl._by_queries(Image.new("RGB", (8, 8)), ["duck", "goose"])
    assert (len(found["duck"]), found["goose"]) == (1, [])
