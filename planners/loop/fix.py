"""The loop: inspect the picture, choose an action, have a model carry it out, and go round again.

It hands each action that needs a model back to its caller, so Fix Image can run a batch in rounds,
and the open loop can run the action as a graph. A `Run` is immutable, so either may keep one.
"""

from collections.abc import Callable, Sequence

from torch import Tensor

from ...common.job import Job
from .commands import accept_result, amend_task, apply_order, next_command
from .compositing import composite
from .image_store import load
from .inspecting import inspect
from .run import MODEL_ERRORS, Run
from .strategies import check_task, choose


def start(run: Run, original: Tensor, job: Job) -> Run:
    """Returns the run with its first action pending, or finished."""
    return step(check_task(amend_task(run)), original, job)


def step(run: Run, result: Tensor, job: Job) -> Run:
    """Returns the run with its next action pending, or finished, given the last one's result."""
    while True:
        run = inspect(run, composite(run, result), job)
        try:
            run = run if run.error else _decide(accept_result(run), job)
        except MODEL_ERRORS as error:
            run = run.fail(error)
        if not run.pending or run.pending.needs_model:
            return run
        result = load(run.pending.draft)


def _decide(run: Run, job: Job) -> Run:
    """Returns the run with an action pending, or stopped. The user's commands come first."""
    while not run.pending:
        if commanded := next_command(run, job):
            run = commanded
        elif (chosen := choose(run, job)).pending or not run.overrides.orders:
            return chosen
        else:  # An order that names no time waits until the loop would stop.
            run = apply_order(run, job)
    return run


def fix_batch(
    runs: Sequence[Run],
    originals: Sequence[Tensor],
    perform: Callable[[Sequence[Run]], Sequence[Callable[[], Tensor]]],
    show: Callable[[int, Run], None],
    job: Job,
) -> list[Run]:
    """Returns the finished runs. They go in rounds, so each model comes to the card once a round.

    `perform` carries out each run's pending action, and returns a loader for each result.
    """
    runs = list(runs)
    for index, original in enumerate(originals):
        job.stop_if_cancelled()
        runs[index] = start(runs[index], original, job)
        show(index, runs[index])
    while waiting := [index for index, run in enumerate(runs) if run.pending]:
        for index, load_result in zip(waiting, perform([runs[i] for i in waiting]), strict=True):
            job.stop_if_cancelled()
            runs[index] = step(runs[index], load_result(), job)
            show(index, runs[index])
    return runs
