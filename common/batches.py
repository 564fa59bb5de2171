"""Asks a model about each image of a batch, without paying twice after a failure."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import Any, TypeVar

from PIL import Image

from .job import Job
from .mllm import MLLM

T = TypeVar("T")
_MAX_SALVAGED_RESULTS = 1024
# Results from batches that failed part-way, held until the batch is run again.
_salvaged: OrderedDict[Hashable, Any] = OrderedDict()


def _run_all(attempt: Callable[[int], None], count: int, workers: int) -> None:
    """Calls `attempt` with each index below `count`, on that many threads.

    After a failure nothing new starts, but calls that are under way are paid for, so they finish.
    """
    if workers == 1:  # Local models belong on the host's own thread.
        for index in range(count):
            attempt(index)
        return
    failed = Event()

    def guarded(index: int) -> None:
        try:
            if not failed.is_set():
                attempt(index)
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(guarded, range(count)))


def for_each_image(
    mllm: MLLM,
    images: Sequence[Image.Image],
    purpose: str,
    work: Callable[[Image.Image, Job], T],
    job: Job,
) -> list[T]:
    """Returns the result of `work` for each image, reusing any saved from a batch that failed.

    `purpose` must spell out everything that `work` depends on, other than the model and the image.
    """
    request = f"{mllm!r} {purpose}".encode(errors="replace")
    keys = [
        (i, hashlib.sha256(request + image.tobytes()).digest()) for i, image in enumerate(images)
    ]
    results = {key: _salvaged.pop(key) for key in keys if key in _salvaged}
    image_job = job if len(images) == 1 else replace(job, progress=lambda done, total: None)

    def attempt(index: int) -> None:
        if keys[index] not in results:
            results[keys[index]] = work(images[index], image_job)
        job.progress(len(results), len(images))

    try:
        _run_all(attempt, len(images), mllm.concurrency)
    except BaseException:
        _salvaged.update(results)
        while len(_salvaged) > _MAX_SALVAGED_RESULTS:
            _salvaged.popitem(last=False)
        raise
    return [results[key] for key in keys]
