"""What a search did for each image, in a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from PIL import Image

from .explore import Track
from .space import Space, Switch

# unjudged: the scorer has no threshold, or there was no search.
Kind = Literal["needed no help", "rescued", "failed", "unjudged"]
_MARKS: dict[Kind, str] = {"needed no help": "✓", "rescued": "★", "failed": "✗", "unjudged": "?"}


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    sentence: str
    switch: Switch
    scores: tuple[float, ...] = ()
    thumbnail: Image.Image | None = None

    def __str__(self) -> str:
        return f"{_MARKS[self.kind]} {self.sentence}"


def label(switch: Switch) -> str:
    return f"step {' and '.join(map(str, dict.fromkeys(switch)))}" if any(switch) else "plain"


def _failure(space: Space, track: Track, scores: Sequence[float], names: Sequence[str]) -> str:
    lost = [place for place, score in enumerate(scores) if not space.passes([score])]
    listed = " or ".join(names[place] for place in lost)
    if len(track.finished[track.winner(space)].scores) > 1:
        return f"The batch's switch lost {listed} here: try per_image, or another seed."
    never_seen = [
        place for place in lost if not any(space.passes([p.scores[place]]) for p in track.probes)
    ]
    if not never_seen:
        return f"No step kept {listed} together with the rest: try more steps, or another seed."
    listed = " or ".join(names[place] for place in never_seen)
    if never_seen[0] == 0:
        return f"No step kept {listed}: try a higher latest, other words for it, or another seed."
    return f"No step kept {listed}: try drawing it first, or another seed."


def _judged(
    space: Space, track: Track, scores: Sequence[float], names: Sequence[str]
) -> tuple[Kind, str]:
    winner = track.winner(space)
    if space.threshold is None:
        return (
            "unjudged",
            f"The best probe is {label(winner.switch)}. This scorer has no threshold to pass.",
        )
    if not space.passes(scores):
        return "failed", _failure(space, track, scores, names)
    if winner.is_plain:
        return "needed no help", "Needed no help: this is the plain picture."
    return "rescued", f"Rescued at {label(winner.switch)}, by drawing {names[0]} first."


def verdicts(space: Space, track: Track, names: Sequence[str]) -> list[Verdict]:
    winner = track.winner(space)
    result = track.finished[winner]
    return [
        Verdict(*_judged(space, track, scores, names), winner.switch, scores, thumbnail)
        for scores, thumbnail in zip(result.scores, result.thumbnails, strict=True)
    ]


def in_words(each: Sequence[Verdict], warning: str = "") -> str:
    lines = [f"{number}. {verdict}" for number, verdict in enumerate(each, 1)]
    is_alike = len(set(map(str, each))) == 1
    return "\n".join(filter(None, [warning, *([str(each[0])] if is_alike else lines)]))
