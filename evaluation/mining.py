"""Finds the pairs of concepts that a generator can't draw together (MoCE, section 3)."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..common.files import check_may_write, write_file
from . import summary
from .prompts import Prompt, Question
from .proposals import SENTENCES_PER_PAIR, Pair, Proposer
from .store import Store
from .tables import read_table, table_signature, write_table
from .worker import Task, tasks_for

# These two values are the paper's.
_IMAGES_PER_PAIR = 20
_MIN_BLIND_SPOT_LEVEL = 4
_NEW_PATTERNS_PER_ROUND = 2
_OVERRULES_HEADER = ("first", "second", "level")
_RATINGS_HEADER = ("first", "second", "level", "rated_by", "correct", "images", "pattern")
_OUR_PROMPT_LINE = re.compile(rb'\{"prompt": .*, "level": \d, "rated_by": "[\w-]+"\}')


def _pair_key(pair: Sequence[str]) -> frozenset[str]:
    """Returns a key for a pair that ignores order, case, spacing and a leading apostrophe."""
    return frozenset(" ".join(half.lower().lstrip("'").split()) for half in pair)


def _is_our_prompt_file(file: Path) -> bool:
    return all(map(_OUR_PROMPT_LINE.fullmatch, file.read_bytes().splitlines()))


def read_overrules(file: Path) -> dict[frozenset[str], int]:
    """Returns the levels that the user set, by pair. The file is made once, and then only read."""
    if not file.exists():
        write_table(file, _OVERRULES_HEADER, [])
    if (rows := read_table(file, _OVERRULES_HEADER)) is None:
        raise ValueError(f"{file.name} needs the header {','.join(_OVERRULES_HEADER)}.")
    overrules: dict[frozenset[str], int] = {}
    for first, second, level in ([row.get(name, "") for name in _OVERRULES_HEADER] for row in rows):
        if not re.fullmatch(r"[1-5]([.,]0+)?", level) or not (first and second):
            raise ValueError(
                f"{file.name}: '{first} | {second}' needs two things and a level from 1 to 5."
            )
        if overrules.setdefault(_pair_key([first, second]), int(level[0])) != int(level[0]):
            raise ValueError(f"{file.name} gives '{first} | {second}' two levels. Keep one.")
    return overrules


@dataclass(frozen=True)
class Rating:
    """How many of a pair's images came out right, and the level of difficulty that follows."""

    pair: Pair
    pattern: str
    prompts: list[Prompt]
    correct_count: int
    image_count: int
    # The level that the user gave in overrules.csv, if any.
    user_level: int | None

    @property
    def level(self) -> int:
        return self.user_level or summary.difficulty_level(self.correct_count, self.image_count)

    @property
    def is_blind_spot(self) -> bool:
        return self.level >= _MIN_BLIND_SPOT_LEVEL

    @property
    def rated_by(self) -> str:
        return "user" if self.user_level else "model-labelled"


@dataclass
class Miner:
    """Proposes pairs of concepts in rounds, draws them, and rates how hard each is."""

    proposer: Proposer
    # Draws and judges the tasks into the store, and returns how many failed.
    sweep: Callable[[Sequence[Task]], int]
    store: Store
    say: Callable[[str], None]
    ratings: dict[frozenset[str], Rating] = field(default_factory=dict)
    unrated_count: int = 0

    def __post_init__(self) -> None:
        check_may_write(self.store.folder / "ratings.csv", table_signature(_RATINGS_HEADER))
        check_may_write(self.store.folder / "prompts.jsonl", _is_our_prompt_file)
        self.overrules = read_overrules(self.store.folder / "overrules.csv")

    def _rate(self, pattern: str, pairs: Sequence[Pair]) -> None:
        """Draws and rates each of the pairs that has no rating yet."""
        new_pairs = {_pair_key(pair): pair for pair in pairs if _pair_key(pair) not in self.ratings}
        for pair_key, pair in new_pairs.items():
            questions = tuple(Question(f"Does the image show {half}?") for half in pair)
            prompts = [Prompt(sentence, questions) for sentence in self.proposer.sentences(pair)]
            first_number = 1 + SENTENCES_PER_PAIR * len(self.ratings)
            tasks = list(tasks_for(prompts, _IMAGES_PER_PAIR // SENTENCES_PER_PAIR, first_number))
            if self.sweep(tasks):
                self.unrated_count += 1
                self.say(f"Not rated, because some images failed: {pair}")
                continue
            task_keys = {task.key for task in tasks}
            records = (record for record in self.store.journal if record["key"] in task_keys)
            images = summary.image_scores(records, "after")
            correct = sum(map(summary.is_right, images))
            rating = Rating(
                pair, pattern, prompts, correct, len(images), self.overrules.get(pair_key)
            )
            self.ratings[pair_key] = rating
            self.say(f"Level {rating.level} ({rating.rated_by}): {pair}")

    def _examples(self, pattern: str, blind: bool) -> list[Pair]:
        """Returns the rated pairs that are blind spots, or with `blind` false those that aren't.

        This pattern's pairs come last, so that they survive when only the latest are kept.
        """
        matching = [rating for rating in self.ratings.values() if rating.is_blind_spot == blind]
        matching.sort(key=lambda rating: rating.pattern == pattern)
        return [rating.pair for rating in matching]

    def mine(self, seed_patterns: Sequence[str], rounds: int, pairs_per_pattern: int) -> None:
        """Proposes and rates pairs for each pattern, round after round.

        Later rounds take turns at adding new patterns and blends of those that gave blind spots.
        """
        patterns = dict.fromkeys(seed_patterns)
        for round_index in range(rounds):
            blind_patterns = (
                rating.pattern for rating in self.ratings.values() if rating.is_blind_spot
            )
            if round_index and (fruitful := list(dict.fromkeys(blind_patterns))):
                blend = round_index % 2 == 0 and len(fruitful) > 1
                new_patterns = self.proposer.patterns(
                    round_index, fruitful, _NEW_PATTERNS_PER_ROUND, blend
                )
                patterns |= dict.fromkeys(new_patterns)
            for pattern in patterns:
                self.say(f"Round {round_index + 1} of {rounds}: {pattern}")
                examples = self._examples(pattern, blind=True), self._examples(pattern, blind=False)
                self._rate(
                    pattern, self.proposer.pairs(round_index, pattern, pairs_per_pattern, *examples)
                )
        for pair_key in self.overrules.keys() - self.ratings.keys():
            self.say(
                f"overrules.csv names a pair that was not rated: {' | '.join(sorted(pair_key))}"
            )

    def write(self, min_level: int) -> int:
        """Writes ratings.csv and prompts.jsonl, and returns the number of prompts written.

        The prompt file gets the shortest sentence of each pair that is at `min_level` or above.
        """
        ratings = self.ratings.values()
        rows = [
            [
                *rating.pair,
                rating.level,
                rating.rated_by,
                rating.correct_count,
                rating.image_count,
                rating.pattern,
            ]
            for rating in ratings
        ]
        write_table(self.store.folder / "ratings.csv", _RATINGS_HEADER, rows)
        lines = []
        for rating in (rating for rating in ratings if rating.level >= min_level):
            prompt = min(rating.prompts, key=lambda prompt: len(prompt.text))
            record = {"prompt": prompt.text, "questions": [q.text for q in prompt.questions]}
            lines.append(json.dumps({**record, "level": rating.level, "rated_by": rating.rated_by}))
        content = (f"{line}\n".encode() for line in lines)
        write_file(self.store.folder / "prompts.jsonl", content, _is_our_prompt_file)
        return len(lines)
