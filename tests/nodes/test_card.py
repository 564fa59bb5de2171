"""Every node that touches tensors, on the emulated card."""

import json
import shutil

import pytest

from grape_moce.demo import graphs
from grape_moce.scripts.harness.graph import Graph
from helpers import fails, fresh, start_server, value, values
from small_models import save_clip, save_detector, save_pipeline, save_qwen

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the card needs g++")
MODES = {
    "half precision": {"fp16_intermediates": True},
    "--gpu-only": {"gpu_only": True},
    "both": {"gpu_only": True, "fp16_intermediates": True},
}


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    save_qwen(folder / "models/LLM/qwen")
    save_clip(folder / "models/concept_scorers/clip")
    save_detector(folder / "models/locators/owl")
    save_pipeline(folder / "models/diffusers/edit")
    with start_server(folder, card="") as running:
        yield running


class Rig(Graph):
    """Nothing in it comes from an earlier test's cache, or its card."""

    def add(self, kind, title="", /, **inputs):
        return super().add(kind, title, **inputs, unlike_any_other=fresh())

    def drawn(self, text="a red circle and a blue square", count=1):
        return graphs.draw(self, self.add("MiniatureLoader", model="generator"), text, 0, count)

    def judge(self):
        return self.add("GraPELocalMLLM", model="qwen")

    def mask(self, size=40):
        return self.add("SolidMask", value=1.0, width=size, height=size)


@pytest.fixture(params=MODES)
def rig(request, card):
    card.fetch("/card", MODES[request.param])
    return Rig()


def assert_placed_alike(server, rig, stock, **ours):
    got = values(server, rig, stock=stock, **ours)
    places = {name: own.get("samples", own) for name, own in got.items()}
    assert len({(own["device"], own["dtype"]) for own in places.values()}) == 1, places


def stitched(rig, one, other):
    placing = {
        "direction": "right",
        "match_image_size": False,
        "spacing_width": 0,
        "spacing_color": "white",
    }
    return rig.add("ImageStitch", image1=one, image2=other, **placing)


def test_the_card_refuses_what_cuda_does(card):
    card.fetch("/card", MODES["--gpu-only"])
    rig = Rig()
    on_cpu = rig.add("Pattern", width=96, height=96, batch=1, channels=3)
    fails(card, rig, stitched(rig, rig.drawn(), on_cpu), "same device")


def test_the_open_loop_joins_stock_nodes_inside_and_after(card, rig):
    image = rig.drawn()
    plan = rig.add("GraPEPlanFromText", text="a\nb", format="lines")
    loop = rig.add(
        "GraPEPlanIterator",
        image=image,
        plan=plan,
        seed=0,
        protect=rig.add("FeatherMask", mask=rig.mask(), left=30, top=0, right=0, bottom=0),
    )
    end = rig.add(
        "GraPEPlanIteratorEnd", loop=loop, image=stitched(rig, loop.output("image"), image)
    )
    assert_placed_alike(
        card,
        rig,
        image,
        image_=end,
        attempts=end.output("attempts"),
        after=stitched(rig, end, image),
    )
    value(card, rig, stitched(rig, end.output("history"), image))


def test_fix_image(card, rig):
    image, reader = rig.drawn(count=2), rig.add("MiniatureReader")
    parts = {"mllm": reader, "locator": reader.output("locator"), "editor": graphs.editor(rig)}
    fixed = rig.add(
        "GraPEFixImage", image=image, prompt="a red circle and a green star", seed=0, **parts
    )
    assert_placed_alike(card, rig, image, fixed=fixed, attempts=fixed.output("attempts"))
    reports = json.loads(value(card, rig, fixed.output("report")))["images"]
    assert [(own["chosen_step"] > 0, own["still_wrong"]) for own in reports] == [(True, [])] * 2


@pytest.mark.parametrize("keeps", [False, True])
def test_editors_and_keep_unchanged(card, rig, keeps):
    image, edits = rig.drawn(), {}
    pipeline = rig.add("GraPELoadDiffusersEditor", model="edit")
    for name, editor in {"native": graphs.editor(rig), "diffusers": pipeline}.items():
        settings = {"steps": 2, "resolution": 96, "keep_unchanged": keeps, "mask": rig.mask()}
        edits[name] = rig.add(
            "GraPEInstructEdit",
            editor=editor,
            image=image,
            instruction="add a star",
            seed=1,
            **settings,
        )
    larger = rig.add("ImageScaleBy", image=edits["native"], upscale_method="bilinear", scale_by=2.0)
    kept = rig.add("GraPEKeepUnchanged", source=image, edited=larger, protect=rig.mask())
    assert_placed_alike(card, rig, image, kept=kept, **edits)


