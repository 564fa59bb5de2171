"""The loop: inspect the picture, choose an action, have a model carry it out, and go round again.

It hands each action that needs a model back to its caller, so Fix Image can run a batch in rounds,
and the open loop can run the action as a graph. A `Run` is immutable, so either may keep one.
"""

from collections.abc import Callable, Sequence

from torch import Tensor

from ...common.blame import FAILURES, ModelError
from ...common.job import Job
from .commands import accept_result, amend_task, apply_order, next_command
from .compositing import composite, flaws_of_result
from .inspecting import inspect, unless_judge_guesses
from .replaying import in_context
from .run import Run
from .strategies import check_task, choose


def start(run: Run, original: Tensor, job: Job) -> Run:
    """Returns the run with its first action pending, or finished."""
    if run.spent:  # It goes on from an earlier run.
        return _advance(run, job)
    if run.error:
        return inspect(run, composite(run, original), job)
    return step(check_task(amend_task(in_context(run, job))), original, job)


def step(run: Run, result: Tensor, job: Job) -> Run:
    """Returns the run with its next action pending, or finished, given the last one's result."""
    run = inspect(run, composite(run, result), job, flaws_of_result(run, result))
    return run if run.error else _advance(accept_result(unless_judge_guesses(run)), job)


def _advance(run: Run, job: Job) -> Run:
    """Returns the run once it has an action that needs a model, or has stopped."""
    try:
        run = _decide(run, job)
    except FAILURES as error:
        return run.fail(error)
    if run.pending and run.pending.draft and not run.pending.needs_model:
        return step(run, run.pending.draft.load(), job)
    return run


def _decide(run: Run, job: Job) -> Run:
    """Returns the run with an action pending, or stopped. The user's commands come first."""
    while not (run := in_context(run, job)).pending:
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

    `perform` carries out each run's pending action, and returns a loader for each result, which
    raises if the model failed.
    """
    runs = list(runs)
    for index, original in enumerate(originals):
        job.stop_if_cancelled()
        runs[index] = start(runs[index], original, job)
        show(index, runs[index])
    while waiting := [index for index, run in enumerate(runs) if run.pending]:
        for index, load_result in zip(waiting, perform([runs[i] for i in waiting]), strict=True):
            job.stop_if_cancelled()
            try:
                runs[index] = step(runs[index], load_result(), job)
            except ModelError as error:
                runs[index] = runs[index].fail(error)
            show(index, runs[index])
    return runs
