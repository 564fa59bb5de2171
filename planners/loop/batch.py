"""Takes a batch through the loop in rounds, so that each model comes to the card once a round."""

from collections.abc import Callable, Sequence

from torch import Tensor

from ...common.job import Job
from .run import advance, start
from .state import Run


def mend(
    runs: Sequence[Run],
    originals: Sequence[Tensor],
    perform: Callable[[Sequence[Run]], Sequence[Callable[[], Tensor]]],
    show: Callable[[int, Run], None],
    job: Job,
) -> list[Run]:
    """`perform` carries out each run's pending action, and gives a way to load each result."""
    current = list(runs)
    for index, original in enumerate(originals):
        job.stop_if_cancelled()
        current[index] = start(current[index], original, job)
        show(index, current[index])
    while waiting := [index for index, run in enumerate(current) if run.pending]:
        results = perform([current[index] for index in waiting])
        for index, result in zip(waiting, results, strict=True):
            job.stop_if_cancelled()
            current[index] = advance(current[index], result(), job)
            show(index, current[index])
    return current
