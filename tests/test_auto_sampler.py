import json

import pytest

from grape_moce.demo import graphs
from grape_moce.harness.graph import Node
from helpers import fails, hosted, value, values
from service import says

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

    def ksampler(self):
        return self.graph.add(
            "KSampler",
            **graphs.sampling(self.graph, self.generator, self.text, 0, self.inputs["steps"]),
        )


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
    assert unwired.report(server)["model_calls"] <= 16


def test_each_image_of_a_batch_has_its_own_verdict(server):
    report = Rescue("a star holding a green dot", count=12, latest=0.25).report(server)
    assert set(kinds(report)) == {"rescued", "failed"}
    for image in report["images"]:
        assert (min(image["S"]) > 0.5) == (image["verdict"] == "rescued")
        assert image["sentence"].startswith(
            ("Rescued at step", "No step kept a star: try a higher latest")
        )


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
    assert Rescue(concepts="red dot; triangle").report(server)["concepts"] == [
        "red dot",
        "triangle",
    ]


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
