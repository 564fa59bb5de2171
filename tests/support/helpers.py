import json
import time
import uuid
from pathlib import Path

import pytest

from grape_moce.common.pixels.pictures import to_pil
from grape_moce.demo import graphs
from grape_moce.evaluation.cli import main
from grape_moce.evaluation.client import PromptError
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.harness.server import PACKS, ROOT, serve, serve_with_card

DATA = ROOT / "tests" / "data"
KEY = "sk-test-4f9c1d7e2b8a6035"


def start_server(folder, flags=(), card=None):
    """`card` is for the emulated card: which networks it brings, if any."""
    packs = {**PACKS, "stubs": Path(__file__).parent / "stubs"}
    variables = {
        "GRAPE_MOCE_LINKS": str(ROOT / ".links"),
        "TEST_KEY": f"{KEY}\n",
        # The SDK would send these to any host.
        "OPENAI_API_KEY": "sk-meant-for-openai",
        "OPENAI_ORG_ID": "org-meant-for-openai",
        "OPENAI_CUSTOM_HEADERS": "X-Private: meant-for-openai",
    }
    if card is not None:
        return serve_with_card(folder, card, packs, variables)
    return serve(folder, packs, flags, variables)


def command(*arguments):
    """The command line's exit status, or its error's text."""
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


def fresh():
    """Text that no cache has seen."""
    return uuid.uuid4().hex


def values(server, graph, **links):
    """Runs a graph, and gives what arrived on each link. Tensors come as summaries."""
    taps = {name: graph.add("Inspect", value=link, nonce=fresh()) for name, link in links.items()}
    outputs = server.run(graph.nodes)["outputs"]
    return {name: json.loads(outputs[tap.id]["text"][0]) for name, tap in taps.items()}


def value(server, graph, link):
    return values(server, graph, it=link)["it"]


def fails(server, graph, link, message):
    with pytest.raises(PromptError, match=message) as caught:
        value(server, graph, link)
    return str(caught.value)


def seen(server, label):
    """What the stub nodes with this label were given, in order."""
    return server.get(f"/seen/{label}")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def cancel(server, graph, link, once):
    """Cancels a prompt when `once` holds, and checks that it ends as cancelled."""
    graph.add("Inspect", value=link, nonce=fresh())
    prompt_id = server.submit(graph.nodes)
    until(once, 300)
    server.fetch("/interrupt", {})
    with pytest.raises(PromptError, match="cancelled"):
        server.wait(prompt_id)


def picture(graph, width=32, height=24, batch=1, channels=3):
    return graph.add("Pattern", width=width, height=height, batch=batch, channels=channels)


def write_profiles(server, **profiles):
    file = server.folder / "user" / "__grape_moce" / "profiles.yaml"
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(profiles))
    return file


def hosted(server, graph, service, **settings):
    """MLLM (API) on a scripted service."""
    profile = {"base_url": service.url, "key_env": "TEST_KEY", "model": "m", **settings}
    write_profiles(server, **{(name := fresh()): profile})
    return graph.add("GraPEApiMLLM", profile=name, model="")


def search_nodes(page, words, x=700):
    """As a user does, with a double click on the canvas."""
    box = page.get_by_role("dialog").get_by_role("combobox").first

    def opens():  # A page that has only just loaded misses the click.
        page.mouse.dblclick(x, 150)
        page.wait_for_timeout(1000)
        return box.is_visible()

    until(opens)
    box.fill(words)


def add_from_search(page, title, x):
    count = page.evaluate("app.graph.nodes.length")
    search_nodes(page, title, x)
    page.get_by_role("option").filter(has_text=title).first.wait_for()
    page.wait_for_timeout(400)
    page.keyboard.press("Enter")
    page.wait_for_function("count => app.graph.nodes.length > count", arg=count)


class Fix:
    """Fix Image, or the open loop that stands for it, on a drawn scene with the exact reader."""

    def __init__(self, scene, prompt, batch=1, mends=True, is_open=False, pause=0.0, **inputs):
        self.graph = graph = Graph()
        self.edits, self.draws, self.reader = fresh(), fresh(), graph.add("MiniatureReader")
        self.seed = graph.add("PrimitiveInt", value=1)
        self.image = graph.add("Scene", text=scene, batch=batch, seed=self.seed, label=self.draws)
        inner = {"editor": graphs.editor(graph)} if mends else {}
        self.editor = graph.add("WatchedEditor", label=self.edits, pause=pause, **inner)
        given = {"image": self.image, "seed": 5, **inputs}
        if not is_open:
            parts = {"prompt": prompt, "mllm": self.reader, "editor": self.editor}
            self.start = self.end = graph.add("GraPEFixImage", **parts, **given)
            return
        checklist = graph.add("GraPEChecklist", text=prompt, source="phrases")
        plan = graph.add("GraPEPlanFromText", text="", format="lines")
        checking = {"checker": self.reader, "checklist": checklist, "replan": False}
        self.start = graph.add("GraPEPlanIterator", plan=plan, **checking, **given)
        step = {name: self.start.output(name) for name in ("image", "instruction", "seed")}
        edited = graph.add("GraPEInstructEdit", editor=self.editor, keep_unchanged=True, **step)
        self.end = graph.add("GraPEPlanIteratorEnd", loop=self.start, image=edited)

    def wire(self, node, **inputs):
        self.graph.nodes[node.id]["inputs"].update(inputs)
        return self

    def aimed(self):
        """With a locator, and the miniature generator as the painter."""
        painter = graphs.painter(self.graph, self.graph.add("MiniatureLoader", model="generator"))
        return self.wire(self.start, painter=painter.first, locator=self.reader.output("locator"))

    def miniature_editor(self):
        return graphs.editor(self.graph).first

    def showing(self, server, picture):
        to_pil(picture[None])[0].save(server.folder / "input" / (name := f"{fresh()}.png"))
        return self.wire(self.start, image=self.graph.add("LoadImage", image=name).first)

    def run(self, server):
        graph = Graph(dict(self.graph.nodes))
        got = values(server, graph, image=self.end, report=self.end.output("report"))
        return got["image"], json.loads(got["report"])["images"]


class Loop:
    """A loop whose editor and generator brighten the image, and tell what they were given."""

    def __init__(self, steps="one\ntwo\nthree", regenerates=False, pause=0.0, **size):
        self.graph = graph = Graph()
        self.edits, self.draws, self.image = fresh(), fresh(), picture(graph, **size)
        plan = graph.add("GraPEPlanFromText", text=steps, format="lines", prompt="a cup")
        self.start = start = graph.add("GraPEPlanIterator", image=self.image, plan=plan, seed=5)
        step = {"image": start[1], "text": start[2], "seed": start[3], "step": start[4]}
        self.edit = graph.add("Brighten", label=self.edits, **step, pause=pause)
        self.end = graph.add("GraPEPlanIteratorEnd", loop=start, image=self.edit)
        if regenerates:
            new = {"image": picture(graph), "text": start[5], "seed": start[3]}
            self.draw = graph.add("Brighten", label=self.draws, **new)
            self.wire(self.end, regenerated=self.draw[0])

    def wire(self, node, **inputs):
        self.graph.nodes[node.id]["inputs"].update(inputs)

    def watch(self, node):
        self.graph.add("Inspect", value=node, nonce=(label := fresh()))
        return label

    def run(self, server):
        got = values(server, self.graph, image=self.end, report=self.end[2])
        return got["image"], json.loads(got["report"])["images"]
