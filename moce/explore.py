"""Runs a search in rounds: draws all that it asks for, and then has it all judged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from PIL import Image
from torch import Tensor

from ..common.pictures import to_pil
from ..common.sheets import TILE
from .scoring import strengths
from .search import next_round
from .space import Ending, Move, Probe, Space, Switch

Draw = Callable[[Sequence[Switch], bool], Tensor]


class Eyes(Protocol):
    def decode(self, latents: Tensor) -> Tensor: ...

    def measure(self, pictures: Tensor) -> Tensor:
        """Scores by picture, concept and wording."""


@dataclass(frozen=True)
class Finished:
    latents: Tensor
    # For each image.
    thumbnails: list[Image.Image]
    scores: list[tuple[float, ...]]


@dataclass
class Track:
    """One search, over the whole batch or over one image of it."""

    rows: slice
    probes: list[Probe] = field(default_factory=list)
    # Of each probe's first image.
    thumbnails: list[Image.Image] = field(default_factory=list)
    finished: dict[Probe, Finished] = field(default_factory=dict)
    reason: str = ""

    def winner(self, space: Space) -> Probe:
        return space.best(self.finished)

    def record(
        self, space: Space, move: Move, latents: Tensor, pictures: Tensor, measured: Tensor
    ) -> Probe:
        probe = Probe(move.switch, move.sketch, _for_all(space, measured))
        self.probes.append(probe)
        self.thumbnails += to_pil(pictures[:1], TILE)
        if not move.sketch:
            each = list(map(strengths, measured.split(1)))
            self.finished[probe] = Finished(latents, to_pil(pictures, TILE), each)
        return probe


def _for_all(space: Space, measured: Tensor) -> tuple[float, ...]:
    """The paper takes the mean. Otherwise a concept passes only if every image has it."""
    if space.ranks_as_paper or space.threshold is None:
        return strengths(measured)
    each = measured.amax(-1)
    is_in_all = (each > space.threshold).all(0)
    return tuple(torch.where(is_in_all, each, each.clamp(max=space.threshold)).mean(0).tolist())


def _drawn(
    wanted: Sequence[tuple[Track, list[Move]]], draw: Draw
) -> Iterator[tuple[Track, Move, Tensor]]:
    """Searches advance together, so that each image keeps its own noise, mask and conditioning."""
    # Finishing waits until no search wants a sketch.
    sketch = any(move.sketch for _, moves in wanted for move in moves)
    due = [(track, [move for move in moves if move.sketch == sketch]) for track, moves in wanted]
    busiest = max((moves for _, moves in due), key=len)
    for turn, lead in enumerate(busiest):
        switches: list[Switch] = []
        for track, moves in due:  # Idle rows follow a busy one, for free.
            own = moves[turn] if turn < len(moves) else lead
            switches += [own.switch] * (track.rows.stop - track.rows.start)
        latents = draw(switches, sketch)
        for track, moves in due:
            if turn < len(moves):
                yield track, moves[turn], latents[track.rows].clone()


def explore(
    search: str,
    space: Space,
    tracks: Sequence[Track],
    draw: Draw,
    eyes: Eyes,
    tell: Callable[[Probe], None],
) -> None:
    """Fills in the tracks. The generator, the VAE and the judge each come to the card once a round."""
    while True:
        wanted: list[tuple[Track, list[Move]]] = []
        for track in tracks:
            moves = next_round(search, space, track.probes)
            track.reason = moves.reason if isinstance(moves, Ending) else ""
            wanted.append((track, [] if isinstance(moves, Ending) else moves))
        if all(track.reason for track in tracks):
            return
        drawn = list(_drawn(wanted, draw))
        decoded = [eyes.decode(latents) for _, _, latents in drawn]
        for (track, move, latents), pictures in zip(drawn, decoded, strict=True):
            tell(track.record(space, move, latents, pictures, eyes.measure(pictures)))
