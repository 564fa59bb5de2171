"""Asks a judge about each image of a batch, on as many threads as it takes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import TypeVar

from PIL import Image

from .job import Job
from .mllm import MLLM

T = TypeVar("T")


def for_each_image(
    mllm: MLLM, images: Sequence[Image.Image], work: Callable[[Image.Image, Job], T], job: Job
) -> list[T]:
    """Returns the result of `work` for each image.

    After a failure nothing new starts. Calls that are under way are paid for, so they finish, and
    the judge's memory has them for the next run.
    """
    results, failed = dict[int, T](), Event()
    image_job = job if len(images) == 1 else replace(job, progress=lambda done, total: None)

    def attempt(index: int) -> None:
        try:
            if not failed.is_set():
                results[index] = work(images[index], image_job)
                job.progress(len(results), len(images))
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(mllm.concurrency) as pool:
        # Local models belong on the host's own thread.
        list((pool.map if mllm.concurrency > 1 else map)(attempt, range(len(images))))
    return [results[index] for index in range(len(images))]
