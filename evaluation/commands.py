"""What `run`, `report` and `mine` do with their arguments. Each returns an exit status."""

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
from .terminal import retire_dropped, say, servers, titled
from .worker import tasks_for
from .workflow import Workflow, find_node, read_workflow

_MAX_PATTERNS = 100
_PICTURE_COLUMNS = {"image", "img", "picture", "photo", "file", "filename", "path"}


def _mention_ignored(file: PromptFile, name: str, workflow: Workflow) -> None:
    pictures = [column for column in file.ignored if set(column.split()) & _PICTURE_COLUMNS]
    if pictures and workflow.loaders:
        raise ValueError(
            f"{name} has the column {pictures[0]}, but a sweep loads no pictures: every prompt would "
            "get the one in the workflow's Load Image. Use `fix`, or remove the column."
        )
    if file.ignored:
        say(f"These columns of {name} are ignored: {', '.join(file.ignored)[:300]}.")


def run(given: Namespace) -> int:
    graph, file = read_workflow(given.workflow), read_prompt_file(given.prompts, given.column)
    before = titled(graph, given.before, "--before") if given.before else find_node(graph, "before")
    stages = {"before": before} if before else {}
    stages["after"] = titled(graph, given.after, "--after")
    workflow = Workflow(
        graph, titled(graph, given.prompt_node, "--prompt-node"), stages, given.steps
    )
    _mention_ignored(file, given.prompts.name, workflow)
    prompts = file.prompts[: given.limit]
    if len(prompts) * given.seeds > MAX_TASKS:
        raise ValueError(f"Prompts times seeds is over the limit of {MAX_TASKS:,}. Use --limit.")
    if given.seeds > 1 and not workflow.has_seed:
        raise ValueError("--seeds needs a workflow with a typed seed or noise_seed.")
    if not workflow.has_judge:
        say("The workflow has no Score Image node, so this collects images only.")
    if workflow.has_fixed_checklist and not all(prompt.questions for prompt in prompts):
        say(
            "Warning: Score Image's checklist is not made from the prompt node, so every prompt is "
            "scored on the same questions. Wire the prompt to the Checklist node's text."
        )
    tasks = list(tasks_for(prompts, given.seeds))
    folder = given.output or Path("runs", f"{given.workflow.stem}-{given.prompts.stem}")
    with open_store(folder, asdict(workflow)) as store:
        retire_dropped(tasks_for(file.prompts, seeds=1), store, "prompts are no longer in the file")
        failed = sweep(workflow, tasks, servers(given), store)
    say(f"{len(tasks) - failed} of {len(tasks)} results are in {folder}.")
    say("Run this again to retry the rest." if failed else f"Next: grape-moce report {folder}")
    return 1 if failed else 0


def report(given: Namespace) -> int:
    if given.output.suffix.lower() not in (".html", ".htm"):
        raise ValueError("--output must end in .html. The CSV goes beside it.")
    for run in (runs := write_report(given.runs, given.output)):
        if run.tally:
            counts = (f"{count} {change}" for change, (count, _) in run.tally.items())
            say(f"{run.name}, pictures: {', '.join(counts)}")
        for measure, row in summary.scores(run.results).items():
            say(f"{run.name}, {measure}: " + ", ".join(f"{k} {v:.3f}" for k, v in row.items()))
    first, *others = runs
    for other in others:
        names = {"first": first.name, "second": other.name}
        winner = names.get(Pairing.of(first.pictures, other.pictures).winner or "")
        verdict = f"{winner} is better" if winner else "these prompts can't tell them apart"
        say(f"{other.name} against {first.name}: {verdict}.")
    say(f"Wrote {given.output} and {given.output.with_suffix('.csv')}.")
    return 0


def mine(given: Namespace) -> int:
    graph = read_workflow(given.workflow)
    plain = given.image or ("before" if find_node(graph, "before") else "after")
    prompt, image = (
        titled(graph, given.prompt_node, "--prompt-node"),
        titled(graph, plain, "--image"),
    )
    workflow = Workflow(graph, prompt, {"after": image}, bare=True)
    if not (workflow.has_judge and workflow.has_seed):
        raise ValueError("Mining needs a workflow with a Score Image node and a typed seed.")
    patterns = read_lines(given.patterns) if given.patterns else SEED_PATTERNS
    if not 0 < len(patterns) <= _MAX_PATTERNS:
        raise ValueError(
            f"There are {len(patterns)} patterns. Give 1 to {_MAX_PATTERNS}, one a line."
        )
    llm = ApiMLLM(given.profiles, given.profile, given.model, Sampling(0.8, 4096))
    with open_store(given.output, asdict(workflow)) as store:
        proposer = Proposer(llm, Journal(store.folder / "proposals.jsonl", ("about", "answer")))
        miner = Miner(
            proposer, partial(sweep, workflow, urls=servers(given), store=store), store, say
        )
        try:
            miner.mine(patterns, given.rounds, given.pairs)
        finally:
            kept = miner.write(given.level) if miner.ratings else 0
    say(f"{kept} of {len(miner.ratings)} pairs are in {given.output / 'prompts.jsonl'}.")
    say("All are in ratings.csv. To overrule one, put it in overrules.csv and run this again.")
    return 1 if miner.unrated else 0
