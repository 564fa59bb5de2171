"""Presents a finished search as a contact sheet and as JSON."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from ..common.pixels import sheets
from .explore import Track
from .space import Space
from .verdicts import Kind, Verdict, switch_label

_COLOURS: dict[Kind, str] = {
    "needed no help": sheets.NEUTRAL,
    "rescued": sheets.GOOD,
    "failed": sheets.BAD,
    "unjudged": sheets.DOUBTFUL,
}


def format_scores(scores: Sequence[float], names: Sequence[str]) -> str:
    """Returns a line for each concept, with its score and name."""
    return "\n".join(f"{score:.2f} {name}" for score, name in zip(scores, names, strict=False))


def _probe_tiles(track: Track, verdict: Verdict) -> list[sheets.Tile]:
    """Returns a tile for each switch tried. A finished picture takes its sketch's place."""
    latest = {
        probe.switch: (probe, thumbnail)
        for probe, thumbnail in zip(track.probes, track.thumbnails, strict=True)
    }
    tiles = []
    for switch, (probe, thumbnail) in sorted(latest.items()):
        if switch == verdict.switch:
            title, frame = f"{switch_label(switch)}: result", _COLOURS[verdict.kind]
        else:
            title, frame = switch_label(switch) + (", sketch" if probe.sketch else ""), sheets.FAINT
        tiles.append(
            sheets.Tile(thumbnail, title, format_scores(probe.scores, verdict.names), frame)
        )
    return tiles


def _result_tile(number: int, verdict: Verdict) -> sheets.Tile:
    picture = verdict.thumbnail or Image.new("RGB", (sheets.TILE_PX, 8), sheets.PAPER)
    caption = f"{verdict.sentence}\n{format_scores(verdict.scores, verdict.names)}".strip()
    return sheets.Tile(picture, f"{number}. {verdict.kind}", caption, _COLOURS[verdict.kind])


def _stack_under_warning(warning: str, *parts: Image.Image) -> Image.Image:
    heading = [sheets.headline(warning, sheets.DOUBTFUL)] if warning else []
    return sheets.stack([[part] for part in (*heading, *parts)])


def results_sheet(verdicts: Sequence[Verdict], warning: str = "") -> Image.Image:
    """Returns a sheet of each image's result and verdict."""
    tiles = [_result_tile(number, verdict) for number, verdict in enumerate(verdicts, 1)]
    return _stack_under_warning(warning, sheets.sheet([tiles], sheets.LARGE_STYLE))


def probe_sheet(
    tracks: Sequence[Track],
    verdicts: Sequence[Verdict],
    warning: str,
    seed_tiles: Sequence[sheets.Tile] = (),
) -> Image.Image:
    """Returns a sheet of one image's probes, or of a batch's results.

    All the probes of a batch would be too small to read.
    """
    if len(verdicts) > 1:
        footnote = sheets.headline("The report output lists every probe.", sheets.INK)
        return _stack_under_warning("", results_sheet(verdicts, warning), footnote)
    (track,) = tracks
    (verdict,) = verdicts
    probes = sheets.sheet([[*seed_tiles, *_probe_tiles(track, verdict)]], sheets.LARGE_STYLE)
    return _stack_under_warning(
        warning, sheets.headline(verdict.sentence, _COLOURS[verdict.kind]), probes
    )


def search_as_json(track: Track, space: Space) -> dict[str, Any]:
    """Returns the chosen switch and every probe, with the paper's scores S and difference D."""
    return {
        "chosen": track.winner(space).switch,
        "stopped_because": track.stop_reason,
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


def verdict_as_json(verdict: Verdict) -> dict[str, Any]:
    scores = [round(score, 4) for score in verdict.scores]
    return {
        "verdict": verdict.kind,
        "sentence": verdict.sentence,
        "chosen": verdict.switch,
        "concepts": verdict.names,
        "S": scores,
    }
