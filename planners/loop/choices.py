"""Reads a node's `choices`, the JSON in which the panel stores the user's orders for each picture."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field, ValidationError

from ...common.markup import MAX_TEXT_CHARS
from .choices_v1 import ChoicesV1
from .orders import Order
from .run import Run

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


def with_choices(runs: Sequence[Run], digests: Sequence[str], choices: Choices) -> list[Run]:
    """Returns a batch's runs, each with its tag and its own orders. `digests` are the originals'."""
    # Earlier releases named a picture together with its prompt and seed.
    old_tags = [
        tag_of((d, run.task.prompt, run.task.seed)) for run, d in zip(runs, digests, strict=True)
    ]
    prepared, repeats = [], Counter[str]()
    for index, (run, digest) in enumerate(zip(runs, digests, strict=True)):
        tag, old_tag = tag_of((digest, repeats[digest])), old_tags[index]
        repeats[digest] += 1
        migrated, notes = choices.as_orders(old_tag, index + 1, tag_of(run.task.prompt))
        if choices.names_other_pictures(old_tags):
            notes.append("Some choices were made for other pictures, and were not used.")
        if old_tag not in choices.pictures and repeats[digest] == 1:
            old_tag = _tag_by_pixels(choices, digest, tag)
        # Their digests are of pictures that those releases' repairs made.
        released = (
            order.model_copy(update={"or_result": order.do != "take"})
            for order in choices.pictures.get(old_tag, ())
        )
        orders = *migrated, *released, *_filled_in(choices.pictures.get(tag, ()))
        context = run.task.seed, run.task.prompt
        prepared.append(
            run.note(*notes).override(orders=orders, tag=tag, old_tag=old_tag, context=context)
        )
    return prepared


def _filled_in(orders: Sequence[Order]) -> Iterator[Order]:
    """Yields the orders, each with the seed and prompt of the last one that gave them."""
    context: dict[str, object] = {}
    for order in orders:
        context |= order.model_dump(include={"seed", "prompt"}, exclude_none=True)
        yield order.model_copy(update=context)


def _tag_by_pixels(choices: Choices, digest: str, own_tag: str) -> str:
    """Returns an earlier release's tag whose orders are on this very picture, or nothing."""
    for tag, orders in choices.pictures.items():
        is_earlier = tag != own_tag and all(order.seed is None for order in orders)
        if is_earlier and any(order.on and digest.startswith(order.on) for order in orders):
            return tag
    return ""
