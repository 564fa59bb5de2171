import io
import json
import re
from itertools import product

import pytest
from PIL import Image

from grape_moce.demo import graphs
from grape_moce.demo.judge import scene_of
from grape_moce.demo.lessons import BLIND_SPOTS
from grape_moce.scripts.harness.graph import Graph, Node
from helpers import fails, fresh, hosted, picture, value, values
from service import error, says

ORDINARY, THREEFOLD = "a circle holding a black dot", "a square holding a blue dot under a moon"


class Rescue:
    def __init__(self, text=graphs.BLIND_SPOT, count=1, **inputs):
        self.graph = graphs.rescue(text, count=count)
        found = {
            node["class_type"]: Node(i, node["class_type"]) for i, node in self.graph.nodes.items()
        }
        self.sampler, self.generator, self.text = (
            found["MoCEAutoSampler"],
            found["MiniatureLoader"],
            text,
        )
        self.inputs = self.graph.nodes[self.sampler.id]["inputs"]
        self.inputs |= inputs

    def report(self, server):
        return json.loads(value(server, self.graph, self.sampler.output("report")))

    def ksampler(self, count=1):
        given = self.text, self.inputs["seed"], self.inputs["steps"], count
        return self.graph.add("KSampler", **graphs.sampling(self.graph, self.generator, *given))

    def right(self, server, latent):
        """By Score Image, for each picture."""
        graph = self.graph
        image = graph.add("VAEDecode", samples=latent, vae=self.generator.output("VAE"))
        checklist = graph.add("GraPEChecklist", text=self.text, source="phrases")
        scored = graph.add(
            "GraPEScoreImage", image=image, mllm=graph.add("MiniatureReader"), checklist=checklist
        )
        return [score == 1 for score in value(server, graph, scored.output("scores"))]


def kinds(report):
    return [image["verdict"] for image in report["images"]]


@pytest.mark.parametrize("steps", [4, 8, 20])
@pytest.mark.parametrize("text", [graphs.BLIND_SPOT, THREEFOLD])
def test_a_blind_spot_is_rescued_from_the_prompt_alone(server, text, steps):
    report = Rescue(text, steps=steps, latest=0.65).report(server)
    assert report["images"][0]["sentence"].startswith("Rescued at step")
    assert len(report["concepts"]) == len(report["images"][0]["S"]) == (3 if "moon" in text else 2)


@pytest.mark.parametrize("text", [ORDINARY, "a triangle"])
def test_a_prompt_that_needs_no_help_is_ksamplers_picture_at_its_cost(server, text):
    rescue = Rescue(text)
    got = values(server, rescue.graph, ours=rescue.sampler, stock=rescue.ksampler())
    report = rescue.report(server)
    assert got["ours"] == got["stock"]
    assert (kinds(report), report["model_calls"]) == (["needed no help"], 8)


def test_the_plain_output_is_ksamplers_and_wiring_it_changes_no_result(server):
    rescue = Rescue()
    got = values(
        server,
        rescue.graph,
        ours=rescue.sampler,
        plain=rescue.sampler.output("plain"),
        stock=rescue.ksampler(),
    )
    assert got["plain"] == got["stock"] != got["ours"]
    unwired = Rescue()
    unwired.graph.nodes = {
        i: n for i, n in unwired.graph.nodes.items() if int(i) <= int(unwired.sampler.id)
    }
    assert value(server, unwired.graph, unwired.sampler) == got["ours"]
    assert unwired.report(server)["model_calls"] <= 4 * 8


def test_each_image_of_a_batch_has_its_own_verdict(server):
    report = Rescue("a star holding a green dot", count=12, latest=0.25).report(server)
    assert set(kinds(report)) == {"rescued", "failed"}
    for image in report["images"]:
        assert (min(image["S"]) > 0.5) == (image["verdict"] == "rescued")
        assert image["sentence"].startswith(("Rescued at step", "It lacks a star: "))


@pytest.mark.parametrize("search", ["fast", "binary"])
def test_a_batch_whose_mean_passes_does_not_hide_a_wrong_picture(server, search):
    graph = graphs.moce("a star holding a green dot", exact=True)
    found = {node["class_type"]: Node(i, node["class_type"]) for i, node in graph.nodes.items()}
    graph.nodes[found["EmptyLatentImage"].id]["inputs"]["batch_size"] = 12
    graph.nodes[found["MoCESampler"].id]["inputs"] |= {"search": search, "steps": 8, "latest": 0.5}
    got = values(
        server,
        graph,
        report=found["MoCESampler"].output("report"),
        scores=found["GraPEScoreImage"].output("scores"),
    )
    assert [kind != "failed" for kind in kinds(json.loads(got["report"]))] == [
        score == 1 for score in got["scores"]
    ]
    assert (min(got["scores"]) == 1) == (search == "fast")


