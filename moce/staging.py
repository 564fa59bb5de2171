"""MoCE from end to end: a latent drawn in stages, at a fixed switch or a searched one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ..common.job import Job, usage
from ..common.pixels import sheets
from ..common.pixels.pictures import to_pil
from . import report
from .concepts import Concepts
from .explore import Track, explore
from .sampling import StagedSampler
from .scoring import Look, Scorer, look_at, measure
from .space import Probe, Space, Switch
from .verdicts import Verdict, in_words, label, verdicts

_NO_REPLAY = "A patch on the model may keep state, so each probe drew its early steps again."


@dataclass(frozen=True)
class Outcome:
    samples: Tensor
    sheet: Image.Image
    # One for each search.
    switches: Sequence[Switch]
    report: dict[str, Any]
    sentence: str
    # By a judge that failed, or a full card, so that another run may do better.
    is_cut_short: bool = False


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

    def look(self, pictures: Tensor) -> Look:
        return look_at(self.scorer, pictures, self.concepts, self.job)


def decode(vae: Any, samples: Any) -> Tensor:
    """One picture for each latent: of a video, its middle frame."""
    pictures: Tensor = vae.decode(samples)
    return pictures[:, pictures.shape[1] // 2] if pictures.ndim == 5 else pictures


def cost(*samplers: StagedSampler) -> dict[str, int]:
    return {
        "model_calls": sum(sampler.guider.calls for sampler in samplers),
        "plain_model_calls": samplers[0].calls_per_picture,
    }


def _unsearched(
    sampler: StagedSampler, samples: Tensor, each: Sequence[Verdict], reason: str
) -> Outcome:
    search = {"chosen": each[0].switch, "stopped_because": reason, "probes": []}
    images = list(map(report.as_json, each))
    told = {"concepts": [], "searches": [search], "images": images, **cost(sampler), "warning": ""}
    return Outcome(samples, report.results_sheet(each), [each[0].switch], told, in_words(each))


def draw_fixed(sampler: StagedSampler, switch: Switch, reason: str, vae: Any = None) -> Outcome:
    samples = sampler.draw([switch])
    drawn = f"Switched at {label(switch)}" if any(switch) else "Drawn plainly"
    verdict = Verdict("unjudged", f"{drawn}, since {reason}.", switch)
    each = [verdict]
    if vae is not None and not samples.is_nested:
        each = [
            replace(verdict, thumbnail=small) for small in to_pil(decode(vae, samples), sheets.TILE)
        ]
    return _unsearched(sampler, samples, each, reason)


def space_for(
    sampler: StagedSampler, search: str, span: tuple[float, float], scorer: Scorer
) -> Space:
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


def run_search(
    sampler: StagedSampler, search: str, space: Space, tracks: Sequence[Track], judge: Judge
) -> str:
    """Fills in the tracks, and gives a word on the cost if one is due."""

    def tell(probe: Probe) -> None:
        scores = report.describe(probe.scores, judge.concepts.names)
        judge.job.say(f"Tried {label(probe.switch)}\n{scores}")

    sampler.begin_search(keeps_last_stage=search == "fast" and space.is_short)
    explore(search, space, tracks, sampler.draw, len(sampler.start), judge, tell)
    has_repeated = not sampler.warehouse and any(len(track.probes) > 1 for track in tracks)
    return _NO_REPLAY if has_repeated else ""


def draw_searching(
    sampler: StagedSampler,
    search: str,
    span: tuple[float, float],
    per_image: bool,
    judge: Judge,
    job: Job,
) -> Outcome:
    """`span` is the range of the first switch, in shares of the steps."""
    space, batch = space_for(sampler, search, span, judge.scorer), len(sampler.start)
    size = 1 if per_image else batch
    tracks = [Track(slice(start, start + size)) for start in range(0, batch, size)]
    aside = run_search(sampler, search, space, tracks, replace(judge, job=job))
    warning = f"{judge.concepts.warning} {aside}".strip()
    each = [verdict for track in tracks for verdict in verdicts(space, track, judge.concepts)]
    told = {
        "concepts": judge.concepts.names,
        "threshold": space.threshold,
        "warning": warning,
        "images": list(map(report.as_json, each)),
        "searches": [report.summary(track, space) for track in tracks],
        **cost(sampler),
        "mllm": usage(job.calls),
    }
    samples = torch.cat([own.latent for track in tracks for own in track.results(space)])
    switches = [track.winner(space).switch for track in tracks]
    sheet = report.probe_sheet(tracks, each, warning)
    return Outcome(samples, sheet, switches, told, in_words(each, warning))
