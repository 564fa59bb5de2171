"""What a repair takes and what it spares, on flat pictures in which things touch."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor, ImageDraw
from scipy import ndimage

from grape_moce.common.job import Job
from grape_moce.common.pixels.boxes import FRAME, Box
from grape_moce.common.pixels.filling import distance_from
from grape_moce.common.pixels.layers import Picture
from grape_moce.common.pixels.pictures import to_tensor
from grape_moce.common.pixels.shapes import Shape
from grape_moce.common.recipes import Patch, recipe_for
from grape_moce.demo.painter import Marks
from grape_moce.editors.editor import Settings
from grape_moce.nodes.performing import Models
from grape_moce.planners.checks.checklist import Checklist
from grape_moce.planners.checks.looks import described
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.planners.loop.fix import start, step
from grape_moce.planners.loop.orders import Order, Overrides
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.task import Checker, Task
from grape_moce.planners.plan import Plan
from grape_moce.planners.repairs.crop import recolour_work
from grape_moce.planners.repairs.drafting.colours import colour_named
from grape_moce.planners.repairs.proposal import Situation, Tools
from grape_moce.planners.seeing.detections import Detections

SIDE, GROUND, SHADOW, REFLECTION = 400, "#90a8c0", "#566573", "#c8d460"
NAMED = {"duck": "yellow", "woman": "purple", "face": "wheat", "cup": "green"}


def drawn(*shapes, mode="RGB", ground=GROUND):
    image = Image.new(mode, (SIDE, SIDE), ground)
    for kind, box, colour in shapes:
        getattr(ImageDraw.Draw(image), kind)(box, colour)
    return image


def where(image, colour):
    return np.abs(np.asarray(image, int)[..., :3] - ImageColor.getrgb(colour)).max(-1) < 12


class ByColour:
    """A judge, a locator and an outliner that know each thing by its flat colour."""

    grade, concurrency = "exact", 1

    def _parts(self, image, colour):
        labels, count = ndimage.label(where(image, colour))
        parts = (labels == label + 1 for label in range(count))
        return {Shape.of_mask(part).bounds: part for part in parts if part.sum() > 60}

    def locate(self, image, subjects, job):
        return {name: list(self._parts(image, NAMED[name])) for name in subjects if name in NAMED}

    def outline(self, image, boxes, job):
        colours = ["red", *NAMED.values()]
        parts = {box: m for colour in colours for box, m in self._parts(image, colour).items()}
        return [torch.from_numpy(parts[max(parts, key=Box(*box).iou)]) for box in boxes]

    def outline_at(self, image, point, job):
        x, y = int(point[0] * image.width), int(point[1] * image.height)
        labels, _ = ndimage.label(where(image, "rgb({},{},{})".format(*image.getpixel((x, y)))))
        return torch.from_numpy(labels == labels[y, x])

    def answer(self, image, questions, job):
        count = str(len(self._parts(image, "yellow")))
        answers = {"number": {count: 1.0}, "words": {"Ball.": 1.0}}
        return [answers.get(question.form, {"yes": 0.5, "no": 0.5}) for question in questions]


@dataclass
class Recorder:
    settings: Settings = Settings(1, resolution=256)
    brightens: float = 0.0
    told: list = field(default_factory=list)

    def paint(self, image, mask, description, strength, *how):
        self.told.append(description)
        return image * (1 + self.brightens)


class Klein(Recorder):
    kind, can_draw = "reference", True

    def edit_masked(self, image, mask, reference, order, *how):
        self.told.append(order)
        self.reference = reference
        return image


def fixed(image, model, prompt="", target=None, step_text="", witness=None, **order):
    """Returns the finished run, and where its result differs from the picture."""
    witness, models, picture = witness or ByColour(), Models(model), to_tensor(image, image.mode)
    checklist = checklist_by_rule(prompt) if prompt else Checklist((), left_out=("none",))
    orders = (Order(on="0" * 12, **order).model_copy(update={"on": ""}),) if order else ()
    targeted = (
        {"target": torch.from_numpy(target)[None].float(), "target_steps": (step_text,)}
        if step_text
        else {}
    )
    checker, tools = Checker(witness, checklist, replans=False), models.tools(True, False)
    task = Task(Plan("aligned"), 0, checker, locator=witness, tools=tools)
    run = start(Run(task, Overrides(orders, **targeted)), picture, Job())
    while run.pending:
        run = step(run, models.carry_out(run, Job()), Job())
    assert not run.error
    return run, (run.history.result - picture).abs().amax(-1)[0].numpy() > 24 / 255


def share(*pixels):
    return tuple(value / SIDE for value in pixels)


def duck(left, top=160, size=60):
    return "rectangle", (left, top, left + size - 1, top + size - 1), "yellow"


def plain_outline(image):
    return distance_from(where(image, "yellow")) <= 0.015 * SIDE


@pytest.mark.parametrize(
    "cast",
    [("ellipse", (190, 225, 282, 255), SHADOW), ("rectangle", (150, 240, 249, 339), REFLECTION)],
)
def test_what_a_thing_casts_goes_with_it(cast):
    image = drawn(cast, duck(150, 140, 100))
    _, changed = fixed(image, Marks(), do="remove", point=share(200, 190))
    assert changed[where(image, cast[2])].mean() > 0.9
    assert plain_outline(image)[where(image, cast[2])].mean() < 0.5


def test_a_copy_has_room_for_its_shadow():
    run, changed = fixed(drawn(duck(40, size=100)), Marks(), do="copy", point=share(90, 200))
    (patch,) = run.history.attempts[1].action.patches
    copy = patch.pasted.rasterise(FRAME, (SIDE, SIDE)) > 0.5
    rows, columns = np.nonzero(copy)
    under = rows.max() + 12, round(columns.mean())
    assert changed[under]
    assert distance_from(copy)[under] > 0.015 * SIDE


@pytest.mark.parametrize(
    "unnamed",
    [("ellipse", (345, 200, 395, 250), "#281408"), ("ellipse", (290, 190, 320, 235), "red")],
)
def test_a_free_thing_goes_before_one_that_is_touched(unnamed):
    image = drawn(duck(10), duck(105), duck(200), duck(295, size=56), unnamed)
    run, changed = fixed(image, Recorder(), "three ducks")
    assert (run.history.best, run.history.still_wrong) == (1, [])
    assert not changed[:, 285:].any()


def test_a_dark_neighbour_is_no_shadow():
    image = drawn(duck(150, 140, 100), ("ellipse", (240, 200, 310, 270), "#503010"))
    _, changed = fixed(image, Marks(), do="remove", point=share(200, 190))
    assert changed[where(image, "#503010")].mean() < 0.1


def test_a_ring_goes_without_the_disc_that_it_lies_round():
    rings = [(100, "red"), (130, GROUND), (150, "blue")]
    image = drawn(*(("ellipse", (a, a, SIDE - a, SIDE - a), colour) for a, colour in rings))
    _, changed = fixed(image, Marks(), do="remove", point=share(115, 200))
    assert (changed[where(image, "red")].all(), changed[where(image, "blue")].any()) == (
        True,
        False,
    )


WOMAN = ("rectangle", (120, 130, 280, 390), "purple"), ("ellipse", (160, 50, 240, 135), "wheat")


def test_a_holder_is_repainted_by_name_and_keeps_her_face():
    image, painter = drawn(*WOMAN, duck(205, 125)), Recorder()
    click = {"do": "remove", "point": share(230, 160)}
    fixed(image, painter, "a woman in a kitchen, oil painting", **click)
    assert painter.told == ["a woman, kitchen, oil painting"]
    _, changed = fixed(image, Marks(), "a woman", **click)
    assert not changed[where(image, "wheat")].any()


def test_an_editor_is_shown_the_untouched_crop_and_told_the_judges_name_for_a_click():
    image = drawn(("ellipse", (150, 150, 250, 250), "red"))
    fixed(image, klein := Klein(), do="remove", point=share(200, 200))
    assert klein.told == ["Remove the ball"]
    assert klein.reference[0, 128, 128].tolist() == pytest.approx([1, 0, 0], abs=0.01)


def test_what_is_held_goes_with_its_holder():
    image = drawn(WOMAN[0], ("rectangle", (180, 200, 220, 250), "green"))
    move = {"do": "move", "point": share(140, 300), "to": share(40, 300)}
    run, _ = fixed(image, Recorder(), "a woman, a cup", **move)
    assert run.history.result[0, 225, 100].tolist() == pytest.approx([0, 0.5, 0], abs=0.01)


@pytest.mark.parametrize("order", [{"do": "copy"}, {"do": "move", "to": (0.5, 0.5)}])
def test_a_thing_that_the_frame_cuts_is_not_brought_into_it(order):
    run, changed = fixed(drawn(duck(-30)), Recorder(), point=share(10, 190), **order)
    assert ("the frame cuts it off" in run.notes[0], changed.any()) == (True, False)


def test_no_thing_is_replaced_to_make_room_for_another():
    image = drawn(duck(-10, 100, 200), duck(200, 100, 190))
    run, _ = fixed(image, Recorder(), "three ducks")
    assert "lay out" not in [aim.repair for action in run.history.actions for aim in action.aims]


def test_a_hole_in_the_target_keeps_its_pixels():
    disc = where(image := drawn(("ellipse", (170, 170, 230, 230), "red")), "red")
    _, changed = fixed(image, Marks(), target=~disc, step_text="a blue wall")
    assert (changed[disc].mean() < 0.02, changed[~disc].mean() > 0.99) == (True, True)


def test_strays_and_a_scratch_are_no_parts_of_their_own():
    blob = where(drawn(duck(100)), "yellow")
    blob[300, 10::20] = True
    for target in (blob, np.eye(SIDE, dtype=bool)):
        run, _ = fixed(drawn(), Marks(), target=target, step_text="sand")
        assert len(run.history.attempts[1].action.patches) == 1


@pytest.mark.parametrize(
    ("words", "is_erased"),
    [
        ("Get rid of the ball", True),
        ("remove it", True),
        ("去掉这个球", False),
        ("Remove the ring", False),
    ],
)
def test_a_painter_is_never_given_an_order_to_remove(words, is_erased):
    ball, painter = (
        where(image := drawn(("ellipse", (150, 150, 250, 250), "red")), "red"),
        Recorder(),
    )
    run, changed = fixed(image, painter, target=ball, step_text=words)
    assert (changed[ball].mean() > 0.9, run.overrides.has_lapsed) == (is_erased, not is_erased)
    assert [text[:19] for text in painter.told] == ["an empty background"] * is_erased


def test_a_painter_is_told_what_should_be_there():
    image = drawn(("ellipse", (150, 150, 250, 250), "red"))
    run, _ = fixed(
        image, painter := Recorder(), do="change", point=(0.5, 0.5), words="make it navy blue"
    )
    assert painter.told == ["a navy blue ball"]
    assert run.history.result[0, 200, 200].tolist() == pytest.approx(colour_named("navy"), abs=0.03)


def test_erasing_from_a_cut_out_needs_no_model():
    image, painter = drawn(duck(50), duck(250), mode="RGBA", ground=(0, 0, 0, 0)), Recorder()
    run, _ = fixed(image, painter, do="remove", point=share(80, 190))
    assert (run.history.result[0, 190, [80, 280], 3].tolist(), painter.told) == ([0, 1], [])


@pytest.mark.parametrize("gain", [0.05, 0.09, 0.11, 0.15, 0.2])
def test_a_painter_that_brightens_its_crop_leaves_no_patch(gain):
    run, _ = fixed(drawn(duck(150)), Recorder(brightens=gain), do="remove", point=share(180, 190))
    assert (run.history.result - to_tensor(drawn())).abs().max() < 6 / 255


def test_a_thing_is_described_with_its_parts_and_clothes():
    checks = checklist_by_rule("1girl, black hair, green eyes, red scarf").checks
    assert described("girl", checks) == "a girl with black hair, green eyes, a red scarf"


@pytest.mark.parametrize(
    ("name", "rgb"),
    [
        ("navy blue", (0, 0, 0.5)),
        ("blonde", (0.9, 0.8, 0.5)),
        ("burgundy", (0.5, 0, 0.13)),
        ("brown", (0.45, 0.3, 0.15)),
    ],
)
def test_colours_are_as_people_name_them(name, rgb):
    assert colour_named(name) == pytest.approx(rgb, abs=0.2)


@pytest.mark.parametrize("job", ["remove", "fill", "add", "settle", "recolour", "redraw", "change"])
@pytest.mark.parametrize("kind", ["reference", "plain", "inpainting"])
def test_a_retry_changes_the_recipe(job, kind):
    first, second = (Patch(Shape.of_box(FRAME), "painter", job, "", "", retry=n) for n in (0, 1))
    assert recipe_for(first, kind) != recipe_for(second, kind)


class Swallowing(ByColour):
    """Sees orange as a duck too, and outlines all the duck that is in a box."""

    def locate(self, image, subjects, job):
        return {"duck": [*self._parts(image, "yellow"), *self._parts(image, "orange")]}

    def outline(self, image, boxes, job):
        ducks = where(image, "yellow") | where(image, "orange")
        insides = (Shape.of_box(Box(*box)).rasterise(FRAME, image.size) > 0 for box in boxes)
        pairs = zip(boxes, insides, strict=True)
        young = self._parts(image, "orange")
        return [torch.from_numpy(young.get(box, ducks & inside)) for box, inside in pairs]

    def answer(self, image, questions, job):
        count = {str(len(self.locate(image, (), job)["duck"])): 1.0}
        return [count if q.form == "number" else {"yes": 0.5, "no": 0.5} for q in questions]


@pytest.mark.parametrize("order", [{}, {"do": "remove", "box": (0.2, 0.4, 0.63, 0.8)}])
def test_of_two_that_one_outline_holds_the_smaller_goes_and_is_seen_to_have_gone(order):
    mother = [("rectangle", box, "yellow") for box in ((60, 100, 300, 170), (240, 100, 300, 330))]
    image = drawn(*mother, ("rectangle", (80, 160, 250, 320), "orange"))
    prompt = "" if order else "one duck"
    run, changed = fixed(image, Recorder(), prompt, witness=Swallowing(), **order)
    assert changed[where(image, "orange")].mean() > 0.9
    assert changed[where(image, "yellow")].mean() < 0.1
    assert not run.history.attempts[-1].evidence.flaws
    hole, *hidden = run.history.attempts[-1].action.patches
    assert all(patch.region.area < 0.6 * hole.region.area for patch in hidden)


def test_a_thing_with_no_region_does_not_take_the_next_ones_tint():
    image = drawn(*(("ellipse", (x, 150, x + 80, 230), "yellow") for x in (40, 260)))
    protect, witness = torch.zeros(1, SIDE, SIDE), ByColour()
    protect[..., : SIDE // 2] = 1
    located = witness.locate(image, ["duck"], Job())
    sight = Detections(Picture.of(to_tensor(image)), located, witness, Job(), protect)
    situation, ducks = Situation(sight, (), (), Tools(), witness), sight.outlines(located["duck"])
    work = recolour_work(situation, ducks, colour_named("red"), "painter", "", "")
    work.draft(canvas := to_tensor(image))
    assert (canvas != to_tensor(image)).any(-1)[0, 190, [80, 300]].tolist() == [False, True]
