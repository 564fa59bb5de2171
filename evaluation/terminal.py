"""What the commands share."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from .store import Store, prompt_of
from .worker import Task
from .workflow import find_node

_USUAL_SERVER = "http://127.0.0.1:8188"


def say(text: str) -> None:
    """A model's words must not steer the terminal, nor trip on its encoding."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    print(printable.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)


def servers(given: Namespace) -> list[str]:
    urls = (url if "://" in url else f"http://{url}" for url in given.server or [_USUAL_SERVER])
    return list(dict.fromkeys(url.rstrip("/") for url in urls))


def titled(graph: dict[str, object], name: str, flag: str) -> str:
    if node_id := find_node(graph, name):
        return node_id
    raise ValueError(f"No node is titled {name}. Give one that title, or name another with {flag}.")


def retire_dropped(tasks: Iterable[Task], store: Store, where: str) -> None:
    numbers = {prompt_of(task.key): task.number for task in tasks}
    store.set_current(numbers)
    if dropped := set(map(prompt_of, store.outcomes())) - set(numbers):
        say(f"{len(dropped)} earlier {where}. Reports leave them out.")
