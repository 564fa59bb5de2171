"""Aimed repairs, on pictures of shapes and of balls, with painters that do what a test says."""

import sys
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from grape_moce.common.job import Job
from grape_moce.common.pixels.boxes import FRAME, Box
from grape_moce.common.pixels.layers import Picture
from grape_moce.common.pixels.pictures import to_pil
from grape_moce.common.pixels.shapes import Shape
from grape_moce.common.pixels.stitching import crop_around
from grape_moce.common.recipes import Patch
from grape_moce.demo import reader
from grape_moce.demo.judge import ExactJudge
from grape_moce.demo.lessons import scatter
from grape_moce.demo.painter import KeepsDrafts
from grape_moce.demo.scenes import render
from grape_moce.editors.cropping import Finisher
from grape_moce.editors.editor import Settings
from grape_moce.planners import repairs
from grape_moce.planners.loop import report, sheet
from grape_moce.planners.loop.fix import step
from grape_moce.planners.loop.inputs import region_of
from grape_moce.planners.repairs.drafting.collage import Collage
from grape_moce.planners.repairs.words import BARE_GROUND
from grape_moce.planners.seeing.detections import Detections
from grape_moce.planners.seeing.outlines import Outline
from grape_moce.scripts.benchmarks import large
from shapes import CIRCLE, SQUARE, STAR, begun, mended, repairs_of, scene_of

LEFT = "Is the circle to the left of the square?"


def exactly(count):
    return f"Are there exactly {count} circles?"


@settings(max_examples=25)
@given(st.integers(), st.integers(1, 5), st.integers(1, 6), st.sets(st.integers(0, 15), max_size=5))
def test_a_count_is_mended_in_one_step_and_nothing_else_or_protected_changes(
    seed, have, wanted, spared
):
    scene = scatter(Random(seed), [*[CIRCLE] * have, SQUARE, STAR])
    protect = torch.tensor([float(cell in spared) for cell in range(16)]).view(1, 4, 4)
    protect = protect.repeat_interleave(24, 1).repeat_interleave(24, 2)
    run = mended(scene, exactly(wanted), protect=protect)
    changed = (run.history.result != run.history.picture(0)).any(-1)
    assert not changed[protect > 0].any()
    others = render({cell: thing for cell, thing in scene.items() if thing != CIRCLE})
    assert not changed[0][others.amin(-1) < 0.9].any()
    if not spared:
        assert list(scene_of(run).values()).count(CIRCLE) == wanted
        assert run.spent == (1 if have == wanted else 2)


def test_drafts_that_do_not_overlap_share_one_picture():
    scene = {0: CIRCLE, 1: CIRCLE, 2: CIRCLE, 15: STAR}
    run = mended(scene, f"{exactly(2)}\nAre there exactly two stars?")
    assert repairs_of(run) == [["erase", "copy"]]
    assert sorted(scene_of(run).values()) == sorted([CIRCLE, CIRCLE, STAR, STAR])


def test_a_forbidden_thing_is_erased_and_the_painter_is_not_told_of_it():
    prompt = "ohwx, ink sketch of a circle on a beach, no star, smile, looking at viewer"
    run = begun({5: CIRCLE, 6: STAR}, "Is there no star?", prompt=prompt)
    (patch,) = run.pending.patches
    assert patch.description == f"{BARE_GROUND}, ink sketch, beach"
    assert region_of(run, Job())[0, 12::24, 12::24].flatten().nonzero().tolist() == [[6]]


@pytest.mark.parametrize(
    ("options", "checks", "repair"),
    [
        ({}, LEFT, "move"),
        ({"may_mirror": True}, LEFT, "mirror"),
        ({"may_mirror": True}, f"{LEFT}\nIs the star on the left?", "move"),
        (
            {"may_mirror": True, "protect": torch.eye(96)[None] * (torch.arange(96) < 3)},
            LEFT,
            "move",
        ),
    ],
)
def test_a_wrong_side_is_moved_and_mirrored_only_where_that_is_allowed(options, checks, repair):
    run = mended({6: CIRCLE, 5: SQUARE, 12: STAR}, checks, **options)
    assert (repairs_of(run), run.history.still_wrong) == ([[repair]], [])


