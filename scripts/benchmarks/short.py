"""The fast search on schedules of few steps, against finishing every switch and against luck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from statistics import fmean
from typing import Any

from torch import Tensor

from ...common import seeds
from ...evaluation.intervals import estimate, paired_gain
from ...moce import staging
from ...moce.scoring import concept_strengths
from ...moce.search import WIDE_SPAN
from ...moce.space import Probe, Space
from . import studio
from .measuring import progress, table
from .narrow import SPOTS, NarrowCase
from .studio import Case, Result, SoftReader

STEPS, CASES, OTHER_CASES = 8, 300, 90
_SCORER = SoftReader()
# No score reaches it, though the scores still differ.
_NEVER_PASSES = SoftReader(threshold=2.0)


@dataclass(frozen=True)
class Trial:
    fast: Result
    # Whether the picture is right, for each switch step from 0, which is plain sampling.
    by_step: list[float]
    every_step: float

    @property
    def plain(self) -> float:
        return self.by_step[0]


def fast(case: Case, steps: int, scorer: Any = _SCORER, sketch_steps: int = 0) -> Result:
    outcome = staging.draw_searching(
        case.sampler(sketch_steps, steps), "fast", WIDE_SPAN, False, case.judge(scorer)
    )
    return Result(
        case.is_met_by(outcome.samples),
        outcome.report["model_calls"] / outcome.report["plain_model_calls"],
    )


def _pick(case: Case, drawn: Sequence[Tensor]) -> float:
    """The first is the plain picture. It picks as the search does, by the same scorer."""
    judge, space = case.judge(_SCORER), Space(0, 0, 0, _SCORER.threshold, _SCORER.tolerance)
    probes = [
        Probe((place,), False, concept_strengths(judge.assess(judge.decode(own)).scores))
        for place, own in enumerate(drawn)
    ]
    (place,) = space.result(probes).switch
    return case.is_met_by(drawn[place])


def _trial(case: Case, steps: int) -> Trial:
    sampler = case.sampler(steps=steps)
    sampler.begin_search(keeps_last_stage=False)
    drawn = [sampler.draw([(step,) * len(sampler.plain_switch)]) for step in range(steps)]
    return Trial(fast(case, steps), list(map(case.is_met_by, drawn)), _pick(case, drawn))


def _best_of_n(case: Case, budget: float) -> float:
    """Rounds the budget up, in the baseline's favour."""
    numbers = [case.seed, *(seeds.derive(case.seed, n) for n in range(1, math.ceil(budget)))]
    return _pick(
        case, [replace(case, seed=number).sampler(steps=STEPS).draw([(0,)]) for number in numbers]
    )


def _mixed(numbers: Sequence[int]) -> list[Case]:
    half = len(numbers) // 2
    return studio.cases(studio.BLIND, numbers[:half]) + studio.cases(
        studio.ORDINARY, numbers[half:]
    )


def short(title: str, cases: Sequence[Case], steps: int) -> dict[str, float]:
    trials = [_trial(case, steps) for case in progress(cases, title)]
    hopeless = [
        fast(case, steps, _NEVER_PASSES).cost for case in progress(cases[::3], "never passes")
    ]
    wins, every = [trial.fast.success for trial in trials], [trial.every_step for trial in trials]
    were_right = [trial.fast for trial in trials if trial.plain]
    figures = {
        "cost": fmean(trial.fast.cost for trial in trials),
        "worst_cost": max(hopeless),
        "success": fmean(wins),
        "every_step": fmean(every),
    }
    rows: list[Sequence[Any]] = [
        *figures.items(),
        ["fast against every_step", f"{paired_gain(every, wins):+.3f}"],
    ]
    rows.append(["plain", fmean(trial.plain for trial in trials)])
    if were_right:
        rows.append(
            ["harm to right pictures", f"{estimate([1 - own.success for own in were_right]):.3f}"]
        )
        rows.append(["cost for right pictures", fmean(own.cost for own in were_right)])
    table(f"{title}: {len(cases)} cases at {steps} steps", ("measure", "result"), rows)
    return {name: round(value, 4) for name, value in figures.items()}


def _windows(cases: Sequence[Case], trials: Sequence[Trial]) -> None:
    """Success against switch step, as a bar for each step."""
    rows = []
    for wanted in SPOTS:
        own = [
            trial.by_step
            for case, trial in zip(cases, trials, strict=True)
            if case.wanted == wanted
        ]
        rows.append(
            [wanted, *("#" * round(5 * fmean(step)) or "." for step in zip(*own, strict=True))]
        )
    table(
        "Each narrow blind spot's success, with a # for each fifth",
        ["prompt", *map(str, range(STEPS))],
        rows,
    )


def narrow(cases: Sequence[Case]) -> dict[str, float]:
    trials = [_trial(case, STEPS) for case in progress(cases, "narrow")]
    _windows(cases, trials)
    fixed = [list(step) for step in zip(*(trial.by_step for trial in trials), strict=True)]
    cost = fmean(trial.fast.cost for trial in trials)
    wins = {
        "plain": [trial.plain for trial in trials],
        "best_of_n": [_best_of_n(case, cost) for case in progress(cases, "best_of_n")],
        "best_fixed": max(fixed, key=sum),
        "fast": [trial.fast.success for trial in trials],
    }
    every = {"every_step": [trial.every_step for trial in trials]}
    rows = [
        [name, f"{estimate(own):.3f}", f"{paired_gain(wins['fast'], own):+.3f}"]
        for name, own in (wins | every).items()
    ]
    title = f"Narrow windows: {len(cases)} cases at {STEPS} steps, where fast costs {cost:.2f}"
    table(title, ("method", "success", "against fast"), rows)
    return {name: round(fmean(own), 4) for name, own in wins.items()}


def _sketch_lengths(cases: Sequence[Case]) -> None:
    rows = []
    for length in (1, 2, 3):
        results = [fast(case, STEPS, sketch_steps=length) for case in progress(cases, "sketches")]
        rows.append(
            [length, fmean(own.success for own in results), fmean(own.cost for own in results)]
        )
    table(
        f"How cheap a probe can be, on {len(cases)} narrow cases",
        ("calls", "success", "cost"),
        rows,
    )


def run(seed: int, full: bool) -> dict[str, Any]:
    numbers = [seeds.derive(seed, "short", number) for number in range(CASES)]
    narrow_cases = list(map(NarrowCase, cycle(SPOTS), numbers))
    figures = {
        "short": short("Two concepts", _mixed(numbers), STEPS),
        "narrow": narrow(narrow_cases),
    }
    if full:
        few = numbers[:OTHER_CASES]
        short("Two concepts", _mixed(few), steps=4)
        short("Three concepts", studio.cases(studio.THREEFOLD, few), STEPS)
        _sketch_lengths(narrow_cases)
    return figures
