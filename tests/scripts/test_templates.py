import gzip
import io
import json
import re
from itertools import combinations

import pytest
from PIL import Image
from playwright.sync_api import expect

from grape_moce.common.pixels.pictures import to_tensor
from grape_moce.demo import reader
from grape_moce.evaluation.client import PromptError
from grape_moce.evaluation.prompts import Prompt
from grape_moce.evaluation.workflow import Workflow, find_node
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.harness.server import ROOT
from grape_moce.scripts.templates import standins
from grape_moce.scripts.templates.blueprints import DESCRIPTIONS
from grape_moce.scripts.templates.browser import comfy_page
from grape_moce.scripts.templates.catalogue import DEMOS, TEMPLATES
from grape_moce.scripts.templates.parts import SIDE
from helpers import DATA, add_from_search, fresh, seen, value
from pages import screenshot

EVERY = {**TEMPLATES, **DEMOS}
# By name, with the commit after it for every release but the first.
RELEASED = json.loads(gzip.decompress((DATA / "released-templates.json.gz").read_bytes()))
BOXES = """() => app.graph.nodes.map((node) => ({
    title: node.title, box: [...node.getBounding()], isKnown: !node.has_errors && !!node.constructor.title,
}))"""
VUE_BOXES = """() => app.graph.nodes.map((node) => {
    const { x, y, width, height } = document.querySelector(`[data-node-id="${node.id}"]`).getBoundingClientRect();
    return { title: node.title, box: [x, y, width, height] };
})"""
SET_SEED = """(limit) => {
    const owner = app.graph.nodes.find((node) => node.title === "seed");
    const boxes = owner ? owner.widgets.slice(0, 1) : app.graph.nodes.flatMap((node) => node.widgets ?? []);
    for (const box of boxes.filter((box) => owner || box.name === "seed")) {
        box.value = Math.max(-Number.MAX_SAFE_INTEGER, Math.min(Number.MAX_SAFE_INTEGER, box.options[limit]));
    }
}"""
# Below this, the page draws no text.
READABLE_ZOOM = 0.58
MOST_NODES = {"grape_klein": 9}
QUICK = {"steps": 12, "budget": 3}


@pytest.fixture(scope="module")
def page(server):
    standins.placeholder_files(server.folder)
    standins.miniature(TEMPLATES["grape_fix_my_picture"].build(), 0, server.folder)
    with comfy_page(server, 1600, 950) as opened:
        yield opened


def open_template(page, name):
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    dialog = page.get_by_role("dialog")
    dialog.get_by_text(
        "grape-moce-demo" if name in DEMOS else "grape-moce", exact=True
    ).first.click()
    dialog.get_by_test_id(f"template-workflow-{name}").click()
    page.wait_for_function(
        "name => app.extensionManager.workflow.activeWorkflow.filename.startsWith(name)", arg=name
    )
    dialog.wait_for(state="hidden")


def defaults(server, kind):
    """What a node takes for the inputs that an API form leaves out."""
    optional = server.get(f"/object_info/{kind}")[kind]["input"].get("optional", {})
    return {
        name: spec[1]["default"] for name, spec in optional.items() if "default" in dict(*spec[1:2])
    }


def overlap(one, other):
    return all(one[i] < other[i] + other[i + 2] and other[i] < one[i] + one[i + 2] for i in (0, 1))


def overlapping(nodes):
    pairs = combinations(nodes, 2)
    return [(a["title"], b["title"]) for a, b in pairs if overlap(a["box"], b["box"])]


def assert_words_are_drawn(page, name):
    graph = EVERY[name].build()
    prompt = graph.nodes[graph.titled("prompt")]["inputs"]["value"]
    boxes = (box for box in page.locator("textarea:visible").all() if box.input_value() == prompt)
    for words in (page.locator("h1:visible", has_text=EVERY[name].headline), next(boxes)):
        expect(words).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("name", EVERY)
