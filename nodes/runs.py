"""What Fix Image and the open loop share: how a batch's runs begin, and the outputs they end in."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import torch
from comfy import model_management
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..common import compat, seeds
from ..common.job import FAILURES_KEY, usage
from ..common.pixels import sheets
from ..common.pixels.layers import digest_of
from ..common.pixels.pictures import join_batches
from ..planners.loop import report, sheet
from ..planners.loop.choices import read_choices, tag_of, with_choices
from ..planners.loop.run import Run
from ..planners.loop.task import MAX_BUDGET, Checker
from . import host
from .base import Scores, ScoresSocket, as_image, as_json
from .failures import count_failure, failures_so_far
from .graph import Graph
from .panel import Panel, announce_earlier_run

AIMED, _SENTENCES = "aimed", "sentences"


def budget_input(tooltip: str) -> io.Input:
    limits = {"min": 1, "max": MAX_BUDGET}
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


def wanted_outputs() -> list[str]:
    """Returns those of the attempts and the sheet that a node reads. They are made only then."""
    graph = Graph(host.running_prompt())
    node = graph.original(host.running_node())
    return [output for output in ("attempts", "history") if graph.is_read(node, output)]


def fingerprint() -> str:
    """Returns what the host's cache can't see from the running node's inputs."""
    announce_earlier_run()
    # The panel knows nodes by their ids, which change when they are packed into a subgraph.
    node_ids = sorted(Graph(host.running_prompt()).upstream(host.running_node()))
    return f"{failures_so_far()} {wanted_outputs()} {node_ids}"


def begin(
    runs: Sequence[Run], images: Tensor, choices: str, graph: Graph
) -> tuple[list[Run], Panel]:
    """Returns a batch's runs with their own seeds, the store and the user's orders, and their panel."""
    parsed, store = read_choices(choices), host.image_store()
    store.begin(host.current_job().run)
    setup, prepared = tag_of(graph.upstream_widget_values(host.display_node_id())), []
    for index, run in enumerate(runs):
        # Images that regenerate from one prompt must not all come out alike.
        seed = seeds.derive(run.task.seed, "image", index) if index else run.task.seed
        run = replace(run, task=replace(run.task, seed=seed), store=store)
        prepared.append(run.note(*compat.missing_name_warnings()).override(setup=setup))
    prepared = with_choices(prepared, list(map(digest_of, images.split(1))), parsed)
    return prepared, Panel.open(graph, prepared)


def finish(
    runs: Sequence[Run], calls: Sequence[tuple[int, int]], wanted: Collection[str], found: str = ""
) -> io.NodeOutput:
    """Returns the node's outputs, and tells the page of any run that was cut short."""
    device = model_management.intermediate_device()
    images = torch.cat([run.history.result for run in runs]).to(device)
    history = ExecutionBlocker(None)
    if "history" in wanted:
        history = as_image(sheets.sheet([sheet.tiles(run) for run in runs]))
    failure, entries = report.failure_message(runs), list(map(report.as_json, runs))
    summary = {"failed": bool(failure), "images": entries, "mllm": usage(calls)}
    if found:
        summary["found"] = found
    if failure:
        count_failure()
        host.current_job().say(failure)
        host.show_failure(failure)
    attempts = ExecutionBlocker(None)
    if "attempts" in wanted:
        pictures = [run.history.picture(step) for run in runs for step in range(run.spent)]
        attempts = join_batches(pictures).to(device)
    scores = ExecutionBlocker(
        "Connect a checker to Plan Iterator in order to use the scores output."
    )
    if runs[0].task.checker:
        scores = Scores(score for run in runs for score in report.scores(run))
    ui = {FAILURES_KEY: [failure]} if failure else None
    return io.NodeOutput(images, history, as_json(summary), attempts, scores, ui=ui)
