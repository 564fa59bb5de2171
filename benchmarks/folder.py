"""`fix` on a folder of pictures, killed twice."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from ..common.files import write_picture
from ..common.pictures import to_pil
from ..demo import graphs
from ..demo.lessons import scatter
from ..demo.scenes import THINGS, caption, render
from ..harness.graph import Graph
from ..harness.server import LocalServer, serve
from . import sweep
from .measuring import table

PICTURES = 200


def _workflow() -> Graph:
    graph = Graph()
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=graphs.SCENE)
    parts = {"mllm": graph.add("MiniatureReader"), "editor": graphs.editor(graph), "prompt": prompt}
    fixed = graph.add("GraPEFixImage", image=graph.add("LoadImage", image=""), seed=0, **parts)
    graph.add("PreviewImage", "after", images=fixed)
    return graph


class Trial(sweep.Trial):
    """Each picture lacks one of the three things in its prompt."""

    def __init__(self, folder: Path, servers: Sequence[LocalServer], seed: int, count: int) -> None:
        super().__init__(folder, servers, seed, count)
        self.servers, chance = servers, Random(seed)
        for number in range(count):
            things = chance.sample(THINGS, 3)
            (picture,) = to_pil(render(scatter(chance, things[1:]))[None])
            write_picture(
                folder / "pictures" / f"{number}.png", picture, {"parameters": caption(things)}
            )
        self.originals = self._read_originals()
        (folder / "workflow.json").write_text(json.dumps(_workflow().nodes))
        self.task = ["fix", "pictures", "--workflow", "workflow.json"]
        self._earlier_runs = self._runs()

    def _read_originals(self) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in (self.folder / "pictures").iterdir()}

    def _runs(self) -> int:
        return sum(server.log.count("Prompt executed in") for server in self.servers)

    def tally(self) -> dict[str, int]:
        done = Counter(record["name"] for record in self.store.journal if "error" not in record)
        kept = {file.name for file in (self.store.folder / "fixed").iterdir()} & done.keys()
        return {
            "lost": len(self.originals.keys() - kept),
            "duplicated": max(done.total(), self._runs() - self._earlier_runs) - len(done),
            "originals_changed": len(self.originals.items() ^ self._read_originals().items()),
        }


def run(seed: int, full: bool) -> dict[str, Any]:
    with TemporaryDirectory() as name, serve(Path(name, "server")) as server:
        trial, chance = Trial(Path(name, "trial"), [server], seed, PICTURES), Random(seed)
        for results in (chance.randrange(30, 80), chance.randrange(100, 160)):
            trial.run((results, psutil.Popen.kill))
        trial.run()
        table(f"{PICTURES} pictures, killed twice", ("measure", "count"), trial.tally().items())
        return trial.tally()