def test_concepts_left_from_another_prompt_get_a_warning_and_do_no_harm(server):
    rescue = Rescue(ORDINARY, concepts="a triangle, a red dot")
    verdict = value(server, rescue.graph, rescue.sampler.output("verdict"))
    assert "doesn't mention 'a triangle' or 'a red dot'" in verdict
    assert "Needed no help" in verdict
    typed = {"first": "A Circle", "second": "red dots"}
    summary = rescue.graph.add("MoCEConcepts", prompt=ORDINARY, **typed).output("summary")
    assert value(server, rescue.graph, summary).startswith(
        "Warning: the prompt doesn't mention 'red dots'."
    )
    (image,) = Rescue(concepts="red dot; triangle").report(server)["images"]
    assert image["tried"][0] == ["red dot"]


def test_a_count_decides_between_probes(server):
    for text, scores in {
        "two red circles and a star": [False, True],
        "a red circle and a star": [True, True],
    }.items():
        graph = Rescue().graph
        scorer = graph.add("MoCEScorerFromMLLM", mllm=graph.add("MiniatureReader"), inspect=True)
        concepts = graph.add("MoCEConcepts", prompt=text, first="red circles", second="a star")
        image = graph.add("Scene", text="red circle, blue star")
        balance = graph.add("MoCEConceptBalance", image=image, scorer=scorer, concepts=concepts)
        assert [
            s > 0.5 for s in json.loads(value(server, graph, balance.output("report")))["S"]
        ] == scores


def test_a_judge_that_cannot_write_still_gives_concepts_by_rule(server, service):
    def respond(request):
        asked = (
            request.body.get("response_format", {})
            .get("json_schema", {})
            .get("schema", {})
            .get("properties", {})
        )
        says(json.dumps(dict.fromkeys(asked, "yes")) if "1" in asked else "Hm")(request)

    service.script, rescue = [respond], Rescue("soup in a vase")
    rescue.inputs["mllm"] = hosted(server, rescue.graph, service)[0]
    assert rescue.report(server)["concepts"] == ["a vase", "soup"]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"concepts": "a, b, c, d"}, "up to 3"),
        ({"earliest": 0.9}, "Swap them"),
        ({"prompt": " "}, "prompt is empty"),
    ],
)
def test_bad_input_is_named(server, inputs, cause):
    rescue = Rescue(**inputs)
    fails(server, rescue.graph, rescue.sampler, cause)


@pytest.mark.parametrize(
    ("text", "seed"),
    [("a red circle and a blue square", 1), ("a green triangle and a yellow star", 0)],
)
def test_it_never_loses_to_ksampler_and_rescues_only_what_was_wrong(server, text, seed):
    rescue = Rescue(text, count=8, seed=seed)
    plain, ours = (rescue.right(server, own) for own in (rescue.ksampler(8), rescue.sampler))
    assert any(plain)
    named = {(True, True): "needed no help", (False, True): "rescued", (False, False): "failed"}
    assert kinds(rescue.report(server)) == [named[pair] for pair in zip(plain, ours, strict=True)]


def test_the_two_stage_samplers_fast_search_spoils_no_picture_of_a_batch(server):
    rescue = Rescue(text := "a red circle and a blue square", count=8, seed=1)
    graph, parts = rescue.graph, rescue.generator
    concepts = graph.add("MoCEConcepts", prompt=text, first="a red circle", second="a blue square")
    staged = graph.add(
        "MoCESampler",
        **graphs.sampling(graph, parts, text, 1, 8, 8),
        first=graph.add("CLIPTextEncode", clip=parts.output("CLIP"), text="a red circle"),
        search="fast",
        switch_step=1,
        vae=parts.output("VAE"),
        scorer=graph.add("MoCEScorerFromMLLM", mllm=graph.add("MiniatureReader")),
        concepts=concepts,
    )
    plain, ours = (rescue.right(server, own) for own in (rescue.ksampler(8), staged))
    assert 0 < sum(plain) < 8
    assert (True, False) not in zip(plain, ours, strict=True)


def test_a_wrong_count_gets_seeds_within_the_budget_and_then_is_named(server):
    report = Rescue("two red circles and a blue square", count=8, budget=2).report(server)
    counted = [image for image in report["images"] if "1 of 2 red circles" in image["sentence"]]
    assert counted
    assert all("Fix Image can mend this" in image["sentence"] for image in counted)
    assert {(len(image["seeds"]), len(image["tried"])) for image in counted} == {(2, 0)}


