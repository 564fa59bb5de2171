"""Reads a node's `choices`, the JSON in which the panel stores the user's orders for each picture."""

import hashlib
import json
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, ValidationError

from ...common.markup import MAX_TEXT_CHARS
from .choices_v1 import ChoicesV1
from .orders import Order
from .run import Run
from .task import Task

MAX_ORDERS = 200
_TAG_LENGTH = 10


class Choices(ChoicesV1):
    # By a picture's tag.
    pictures: dict[str, Annotated[tuple[Order, ...], Field(max_length=MAX_ORDERS)]] = Field(
        default_factory=dict
    )


def read_choices(text: str) -> Choices:
    """Returns the choices, or raises an error that says where the text is wrong."""

    def refusal(cause: str) -> ValueError:
        return ValueError(f"choices {cause}. Clear it, or mend it as Fix Image's help describes.")

    if len(text) > MAX_TEXT_CHARS:
        raise refusal(f"is over {MAX_TEXT_CHARS:,} characters")
    try:
        return Choices.model_validate(json.loads(text.strip() or "{}"))
    except ValidationError as invalid:
        first = invalid.errors()[0]
        path = [str(part)[:40] for part in first["loc"] if "[" not in str(part)]
        raise refusal(f"is wrong at {'.'.join(path) or 'its top'}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise refusal(f"is not JSON ({error})") from None


def tag_of(value: object) -> str:
    """Returns a short name that changes whenever the value does."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:_TAG_LENGTH]


def picture_tag(task: Task, digest: str) -> str:
    """Returns the name of an original with its prompt and seed, so that a choice stays with them."""
    return tag_of((digest, task.prompt, task.seed))


def with_choices(run: Run, choices: Choices, index: int, tags: Sequence[str]) -> Run:
    """Returns the run with its own orders. `tags` are its batch's, and `index` its place there."""
    if choices.names_other_pictures(tags) or not set(tags) >= choices.pictures.keys():
        run = run.note(
            "Some choices were made for other pictures, and were not used. "
            "They hold only while the picture, the prompt and the seed stay the same."
        )
    migrated, notes = choices.as_orders(tags[index], index + 1, tag_of(run.task.prompt))
    return run.note(*notes).override(orders=(*migrated, *choices.pictures.get(tags[index], ())))
