"""The `fix` command, which mends a folder of finished pictures."""

import hashlib
import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..common.files import change_stamp, named_by_us, write_file
from . import summary
from .client import Json
from .copies import Copies
from .fixing import DEFAULT_WORKFLOW, FixingWorkflow, InspectingWorkflow
from .originals import Folder, read_folder
from .report_files import check_report_is_ours
from .shortlist import Shortlist
from .store import STRUCK, Store, open_store, prompt_digest
from .sweep import sweep
from .terminal import record_current_prompts, require_node, say, server_urls
from .workflow import read_workflow

_MAX_NAMES_SAID = 20


def _choose_graph(args: Namespace, output: Path) -> Json:
    """Returns the graph of --workflow, or else of the default template.

    A resumed run goes on with the template that it began with, even if an update has changed it.
    """
    store = Store(output)
    is_resumed = not args.workflow and (output / "run.json").exists()
    if is_resumed and any(store.success_by_key().values()):
        return dict(store.settings["recipe"].get("graph") or read_workflow(DEFAULT_WORKFLOW))
    return read_workflow(args.workflow or DEFAULT_WORKFLOW)


def _build_workflow(
    args: Namespace, output: Path, workflow_class: type[FixingWorkflow]
) -> FixingWorkflow:
    """Returns the workflow to run, with its Load Image node as the stage before mending."""
    graph = _choose_graph(args, output)
    prompt_node = require_node(graph, args.prompt_node, "--prompt-node")
    after_node = require_node(graph, args.after, "--after")
    (loader,) = workflow_class(graph, prompt_node, {"after": after_node}).loaders
    return workflow_class(
        graph, prompt_node, {"before": loader, "after": after_node}, scores_steps=False
    )


def _dry_run(
    args: Namespace, folder: Folder, output: Path, workflow: FixingWorkflow, shortlist: Shortlist
) -> int:
    """Lists what would be mended in to-mend.csv, and returns the exit status."""
    recipe = asdict(workflow)
    # Each workflow has a store of its own, since the list must describe the workflow named now.
    recipe_digest = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:12]
    finished = Store(output).success_by_key()
    tasks = [task for task in folder.tasks if not finished.get(task.key)]
    with open_store(output / "dry-run" / recipe_digest, recipe) as store:
        folder.save_index(output)
        store.set_current_prompts({prompt_digest(task.key): task.number for task in tasks}, 1)
        failed_count = sweep(workflow, tasks, server_urls(args), store)
        faults = {
            result["name"]: wrong
            for result in store.results()
            if "error" not in result and (wrong := " ".join(summary.still_wrong(result)))
        }
        shortlist.add(faults)
    for picture, wrong in faults.items():
        say(f"{picture} fails: {wrong}")
    if finished_count := len(folder.tasks) - len(tasks):
        say(f"{finished_count} of {len(folder.tasks)} pictures are done already.")
    if failed_count:
        say(
            f"{failed_count} of {len(tasks)} pictures could not be inspected. Run this again to retry."
        )
    if inspected_count := len(tasks) - failed_count:
        say(f"It would mend {len(faults)} of the {inspected_count} that it inspected.")
    if faults:
        say(f"To leave one out, set its mend to no in {shortlist.file}.")
    return 1 if failed_count or folder.skipped else 0


def _report_if_changed(store: Store) -> None:
    """Writes the report only if it is out of date, since that decodes every picture it shows."""
    page = store.folder / "report.html"
    digest_file = store.folder / ".reported"

    def state_digest() -> bytes:
        records = [store.results(), store.skipped(), store.copies(), store.untried_count()]
        stamps = [change_stamp(file) for file in (page, page.with_suffix(".csv")) if file.exists()]
        return hashlib.sha256(json.dumps([records, stamps]).encode()).hexdigest().encode()

    if not (digest_file.exists() and digest_file.read_bytes() == state_digest()):
        from .report import write_report  # Its libraries take seconds to load.

        write_report([store.folder], page)
        write_file(digest_file, state_digest(), named_by_us)


def _mend(
    args: Namespace, folder: Folder, output: Path, workflow: FixingWorkflow, shortlist: Shortlist
) -> int:
    """Mends the pictures into `fixed/`, writes the report, and returns the exit status."""
    check_report_is_ours(output / "report.html")
    with open_store(output, asdict(workflow)) as store:
        folder.save_index(output)
        shortlist.save()
        record_current_prompts(folder.tasks, store, "pictures or prompts have changed, or are gone")
        copies = Copies(store, folder.tasks)
        try:
            copies.synchronise()
            failed_count = sweep(workflow, folder.tasks, server_urls(args), store, copies.write)
        finally:
            store.set_skipped(
                folder.skipped | copies.failures | dict.fromkeys(shortlist.struck, STRUCK)
            )
            _report_if_changed(store)
    for name, cause in copies.failures.items():
        say(f"Skipped {name}: {cause}.")
    if copies.set_aside_count:
        say(
            f"{copies.set_aside_count} earlier copies were replaced, and are in {output / 'set-aside'}."
        )
    done = len(folder.tasks) - failed_count - len(copies.failures)
    total = len(folder.tasks) + len(folder.skipped)
    say(f"{done} of {total} pictures are in {output / 'fixed'}. Open {output / 'report.html'}.")
    if failed_count:
        say("Run this again to retry those that failed.")
    return 0 if done == total else 1


def _say_names(heading: str, names: Sequence[str]) -> None:
    if names:
        more = f", and {rest} more" if (rest := len(names[_MAX_NAMES_SAID:])) else ""
        say(f"{heading}: {', '.join(names[:_MAX_NAMES_SAID])}{more}.")


def fix(args: Namespace) -> int:
    """Mends the folder, or with --dry-run only inspects it. Returns the exit status."""
    output = args.output or Path("runs", f"fix-{args.folder.resolve().name}")
    workflow = _build_workflow(args, output, InspectingWorkflow if args.dry_run else FixingWorkflow)
    folder = read_folder(args.folder, output, args.prompts)
    shortlist = Shortlist(output, folder)
    folder = folder.as_amended(shortlist.prompts, set(shortlist.struck))
    for name, cause in folder.skipped.items():
        say(f"Skipped {name}: {cause}.")
    for name in folder.missing:
        say(f"The table names {name}, which is not in the folder.")
    if not (folder.tasks or shortlist.struck):
        raise ValueError("No picture has a prompt and can be read.")
    _say_names("Left out, since you struck them from to-mend.csv", shortlist.struck)
    _say_names("With the prompt in to-mend.csv", list(shortlist.prompts))
    _say_names("Not the picture that to-mend.csv lists under its name", shortlist.namesakes)
    _say_names("Rows of to-mend.csv that name no picture in the folder", shortlist.strays)
    return (_dry_run if args.dry_run else _mend)(args, folder, output, workflow, shortlist)
