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

from .client import Json, PromptError, Server, UnreachableError, partial_failures
from .opening import prepare_upload
from .prompts import Prompt
from .workflow import Workflow, tap_outputs


@dataclass(frozen=True)
class Original:
    """A finished picture to mend."""

    file: Path
    # Its path inside its folder.
    name: str
    has_alpha: bool


@dataclass(frozen=True)
class Task:
    """One prompt to run with one seed. For `fix`, it also has the picture to mend."""

    key: str
    number: int
    prompt: Prompt
    # An offset that is added to every seed in the workflow.
    seed: int
    original: Original | None = None


def tasks_for(prompts: Iterable[Prompt], seeds: int, first_number: int = 1) -> Iterator[Task]:
    """Yields a task for each prompt and seed.

    Keys come from content, so a prompt file may grow or be reordered between runs.
    """
    occurrences: Counter[Prompt] = Counter()
    for number, prompt in enumerate(prompts, first_number):
        occurrences[prompt] += 1
        content = [prompt.text, [[q.text, q.needs] for q in prompt.questions], occurrences[prompt]]
        digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
        yield from (Task(f"{digest}-{seed}", number, prompt, seed) for seed in range(seeds))


@dataclass(frozen=True)
class Outcome:
    """A task's record, and the pictures to store with it, by file name."""

    record: Json
    pictures: dict[str, bytes] = field(default_factory=dict)
    # The server went away, so another may still do this task.
    stranded: bool = False


def original_key(name: str, prompt: str, content: bytes) -> str:
    """Returns the task key of an original, which changes with its name, prompt or bytes."""
    return f"{hashlib.sha256(repr((name, prompt)).encode() + content).hexdigest()[:16]}-0"


def read_original(task: Task) -> bytes:
    """Returns the original's bytes, or raises if they have changed since the task was made."""
    assert task.original
    name = task.original.name
    try:
        content = task.original.file.read_bytes()
    except OSError as error:
        raise PromptError(f"{name} can't be read any more ({error.strerror}).") from None
    if original_key(name, task.prompt.text, content) != task.key:
        raise PromptError(f"{name} has changed since this run began.")
    return content


def _elapsed_seconds(entry: Json) -> float:
    """Returns how long the server spent on the prompt of a history entry."""
    times = [details["timestamp"] for _, details in entry["status"]["messages"]]
    return float(max(times) - min(times)) / 1000


@dataclass
class Worker:
    """Performs tasks on one server."""

    server: Server
    workflow: Workflow
    run_id: str
    is_gone: bool = False

    def prompt_id(self, task: Task) -> str:
        """Returns the task's prompt id on the server.

        It is the same after a restart, so that work under way is collected and not done again.
        """
        return str(uuid.uuid5(uuid.UUID(self.run_id), task.key))

    def recent_ids(self) -> set[str]:
        """Returns the ids of the server's queued and most recently finished prompts."""
        return {*self.server.queued_ids(), *self.server.get("/history?max_items=16")}

    def _submit_and_wait(self, task: Task) -> Json:
        """Returns the task's history entry, first submitting it unless the server has it."""
        prompt_id = self.prompt_id(task)
        if not self.server.is_pending_or_done(prompt_id):
            graph = self.workflow.prepare_graph(task.prompt, task.seed)
            if original := task.original:
                name = self.server.upload(
                    f"grape-moce-{task.key}{original.file.suffix}",
                    prepare_upload(read_original(task)),
                )
                self.workflow.set_input_picture(graph, name, original.has_alpha)
            self.server.submit(graph, prompt_id)
        return self.server.wait(prompt_id)

    def _fetch_drafts(self, task: Task, loops: Iterable[Json]) -> dict[str, bytes]:
        """Returns the attempts' drafts by file name, and sets `draft_file` on those attempts."""
        files = {}
        images = (image for loop in loops for image in loop["images"])
        attempts = (attempt for image in images for attempt in image["attempts"])
        for attempt in attempts:
            if re.fullmatch("[0-9a-f]{64}", digest := str(attempt.get("draft"))):
                name = f"{task.key}-draft-{digest[:12]}.jpg"
                with suppress(PromptError):  # The server no longer has the draft.
                    files[name] = self.server.fetch(f"/grape_moce/pictures/{digest}")
                    attempt["draft_file"] = name
        return files

    def _collect(self, task: Task, record: Json) -> Outcome:
        """Runs the task, and returns `record` filled in with its scores, reports and pictures."""
        entry = self._submit_and_wait(task)
        pictures: dict[str, bytes] = {}
        for stage in self.workflow.collected_stages:
            files = {
                f"{task.key}-{stage}-{index}.png": self.server.image(reference)
                for index, reference in enumerate(tap_outputs(entry, f"images {stage}"))
            }
            if not files:
                raise PromptError(f"The {stage} node gave no image.")
            pictures |= files
            score = next(tap_outputs(entry, f"score {stage}"), None)
            record = {**record, stage: {"files": list(files), "score": score}}
        reports = {
            f"{name}s": list(tap_outputs(entry, name)) for name in ("step", "loop", "sampler")
        }
        pictures |= self._fetch_drafts(task, reports["loops"])
        if cause := partial_failures(entry):
            record["error"] = cause
        return Outcome({**record, **reports, "seconds": _elapsed_seconds(entry)}, pictures)

    def perform(self, task: Task) -> Outcome | None:
        """Returns the task's outcome, or None without trying if the server is already gone."""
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
