"""How often each witness is right about each kind of check, and what an image costs."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import torch
from PIL import Image

from ...common.job import Job
from ...common.mllm import Answer, Question, Sampling, look_by_answering
from ...common.pixels.boxes import Boxes
from ...common.pixels.pictures import to_pil
from ...demo.graphs import DETR, SMOLVLM
from ...demo.judge import ExactJudge, is_true
from ...demo.lessons import scatter
from ...demo.scenes import COLOURS, SHAPES, Thing, render
from ...planners.checks.check import Check
from ...planners.checks.kinds import KINDS
from ...planners.checks.nouns import Noun, number_word
from ...planners.english.grammar import noun
from ...planners.seeing import witnesses
from ...planners.seeing.inspector import Inspector
from ..harness.server import import_host
from .labelled import labelled_pictures
from .measuring import progress, table

SCENES = 12


@dataclass(frozen=True)
class Case:
    image: Image.Image
    # Each question, and whether yes is right.
    truths: Sequence[tuple[str, bool]]


def _count_question(thing: Noun, count: int) -> str:
    return f"{'Is' if count == 1 else 'Are'} there exactly {number_word(count)} {thing.form_for_count(count)}?"


def _drawn(rng: Random) -> Case:
    """Several of one shape and one of another, with a true and a false question of each kind."""
    (several, single, missing), colours = rng.sample(SHAPES, 3), rng.sample(list(COLOURS), 3)
    count = rng.randint(1, 4)
    scene = scatter(rng, [*[Thing(colours[0], several)] * count, Thing(colours[1], single)])
    wrong = rng.choice([n for n in (count - 1, count + 1) if n])
    asked = [
        *(f"Is there a {shape}?" for shape in (single, missing)),
        *(f"Is there no {shape}?" for shape in (single, missing)),
        *(_count_question(noun(several), n) for n in (count, wrong)),
        *(f"Is the {single} {colour}?" for colour in colours[1:]),
        *(f"Is the {single} to the {side} of the {several}?" for side in ("left", "right")),
    ]
    return Case(to_pil(render(scene)[None])[0], [(q, is_true(scene, q)) for q in asked])


def _labelled(label: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Counts and positions become questions, half of them true."""
    yield from ((question, bool(truth)) for question, truth in label.get("checks", {}).items())
    for name, count in label.get("counts", {}).items():
        for wrong in (count + 1, count - 1 if count > 1 else count + 2):
            yield from ((_count_question(noun(name), n), n == count) for n in (count, wrong))
    if pair := label.get("left_of"):
        for first, second in (pair, reversed(pair)):
            for side in ("left", "right"):
                yield (
                    f"Is the {first} to the {side} of the {second}?",
                    (first == pair[0]) == (side == "left"),
                )


def read_folder(folder: Path) -> list[Case]:
    return [Case(image, list(_labelled(label))) for image, label in labelled_pictures(folder)]


class _Counted:
    """Counts an inspector's visits. Below it answers are remembered, so no row waits for them twice."""

    def __init__(self, mllm: Any, locator: Any) -> None:
        self.mllm, self.locator, self.visits = mllm, locator, 0

    def _answer(self, image: Image.Image, questions: Sequence[Question], job: Job) -> list[Answer]:
        self.visits += 1
        return list(map(witnesses.ask(self.mllm, image, questions, job), questions))

    def _locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, Boxes]:
        self.visits += 1
        return witnesses.locate(self.locator, image, subjects, job)

    def inspector(self, is_open: bool) -> Inspector:
        def witness(of: Any, **methods: Any) -> Any:
            return SimpleNamespace(
                grade=getattr(of, "grade", ""), identity=uuid.uuid4().hex, **methods
            )

        asking = (
            {"answer": self._answer}
            if is_open
            else {"look": partial(look_by_answering, self._answer)}
        )
        return Inspector(
            witness(self.mllm, **asking),
            self.locator and witness(self.locator, locate=self._locate),
        )


def measure(
    cases: Sequence[Case], mllm: Any, locator: Any, is_open: bool
) -> tuple[dict[str, float], float]:
    """Accuracy by kind, where a check that isn't failed counts as passed, and calls an image."""
    counted, right = _Counted(mllm, locator), defaultdict(list)
    inspector = counted.inspector(is_open)
    for case in progress(cases, "images"):
        seen = inspector.inspect(case.image, [Check(q) for q, _ in case.truths], Job())
        for finding, (_, truth) in zip(seen.findings, case.truths, strict=True):
            passes = (
                finding.verdict != "failed"
                if is_open
                else (finding.as_written_probability or 0) > 0.5
            )
            right[finding.check.claim.kind].append(passes == truth)
    return {kind: fmean(right[kind]) for kind in KINDS if kind in right}, counted.visits / len(
        cases
    )


def _compare(
    title: str, cases: Sequence[Case], mllm: Any, locators: Mapping[str, Any]
) -> dict[str, Any]:
    results = {
        "SmolVLM, yes or no": measure(cases, mllm, None, is_open=False),
        "SmolVLM, inspected": measure(cases, mllm, None, is_open=True),
        **{
            f"with {name}": measure(cases, mllm, own, is_open=True)
            for name, own in locators.items()
        },
    }
    accuracy, calls = next(reversed(results.values()))
    asked: list[str] = [Check(question).claim.kind for case in cases for question, _ in case.truths]
    header = ["witnesses", *(f"{kind} ({asked.count(kind)})" for kind in accuracy), "calls"]
    table(
        f"{title}: {len(cases)} images",
        header,
        [[name, *own.values(), n] for name, (own, n) in results.items()],
    )
    return {
        "accuracy": {kind: round(share, 4) for kind, share in accuracy.items()},
        "calls": round(calls, 2),
    }


@torch.inference_mode()
def run(seed: int, full: bool, folder: Path | None = None) -> dict[str, Any]:
    labelled = read_folder(folder) if folder else []
    import_host()
    from ...planners.mllms.local import LocalMLLM
    from ...planners.seeing.locators.detectors import Detector

    rng, mllm = Random(seed), LocalMLLM(SMOLVLM, Sampling())
    scenes = [_drawn(rng) for _ in range(SCENES * (5 if full else 1))]
    drawn = _compare("Drawn shapes", scenes, mllm, {"the exact locator": ExactJudge()})
    return _compare(str(folder), labelled, mllm, {"DETR": Detector(DETR)}) if labelled else drawn
