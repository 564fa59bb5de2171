"""The running prompt and ComfyUI's folders, in the terms that the rest of the pack uses."""

import html
import logging
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import folder_paths
from comfy import model_management
from comfy.utils import ProgressBar
from server import PromptServer

from ..common import compat
from ..common.job import Job
from ..planners.loop.image_store import ImageStore
from ..planners.mllms.profiles import holds_secrets

_MAX_STATUS_CHARS = 2000
# __LNK is the page's own placeholder for a link. An invisible character breaks each of them.
_LINK_MARKUP = re.compile(r"\[(?=\[)|:(?=//)|_(?=_LNK)")
_WORD_JOINER = "\u2060"


class _Context(NamedTuple):
    """Which node of which prompt is running, and on which item of a list."""

    prompt_id: str
    node_id: str
    list_index: int | None = None


# The running node's hidden inputs, which are the public way to know the graph and its own id.
_hidden: ContextVar[Any] = ContextVar("hidden", default=None)


@contextmanager
def using_hidden_inputs(hidden: Any) -> Iterator[None]:
    """Makes the running node's hidden inputs available to this module, within the block."""
    token = _hidden.set(hidden)
    try:
        yield
    finally:
        _hidden.reset(token)


def _progress_state() -> Any:
    """Returns the host's progress state, or None if this host doesn't expose it."""
    find = compat.PROGRESS.find()
    return find and find()


def _context() -> _Context:
    """Returns what is running, from the host's context or else from the queue and hidden inputs."""
    if find := compat.CONTEXT.find():
        context = find()
        return _Context(str(context.prompt_id), str(context.node_id), context.list_index)
    running = [item.prompt_id for item in _running_items()]
    return _Context("".join(running[:1]), str(getattr(_hidden.get(), "unique_id", None) or ""))


def _find_prompt() -> Any:
    """Returns the host's DynamicPrompt, or None if it can't be found."""
    state = _progress_state()
    return state.dynprompt if state else getattr(_hidden.get(), "dynprompt", None)


def running_prompt() -> Any:
    """Returns the host's DynamicPrompt. Raises a ValueError if this host doesn't expose it."""
    if not (running_node() and (prompt := _find_prompt())):
        raise ValueError(
            f"{' '.join(compat.missing_name_warnings())} Update grape-moce, or use Fix Image."
        )
    return prompt


def running_node() -> str:
    """Returns the running node's id, or "" if it is unknown."""
    return _context().node_id


def display_node_id() -> str:
    """Returns the running node's id on the page, which has never seen a loop's copies."""
    prompt, node = _find_prompt(), running_node()
    return str(prompt.get_display_node_id(node)) if prompt and node else node


def running_step_name() -> str:
    """Returns the name of the loop step that the running node was copied for, or "" if none."""
    prompt, node = _find_prompt(), running_node()
    parent = prompt.get_parent_node_id(node) if prompt and node else None
    if parent is None or "progress" in prompt.get_node(node)["inputs"]:
        return ""
    steps = getattr(prompt.get_node(parent)["inputs"].get("progress"), "steps", None)
    return str(steps[-1].name) if steps else ""


class _QueueItem(NamedTuple):
    """The first fields of an item in the host's queue."""

    number: float
    prompt_id: str
    prompt: dict[str, Any]
    extra_data: dict[str, Any]
    outputs: list[str]


def _running_items() -> list[_QueueItem]:
    if (running := compat.RUNNING.find()) is not None:
        items = list(running.values())
    else:
        items, _ = PromptServer.instance.prompt_queue.get_current_queue()
    return [_QueueItem(*item[: len(_QueueItem._fields)]) for item in items]


def _running_item(prompt_id: str) -> _QueueItem | None:
    return next((item for item in _running_items() if item.prompt_id == prompt_id), None)


def running_prompt_id() -> str:
    return _context().prompt_id


def list_index() -> int:
    """Returns the index of the list item that the node is running on, or 0 outside a list."""
    return _context().list_index or 0


def is_running(prompt_id: str) -> bool:
    return _running_item(prompt_id) is not None


def has_finished(node: str) -> bool:
    state = (progress := _progress_state()) and progress.nodes.get(node)
    return bool(state) and state["state"].name == "Finished"


def requested_outputs() -> list[str]:
    """Returns the output nodes that this run is for. The page can ask for only some of them."""
    item = _running_item(running_prompt_id())
    return list(item.outputs if item else running_prompt().get_original_prompt())


def running_workflow_id() -> str:
    """Returns the page's id for the workflow, or "" for a prompt that came through the API."""
    item = _running_item(running_prompt_id())
    with suppress(LookupError, TypeError):
        return str(item.extra_data["extra_pnginfo"]["workflow"]["id"]) if item else ""
    return ""


