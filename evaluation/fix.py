"""The `fix` command."""

import hashlib
import json
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from ..common.files import named_by_us, stamp_of, write_file
from . import summary
from .client import Json
from .copies import Copies
from .fixing import USUAL_WORKFLOW, FixingWorkflow, InspectingWorkflow
from .originals import Folder, read_folder
from .shortlist import Shortlist
from .store import Store, open_store
from .sweep import sweep
from .terminal import retire_dropped, say, servers, titled
from .workflow import read_workflow

_STRUCK = "you struck it from to-mend.csv"


def _graph(given: Namespace, output: Path) -> Json:
    """A run goes on with the template that it began with, though an update has changed that."""
    store = Store(output)
    if not given.workflow and (output / "run.json").exists() and any(store.outcomes().values()):
        return dict(store.settings["recipe"].get("graph") or read_workflow(USUAL_WORKFLOW))
    return read_workflow(given.workflow or USUAL_WORKFLOW)


def _workflow(given: Namespace, output: Path, kind: type[FixingWorkflow]) -> FixingWorkflow:
    graph = _graph(given, output)
    prompt, after = (
        titled(graph, given.prompt_node, "--prompt-node"),
        titled(graph, given.after, "--after"),
    )
    (loader,) = kind(graph, prompt, {"after": after}).loaders
    return kind(graph, prompt, {"before": loader, "after": after}, scores_steps=False)


def _faults(record: Json) -> str:
    return " ".join(question for loop in summary.looped(record) for question in loop["still_wrong"])


def _inspect(
    given: Namespace, folder: Folder, output: Path, workflow: FixingWorkflow, struck: list[str]
) -> int:
    recipe = asdict(workflow)
    # Each workflow has its own, since the list is about the one that is given now.
    name = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:12]
    with open_store(output / "dry-run" / name, recipe) as store:
        folder.remember(output)
        retire_dropped(folder.tasks, store, "pictures or prompts have changed, or are gone")
        failed = sweep(workflow, folder.tasks, servers(given), store)
        results = (own for own in store.results() if "error" not in own)
        faults = {own["name"]: (_faults(own), own["prompt"]) for own in results if _faults(own)}
        (shortlist := Shortlist(output)).write(faults, struck)
    for picture, (wrong, _) in faults.items():
        say(f"{picture} fails: {wrong}")
    if failed:
        say(
            f"{failed} of {len(folder.tasks)} pictures could not be inspected. Run this again to retry."
        )
    if inspected := len(folder.tasks) - failed:
        say(f"It would mend {len(faults)} of the {inspected} that it inspected.")
    if faults:
        say(f"To leave one out, delete its row in {shortlist.file}.")
    return 1 if failed or folder.skipped else 0


def _report_if_changed(store: Store) -> None:
    """A report decodes every picture that it shows."""
    page, note = store.folder / "report.html", store.folder / ".reported"

    def state() -> bytes:
        records = [store.results(), store.skipped(), store.copies()]
        stamps = [stamp_of(own) for own in (page, page.with_suffix(".csv")) if own.exists()]
        return hashlib.sha256(json.dumps([records, stamps]).encode()).hexdigest().encode()

    if not (note.exists() and note.read_bytes() == state()):
        from .report import write_report  # Its libraries take seconds to load.

        write_report([store.folder], page)
        write_file(note, state(), named_by_us)


def _mend(
    given: Namespace, folder: Folder, output: Path, workflow: FixingWorkflow, struck: list[str]
) -> int:
    with open_store(output, asdict(workflow)) as store:
        folder.remember(output)
        retire_dropped(folder.tasks, store, "pictures or prompts have changed, or are gone")
        copies = Copies(store, folder.tasks)
        try:
            copies.settle()
            failed = sweep(workflow, folder.tasks, servers(given), store, copies.write)
        finally:
            store.set_skipped(folder.skipped | copies.failures | dict.fromkeys(struck, _STRUCK))
            _report_if_changed(store)
    for name, cause in copies.failures.items():
        say(f"Skipped {name}: {cause}.")
    done = len(folder.tasks) - failed - len(copies.failures)
    total = len(folder.tasks) + len(folder.skipped)
    say(f"{done} of {total} pictures are in {output / 'fixed'}. Open {output / 'report.html'}.")
    if failed:
        say("Run this again to retry those that failed.")
    return 0 if done == total else 1


def fix(given: Namespace) -> int:
    output = given.output or Path("runs", f"fix-{given.folder.resolve().name}")
    workflow = _workflow(given, output, InspectingWorkflow if given.dry_run else FixingWorkflow)
    folder = read_folder(given.folder, output, given.prompts)
    for name, cause in folder.skipped.items():
        say(f"Skipped {name}: {cause}.")
    for name in folder.missing:
        say(f"The table names {name}, which is not in the folder.")
    if not folder.tasks:
        raise ValueError("No picture has a prompt and can be read.")
    if struck := Shortlist(output).struck(list(folder.read)):
        say(f"Left out, since you struck them from to-mend.csv: {len(struck)}.")
    keys = {folder.read[name].key for name in struck}
    folder = replace(folder, tasks=[task for task in folder.tasks if task.key not in keys])
    return (_inspect if given.dry_run else _mend)(given, folder, output, workflow, struck)
