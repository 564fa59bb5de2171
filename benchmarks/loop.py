"""The checked loop against the paper's single pass and best-of-N, judged by the exact reader."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from ..common import seeds, sheets
from ..common.files import write_picture
from ..common.job import Job
from ..common.mllm import MLLM, Sampling
from ..common.pictures import to_pil
from ..demo import reader
from ..demo.graphs import SMOLVLM
from ..evaluation.intervals import estimate, gain
from ..harness.server import import_host
from ..planners.loop.run import Checker, Run, advance, start
from ..planners.plan import Plan
from ..planners.styles import plan_by_checklist
from .measuring import progress, table
from .world import World, checklist_for, random_prompt

BUDGET, PROMPTS = 8, 600
POLICIES = ("base", "paper", "best_of_n", "checked")
ASSUMED = World()
UNDEGRADED = World(guidance=2.0, edits_work=1.0, edits_harm=0.0)
OTHER_CASES = {
    "Undegraded models": UNDEGRADED,
    "A perfect checker": replace(ASSUMED, false_yes=0.0, false_no=0.0),
    "A checker that repeats its errors": replace(ASSUMED, repeats_errors=True),
}
# For each prompt, and after each image spent on it: which objects the chosen image has.
Traces = list[list[list[bool]]]


def play(world: World, mllm: MLLM, policy: str, prompt: str, seed: int) -> Iterator[Run]:
    """The run after each image. It drives the same `start` and `advance` as the nodes."""
    job, checklist, image = Job(), checklist_for(prompt), world.generate(prompt, seed)
    run = Run(Plan("aligned", prompt=prompt), seed, can_regenerate=True)
    if policy == "paper":
        plan = plan_by_checklist(mllm, to_pil(image)[0], prompt, checklist, job)
        run = replace(run, plan=replace(plan, steps=plan.steps[: BUDGET - 1]))
    elif policy != "base":
        run = replace(run, checker=Checker(mllm, checklist, policy, BUDGET, replans=False))
    yield (run := start(run, image, job))
    while action := run.pending:
        if action.source is None:
            image = world.generate(action.prompt, action.seed)
        else:
            image = world.edit(run.picture(action.source), action.instruction, prompt, action.seed)
        yield (run := advance(run, image, job))


def _traces(world: World, mllm: MLLM, policy: str, cases: Sequence[int], objects: int) -> Traces:
    traces = []
    for seed in progress(cases, policy):
        prompt = random_prompt(seed, objects)
        runs = play(world, mllm, policy, prompt, seed)
        traces.append([reader.verdicts(run.picture(run.chosen)[0], prompt) for run in runs])
    return traces


def _scores(traces: Traces, images: int = BUDGET) -> dict[str, list[float]]:
    final = [trace[:images][-1] for trace in traces]
    return {"full_mark": [float(all(v)) for v in final], "fraction": [fmean(v) for v in final]}


def compare(
    title: str, world: World, mllm: MLLM, cases: Sequence[int], objects: int = 8
) -> dict[str, Traces]:
    traces = {policy: _traces(world, mllm, policy, cases, objects) for policy in POLICIES}
    paper, rows = _scores(traces["paper"]), []
    for policy, own in traces.items():
        row: list[Any] = [policy, fmean(map(len, own))]
        for name, values in _scores(own).items():
            row += [f"{estimate(values):.3f}", f"{gain(paper[name], values):+.3f}"]
        rows.append(row)
    header = "policy", "images", "full mark", "against paper", "fraction", "against paper"
    table(f"{title}: {len(cases)} prompts of {objects} objects, 95% intervals", header, rows)
    return traces


def _plot(traces: dict[str, Traces], file: Path) -> None:
    plots = []
    for name in ("full_mark", "fraction"):
        series = {
            policy: [(n, fmean(_scores(own, n)[name])) for n in range(1, BUDGET + 1)]
            for policy, own in traces.items()
        }
        plots.append(sheets.plot(series, f"{name.replace('_', ' ')} by the most images spent"))
    print(f"Wrote {write_picture(file, sheets.stack([plots])).resolve()}\n")


def _smolvlm() -> MLLM:
    import_host()
    import torch

    from ..planners.mllms.local import LocalMLLM

    torch.set_grad_enabled(False)
    return LocalMLLM(SMOLVLM, Sampling())


def run(seed: int, full: bool) -> dict[str, Any]:
    cases = [seeds.derive(seed, "loop", number) for number in range(PROMPTS)]
    traces = compare("Assumed rates", ASSUMED, ASSUMED, cases)
    if full:
        _plot(traces, Path("bench-loop.png"))
        for title, world in OTHER_CASES.items():
            compare(title, world, world, cases)
        compare("SmolVLM as the checker", ASSUMED, _smolvlm(), cases[:40], objects=3)
    return {
        name: {policy: round(fmean(_scores(own)[name]), 4) for policy, own in traces.items()}
        for name in ("full_mark", "fraction")
    }
