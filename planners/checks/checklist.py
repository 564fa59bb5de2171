"""The checks that an image is held to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...common.mllm import UnreadableError
from ..plan import MAX_INSTRUCTION, MAX_STEPS
from .check import Check
from .notation import read_checks, write_checks

# Of checks that are made from a prompt. With more, a false alarm is nearly certain.
MOST_MADE = 12


@dataclass(frozen=True)
class Checklist:
    checks: tuple[Check, ...]
    prompt: str = ""
    # What writing it cost.
    calls: tuple[tuple[int, int], ...] = field(default=(), compare=False, repr=False)
    # What was in the prompt or the text, and is not checked.
    left_out: tuple[str, ...] = field(default=(), compare=False)
    # Of those, the questions that there was no room for.
    dropped: tuple[str, ...] = field(default=(), compare=False, repr=False)
    # The fixes are the user's own words.
    is_typed: bool = field(default=False, compare=False)
    # The questions of which that is true in any case.
    corrected: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    # The prompt's words on how to draw, to go before and after a subject.
    style: tuple[str, str] = field(default=("", ""), compare=False, repr=False)
    # Why it is not what was asked for, if it isn't.
    warning: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        if not (self.checks or self.left_out):  # A prompt may be all style.
            raise UnreadableError("The checklist has no questions. Put one on each line.")
        if len(self.checks) > MAX_STEPS:
            raise UnreadableError(
                f"The checklist has {len(self.checks)} questions; the limit is {MAX_STEPS}."
            )
        for index, check in enumerate(self.checks):
            if len(check.question) > MAX_INSTRUCTION:
                raise UnreadableError(f"Check {index + 1} is over {MAX_INSTRUCTION:,} characters.")
            if not all(0 <= parent < index for parent in check.needs):
                raise UnreadableError(f"Check {index + 1} can only depend on checks above it.")

    @property
    def questions(self) -> list[str]:
        return [check.question for check in self.checks]

    def has_users_fix(self, check: Check) -> bool:
        return (self.is_typed or check.question in self.corrected) and not check.has_usual_fix

    def __str__(self) -> str:
        """The form that `read_checklist` reads."""
        return write_checks(self.checks)


def read_checklist(text: str, prompt: str = "", typed: bool = True) -> Checklist:
    checks, left_out = read_checks(text, typed)
    return Checklist(checks, prompt, left_out=left_out, is_typed=typed)


def most_important(
    checks: Sequence[Check], ranks: Sequence[int]
) -> tuple[tuple[Check, ...], list[str]]:
    """The dozen of lowest rank, each with those that it needs, and the questions of the rest."""

    def with_parents(index: int) -> set[int]:
        family = {index}
        for parent in checks[index].needs:
            family |= with_parents(parent)
        return family

    kept: set[int] = set()
    for index in sorted(range(len(checks)), key=ranks.__getitem__):
        if len(kept) < MOST_MADE and len(wider := kept | with_parents(index)) <= MOST_MADE:
            kept = wider
    places = {old: new for new, old in enumerate(sorted(kept))}
    chosen = (replace(checks[i], needs=tuple(places[p] for p in checks[i].needs)) for i in places)
    return tuple(chosen), [check.question for i, check in enumerate(checks) if i not in kept]
