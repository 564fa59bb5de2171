"""The checks that an image is held to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...common.mllm import UnreadableError
from ..plan import MAX_INSTRUCTION_CHARS, MAX_STEPS
from .check import Check
from .notation import read_checks, write_checks

# The most checks that are made from a prompt. With more, a false alarm is nearly certain.
MAX_GENERATED_CHECKS = 12


@dataclass(frozen=True)
class Checklist:
    """The checks for one prompt, with a record of what they leave out."""

    checks: tuple[Check, ...]
    prompt: str = ""
    # The input and output tokens of each MLLM call that writing it took.
    calls: tuple[tuple[int, int], ...] = field(default=(), compare=False, repr=False)
    # What was in the prompt or the text, and is not checked.
    left_out: tuple[str, ...] = field(default=(), compare=False)
    # The part of `left_out` that the prompt demands of the picture, and is no style.
    unchecked: tuple[str, ...] = field(default=(), compare=False, repr=False)
    # Whether the user typed it, so that its fixes are the user's own words.
    is_typed: bool = field(default=False, compare=False)
    # The questions that the user typed as corrections. Their fixes are always the user's words.
    corrected: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    # The prompt's words on how to draw, to go before and after a subject.
    style: tuple[str, str] = field(default=("", ""), compare=False, repr=False)
    # Why it was not made in the way that was asked for, or empty if it was.
    warning: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        if not (self.checks or self.left_out):  # A prompt may be all style.
            raise UnreadableError("The checklist has no questions. Put one on each line.")
        if len(self.checks) > MAX_STEPS:
            raise UnreadableError(
                f"The checklist has {len(self.checks)} questions; the limit is {MAX_STEPS}."
            )
        for index, check in enumerate(self.checks):
            if len(check.question) > MAX_INSTRUCTION_CHARS:
                raise UnreadableError(
                    f"Check {index + 1} is over {MAX_INSTRUCTION_CHARS:,} characters."
                )
            if not all(0 <= parent < index for parent in check.needs):
                raise UnreadableError(f"Check {index + 1} can only depend on checks above it.")

    @property
    def questions(self) -> list[str]:
        return [check.question for check in self.checks]

    def has_users_fix(self, check: Check) -> bool:
        """Returns whether the user wrote the check's fix, and it says more than the usual one."""
        return (self.is_typed or check.question in self.corrected) and not check.has_default_fix

    def __str__(self) -> str:
        """Returns the checks as text that `read_checklist` reads back."""
        return write_checks(self.checks)


def read_checklist(text: str, prompt: str = "", typed: bool = True) -> Checklist:
    """Returns the checklist in the text. `typed` is false if a model wrote the text."""
    checks, left_out = read_checks(text, typed)
    return Checklist(checks, prompt, left_out=left_out, is_typed=typed)


def most_important(
    checks: Sequence[Check], ranks: Sequence[int]
) -> tuple[tuple[Check, ...], list[str]]:
    """Returns the checks of lowest rank that fit the limit, and the questions of the rest.

    A check is only chosen together with those that it needs.
    """

    def with_parents(index: int) -> set[int]:
        indices = {index}
        for parent in checks[index].needs:
            indices |= with_parents(parent)
        return indices

    chosen: set[int] = set()
    for index in sorted(range(len(checks)), key=ranks.__getitem__):
        if (
            len(chosen) < MAX_GENERATED_CHECKS
            and len(widened := chosen | with_parents(index)) <= MAX_GENERATED_CHECKS
        ):
            chosen = widened
    new_index = {old: new for new, old in enumerate(sorted(chosen))}
    renumbered = (
        replace(checks[index], needs=tuple(new_index[parent] for parent in checks[index].needs))
        for index in new_index
    )
    return tuple(renumbered), [check.question for i, check in enumerate(checks) if i not in chosen]
