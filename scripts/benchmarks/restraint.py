"""Whether Fix Image leaves a right photograph alone, and notices a thing that is missing from it."""

import json
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import torch
from PIL import Image

from ...common.job import Job
from ...common.mllm import Sampling
from ...common.pixels.pictures import to_tensor
from ...demo.graphs import DETR, SMOLVLM
from ...planners.checks.nouns import indefinite
from ...planners.checks.writing import best_checklist
from ...planners.loop.fix import start
from ...planners.loop.run import Run
from ...planners.loop.task import Checker, Task
from ...planners.plan import Plan
from ...planners.repairs.proposal import Tools
from ..harness.server import import_host
from . import briefed
from .labelled import labelled_pictures
from .measuring import progress, table

IN_VOCABULARY = "zebra giraffe elephant kite pizza banana airplane horse umbrella laptop".split()
BEYOND_VOCABULARY = (
    "penguin violin lighthouse pumpkin tiger snowman cactus rocket owl guitar".split()
)


class Decision(NamedTuple):
    prompt: str
    acts: bool
    # The questions that it holds to be wrong.
    wrong: Sequence[str]
    calls: int


def _first_decision(image: Image.Image, prompt: str, mllm: Any, locator: Any) -> Decision:
    job, tools = Job(), Tools(takes_drafts=True, paints=True, may_aim=True)
    checker = Checker(mllm, best_checklist(mllm, prompt, job), replans=False)
    run = Run(Task(Plan("aligned"), 0, checker, can_regenerate=True, locator=locator, tools=tools))
    run = start(run, to_tensor(image), job)
    wrong = [finding.check.question for finding in run.history.still_wrong]
    return Decision(prompt, bool(run.pending) or run.spent > 1, wrong, len(job.calls))


def _absent_things(captions: Sequence[str], rng: Random) -> list[str]:
    """From each list in turn, and never one that the caption names."""
    lists = [(IN_VOCABULARY, BEYOND_VOCABULARY)[place % 2] for place in range(len(captions))]
    rng.shuffle(lists)
    pairs = zip(captions, lists, strict=True)
    return [rng.choice([n for n in names if n not in caption.lower()]) for caption, names in pairs]


@torch.inference_mode()
def run(seed: int, full: bool, folder: Path | None = None) -> dict[str, Any]:
    photographs = [(image, label["prompt"]) for image, label in labelled_pictures(folder)]
    import_host()
    from ...planners.mllms.local import LocalMLLM
    from ...planners.seeing.locators.detectors import Detector

    witnesses = LocalMLLM(SMOLVLM, Sampling()), Detector(DETR)
    things = _absent_things([caption for _, caption in photographs], Random(seed))
    right, lacking, noticed = list[Decision](), list[Decision](), list[bool]()
    for (image, caption), thing in zip(progress(photographs, "photographs"), things, strict=True):
        right.append(_first_decision(image, caption, *witnesses))
        longer = f"{caption.rstrip('. ')}, and {indefinite(thing)}"
        lacking.append(own := _first_decision(image, longer, *witnesses))
        noticed.append(own.acts and any(thing in question for question in own.wrong))
    mistakes = [("disturbed", own) for own in right if own.acts]
    mistakes += [("missed", own) for own, saw in zip(lacking, noticed, strict=True) if not saw]
    rows = [[kind, own.prompt, json.dumps(own.wrong)] for kind, own in mistakes]
    table("Its mistakes", ["", "prompt", "held to be wrong"], rows)
    disturbed = fmean(own.acts for own in right)
    figures = {"disturbed": round(disturbed, 4), "noticed": round(fmean(noticed), 4)}
    row = [*figures.values(), fmean(own.calls for own in right)]
    table(f"{folder}: {len(right)} photographs", [*figures, "judge's calls on a right one"], [row])
    if full:
        briefed.report()
    return figures
