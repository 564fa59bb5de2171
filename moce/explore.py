"""Runs searches in rounds: draws every probe that they ask for, then has them all scored."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from PIL import Image
from torch import Tensor

from ..common.pixels.pictures import to_pil
from ..common.pixels.sheets import TILE_PX
from .scoring import Assessment, FailedCheck, concept_strengths
from .search import next_round
from .space import Ending, Move, Probe, Space, Switch

# Takes a switch for each row of the batch, and whether to sketch. Returns the latents.
Draw = Callable[[Sequence[Switch], bool], Tensor]


class ProbeScorer(Protocol):
    def decode(self, latents: Tensor) -> Tensor: ...

    def assess(self, pictures: Tensor) -> Assessment: ...


@dataclass(frozen=True)
class FinishedImage:
    """One fully sampled image, with its scores and the checks that it fails."""

    latent: Tensor
    thumbnail: Image.Image
    probe: Probe
    faults: tuple[FailedCheck, ...]
    # The judge is unsure of one of its checks.
    is_unsure: bool = False


def finished_images(
    switch: Switch, latents: Tensor, decoded: Tensor, assessment: Assessment
) -> list[FinishedImage]:
    """Returns a record for each image of a fully sampled batch."""
    columns = (
        latents.split(1),
        to_pil(decoded, TILE_PX),
        assessment.scores.split(1),
        assessment.faults,
    )
    return [
        FinishedImage(
            latent,
            thumbnail,
            Probe(switch, False, concept_strengths(scores), _failed_questions(faults)),
            faults,
            row in assessment.unsure_rows,
        )
        for row, (latent, thumbnail, scores, faults) in enumerate(zip(*columns, strict=True))
    ]


def _failed_questions(faults: Sequence[FailedCheck]) -> frozenset[Hashable]:
    return frozenset(fault.question for fault in faults)


@dataclass
class Track:
    """The progress of one search, over the whole batch or over one image of it."""

    rows: slice
    probes: list[Probe] = field(default_factory=list)
    # For each probe, a thumbnail of its first image.
    thumbnails: list[Image.Image] = field(default_factory=list)
    # The images of each probe that was not a sketch.
    finished: dict[Probe, list[FinishedImage]] = field(default_factory=dict)
    # Empty while the search goes on.
    stop_reason: str = ""

    @classmethod
    def from_plain(cls, plain: FinishedImage, row: int) -> "Track":
        """Returns a track for one row whose plain picture has been scored already."""
        return cls(slice(row, row + 1), [plain.probe], [plain.thumbnail], {plain.probe: [plain]})

    def winner(self, space: Space) -> Probe:
        """Returns the finished probe that the search settles on."""
        return space.result(list(self.finished))

    def results(self, space: Space) -> list[FinishedImage]:
        """Returns the image to output for each of the track's rows.

        The paper gives a batch one switch. Otherwise each row chooses for itself, so that no image
        loses its plain picture because another needed staging.
        """
        if space.ranks_as_paper:
            return self.finished[self.winner(space)]
        candidates_by_row = (
            {image.probe: image for image in row}
            for row in zip(*self.finished.values(), strict=True)
        )
        return [by_probe[space.result(list(by_probe))] for by_probe in candidates_by_row]

    def record(
        self, space: Space, move: Move, latents: Tensor, decoded: Tensor, assessment: Assessment
    ) -> Probe:
        """Adds a drawn and scored move to the track, and returns its probe."""
        faults = _failed_questions(
            [fault for image_faults in assessment.faults for fault in image_faults]
        )
        probe = Probe(move.switch, move.sketch, _batch_scores(space, assessment.scores), faults)
        self.probes.append(probe)
        self.thumbnails += to_pil(decoded[:1], TILE_PX)
        if not move.sketch:
            self.finished[probe] = finished_images(move.switch, latents, decoded, assessment)
        return probe


def _batch_scores(space: Space, measured: Tensor) -> tuple[float, ...]:
    """Returns one score for each concept, over a whole batch.

    The paper takes the mean. Otherwise a concept passes only if every image has it.
    """
    if space.ranks_as_paper or space.threshold is None:
        return concept_strengths(measured)
    by_image = measured.amax(-1)
    is_in_all = (by_image > space.threshold).all(0)
    capped = torch.where(is_in_all, by_image, by_image.clamp(max=space.threshold))
    return tuple(capped.mean(0).tolist())


def _draw_round(
    requests: Sequence[tuple[Track, list[Move]]], draw: Draw, batch_size: int
) -> Iterator[tuple[Track, Move, Tensor]]:
    """Draws one round's moves, and yields each with its track and latents.

    Searches advance together, so that each image keeps its own noise, mask and conditioning.
    """
    # Finishing waits until no search wants a sketch.
    sketch = any(move.sketch for _, moves in requests for move in moves)
    due = [(track, [move for move in moves if move.sketch == sketch]) for track, moves in requests]
    busiest = max((moves for _, moves in due), key=len)
    for turn, lead_move in enumerate(busiest):
        switches = [lead_move.switch] * batch_size  # Idle rows follow a busy one, for free.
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
    batch_size: int,
    scorer: ProbeScorer,
    on_probe: Callable[[Probe], None],
) -> None:
    """Runs the named search on every track until all have stopped, and fills the tracks in.

    The generator, the VAE and the judge are each loaded onto the GPU once a round.
    """
    while True:
        requests: list[tuple[Track, list[Move]]] = []
        for track in tracks:
            moves = next_round(search, space, track.probes)
            track.stop_reason = moves.reason if isinstance(moves, Ending) else ""
            requests.append((track, [] if isinstance(moves, Ending) else moves))
        if all(track.stop_reason for track in tracks):
            return
        drawn = list(_draw_round(requests, draw, batch_size))
        decoded = [scorer.decode(latents) for _, _, latents in drawn]
        for (track, move, latents), pictures in zip(drawn, decoded, strict=True):
            on_probe(track.record(space, move, latents, pictures, scorer.assess(pictures)))
