"""Finds the pairs of concepts that a generator can't draw together (MoCE, section 3)."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..common.files import claim, write_file
from . import summary
from .prompts import Prompt, Question
from .proposals import SENTENCES, Pair, Proposer
from .store import Store
from .tables import read_table, table_signature, write_table
from .worker import Task, tasks_for

# As the paper has them: the images drawn of a pair, and the least level that is a blind spot.
IMAGES, BLIND = 20, 4
_NEW_PATTERNS = 2
_OVERRULES = ("first", "second", "level")
_RATINGS = ("first", "second", "level", "rated_by", "correct", "images", "pattern")
_OUR_LINE = re.compile(rb'\{"prompt": .*, "level": \d, "rated_by": "[\w-]+"\}')


def _spelling(pair: Sequence[str]) -> frozenset[str]:
    return frozenset(" ".join(half.lower().lstrip("'").split()) for half in pair)


def _is_our_prompt_file(file: Path) -> bool:
    return all(map(_OUR_LINE.fullmatch, file.read_bytes().splitlines()))


def read_overrules(file: Path) -> dict[frozenset[str], int]:
    """The user's own levels. This file is made once, and then only read."""
    if not file.exists():
        write_table(file, _OVERRULES, [])
    if (rows := read_table(file, _OVERRULES)) is None:
        raise ValueError(f"{file.name} needs the header {','.join(_OVERRULES)}.")
    overrules: dict[frozenset[str], int] = {}
    for first, second, level in ([row.get(name, "") for name in _OVERRULES] for row in rows):
        if not re.fullmatch(r"[1-5]([.,]0+)?", level) or not (first and second):
            raise ValueError(
                f"{file.name}: '{first} | {second}' needs two things and a level from 1 to 5."
            )
        if overrules.setdefault(_spelling([first, second]), int(level[0])) != int(level[0]):
            raise ValueError(f"{file.name} gives '{first} | {second}' two levels. Keep one.")
    return overrules


@dataclass(frozen=True)
class Rating:
    pair: Pair
    pattern: str
    prompts: list[Prompt]
    correct: int
    images: int
    overruled: int | None

    @property
    def level(self) -> int:
        return self.overruled or summary.level(self.correct, self.images)

    @property
    def source(self) -> str:
        return "user" if self.overruled else "model-labelled"


@dataclass
class Miner:
    proposer: Proposer
    # Draws and judges, into the store.
    sweep: Callable[[Sequence[Task]], int]
    store: Store
    say: Callable[[str], None]
    ratings: dict[frozenset[str], Rating] = field(default_factory=dict)
    unrated: int = 0

    def __post_init__(self) -> None:
        claim(self.store.folder / "ratings.csv", table_signature(_RATINGS))
        claim(self.store.folder / "prompts.jsonl", _is_our_prompt_file)
        self.overrules = read_overrules(self.store.folder / "overrules.csv")

    def _rate(self, pattern: str, pairs: Sequence[Pair]) -> None:
        fresh = {_spelling(pair): pair for pair in pairs if _spelling(pair) not in self.ratings}
        for spelling, pair in fresh.items():
            questions = tuple(Question(f"Does the image show {half}?") for half in pair)
            prompts = [Prompt(sentence, questions) for sentence in self.proposer.sentences(pair)]
            number = 1 + SENTENCES * len(self.ratings)
            tasks = list(tasks_for(prompts, IMAGES // SENTENCES, number))
            if self.sweep(tasks):
                self.unrated += 1
                self.say(f"Not rated, because some images failed: {pair}")
                continue
            keys = {task.key for task in tasks}
            images = summary.judged((r for r in self.store.journal if r["key"] in keys), "after")
            correct = len(list(filter(summary.is_right, images)))
            rating = Rating(
                pair, pattern, prompts, correct, len(images), self.overrules.get(spelling)
            )
            self.ratings[spelling] = rating
            self.say(f"Level {rating.level} ({rating.source}): {pair}")

    def _examples(self, pattern: str, blind: bool) -> list[Pair]:
        """The pattern's own come last, where a cut to the latest keeps them."""
        alike = [rating for rating in self.ratings.values() if (rating.level >= BLIND) == blind]
        return [rating.pair for rating in sorted(alike, key=lambda r: r.pattern == pattern)]

    def mine(self, seed_patterns: Sequence[str], rounds: int, pairs: int) -> None:
        """Later rounds add, in turn, new patterns and blends of those that gave blind spots."""
        patterns = dict.fromkeys(seed_patterns)
        for turn in range(rounds):
            blind = (rating.pattern for rating in self.ratings.values() if rating.level >= BLIND)
            if turn and (fruitful := list(dict.fromkeys(blind))):
                blend = turn % 2 == 0 and len(fruitful) > 1
                more = self.proposer.patterns(turn, fruitful, _NEW_PATTERNS, blend)
                patterns |= dict.fromkeys(more)
            for pattern in patterns:
                self.say(f"Round {turn + 1} of {rounds}: {pattern}")
                examples = self._examples(pattern, blind=True), self._examples(pattern, blind=False)
                self._rate(pattern, self.proposer.pairs(turn, pattern, pairs, *examples))
        for spelling in self.overrules.keys() - self.ratings.keys():
            self.say(
                f"overrules.csv names a pair that was not rated: {' | '.join(sorted(spelling))}"
            )

    def write(self, least_level: int) -> int:
        """Writes every rating, and the shortest sentence of each pair that is hard enough."""
        ratings = self.ratings.values()
        rows = [[*r.pair, r.level, r.source, r.correct, r.images, r.pattern] for r in ratings]
        write_table(self.store.folder / "ratings.csv", _RATINGS, rows)
        lines = []
        for rating in (rating for rating in ratings if rating.level >= least_level):
            prompt = min(rating.prompts, key=lambda prompt: len(prompt.text))
            record = {"prompt": prompt.text, "questions": [q.text for q in prompt.questions]}
            lines.append(json.dumps({**record, "level": rating.level, "rated_by": rating.source}))
        content = (f"{line}\n".encode() for line in lines)
        write_file(self.store.folder / "prompts.jsonl", content, _is_our_prompt_file)
        return len(lines)
