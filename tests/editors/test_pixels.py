"""What an edit was not about keeps its pixels, in pictures of every kind."""

import pytest
import torch

from grape_moce.common.instruction import Instruction, Scope
from grape_moce.common.job import Job
from grape_moce.common.pixels.boxes import Box
from grape_moce.common.pixels.layers import Picture
from grape_moce.common.pixels.pictures import resize
from grape_moce.editors.cropping import edit_crop
from grape_moce.editors.editor import Settings
from grape_moce.editors.unchanged import keep_unchanged
from grape_moce.planners.checks.check import Check
from grape_moce.planners.loop.compositing import fit_edit
from grape_moce.planners.loop.restoring import restore_bystanders
from grape_moce.planners.repairs.words import scoped_instruction
from grape_moce.planners.seeing.detections import Detections
from grape_moce.planners.seeing.findings import Finding
from grape_moce.scripts.benchmarks.unchanged import textured
from grape_moce.scripts.harness.graph import Graph
from helpers import Fix, fresh, picture, seen, values

BROWN = torch.tensor([0.6, 0.35, 0.15])


def buns(count):
    image = 0.8 + 0.1 * (textured(0, 384) - 0.5)
    for left in range(20, 20 + 90 * count, 90):
        image[0, 100:170, left : left + 70] = BROWN + 0.5 * (textured(left, 70)[0] - 0.5)
    return image


def worn(image):
    """Smoothed, brightened and saturated, as a real editor leaves what it repaints."""
    smooth = resize(resize(image, 96, 96), 384, 384)
    grey = smooth.mean(-1, keepdim=True)
    return (1.15 * grey + 1.9 * (smooth - grey)).clamp(0, 1)


def test_things_that_an_editor_has_worn_keep_their_pixels_when_another_is_removed():
    source = buns(4)
    result, _ = keep_unchanged(source, worn(buns(3)), instruction="Remove the rightmost bun")
    assert torch.equal(result[:, :, :265], source[:, :, :265])
    assert float((result - buns(3))[:, 100:170, 290:360].abs().max()) < 0.05


def test_a_large_new_thing_on_a_plain_ground_is_not_taken_for_wear():
    source, edited = torch.full((1, 256, 256, 3), 0.9), torch.full((1, 256, 256, 3), 0.92)
    edited[:, 50:200, 50:200] = BROWN
    result, _ = keep_unchanged(source, edited, instruction="Add a box")
    assert result[0, 125, 125].tolist() == pytest.approx(BROWN.tolist(), abs=0.04)


def sights(*pairs):
    return [Detections(Picture.of(image), located, None, Job()) for image, located in pairs]


def test_a_removed_ducks_reflection_is_not_put_back_with_the_lake():
    lake, ducks = Box(0, 0, 1, 1), (Box(0.1, 0.3, 0.3, 0.5), Box(0.6, 0.3, 0.8, 0.5))
    source, edited = textured(0, 200), textured(0, 200)
    for image, lefts in ((source, (20, 120)), (edited, (20,))):
        for left in lefts:
            image[0, 60:100, left : left + 40] = torch.tensor([1, 1, 0.0])
            image[0, 100:140, left : left + 40] += 0.15
    edited[0, 60:100, 20:60], edited[0, 180:, :30] = 0.5, 0.1
    pair = sights(
        (source, {"duck": ducks, "lake": (lake,)}), (edited, {"duck": ducks[:1], "lake": (lake,)})
    )
    result, _ = restore_bystanders(
        *pair, Check("Is there exactly one duck?").claim, rearranges=True
    )
    assert float((result - edited)[0, 60:140, 120:160].abs().max()) < 0.01
    assert torch.equal(result[:, :, :100], source[:, :, :100])


