"""One MoCE case on the miniature generator, drawn each way and judged by the exact reader."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle, product
from random import Random
from time import perf_counter
from typing import Any

import torch
from comfy import sample, samplers
from torch import Tensor

from ...common import seeds
from ...common.job import Job
from ...common.mllm import Sampling
from ...demo import models, reader
from ...demo.graphs import SIGLIP, SMOLVLM
from ...demo.judge import ExactJudge
from ...demo.lessons import BLIND_SPOTS, MOONLIT
from ...demo.scenes import COLOURS, SHAPES, SIZE, Holder
from ...moce import embedding, sampling, staging
from ...moce.concepts import Concept, Concepts
from ...moce.guider import StagedGuider
from ...moce.scoring import AskingScorer, concept_strengths
from ...moce.search import USUAL_SPAN
from ...moce.space import Switch
from ...planners.mllms.local import LocalMLLM
from .measuring import chance_from

STEPS = 40
BLIND = [Holder(*pair) for pair in BLIND_SPOTS]
ORDINARY = [Holder(*pair) for pair in product(SHAPES, COLOURS) if pair not in BLIND_SPOTS]
THREEFOLD = [Holder(shape, dot, moon=True) for shape, dot in BLIND_SPOTS if dot in MOONLIT]
generator = cache(lambda: models.load("generator"))


@dataclass(frozen=True)
class SoftReader:
    """The exact reader's soft score, plus Gaussian noise."""

    # Halfway between absent and present: set by the scale, and fitted to no seed.
    threshold: float | None = 0.5
    noise: float = 0.1
    tolerance = 0.01
    gives_probabilities = False

    def match(self, images: Tensor, texts: Sequence[str], job: Job) -> Tensor:
        contents = [image.numpy().tobytes() for image in images]
        errors = [[chance_from(c, text).gauss(0, self.noise) for text in texts] for c in contents]
        return ExactJudge().match(images, texts, job) + torch.tensor(errors)


def real_scorers() -> dict[str, Any]:
    return {
        "SigLIP as the scorer": embedding.EmbeddingScorer(SIGLIP, *embedding.calibration(SIGLIP)),
        "SmolVLM as the scorer": AskingScorer(LocalMLLM(SMOLVLM, Sampling())),
    }


@dataclass(frozen=True)
class Case:
    wanted: Holder
    seed: int

    @property
    def generator(self) -> tuple[Any, Any, Any]:
        return generator()

    @property
    def concepts(self) -> Concepts:
        names = [f"a {self.wanted.shape}", f"a {self.wanted.dot} dot", "a moon"]
        return Concepts(
            str(self.wanted), tuple(map(Concept, names if self.wanted.moon else names[:2]))
        )

    def sampler(
        self, sketch_steps: int = 0, steps: int = STEPS, batch: int = 1
    ) -> sampling.StagedSampler:
        (model, clip, _), concepts = self.generator, self.concepts
        early = [concepts.first_prompt, concepts.middle_prompt][: len(concepts.ordered) - 1]
        *stages, whole, empty = map(
            clip.encode_from_tokens_scheduled, [*early, concepts.prompt, ""]
        )
        guider = StagedGuider(model, stages, whole, empty, cfg=1.0)
        latent = {"samples": torch.zeros(batch, models.CHANNELS, SIZE // 8, SIZE // 8)}
        sigmas = sampling.schedule(model, steps, "euler", "simple", 1.0)
        return sampling.StagedSampler(guider, latent, self.seed, "euler", sigmas, sketch_steps)

    @property
    def vae(self) -> Any:
        _, _, vae = self.generator
        return vae

    def judge(self, scorer: Any) -> staging.ProbeJudge:
        return staging.ProbeJudge(self.vae, scorer, self.concepts)

    def is_met_by(self, samples: Tensor) -> float:
        (picture,) = self.vae.decode(samples)
        return float(all(reader.verdicts(picture, str(self.wanted))))


def cases(prompts: Sequence[Holder], numbers: Sequence[int]) -> list[Case]:
    return list(map(Case, cycle(prompts), numbers))


@dataclass(frozen=True)
class Result:
    success: float
    cost: float = 1.0
    seconds: float = 0.0
    tried: Sequence[Switch] = ()

    @property
    def probes(self) -> int:
        return len(self.tried)


def search(case: Case, scorer: Any, name: str, sketch_steps: int = 0) -> Result:
    started, sampler = perf_counter(), case.sampler(sketch_steps)
    if name == "plain":
        outcome = staging.draw_fixed(sampler, sampler.guider.switches[0], name)
    else:
        outcome = staging.draw_searching(sampler, name, USUAL_SPAN, False, case.judge(scorer))
    told, seconds = outcome.report, perf_counter() - started
    tried = [probe["switch"] for probe in told["searches"][0]["probes"]]
    cost = told["model_calls"] / told["plain_model_calls"]
    return Result(case.is_met_by(outcome.samples), cost, seconds, tried)


def best_of_n(case: Case, scorer: Any, budget: float) -> Result:
    """Rounds the budget up, in the baseline's favour."""
    started, judge = perf_counter(), case.judge(scorer)
    numbers = [case.seed, *(seeds.derive(case.seed, n) for n in range(1, math.ceil(budget)))]
    drawn = [Case(case.wanted, number).sampler().draw([(0,)]) for number in numbers]

    def merit(samples: Tensor) -> float:
        return min(concept_strengths(judge.assess(judge.decode(samples)).scores))

    return Result(case.is_met_by(max(drawn, key=merit)), len(drawn), perf_counter() - started)


def at_fixed_step(cases: Sequence[Case], step: int) -> list[Result]:
    """In one batch for each prompt, where every case keeps the noise of its own seed."""
    started, wins = perf_counter(), dict[Case, float]()
    for wanted in {case.wanted for case in cases}:
        alike = [case for case in cases if case.wanted == wanted]
        sampler = alike[0].sampler()
        sampler.guider.switches = [(step,)]
        noise = torch.cat([sample.prepare_noise(sampler.start_latent, case.seed) for case in alike])
        euler = samplers.sampler_object("euler")
        drawn = sampler.guider.sample(noise, 0 * noise, euler, sampler.sigmas, disable_pbar=True)
        wins |= {case: case.is_met_by(s) for case, s in zip(alike, drawn.split(1), strict=True)}
    return [Result(wins[case], seconds=(perf_counter() - started) / len(cases)) for case in cases]


def sketch_agrees(case: Case, sketch_steps: int) -> bool:
    """At a random step of the usual span, whether a sketch and its finished picture read alike."""
    sampler, step = case.sampler(sketch_steps), Random(case.seed).randrange(STEPS // 2)
    return case.is_met_by(sampler.draw([(step,)], True)) == case.is_met_by(sampler.draw([(step,)]))
