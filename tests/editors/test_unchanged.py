import pytest
import torch

from grape_moce.common.instruction import Instruction
from grape_moce.common.pixels.pictures import resize
from grape_moce.editors.unchanged import keep_unchanged
from grape_moce.planners.loop.compositing import fit_edit
from grape_moce.scripts.benchmarks import unchanged as benchmark
from grape_moce.scripts.harness.graph import Graph
from helpers import fails, picture, values

SIDE = 1024
# Top, left, size and change of colour: large, small, and faint.
EDITS = [
    (100, 120, 200, 0.4),
    (700, 200, 24, -0.35),
    (420, 600, 140, 0.07),
    (760, 740, 90, -0.2),
    (150, 800, 50, 0.12),
]


def textured(seed):
    return benchmark.textured(seed, SIDE)


def drifted(image):
    moved = resize(image.roll((2, 2), (1, 2)), 512, 512)
    return (moved * torch.tensor([1.04, 0.98, 0.95]) + 0.015).clamp(0, 1)


def five_edits(source):
    """The share of distant pixels that are untouched, and how much of each edit is left."""
    image, near, boxes = source, torch.zeros(source.shape[:3], dtype=torch.bool), []
    for top, left, size, change in EDITS:
        box, edited = (0, slice(top, top + size), slice(left, left + size)), image.clone()
        edited[box] = (edited[box] + change).clamp(0, 1)
        boxes.append((box, (edited - image)[box].mean()))
        near[0, top - 32 : top + size + 32, left - 32 : left + size + 32] = True
        image, _ = keep_unchanged(image, drifted(edited))
    untouched = float((image == source).all(-1)[~near].float().mean())
    return untouched, [float((image - source)[box].mean() / wanted) for box, wanted in boxes]


@pytest.mark.parametrize("seed", range(2))
def test_five_drifting_edits_survive_and_the_rest_is_bit_identical(seed):
    untouched, survived = five_edits(textured(seed))
    assert untouched >= 0.95
    assert survived == pytest.approx([1] * 5, abs=0.15)


def test_drift_alone_changes_nothing():
    image, mask = keep_unchanged(source := textured(0), drifted(source))
    assert torch.equal(image, source)
    assert not mask.any()


@pytest.mark.parametrize(
    "restyle",
    [lambda i: i.mean(-1, keepdim=True).expand_as(i), lambda i: i * 0.5, lambda i: textured(1)],
)
def test_a_global_edit_passes_through_whole(restyle):
    image, mask = keep_unchanged(source := textured(0), edited := restyle(source))
    assert torch.equal(image, edited)
    assert mask.all()


def test_the_node_takes_batches_alpha_and_any_size(server):
    graph = Graph()
    source, edited = picture(graph, 61, 47, channels=4), picture(graph, 32, 24, batch=3)
    kept = graph.add("GraPEKeepUnchanged", source=source, edited=edited)
    got = values(server, graph, image=kept, mask=kept[1])
    assert (got["image"]["shape"], got["mask"]["shape"]) == ([3, 47, 61, 4], [3, 47, 61])
    uneven = graph.add("GraPEKeepUnchanged", source=picture(graph, batch=2), edited=edited)
    fails(server, graph, uneven, "2 sources for 3 edits")


@pytest.mark.parametrize("instruction", benchmark.MILD_EDITS)
def test_a_mild_edit_that_was_asked_for_is_kept(instruction):
    source = benchmark.textured(0)
    assert (
        benchmark.kept_share(source, benchmark.MILD_EDITS[instruction](source), instruction) > 0.95
    )


@pytest.mark.parametrize("instruction", ["", "Make the car bluer", "Mach den Himmel blauer"])
@pytest.mark.parametrize("share", [0.3, 0.5, 0.62, 0.9, 1.0])
def test_more_than_drift_is_kept_whatever_the_words(instruction, share):
    edited = (source := benchmark.textured(1, 384)).clone()
    edited[:, : round(384 * share)] += torch.tensor([-0.04, 0.0, 0.07])
    assert benchmark.kept_share(source, edited, instruction) > 0.9


def test_the_rest_stays_bit_identical_beside_a_large_part():
    source = benchmark.textured(0)
    edited = benchmark.MILD_EDITS["Make the sky bluer"](source)
    image, _ = keep_unchanged(source, resize(edited, 512, 512), instruction="Make the sky bluer")
    assert torch.equal(image[:, 520:], source[:, 520:])


@pytest.mark.parametrize("instruction", ["", "Add a red box to the sky"])
def test_drift_goes_when_one_object_was_asked_for(instruction):
    assert min(benchmark.drift_removed(benchmark.textured(2), instruction)) > 0.95


def test_a_protected_area_is_the_sources_even_under_a_global_edit():
    source, protect = benchmark.textured(0, 256), torch.zeros(1, 32, 32)
    protect[:, :16] = 1
    image, mask = keep_unchanged(source, source / 2, instruction="Darken it", protect=protect)
    assert torch.equal(image[:, :120], source[:, :120])
    assert torch.equal(image[:, 136:], source[:, 136:] / 2)
    assert float(mask.mean()) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "fit",
    [
        lambda s, e, text: fit_edit(s, e, Instruction.read(text)),
        lambda s, e, text: keep_unchanged(s, e, instruction=text)[0],
    ],
)
@pytest.mark.parametrize(
    ("top", "bottom", "left", "right"),
    [
        (0, 512, 36, 476),
        (0, 512, 128, 384),
        (96, 416, 0, 512),
        (52, 460, 52, 460),
        (0, 400, 90, 512),
    ],
)
def test_a_crop_is_put_back_where_it_belongs(fit, top, bottom, left, right):
    wanted = (source := benchmark.textured(3, 512)).clone()
    wanted[:, 220:280, 200:260] = torch.tensor([0.9, 0.1, 0.1])
    crop = resize(
        wanted[:, top:bottom, left:right], (bottom - top) * 3 // 2, (right - left) * 3 // 2
    )
    error = (fit(source, crop, "Add a red box") - wanted).abs().amax(-1)
    assert float((error > 0.06).float().mean()) < 0.002


def test_a_zoom_that_was_asked_for_is_not_put_back():
    source = benchmark.textured(3, 512)
    zoomed = resize(source[:, 100:400, 100:400], 512, 512)
    assert torch.equal(keep_unchanged(source, zoomed, instruction="Zoom in on the cat")[0], zoomed)
