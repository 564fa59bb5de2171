"""MoCE from end to end: a latent drawn in stages, at a fixed switch or a searched one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ..common import sheets
from ..common.job import Job, usage
from ..common.pictures import to_pil
from . import report
from .concepts import Concepts
from .explore import Track, explore
from .sampling import StagedSampler
from .scoring import Scorer, measure, strengths
from .space import Probe, Space, Switch
from .verdicts import Verdict, in_words, label, verdicts


@dataclass(frozen=True)
class Outcome:
    samples: Tensor
    sheet: Image.Image
    # One for each search.
    switches: Sequence[Switch]
    report: dict[str, Any]
    sentence: str


@dataclass(frozen=True)
class Judge:
    vae: Any
    scorer: Scorer
    concepts: Concepts
    job: Job = Job()

    def decode(self, latents: Tensor) -> Tensor:
        return decode(self.vae, latents)

    def measure(self, pictures: Tensor) -> Tensor:
        return measure(self.scorer, pictures, self.concepts, self.job)


def decode(vae: Any, samples: Any) -> Tensor:
    """One picture for each latent: of a video, its middle frame."""
    pictures: Tensor = vae.decode(samples)
    return pictures[:, pictures.shape[1] // 2] if pictures.ndim == 5 else pictures


def _cost(sampler: StagedSampler) -> dict[str, int]:
    return {"model_calls": sampler.guider.calls, "plain_model_calls": sampler.calls_per_picture}


def _unsearched(
    sampler: StagedSampler,
    samples: Tensor,
    each: Sequence[Verdict],
    reason: str,
    concepts: Concepts | None = None,
) -> Outcome:
    names, warning = (concepts.names, concepts.warning) if concepts else ([], "")
    search = {"chosen": each[0].switch, "stopped_because": reason, "probes": []}
    told = {
        "concepts": names,
        "searches": [search],
        "images": list(map(report.as_json, each)),
        **_cost(sampler),
    }
    sheet = report.results_sheet(each, names, warning)
    return Outcome(
        samples, sheet, [each[0].switch], told | {"warning": warning}, in_words(each, warning)
    )


def draw_fixed(easel: StagedSampler, switch: Switch, reason: str, vae: Any = None) -> Outcome:
    sampler = easel  # The argument keeps the name that it was released with.
    samples = sampler.draw([switch])
    drawn = f"Switched at {label(switch)}" if any(switch) else "Drawn plainly"
    verdict = Verdict("unjudged", f"{drawn}, since {reason}.", switch)
    each = [verdict]
    if vae is not None and not samples.is_nested:
        each = [
            replace(verdict, thumbnail=small) for small in to_pil(decode(vae, samples), sheets.TILE)
        ]
    return _unsearched(sampler, samples, each, reason)


def draw_plainly(sampler: StagedSampler, judge: Judge, reason: str) -> Outcome:
    """Where no switch is possible, the judge can still say whether one was needed."""
    samples, each = sampler.draw([sampler.plain]), []
    pictures = judge.decode(samples)
    for small, measured in zip(
        to_pil(pictures, sheets.TILE), judge.measure(pictures).split(1), strict=True
    ):
        scores = strengths(measured)
        verdict = Verdict(
            "needed no help",
            "Needed no help: this is the plain picture.",
            sampler.plain,
            scores,
            small,
        )
        if min(scores) <= (judge.scorer.threshold or 0):
            weakest = judge.concepts.names[scores.index(min(scores))]
            sentence = f"It gets {weakest} wrong, and {reason}: try another seed, or Fix Image."
            verdict = replace(verdict, kind="failed", sentence=sentence)
        each.append(verdict)
    return _unsearched(sampler, samples, each, reason, judge.concepts)


def _space(sampler: StagedSampler, search: str, span: tuple[float, float], scorer: Scorer) -> Space:
    earliest, latest = (
        min(max(round(share * sampler.steps), 1), sampler.steps - 1) for share in span
    )
    return Space(
        sampler.steps,
        earliest,
        latest,
        scorer.threshold,
        scorer.tolerance,
        switches=len(sampler.plain),
        scores_are_probabilities=scorer.gives_probabilities,
        ranks_as_paper=search == "binary",
    )


def draw_searching(
    easel: StagedSampler,
    search: str,
    span: tuple[float, float],
    per_image: bool,
    judge: Judge,
    job: Job,
) -> Outcome:
    """`span` is the range of the first switch, in shares of the steps."""
    sampler = easel  # The argument keeps the name that it was released with.
    space = _space(sampler, search, span, judge.scorer)
    names, warning = judge.concepts.names, judge.concepts.warning
    batch = len(sampler.start)
    size = 1 if per_image else batch
    tracks = [Track(slice(start, start + size)) for start in range(0, batch, size)]

    def tell(probe: Probe) -> None:
        job.say(f"Tried {label(probe.switch)}\n{report.describe(probe.scores, names)}")

    sampler.begin_search(keeps_last_stage=search == "fast" and space.is_short)
    explore(search, space, tracks, sampler.draw, replace(judge, job=job), tell)
    each = [verdict for track in tracks for verdict in verdicts(space, track, names)]
    told = {
        "concepts": names,
        "threshold": space.threshold,
        "warning": warning,
        "images": list(map(report.as_json, each)),
        "searches": [report.summary(track, space) for track in tracks],
        **_cost(sampler),
        "mllm": usage(job.calls),
    }
    winners = [track.winner(space) for track in tracks]
    samples = torch.cat(
        [track.finished[own].latents for track, own in zip(tracks, winners, strict=True)]
    )
    sheet = report.probe_sheet(tracks, space, each, names, warning)
    return Outcome(samples, sheet, [own.switch for own in winners], told, in_words(each, warning))
