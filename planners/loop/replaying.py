"""Plays orders again under the seed and prompt that they were given with, so that they still fit."""

from dataclasses import replace

from ...common.job import Job
from . import reasons, rechecking
from .run import Run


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
    return (
        run.override(halt_reason="")
        if is_new and overrides.halt_reason == reasons.AS_ASKED
        else run
    )
