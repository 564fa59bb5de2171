"""A sweep over two real ComfyUIs through Ray, with one server killed and then the client."""

import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from ...demo import graphs
from ...evaluation.store import Store
from ..harness.graph import Graph
from ..harness.server import LocalServer, serve
from .measuring import table
from .world import random_prompt

PROMPTS, MANY_PROMPTS = 200, 2000


def _workflow() -> Graph:
    graph = Graph()
    prompt = graph.add("PrimitiveStringMultiline", "prompt", value=graphs.SCENE)
    image = graphs.draw(graph, graph.add("MiniatureLoader", model="generator"), prompt, 0)
    graph.add("PreviewImage", "after", images=image)
    checklist = graph.add("GraPEChecklist", text=prompt, source="phrases")
    graph.add(
        "GraPEScoreImage", image=image, mllm=graph.add("MiniatureReader"), checklist=checklist
    )
    return graph


class Trial:
    def __init__(self, folder: Path, servers: Sequence[LocalServer], seed: int, count: int) -> None:
        folder.mkdir()
        self.prompts = [f"{random_prompt(seed + n, 3)}, number {n}" for n in range(count)]
        (folder / "prompts.txt").write_text("\n".join(self.prompts))
        (folder / "workflow.json").write_text(json.dumps(_workflow().nodes))
        self.folder, self.store = folder, Store(folder / "run")
        self.task = ["run", "workflow.json", "--prompts", "prompts.txt"]
        self.options = ["--output", "run", *(f"--server={server.url}" for server in servers)]

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", "grape_moce.evaluation", *self.task, *self.options]

    def stored(self) -> int:
        file = self.store.journal.file
        return file.read_bytes().count(b"\n") if file.exists() else 0

    def run(self, *blows: tuple[int, Callable[[psutil.Popen], None]]) -> float:
        """Deals each blow once that many results are in. Gives the client's peak MiB."""
        client, peak = psutil.Popen(self.command, cwd=self.folder, stdout=subprocess.DEVNULL), 0
        while client.poll() is None:
            peak = max(peak, client.memory_info().rss)
            if blows and self.stored() >= blows[0][0]:
                blows[0][1](client)
                blows = blows[1:]
            time.sleep(0.02)
        if blows:
            raise RuntimeError("The sweep ended before it could be interrupted.")
        return peak / 2**20

    def tally(self) -> dict[str, int]:
        whole = Counter(
            record["prompt"]
            for record in self.store.journal
            if "error" not in record
            and record["after"]["score"]
            and self.store.picture(record["after"]["files"][0]).is_file()
        )
        lost = sum(prompt not in whole for prompt in self.prompts)
        return {"lost": lost, "duplicated": whole.total() - len(whole)}


def _memory(folder: Path, servers: Sequence[LocalServer], seed: int) -> None:
    trials = [Trial(folder / str(n), servers, seed, n) for n in (PROMPTS, MANY_PROMPTS)]
    rows = [[len(trial.prompts), trial.run(), *trial.tally().values()] for trial in trials]
    table("The client's memory", ("prompts", "peak MiB", "lost", "duplicated"), rows)


def run(seed: int, full: bool) -> dict[str, Any]:
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder, chance, one_core = Path(name), Random(seed), {"OMP_NUM_THREADS": "1"}
        servers = [stack.enter_context(serve(folder / n, variables=one_core)) for n in "ab"]
        _memory(folder, servers, seed)
        trial = Trial(folder / "interrupted", servers, seed, PROMPTS)
        first, second = chance.randrange(30, 80), chance.randrange(100, 160)
        trial.run((first, lambda _: servers[0].process.kill()), (second, psutil.Popen.kill))
        trial.run()
        done = Counter(r["server"] for r in trial.store.results() if "error" not in r)
        rows = [
            ["results when one server was killed", first],
            ["results when the client was killed", second],
            ["results from the killed server", done[servers[0].url]],
            ["results from the other", done[servers[1].url]],
            *trial.tally().items(),
        ]
        table(f"{PROMPTS} prompts, interrupted twice", ("measure", "count"), rows)
        return trial.tally()
