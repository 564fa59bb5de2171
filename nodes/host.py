"""The running prompt and ComfyUI's folders, in the terms that the rest of the pack uses."""

import html
from pathlib import Path
from threading import Event

import folder_paths
from comfy import model_management
from comfy.utils import ProgressBar
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ..common.job import Job

_MAX_STATUS = 2000


def current_job() -> Job:
    context, cancelled = get_executing_context(), Event()
    # Inside a loop the running node is a copy, which the page has never seen.
    shown_node = get_progress_state().dynprompt.get_display_node_id(context.node_id)
    bar = ProgressBar(1, node_id=context.node_id)

    def stop_if_cancelled() -> None:
        if cancelled.is_set() or model_management.processing_interrupted():
            raise model_management.InterruptProcessingException()

    def progress(done: int, total: int) -> None:
        try:
            bar.update_absolute(done, total)
        except model_management.InterruptProcessingException:
            cancelled.set()  # The host has just cleared its flag, and other threads must stop too.
            raise

    def say(text: str) -> None:
        # The page reads this as HTML, and [[label|address]] as a link.
        inert = html.escape(text[:_MAX_STATUS], quote=False).replace("[[", "[ [")
        PromptServer.instance.send_progress_text(inert, shown_node)

    # A client may reuse a prompt's id, but never the host's record of its progress.
    return Job(f"{context.prompt_id}:{id(get_progress_state())}", stop_if_cancelled, progress, say)


def model_folders(kind: str, marker: str = "config.json") -> dict[str, Path]:
    """Folders holding `marker`, up to two levels below models/<kind> or its extra paths."""
    extra = folder_paths.folder_names_and_paths.get(kind, [[]])[0]
    found: dict[str, Path] = {}
    for root in map(Path, [*extra, Path(folder_paths.models_dir, kind)]):
        for file in sorted([*root.glob(f"*/{marker}"), *root.glob(f"*/*/{marker}")]):
            found.setdefault(file.parent.relative_to(root).as_posix(), file.parent)
    return found


def model_choices(kind: str, hub_ids: list[str], marker: str = "config.json") -> dict[str, str]:
    """From each name on offer to what a library should load. A folder beats its namesake online."""
    local = {name: str(path) for name, path in model_folders(kind, marker).items()}
    return {hub_id: hub_id for hub_id in hub_ids} | local


def editor_files() -> dict[str, Path]:
    return {
        name: Path(path)
        for kind in ("checkpoints", "diffusion_models")
        for name in folder_paths.get_filename_list(kind)
        if (path := folder_paths.get_full_path(kind, name))
    }


def example_folders() -> dict[str, Path]:
    root = Path(folder_paths.get_input_directory(), "grape_examples")
    return {folder.name: folder for folder in sorted(root.glob("*")) if folder.is_dir()}


def profiles_file() -> Path:
    """In a system directory, which no route of the server serves."""
    return Path(folder_paths.get_system_user_directory("grape_moce"), "profiles.yaml")
