import json
import time
import uuid
from pathlib import Path

import pytest

from grape_moce.evaluation.cli import main
from grape_moce.evaluation.client import PromptError
from grape_moce.harness.graph import Graph
from grape_moce.harness.server import PACKS, ROOT, serve

DATA = Path(__file__).parent / "data"
KEY = "sk-test-4f9c1d7e2b8a6035"


def start_server(folder, flags=()):
    packs = {**PACKS, "stubs": Path(__file__).parent / "stubs"}
    variables = {
        "GRAPE_MOCE_LINKS": str(ROOT / ".links"),
        "TEST_KEY": f"{KEY}\n",
        # The SDK would send these to any host.
        "OPENAI_API_KEY": "sk-meant-for-openai",
        "OPENAI_ORG_ID": "org-meant-for-openai",
        "OPENAI_CUSTOM_HEADERS": "X-Private: meant-for-openai",
    }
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
    until(once)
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