def test_a_picture_with_lettering_is_not_mirrored():
    class SeesLettering(ExactJudge):
        def answer(self, image, questions, job):
            is_asked = "lettering" in questions[0].text
            return [{"yes": 1.0}] if is_asked else super().answer(image, questions, job)

    run = mended({6: CIRCLE, 5: SQUARE}, LEFT, may_mirror=True, judge=SeesLettering())
    assert repairs_of(run) == [["move"]]


def test_a_full_row_is_laid_out_again_smaller():
    picture = torch.full((1, 100, 400, 3), 0.5)
    for left in range(0, 400, 100):
        picture[0, 10:90, left + 8 : left + 92] = torch.tensor([0.95, 0.05, 0.05])
    run = large.mended(picture, 5, KeepsDrafts())
    assert (repairs_of(run), run.history.still_wrong) == ([["lay out"]], [])


def test_a_draft_that_is_not_seen_to_help_costs_no_picture():
    class SeesGhosts(ExactJudge):
        def locate(self, image, subjects, job):
            return {"circle": [(0, 0, 0.25, 0.25), (0.5, 0.5, 0.75, 0.75)]}

        def answer(self, image, questions, job):
            return [{"2" if own.form == "number" else "no": 1.0} for own in questions]

    run = mended({0: CIRCLE}, exactly(1), judge=SeesGhosts())
    assert (run.spent, run.stop_reason[:26]) == (1, "no repair had a good draft")


@pytest.mark.parametrize(("fill", "flaw"), [(0.0, "was empty"), (1.0, "filled the frame")])
def test_a_useless_outline_gives_way_to_its_box_and_says_so(fill, flaw):
    class Useless(ExactJudge):
        def outline(self, image, boxes, job):
            return [torch.full((96, 96), fill)] * len(boxes)

    run = mended({0: CIRCLE, 9: CIRCLE}, exactly(1), judge=Useless())
    assert (len(scene_of(run)), run.notes[0]) == (1, f"An outline {flaw}, so its box was used.")


def test_nothing_is_outlined_for_a_right_picture():
    class Unneeded(ExactJudge):
        def outline(self, image, boxes, job):
            raise AssertionError

    assert len(mended({0: CIRCLE}, exactly(1), judge=Unneeded()).history.attempts) == 1


def test_whatever_a_painter_does_outside_its_region_is_not_taken():
    run = begun({0: CIRCLE, 9: CIRCLE, 15: STAR}, exactly(1))
    outside = region_of(run, Job()) == 0
    run = step(run, torch.rand(1, 64, 64, 3), Job())
    assert torch.equal(run.history.picture(1)[outside], run.history.picture(0)[outside])