def test_it_opens_from_the_template_browser_as_its_source_has_it(server, page, name):
    open_template(page, name)
    source, nodes = EVERY[name].build().nodes, page.evaluate(BOXES)
    assert [node["title"] for node in nodes if not node["isKnown"]] == []
    assert overlapping(nodes) == []
    exported = page.evaluate("app.graphToPrompt().then((prompt) => prompt.output)")
    # A node inside a subgraph has that subgraph's id before its own.
    flat = json.loads(re.sub(r'"\d+:(\d+)"', r'"\1"', json.dumps(exported)))
    if name in TEMPLATES:
        assert len([n for n in nodes if n["title"] != "Read me"]) <= MOST_NODES.get(name, 14)
    assert flat.keys() == source.keys()
    for node_id, node in source.items():
        shown = {"resolution_steps": 1, **flat[node_id]["inputs"]}  # Older hosts lack that one.
        wanted = defaults(server, node["class_type"]) | node["inputs"]
        assert {key: shown[key] for key in wanted} == wanted
    page.wait_for_timeout(500)
    screenshot(page, name)
    assert page.evaluate("app.canvas.ds.scale") >= READABLE_ZOOM
    assert_words_are_drawn(page, name)
    assert json.loads(server.fetch("/validate", exported)) == {}


@pytest.mark.parametrize("name", EVERY)
def test_the_panel_finds_the_box_behind_every_typed_value(page, name):
    open_template(page, name)
    pairs = page.evaluate(
        """async () => {
            const { widgetsBehind } = await import("/extensions/grape-moce/graph.js");
            const nodes = Object.entries((await app.graphToPrompt()).output);
            return nodes.flatMap(([id, { inputs }]) => Object.entries(inputs)
                .filter(([, value]) => typeof value !== "object")
                .map(([name, value]) => [value, widgetsBehind(id, name).at(-1)?.value]));
        }"""
    )
    assert pairs
    assert [pair for pair in pairs if len(set(pair)) > 1] == []


@pytest.mark.parametrize("name", ["grape_miniature", "fix_miniature"])
def test_pointing_works_in_the_demos_templates(page, name):
    open_template(page, name)
    page.get_by_test_id("queue-button").click()
    panel = page.locator(".grape-moce-panel:visible")
    expect(panel.locator(".status").first).to_contain_text("Done")
    attempts = panel.locator(".attempts button")
    before = attempts.count()
    panel.locator(".thing").first.click()
    for more, words in enumerate(["Draw it again", "Another try"], 1):
        panel.get_by_role("button", name=words, exact=True).click()
        expect(attempts).to_have_count(before + more)
        expect(panel.locator(".status").first).to_contain_text("Done")
    screenshot(page, f"{name}-pointed")


@pytest.fixture
def press_run(server, page):
    """Presses the page's own button. On its way, the request gets small models for large ones."""
    sent, kept = [], []

    def shrink(route):
        body = route.request.post_data_json
        graph = Graph(body["prompt"])
        if not any(node["class_type"] == "MiniatureLoader" for node in graph.nodes.values()):
            typed = {
                graph.titled(title): dict(graph.nodes[graph.titled(title)]["inputs"])
                for title in kept
            }
            graph = standins.miniature(graph, 2, server.folder)
            for node_id, inputs in typed.items():
                graph.nodes[node_id]["inputs"] = inputs
        for node in graph.nodes.values():
            inputs = node["inputs"]
            for name, most in QUICK.items():
                is_rescue = (node["class_type"], name) == ("MoCEAutoSampler", "budget")
                if isinstance(inputs.get(name), int) and not is_rescue:
                    inputs[name] = min(inputs[name], most)
            if node["class_type"] == "SaveImage":
                inputs["filename_prefix"] = fresh()
        sent.append(graph)
        route.continue_(post_data=json.dumps({**body, "prompt": graph.nodes}))

    def press(keeps_prompt=False):
        kept[:] = ["seed", "prompt"] if keeps_prompt else ["seed"]
        with page.expect_response(
            lambda r: r.request.method == "POST" and r.url.endswith("/prompt")
        ) as got:
            page.get_by_test_id("queue-button").click()
        answer = got.value.json()
        assert not answer["node_errors"]
        return sent[-1], server.wait(answer["prompt_id"])["outputs"]

    page.route(
        where := "**/api/prompt",
        lambda route: shrink(route) if route.request.post_data else route.continue_(),
    )
    yield press
    page.unroute(where)


