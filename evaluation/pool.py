"""Runs tasks on several ComfyUIs at once, with a Ray actor for each. Ray hands out the tasks."""

import os
import site
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from ..common.extras import require
from .worker import Outcome, Task, Worker

# Ray sends no usage reports, and listens on loopback only, as it does on Windows and macOS anyway.
_PRIVACY_ENV = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE_BYTES = 2**29


@contextmanager
def _local_ray() -> Iterator[Any]:
    """Yields the `ray` module, started on this machine alone.

    The actors only wait for their servers, wherever those are, so they can all run here.
    """
    with TemporaryDirectory() as home:
        # Without this file in its home, Ray probes cloud metadata services, reports or no reports.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        home_env = {"HOME": home, "USERPROFILE": home, "PYTHONUSERBASE": site.getuserbase()}
        with patch.dict(os.environ, _PRIVACY_ENV | home_env):
            ray = require("ray", "A sweep over several servers")
            ray.init(
                "local",
                num_cpus=1,
                num_gpus=0,
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level="ERROR",
            )
            try:
                yield ray
            finally:
                ray.shutdown()


def perform_on_ray(workers: Sequence[Worker], tasks: Sequence[Task]) -> Iterator[Outcome | None]:
    """Yields each task's outcome as it finishes, or None if its worker's server had gone."""
    with _local_ray() as ray:
        actor_class = ray.remote(num_cpus=0, max_restarts=2, max_task_retries=2)(Worker)
        pool = ray.util.ActorPool(
            [
                actor_class.remote(worker.server, worker.workflow, worker.run_id)
                for worker in workers
            ]
        )
        yield from pool.map_unordered(lambda actor, task: actor.perform.remote(task), tasks)
