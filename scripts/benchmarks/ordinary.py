"""Auto Sampler on ordinary prompts and on a mix with blind spots, against seeds and staging alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from math import inf
from random import Random
from statistics import fmean
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...common import seeds
from ...common.job import Job
from ...demo import models, reader
from ...demo.judge import ExactJudge
from ...demo.scenes import SHAPES, SIZE, THINGS, Holder, Thing
from ...moce import rescuing
from ...moce.rescuing import DEFAULT_BUDGET, DEFAULT_MAX_TRIES
from ...moce.search import WIDE_SPAN
from ...nodes.auto_sampler import AutoSampling
from ...nodes.ksampler import KSamplerSettings
from ...planners.seeing.inspector import Inspector
from . import studio
from .measuring import chance_from, progress, table

CASES, STEPS = 300, 8
_MIXED = 90


@dataclass(frozen=True)
class Case:
    # Each with its count, or None where any number will do.
    wanted: tuple[tuple[Thing, int | None], ...]
    forbidden: str
    seed: int

    @classmethod
    def drawn(cls, seed: int) -> "Case":
        """Things are drawn freely, so they often share a noun or a colour."""
        chance = Random(seed)
        first, *others = chance.sample(THINGS, chance.choice([1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 4, 5]))
        count = 2 if chance.random() < 0.12 else None
        spare = sorted(set(SHAPES) - {thing.shape for thing in (first, *others)})
        forbidden = chance.choice(spare) if spare and chance.random() < 0.25 else ""
        return cls(((first, count), *((thing, None) for thing in others)), forbidden, seed)

    @property
    def prompt(self) -> str:
        parts = [
            f"two {own.colour} {own.shape}s" if count else f"a {own.colour} {own.shape}"
            for own, count in self.wanted
        ]
        *most, last = parts + ([f"no {self.forbidden}"] if self.forbidden else [])
        return f"{', '.join(most)} and {last}" if most else last

    def is_met_by(self, samples: Tensor) -> bool:
        (picture,) = studio.generator()[2].decode(samples)
        things = [] if isinstance(scene := reader.read(picture), Holder) else list(scene.values())
        are_there = (
            things.count(own) == count if count else own in things for own, count in self.wanted
        )
        return all(are_there) and all(own.shape != self.forbidden for own in things)


class BlindCase(studio.Case):
    @property
    def prompt(self) -> str:
        return str(self.wanted)


class ErringJudge(ExactJudge):
    """Gets one answer in ten wrong."""

    grade = "small"

    def answer(
        self, image: Image.Image, questions: Sequence[Any], job: Any
    ) -> list[dict[str, float]]:
        def perhaps_wrong(question: Any, right: dict[str, float]) -> dict[str, float]:
            chance, said = (
                chance_from(image.tobytes(), question.text),
                max(right, key=right.__getitem__),
            )
            if chance.random() >= 0.1:
                return right
            if said.isdigit():
                return {str(abs(int(said) + chance.choice([-1, 1]))): 1.0}
            return {"no" if said == "yes" else "yes": 1.0}

        return list(map(perhaps_wrong, questions, super().answer(image, questions, job)))


class Trial(NamedTuple):
    plain: bool
    fast: bool
    verdict: str
    cost: float
    tries: int


def trial(
    case: "Case | BlindCase",
    judge: ExactJudge,
    tries: int = DEFAULT_MAX_TRIES,
    budget: int = DEFAULT_BUDGET,
) -> Trial:
    model, clip, vae = studio.generator()
    latent = {"samples": torch.zeros(1, models.CHANNELS, SIZE // 8, SIZE // 8)}
    settings = KSamplerSettings(model, case.seed, STEPS, 1.0, "euler", "simple", latent, 1.0, None)
    sampling = AutoSampling(settings, clip, vae, Inspector(judge), case.prompt)
    outcome, plain = sampling.draw([], WIDE_SPAN, tries, Job(), budget)
    (image,), told = outcome.report["images"], outcome.report
    cost = told["model_calls"] / told["plain_model_calls"]
    return Trial(
        bool(case.is_met_by(plain)),
        bool(case.is_met_by(outcome.samples)),
        image["verdict"],
        cost,
        len(image["tried"]),
    )


def _figures(title: str, trials: Sequence[Trial]) -> dict[str, float]:
    were_right = [own for own in trials if own.plain]
    figures = {
        "plain": fmean(own.plain for own in trials),
        "fast": fmean(own.fast for own in trials),
        "harm": fmean(not own.fast for own in were_right),
        "false_rescues": fmean(
            own.verdict == "rescued" and (own.plain or not own.fast) for own in trials
        ),
        "cost": fmean(own.cost for own in were_right),
        "mean_cost": fmean(own.cost for own in trials),
    }
    rows: list[Sequence[Any]] = [*figures.items()]
    for tries in sorted({own.tries for own in trials} - {0}):
        alike = [own for own in trials if own.tries == tries]
        rows.append(
            [f"cost with {tries} tries ({len(alike)} cases)", fmean(own.cost for own in alike)]
        )
    table(f"{title}: {len(trials)} cases at {STEPS} steps", ("measure", "result"), rows)
    return {name: round(value, 4) for name, value in figures.items()}


def _seeds_alone(cases: Sequence[Case | BlindCase], mean_cost: float, most: int = 16) -> float:
    """Returns the rate of pressing Run until it is right, with the limit that costs that much."""

    def runs_needed(case: Case | BlindCase) -> float:
        numbers = [case.seed, *(seeds.derive(case.seed, "again", n) for n in range(1, most))]
        is_right = (trial(replace(case, seed=n), ExactJudge(), budget=1).plain for n in numbers)
        return next((count for count, right in enumerate(is_right, 1) if right), inf)

    needed, limits = list(map(runs_needed, progress(cases, "seeds alone"))), range(1, most + 1)
    costs = [fmean(min(runs, limit) for runs in needed) for limit in limits]
    return float(
        np.interp(mean_cost, costs, [fmean(runs <= limit for runs in needed) for limit in limits])
    )


def _staging_alone(case: Case | BlindCase) -> Trial:
    """With no other seed, and as if each thing that is lost were a blind spot."""

    def give_up(rescue: object, number: int, images: Sequence[Any]) -> None:
        for image in images:
            image.spent = inf

    with (
        patch.object(
            rescuing._ImageState,
            "has_blind_spot",
            property(lambda image: bool(image.always_missing)),
        ),
        patch.object(rescuing.Rescue, "_draw_again", give_up),
    ):
        return trial(case, ExactJudge())


def _mix(ordinary: Sequence[Case], done: Sequence[Trial], seed: int) -> dict[str, float]:
    """Returns the rates on as many blind spots as ordinary prompts, each with the same budget."""
    numbers = (seeds.derive(seed, "blind", number) for number in range(len(ordinary)))
    blind = list(map(BlindCase, cycle(studio.BLIND), numbers))
    rescues = [trial(case, ExactJudge()) for case in progress(blind, "blind spots")]
    cases: list[Case | BlindCase] = [*ordinary, *blind]
    ways = {
        "fast": [*done, *rescues],
        "seeds": [trial(case, ExactJudge(), tries=0) for case in progress(cases, "seeds")],
        "staging": list(map(_staging_alone, progress(cases, "staging"))),
    }
    rates = {name: round(fmean(one.fast for one in trials), 4) for name, trials in ways.items()}
    rows = [[name, rates[name], fmean(one.cost for one in trials)] for name, trials in ways.items()]
    for spot in studio.BLIND:
        alike = [one for case, one in zip(blind, rescues, strict=True) if case.wanted == spot]
        rows.append(
            [f"fast, on {spot}", fmean(one.fast for one in alike), fmean(one.cost for one in alike)]
        )
    table(f"An even mix: {len(cases)} cases", ("method", "right", "mean cost"), rows)
    return rates


def run(seed: int, full: bool) -> dict[str, Any]:
    cases = [Case.drawn(seeds.derive(seed, "ordinary", number)) for number in range(CASES)]
    trials = [trial(case, ExactJudge()) for case in progress(cases, "ordinary")]
    figures: dict[str, Any] = _figures("Ordinary prompts, through Auto Sampler", trials)
    figures["seeds_alone"] = round(_seeds_alone(cases, figures["mean_cost"]), 4)
    print(f"New seeds alone, at the same mean cost: {figures['seeds_alone']:.3f}\n")
    figures["mix"] = _mix(cases[:_MIXED], trials[:_MIXED], seed)
    if full:
        erring = [trial(case, ErringJudge()) for case in progress(cases, "erring")]
        _figures("With a judge that errs a tenth of the time", erring)
    return figures
