"""Plays orders again: under the seed and prompt that they were given with, and only the new one."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...common.cache import LRUCache
from ...common.job import Job
from . import reasons, rechecking
from .history import History
from .orders import Order, Overrides
from .run import Run
from .task import Task


def in_context(run: Run, job: Job) -> Run:
    """Returns the run under its next order's seed and prompt, or with none left under the node's."""
    overrides, task = run.overrides, run.task
    if run.pending or not overrides.context:
        return run
    seed, prompt = overrides.context
    if overrides.orders:
        order = overrides.orders[0]
        seed = seed if order.seed is None else order.seed
        prompt = prompt if order.prompt is None else order.prompt
    run = replace(run, task=replace(task, seed=seed))
    if prompt == task.prompt or not task.checklist_for:
        return run
    checklist = task.checklist_for(prompt)
    is_new = checklist.checks != task.checklist.checks
    run = rechecking.with_checklist(run, checklist, job)
    # What the new prompt asks for is still to be mended.
    if is_new and overrides.halt_reason == reasons.AS_ASKED:
        return run.override(halt_reason="")
    return run


class _Checkpoint(NamedTuple):
    """A run that has halted after its last order, without its models, which must be free to go."""

    history: History
    overrides: Overrides
    notes: tuple[str, ...]
    task: Task


_checkpoints: LRUCache[_Checkpoint] = LRUCache(32)


def remember(key: Hashable, orders: Sequence[Order], run: Run) -> None:
    """Keeps a finished run, so that one more order need not play all these again."""
    if run.overrides.halt_reason and run.task.checker and not (run.error or run.overrides.orders):
        checker = replace(run.task.checker, mllm=None)  # type: ignore[arg-type]
        task = replace(run.task, checker=checker, locator=None, checklist_for=None)
        _checkpoints.put(
            (key, tuple(orders)), _Checkpoint(run.history, run.overrides, run.notes, task)
        )


def resumed(key: Hashable, fresh: Run) -> Run:
    """Returns the run as it stood before its last order, if that is known, or else as it is.

    `key` holds all that the run depends on, but for its orders.
    """
    *earlier, last = fresh.overrides.orders or (None,)
    if not (last and fresh.task.checker and (saved := _checkpoints.get((key, tuple(earlier))))):
        return fresh
    if last.seed not in (None, fresh.task.seed) or last.prompt not in (None, fresh.task.prompt):
        return fresh
    if last.after not in (None, len(saved.history.attempts)):
        return fresh
    assert saved.task.checker
    checker = replace(saved.task.checker, mllm=fresh.task.checker.mllm)
    task = replace(
        saved.task,
        checker=checker,
        locator=fresh.task.locator,
        checklist_for=fresh.task.checklist_for,
    )
    overrides = replace(saved.overrides, orders=(last,))
    return replace(fresh, task=task, history=saved.history, overrides=overrides, notes=saved.notes)
