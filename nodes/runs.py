"""What Fix Image and the open loop share: how a batch's runs begin, and the outputs they end in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from comfy import model_management
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..common import compat, seeds
from ..common.job import FAILURES, usage
from ..common.pixels import sheets
from ..common.pixels.pictures import joined
from ..planners.loop import policy, report
from ..planners.loop.choices import read_choices, setup_tag, tag_of, with_choices
from ..planners.loop.image_store import digest_of
from ..planners.loop.state import Checker, Run
from . import host
from .base import Scores, ScoresSocket, as_image, as_json
from .failures import count_failure, failures_so_far
from .graph import Graph
from .panel import Panel, announce_earlier_run

AIMED, _SENTENCES = "aimed", "sentences"


class Begun(NamedTuple):
    runs: list[Run]
    panel: Panel


def budget_input(tooltip: str) -> io.Input:
    limits = {"min": 1, "max": policy.MAX_BUDGET}
    return io.Int.Input("budget", optional=True, default=Checker.budget, **limits, tooltip=tooltip)


def protect_input() -> io.Input:
    tooltip = "The white area stays exactly as it is, whatever the editor does."
    return io.Mask.Input("protect", optional=True, tooltip=tooltip)


def repairs_input() -> io.Input:
    tooltip = "aimed: erase, copy and move things in pixels, and repaint only there. sentences: each edit is of the whole frame."
    choices = [AIMED, _SENTENCES]
    return io.Combo.Input("repairs", choices, optional=True, default=AIMED, tooltip=tooltip)


def choices_input() -> io.Input:
    tooltip = "What you chose in the panel, as JSON. Clear it to undo all of that."
    return io.String.Input("choices", optional=True, default="", tooltip=tooltip)


def outputs() -> list[io.Output]:
    return [
        io.Image.Output(display_name="image", tooltip="The results, at the size they came in."),
        io.Image.Output(display_name="history", tooltip="A captioned sheet of every step."),
        io.String.Output(
            display_name="report",
            tooltip="JSON: each attempt, why the loop stopped, what is still wrong, calls and tokens.",
        ),
        io.Image.Output(
            display_name="attempts", tooltip="Every attempt at full size, each original first."
        ),
        ScoresSocket.Output(
            display_name="scores",
            tooltip="With a judge, for each attempt: the share of checks that are met, from 0 to 1.",
        ),
    ]


def wants_attempts() -> bool:
    """They come back from the disk only for a node that reads them."""
    return Graph(host.running_prompt()).is_read(host.running_node(), "attempts")


def cache_key() -> str:
    """What the host's cache can't see from the running node's inputs."""
    announce_earlier_run()
    return f"{failures_so_far()} {wants_attempts()}"


def begin(fresh: Sequence[Run], images: Tensor, choices: str, graph: Graph) -> Begun:
    """One run for each image, all with the typed seed."""
    chosen, store = read_choices(choices), host.image_store()
    store.begin(host.current_job().run)
    setup, runs = setup_tag(graph.settings(host.shown_node())), []
    for index, own in enumerate(fresh):
        # Images that regenerate from one prompt must not all come out alike.
        seed = seeds.derive(own.seed, "image", index) if index else own.seed
        runs.append(
            replace(
                own,
                seed=seed,
                store=store,
                notes=(*own.notes, *compat.shortfalls()),
                helm=replace(own.helm, setup=setup),
            )
        )
    tags = [tag_of(run, digest_of(image)) for run, image in zip(runs, images.split(1), strict=True)]
    runs = [with_choices(run, chosen, number, tags) for number, run in enumerate(runs, 1)]
    return Begun(runs, Panel.open(graph, runs, tags))


def _announce_failure(failure: str) -> None:
    count_failure()
    host.current_job().say(failure)
    host.show_failure(failure)


def finish(
    runs: Sequence[Run], calls: Sequence[tuple[int, int]], with_attempts: bool
) -> io.NodeOutput:
    device = model_management.intermediate_device()
    images = torch.cat([run.picture(run.chosen) for run in runs]).to(device)
    sheet = as_image(sheets.sheet([report.tiles(run) for run in runs]))
    failure = report.failure(runs)
    summary = {
        "failed": bool(failure),
        "images": list(map(report.report, runs)),
        "mllm": usage(calls),
    }
    if failure:
        _announce_failure(failure)
    attempts = ExecutionBlocker(None)
    if with_attempts:
        every = [run.picture(step) for run in runs for step in range(len(run.attempts))]
        attempts = joined(every).to(device)
    scores = ExecutionBlocker(
        "Connect a checker to Plan Iterator in order to use the scores output."
    )
    if runs[0].checker:
        scores = Scores(score for run in runs for score in report.scores(run))
    return io.NodeOutput(
        images,
        sheet,
        as_json(summary),
        attempts,
        scores,
        ui={FAILURES: [failure]} if failure else None,
    )
