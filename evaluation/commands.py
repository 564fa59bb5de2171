"""The `run`, `report` and `mine` commands."""

from argparse import Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ..common.mllm import Sampling
from ..planners.mllms.api import ApiMLLM
from . import summary
from .changes import Pairing
from .mining import Miner
from .prompts import PromptFile, read_lines, read_prompt_file
from .proposals import SEED_PATTERNS, Proposer
from .report import write_report
from .store import Journal, open_store
from .sweep import MAX_TASKS, sweep
from .terminal import record_current_prompts, require_node, say, server_urls
from .worker import tasks_for
from .workflow import Workflow, find_node, fix_nodes, read_workflow

_MAX_PATTERNS = 100
_PICTURE_COLUMNS = {"image", "img", "picture", "photo", "file", "filename", "path"}


def _warn_of_ignored_columns(prompt_file: PromptFile, file_name: str, workflow: Workflow) -> None:
    """Warns of the prompt file's unused columns. Raises if one names pictures to load."""
    picture_columns = [
        column for column in prompt_file.ignored if set(column.split()) & _PICTURE_COLUMNS
    ]
    if picture_columns and workflow.loaders:
        raise ValueError(
            f"{file_name} has the column {picture_columns[0]}, but a sweep loads no pictures: every prompt would "
            "get the one in the workflow's Load Image. Use `fix`, or remove the column."
        )
    if prompt_file.ignored:
        say(f"These columns of {file_name} are ignored: {', '.join(prompt_file.ignored)[:300]}.")


def run(args: Namespace) -> int:
    """Sends each prompt through the workflow, and returns the exit status."""
    graph = read_workflow(args.workflow)
    prompt_file = read_prompt_file(args.prompts, args.column)
    before = (
        require_node(graph, args.before, "--before") if args.before else find_node(graph, "before")
    )
    stages = {"before": before} if before else {}
    stages["after"] = require_node(graph, args.after, "--after")
    workflow = Workflow(
        graph, require_node(graph, args.prompt_node, "--prompt-node"), stages, args.steps
    )
    _warn_of_ignored_columns(prompt_file, args.prompts.name, workflow)
    prompts = prompt_file.prompts[: args.limit]
    if len(prompts) * args.seeds > MAX_TASKS:
        raise ValueError(f"Prompts times seeds is over the limit of {MAX_TASKS:,}. Use --limit.")
    if args.seeds > 1 and not workflow.has_seed:
        raise ValueError("--seeds needs a workflow with a typed seed or noise_seed.")
    if not (workflow.has_judge or fix_nodes(graph)):
        say("The workflow has no Score Image node, so this collects images only.")
    if workflow.has_fixed_checklist and not all(prompt.questions for prompt in prompts):
        say(
            "Warning: Score Image's checklist is not made from the prompt node, so every prompt is "
            "scored on the same questions. Wire the prompt to the Checklist node's text."
        )
    tasks = list(tasks_for(prompts, args.seeds))
    folder = args.output or Path("runs", f"{args.workflow.stem}-{args.prompts.stem}")
    with open_store(folder, asdict(workflow)) as store:
        record_current_prompts(
            tasks_for(prompt_file.prompts, seeds=1),
            store,
            "prompts are no longer in the file",
            args.seeds,
        )
        failed_count = sweep(workflow, tasks, server_urls(args), store)
    say(f"{len(tasks) - failed_count} of {len(tasks)} results are in {folder}.")
    say(
        "Run this again to retry the rest." if failed_count else f"Next: grape-moce report {folder}"
    )
    return 1 if failed_count else 0


def report(args: Namespace) -> int:
    """Writes the report, prints its main figures, and returns the exit status."""
    if args.output.suffix.lower() not in (".html", ".htm"):
        raise ValueError("--output must end in .html. The CSV goes beside it.")
    for run in (runs := write_report(args.runs, args.output)):
        if run.untried_count:
            say(f"{run.name} is unfinished: {run.untried_count} results were never tried.")
        if run.tally:
            counts = (f"{count} {change}" for change, (count, _) in run.tally.items())
            say(f"{run.name}, pictures: {', '.join(counts)}")
        for measure, row in summary.estimates_by_measure(run.results).items():
            estimates = (f"{column} {estimate:.3f}" for column, estimate in row.items())
            say(f"{run.name}, {measure}: {', '.join(estimates)}")
    first, *others = runs
    for other in others:
        names = {"first": first.name, "second": other.name}
        pairing = Pairing.of(first.pictures, other.pictures)
        verdict = f"{names[pairing.winner]} is better" if pairing.winner else pairing.why_no_winner
        say(f"{other.name} against {first.name}: {verdict}.")
    say(f"Wrote {args.output} and {args.output.with_suffix('.csv')}.")
    return 0


def mine(args: Namespace) -> int:
    """Mines the concept pairs that a model fails on, and returns the exit status."""
    graph = read_workflow(args.workflow)
    image_title = args.image or ("before" if find_node(graph, "before") else "after")
    prompt_node = require_node(graph, args.prompt_node, "--prompt-node")
    image_node = require_node(graph, image_title, "--image")
    workflow = Workflow(graph, prompt_node, {"after": image_node}, bare=True)
    if not (workflow.has_judge and workflow.has_seed):
        raise ValueError("Mining needs a workflow with a Score Image node and a typed seed.")
    patterns = read_lines(args.patterns) if args.patterns else SEED_PATTERNS
    if not 0 < len(patterns) <= _MAX_PATTERNS:
        raise ValueError(
            f"There are {len(patterns)} patterns. Give 1 to {_MAX_PATTERNS}, one a line."
        )
    llm = ApiMLLM(args.profiles, args.profile, args.model, Sampling(0.8, 4096))
    with open_store(args.output, asdict(workflow)) as store:
        proposer = Proposer(llm, Journal(store.folder / "proposals.jsonl", ("about", "answer")))
        miner = Miner(
            proposer, partial(sweep, workflow, urls=server_urls(args), store=store), store, say
        )
        try:
            miner.mine(patterns, args.rounds, args.pairs)
        finally:
            written_count = miner.write(args.level) if miner.ratings else 0
    say(f"{written_count} of {len(miner.ratings)} pairs are in {args.output / 'prompts.jsonl'}.")
    say("All are in ratings.csv. To overrule one, put it in overrules.csv and run this again.")
    return 1 if miner.unrated_count else 0
