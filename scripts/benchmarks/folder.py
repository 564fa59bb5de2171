"""`fix` on a folder of pictures: killed twice, and resumed when it is done."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import psutil
from PIL import Image

from ...common.files import write_picture
from ...common.pixels.pictures import to_pil
from ...demo import graphs
from ...demo.lessons import scatter
from ...demo.scenes import THINGS, caption, render
from ...evaluation.originals import read_folder
from ...evaluation.store import Store
from ..harness.graph import Graph
from ..harness.server import LocalServer, serve
from . import sweep
from .measuring import table

PICTURES, FINISHED, SIDE = 200, 2000, 1024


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


def _photograph_like(seed: int) -> Image.Image:
    """Smooth, with grain, so that it takes as long to decode as a generated picture."""
    chance = np.random.default_rng(seed)
    smooth = Image.fromarray(chance.integers(20, 235, (32, 32, 3), np.uint8)).resize((SIDE, SIDE))
    grain = chance.normal(0, 2, (SIDE, SIDE, 3))
    return Image.fromarray((np.asarray(smooth) + grain).clip(0, 255).astype(np.uint8))


def _resuming(folder: Path, server: LocalServer, seed: int) -> dict[str, float]:
    """One picture goes through the server, and its result stands for those of its many copies."""
    pictures, store, graph = folder / "pictures", Store(folder / "run"), Graph()
    first = write_picture(
        pictures / "0.png", _photograph_like(seed), {"parameters": "oil painting"}
    )
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value="")
    parts = {"mllm": graph.add("MiniatureReader"), "editor": graph.add("DraftPainter"), "seed": 0}
    fixed = graph.add(
        "GraPEFixImage", image=graph.add("LoadImage", image=""), prompt=prompt, **parts
    )
    graph.add("PreviewImage", "after", images=fixed)
    (folder / "workflow.json").write_text(json.dumps(graph.nodes))
    options = ["--workflow=workflow.json", "--output=run", f"--server={server.url}"]

    def fix() -> str:
        command = [sys.executable, "-m", "grape_moce.evaluation", "fix", "pictures", *options]
        return subprocess.run(
            command, cwd=folder, check=True, capture_output=True, text=True
        ).stderr

    fix()
    (record,) = store.journal
    for number in range(1, FINISHED):
        (pictures / f"{number}.png").hardlink_to(first)
    started = perf_counter()
    for file in pictures.iterdir():
        with Image.open(file) as picture:
            picture.load()
    decoding = perf_counter() - started
    (found := read_folder(pictures, store.folder)).save_index(store.folder)
    for name, read in found.index_entries.items():
        store.journal.add({**record, "key": read.key, "name": name})
    fix()
    started, shown = perf_counter(), fix()
    resuming = perf_counter() - started
    rows = [
        ("decoding them", decoding),
        ("resuming", resuming),
        ("shows progress", f"/{FINISHED}" in shown),
    ]
    table(f"A finished folder of {FINISHED:,} pictures of {SIDE} px", ("measure", "seconds"), rows)
    return {"resume": round(resuming / decoding, 4)}


def run(seed: int, full: bool) -> dict[str, Any]:
    with TemporaryDirectory() as name, serve(Path(name, "server")) as server:
        trial, chance = Trial(Path(name, "trial"), [server], seed, PICTURES), Random(seed)
        for results in (chance.randrange(30, 80), chance.randrange(100, 160)):
            trial.run((results, psutil.Popen.kill))
        trial.run()
        table(f"{PICTURES} pictures, killed twice", ("measure", "count"), trial.tally().items())
        return {**trial.tally(), **_resuming(Path(name, "finished"), server, seed)}
