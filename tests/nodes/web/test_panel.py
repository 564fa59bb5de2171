import json

import pytest
from playwright.sync_api import expect

from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.templates.browser import comfy_page
from helpers import Fix, add_from_search, fresh, search_nodes, seen, until
from pages import WIDGET, focus, load, reload, screenshot, type_in

HOSTILE = "Add a <img src=x onerror=alert(1)> star"


@pytest.fixture(scope="module")
def page(server):
    with comfy_page(server, 1600, 950) as opened:
        opened.on("dialog", lambda dialog: dialog.accept())
        yield opened


@pytest.mark.parametrize(
    ("word", "title"), [("fix", "Fix Image"), ("loop", "Plan Iterator"), ("count", "Fix Image")]
)
def test_searching_by_what_one_wants_finds_the_node(page, word, title):
    page.evaluate("app.extensionManager.command.execute('Comfy.NewBlankWorkflow')")
    search_nodes(page, word)
    expect(page.get_by_role("option").filter(has_text=title).first).to_be_visible()
    page.keyboard.press("Escape")


def test_fix_image_from_the_node_search_mends_a_plain_workflow(server, page):
    fix = Fix("red circle, red circle, blue square", "")
    del fix.graph.nodes[fix.end.id]
    shown = fix.graph.add("PreviewImage", images=fix.image)
    page.evaluate("graph => app.loadApiJson(graph, 'plain')", fix.graph.nodes)
    page.evaluate("Object.assign(app.canvas.ds, { scale: 0.8, offset: [0, 3000] })")
    add_from_search(page, "Fix Image", 700)
    node_id = page.evaluate(
        """([sources, shown]) => {
            const node = app.graph.nodes.find((node) => node.type === "GraPEFixImage");
            for (const [name, id] of Object.entries(sources)) app.graph.getNodeById(id).connect(0, node, name);
            node.connect(0, app.graph.getNodeById(shown), 0);
            return node.id;
        }""",
        [{"image": fix.image.id, "mllm": fix.reader.id, "editor": fix.editor.id}, shown.id],
    )
    focus(page, node_id)
    page.get_by_placeholder("prompt", exact=True).fill("three red circles and a blue square")
    page.get_by_test_id("queue-button").click()
    panel = page.locator(".grape-moce-panel")
    expect(panel.locator(".status.good")).to_contain_text("every check is met")
    expect(panel.locator(".attempts .result")).not_to_have_text("0 result")
    assert (
        panel.locator(".viewer img").first.evaluate("i => i.decode().then(() => i.naturalWidth)")
        == 96
    )
    screenshot(page, "panel-mended")


@pytest.mark.parametrize(
    "is_open",
    [False, pytest.param(True, marks=pytest.mark.long)],
    ids=["Fix Image", "the End node"],
)
def test_each_action_works_after_a_reload_and_draws_no_first_image(server, page, is_open):
    fix = Fix(
        "red circle",
        "a red circle and a green star",
        mends=False,
        is_open=is_open,
        pause=2.0,
        budget=4,
    )
    results, panel = load(page, fix), page.locator(".grape-moce-panel")
    attempts, status = panel.locator(".attempts button"), panel.locator(".status").first

    def press(name, then):
        before = len(seen(server, results))
        panel.get_by_role("button", name=name).click()
        until(lambda: len(seen(server, results)) > before)
        expect(status).to_contain_text(then)
        reload(page, fix)
        expect(status).to_contain_text(then)

    page.get_by_test_id("queue-button").click()
    expect(attempts).to_have_count(2)
    press("Stop and keep the best", "you stopped it")
    stopped_at = attempts.count()
    press("Try more", "the budget is spent")
    expect(attempts).to_have_count(stopped_at + 2)
    assert len(seen(server, fix.edits)) == stopped_at + 1

    attempts.nth(2).click()
    press("Take this one", "you chose this one")
    first, taken = seen(server, results)[0], seen(server, results)[-1]
    assert taken != first
    saved = Graph(page.evaluate("app.graphToPrompt().then((prompt) => prompt.output)"))
    saved.nodes[fix.editor.id]["inputs"] |= {"label": fresh(), "pause": 0.0}
    saved.add("Inspect", value=fix.end, nonce=(again := fresh()))
    server.run(saved.nodes)
    assert seen(server, again) == [taken]

    attempts.nth(1).click()
    panel.get_by_role("button", name="Correct: Add a green star").click()
    type_in(panel.get_by_label("Correction"), HOSTILE)
    press("Apply", "Done")
    attempts.nth(stopped_at + 2).click()
    expect(panel.locator(".words")).to_contain_text(HOSTILE)
    assert panel.locator("img[src=x]").count() == 0

    panel.get_by_role("button", name="Correct: Is there a star?").click()
    type_in(panel.get_by_label("Correction"), "Is there a red circle?")
    press("Apply", "Done")
    (orders,) = json.loads(page.evaluate(WIDGET, [fix.end.id, "choices"]))["pictures"].values()
    assert [order["do"] for order in orders] == ["stop", "more", "take", "reword", "correct"]
    expect(panel.locator(".line.met", has_text="Is there a red circle?")).to_be_visible()
    assert seen(server, fix.draws) == [1]


