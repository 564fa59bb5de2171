"""What an LLM is asked while mining: pairs, sentences and patterns (MoCE, section 3)."""

import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..common import markup
from ..common.job import Job
from ..common.mllm import MLLM, Message, UnreadableError, ask
from .store import Journal

SENTENCES = 5
SEED_PATTERNS = (
    "a drink, and a container that it is never served in",
    "an animal, and a place where it is never seen",
    "a vehicle, and a surface that it can't travel on",
)
_MAX_ENTRY = 400
_REFUSAL = re.compile(
    r"\b(?:i['’]m|i am) (?:\w+ )?(?:sorry|afraid|unable|not able)|\bi (?:can['’]?t|can ?not|won['’]t|"
    r"apologi[sz]e|must decline|will not)\b|\bas an ai\b|(?:^|['\"])(?:sorry|unfortunately)\b",
    re.I,
)

_BRIEF = """\
We are looking for pairs of concepts that image generators can't draw together. One concept is \
so tied to some third thing that the third thing pushes out the other: ask for soup in a vase, \
and you get a bowl. Reply with the numbered list that is asked for, and nothing else."""
_PAIRS = """\
Pattern: {pattern}
The generator failed on these, so find more like them: {confirmed}
It drew these well, so avoid their like: {rejected}
List {count} new pairs of visible things that fit the pattern, each as: one thing | the other"""
_SENTENCES = """\
List {count} different one-sentence image prompts that each show {first} together with \
{second}. Name both in those words, vary the length, and add no other main subject."""
_PATTERNS = """\
These patterns gave pairs that the generator failed on:
{known}
List {count} new patterns from other parts of life, each as: one kind of thing, and another"""
_BLENDS = """\
These patterns gave pairs that the generator failed on:
{known}
List {count} blended patterns. Each takes its first kind of thing from one pattern above, and \
its second from a different one."""


class Pair(NamedTuple):
    first: str
    second: str

    def __str__(self) -> str:
        return f"{self.first} | {self.second}"


def _items(reply: str) -> list[str]:
    text = markup.visible(reply)
    if isinstance(data := markup.find_json(text), list):
        items = [" | ".join(map(str, i)) if isinstance(i, list) else str(i) for i in data]
    else:
        lines = markup.entries(text)
        items = [line.text for line in [line for line in lines if line.listed] or lines]
    items = list(dict.fromkeys(item.strip(' "“”') for item in items if len(item) <= _MAX_ENTRY))
    if any(map(_REFUSAL.search, items)):
        raise UnreadableError("It is a refusal.")
    return items


def _pairs(reply: str) -> list[list[str]]:
    halves = ([half.strip(" .") for half in item.split("|")] for item in _items(reply))
    if pairs := [pair for pair in halves if len(pair) == 2 and all(pair)]:
        return pairs
    raise UnreadableError("No line has two things with a | between them.")


def _names(sentence: str, thing: str) -> bool:
    """By the start of any of its longer words, which allows for plurals and for rewording."""
    words = re.findall(r"\w+", thing.lower())
    telling = [word for word in words if len(word) > 2 and word not in ("the", "some")] or words
    return any(word[:4].removesuffix("s") in sentence.lower() for word in telling)


def _sentences(reply: str, pair: Pair) -> list[str]:
    fitting = [item for item in _items(reply) if all(_names(item, thing) for thing in pair)]
    if len(fitting) < SENTENCES:
        raise UnreadableError(
            f"It lists {len(fitting)} different sentences that name both things, and {SENTENCES} are needed."
        )
    return fitting[:SENTENCES]


def _patterns(reply: str) -> list[str]:
    if patterns := [
        item for item in _items(reply) if re.search(r",|\||\b(?:and|with|in|on)\b", item)
    ]:
        return patterns
    raise UnreadableError("No line names two kinds of thing.")


class Proposer:
    """Remembers every answer, so that a resumed search asks nothing twice."""

    def __init__(self, mllm: MLLM, journal: Journal) -> None:
        journal.drop_torn_line()
        self.mllm, self.journal = mllm, journal
        # One run for the profile's max_calls.
        self.job = Job(uuid.uuid4().hex)
        kept = (record for record in journal if not _REFUSAL.search(str(record["answer"])))
        self.answers = {tuple(record["about"]): record["answer"] for record in kept}

    def _ask(self, about: tuple[Any, ...], request: str, read: Callable[[str], Any]) -> list[Any]:
        if about not in self.answers:
            conversation = [Message("system", _BRIEF), Message("user", request)]
            self.answers[about] = ask(self.mllm.reply, conversation, read, self.job)
            self.journal.add({"about": about, "answer": self.answers[about]})
        return list(self.answers[about])

    def pairs(
        self, turn: int, pattern: str, count: int, confirmed: list[Pair], rejected: list[Pair]
    ) -> list[Pair]:
        good, bad = ("; ".join(map(str, own[-20:])) or "none yet" for own in (confirmed, rejected))
        request = _PAIRS.format(pattern=pattern, confirmed=good, rejected=bad, count=count)
        return [
            Pair(*pair) for pair in self._ask(("pairs", turn, pattern), request, _pairs)[:count]
        ]

    def sentences(self, pair: Pair) -> list[str]:
        request = _SENTENCES.format(count=SENTENCES, **pair._asdict())
        return self._ask(("sentences", *pair), request, lambda reply: _sentences(reply, pair))

    def patterns(self, turn: int, fruitful: Sequence[str], count: int, blend: bool) -> list[str]:
        known = "\n".join(f"- {pattern}" for pattern in fruitful)
        request = (_BLENDS if blend else _PATTERNS).format(known=known, count=count)
        about = "blends" if blend else "patterns", turn
        return self._ask(about, request, lambda reply: _patterns(reply)[:count])
