"""Several ComfyUIs at once, with a Ray actor for each. Ray hands out the tasks."""

import os
from collections.abc import Iterator, Sequence

from ..common.extras import require
from .worker import Outcome, Task, Worker

_OBJECT_STORE_BYTES = 2**29


def on_ray(workers: Sequence[Worker], tasks: Sequence[Task]) -> Iterator[Outcome | None]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", "A sweep over several servers")
    if not ray.is_initialized():
        # The actors only wait for their servers, wherever those are, so they all run here.
        ray.init(
            "local",
            num_cpus=1,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level="ERROR",
        )
    remote = ray.remote(num_cpus=0, max_restarts=2, max_task_retries=2)(Worker)
    pool = ray.util.ActorPool([remote.remote(w.server, w.workflow, w.run_id) for w in workers])
    yield from pool.map_unordered(lambda actor, task: actor.perform.remote(task), tasks)
