"""A finished search, as a sheet and as data."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from ..common.pixels import sheets
from .explore import Track
from .space import Space
from .verdicts import Kind, Verdict, label

_COLOURS: dict[Kind, str] = {
    "needed no help": sheets.NEUTRAL,
    "rescued": sheets.GOOD,
    "failed": sheets.BAD,
    "unjudged": sheets.DOUBTFUL,
}


def describe(scores: Sequence[float], names: Sequence[str]) -> str:
    return "\n".join(f"{score:.2f} {name}" for score, name in zip(scores, names, strict=False))


def _probe_tiles(track: Track, verdict: Verdict) -> list[sheets.Tile]:
    """A finished picture takes its sketch's place."""
    latest = {
        probe.switch: (probe, small)
        for probe, small in zip(track.probes, track.thumbnails, strict=True)
    }
    tiles = []
    for switch, (probe, thumbnail) in sorted(latest.items()):
        if switch == verdict.switch:
            title, frame = f"{label(switch)}: result", _COLOURS[verdict.kind]
        else:
            title, frame = label(switch) + (", sketch" if probe.sketch else ""), sheets.FAINT
        tiles.append(sheets.Tile(thumbnail, title, describe(probe.scores, verdict.names), frame))
    return tiles


def _result_tile(number: int, verdict: Verdict) -> sheets.Tile:
    picture = verdict.thumbnail or Image.new("RGB", (sheets.TILE, 8), sheets.PAPER)
    caption = f"{verdict.sentence}\n{describe(verdict.scores, verdict.names)}".strip()
    return sheets.Tile(picture, f"{number}. {verdict.kind}", caption, _COLOURS[verdict.kind])


def _under(warning: str, *parts: Image.Image) -> Image.Image:
    heading = [sheets.headline(warning, sheets.DOUBTFUL)] if warning else []
    return sheets.stack([[part] for part in (*heading, *parts)])


def results_sheet(each: Sequence[Verdict], warning: str = "") -> Image.Image:
    tiles = [_result_tile(number, verdict) for number, verdict in enumerate(each, 1)]
    return _under(warning, sheets.sheet([tiles], sheets.LARGE))


def probe_sheet(
    tracks: Sequence[Track],
    each: Sequence[Verdict],
    warning: str,
) -> Image.Image:
    """For a batch, each image's result: all their probes would be too small to read."""
    if len(each) > 1:
        aside = sheets.headline("The report output lists every probe.", sheets.INK)
        return _under("", results_sheet(each, warning), aside)
    (track,), (verdict,) = tracks, each
    probes = sheets.sheet([_probe_tiles(track, verdict)], sheets.LARGE)
    return _under(warning, sheets.headline(verdict.sentence, _COLOURS[verdict.kind]), probes)


def summary(track: Track, space: Space) -> dict[str, Any]:
    return {
        "chosen": track.winner(space).switch,
        "stopped_because": track.reason,
        "probes": [
            {
                "switch": probe.switch,
                "sketch": probe.sketch,
                "S": [round(score, 4) for score in probe.scores],
                "D": round(probe.scores[0] - probe.scores[1], 4) if probe.scores[1:] else None,
            }
            for probe in track.probes
        ],
    }


def as_json(verdict: Verdict) -> dict[str, Any]:
    scores = [round(score, 4) for score in verdict.scores]
    return {
        "verdict": verdict.kind,
        "sentence": verdict.sentence,
        "chosen": verdict.switch,
        "concepts": verdict.names,
        "S": scores,
    }
