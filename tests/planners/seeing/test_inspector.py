"""Two witnesses, a second look, and nothing asked twice."""

import json

import pytest
from PIL import Image

from grape_moce.common.job import Job
from grape_moce.common.pixels.boxes import Box
from grape_moce.planners.checks.check import Check
from grape_moce.planners.seeing.inspector import Inspector
from grape_moce.scripts.harness.graph import Graph
from helpers import Loop, hosted, picture, value, values
from service import error, says
from witnesses import Asked, Boxed, row

IMAGE = Image.new("RGB", (100, 100))


def finding(question, mllm, locator=None, **more):
    return Inspector(mllm, locator).inspect(IMAGE, [Check(question)], Job(), **more).findings[0]


@pytest.mark.parametrize("count", [2, 4, 5])
def test_a_count_is_asked_openly_and_says_what_was_seen(count):
    found = finding(
        "Are there exactly three ducks?", Asked({"exactly": "yes", "How many ducks": str(count)})
    )
    assert (found.verdict, found.observation) == ("failed", f"{count} ducks, 3 wanted")


@pytest.mark.parametrize(("grade", "verdict"), [("small", "met"), ("mllm", "unsure")])
def test_a_witness_at_chance_cannot_veto_and_a_comparable_one_leaves_it_unsure(grade, verdict):
    boxes = Boxed({"cat": [(0.1, 0, 0.3, 1)], "dog": [(0.6, 0, 0.9, 1)]})
    assert (
        finding("Is the cat to the left of the dog?", Asked({"": "no"}, grade), boxes).verdict
        == verdict
    )
    assert (
        finding("Is the cat to the right of the dog?", Asked({"": "no"}, grade), boxes).verdict
        == "failed"
    )


def test_a_subject_beyond_the_locator_is_no_evidence():
    mllm = Asked({"": "yes"})
    assert finding("Is there a duck?", mllm, Boxed({})).verdict == "met"
    assert finding("Is there a duck?", mllm, Boxed({"duck": []})).verdict == "unsure"


def test_an_attribute_is_asked_on_the_objects_crop():
    mllm = Asked({"": "no"})
    assert (
        finding("Is the cup red?", mllm, Boxed({"cup": [(0.4, 0.4, 0.6, 0.6)]})).verdict == "failed"
    )
    assert mllm.sizes == [(100, 100), (26, 26)]


def test_a_missing_thing_is_looked_for_again_where_the_edit_acted():
    class NearSighted(Asked):
        def answer(self, image, questions, job):
            return [{"yes" if image.width < 50 else "no": 1.0}] * len(questions)

    assert finding("Is there a duck?", NearSighted({})).verdict == "failed"
    assert (
        finding("Is there a duck?", NearSighted({}), changed=Box(0, 0, 0.3, 0.3)).verdict == "met"
    )


def test_absence_and_text_are_asked_without_leading_the_witness():
    found = finding(
        "Are there no people?", Asked({"no people": "yes", "any people": "yes", "How many": "2"})
    )
    assert found.verdict == "failed"
    found = finding('Does the sign say "OPEN"?', Asked({"What text": "OPNE", "": "yes"}))
    assert (found.verdict, found.observation) == ("failed", 'it reads "OPNE"')


def test_too_many_by_the_judge_and_too_few_by_the_locator_is_unsure():
    mllm, locator = Asked({"How many": "4", "": "yes"}), Boxed({"duck": row(2)})
    assert finding("Are there exactly three ducks?", mllm, locator).verdict == "unsure"


def test_a_judge_that_counts_short_is_overruled_by_its_own_closer_look():
    mllm, locator = Asked({"How many": "3", "": "yes"}), Boxed({"duck": row(4)})
    assert finding("Are there exactly three ducks?", mllm, locator).verdict == "failed"


def test_at_least_is_met_by_more():
    assert (
        finding(
            "Are there at least two ducks?",
            Asked({"How many": "5", "": "yes"}),
            Boxed({"duck": row(5)}),
        ).verdict
        == "met"
    )


def test_an_image_is_inspected_once_however_many_nodes_ask(server, service):
    service.script, loop = [says('{"1": "yes", "2": "three", "3": "yes"}')], Loop()
    graph, mllm = loop.graph, hosted(server, loop.graph, service)
    checklist = graph.add(
        "GraPEChecklist", text="Are there exactly three ducks?\nIs the sky blue?", source="typed"
    )
    asks = {"mllm": mllm, "checklist": checklist}
    plan = graph.add("GraPEPlan", image=loop.image, prompt="p", style="checklist", **asks)
    loop.wire(loop.start, plan=plan[0], checker=mllm[0], checklist=checklist[0])
    score = graph.add("GraPEScoreImage", image=loop.end, **asks)
    assert values(server, graph, verdict=plan[2], soft_tifa=score[8]) == {
        "verdict": "aligned",
        "soft_tifa": 1,
    }
    (request,) = service.requests
    assert list(request.body["response_format"]["json_schema"]["schema"]["properties"]) == [
        "1",
        "2",
        "3",
    ]


def test_a_service_without_schemas_is_read_as_prose(server, service):
    service.script = [error(400, "Structured outputs are not supported"), says("1. yes\n2. Five")]
    graph = Graph()
    checklist = graph.add("GraPEChecklist", text="Are there exactly three ducks?", source="typed")
    asks = {"mllm": hosted(server, graph, service), "checklist": checklist}
    plan = graph.add("GraPEPlan", image=picture(graph), prompt="p", style="checklist", **asks)
    assert value(server, graph, plan[1]) == "Remove the two rightmost ducks"
    assert "response_format" not in service.requests[1].body


def test_the_papers_styles_are_held_to_no_schema(server, service):
    service.script, graph = [says("Feedback:\n- Add a cup")], Graph()
    mllm = hosted(server, graph, service)
    value(
        server,
        graph,
        graph.add("GraPEPlan", image=picture(graph), prompt="p", mllm=mllm, style="object-centric")[
            1
        ],
    )
    assert "response_format" not in service.requests[0].body


def test_an_mllm_serves_as_a_locator_and_scores_stay_as_written(server, service):
    ducks = [{"label": "Ducks", "bbox_2d": [n * 200, 0, n * 200 + 150, 500]} for n in range(5)]
    service.script, graph = [says(json.dumps(ducks)), says("1. yes\n2. five")], Graph()
    mllm = hosted(server, graph, service)
    checklist = graph.add("GraPEChecklist", text="Are there exactly three ducks?", source="typed")
    locator = graph.add("GraPEMLLMLocator", mllm=mllm)
    score = graph.add(
        "GraPEScoreImage", image=picture(graph), mllm=mllm, checklist=checklist, locator=locator
    )
    report = json.loads(value(server, graph, score[7]))
    (found,) = report["images"][0]["findings"]
    assert (report["dsg"], report["soft_tifa"], found["seen"]) == (1, 0, "5 ducks, 3 wanted")
    assert found["boxes"][1] == [0.2, 0, 0.35, 0.5]
