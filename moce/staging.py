"""MoCE from end to end: a latent drawn in stages, at a fixed switch or a searched one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ..common.job import Job, usage
from ..common.pixels import sheets
from ..common.pixels.pictures import is_finite, to_pil
from . import report
from .concepts import Concepts
from .explore import Track, explore
from .sampling import StagedSampler
from .scoring import Assessment, Scorer, assess
from .space import Probe, Space, Switch
from .verdicts import Verdict, format_verdicts, switch_label, track_verdicts

_NO_REPLAY_WARNING = (
    "A patch on the model may keep state, so each probe drew its early steps again."
)


@dataclass(frozen=True)
class Outcome:
    """What a sampler node outputs: the latents, a contact sheet, and the report."""

    samples: Tensor
    sheet: Image.Image
    # One for each search.
    switches: Sequence[Switch]
    report: dict[str, Any]
    sentence: str
    # A model failed, so another run may do better.
    is_cut_short: bool = False


@dataclass(frozen=True)
class ProbeJudge:
    """Decodes a search's probes, and scores them for the concepts."""

    vae: Any
    scorer: Scorer
    concepts: Concepts
    job: Job = Job()

    def decode(self, latents: Tensor) -> Tensor:
        if not is_finite(pictures := decode(self.vae, latents)):
            raise ValueError(
                "The model gave NaN values. Run it, or its VAE, in a higher precision."
            )
        return pictures

    def assess(self, pictures: Tensor) -> Assessment:
        return assess(self.scorer, pictures, self.concepts, self.job)


def decode(vae: Any, samples: Any) -> Tensor:
    """Returns one picture for each latent. For a video, that is its middle frame."""
    pictures: Tensor = vae.decode(samples)
    return pictures[:, pictures.shape[1] // 2] if pictures.ndim == 5 else pictures


def count_model_calls(*samplers: StagedSampler) -> dict[str, int]:
    """Returns the report's counts of model calls: in all, and for one plain picture."""
    return {
        "model_calls": sum(sampler.guider.calls for sampler in samplers),
        "plain_model_calls": samplers[0].calls_per_picture,
    }


def _outcome_without_search(
    sampler: StagedSampler, samples: Tensor, verdicts: Sequence[Verdict], reason: str
) -> Outcome:
    search = {"chosen": verdicts[0].switch, "stopped_because": reason, "probes": []}
    images = list(map(report.verdict_as_json, verdicts))
    details = {
        "concepts": [],
        "searches": [search],
        "images": images,
        **count_model_calls(sampler),
        "warning": "",
    }
    return Outcome(
        samples,
        report.results_sheet(verdicts),
        [verdicts[0].switch],
        details,
        format_verdicts(verdicts),
    )


def draw_fixed(sampler: StagedSampler, switch: Switch, reason: str, vae: Any = None) -> Outcome:
    """Returns the outcome of one draw at `switch`. `reason` says why there was no search."""
    return unsearched(sampler, sampler.draw([switch]), switch, reason, vae)


def unsearched(
    sampler: StagedSampler, samples: Tensor, switch: Switch, reason: str, vae: Any
) -> Outcome:
    """Returns the outcome for pictures that were drawn at `switch`, with no search."""
    action = f"Switched at {switch_label(switch)}" if any(switch) else "Drawn plainly"
    verdict = Verdict("unjudged", f"{action}, since {reason}.", switch)
    verdicts = [verdict]
    if vae is not None and not samples.is_nested:
        verdicts = [
            replace(verdict, thumbnail=thumbnail)
            for thumbnail in to_pil(decode(vae, samples), sheets.TILE_PX)
        ]
    return _outcome_without_search(sampler, samples, verdicts, reason)


def unjudged(sampler: StagedSampler, samples: Tensor, error: Exception) -> Outcome:
    """Returns the outcome for plain pictures that could not be judged."""
    verdict = Verdict(
        "unjudged", f"This is the plain picture, unchecked. {error}", sampler.plain_switch
    )
    return replace(
        _outcome_without_search(sampler, samples, [verdict], str(error)), is_cut_short=True
    )


def space_for(
    sampler: StagedSampler, search: str, span: tuple[float, float], scorer: Scorer
) -> Space:
    """Returns the search space for a sampler and a scorer. `span` is in shares of the steps."""
    earliest, latest = (
        min(max(round(share * sampler.steps), 1), sampler.steps - 1) for share in span
    )
    return Space(
        sampler.steps,
        earliest,
        latest,
        scorer.threshold,
        scorer.tolerance,
        switch_count=len(sampler.plain_switch),
        scores_are_probabilities=scorer.gives_probabilities,
        ranks_as_paper=search == "binary",
    )


def run_search(
    sampler: StagedSampler, search: str, space: Space, tracks: Sequence[Track], judge: ProbeJudge
) -> str:
    """Fills in the tracks, and returns a warning if replay was off, or else an empty string."""

    def announce(probe: Probe) -> None:
        scores = report.format_scores(probe.scores, judge.concepts.names)
        judge.job.say(f"Tried {switch_label(probe.switch)}\n{scores}")

    sampler.begin_search(keeps_last_stage=search == "fast" and space.is_short)
    explore(search, space, tracks, sampler.draw, len(sampler.start_latent), judge, announce)
    has_repeated = not sampler.warehouse and any(len(track.probes) > 1 for track in tracks)
    return _NO_REPLAY_WARNING if has_repeated else ""


def draw_searching(
    sampler: StagedSampler,
    search: str,
    span: tuple[float, float],
    per_image: bool,
    judge: ProbeJudge,
) -> Outcome:
    """Returns the outcome of searching for the switch, for each image or for the whole batch.

    `span` is the range of the first switch, in shares of the steps.
    """
    space = space_for(sampler, search, span, judge.scorer)
    batch_size = len(sampler.start_latent)
    track_size = 1 if per_image else batch_size
    tracks = [Track(slice(start, start + track_size)) for start in range(0, batch_size, track_size)]
    replay_warning = run_search(sampler, search, space, tracks, judge)
    warning = f"{judge.concepts.warning} {replay_warning}".strip()
    verdicts = [
        verdict for track in tracks for verdict in track_verdicts(space, track, judge.concepts)
    ]
    details = {
        "concepts": judge.concepts.names,
        "threshold": space.threshold,
        "warning": warning,
        "images": list(map(report.verdict_as_json, verdicts)),
        "searches": [report.search_as_json(track, space) for track in tracks],
        **count_model_calls(sampler),
        "mllm": usage(judge.job.calls),
    }
    samples = torch.cat([image.latent for track in tracks for image in track.results(space)])
    switches = [track.winner(space).switch for track in tracks]
    sheet = report.probe_sheet(tracks, verdicts, warning)
    return Outcome(samples, sheet, switches, details, format_verdicts(verdicts, warning))
