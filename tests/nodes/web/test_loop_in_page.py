"""The open loop, in the real page."""

import pytest

from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.templates.browser import comfy_page
from helpers import Loop, hosted, picture, seen, until
from service import error, says


@pytest.fixture(scope="module")
def page(server):
    with comfy_page(server, 1600, 950) as opened:
        yield opened


@pytest.mark.parametrize(
    "packed", [["edit"], ["start", "edit", "end"]], ids=["as the body", "around the loop"]
)
def test_a_subgraph_works(server, page, packed):
    loop = Loop()
    label = loop.watch(loop.end)
    page.evaluate(
        """async ([graph, ids]) => {
            await app.loadApiJson(graph, "loop");
            app.graph.convertToSubgraph(new Set(ids.map((id) => app.graph.getNodeById(id))));
            await app.queuePrompt(0);
        }""",
        [loop.graph.nodes, [getattr(loop, part).id for part in packed]],
    )
    until(lambda: seen(server, label))
    assert seen(server, label)[0]["means"] == [0.3]


def test_the_end_node_shows_what_the_loop_is_doing(server, page):
    loop = Loop("Add <b>a cup</b>", pause=3.0)
    label = loop.watch(loop.end)
    page.evaluate(
        "graph => app.loadApiJson(graph, 'live').then(() => app.queuePrompt(0))", loop.graph.nodes
    )
    page.evaluate("app.extensionManager.command.execute('Comfy.Canvas.FitView')")
    page.get_by_text("Step 1 of 1: Add <b>a cup</b>").first.wait_for()
    until(lambda: seen(server, label))


def run_in_page(page, graph):
    page.evaluate(
        "graph => app.loadApiJson(graph, 'live').then(() => app.queuePrompt(0))", graph.nodes
    )
    page.evaluate("app.extensionManager.command.execute('Comfy.Canvas.FitView')")


def test_status_text_makes_no_link_and_reaches_only_the_page_that_asked(server, page):
    loop = Loop("Add [[[click|https://example.com/a]] https://example.com/b __LNK7__", pause=3.0)
    label = loop.watch(loop.end)
    run_in_page(page, loop.graph)
    page.get_by_text("Step 1 of 1: Add").first.wait_for()
    assert page.locator("a[href*='example.com']").count() == 0
    until(lambda: seen(server, label))
    page.evaluate(
        "window.told = []; app.api.addEventListener('progress_text', (e) => told.push(e.detail.text))"
    )
    Loop("Somebody else's step").run(server)
    (own := Loop("My own step")).watch(own.end)
    run_in_page(page, own.graph)
    page.wait_for_function("told.some((text) => text.includes('My own step'))")
    assert "Somebody" not in str(page.evaluate("told"))


def test_pick_best_says_which_picture_it_kept(server, page, service):
    service.script, graph = [says("no"), says("yes"), says("no")], Graph()
    image, mllm = picture(graph, batch=3), hosted(server, graph, service, concurrency=1)
    checklist = graph.add("GraPEChecklist", text="A cup?", source="typed")
    score = graph.add("GraPEScoreImage", image=image, mllm=mllm, checklist=checklist)
    best = graph.add("GraPEPickBest", image=image, scores=score.output("scores"), count=1)
    graph.add("PreviewImage", images=best)
    page.evaluate("app.refreshComboInNodes()")
    page.evaluate(
        "window.told = []; app.api.addEventListener('progress_text', (e) => told.push(e.detail.text))"
    )
    run_in_page(page, graph)
    page.wait_for_function("told.some((text) => text.includes('kept number 2 (score 1.00)'))")


def test_a_loop_that_is_cut_short_shows_as_failed_on_its_node(server, page, service):
    service.script, loop = [says("1. no"), error(402, "no credit")], Loop()
    checklist = loop.graph.add("GraPEChecklist", text="A cup?", source="typed")
    loop.wire(loop.start, checker=hosted(server, loop.graph, service)[0], checklist=checklist[0])
    label = loop.watch(loop.end)
    page.evaluate("app.refreshComboInNodes()")
    run_in_page(page, loop.graph)
    until(lambda: seen(server, label))
    page.get_by_text("Failed:").first.wait_for()
    assert str(page.evaluate("app.lastExecutionError.node_id")) == loop.end.id
