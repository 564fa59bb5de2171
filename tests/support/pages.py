"""The panel in ComfyUI's real page, as a user works it."""

import json
import os
import re

from PIL import Image
from playwright.sync_api import expect

from grape_moce.common.pixels.pictures import to_tensor
from grape_moce.demo import reader
from grape_moce.demo.scenes import render
from grape_moce.scripts.templates.browser import wait_until_ready
from helpers import Fix, fresh, seen, until

expect.set_options(timeout=60_000)
EARLIER = "This is an earlier run"
WIDGET = """([id, name]) => app.graph.getNodeById(id).widgets.find((w) => w.name === name).value"""
SET_WIDGET = """([id, name, value]) => {
    app.graph.getNodeById(id).widgets.find((w) => w.name === name).value = value;
}"""
_SET_SEED_CONTROLS = """(mode) => app.graph.nodes.flatMap((node) => node.widgets ?? [])
    .flatMap((widget) => widget.linkedWidgets ?? [])
    .forEach((control) => control.value = mode)"""


def focus(page, node_id, zoom=0.8):
    page.evaluate(
        """([id, scale]) => {
            const node = app.graph.getNodeById(id);
            node.pos = [6000, 0];
            node.setSize([620, node.type === "GraPEFixImage" ? 1060 : 700]);
            Object.assign(app.canvas.ds, { scale, offset: [-5700, 90] });
            app.canvas.setDirty(true, true);
        }""",
        [node_id, zoom],
    )


def load(page, fix, zoom=0.8):
    """Its seeds change at every press of Run, but never by chance: a painter fails on a few."""
    fix.graph.add("Inspect", value=fix.end, nonce=(label := fresh()))
    fix.graph.add("SaveImage", images=fix.end, filename_prefix=label)
    # The page would fill these from another graph's node of that id.
    blanks = {"steps": "", "ask_first": False} if fix.start.kind == "GraPEFixImage" else {}
    end = fix.graph.nodes[fix.end.id]
    end["inputs"] = {"choices": "", **blanks, **end["inputs"]}
    page.evaluate("([graph, name]) => app.loadApiJson(graph, name)", [fix.graph.nodes, label])
    page.evaluate(_SET_SEED_CONTROLS, "increment")
    focus(page, fix.end.id, zoom)
    return label


def reload(page, fix, zoom=0.8):
    page.evaluate(
        """() => {
            const tracker = app.extensionManager.workflow.activeWorkflow.changeTracker;
            (tracker.captureCanvasState ?? tracker.checkState).call(tracker);
        }"""
    )
    page.wait_for_timeout(1200)  # The page saves its draft a moment after a change.
    page.reload()
    wait_until_ready(page)
    page.wait_for_function("id => !!app.graph.getNodeById(id)", arg=fix.end.id)
    focus(page, fix.end.id, zoom)


def type_in(box, text):
    """With real key presses, over whatever the box holds."""
    box.click()
    box.page.keyboard.press("ControlOrMeta+a")
    box.page.keyboard.type(text)


def drop(page, file, x, y):
    """As from the desktop."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(file)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": x, "y": y, "data": data})


def screenshot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(500)
        page.screenshot(path=f"{folder}/{name}.png")


class Hand:
    """Works one Fix Image's panel with the mouse, and waits for what that brings."""

    def __init__(self, server, page, fix, zoom=0.8):
        self.server, self.page, self.fix, self.zoom = server, page, fix, zoom
        self.label = load(page, fix, zoom)
        self.panel = page.locator(".grape-moce-panel:visible")
        self.status = self.panel.locator(".status").first
        self.attempts = self.panel.locator(".attempts button")

    @property
    def saved(self):
        return sorted((self.server.folder / "output").glob(f"{self.label}*"))

    @property
    def hashes(self):
        return seen(self.server, self.label)[-1]["hashes"]

    @property
    def pixels(self):
        return to_tensor(Image.open(self.saved[-1]))[0]

    @property
    def scene(self):
        return dict(reader.read(self.pixels))

    def widget(self, name):
        return self.page.evaluate(WIDGET, [self.fix.end.id, name])

    @property
    def orders(self):
        pictures = json.loads(self.widget("choices") or "{}").get("pictures", {})
        return [[order["do"] for order in some] for some in pictures.values()]

    def fix_seeds(self):
        self.page.evaluate(_SET_SEED_CONTROLS, "fixed")

    def running(self, action):
        before = len(self.saved)

        def is_over():
            self.page.wait_for_timeout(50)  # The page's requests go on only while it is waited for.
            return len(self.saved) > before and not self.server.get("/queue")["queue_running"]

        action()
        until(is_over)
        self.page.wait_for_timeout(500)
        expect(self.status).to_contain_text(re.compile("^(Done|Waiting):"))
        expect(self.button("Stop and keep the best")).to_have_count(0)

    def run(self):
        self.running(self.page.get_by_test_id("queue-button").click)

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.running(self.button(name).click)

    def remove_a_thing(self):
        self.panel.locator(".thing").first.press("Enter")
        self.press("Remove")

    def on_canvas(self, *keys):
        self.page.mouse.click(200, 850)
        for key in keys:
            self.page.keyboard.press(key)
            self.page.wait_for_timeout(1000)
        focus(self.page, self.fix.end.id, self.zoom)

    @property
    def _vue_node(self):
        return self.page.locator(f".lg-node[data-node-id='{self.fix.end.id}']")

    def _on_node(self, across, down):
        """Returns where a point of the node is on the screen."""
        return self.page.evaluate(
            """([id, across, down]) => {
                const { pos } = app.graph.getNodeById(id);
                return app.canvasPosToClientPos([pos[0] + across, pos[1] + down]);
            }""",
            [self.fix.end.id, across, down],
        )

    def bypass(self):
        """At a person's pace, since the page can miss a key that follows a click at once."""
        self.page.mouse.click(200, 850)
        self.page.wait_for_timeout(400)
        if self._vue_node.count():
            self._vue_node.locator(".lg-node-header").click()
        else:
            self.page.mouse.click(*self._on_node(300, -15))
        node = f"app.graph.getNodeById('{self.fix.end.id}')"
        self.page.wait_for_timeout(400)
        mode = self.page.evaluate(f"{node}.mode")
        self.page.keyboard.press("ControlOrMeta+b")
        self.page.wait_for_function(f"{node}.mode !== {mode}")

    def next_seed(self):
        if self._vue_node.count():
            return self._vue_node.get_by_role("spinbutton").first.press("ArrowUp")
        row = "id => app.graph.getNodeById(id).widgets.find((w) => w.name === 'seed').y"
        return self.page.mouse.click(
            *self._on_node(595, self.page.evaluate(row, self.fix.end.id) + 10)
        )

    def reload(self):
        reload(self.page, self.fix, self.zoom)
        expect(self.attempts.first).to_be_visible()

    def _on_screen(self, x, y):
        self.panel.locator(".frame").hover()
        box = self.panel.locator(".frame").bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def click(self, x, y):
        self.page.mouse.click(*self._on_screen(x, y))

    def drag(self, start, end):
        start, end = self._on_screen(*start), self._on_screen(*end)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()


def begun(server, page, prompt="", scene=None, **inputs):
    """After one run. Without a `scene`, each press of Run draws another picture."""
    fix = Fix("red circle, red circle, red circle, blue square", prompt, **inputs).aimed()
    (hand := Hand(server, page, fix.showing(server, render(scene)) if scene else fix)).run()
    return hand
