"""Sends one prompt through one ComfyUI, and brings back what came of it."""

import hashlib
import json
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .client import Json, PromptError, Server, UnreachableError, cut_short
from .opening import for_the_host
from .prompts import Prompt
from .workflow import Workflow, tapped


@dataclass(frozen=True)
class Original:
    """A finished picture to mend."""

    file: Path
    # Its path inside its folder.
    name: str
    has_alpha: bool


@dataclass(frozen=True)
class Task:
    key: str
    number: int
    prompt: Prompt
    # Added to every seed in the workflow.
    seed: int
    original: Original | None = None


def tasks_for(prompts: Iterable[Prompt], seeds: int, first_number: int = 1) -> Iterator[Task]:
    """Keys come from content, so a prompt file may grow or be reordered between runs."""
    seen: Counter[Prompt] = Counter()
    for number, prompt in enumerate(prompts, first_number):
        seen[prompt] += 1
        content = [prompt.text, [[q.text, q.needs] for q in prompt.questions], seen[prompt]]
        digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
        yield from (Task(f"{digest}-{seed}", number, prompt, seed) for seed in range(seeds))


@dataclass(frozen=True)
class Outcome:
    record: Json
    pictures: dict[str, bytes] = field(default_factory=dict)
    # The server went away, so another may still do this task.
    stranded: bool = False


def key_of(name: str, prompt: str, content: bytes) -> str:
    return f"{hashlib.sha256(repr((name, prompt)).encode() + content).hexdigest()[:16]}-0"


def content_of(task: Task) -> bytes:
    """The original's bytes, which must still be those that the task was made from."""
    assert task.original
    name = task.original.name
    try:
        content = task.original.file.read_bytes()
    except OSError as error:
        raise PromptError(f"{name} can't be read any more ({error.strerror}).") from None
    if key_of(name, task.prompt.text, content) != task.key:
        raise PromptError(f"{name} has changed since this run began.")
    return content


def _seconds(entry: Json) -> float:
    times = [details["timestamp"] for _, details in entry["status"]["messages"]]
    return float(max(times) - min(times)) / 1000


@dataclass
class Worker:
    server: Server
    workflow: Workflow
    run_id: str
    is_gone: bool = False

    def prompt_id(self, task: Task) -> str:
        """The same after a restart, so that work under way is collected and not done again."""
        return str(uuid.uuid5(uuid.UUID(self.run_id), task.key))

    def recent_ids(self) -> set[str]:
        return {*self.server.queued(), *self.server.get("/history?max_items=16")}

    def _entry(self, task: Task) -> Json:
        own = self.prompt_id(task)
        if not self.server.has(own):
            graph = self.workflow.fitted(task.prompt, task.seed)
            if original := task.original:
                name = self.server.upload(
                    f"grape-moce-{task.key}{original.file.suffix}", for_the_host(content_of(task))
                )
                self.workflow.load(graph, name, original.has_alpha)
            self.server.submit(graph, own)
        return self.server.wait(own)

    def _drafts(self, task: Task, loops: Iterable[Json]) -> dict[str, bytes]:
        """Each attempt that has one is given the name of its draft's file."""
        files = {}
        attempts = (own for loop in loops for image in loop["images"] for own in image["attempts"])
        for attempt in attempts:
            if re.fullmatch("[0-9a-f]{64}", digest := str(attempt.get("draft"))):
                name = f"{task.key}-draft-{digest[:12]}.jpg"
                with suppress(PromptError):  # The server has let it go.
                    files[name] = self.server.fetch(f"/grape_moce/pictures/{digest}")
                    attempt["draft_file"] = name
        return files

    def _collect(self, task: Task, record: Json) -> Outcome:
        entry, pictures = self._entry(task), dict[str, bytes]()
        for stage in self.workflow.collected:
            files = {
                f"{task.key}-{stage}-{index}.png": self.server.image(reference)
                for index, reference in enumerate(tapped(entry, f"images {stage}"))
            }
            if not files:
                raise PromptError(f"The {stage} node gave no image.")
            pictures |= files
            score = next(tapped(entry, f"score {stage}"), None)
            record = {**record, stage: {"files": list(files), "score": score}}
        reports = {f"{name}s": list(tapped(entry, name)) for name in ("step", "loop", "sampler")}
        pictures |= self._drafts(task, reports["loops"])
        if cause := cut_short(entry):
            record["error"] = cause
        return Outcome({**record, **reports, "seconds": _seconds(entry)}, pictures)

    def perform(self, task: Task) -> Outcome | None:
        """Nothing once the server is gone, for then the task was not tried."""
        if self.is_gone:
            return None
        record = {"key": task.key, "number": task.number, "prompt": task.prompt.text}
        record |= {"seed": task.seed, "server": self.server.url}
        if task.original:
            record["name"] = task.original.name
        try:
            return self._collect(task, record)
        except (PromptError, UnreachableError) as error:
            self.is_gone = isinstance(error, UnreachableError)
            return Outcome({**record, "error": str(error)}, stranded=self.is_gone)