def send_to_page(event: str, details: dict[str, Any]) -> None:
    """Sends an event to the page that queued the prompt, if there is one."""
    # With no client named, the host would tell every open page.
    if (client := PromptServer.instance.client_id) is not None:
        PromptServer.instance.send_sync(event, details, client)


@cache
def image_store() -> ImageStore:
    """Returns this server's image store, in a folder of its own under the temp folder.

    The host empties its temp folder when it starts. Several servers may share one.
    """
    return ImageStore(Path(folder_paths.get_temp_directory(), "grape_moce", uuid.uuid4().hex))


def escape_status(text: str) -> str:
    """Returns the text shortened and escaped, so that the page shows it literally.

    The page reads status text as HTML, and makes links of [[label|address]] and of addresses.
    """
    escaped = html.escape(text[:_MAX_STATUS_CHARS], quote=False)
    return _LINK_MARKUP.sub(lambda start: start[0] + _WORD_JOINER, escaped)


def show_failure(message: str) -> None:
    """Marks the running node as failed on the page, and lets the run go on to save what it has."""
    node = display_node_id()
    failure = {
        "prompt_id": running_prompt_id(),
        "node_id": node,
        "node_type": running_prompt().get_node(node)["class_type"],
        "exception_type": "LoopCutShort",
        "exception_message": message,
        "executed": [],
        "traceback": [],
        "current_inputs": [],
        "current_outputs": [],
    }
    logging.error(message)
    send_to_page("execution_error", failure)


def current_job() -> Job:
    """Returns a Job that shows progress and status on the running node, and obeys Cancel."""
    context, cancelled, node = _context(), Event(), display_node_id()
    bar = ProgressBar(1, node_id=context.node_id or None)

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
        if not (node and compat.STATUS_TEXT.find()):
            logging.info(text)
        # With no client named, the host would write on the nodes of every open page.
        elif (client := PromptServer.instance.client_id) is not None:
            PromptServer.instance.send_progress_text(escape_status(text), node, client)

    # A client may reuse a prompt's id, but never the host's record of its progress.
    return Job(f"{context.prompt_id}:{id(_progress_state())}", stop_if_cancelled, progress, say)


def _model_roots(kind: str) -> list[Path]:
    """Returns the host's extra paths for that kind of model, and then models/<kind>."""
    extra_paths = folder_paths.folder_names_and_paths.get(kind, [[]])[0]
    return [*map(Path, extra_paths), Path(folder_paths.models_dir, kind)]


def model_folders(kind: str, marker: str = "config.json") -> dict[str, Path]:
    """Returns the folders with a `marker` file, up to two levels below a root, by name."""
    folders: dict[str, Path] = {}
    for root in _model_roots(kind):
        for file in sorted([*root.glob(f"*/{marker}"), *root.glob(f"*/*/{marker}")]):
            folders.setdefault(file.parent.relative_to(root).as_posix(), file.parent)
    return folders


def model_choices(kind: str, hub_ids: list[str], marker: str = "config.json") -> dict[str, str]:
    """Returns the folder or Hugging Face id to load for each name. A folder wins a name clash."""
    local = {name: str(path) for name, path in model_folders(kind, marker).items()}
    return {hub_id: hub_id for hub_id in hub_ids} | local


def editor_files() -> dict[str, Path]:
    """Returns the path of every checkpoint and diffusion model, by name."""
    return {
        name: Path(path)
        for kind in ("checkpoints", "diffusion_models")
        for name in folder_paths.get_filename_list(kind)
        if (path := folder_paths.get_full_path(kind, name))
    }


def files_under(kind: str) -> dict[str, Path]:
    """Returns the path of every model file in models/<kind> and its extra paths, by name."""
    return {
        file.relative_to(root).as_posix(): file
        for root in _model_roots(kind)
        for file in sorted(root.rglob("*"))
        if file.suffix in folder_paths.supported_pt_extensions
    }


def example_folders() -> dict[str, Path]:
    """Returns the user's folders of worked examples for the planner, by name."""
    root = Path(folder_paths.get_input_directory(), "grape_examples")
    return {folder.name: folder for folder in sorted(root.glob("*")) if folder.is_dir()}


def profiles_file() -> Path:
    """Returns the path of profiles.yaml, in a system directory that no route serves."""
    return Path(folder_paths.get_system_user_directory("grape_moce"), "profiles.yaml")


def refuse_served_profiles() -> None:
    """Raises a ValueError if profiles.yaml holds a key and can be downloaded from the server.

    That happens if ComfyUI was started with its user folder inside one that /view serves.
    """
    file = profiles_file()
    for kind in ("input", "output", "temp"):
        served = Path(folder_paths.get_directory_by_type(kind)).resolve()
        if file.exists() and file.parent.resolve().is_relative_to(served) and holds_secrets(file):
            raise ValueError(
                f"{file} holds a key and lies inside ComfyUI's {kind} folder, so anyone who can open "
                "the page can download it. Start ComfyUI with another --user-directory, or use key_env."
            )
