"""What a search did for each image, in a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from PIL import Image

from .concepts import Concepts
from .explore import Picture, Track
from .space import Space, Switch

# unjudged: the scorer has no threshold, the judge is unsure, or there was no search.
Kind = Literal["needed no help", "rescued", "failed", "unjudged"]
_MARKS: dict[Kind, str] = {"needed no help": "✓", "rescued": "★", "failed": "✗", "unjudged": "?"}


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    sentence: str
    switch: Switch
    scores: tuple[float, ...] = ()
    thumbnail: Image.Image | None = None
    # What the scores are of, in the order that was drawn.
    names: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{_MARKS[self.kind]} {self.sentence}"


def label(switch: Switch) -> str:
    return f"step {' and '.join(map(str, dict.fromkeys(switch)))}" if any(switch) else "plain"


def missing(space: Space, picture: Picture) -> list[int]:
    """The places of the concepts that it lacks. One that only has a wrong count is there."""
    if picture.faults and not any(fault.is_absence for fault in picture.faults):
        return []
    return [place for place, own in enumerate(picture.probe.scores) if not space.passes([own])]


def advice_on(space: Space, track: Track, place: int) -> str:
    """For a concept that a search lost."""
    if len(track.finished[track.winner(space)]) > 1:
        return "try per_image, or another seed"
    if any(space.passes([probe.scores[place]]) for probe in track.probes):
        return "another probe had it, so try more steps, or another seed"
    if place == 0:
        return "try a higher latest, other words for it, or another seed"
    return "try drawing it first, or another seed"


def judged(
    space: Space, picture: Picture, plain: Picture | None, concepts: Concepts, advice: str
) -> Verdict:
    """`advice` is for a concept that it lacks. The paper's search never sees the plain picture."""
    probe, names = picture.probe, concepts.names
    how = f"{label(probe.switch)}, by drawing {concepts.stand_in or names[0]} first."
    lost = " or ".join(names[place] for place in missing(space, picture))
    others = [fault.words for fault in picture.faults if fault.words and not fault.is_absence]
    kind: Kind
    if space.threshold is None:
        kind = "unjudged"
        told = [f"The best probe is {label(probe.switch)}. This scorer has no threshold to pass."]
    elif lost or others or not space.passes(probe.scores):
        kind, told = "failed", [] if probe.is_plain else [f"Switched at {how}"]
        told += [f"No step kept {lost}: {advice}."] if lost else []
        told += (
            [f"Staging can't mend this, and Fix Image can: {'; '.join(others)}."] if others else []
        )
    elif probe.is_plain and picture.is_in_doubt:
        kind, told = (
            "unjudged",
            ["This is the plain picture. The judge is unsure whether it has everything."],
        )
    elif probe.is_plain:
        kind, told = "needed no help", ["Needed no help: this is the plain picture."]
    elif plain and space.passes(plain.probe.scores):
        kind, told = (
            "unjudged",
            [f"The plain picture passed too. This is better balanced, at {how}"],
        )
    else:
        kind, told = "rescued", [f"{'Rescued' if plain else 'Every concept is there,'} at {how}"]
    return Verdict(kind, " ".join(told), probe.switch, probe.scores, picture.thumbnail, names)


def verdicts(space: Space, track: Track, concepts: Concepts) -> list[Verdict]:
    plains = next((own for probe, own in track.finished.items() if probe.is_plain), None)
    each = []
    for row, picture in enumerate(track.results(space)):
        advice = advice_on(space, track, min(missing(space, picture), default=0))
        each.append(judged(space, picture, plains[row] if plains else None, concepts, advice))
    return each


def in_words(each: Sequence[Verdict], warning: str = "") -> str:
    lines = [f"{number}. {verdict}" for number, verdict in enumerate(each, 1)]
    is_alike = len(set(map(str, each))) == 1
    return "\n".join(filter(None, [warning, *([str(each[0])] if is_alike else lines)]))
