"""Takes tasks through whichever servers are up, and stores each result as it arrives."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tqdm import tqdm

from .client import Json, Server, UnreachableError
from .pool import on_ray
from .store import Store
from .worker import Outcome, Task, Worker
from .workflow import Workflow

MAX_TASKS = 200_000
# This many failures alike, with no success, are the workflow's fault and not a prompt's.
_HOPELESS = 10


def _round(workers: Sequence[Worker], tasks: Sequence[Task]) -> Iterator[Outcome | None]:
    """First collects what a killed client left on each server."""
    for worker in workers:
        recent = set[str]()
        with suppress(UnreachableError):  # Its first task will find that out too, and move on.
            recent = worker.recent_ids()
        yield from (worker.perform(task) for task in tasks if worker.prompt_id(task) in recent)
        tasks = [task for task in tasks if worker.prompt_id(task) not in recent]
    yield from on_ray(workers, tasks) if workers[1:] and tasks else map(workers[0].perform, tasks)


def _outcomes(workers: Sequence[Worker], tasks: Sequence[Task]) -> Iterator[Outcome]:
    """Tasks that a dying server strands go to the next round, on the servers that are left."""
    waiting = {task.key: task for task in tasks}
    for _ in range(len(workers) + 2):
        troubles = {worker.server: worker.server.trouble() for worker in workers}
        live = [Worker(w.server, w.workflow, w.run_id) for w in workers if not troubles[w.server]]
        if not live:
            break
        for outcome in filter(None, _round(live, list(waiting.values()))):
            yield outcome
            if outcome.stranded:
                troubles[Server(outcome.record["server"])] = outcome.record["error"]
            else:
                del waiting[outcome.record["key"]]
        if not waiting:
            return
    urls = ", ".join(worker.server.url for worker in workers)
    raise UnreachableError(
        f"No ComfyUI answers at {urls}, with {len(waiting):,} to go. {' '.join(troubles.values())} "
        "Start it, or name it with --server, and run this command again: it resumes."
    )


def _named(record: Json) -> str:
    return repr(record["name"]) if "name" in record else f"Prompt {record['number']}"


def sweep(
    workflow: Workflow,
    tasks: Sequence[Task],
    urls: Sequence[str],
    store: Store,
    deliver: Callable[[Json], None] = lambda record: None,
    censor: Callable[[str], str] = str,
) -> int:
    """Does what the store lacks, with earlier failures last. Returns how many failed.

    `deliver` gets each result once it is stored, and `censor` each error before.
    """
    known, run_id = store.outcomes(), store.settings["id"]
    todo = sorted((t for t in tasks if not known.get(t.key)), key=lambda task: task.key in known)
    if not todo:
        return 0
    workers = [Worker(Server(url), workflow, run_id) for url in urls]
    if len(workers) > 1:
        for trouble in filter(None, (worker.server.trouble() for worker in workers)):
            print(trouble, file=sys.stderr)
    errors: list[str] = []
    with tqdm(total=len(tasks), initial=len(tasks) - len(todo), unit="run", leave=False) as bar:
        for outcome in _outcomes(workers, todo):
            if error := censor(outcome.record.get("error", "")):
                outcome.record["error"] = error
                bar.write(f"{_named(outcome.record)} failed: {error!r}", sys.stderr)
            store.add(outcome.record, outcome.pictures)
            deliver(outcome.record)
            if outcome.stranded:
                continue
            if error:
                errors.append(error)
            bar.update()
            if bar.n == len(errors) == _HOPELESS and len(set(errors)) == 1:
                raise ValueError(f"The first {_HOPELESS} prompts all failed alike: {error}")
    return len(errors)
