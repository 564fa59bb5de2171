"""What happened to each picture of a run: better, the same or worse, and which step broke what."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ..planners.checks.kinds import parse
from . import summary
from .client import Json
from .intervals import Estimate, estimate, gain, is_lopsided
from .store import prompt_of

# In the order in which a report lists them.
Change = Literal["worse", "changed", "same", "better", "unmeasured"]
CHANGES: tuple[Change, ...] = ("worse", "changed", "same", "better", "unmeasured")


@dataclass(frozen=True)
class Judged:
    """One image, at one stage."""

    file: str
    # By question, whether it passed. Empty if nothing judged it.
    passes: dict[str, bool]
    findings: Sequence[Json] = ()

    @property
    def failures(self) -> list[str]:
        return [question for question, passed in self.passes.items() if not passed]

    @property
    def share(self) -> float:
        return fmean(map(float, self.passes.values()))


@dataclass(frozen=True)
class Picture:
    record: Json
    # Its place in its batch, from 0.
    place: int
    before: Judged | None
    after: Judged
    # The loop's report on it, and the judge's scores of that loop's steps, where there are any.
    loop: Json | None
    step_scores: Sequence[Json]

    @property
    def change(self) -> Change:
        if not (self.before and self.before.passes and self.after.passes):
            return "unmeasured"
        if self.after.share == self.before.share:
            return "changed" if self.broken else "same"
        return "better" if self.after.share > self.before.share else "worse"

    @property
    def broken(self) -> list[str]:
        passed_before = self.before.passes if self.before else {}
        return [question for question in self.after.failures if passed_before.get(question)]

    @property
    def wrong_kinds(self) -> list[str]:
        return list(dict.fromkeys(parse(question).kind for question in self.after.failures))

    def culprit(self, question: str) -> Json | None:
        """The kept attempt since which the check has failed, if anything saw that."""
        kept: list[Json] = (
            [own for own in self.loop["attempts"][1:] if own["kept"]] if self.loop else []
        )
        if len(kept) == 1:
            return kept[0]
        found = None
        for attempt in reversed(kept):
            if self._passed_at(attempt, question) is not False:
                break
            found = attempt
        return found

    def _passed_at(self, attempt: Json, question: str) -> bool | None:
        if self.step_scores:
            (image, *_) = self.step_scores[attempt["step"] - 1]["images"]
            return _passes(image).get(question)
        answers = attempt.get("answers", {})
        return (answers[question] or 0) > 0.5 if question in answers else None


def _passes(image: Json) -> dict[str, bool]:
    return {question: chance > 0.5 for question, chance in image["answers"]}


def _by_the_loop(loop: Json, stage: str, file: str) -> Judged:
    """With no judge of its own, a run has its loop's findings. What is unsure isn't failed."""
    findings = loop["attempts"][0 if stage == "before" else loop["chosen_step"]].get("findings", [])
    passes = {own["question"]: own["verdict"] in ("met", "unsure") for own in findings}
    return Judged(file, passes, findings)


def _stage(record: Json, stage: str, place: int, loop: Json | None) -> Judged | None:
    files, images = record.get(stage, {}).get("files", []), summary.judged([record], stage)
    if not files:
        return None
    # One original may have several results.
    index = place if place < len(files) else 0
    if index < len(images):
        return Judged(files[index], _passes(images[index]), images[index].get("findings", ()))
    return _by_the_loop(loop, stage, files[index]) if loop else Judged(files[index], {})


def pictures(record: Json) -> Iterator[Picture]:
    count, loops, steps = (
        len(record["after"]["files"]),
        summary.looped(record),
        iter(record["steps"]),
    )
    has_loops = len(loops) == count
    has_steps = has_loops and sum(len(own["attempts"]) - 1 for own in loops) == len(record["steps"])
    for place in range(count):
        loop = loops[place] if has_loops else None
        scores = [next(steps) for _ in loop["attempts"][1:]] if loop and has_steps else []
        before, after = (_stage(record, stage, place, loop) for stage in summary.STAGES)
        assert after
        yield Picture(record, place, before, after, loop, scores)


def _by_prompt(each: Sequence[Picture]) -> list[list[Picture]]:
    groups: dict[str, list[Picture]] = {}
    for picture in each:
        groups.setdefault(prompt_of(picture.record["key"]), []).append(picture)
    return list(groups.values())


def tally(each: Sequence[Picture]) -> dict[Change, tuple[int, Estimate]]:
    """How many changed each way, and what share of a prompt's pictures that is."""
    measured = [picture for picture in each if picture.change != "unmeasured"]
    counts, groups = Counter(picture.change for picture in measured), _by_prompt(measured)

    def share(change: Change) -> Estimate:
        changes = ([own.change for own in group] for group in groups)
        return estimate([own.count(change) / len(own) for own in changes])

    ways: tuple[Change, ...] = ("better", "same", "changed", "worse") if measured else ()
    return {change: (counts[change], share(change)) for change in ways}


