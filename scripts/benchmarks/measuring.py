"""What the benchmarks share: fair timing, peak memory, repeatable chance and tables."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle, permutations
from random import Random
from statistics import median
from threading import Event, Thread
from time import perf_counter
from typing import Any, TypeVar

import psutil
from tqdm import tqdm

T = TypeVar("T")


def progress(items: Sequence[T], title: str) -> Iterable[T]:
    bar: Iterable[T] = tqdm(items, title, leave=False, disable=not sys.stderr.isatty())
    return bar


def chance_from(content: bytes, *labels: Any) -> Random:
    """A judge that sees the same thing twice must err the same way twice."""
    return Random(hashlib.sha256(content + repr(labels).encode()).digest())


def race(runners: Mapping[str, Callable[[int], Any]], rounds: int) -> dict[str, float]:
    """Median seconds over interleaved rounds, after one to warm up. Each gets the round's number."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    orders = cycle(permutations(runners))  # No runner always follows the same one.
    for number in progress(range(rounds + 1), "timing"):
        for name in next(orders):
            started = perf_counter()
            runners[name](number)
            times[name].append(perf_counter() - started)
    return {name: median(seconds[1:]) for name, seconds in times.items()}


class PeakMemory:
    """The most that a process held inside the block, above what it held before."""

    def __init__(self, pid: int | None = None) -> None:
        self._process = psutil.Process(pid)

    def __enter__(self) -> "PeakMemory":
        self.bytes, self._before, self._done = 0, self._process.memory_info().rss, Event()
        self._watcher = Thread(target=self._watch)
        self._watcher.start()
        return self

    def _watch(self) -> None:
        while not self._done.wait(0.001):
            self.bytes = max(self.bytes, self._process.memory_info().rss - self._before)

    def __exit__(self, *failure: object) -> None:
        self._done.set()
        self._watcher.join()


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [[f"{c:.3f}" if isinstance(c, float) else str(c) for c in r] for r in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    print(title, *lines, "", sep="\n", flush=True)
