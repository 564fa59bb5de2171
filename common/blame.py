"""Names the model that failed, so that a run can keep its best picture and say why it stopped."""

from collections.abc import Iterator
from contextlib import contextmanager

# What a model raises when it fails, or when it is another pack's and broken. Cancel is none of them.
FAILURES = RuntimeError, ValueError, ArithmeticError, LookupError, TypeError, MemoryError


class ModelError(RuntimeError):
    """A model failed or gave nonsense. The message names it."""


@contextmanager
def blaming(role: str) -> Iterator[None]:
    """Turns a failure inside the block into a `ModelError` that names `role`, such as "locator"."""
    try:
        yield
    except ModelError:
        raise
    except FAILURES as error:
        is_named = str(error).startswith(f"The {role} ")
        raise ModelError(str(error) if is_named else f"The {role} failed. {error}") from error
