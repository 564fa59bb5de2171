"""MoCE from end to end: a latent drawn in stages, at a fixed switch or a searched one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image
from torch import Tensor

from ..common import sheets
from ..common.job import Job, usage
from ..common.pictures import to_pil
from . import report
from .concepts import Concepts
from .explore import explore
from .guider import can_replay
from .sampling import Easel
from .scoring import Scorer, measure
from .search import SEARCHES, Probe, Space, Switch
from .warehouse import Warehouse


@dataclass(frozen=True)
class Outcome:
    samples: Tensor
    sheet: Image.Image
    switches: Sequence[Switch]
    report: dict[str, Any]


@dataclass(frozen=True)
class Judge:
    vae: Any
    scorer: Scorer
    concepts: Concepts


def decode(vae: Any, samples: Any) -> Tensor:
    """One picture for each latent: of a video, its middle frame."""
    pictures: Tensor = vae.decode(samples)
    return pictures[:, pictures.shape[1] // 2] if pictures.ndim == 5 else pictures


def _cost(easel: Easel) -> dict[str, int]:
    return {"model_calls": easel.guider.calls, "plain_model_calls": easel.calls_per_picture}


def draw_fixed(easel: Easel, switch: Switch, reason: str, vae: Any = None) -> Outcome:
    samples = easel.draw([switch])
    shown = Image.new("RGB", (sheets.TILE, 8), sheets.PAPER)
    if vae is not None and not samples.is_nested:
        shown = to_pil(decode(vae, samples[:1]), sheets.TILE)[0]
    sheet = sheets.sheet([[sheets.Tile(shown, report.label(switch), reason)]])
    told = {"chosen": switch, "stopped_because": reason, "probes": []}
    return Outcome(samples, sheet, [switch], {"searches": [told], **_cost(easel)})


def draw_searching(
    easel: Easel, search: str, span: tuple[float, float], per_image: bool, judge: Judge, job: Job
) -> Outcome:
    """`span` is the range of the first switch, in shares of the steps."""
    steps, scorer, names = easel.steps, judge.scorer, judge.concepts.names
    earliest, latest = (min(max(round(share * steps), 1), steps - 1) for share in span)
    switches = len(easel.guider.stages) - 1
    limits = scorer.threshold, scorer.tolerance
    space = Space(steps, earliest, latest, *limits, switches, scorer.gives_probabilities)
    easel.guider.warehouse = Warehouse() if can_replay(easel.guider.model_patcher) else None

    def look(samples: Tensor) -> tuple[Tensor, Tensor]:
        pictures = decode(judge.vae, samples)
        return pictures, measure(scorer, pictures, judge.concepts, job)

    def tell(probe: Probe) -> None:
        job.say(f"Tried {report.label(probe.switch)}\n{report.describe(probe, names)}")

    batch = len(easel.start)
    samples, tracks = explore(SEARCHES[search], space, batch, per_image, easel.draw, look, tell)
    searches = [report.summary(track, space) for track in tracks]
    told = {"concepts": names, "searches": searches, **_cost(easel), "mllm": usage(job.calls)}
    chosen = [track.winner(space).switch for track in tracks]
    return Outcome(samples, report.probe_sheet(tracks, space, names), chosen, told)
