"""What the user has decided about a run: corrections, where to stop, and which attempt to take."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints, ValidationError

from ...common.markup import MAX_TEXT
from ..checks.correcting import corrected_checklist
from ..checks.steps import uncovered
from ..plan import MAX_INSTRUCTION, Plan
from .orders import Order
from .state import Run

MOST_ORDERS = 200
_TAG_LENGTH = 10
_Text = Annotated[str, StringConstraints(max_length=MAX_INSTRUCTION)]
_Step = Annotated[StrictInt, Field(ge=0)]


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    # By a picture's tag.
    pictures: dict[str, Annotated[tuple[Order, ...], Field(max_length=MOST_ORDERS)]] = {}
    # The rest is the first format, which names positions. The panel no longer writes it.
    # From a question, or an instruction, to what takes its place. Empty text removes it.
    checks: dict[str, _Text] = {}
    steps: dict[str, _Text] = {}
    # From a picture's tag, or its number in the batch, to a step. The original is step 0.
    take: dict[str, _Step] = {}
    stop: dict[str, _Step] = {}
    # For a picture's tag, how the digest of the attempt that was taken begins, and for "prompt",
    # the tag of the prompt that was corrected.
    seen: dict[str, _Text] = {}


def read_choices(text: str) -> Choices:
    def refusal(cause: str) -> ValueError:
        return ValueError(f"choices {cause}. Clear it, or mend it as Fix Image's help describes.")

    if len(text) > MAX_TEXT:
        raise refusal(f"is over {MAX_TEXT:,} characters")
    try:
        return Choices.model_validate(json.loads(text.strip() or "{}"))
    except ValidationError as invalid:
        first = invalid.errors()[0]
        parts = [str(part)[:40] for part in first["loc"] if "[" not in str(part)]
        raise refusal(f"is wrong at {'.'.join(parts) or 'its top'}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise refusal(f"is not JSON ({error})") from None


def _tag(named: object) -> str:
    return hashlib.sha256(repr(named).encode()).hexdigest()[:_TAG_LENGTH]


def tag_of(run: Run, original: str) -> str:
    """Names a picture, by its digest, with its prompt and seed, so that a choice stays with them."""
    return _tag((original, run.prompt, run.seed))


def setup_tag(settings: object) -> str:
    return _tag(settings)


def prompt_tag(run: Run) -> str:
    return _tag(run.prompt)


def _corrected_plan(run: Run, choices: Choices) -> Plan:
    if run.checker and run.plan.is_from_checks:  # A step goes with the check that it was made of.
        changed = [c for c in run.checker.checklist.checks if c.question in choices.checks]
        return replace(run.plan, steps=tuple(uncovered(run.plan, changed)))
    corrected = (choices.steps.get(step, step).strip() for step in run.plan.steps)
    return replace(run.plan, steps=tuple(filter(None, corrected)))


def _with_orders(run: Run, orders: Sequence[Order]) -> Run:
    """With no checker there is no going back, so new words go into the plan before it starts."""
    rewordings = {} if run.checker else {o.old: o.words for o in orders if o.do == "reword"}
    steps = tuple(rewordings.get(step, step) for step in run.plan.steps)
    rest = tuple(order for order in orders if run.checker or order.do != "reword")
    return replace(run, plan=replace(run.plan, steps=steps), helm=replace(run.helm, orders=rest))


def with_choices(run: Run, choices: Choices, number: int, tags: Sequence[str]) -> Run:
    """`number` is the picture's place in its batch, from 1, and `tags` are the batch's."""
    tag = tags[number - 1]
    is_for = {*tags, *map(str, range(1, len(tags) + 1))}
    if not (is_for.issuperset([*choices.take, *choices.stop]) and set(tags) >= {*choices.pictures}):
        run = run.noting(
            "Some choices were made for other pictures, and were not used. "
            "They hold only while the picture, the prompt and the seed stay the same."
        )
    run = _with_orders(run, choices.pictures.get(tag, ()))

    def chosen(steps: dict[str, int]) -> int | None:
        return steps.get(tag, steps.get(str(number)))

    if choices.seen.get("prompt", prompt_tag(run)) != prompt_tag(run):
        run = run.noting("The corrections in choices are for another prompt, and were not used.")
        choices = choices.model_copy(update={"checks": {}, "steps": {}})
    plan, checker = _corrected_plan(run, choices), run.checker
    if checker and choices.checks:
        for question in checker.checklist.questions:
            if question in choices.checks:
                run = run.noting(f"You corrected or removed: {question}")
        checker = replace(checker, checklist=corrected_checklist(checker.checklist, choices.checks))
    rewordings = {old: new.strip() for old, new in choices.steps.items() if checker}
    return replace(
        run,
        plan=plan,
        checker=checker,
        rewordings=rewordings,
        taken=chosen(choices.take),
        taken_picture=choices.seen.get(tag, ""),
        last_step=chosen(choices.stop),
    )
