"""Peak memory of a search as steps and batch grow, beside what its warehouse has to hold."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import torch

from ...moce.search import USUAL_SPAN
from ..harness.server import import_host
from .measuring import PeakMemory, table

_SIZES = (40, 4), (400, 4), (40, 40)
_MIB = 2**20


@torch.inference_mode()
def _peak(steps: int, batch: int, searches: bool) -> tuple[float, float]:
    """MiB at the peak above the idle process, and MiB in the warehouse."""
    import_host()
    from ...moce import staging
    from .studio import BLIND, Case, SoftReader, search

    case, scorer = Case(BLIND[0], 0), SoftReader(threshold=None)
    search(case, scorer, "fast")
    with PeakMemory() as peak:
        sampler = case.sampler(steps=steps, batch=batch)
        if searches:
            staging.draw_searching(sampler, "binary", USUAL_SPAN, False, case.judge(scorer))
        else:
            sampler.draw([(0,)])
    shelves = sampler.warehouse.predictions_by_input.values() if sampler.warehouse else ()
    stored = sum(prediction.nbytes for shelf in shelves for prediction in shelf)
    return peak.bytes / _MIB, stored / _MIB


def _alone(steps: int, batch: int, searches: bool) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_peak, steps, batch, searches).result()


def report() -> None:
    rows = [[*size, _alone(*size, False)[0], *_alone(*size, True)] for size in _SIZES]
    header = "steps", "batch", "plain peak", "search peak", "warehouse"
    table("Memory in MiB, each in a fresh process", header, rows)