@pytest.mark.parametrize("name", EVERY)
def test_every_press_of_run_gives_a_picture(page, press_run, name):
    open_template(page, name)
    seeds = []
    for limit in (None, None, None, "min", "max"):
        if limit:
            page.evaluate(SET_SEED, limit)
        graph, outputs = press_run()
        assert outputs[graph.titled("after")]["images"]
        seeds.append(first_seed(graph))
        sides = [
            n
            for n in graph.nodes.values()
            if n.get("_meta", {}).get("title") in ("width", "height")
        ]
        assert all(node["inputs"]["value"] == SIDE for node in sides)
    page.wait_for_timeout(500)
    assert overlapping(page.evaluate(BOXES)) == []
    assert len(set(seeds[:3])) == (3 if EVERY[name].seed_control == "randomize" else 1)
    assert seeds[3] <= 0
    assert seeds[4] >= 2**50


@pytest.mark.parametrize(
    "name",
    [pytest.param(own, marks=() if own == "grape_klein" else pytest.mark.long) for own in EVERY],
)
def test_with_vue_nodes_it_is_readable_and_nothing_overlaps(page, press_run, name):
    use_vue_nodes = "is_on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', is_on)"
    page.evaluate(use_vue_nodes, True)
    try:
        open_template(page, name)
        page.wait_for_timeout(1000)
        assert_words_are_drawn(page, name)
        before = overlapping(page.evaluate(VUE_BOXES))
        press_run()
        page.wait_for_timeout(1000)
        screenshot(page, f"{name}-vue")
        assert (before, overlapping(page.evaluate(VUE_BOXES))) == ([], [])
    finally:
        page.evaluate(use_vue_nodes, False)


def first_seed(graph):
    typed = (
        node["inputs"].get(name) for node in graph.nodes.values() for name in ("value", "seed")
    )
    return next(seed for seed in typed if isinstance(seed, int))


@pytest.mark.parametrize(
    ("name", "kinds", "cause"),
    [
        ("grape_paper_aurora", ["GraPEInstructEdit"], None),
        ("grape_klein", ["GraPEFixImage"], None),
        ("grape_open_loop", ["GraPEKeepUnchanged"], "never reaches Plan Iterator End"),
        ("grape_open_loop", ["GraPEPlanIteratorEnd"], "has no End node, or it is bypassed"),
        ("grape_open_loop", ["ReferenceLatent"], "isn't made from the image output"),
        ("grape_inpaint", ["ImageScaleToTotalPixels"], None),
        ("grape_open_loop", ["SamplerCustomAdvanced"], "isn't made from the image output"),
    ],
)
def test_a_node_bypassed_in_the_page_gives_a_picture_or_names_the_fix(
    page, press_run, name, kinds, cause
):
    open_template(page, name)
    page.evaluate(
        """kinds => [app.graph, ...app.graph.subgraphs.values()].flatMap((graph) => graph.nodes)
            .forEach((node) => kinds.includes(node.type) && (node.mode = 4))""",
        kinds,
    )
    if cause:
        with pytest.raises(PromptError, match=cause):
            press_run()
    else:
        graph, outputs = press_run()
        assert outputs[graph.titled("after")]["images"]


@pytest.mark.parametrize("name", EVERY)
def test_its_api_form_is_current_and_ready_for_a_sweep(name):
    folder = ROOT / ("demo" if name in DEMOS else "") / "workflows"
    graph = json.loads((folder / "api" / f"{name}.json").read_text())
    assert graph == EVERY[name].build().nodes, "run `python scripts/dev.py templates`"
    assert json.dumps(EVERY[name].note) in (folder / f"{name}.json").read_text()
    assert (folder / f"{name}.jpg").is_file()
    workflow = Workflow(
        graph, find_node(graph, "prompt"), {s: find_node(graph, s) for s in ("before", "after")}
    )
    fitted = workflow.prepare_graph(Prompt("x"), 7)
    assert fitted[workflow.prompt_node]["inputs"] == {"value": "x"}
    assert 7 in [v for node in fitted.values() for v in node["inputs"].values()]


