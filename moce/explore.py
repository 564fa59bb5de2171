"""Runs a search: draws what it asks for, scores it, and keeps the winner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from PIL import Image
from torch import Tensor

from ..common.pictures import to_pil
from ..common.sheets import TILE
from .scoring import strengths
from .search import Move, Probe, Search, Space, Stop, Switch


@dataclass
class Track:
    """One search, over the whole batch or over one image of it."""

    rows: slice
    probes: list[Probe] = field(default_factory=list)
    thumbnails: list[Image.Image] = field(default_factory=list)
    finished: dict[Probe, Tensor] = field(default_factory=dict)
    reason: str = ""

    def winner(self, space: Space) -> Probe:
        return space.best(self.finished)


def explore(
    search: Search,
    space: Space,
    batch: int,
    per_image: bool,
    draw: Callable[[Sequence[Switch], bool], Tensor],
    look: Callable[[Tensor], tuple[Tensor, Tensor]],
    tell: Callable[[Probe], None] = lambda probe: None,
) -> tuple[Tensor, list[Track]]:
    """`draw` makes latents, from a switch for each row; `look` gives their pictures and scores.

    Searches advance together, so that each image keeps its own noise, mask and conditioning.
    """
    size = 1 if per_image else batch
    tracks = [Track(slice(start, start + size)) for start in range(0, batch, size)]
    while True:
        moves = [search(space, track.probes) for track in tracks]
        wanted = [move for move in moves if isinstance(move, Move)]
        if not wanted:
            break
        # Finishing waits until no search wants a sketch. Idle rows follow a busy one, for free.
        lead = max(wanted, key=lambda move: move.sketch)
        active = [m if isinstance(m, Move) and m.sketch == lead.sketch else None for m in moves]
        latents = draw([(move or lead).switch for move in active for _ in range(size)], lead.sketch)
        for track, move in zip(tracks, active, strict=True):
            if move:
                pictures, measured = look(latents[track.rows])
                probe = Probe(move.switch, move.sketch, strengths(measured))
                track.probes.append(probe)
                track.thumbnails += to_pil(pictures[:1], TILE)
                if not move.sketch:
                    track.finished[probe] = latents[track.rows].clone()
                tell(probe)
    for track, stop in zip(tracks, moves, strict=True):
        track.reason = stop.reason if isinstance(stop, Stop) else ""
    return torch.cat([track.finished[track.winner(space)] for track in tracks]), tracks
