"""A finished search, as a sheet and as data."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from ..common import sheets
from .explore import Track
from .search import Probe, Space, Switch

_MAX_PLOTS = 4


def label(switch: Switch) -> str:
    return f"switch at {' and '.join(map(str, switch))}" if any(switch) else "plain"


def describe(probe: Probe, names: Sequence[str]) -> str:
    return "\n".join(f"{s:.3f}  {name}" for s, name in zip(probe.scores, names, strict=True))


def _tiles(track: Track, space: Space, names: Sequence[str]) -> list[sheets.Tile]:
    tiles = []
    for probe, thumbnail in zip(track.probes, track.thumbnails, strict=True):
        won = probe == track.winner(space)
        title = label(probe.switch) + (", sketch" if probe.sketch else ", chosen" if won else "")
        frame = sheets.GOOD if won else sheets.FAINT
        tiles.append(sheets.Tile(thumbnail, title, describe(probe, names), frame))
    return tiles


def _plot(track: Track, space: Space, names: Sequence[str]) -> Image.Image:
    latest = {probe.switch[0]: probe.scores for probe in track.probes}
    series = {name: [(k, s[i]) for k, s in latest.items()] for i, name in enumerate(names)}
    return sheets.plot(series, "switch step", space.threshold)


def probe_sheet(tracks: Sequence[Track], space: Space, names: Sequence[str]) -> Image.Image:
    probes = sheets.sheet([_tiles(track, space, names) for track in tracks])
    plots = [_plot(track, space, names) for track in tracks[:_MAX_PLOTS]]
    return sheets.stack([[probes], *(plots[i : i + 2] for i in range(0, len(plots), 2))])


def summary(track: Track, space: Space) -> dict[str, Any]:
    return {
        "chosen": track.winner(space).switch,
        "stopped_because": track.reason,
        "probes": [
            {
                "switch": probe.switch,
                "sketch": probe.sketch,
                "S": [round(score, 4) for score in probe.scores],
                "D": round(probe.scores[0] - probe.scores[1], 4),
            }
            for probe in track.probes
        ],
    }