@pytest.mark.parametrize("name", TEMPLATES)
def test_it_runs_on_small_models_and_improves_the_picture(server, name):
    graph = standins.miniature(TEMPLATES[name].build(), 2, server.folder)
    judge, prompt = graph.add("MiniatureReader"), [graph.titled("prompt"), 0]
    if name == "grape_inpaint":  # At Z-Image's shift, the miniature can erase and not add.
        graph.nodes[graph.titled("prompt")]["inputs"]["value"] = "a blue star and no blue circle"
    checklist, labels = graph.add("GraPEChecklist", text=prompt, source="mllm", mllm=judge), []
    for title in ("before", "after"):
        image = graph.nodes[graph.titled(title)]["inputs"]["images"]
        score = graph.add("GraPEScoreImage", image=image, mllm=judge, checklist=checklist)
        labels.append(fresh())
        graph.add("Inspect", value=score, nonce=labels[-1])
    server.run(graph.nodes)
    before, after = (seen(server, label)[0] for label in labels)
    assert after > before


@pytest.mark.parametrize("name", [name for name in EVERY if name.startswith("moce")])
def test_changing_only_the_prompt_rescues_another_blind_spot_and_spares_a_right_picture(
    server, page, press_run, name
):
    open_template(page, name)
    for prompt in ("a star holding a green dot", "a circle holding a black dot"):
        page.evaluate(
            "text => { app.graph.nodes.find((n) => n.title === 'prompt').widgets[0].value = text }",
            prompt,
        )
        page.evaluate(
            "app.graph.nodes.forEach((n) => n.title === 'seed' && (n.widgets[0].value = 0))"
        )
        graph, outputs = press_run(keeps_prompt=True)
        content = server.image(outputs[graph.titled("after")]["images"][0])
        assert reader.verdicts(to_tensor(Image.open(io.BytesIO(content)))[0], prompt) == [
            True,
            True,
        ]


@pytest.mark.parametrize("name", RELEASED)
def test_a_workflow_saved_from_a_released_template_opens_and_runs(page, press_run, name):
    page.evaluate(
        "workflow => app.loadGraphData(workflow).then(() => {})", RELEASED[name]["workflow"]
    )
    page.keyboard.press("Escape")
    graph, outputs = press_run()
    assert outputs[graph.titled("after")]["images"]
    chosen = [node["inputs"].get("repairs", "aimed") for node in graph.nodes.values()]
    assert set(chosen) == {"aimed"}


def test_a_moce_search_can_be_the_regenerating_branch(server):
    graph = standins.miniature(Graph(RELEASED["moce_then_grape"]["api"]), 0, server.folder)
    found = {node["class_type"]: node_id for node_id, node in graph.nodes.items()}
    graph.nodes[graph.titled("prompt")]["inputs"]["value"] = "a star holding a green dot"
    only_draws = {"policy": "best_of_n", "budget": 3, "confidence": 1.0}
    graph.nodes[found["GraPEPlanIterator"]]["inputs"] |= only_draws
    (report,) = json.loads(value(server, graph, [found["GraPEPlanIteratorEnd"], 2]))["images"]
    actions = [attempt["action"] for attempt in report["attempts"]]
    assert (actions, report["still_wrong"]) == (["original", "regenerate", "regenerate"], [])


def test_blueprints_from_the_node_search_wire_into_a_workflow_that_draws(server, page):
    listed = {entry["name"] for entry in server.get("/global_subgraphs").values()}
    assert listed >= DESCRIPTIONS.keys()
    page.evaluate("app.extensionManager.command.execute('Comfy.NewBlankWorkflow')")
    page.wait_for_function("app.graph.nodes.length === 0")
    for place, title in enumerate(["Load Klein", "Draw with Klein", "Preview Image"]):
        add_from_search(page, title, 300 + 420 * place)
    exported = page.evaluate(
        """async () => {
            const [models, draw, preview] = app.graph.nodes;
            models.outputs.forEach((output, slot) => models.connectByType(slot, draw, output.type));
            draw.connect(0, preview, 0);
            draw.widgets.find((widget) => widget.name === "width").value = 512;
            return (await app.graphToPrompt()).output;
        }"""
    )
    assert json.loads(server.fetch("/validate", exported)) == {}
    links = [node["inputs"]["width"] for node in exported.values() if "width" in node["inputs"]]
    assert [exported[source]["inputs"]["value"] for source, _ in links] == [512, 512]