def test_the_seed_in_a_verdict_can_be_pinned(server):
    for seed in range(20):
        rescue = Rescue("a red circle, a blue square and a green triangle", seed=seed)
        (image,) = rescue.report(server)["images"]
        if image["sentence"].startswith(f"Rescued by seed {image['seed']}"):
            break
    ours = value(server, rescue.graph, rescue.sampler)
    rescue.inputs["seed"] = image["seed"]
    assert (image["seed"] != seed, value(server, rescue.graph, rescue.ksampler())) == (True, ours)


def test_a_picture_is_not_replaced_by_one_with_strays(server):
    rescue = Rescue("a triangle holding a red dot and a blue square", count=8)
    graph, vae = rescue.graph, rescue.generator.output("VAE")

    def count(picture):
        scene = scene_of(picture)
        return len(scene) if isinstance(scene, dict) else 2  # A shape that holds a dot.

    previews = [
        graph.add(
            "SaveImage",
            images=graph.add("VAEDecode", samples=latent, vae=vae),
            filename_prefix=fresh(),
        )
        for latent in (rescue.sampler.output("plain"), rescue.sampler)
    ]
    outputs = server.run(graph.nodes)["outputs"]
    before, after = (
        [count(Image.open(io.BytesIO(server.image(i)))) for i in outputs[p.id]["images"]]
        for p in previews
    )
    assert [new <= max(old + 1, 2) for old, new in zip(before, after, strict=True)] == [True] * 8


def test_a_judge_that_fails_on_the_plain_picture_leaves_it_with_a_word(server, service):
    service.script, rescue = [error(402, "no credit")], Rescue()
    rescue.inputs["mllm"] = hosted(server, rescue.graph, service)[0]
    said = rescue.sampler.output("verdict")
    got = values(server, rescue.graph, ours=rescue.sampler, stock=rescue.ksampler(), said=said)
    assert (got["ours"], "no credit" in got["said"]) == (got["stock"], True)


def test_concepts_the_wrong_way_round_are_told_to_swap(server):
    graph = graphs.moce(graphs.BLIND_SPOT, exact=True)
    found = {node["class_type"]: Node(i, node["class_type"]) for i, node in graph.nodes.items()}
    graph.nodes[found["MoCEConcepts"].id]["inputs"] |= {
        "first": "a red dot",
        "second": "a triangle",
    }
    graph.nodes[found["MoCESampler"].id]["inputs"] |= {"search": "fast", "steps": 8}
    assert "swap the concepts" in value(server, graph, found["MoCESampler"].output("verdict"))


@pytest.mark.parametrize("text", ["a red circle and a blue circle", "a red circle and no star"])
def test_a_verdict_blames_only_what_is_missing(server, text):
    rescue = Rescue(text, count=8)
    report, right = rescue.report(server), rescue.right(server, rescue.sampler)
    assert [kind != "failed" for kind in kinds(report)] == right
    assert "a star" not in str(report)


@pytest.mark.parametrize(("shape", "dot"), BLIND_SPOTS)
@pytest.mark.parametrize("text", ["a {0} holding a {1} dot", "a {1} dot inside a {0}"])
def test_what_was_lost_goes_first_whatever_the_order_of_the_words(server, text, shape, dot):
    (image,) = Rescue(text.format(shape, dot)).report(server)["images"]
    assert (image["verdict"], image["tried"]) == ("rescued", [[f"a {shape}"]])


def test_a_typed_order_that_fails_is_followed_by_its_own(server):
    (image,) = Rescue(concepts="a red dot, a triangle").report(server)["images"]
    assert (image["verdict"], image["tried"]) == ("rescued", [["a red dot"], ["a triangle"]])
    (image,) = Rescue(concepts="a red dot, a triangle", tries=1).report(server)["images"]
    assert "try drawing it first" not in image["sentence"]


def test_a_picture_that_the_judge_is_unsure_of_stays_plain_and_gets_no_tick(server):
    report = Rescue("soup in a flower vase").report(server)
    assert (kinds(report), report["model_calls"]) == (["unjudged"], report["plain_model_calls"])
    assert "unsure" in report["images"][0]["sentence"]


def never_an_ocarina(request):
    form = request.body["response_format"]["json_schema"]["schema"]["properties"]
    if "stand_in" in form:
        return says(json.dumps({"staged": True, "stand_in": "a circle"}))(request)
    if "things" in form:
        things = [{"quote": own, "id": own, "one": own, "many": own} for own in ("ocarina", "soup")]
        return says(json.dumps({"things": things}))(request)
    lines = re.findall(r"(\d+)\. ([^?]*)", json.dumps(request.body["messages"][-1]))
    told = {n: "no" if "ocarina" in text else "yes" for n, text in lines}
    return says(json.dumps({n: told.get(n, "no") for n in form}))(request)


