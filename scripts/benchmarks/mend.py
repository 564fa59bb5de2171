"""Aimed repairs on real pictures, with real witnesses and outlines. No model finishes the drafts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ...common.files import write_picture
from ...common.job import Job
from ...common.mllm import Sampling, likeliest_count
from ...common.pixels import sheets
from ...common.pixels.boxes import Box
from ...common.pixels.pictures import to_pil, to_tensor
from ...demo.graphs import DETR, SAM2, SMOLVLM
from ...demo.painter import KeepsDrafts
from ...planners.checks.nouns import indefinite, number_word
from ...planners.english.grammar import noun
from ...planners.english.phrases import checklist_by_rule
from ...planners.loop.fix import start, step
from ...planners.loop.run import Run
from ...planners.loop.task import Checker, Task
from ...planners.plan import Plan
from ...planners.seeing import geometry, questions
from ..harness.server import import_host
from .labelled import Label, labelled_pictures
from .measuring import progress, table

BUDGET = 3
SECOND_COUNTER = "HuggingFaceTB/SmolVLM-500M-Instruct"
_SHEET = Path("demo-output", "mend.png")
_MAX_UNLIKENESS = 0.08
_MIN_THING_FRAME_SHARE, _MAX_THING_FRAME_SHARE = 0.01, 0.4
_UNMIRRORED = "position, may_mirror off"


@dataclass(frozen=True)
class Case:
    ask: str
    image: Image.Image
    subject: str
    # For a count: how many there are, and how many are wanted.
    counts: tuple[int, int] | None = None
    # For a position: what the subject is left of, and is wanted right of.
    other: str = ""

    @property
    def prompt(self) -> str:
        if not self.counts:
            return f"{indefinite(self.subject)} to the right of {indefinite(self.other)}"
        _, wanted = self.counts
        return (
            f"{number_word(wanted) if wanted else 'no'} {noun(self.subject).form_for_count(wanted)}"
        )


@dataclass(frozen=True)
class Outcome:
    case: Case
    result: Image.Image
    repairs: Sequence[str]
    is_mended: bool
    # Whether DETR sees the source as it is labelled. If it takes the dogs for cats, it can't
    # score a result, however good.
    is_seen_right: bool
    untouched: float
    calls: int


def _cases(image: Image.Image, label: Label) -> Iterator[Case]:
    for name, count in label.get("counts", {}).items():
        yield Case("more", image, name, (count, count + 1))
        if count:
            yield Case("fewer", image, name, (count, count - 1))
    if pair := label.get("left_of"):
        left, right = pair
        yield from (Case(ask, image, left, other=right) for ask in ("position", _UNMIRRORED))


def _mended(case: Case, mllm: Any, locator: Any, seed: int, job: Job) -> Run:
    from ...nodes.performing import Models

    models = Models(KeepsDrafts())
    checker = Checker(mllm, checklist_by_rule(case.prompt), budget=BUDGET, replans=False)
    tools = models.tools(aims=True, may_mirror=case.ask == "position")
    run = Run(Task(Plan("aligned"), seed, checker, locator=locator, tools=tools))
    run = start(run, to_tensor(case.image), job)
    while run.pending:
        run = step(run, models.carry_out(run, job), job)
    if run.error:
        raise RuntimeError(run.error)
    return run


def _shows(case: Case, image: Image.Image, detector: Any, is_result: bool) -> bool:
    """By DETR afresh: as wanted, for a result, and as labelled, for the source."""
    found = detector.locate(image, list(filter(None, [case.subject, case.other])), Job())
    own, others = (tuple(map(Box._make, found.get(n, ()))) for n in (case.subject, case.other))
    if case.counts:
        labelled, wanted = case.counts
        return len(own) == (wanted if is_result else labelled)
    if not (own and others):
        return False
    return (geometry.mean_centre(own, "x") > geometry.mean_centre(others, "x")) == is_result


def _keeps_the_rest(case: Case, result: Image.Image, locator: Any) -> bool:
    """Returns whether each thing that was not to go is still there, in its place or in another."""
    before, after = (_things(image, case.subject, locator) for image in (case.image, result))
    for name, looks in after:
        alike = (
            (_unlikeness(looks, thing[1]), i) for i, thing in enumerate(before) if thing[0] == name
        )
        distance, index = min(alike, default=(inf, 0))
        if distance < _MAX_UNLIKENESS:
            del before[index]
    to_go = max(0, case.counts[0] - case.counts[1]) if case.counts else 0
    return len(before) <= to_go and all(name == case.subject for name, _ in before)


def _things(image: Image.Image, subject: str, locator: Any) -> list[tuple[str, Tensor]]:
    """Returns the name and a thumbnail of each thing that DETR finds, but for specks and grounds."""
    return [
        (name, to_tensor(box.crop(image).resize((12, 12), Image.Resampling.BOX)))
        for name, boxes in locator.detector.locate(image, [subject], Job()).items()
        for box in map(Box._make, boxes)
        if name == subject or _MIN_THING_FRAME_SHARE < box.area < _MAX_THING_FRAME_SHARE
    ]


def _unlikeness(one: Tensor, other: Tensor) -> float:
    """Returns the median difference of two thumbnails, as they are or with one mirrored."""
    return min(float((one - view).abs().mean(-1).median()) for view in (other, other.flip(2)))


def _outcome(case: Case, mllm: Any, locator: Any, seed: int) -> Outcome:
    run = _mended(case, mllm, locator, seed, job := Job())
    source, result = run.history.picture(0), run.history.result
    actions = [
        action
        for n in run.history.lineage(run.history.best)
        if (action := run.history.attempts[n].action)
    ]
    (image,) = to_pil(result)
    return Outcome(
        case,
        image,
        [aim.repair for action in actions for aim in action.aims],
        # A picture that was left alone is not mended, whatever DETR makes of it.
        bool(actions)
        and _shows(case, image, locator.detector, is_result=True)
        and _keeps_the_rest(case, image, locator),
        _shows(case, case.image, locator.detector, is_result=False),
        float((source == result).all(-1).float().mean()),
        len(job.calls),
    )


def _second_opinion(outcomes: Sequence[Outcome], counter: Any) -> str:
    """Of the sources that it counts right."""

    def count(image: Image.Image, subject: str) -> int | None:
        return likeliest_count(counter.answer(image, [questions.how_many(noun(subject))], Job())[0])

    verdicts = []
    for own in progress(outcomes, "second opinion"):
        if own.case.counts and count(own.case.image, own.case.subject) == own.case.counts[0]:
            verdicts.append(count(own.result, own.case.subject) == own.case.counts[1])
    return f"{verdicts.count(True)} of {len(verdicts)}" if verdicts else ""


def _row(ask: str, own: Sequence[Outcome], counter: Any) -> list[Any]:
    def share(some: Sequence[Outcome]) -> str:
        return f"{[o.is_mended for o in some].count(True)} of {len(some)}"

    seen_right = [outcome for outcome in own if outcome.is_seen_right]
    calls = fmean(outcome.calls for outcome in own)
    return [ask, share(own), share(seen_right), _second_opinion(own, counter), calls]


def _write_sheet(outcomes: Sequence[Outcome]) -> Path:
    tiles = []
    for own in outcomes:
        done = ", ".join(own.repairs) or "left alone"
        tiles.append(sheets.Tile(own.case.image, own.case.prompt))
        tiles.append(
            sheets.Tile(own.result, done, "", sheets.GOOD if own.is_mended else sheets.BAD)
        )
    return write_picture(_SHEET, sheets.sheet([tiles], sheets.Style(8, 13)))


@torch.inference_mode()
def run(seed: int, full: bool, folder: Path | None = None) -> dict[str, Any]:
    cases = [case for pair in labelled_pictures(folder) for case in _cases(*pair)]
    import_host()
    from ...planners.mllms.local import LocalMLLM
    from ...planners.seeing.locators.detectors import Detector
    from ...planners.seeing.locators.sam2 import OutliningDetector, Sam2

    mllm, locator = LocalMLLM(SMOLVLM, Sampling()), OutliningDetector(Detector(DETR), Sam2(SAM2))
    outcomes = [_outcome(case, mllm, locator, seed) for case in progress(cases, "cases")]
    asks = ("fewer", "more", "position", _UNMIRRORED)
    by_ask = {ask: own for ask in asks if (own := [o for o in outcomes if o.case.ask == ask])}
    print(f"Wrote {_write_sheet([own for each in by_ask.values() for own in each])}\n")
    counter = LocalMLLM(SECOND_COUNTER, Sampling())
    header = (
        "asked for",
        "mended, of all",
        "of those that DETR can score",
        "by SmolVLM-500M",
        "judge's calls",
    )
    table(f"{folder}: drafts alone", header, [_row(*pair, counter) for pair in by_ask.items()])
    kept = [own.untouched for own in outcomes if own.case.counts and own.repairs]
    return {
        "mended": {
            ask: round(fmean(outcome.is_mended for outcome in outcomes), 4)
            for ask, outcomes in by_ask.items()
            if ask != _UNMIRRORED
        },
        "untouched": round(median(kept), 4) if kept else None,
    }
