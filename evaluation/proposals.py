"""Asks an LLM for pairs of concepts, sentences and patterns while mining (MoCE, section 3)."""

import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..common import markup
from ..common.job import Job
from ..common.mllm import MLLM, Message, UnreadableError, ask
from .store import Journal

SENTENCES_PER_PAIR = 5
SEED_PATTERNS = (
    "a drink, and a container that it is never served in",
    "an animal, and a place where it is never seen",
    "a vehicle, and a surface that it can't travel on",
)
_MAX_ITEM_CHARS = 400
_REFUSAL = re.compile(
    r"\b(?:i['’]m|i am) (?:\w+ )?(?:sorry|afraid|unable|not able)|\bi (?:can['’]?t|can ?not|won['’]t|"
    r"apologi[sz]e|must decline|will not)\b|\bas an ai\b|(?:^|['\"])(?:sorry|unfortunately)\b",
    re.I,
)

_SYSTEM_PROMPT = """\
We are looking for pairs of concepts that image generators can't draw together. One concept is \
so tied to some third thing that the third thing pushes out the other: ask for soup in a vase, \
and you get a bowl. Reply with the numbered list that is asked for, and nothing else."""
_PAIRS_REQUEST = """\
Pattern: {pattern}
The generator failed on these, so find more like them: {confirmed}
It drew these well, so avoid their like: {rejected}
List {count} new pairs of visible things that fit the pattern, each as: one thing | the other"""
_SENTENCES_REQUEST = """\
List {count} different one-sentence image prompts that each show {first} together with \
{second}. Name both in those words, vary the length, and add no other main subject."""
_PATTERNS_REQUEST = """\
These patterns gave pairs that the generator failed on:
{known}
List {count} new patterns from other parts of life, each as: one kind of thing, and another"""
_BLENDS_REQUEST = """\
These patterns gave pairs that the generator failed on:
{known}
List {count} blended patterns. Each takes its first kind of thing from one pattern above, and \
its second from a different one."""


class Pair(NamedTuple):
    """Two concepts to be drawn together."""

    first: str
    second: str

    def __str__(self) -> str:
        return f"{self.first} | {self.second}"


def _parse_items(reply: str) -> list[str]:
    """Returns the distinct items of the list in a reply, or raises if the reply is a refusal."""
    text = markup.without_thinking(reply)
    if isinstance(data := markup.find_json(text), list):
        items = [
            " | ".join(map(str, entry)) if isinstance(entry, list) else str(entry) for entry in data
        ]
    else:
        lines = markup.entries(text)
        items = [line.text for line in [line for line in lines if line.is_list_item] or lines]
    items = list(
        dict.fromkeys(item.strip(' "“”') for item in items if len(item) <= _MAX_ITEM_CHARS)
    )
    if any(map(_REFUSAL.search, items)):
        raise UnreadableError("It is a refusal.")
    return items


def _parse_pairs(reply: str) -> list[list[str]]:
    """Returns the two halves of each item that has the form `one thing | the other`."""
    halves = ([half.strip(" .") for half in item.split("|")] for item in _parse_items(reply))
    if pairs := [pair for pair in halves if len(pair) == 2 and all(pair)]:
        return pairs
    raise UnreadableError("No line has two things with a | between them.")


def _mentions(sentence: str, thing: str) -> bool:
    """Returns whether the sentence mentions the thing.

    The start of any of the thing's longer words is enough, which allows for plurals and rewording.
    """
    words = re.findall(r"\w+", thing.lower())
    key_words = [word for word in words if len(word) > 2 and word not in ("the", "some")] or words
    return any(word[:4].removesuffix("s") in sentence.lower() for word in key_words)


def _parse_sentences(reply: str, pair: Pair) -> list[str]:
    """Returns the required number of sentences that mention both things of the pair."""
    fitting = [
        item for item in _parse_items(reply) if all(_mentions(item, thing) for thing in pair)
    ]
    if len(fitting) < SENTENCES_PER_PAIR:
        raise UnreadableError(
            f"It lists {len(fitting)} different sentences that name both things, and {SENTENCES_PER_PAIR} are needed."
        )
    return fitting[:SENTENCES_PER_PAIR]


def _parse_patterns(reply: str) -> list[str]:
    """Returns the items that name two kinds of thing."""
    items = _parse_items(reply)
    if patterns := [item for item in items if re.search(r",|\||\b(?:and|with|in|on)\b", item)]:
        return patterns
    raise UnreadableError("No line names two kinds of thing.")


class Proposer:
    """Asks the LLM what to try. Answers are saved, so a resumed search asks nothing twice."""

    def __init__(self, mllm: MLLM, journal: Journal) -> None:
        journal.drop_torn_line()
        self.mllm, self.journal = mllm, journal
        # The whole search counts as one job against the profile's max_calls.
        self.job = Job(uuid.uuid4().hex)
        usable_records = (
            record for record in journal if not _REFUSAL.search(str(record["answer"]))
        )
        self.answers = {tuple(record["about"]): record["answer"] for record in usable_records}

    def _ask(self, key: tuple[Any, ...], request: str, parse: Callable[[str], Any]) -> list[Any]:
        """Returns the answer saved under `key`, asking the LLM first if there is none."""
        if key not in self.answers:
            conversation = [Message("system", _SYSTEM_PROMPT), Message("user", request)]
            self.answers[key] = ask(self.mllm.reply, conversation, parse, self.job)
            self.journal.add({"about": key, "answer": self.answers[key]})
        return list(self.answers[key])

    def pairs(
        self,
        round_index: int,
        pattern: str,
        count: int,
        confirmed: list[Pair],
        rejected: list[Pair],
    ) -> list[Pair]:
        """Returns up to `count` pairs that fit the pattern.

        `confirmed` are the pairs that the generator failed on, and `rejected` those that it drew
        well.
        """
        confirmed_text, rejected_text = (
            "; ".join(map(str, examples[-20:])) or "none yet" for examples in (confirmed, rejected)
        )
        request = _PAIRS_REQUEST.format(
            pattern=pattern, confirmed=confirmed_text, rejected=rejected_text, count=count
        )
        pairs = self._ask(("pairs", round_index, pattern), request, _parse_pairs)
        return [Pair(*pair) for pair in pairs[:count]]

    def sentences(self, pair: Pair) -> list[str]:
        """Returns image prompts that each show both things of the pair."""
        request = _SENTENCES_REQUEST.format(count=SENTENCES_PER_PAIR, **pair._asdict())
        return self._ask(("sentences", *pair), request, lambda reply: _parse_sentences(reply, pair))

    def patterns(
        self, round_index: int, fruitful: Sequence[str], count: int, blend: bool
    ) -> list[str]:
        """Returns up to `count` new patterns, or blends of those that gave blind spots."""
        pattern_list = "\n".join(f"- {pattern}" for pattern in fruitful)
        template = _BLENDS_REQUEST if blend else _PATTERNS_REQUEST
        request = template.format(known=pattern_list, count=count)
        key = "blends" if blend else "patterns", round_index
        return self._ask(key, request, lambda reply: _parse_patterns(reply)[:count])
