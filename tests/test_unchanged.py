import pytest
import torch

from grape_moce.common.pictures import resize
from grape_moce.demo.graph import Graph
from grape_moce.editors.unchanged import keep_unchanged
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
    """Detail at every scale, fading as it does in photographs."""
    chance = torch.Generator().manual_seed(seed)
    layers = [
        resize(torch.rand(1, n, n, 3, generator=chance), SIDE, SIDE) - 0.5
        for n in (4, 16, 64, 256, 1024)
    ]
    return (0.5 + sum(0.35 * 0.6**n * layer for n, layer in enumerate(layers))).clamp(0, 1)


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