def test_an_added_things_shadow_stays_whole_on_the_table():
    source, table, donut = textured(1, 200), Box(0, 0, 1, 1), Box(0.4, 0.4, 0.6, 0.6)
    edited = source + 0.01 * textured(2, 200)
    edited[0, 100:135, 100:145] *= 0.7
    edited[0, 80:120, 80:120] = BROWN
    pair = sights(
        (source, {"donut": (), "table": (table,)}), (edited, {"donut": (donut,), "table": (table,)})
    )
    result, names = restore_bystanders(*pair, Check("Is there a donut?").claim, rearranges=True)
    assert float((result - edited)[0, 100:135, 100:145].abs().max()) < 0.02
    assert (names, torch.equal(result[:, :50], source[:, :50])) == (["table"], True)


def test_a_repair_states_its_reach_and_typed_words_are_read_for_theirs():
    assert (
        scoped_instruction(Finding(Check("Is the light red?")), "Make the light red").scope
        == Scope.OBJECT
    )
    assert Instruction.read("Make the traffic light red").scope == Scope.OBJECT
    assert (
        Instruction.read("Edit the image so this is true: Is the dog chasing the cat?").scope
        == Scope.UNKNOWN
    )


@pytest.mark.parametrize("side", [1, 4])
def test_an_exact_edit_of_a_sprite_is_kept_to_the_pixel(side):
    palette = torch.tensor([[0.0, 0, 0], [1, 1, 1], [0.9, 0.6, 0.4], [0.2, 0.4, 0.9]])
    source = palette[torch.randint(3, (1, 32, 32), generator=torch.Generator().manual_seed(0))]
    edited = source.clone()
    edited[0, 10 : 10 + side, 12 : 12 + side] = palette[3]
    result, mask = keep_unchanged(source, edited, instruction="Make the eyes blue")
    assert (torch.equal(result, edited), int(mask.sum())) == (True, side**2)


@pytest.mark.parametrize(
    ("instruction", "alpha"), [("Remove the ball", 0), ("Make the ball white", 1)]
)
def test_a_thing_removed_from_a_cut_out_leaves_no_patch(instruction, alpha):
    source, edited = torch.zeros(1, 64, 64, 4), torch.ones(1, 64, 64, 3)
    source[0, 10:20, 10:20, 3] = source[0, 40:50, 40:50, 3] = 1
    edited[0, 40:50, 40:50] = 0
    result = fit_edit(source, edited, Instruction.read(instruction))
    assert (result[0, 15, 15, 3], result[0, 45, 45, 3]) == (alpha, 1)


def test_a_small_part_of_a_large_picture_is_edited_at_its_own_sharpness():
    class Inverter:
        def edit(self, images, *how):
            for self.given in images:
                yield 1 - self.given

    source, mask = torch.rand(1, 2160, 3840, 3), torch.zeros(1, 2160, 3840)
    mask[:, 1000:1300, 2000:2300] = 1
    result, taken = edit_crop(Inverter(), source, mask, "Invert", 0, Settings(1), Job(), False)
    assert torch.equal(result[mask == 0], source[mask == 0])
    assert float((result - (1 - source))[mask == 1].abs().mean()) < 0.15
    assert torch.equal(taken, mask)


@pytest.mark.parametrize(("side", "edits"), [(64, 1), (96, 0)])
def test_load_images_placeholder_is_no_mask_and_an_empty_one_costs_no_edit(server, side, edits):
    graph, label = Graph(), fresh()
    given = {
        "editor": graph.add("WatchedEditor", label=label),
        "instruction": "Scribble",
        "seed": 500,
    }
    image, mask = picture(graph, 96, 96), graph.add("SolidMask", value=0.0, width=side, height=side)
    got = values(
        server,
        graph,
        before=image,
        after=graph.add("GraPEInstructEdit", image=image, mask=mask, **given),
    )
    assert (len(seen(server, label)), got["before"] != got["after"]) == (edits, bool(edits))


def test_a_picture_one_pixel_high_goes_through(server):
    fix = Fix("red circle", "a green star", mends=False, budget=2, repairs="aimed")
    thin = {"image": picture(fix.graph, 8192, 1).first, "locator": fix.reader.output("locator")}
    image, (report,) = fix.wire(fix.start, **thin).run(server)
    assert (image["shape"], report["failed"], len(report["attempts"])) == (
        [1, 1, 8192, 3],
        False,
        2,
    )
