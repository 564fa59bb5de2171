"""Runs a search in rounds: draws all that it asks for, and then has it all judged."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from PIL import Image
from torch import Tensor

from ..common.pixels.pictures import to_pil
from ..common.pixels.sheets import TILE
from .scoring import Fault, Look, strengths
from .search import next_round
from .space import Ending, Move, Probe, Space, Switch

Draw = Callable[[Sequence[Switch], bool], Tensor]


class ProbeScorer(Protocol):
    def decode(self, latents: Tensor) -> Tensor: ...

    def look(self, pictures: Tensor) -> Look: ...


@dataclass(frozen=True)
class Picture:
    """One finished image."""

    latent: Tensor
    thumbnail: Image.Image
    probe: Probe
    faults: tuple[Fault, ...]
    is_in_doubt: bool = False


def pictures_of(switch: Switch, latents: Tensor, decoded: Tensor, look: Look) -> list[Picture]:
    each = latents.split(1), to_pil(decoded, TILE), look.measured.split(1), look.faults
    return [
        Picture(
            latent,
            small,
            Probe(switch, False, strengths(measured), _failed(faults)),
            faults,
            row in look.in_doubt,
        )
        for row, (latent, small, measured, faults) in enumerate(zip(*each, strict=True))
    ]


def _failed(faults: Sequence[Fault]) -> frozenset[Hashable]:
    return frozenset(fault.question for fault in faults)


@dataclass
class Track:
    """One search, over the whole batch or over one image of it."""

    rows: slice
    probes: list[Probe] = field(default_factory=list)
    # Of each probe's first image.
    thumbnails: list[Image.Image] = field(default_factory=list)
    finished: dict[Probe, list[Picture]] = field(default_factory=dict)
    reason: str = ""

    @classmethod
    def after(cls, plain: Picture, row: int) -> "Track":
        """For an image whose plain picture has been seen already."""
        return cls(slice(row, row + 1), [plain.probe], [plain.thumbnail], {plain.probe: [plain]})

    def winner(self, space: Space) -> Probe:
        return space.result(list(self.finished))

    def results(self, space: Space) -> list[Picture]:
        """The paper gives a batch one switch. Otherwise no image loses its plain picture to another's need."""
        if space.ranks_as_paper:
            return self.finished[self.winner(space)]
        rivals = (
            {own.probe: own for own in row} for row in zip(*self.finished.values(), strict=True)
        )
        return [own[space.result(list(own))] for own in rivals]

    def record(
        self, space: Space, move: Move, latents: Tensor, decoded: Tensor, look: Look
    ) -> Probe:
        faults = _failed([fault for own in look.faults for fault in own])
        probe = Probe(move.switch, move.sketch, _for_all(space, look.measured), faults)
        self.probes.append(probe)
        self.thumbnails += to_pil(decoded[:1], TILE)
        if not move.sketch:
            self.finished[probe] = pictures_of(move.switch, latents, decoded, look)
        return probe


def _for_all(space: Space, measured: Tensor) -> tuple[float, ...]:
    """The paper takes the mean. Otherwise a concept passes only if every image has it."""
    if space.ranks_as_paper or space.threshold is None:
        return strengths(measured)
    each = measured.amax(-1)
    is_in_all = (each > space.threshold).all(0)
    return tuple(torch.where(is_in_all, each, each.clamp(max=space.threshold)).mean(0).tolist())


def _drawn(
    wanted: Sequence[tuple[Track, list[Move]]], draw: Draw, batch: int
) -> Iterator[tuple[Track, Move, Tensor]]:
    """Searches advance together, so that each image keeps its own noise, mask and conditioning."""
    # Finishing waits until no search wants a sketch.
    sketch = any(move.sketch for _, moves in wanted for move in moves)
    due = [(track, [move for move in moves if move.sketch == sketch]) for track, moves in wanted]
    busiest = max((moves for _, moves in due), key=len)
    for turn, lead in enumerate(busiest):
        switches = [lead.switch] * batch  # Idle rows follow a busy one, for free.
        for track, moves in due:
            if turn < len(moves):
                switches[track.rows] = [moves[turn].switch] * len(switches[track.rows])
        latents = draw(switches, sketch)
        for track, moves in due:
            if turn < len(moves):
                yield track, moves[turn], latents[track.rows].clone()


def explore(
    search: str,
    space: Space,
    tracks: Sequence[Track],
    draw: Draw,
    batch: int,
    eyes: ProbeScorer,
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
        drawn = list(_drawn(wanted, draw, batch))
        decoded = [eyes.decode(latents) for _, _, latents in drawn]
        for (track, move, latents), pictures in zip(drawn, decoded, strict=True):
            tell(track.record(space, move, latents, pictures, eyes.look(pictures)))
