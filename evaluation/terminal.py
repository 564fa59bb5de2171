"""What the commands share: printing, and reading the arguments that they have in common."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from .store import Store, prompt_digest
from .worker import Task
from .workflow import find_node

_DEFAULT_SERVER = "http://127.0.0.1:8188"


def say(text: str) -> None:
    """Prints a line, cleaned so that a model's words can't steer the terminal or fail to encode."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    print(printable.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)


def server_urls(args: Namespace) -> list[str]:
    """Returns the distinct URLs that --server names, or else the default one."""
    urls = (url if "://" in url else f"http://{url}" for url in args.server or [_DEFAULT_SERVER])
    return list(dict.fromkeys(url.rstrip("/") for url in urls))


def require_node(graph: dict[str, object], name: str, flag: str) -> str:
    """Returns the id of the node with that title or id, or raises an error that names `flag`."""
    if node_id := find_node(graph, name):
        return node_id
    raise ValueError(f"No node is titled {name}. Give one that title, or name another with {flag}.")


def record_current_prompts(
    tasks: Iterable[Task], store: Store, explanation: str, seeds: int = 1
) -> None:
    """Records which prompts are current, and says how many earlier ones reports will leave out."""
    numbers = {prompt_digest(task.key): task.number for task in tasks}
    store.set_current_prompts(numbers, seeds)
    if dropped := set(map(prompt_digest, store.success_by_key())) - set(numbers):
        say(f"{len(dropped)} earlier {explanation}. Reports leave them out.")