def test_a_thing_that_never_shows_gets_a_commoner_stand_in(server, service):
    service.script, rescue = [never_an_ocarina], Rescue("soup in an ocarina")
    rescue.inputs["mllm"] = hosted(server, rescue.graph, service)[0]
    assert rescue.report(server)["images"][0]["tried"] == [["an ocarina"], ["a circle"]]


def test_staging_that_the_judge_cut_short_is_tried_again_at_the_next_run(server, service):
    service.script = [*[never_an_ocarina] * 5, error(402, "no credit")]
    rescue = Rescue("soup in an ocarina")
    rescue.inputs["mllm"] = hosted(server, rescue.graph, service, concurrency=1)[0]
    assert "cut short" in rescue.report(server)["warning"]
    service.script = [never_an_ocarina]
    assert "cut short" not in rescue.report(server)["warning"]


def test_a_patch_that_cannot_be_staged_gets_the_plain_picture_and_a_word(server):
    rescue = Rescue()
    rescue.inputs["model"] = rescue.graph.add("OneTextOnly", model=rescue.generator).first
    got = values(
        server,
        rescue.graph,
        ours=rescue.sampler,
        stock=rescue.ksampler(),
        said=rescue.sampler.output("verdict"),
    )
    assert got["ours"] == got["stock"]
    assert got["said"].startswith(
        "It was cut short, so the best picture so far stands: the text changed"
    )


def test_nan_probes_are_named_and_the_plain_picture_stands(server):
    rescue = Rescue()
    rescue.inputs["model"] = rescue.graph.add("NanAfter", model=rescue.generator, after=16).first
    said = rescue.sampler.output("verdict")
    got = values(server, rescue.graph, ours=rescue.sampler, stock=rescue.ksampler(), said=said)
    assert (got["ours"], "NaN" in got["said"]) == (got["stock"], True)


def test_torch_compile_keeps_the_saving_and_another_patch_says_that_it_does_not(server):
    plain, compiled, patched = Rescue(), Rescue(), Rescue()
    compiled.inputs["model"] = compiled.graph.add("Compiled", model=compiled.generator).first
    patched.inputs["model"] = patched.graph.add("NoisyPatch", model=patched.generator).first
    assert compiled.report(server)["model_calls"] == plain.report(server)["model_calls"]
    assert "drew its early steps again" in patched.report(server)["warning"]


@pytest.mark.parametrize("is_controlled", [False, True])
def test_with_one_prompt_in_all_stages_it_is_ksampler(server, is_controlled):
    graph = Graph()
    model = graph.add("TinyModel", kind="eps")
    texts = {
        side: graph.add("CLIPTextEncode", clip=model[1], text=own)
        for side, own in [("positive", "a cup"), ("negative", "")]
    }
    if is_controlled:
        settings = {
            "control_net": model[3],
            "image": picture(graph),
            "strength": 1.0,
            "start_percent": 0.0,
            "end_percent": 1.0,
        }
        both = graph.add("ControlNetApplyAdvanced", **texts, **settings)
        texts = {"positive": both[0], "negative": both[1]}
    latent = graph.add("TinyLatent", batch=1)
    settings = {
        "seed": 3,
        "steps": 6,
        "cfg": 4.0,
        "sampler_name": "dpmpp_2m",
        "scheduler": "normal",
        "denoise": 1.0,
    }
    given = {"model": model, "latent_image": latent}
    stock = graph.add("KSampler", **given, **settings, **texts)
    ours = graph.add(
        "AutoStage", **given, **texts, clip=model[1], settings=json.dumps(settings), first="a cup"
    )
    other = graph.add(
        "AutoStage", **given, **texts, clip=model[1], settings=json.dumps(settings), first="a hat"
    )
    got = values(server, graph, stock=stock, ours=ours, other=other)
    assert got["stock"] == got["ours"] != got["other"]


def test_fix_image_draws_a_blind_spot_first_with_only_a_painter(server):
    rescued = []
    for (shape, dot), seed in product(BLIND_SPOTS, range(4)):
        graph = graphs.fix(f"a {shape} holding a {dot} dot", seed)
        (node,) = (
            Node(i, own["class_type"])
            for i, own in graph.nodes.items()
            if own["class_type"] == "GraPEFixImage"
        )
        inputs = graph.nodes[node.id]["inputs"]
        inputs["editor"] = inputs.pop("painter")
        (report,) = json.loads(value(server, graph, node.output("report")))["images"]
        chosen = report["attempts"][report["chosen_step"]]
        rescued.append(not report["still_wrong"] and chosen.get("first") == f"a {shape}")
    assert sum(rescued) >= 10, rescued
