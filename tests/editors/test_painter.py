"""Make Painter, outlines and drafts, through a real server."""

import json
from functools import cache
from random import Random

import pytest
import torch
from comfy_extras.nodes_differential_diffusion import DifferentialDiffusion
from PIL import Image, ImageDraw
from spandrel.architectures.LaMa import LaMa

from grape_moce.common.job import Job
from grape_moce.common.pixels.shapes import frame_mask
from grape_moce.demo import graphs, models
from grape_moce.demo.lessons import scatter
from grape_moce.demo.scenes import COLOURS, SHAPES, Thing, render
from grape_moce.editors.editor import Settings, max_zoom
from grape_moce.editors.painter import CheckpointPainter
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.planners.loop.orders import Order, Overrides
from grape_moce.planners.seeing.locators.sam2 import Sam2
from grape_moce.scripts.harness.graph import Graph, Node
from helpers import Fix, fails, fresh, seen, values
from shapes import CIRCLE, COUNTS, SQUARE, STAR, mended, scene_of

TWO, THREE = "red circle, red circle, blue square", "three red circles and a blue square"


THREE_DRAWN = "red circle, red circle, red circle"


@cache
def miniature_painter():
    model, clip, vae = models.load("generator")
    settings = Settings(8, 1.0, 1.0, "euler", "simple", 96, multiple=16, zoom=max_zoom(model))
    return CheckpointPainter(model, clip, vae, settings, differential)


def differential(node, model):
    return DifferentialDiffusion.execute(model).args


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


def dragged(seed):
    """Returns how the painter changed each pixel of a circle that was dropped at a random place."""
    rng = Random(seed)
    x, y = rng.uniform(0.4, 0.85), rng.uniform(0.15, 0.85)
    order = Order(do="move", on="0" * 12, box=(0, 0, 0.25, 0.25), to=(x, y))
    overrides = Overrides((order.model_copy(update={"on": ""}),))
    run = mended({0: CIRCLE}, "Is there a circle?", miniature_painter(), overrides=overrides)
    (pasted,) = (p.pasted for p in run.history.attempts[1].action.patches if p.pasted)
    inside = frame_mask([pasted], 96, 96) > 0.9
    return (run.history.result - run.history.attempts[1].action.draft.load()).abs().amax(-1)[inside]


@torch.inference_mode()
def test_a_dragged_thing_keeps_its_pixels():
    assert sum(float((dragged(seed) < 0.15).float().mean()) > 0.9 for seed in range(12)) >= 11


@torch.inference_mode()
def test_a_wrong_colour_among_like_shapes_is_mended_on_the_shape_that_has_it():
    def mends(seed):
        rng = Random(seed)
        shape, (right, wanted, wrong) = rng.choice(SHAPES), rng.sample(sorted(COLOURS), 3)
        scene = scatter(rng, [Thing(right, shape), Thing(wrong, shape)])
        prompt = f"a {right} {shape} and a {wanted} {shape}"
        run = mended(scene, str(checklist_by_rule(prompt)), miniature_painter(), budget=4)
        swap = {Thing(wrong, shape): Thing(wanted, shape)}
        return scene_of(run) == {cell: swap.get(thing, thing) for cell, thing in scene.items()}

    print(got := sum(map(mends, range(12))))
    assert got >= 10


def test_any_number_of_masks_is_a_target_for_one_picture(server):
    for count, chosen_step in ((2, 1), (0, 0)):
        fix = painted(TWO, "", steps="a green star")
        masks = fix.graph.add("CellMasks", count=count)
        _, (report,) = fix.wire(fix.start, target=masks.first).run(server)
        assert report["chosen_step"] == chosen_step
        assert len(report["attempts"][-1].get("regions", ())) == count


def with_eraser(name):
    fix = painted(THREE_DRAWN, "two red circles")
    painter, _ = fix.graph.nodes[fix.start.id]["inputs"]["editor"]
    fix.graph.nodes[painter]["inputs"]["eraser"] = name
    return fix, Node(painter)


def test_a_small_random_lama_runs_through_make_painter(server):
    torch.manual_seed(0)
    (folder := server.folder / "models" / "inpaint").mkdir(parents=True, exist_ok=True)
    weights = {name: value.half() for name, value in LaMa(in_nc=4).state_dict().items()}
    torch.save(weights, folder / "lama.pt")
    (folder / "notes.pt").write_text("no model")
    _, (report,) = with_eraser("lama.pt")[0].run(server)
    assert (report["attempts"][1]["repairs"], "LaMa" in str(server.get("/loaded"))) == (
        ["erase"],
        True,
    )
    fix, painter = with_eraser("notes.pt")
    fails(server, fix.graph, painter, "The eraser notes.pt is no LaMa file")
    with pytest.raises(Exception, match=r"gone\.pt"):
        with_eraser("gone.pt")[0].run(server)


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


def test_with_an_editor_and_a_painter_repairs_chooses_between_them(server):
    fix = painted(TWO, THREE)
    inputs = fix.graph.nodes[fix.start.id]["inputs"]
    inputs |= {"painter": inputs["editor"], "editor": fix.editor.first}
    assert fix.run(server)[1][0]["attempts"][1]["repairs"] == ["copy"]
    inputs["repairs"] = "sentences"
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
    assert (report["still_wrong"], report["stopped_because"][:27]) == (
        [],
        "no model finished the draft",
    )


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
