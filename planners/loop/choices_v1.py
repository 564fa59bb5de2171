"""Migrates the first format of `choices`, which named attempts by their number, to orders."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from .orders import Order, Text

_Step = Annotated[StrictInt, Field(ge=0)]


class ChoicesV1(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    # From a question, or an instruction, to what takes its place. Empty text removes it.
    checks: dict[str, Text] = {}
    steps: dict[str, Text] = {}
    # From a picture's tag, or its number in the batch, to a step. The original is step 0.
    take: dict[str, _Step] = {}
    stop: dict[str, _Step] = {}
    # For a picture's tag, how the digest of the attempt that was taken begins, and for "prompt",
    # the tag of the prompt that was corrected.
    seen: dict[str, Text] = {}

    def names_other_pictures(self, tags: Sequence[str]) -> bool:
        names = {*tags, *map(str, range(1, len(tags) + 1))}
        return not names.issuperset([*self.take, *self.stop])

    def as_orders(self, tag: str, number: int, prompt_tag: str) -> tuple[list[Order], list[str]]:
        """Returns one picture's orders, and notes on any choices that no longer apply."""
        # The fields were validated as they were read, and not all of them name a digest.
        order, orders, notes = Order.model_construct, [], []
        if self.seen.get("prompt", prompt_tag) == prompt_tag:
            orders += [order(do="correct", after=0, old=k, words=v) for k, v in self.checks.items()]
            orders += [order(do="reword", after=0, old=k, words=v) for k, v in self.steps.items()]
        else:
            notes.append("The corrections in choices are for another prompt, and were not used.")
        if (step := self.stop.get(tag, self.stop.get(str(number)))) is not None:
            orders.append(order(do="stop", after=step + 1))
        if (step := self.take.get(tag, self.take.get(str(number)))) is not None:
            orders.append(order(do="take", step=step, on=self.seen.get(tag)))
        return orders, notes
