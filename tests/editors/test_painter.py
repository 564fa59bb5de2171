"""Make Painter, outlines and drafts, through a real server."""

import json
from random import Random

import pytest
import torch
from PIL import Image, ImageDraw

from grape_moce.common.job import Job
from grape_moce.demo import graphs
from grape_moce.demo.lessons import scatter
from grape_moce.demo.scenes import render
from grape_moce.planners.seeing.locators.sam2 import Sam2
from grape_moce.scripts.harness.graph import Graph
from helpers import Fix, fails, fresh, seen, values
from shapes import CIRCLE, SQUARE, STAR

TWO, THREE = "red circle, red circle, blue square", "three red circles and a blue square"
COUNTS = [
    (1, 2),
    (2, 3),
    (3, 4),
    (1, 3),
    (2, 4),
    (1, 4),
    (3, 2),
    (4, 3),
    (4, 2),
    (5, 3),
    (5, 2),
    (6, 3),
]


def painted(scene, prompt, **inputs):
    """With the miniature generator as the only model."""
    fix = Fix(scene, prompt, repairs="aimed", may_redraw=False, **inputs)
    painter = graphs.painter(fix.graph, fix.graph.add("MiniatureLoader", model="generator"))
    return fix.wire(fix.start, editor=painter.first, locator=fix.reader.output("locator"))


def is_mended(server, scene, prompt):
    _, (report,) = painted(TWO, prompt, budget=3).showing(server, render(scene)).run(server)
    return report["chosen_step"] > 0 and not report["still_wrong"] + report["unsure"]


def test_the_miniature_generator_alone_mends_counts(server):
    def mends(seed, have, wanted):
        scene = scatter(Random(seed), [*[CIRCLE] * have, SQUARE, STAR])
        return is_mended(server, scene, f"{wanted} red circles, one blue square and one green star")

    assert sum(mends(seed, *counts) for seed, counts in enumerate(COUNTS)) >= 10


def test_the_miniature_generator_alone_mends_sides(server):
    def mends(seed):
        rng = Random(seed)
        left, right = sorted(rng.sample(range(4), 2))
        scene = {4 * rng.randrange(4) + right: CIRCLE, 4 * rng.randrange(4) + left: SQUARE}
        scene = {rng.choice([cell for cell in range(16) if cell not in scene]): STAR, **scene}
        return is_mended(
            server, scene, "one red circle to the left of one blue square, and one green star"
        )

    assert sum(map(mends, range(12))) >= 10


@pytest.mark.parametrize(
    ("prompt", "repair"),
    [("a red circle and a green star", "place"), ("a yellow square", "paint crop")],
)
def test_a_painter_adds_what_is_missing_and_recolours(server, prompt, repair):
    _, (report,) = painted(TWO, prompt).run(server)
    assert (report["still_wrong"], report["attempts"][-1]["repairs"]) == ([], [repair])


def test_a_painter_draws_the_new_picture_in_the_editors_place(server):
    fix = painted(
        "black star", "a red circle, a blue square and a green triangle", steps="<REGENERATE>"
    )
    painter = fix.graph.nodes[fix.start.id]["inputs"]["editor"]
    _, (report,) = fix.wire(
        fix.start, editor=fix.editor.first, painter=painter, may_redraw=True
    ).run(server)
    assert report["attempts"][1]["action"] == "regenerate"


def test_a_workflow_without_the_input_mends_by_sentences(server):
    fix = painted(TWO, THREE)
    inputs = fix.graph.nodes[fix.start.id]["inputs"]
    inputs |= {"painter": inputs["editor"], "editor": fix.editor.first}
    assert fix.run(server)[1][0]["attempts"][1]["repairs"] == ["copy"]
    del inputs["repairs"]
    assert fix.run(server)[1][0]["attempts"][1]["repairs"] == ["sentence"]


@pytest.mark.parametrize(
    ("change", "advice"),
    [({"repairs": "sentences"}, "Set repairs to aimed"), ({"locator": None}, "Connect a locator")],
)
def test_a_painter_that_has_no_repair_says_what_it_lacks(server, change, advice):
    fix = painted(TWO, THREE)
    _, (report,) = fix.wire(fix.start, **change).run(server)
    assert (advice in report["stopped_because"], report["chosen_step"]) == (True, 0)


def test_the_wrong_kind_of_model_on_a_socket_is_named(server):
    fix = painted(TWO, THREE)
    painter = fix.graph.nodes[fix.start.id]["inputs"]["editor"]
    edit = fix.graph.add(
        "GraPEInstructEdit", editor=painter, image=fix.image, instruction="Add", seed=0
    )
    fails(server, Graph(dict(fix.graph.nodes)), edit, "A painter takes no instruction")
    fails(server, fix.wire(fix.start, painter=fix.editor.first).graph, fix.end, "can only edit")


def open_loop(**inputs):
    fix = Fix(TWO, THREE, is_open=True, repairs="aimed", **inputs)
    editor, _ = fix.graph.nodes[fix.end.id]["inputs"]["image"]
    fix.graph.nodes[editor] = {"class_type": "PrimitiveInt", "inputs": {"value": 0}}
    return fix.wire(fix.start, locator=fix.reader.output("locator"))


def test_the_open_loop_hands_any_nodes_a_draft_and_does_not_ask_twice(server):
    fix = open_loop(budget=2)
    step = {"image": fix.start.output("draft"), "text": fix.start.output("description")}
    brighter = fix.graph.add(
        "Brighten", label=(label := fresh()), **step, step=fix.start.output("strength")
    )
    _, (report,) = fix.wire(fix.end, image=brighter.first).run(server)
    fix.wire(fix.start, budget=3).run(server)
    (given,) = seen(server, label)
    assert (given["text"], 0 < given["step"] < 1, report["still_wrong"]) == (
        "a red circle",
        True,
        [],
    )
    assert server.fetch(f"/grape_moce/pictures/{report['attempts'][1]['draft']}")


def test_a_draft_wired_straight_to_the_end_is_taken_as_it_is(server):
    fix = open_loop()
    _, (report,) = fix.wire(fix.end, image=fix.start.output("draft")).run(server)
    assert (report["still_wrong"], report["notes"][0][:27]) == ([], "No model finished the draft")


@torch.inference_mode()
def test_real_sam_2_outlines_each_box_from_one_pass():
    image, sam, passes = Image.new("RGB", (300, 200), "tan"), Sam2(graphs.SAM2), []
    ImageDraw.Draw(image).ellipse((30, 50, 130, 150), "navy")
    sam.model.vision_encoder.register_forward_hook(lambda *_: passes.append(1))
    (disc,) = sam.outline(image, [(0.1, 0.25, 0.434, 0.75)], Job())
    sam.outline(image, [(0.6, 0.2, 0.9, 0.7)], Job())
    assert (float(disc.sum()), passes) == (pytest.approx(3.14 * 50**2, rel=0.1), [1])
    with pytest.raises(ValueError, match="can't outline things"):
        Sam2(graphs.DETR)


def test_sam_2_lives_under_the_hosts_memory_manager(server):
    fix = painted(TWO, "two red circles")
    locator = fix.graph.add("GraPELoadLocator", model=graphs.DETR, outlines=graphs.SAM2)
    got = values(server, fix.graph, it=fix.graph.add("Outlined", locator=locator, image=fix.image))
    assert (json.loads(got["it"]), "Sam2Model" in server.get("/loaded")) == ([96, 96], True)
