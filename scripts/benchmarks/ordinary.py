"""Auto Sampler on prompts that have no blind spot, where it must never lose to KSampler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from ...common import seeds
from ...common.job import Job
from ...demo import models, reader
from ...demo.judge import ExactJudge
from ...demo.scenes import SHAPES, SIZE, THINGS, Holder, Thing
from ...moce.rescuing import DEFAULT_MAX_TRIES
from ...moce.search import WIDE_SPAN
from ...nodes.auto_sampler import AutoSampling
from ...nodes.ksampler import KSamplerSettings
from ...planners.seeing.inspector import Inspector
from . import studio
from .measuring import chance_from, progress, table

CASES, STEPS = 300, 8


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


def trial(case: Case, judge: ExactJudge, tries: int = DEFAULT_MAX_TRIES) -> Trial:
    model, clip, vae = studio.generator()
    latent = {"samples": torch.zeros(1, models.CHANNELS, SIZE // 8, SIZE // 8)}
    settings = KSamplerSettings(model, case.seed, STEPS, 1.0, "euler", "simple", latent, 1.0, None)
    sampling = AutoSampling(settings, clip, vae, Inspector(judge), case.prompt)
    outcome, plain = sampling.draw([], WIDE_SPAN, tries, Job())
    (image,), told = outcome.report["images"], outcome.report
    cost = told["model_calls"] / told["plain_model_calls"]
    return Trial(
        case.is_met_by(plain),
        case.is_met_by(outcome.samples),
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
    }
    rows: list[Sequence[Any]] = [
        *figures.items(),
        ["cost of all", fmean(own.cost for own in trials)],
    ]
    for tries in sorted({own.tries for own in trials} - {0}):
        alike = [own for own in trials if own.tries == tries]
        rows.append(
            [f"cost with {tries} tries ({len(alike)} cases)", fmean(own.cost for own in alike)]
        )
    table(f"{title}: {len(trials)} cases at {STEPS} steps", ("measure", "result"), rows)
    return {name: round(value, 4) for name, value in figures.items()}


def _with_new_seeds(case: Case, cost: float) -> bool:
    """At Auto Sampler's cost for this case, rounded up, and picked without error."""
    others = (replace(case, seed=seeds.derive(case.seed, n)) for n in range(1, ceil(cost)))
    return any(trial(own, ExactJudge(), tries=0).plain for own in (case, *others))


def run(seed: int, full: bool) -> dict[str, float]:
    cases = [Case.drawn(seeds.derive(seed, "ordinary", number)) for number in range(CASES)]
    trials = [trial(case, ExactJudge()) for case in progress(cases, "ordinary")]
    figures = _figures("Ordinary prompts, through Auto Sampler", trials)
    if full:
        lucky = [
            _with_new_seeds(case, own.cost)
            for case, own in zip(progress(cases, "seeds"), trials, strict=True)
        ]
        print(f"New seeds at the same cost: {fmean(lucky):.3f}\n")
        erring = [trial(case, ErringJudge()) for case in progress(cases, "erring")]
        _figures("With a judge that errs a tenth of the time", erring)
    return figures
