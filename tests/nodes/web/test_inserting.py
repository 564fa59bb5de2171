"""Fix this picture, from a node's menu."""

import pytest
from playwright.sync_api import expect

from grape_moce.scripts.templates.browser import comfy_page
from pages import focus
from plain import Plain

INSIDE = """(kept) => {
    const inner = app.graph.nodes.filter((node) => !kept.includes(String(node.id)));
    return String(app.graph.convertToSubgraph(new Set(inner)).node.id);
}"""
TITLE_AT = """(id) => {
    const node = app.graph.getNodeById(id);
    Object.assign(app.canvas.ds, { scale: 1, offset: [500 - node.pos[0], 300 - node.pos[1]] });
    app.canvas.setDirty(true, true);
    const { left, top } = app.canvas.canvas.getBoundingClientRect();
    return [left + 560, top + 285];
}"""
CROWD = """(id) => {
    const { pos, size } = app.graph.getNodeById(id);
    const tall = LiteGraph.createNode("Note");
    app.graph.add(tall);
    tall.pos = [pos[0] + size[0] + 100, pos[1]];
    tall.setSize([400, 3000]);
}"""
JUDGED = """(reader) => {
    const node = app.graph.nodes.find((node) => node.type === "GraPEFixImage");
    app.graph.getNodeById(reader).connect(0, node, "mllm");
    app.graph.getNodeById(reader).connect(2, node, "locator");
    const covers = ({ pos, size }) => [0, 1].every((axis) =>
        pos[axis] < node.pos[axis] + node.size[axis] && node.pos[axis] < pos[axis] + size[axis]);
    return [node.id, app.graph.nodes.filter(covers).length - 1, node.getOutputNodes(0)[0].type];
}"""


@pytest.mark.parametrize(
    ("prompt", "is_in_subgraph"), [("five red circles", False), ("six blue squares", True)]
)
def test_two_clicks_and_run_mend_a_count(server, prompt, is_in_subgraph):
    plain = Plain(prompt)
    preview = plain.graph.add("PreviewImage", images=plain.image)
    reader, source = plain.graph.add("MiniatureReader"), plain.image.id
    with comfy_page(server, 1600, 950) as page:
        page.evaluate("graph => app.loadApiJson(graph, 'plain')", plain.graph.nodes)
        if is_in_subgraph:
            source = page.evaluate(INSIDE, [preview.id, reader.id])
        title = page.evaluate(TITLE_AT, source)
        page.wait_for_timeout(500)
        page.mouse.click(*title, button="right")
        page.get_by_text("Fix this picture").click()
        node, covered, fed = page.evaluate(JUDGED, reader.id)
        assert (covered, fed) == (0, "PreviewImage")
        focus(page, node)
        page.get_by_test_id("queue-button").click()
        panel = page.locator(".grape-moce-panel")
        expect(panel.locator(".status.good")).to_contain_text("every check is met")
        expect(panel.locator(".attempts .result")).not_to_have_text("0 result")


def test_the_view_goes_to_a_node_that_found_no_room_in_it(server):
    plain = Plain("a red circle")
    with comfy_page(server, 1600, 950) as page:
        page.evaluate("graph => app.loadApiJson(graph, 'plain')", plain.graph.nodes)
        page.evaluate(CROWD, plain.image.id)
        title = page.evaluate(TITLE_AT, plain.image.id)
        page.wait_for_timeout(500)
        page.mouse.click(*title, button="right")
        page.get_by_text("Fix this picture").click()
        expect(page.locator(".grape-moce-panel")).to_be_in_viewport(ratio=0.9, timeout=10_000)