@dataclass(frozen=True)
class KindRow:
    asked: int
    wrong_after: int
    wrong_before: int | None
    commonest: list[tuple[str, int]]


def wrong_by_kind(each: Sequence[Picture]) -> dict[str, KindRow]:
    """The kind with the most left wrong comes first."""

    def counted(questions: Iterator[str]) -> Counter[str]:
        return Counter(parse(question).kind for question in questions)

    asked = counted(question for own in each for question in own.after.passes)
    failures = Counter(question for own in each for question in own.after.failures)
    after = counted(failures.elements())
    before = counted(question for own in each if own.before for question in own.before.failures)
    has_before = all(own.before and own.before.passes for own in each if own.after.passes)
    return {
        kind: KindRow(
            asked[kind],
            after[kind],
            before[kind] if has_before else None,
            [pair for pair in failures.most_common() if parse(pair[0]).kind == kind][:3],
        )
        for kind in sorted(asked, key=lambda kind: -after[kind])
    }


@dataclass(frozen=True)
class Pairing:
    """The pictures that two runs made of the same prompt and seed, the largest difference first."""

    pairs: list[tuple[Picture, Picture]]

    @classmethod
    def of(cls, first: Sequence[Picture], second: Sequence[Picture]) -> "Pairing":
        def name(picture: Picture) -> tuple[object, ...]:
            record = picture.record
            return record.get("name"), record["prompt"], record["seed"], picture.place

        # A prompt that is in the file twice pairs in order.
        others: dict[tuple[object, ...], list[Picture]] = {}
        for picture in second:
            others.setdefault(name(picture), []).append(picture)
        pairs = [(own, others[name(own)].pop(0)) for own in first if others.get(name(own))]
        return cls(sorted(pairs, key=lambda pair: -abs(difference(*pair) or 0)))

    @property
    def judged(self) -> list[tuple[Picture, Picture]]:
        return [pair for pair in self.pairs if difference(*pair) is not None]

    @property
    def wins(self) -> Counter[str]:
        differences = [difference(*pair) or 0 for pair in self.judged]
        return Counter(
            second=len([own for own in differences if own > 0]),
            first=len([own for own in differences if own < 0]),
            tie=differences.count(0),
        )

    @property
    def _means(self) -> list[tuple[float, ...]]:
        """For each prompt, each run's share of checks passed."""
        prompts: dict[str, list[tuple[float, float]]] = {}
        for first, second in self.judged:
            prompts.setdefault(prompt_of(first.record["key"]), []).append(
                (first.after.share, second.after.share)
            )
        return [tuple(map(fmean, zip(*own, strict=True))) for own in prompts.values()]

    @property
    def gain(self) -> Estimate | None:
        """Of the second run over the first."""
        means = self._means
        return gain([own for own, _ in means], [own for _, own in means]) if means else None

    @property
    def asked_otherwise(self) -> int:
        return len([1 for a, b in self.judged if a.after.passes.keys() != b.after.passes.keys()])

    @property
    def asked_regardless(self) -> bool:
        """Whether several prompts were all scored on the same questions."""
        prompts = {first.record["prompt"] for first, _ in self.judged}
        questions = (
            {tuple(own.after.passes) for own in run} for run in zip(*self.judged, strict=True)
        )
        return len(prompts) > 1 and any(len(own) == 1 for own in questions)

    @property
    def winner(self) -> Literal["first", "second"] | None:
        """It takes fair questions, an interval clear of zero, and enough prompts on one side."""
        if not (gain := self.gain) or self.asked_otherwise or self.asked_regardless:
            return None
        ups, downs = [b for a, b in self._means if b > a], [b for a, b in self._means if b < a]
        if gain.low <= 0 <= gain.high or not is_lopsided(len(ups), len(downs)):
            return None
        return "second" if gain.mean > 0 else "first"


def difference(first: Picture, second: Picture) -> float | None:
    is_judged = first.after.passes and second.after.passes
    return second.after.share - first.after.share if is_judged else None
