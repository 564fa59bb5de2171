"""What a search did for each image, in a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from PIL import Image

from .concepts import Concepts
from .explore import FinishedImage, Track
from .space import Space, Switch

# "unjudged" means that the scorer has no threshold, the judge is unsure, or there was no search.
Kind = Literal["needed no help", "rescued", "failed", "unjudged"]
_MARKS: dict[Kind, str] = {"needed no help": "✓", "rescued": "★", "failed": "✗", "unjudged": "?"}


@dataclass(frozen=True)
class Verdict:
    """How one image came out, and the sentence that tells the user."""

    kind: Kind
    sentence: str
    switch: Switch
    scores: tuple[float, ...] = ()
    thumbnail: Image.Image | None = None
    # The concepts that the scores belong to, in drawing order.
    names: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{_MARKS[self.kind]} {self.sentence}"


def switch_label(switch: Switch) -> str:
    """Returns a switch in words, such as "step 3 and 7" or "plain"."""
    return f"step {' and '.join(map(str, dict.fromkeys(switch)))}" if any(switch) else "plain"


def missing_indices(space: Space, picture: FinishedImage) -> list[int]:
    """Returns the indices of the concepts that a picture lacks. A wrong count is not a lack."""
    if picture.faults and not any(fault.is_absence for fault in picture.faults):
        return []
    return [index for index, score in enumerate(picture.probe.scores) if not space.passes([score])]


def advice_on(space: Space, track: Track, concept_index: int) -> str:
    """Returns what the user could try, for a concept that the search lost."""
    plain, *_ = sorted(track.probes, key=lambda probe: probe.switch)
    has_first = space.passes(plain.scores[:1])
    if concept_index and has_first and not space.passes([plain.scores[concept_index]]):
        return "it is the one that vanishes, so swap the concepts and draw it first"
    if len(track.finished[track.winner(space)]) > 1:
        return "try per_image, or another seed"
    is_never_seen = not any(space.passes([probe.scores[concept_index]]) for probe in track.probes)
    if concept_index == 0 and is_never_seen:
        return "try a higher latest" if space.latest < space.steps - 1 else "try other words for it"
    return "try another seed"


def verdict_for(
    space: Space,
    picture: FinishedImage,
    plain: FinishedImage | None,
    concepts: Concepts,
    advice: str,
) -> Verdict:
    """Returns the verdict on one result. `advice` is shown if it lacks a concept.

    `plain` is None after the paper's search, which never draws the plain picture.
    """
    probe, names = picture.probe, concepts.names
    how = f"{switch_label(probe.switch)}, by drawing {concepts.stand_in or names[0]} first."
    lost = " or ".join(names[index] for index in missing_indices(space, picture))
    other_faults = [
        fault.description for fault in picture.faults if fault.description and not fault.is_absence
    ]
    kind: Kind
    if space.threshold is None:
        kind = "unjudged"
        sentences = [
            f"The best probe is {switch_label(probe.switch)}. This scorer has no threshold to pass."
        ]
    elif lost or other_faults or not space.passes(probe.scores):
        kind = "failed"
        sentences = [] if probe.is_plain else [f"Switched at {how}"]
        if lost:
            sentences.append(f"It lacks {lost}: {advice}.")
        if other_faults:
            sentences.append(f"Fix Image can mend this: {'; '.join(other_faults)}.")
    elif probe.is_plain and picture.is_unsure:
        kind = "unjudged"
        sentences = ["This is the plain picture. The judge is unsure whether it has everything."]
    elif probe.is_plain:
        kind = "needed no help"
        sentences = ["Needed no help: this is the plain picture."]
    elif plain and space.passes(plain.probe.scores):
        kind = "unjudged"
        sentences = [f"The plain picture passed too. This is better balanced, at {how}"]
    else:
        kind = "rescued"
        sentences = [f"{'Rescued' if plain else 'Every concept is there,'} at {how}"]
    return Verdict(kind, " ".join(sentences), probe.switch, probe.scores, picture.thumbnail, names)


def track_verdicts(space: Space, track: Track, concepts: Concepts) -> list[Verdict]:
    plain_images = next(
        (images for probe, images in track.finished.items() if probe.is_plain), None
    )
    verdicts = []
    for row, picture in enumerate(track.results(space)):
        advice = advice_on(space, track, min(missing_indices(space, picture), default=0))
        plain = plain_images[row] if plain_images else None
        verdicts.append(verdict_for(space, picture, plain, concepts, advice))
    return verdicts


def format_verdicts(verdicts: Sequence[Verdict], warning: str = "") -> str:
    """Returns the warning, then a numbered line for each verdict, or one line if all agree."""
    lines = [f"{number}. {verdict}" for number, verdict in enumerate(verdicts, 1)]
    all_agree = len(set(map(str, verdicts))) == 1
    return "\n".join(filter(None, [warning, *([str(verdicts[0])] if all_agree else lines)]))