def test_a_painting_that_looks_smeared_is_a_failed_repair():
    class Critic(ExactJudge):
        def answer(self, image, questions, job):
            if "smeared" in questions[0].text:
                return [
                    {
                        "yes"
                        if image.getpixel((image.width // 2, image.height // 2))[1] > 200
                        else "no": 1.0
                    }
                ]
            return super().answer(image, questions, job)

    painter = large.DriftingPainter(0.0, Settings(1, resolution=96))
    run = mended({5: CIRCLE, 10: CIRCLE}, exactly(1), painter, judge=Critic(), budget=2)
    assert (run.history.best, report.remarks(run, run.history.attempts[1])) == (
        0,
        ["It added a patch that looks pasted or smeared."],
    )
    assert mended({5: CIRCLE, 10: CIRCLE}, exactly(1), judge=Critic()).history.best == 1


def test_a_painter_that_gives_nan_is_named():
    painter = large.DriftingPainter(torch.nan, Settings(1, resolution=96))
    with pytest.raises(ValueError, match="The painter gave NaN"):
        mended({0: CIRCLE, 9: CIRCLE}, exactly(1), painter)


@pytest.mark.parametrize("wanted", [1, 3])
def test_a_small_fault_in_a_4k_picture_keeps_its_pixels_and_leaves_no_seam(wanted):
    source, painter = (
        large.with_balls(0, 2),
        large.DriftingPainter(settings=Settings(1, resolution=512)),
    )
    run = large.mended(source, wanted, painter)
    action, result = run.history.attempts[1].action, run.history.result
    (patch,), (crop,) = action.patches, painter.given
    window = crop_around(patch.region.bounds, large.HEIGHT, large.WIDTH, 512, 16)
    assert run.history.best == 1
    assert crop.shape[2] >= window.width * large.WIDTH > large.BALL
    outside = torch.from_numpy(patch.region.rasterise(FRAME, (large.WIDTH, large.HEIGHT)) == 0)[
        None
    ]
    assert torch.equal(result[outside], source[outside])
    assert float((result - action.draft.load())[~outside].mean().abs()) < 0.003


def test_far_faults_get_a_crop_each_and_near_ones_share_one():
    def crops(*lefts):
        patches = [
            Patch(Shape.of_box(Box(x, 0.4, x + 0.05, 0.5)), "painter", "fill", "sand", "")
            for x in lefts
        ]
        painter = large.DriftingPainter(settings=Settings(1, resolution=256))
        Finisher(None, painter).finish(torch.zeros(1, 1000, 2000, 3), patches, 0, Job())
        return len(painter.given)

    assert (crops(0.1, 0.16), crops(0.1, 0.8)) == (1, 2)


def test_a_thing_is_erased_with_its_shadow_and_reflection_and_no_neighbour_bleeds_in():
    picture = torch.tensor([0.3, 0.5, 0.7]).repeat(1, 200, 200, 1)
    duck, neighbour = Box(0.4, 0.3, 0.6, 0.5), Box(0.6, 0.3, 0.8, 0.5)
    picture[0, 60:100, 80:120], picture[0, 100:140, 80:120] = (
        torch.tensor([1, 1, 0.0]),
        torch.tensor([0.6, 0.7, 0.4]),
    )
    picture[0, 90:100, 70:80] *= 0.6
    picture[0, 60:100, 120:160] = torch.tensor([1, 0, 0.0])
    sight = Detections(Picture.of(picture), {"duck": (duck,), "boat": (neighbour,)}, None, Job())
    Collage(sight, [Outline(duck, Shape.of_box(duck))]).draw(draft := picture.clone())
    assert float((draft[0, :, :118] - picture[0, 0, 0]).abs().max()) < 0.03
    assert torch.equal(draft[0, 60:100, 123:160], picture[0, 60:100, 123:160])


def test_with_an_editor_that_cannot_paint_only_the_crop_of_one_thing_is_taken():
    class Blanker:
        settings = Settings(1, resolution=96, zoom=1)

        def edit(self, images, instruction, *how):
            for image in images:
                scene = reader.read(image[0])
                yield render({cell: own for cell, own in scene.items() if own != CIRCLE})[None]

    run = mended({0: CIRCLE, 6: CIRCLE, 9: CIRCLE, 15: STAR}, exactly(2), Blanker())
    assert (repairs_of(run), len(scene_of(run))) == ([["erase"]], 3)
    assert run.history.attempts[1].action.draft is None


def test_the_history_shows_each_draft_before_its_attempt():
    run = mended({0: CIRCLE, 9: CIRCLE}, exactly(1))
    _, draft, _ = sheet.tiles(run)
    assert (draft.title, len(report.as_json(run)["attempts"][1]["regions"])) == ("1. draft", 1)
    assert draft.picture.tobytes() != to_pil(run.history.picture(1))[0].resize((256, 256)).tobytes()
    assert "no model finished the draft" in report.status_line(run)


CHANNELS = """
from .proposal import Proposal, Work

def propose(situation):
    for fault in situation.aimable("attribute"):
        if fault.claim.value == "blue":
            work = Work("Swap red and blue", draft=lambda canvas: canvas.copy_(canvas.flip(-1)))
            yield Proposal("swap channels", fault, 0.9, lambda: work, is_checkable=True)
"""


def test_a_repair_is_added_in_one_file(tmp_path, monkeypatch):
    (tmp_path / "channels.py").write_text(CHANNELS)
    monkeypatch.setattr(repairs, "__path__", [*repairs.__path__, str(tmp_path)])
    repairs.every_repair.cache_clear()
    try:
        run = mended({5: CIRCLE}, "Is the circle blue?")
    finally:
        repairs.every_repair.cache_clear()
        del sys.modules[f"{repairs.__name__}.channels"]
    assert (repairs_of(run), scene_of(run)[5].colour) == ([["swap channels"]], "blue")
