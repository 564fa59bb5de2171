"""MoCE's searches on the miniature model's blind spots, through the host's sampler."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch

from ...common import seeds
from ...evaluation.intervals import estimate, paired_gain
from ..harness.server import import_host
from .measuring import progress, table

import_host()

from . import ordinary, peaks, short, studio  # noqa: E402 (they need the host)
from .studio import STEPS, Case, Result, SoftReader  # noqa: E402

CASES, OTHER_CASES, REAL_SCORER_CASES = 300, 90, 30
# The authors fill their warehouse to half the steps before they probe.
AUTHORS_WAREHOUSE = STEPS // 2
Results = dict[str, list[Result]]


def _mean(results: Sequence[Result], name: str) -> float:
    return round(fmean(getattr(result, name) for result in results), 4)


def _table(title: str, results: Results) -> None:
    plain, rows = [result.success for result in results["plain"]], []
    for name, own in results.items():
        wins = [result.success for result in own]
        means = (_mean(own, measure) for measure in ("cost", "probes", "seconds"))
        rows.append([name, f"{estimate(wins):.3f}", f"{paired_gain(plain, wins):+.3f}", *means])
    header = "method", "success", "against plain", "cost", "probes", "seconds"
    table(f"{title}: {len(plain)} cases at {STEPS} steps, 95% intervals", header, rows)


def compare(cases: Sequence[Case], scorer: Any) -> Results:
    return {
        search: [studio.search(case, scorer, search) for case in progress(cases, search)]
        for search in ("plain", "binary", "fast")
    }


def _best_fixed(cases: Sequence[Case], every_step: bool) -> list[Result]:
    fixed, rates = [], []
    for step in progress(range(STEPS), "fixed"):
        fixed.append(studio.at_fixed_step(cases, step))
        rates.append(_mean(fixed[-1], "success"))
        if rates[-1] == 1 and not every_step:  # No later step can beat it.
            break
    table("Success at a fixed switch step", ["step", "success"], list(enumerate(rates)))
    return fixed[rates.index(max(rates))]


def _authors_cost(binary: Sequence[Result]) -> float:
    tails = (sum(STEPS - switch[0] for switch in result.tried) for result in binary)
    return round(fmean((AUTHORS_WAREHOUSE + tail) / STEPS for tail in tails), 4)


def _sketch_lengths(cases: Sequence[Case], scorer: Any) -> None:
    rows = []
    for length in progress((1, 2, 3, 5, 8), "sketches"):
        results = [studio.search(case, scorer, "fast", length) for case in cases]
        agreement = fmean(studio.sketch_agrees(case, length) for case in cases)
        rows.append([length, agreement, _mean(results, "success"), _mean(results, "cost")])
    header = "steps in a sketch", "read as its finished picture", "success", "cost"
    table(f"How cheap a probe can be: {len(cases)} cases", header, rows)


def _other_cases(numbers: Sequence[int]) -> None:
    blind, soft = studio.cases(studio.BLIND, numbers), SoftReader()
    others = {
        "Ordinary prompts": (studio.cases(studio.ORDINARY, numbers), soft),
        "Three concepts": (studio.cases(studio.THREEFOLD, numbers), soft),
        "A scorer with no threshold": (blind, SoftReader(threshold=None)),
        **{name: (blind[:REAL_SCORER_CASES], s) for name, s in studio.real_scorers().items()},
    }
    for title, (cases, scorer) in others.items():
        _table(title, results := compare(cases, scorer))
        print(f"The authors' procedure would cost {_authors_cost(results['binary']):.2f}.\n")
    _sketch_lengths(blind, soft)
    peaks.report()


@torch.inference_mode()
def run(seed: int, full: bool) -> dict[str, Any]:
    numbers = [seeds.derive(seed, "moce", number) for number in range(CASES)]
    cases, scorer = studio.cases(studio.BLIND, numbers), SoftReader()
    results = compare(cases, scorer)
    spent = zip(progress(cases, "best_of_n"), results["binary"], strict=True)
    results["best_of_n"] = [studio.best_of_n(case, scorer, r.cost) for case, r in spent]
    results["best_fixed"] = _best_fixed(cases, every_step=full)
    _table(f"Blind spots, scored with noise of {SoftReader.noise}", results)
    wins = {name: [result.success for result in results[name]] for name in ("binary", "fast")}
    print(f"fast against binary: {paired_gain(wins['binary'], wins['fast']):+.3f}\n")
    if full:
        _other_cases(numbers[:OTHER_CASES])
    order = "plain", "best_of_n", "binary", "fast", "best_fixed"
    return {
        "success": {name: _mean(results[name], "success") for name in order},
        "cost": {
            "authors": _authors_cost(results["binary"]),
            **{name: _mean(results[name], "cost") for name in ("binary", "fast")},
        },
        **short.run(seed, full),
        "ordinary": ordinary.run(seed, full),
    }
