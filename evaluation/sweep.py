"""Takes tasks through whichever servers are up, and stores each result as it arrives."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tqdm import tqdm

from .client import Json, Server, UnreachableError
from .pool import perform_on_ray
from .store import Store
from .worker import Outcome, Task, Worker
from .workflow import Workflow

MAX_TASKS = 200_000
# This many identical failures, with no success, are the workflow's fault and not a prompt's.
_MAX_IDENTICAL_FAILURES = 10


def _run_round(workers: Sequence[Worker], tasks: Sequence[Task]) -> Iterator[Outcome | None]:
    """Yields the outcome of one try at each task, or None if the task was not tried.

    It first collects the work that a killed client left on each server.
    """
    for worker in workers:
        recent_ids = set[str]()
        with suppress(UnreachableError):  # Its first task will find that out too, and move on.
            recent_ids = worker.recent_ids()
        yield from (worker.perform(task) for task in tasks if worker.prompt_id(task) in recent_ids)
        tasks = [task for task in tasks if worker.prompt_id(task) not in recent_ids]
    if len(workers) > 1 and tasks:
        yield from perform_on_ray(workers, tasks)
    else:
        yield from map(workers[0].perform, tasks)


def _run_rounds(workers: Sequence[Worker], tasks: Sequence[Task]) -> Iterator[Outcome]:
    """Yields the outcome of every try, or raises if the servers are gone with tasks left.

    Tasks that a dying server strands go to the next round, on the servers that are left.
    """
    waiting = {task.key: task for task in tasks}
    for _ in range(len(workers) + 2):
        problems = {worker.server: worker.server.connection_problem() for worker in workers}
        live_workers = [
            Worker(worker.server, worker.workflow, worker.run_id)
            for worker in workers
            if not problems[worker.server]
        ]
        if not live_workers:
            break
        for outcome in filter(None, _run_round(live_workers, list(waiting.values()))):
            yield outcome
            if outcome.stranded:
                problems[Server(outcome.record["server"])] = outcome.record["error"]
            else:
                del waiting[outcome.record["key"]]
        if not waiting:
            return
    urls = ", ".join(worker.server.url for worker in workers)
    raise UnreachableError(
        f"No ComfyUI answers at {urls}, with {len(waiting):,} to go. {' '.join(problems.values())} "
        "Start it, or name it with --server, and run this command again: it resumes."
    )


def _display_name(record: Json) -> str:
    """Returns what to call a result in a message: its picture's name, or its prompt's number."""
    return repr(record["name"]) if "name" in record else f"Prompt {record['number']}"


def sweep(
    workflow: Workflow,
    tasks: Sequence[Task],
    urls: Sequence[str],
    store: Store,
    deliver: Callable[[Json], None] = lambda record: None,
    censor: Callable[[str], str] = str,
) -> int:
    """Runs the tasks that have not yet succeeded, and returns how many failed.

    Earlier failures go last. `deliver` gets each result once it is stored, and `censor` rewrites
    each error before it is stored.
    """
    succeeded = store.success_by_key()
    run_id = store.settings["id"]
    todo = sorted(
        (task for task in tasks if not succeeded.get(task.key)),
        key=lambda task: task.key in succeeded,
    )
    if not todo:
        return 0
    workers = [Worker(Server(url), workflow, run_id) for url in urls]
    if len(workers) > 1:
        for problem in filter(None, (worker.server.connection_problem() for worker in workers)):
            print(problem, file=sys.stderr)
    errors: list[str] = []
    with tqdm(total=len(tasks), initial=len(tasks) - len(todo), unit="run", leave=False) as bar:
        for outcome in _run_rounds(workers, todo):
            if error := censor(outcome.record.get("error", "")):
                outcome.record["error"] = error
                bar.write(f"{_display_name(outcome.record)} failed: {error!r}", sys.stderr)
            store.add(outcome.record, outcome.pictures)
            deliver(outcome.record)
            if outcome.stranded:
                continue
            if error:
                errors.append(error)
            bar.update()
            if bar.n == len(errors) == _MAX_IDENTICAL_FAILURES and len(set(errors)) == 1:
                raise ValueError(
                    f"The first {_MAX_IDENTICAL_FAILURES} prompts all failed alike: {error}"
                )
    return len(errors)