def test_it_outlasts_a_tab_switch_and_a_cached_run_and_will_not_redraw(server, page):
    fix = Fix("red circle", "a green star", mends=False, budget=2)
    load(page, fix)
    attempts = page.locator(".grape-moce-panel:visible .attempts button")
    queue = "async () => app.api.queuePrompt(0, await app.graphToPrompt())"
    page.evaluate(queue)
    expect(attempts).to_have_count(2)
    page.evaluate("app.extensionManager.command.execute('Comfy.NewBlankWorkflow')")
    expect(attempts).to_have_count(0)
    page.evaluate("app.extensionManager.command.execute('Workspace.PreviousOpenedWorkflow')")
    expect(attempts).to_have_count(2)
    page.evaluate("localStorage.removeItem('grape-moce.runs')")
    reload(page, fix)
    expect(attempts).to_have_count(0)
    page.evaluate(queue)
    expect(attempts).to_have_count(2)
    assert len(seen(server, fix.edits)) == 1
    page.evaluate(
        "id => { app.graph.getNodeById(id).widgets[0].value = 'blue star' }", fix.image.id
    )
    page.get_by_role("button", name="Try more").click()
    expect(page.get_by_role("alert").filter(has_text="has changed since this run")).to_be_visible()


def test_an_action_is_refused_after_rewiring_and_a_failure_marks_the_panel_as_old(server, page):
    fix = Fix("red circle", "a green star", mends=False, budget=2)
    other = fix.graph.add("PrimitiveInt", value=1)
    load(page, fix)
    page.get_by_test_id("queue-button").click()
    expect(page.locator(".grape-moce-panel:visible .attempts button")).to_have_count(2)
    page.evaluate(
        "([from, to]) => { app.graph.getNodeById(from).connect(0, app.graph.getNodeById(to), 'seed') }",
        [other.id, fix.image.id],
    )
    page.get_by_role("button", name="Try more").click()
    expect(page.get_by_role("alert").filter(has_text="has changed since this run")).to_be_visible()
    page.get_by_placeholder("prompt", exact=True).fill("x" * 20_001)
    page.get_by_test_id("queue-button").click()
    expect(page.get_by_text("The latest run failed")).to_be_attached()
    page.keyboard.press("Escape")


def test_an_action_keeps_the_pick_of_a_dynamic_prompt(server, page):
    fix = Fix("{red|green|blue|black|purple} {circle|square}", "a star", mends=False, budget=2)
    load(page, fix)
    page.evaluate(
        """(id) => {
            const [text] = app.graph.getNodeById(id).widgets;
            const picks = ["red circle", "blue square", "black square", "green circle"];
            const serializeValue = () => text.value.includes("{") ? picks.shift() : text.value;
            Object.assign(text, { dynamicPrompts: true, serializeValue });
            return app.graphToPrompt().then((request) => app.api.queuePrompt(0, request));
        }""",
        fix.image.id,
    )
    page.get_by_role("button", name="Try more").click()
    expect(page.locator(".grape-moce-panel:visible .attempts button")).to_have_count(4)
    assert len(seen(server, fix.draws)) == 1


def test_a_batch_shows_as_it_comes_in(server, page):
    prompt = "four red circles, a blue square, a green star, a purple triangle and a moon"
    fix = Fix("red circle, yellow square", prompt, batch=4, pause=0.15)
    load(page, fix.wire(fix.start, locator=fix.reader.output("locator")))
    panel = page.locator(".grape-moce-panel:visible")
    page.get_by_test_id("queue-button").click()
    panel.get_by_role("button", name="Image 4").click()
    expect(panel.locator(".attempts button").nth(3)).to_be_visible()
    expect(panel.get_by_role("button", name="Stop and keep the best")).to_be_visible()
    screenshot(page, "panel-running")
    expect(panel.locator(".status").first).to_contain_text("Done")
    expect(panel.locator(".attempts button")).to_have_count(8)
    page.evaluate("app.extensionManager.setting.set('Comfy.ColorPalette', 'light')")
    screenshot(page, "panel-light")
    page.evaluate("app.extensionManager.setting.set('Comfy.ColorPalette', 'dark')")
