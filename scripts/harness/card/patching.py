"""Two ways to change the host."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function takes the place of `owner.name`, and gets that as its first argument."""

    def replace(new: Callable[..., Any]) -> None:
        own = getattr(owner, name)
        setattr(owner, name, wraps(own)(lambda *given, **named: new(own, *given, **named)))

    return replace


def force(kind: type, **arguments: Any) -> None:
    around(kind, "__init__")(lambda own, *given, **named: own(*given, **named | arguments))