def test_moce_and_its_scorers(card, rig):
    generator = rig.add("MiniatureLoader", model="generator")
    sampling = graphs.sampling(rig, generator, graphs.BLIND_SPOT, 0, 8, count=2)
    concepts = rig.add(
        "MoCEConcepts", prompt=graphs.BLIND_SPOT, first="a triangle", second="a red dot"
    )
    first = rig.add(
        "CLIPTextEncode", clip=generator.output("CLIP"), text=concepts.output("first_prompt")
    )
    judge = {"scorer": rig.add("MoCELoadScorer", model="clip"), "concepts": concepts}
    searching = {
        "first": first,
        "switch_step": 2,
        "vae": generator.output("VAE"),
        "per_image": True,
        **judge,
    }
    found = {
        search: rig.add("MoCESampler", **sampling, **searching, search=search)
        for search in ("fast", "binary", "off")
    }
    image = rig.add("VAEDecode", samples=found["fast"], vae=generator.output("VAE"))
    balance = rig.add("MoCEConceptBalance", image=image, **judge)
    best = rig.add(
        "GraPEPickBest", image=image, scores=balance.output("scores"), count=1, latent=found["fast"]
    )
    parts = {
        "clip": generator.output("CLIP"),
        "vae": generator.output("VAE"),
        "mllm": rig.add("MiniatureReader"),
    }
    settings = {name: own for name, own in sampling.items() if name not in ("positive", "negative")}
    auto = rig.add("MoCEAutoSampler", **settings, **parts, prompt=graphs.BLIND_SPOT)
    assert_placed_alike(card, rig, image, best=best, auto=auto, plain=auto.output("plain"), **found)
    value(card, rig, stitched(rig, found["fast"].output("probes"), image))


def scored(rig, image, **more):
    checklist = rig.add("GraPEChecklist", text="two red circles", source="phrases")
    return rig.add("GraPEScoreImage", image=image, mllm=rig.judge(), checklist=checklist, **more)


def test_judges_and_locators(card, rig):
    image, locator = rig.drawn(f"a red star {fresh()}"), rig.add("GraPELoadLocator", model="owl")
    checklist = rig.add("GraPEChecklist", text="a blue star", source="phrases")
    plan = rig.add(
        "GraPEPlan",
        image=image,
        prompt="p",
        mllm=rig.judge(),
        style="checklist",
        checklist=checklist,
    )
    sheet = scored(rig, image, locator=locator).output("sheet")
    got = values(card, rig, analysis=plan.output("analysis"), both=stitched(rig, sheet, image))
    assert "Is there a star?" in got["analysis"]


@pytest.mark.parametrize(
    ("mode", "place"),
    [
        ({}, "card"),
        ({"lowvram": True}, "cpu"),
        ({"gigabytes": 2.5}, "streamed"),
        ({"precisions": []}, "cpu"),
    ],
    ids=["room", "--lowvram", "no room", "GTX 16"],
)
def test_a_local_judge_answers_alike_wherever_it_runs(card, mode, place):
    def ask(mode):
        card.fetch("/card", mode)
        shutil.copytree(
            card.folder / "models/LLM/qwen", card.folder / "models/LLM" / (name := fresh())
        )
        rig = Rig()
        return json.loads(
            value(card, rig, rig.add("Probe", mllm=rig.add("GraPELocalMLLM", model=name)))
        )

    exact, got = ask({"lowvram": True}), ask(mode)
    assert got["yes"] == pytest.approx(exact["yes"], abs=0.01)
    assert got["devices"] == {"card": ["card"], "cpu": ["cpu"], "streamed": ["card", "cpu"]}[place]


def test_a_new_seed_loads_no_weights_again(card):
    card.fetch("/card", {})
    networks = set()
    for seed in (1, 2, 3):
        graph = Graph()
        probe = graph.add("Probe", mllm=graph.add("GraPELocalMLLM", model="qwen", seed=seed))
        networks.add(json.loads(value(card, graph, probe))["network"])
    assert len(networks) == 1


def test_a_diffusers_editor_runs_on_the_card_under_novram(card):
    def edited(mode):
        card.fetch("/card", mode)
        rig = Rig()
        editor = rig.add("GraPELoadDiffusersEditor", model="edit")
        image = rig.add("Scene", text="red star")
        return value(
            card,
            rig,
            rig.add(
                "GraPEInstructEdit",
                editor=editor,
                image=image,
                instruction="a",
                seed=1,
                steps=1,
                resolution=64,
            ),
        )

    # On the CPU it would be float32, and differ.
    assert edited({"novram": True}) == edited({}) != edited({"precisions": []})
