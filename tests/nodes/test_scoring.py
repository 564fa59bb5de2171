import pytest

from grape_moce.common.pixels import sheets
from grape_moce.scripts.harness.graph import Graph
from helpers import fails, hosted, picture, value, values
from service import says

CHECKS = "A cup?\nRed? | Redden it | needs 1\nA cat?\nA dog?"


def scored(server, service, batch, **options):
    graph = Graph()
    image, mllm = picture(graph, batch=batch), hosted(server, graph, service, concurrency=1)
    checklist = graph.add("GraPEChecklist", text=CHECKS, source="typed")
    return (
        graph,
        image,
        graph.add("GraPEScoreImage", image=image, mllm=mllm, checklist=checklist, **options),
    )


def test_scores_and_the_best_images_with_their_latents(server, service):
    service.script = [
        says(row.replace(" ", "\n"))
        for row in ("no yes yes no", "yes yes yes yes", "yes yes yes no")
    ]
    graph, image, score = scored(server, service, 3)
    latent = graph.add("TinyLatent", batch=3)
    best = graph.add("GraPEPickBest", image=image, scores=score[5], count=2, latent=latent)
    numbers = {name: score[n] for n, name in enumerate(["dsg", "independent", "fraction", "full"])}
    got = values(server, graph, **numbers, image=best, latent=best[1], latents=latent)
    assert [got[name] for name in numbers] == pytest.approx([2 / 3, 0.75, 0.75, 1 / 3])
    assert (got["image"]["means"], got["latent"]["batch_index"]) == ([0.01, 0.02], [1, 2])
    assert got["latent"]["samples"]["hashes"] == got["latents"]["samples"]["hashes"][1:]


def test_the_sheet_of_a_batch_can_be_read_in_a_preview_of_520_px(server, service):
    service.script = [says("yes\n" * 4)]
    graph, _, score = scored(server, service, 8)
    _, _, width, _ = value(server, graph, score.output("sheet"))["shape"]
    assert sheets.LARGE_STYLE.font_size * 520 / width >= 12


def test_the_grade_rates_the_comparison_without_its_feedback(server, service):
    replies = (
        "Mistakes:\n- The cup is blue.\nFeedback:\n- Redden it",
        "1. Blue.\n**Score (1-100):** 72/100",
        "yes\n" * 4,
    )
    service.script = list(map(says, replies))
    graph, _, score = scored(server, service, 1, grade=True, prompt="a red cup")
    assert value(server, graph, score[4]) == 72
    request = service.requests[1].body["messages"][0]["content"]
    assert request.endswith("The cup is blue.")
    graph, _, score = scored(server, service, 1, grade=True)
    fails(server, graph, score, "needs a prompt")


def test_a_hosted_mllm_finds_concepts_and_scores_them(server, service):
    service.script = [
        says('{"first": "a cup", "second": "coke", "intruder": "a glass"}'),
        says("yes\nyes\nyes"),
    ]
    graph = Graph()
    mllm = hosted(server, graph, service)
    concepts = graph.add("MoCEConcepts", prompt="a cup of coke", mllm=mllm)
    scorer = graph.add("MoCEScorerFromMLLM", mllm=mllm)
    balance = graph.add(
        "MoCEConceptBalance", image=picture(graph), scorer=scorer, concepts=concepts
    )
    assert values(server, graph, first=concepts[1], d=balance[2]) == {"first": "a cup", "d": -1}
