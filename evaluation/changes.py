"""How each picture of a run changed, which step broke which check, and how two runs compare."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ..planners.checks.kinds import parse
from . import summary
from .client import Json
from .intervals import Estimate, estimate, paired_gain, passes_sign_test
from .store import prompt_digest

# "changed" means that one fault was swapped for another.
Change = Literal["worse", "changed", "same", "better", "unmeasured"]
# In the order in which a report lists them.
CHANGES: tuple[Change, ...] = ("worse", "changed", "same", "better", "unmeasured")


@dataclass(frozen=True)
class JudgedImage:
    """An image at one stage, before or after, with the verdict on each of its checks."""

    file: str
    # Whether each question passed. It is empty if nothing judged the image.
    passes: dict[str, bool]
    findings: Sequence[Json] = ()

    @property
    def failures(self) -> list[str]:
        return [question for question, passed in self.passes.items() if not passed]

    @property
    def pass_share(self) -> float:
        return fmean(map(float, self.passes.values()))


@dataclass(frozen=True)
class PictureResult:
    """One image of a result's batch, before and after it was mended."""

    record: Json
    batch_index: int
    before: JudgedImage | None
    after: JudgedImage
    # The loop's report on this picture, if there is one.
    loop: Json | None
    # The judge's score after each step of that loop, if the steps were scored.
    step_scores: Sequence[Json]

    @property
    def change(self) -> Change:
        """Returns how the share of checks passed has changed."""
        if not (self.before and self.before.passes and self.after.passes):
            return "unmeasured"
        if self.after.pass_share == self.before.pass_share:
            return "changed" if self.broken_checks else "same"
        return "better" if self.after.pass_share > self.before.pass_share else "worse"

    @property
    def broken_checks(self) -> list[str]:
        """Returns the questions that passed before and fail now."""
        passed_before = self.before.passes if self.before else {}
        return [question for question in self.after.failures if passed_before.get(question)]

    @property
    def wrong_kinds(self) -> list[str]:
        """Returns the kinds of check that still fail."""
        return list(dict.fromkeys(parse(question).kind for question in self.after.failures))

    def culprit(self, question: str) -> Json | None:
        """Returns the kept attempt since which the check has failed, or None if that is unknown."""
        attempts: list[Json] = self.loop["attempts"][1:] if self.loop else []
        kept_attempts = [attempt for attempt in attempts if attempt["kept"]]
        if len(kept_attempts) == 1:
            return kept_attempts[0]
        culprit = None
        for attempt in reversed(kept_attempts):
            if self._passed_at(attempt, question) is not False:
                break
            culprit = attempt
        return culprit

    def _passed_at(self, attempt: Json, question: str) -> bool | None:
        """Returns whether the check passed after that attempt, or None if it wasn't asked."""
        if self.step_scores:
            (image, *_) = self.step_scores[attempt["step"] - 1]["images"]
            return _passes_by_question(image).get(question)
        answers = attempt.get("answers", {})
        return (answers[question] or 0) > 0.5 if question in answers else None


def _passes_by_question(image: Json) -> dict[str, bool]:
    return {question: probability > 0.5 for question, probability in image["answers"]}


def _judged_by_loop(loop: Json, stage: str, file: str) -> JudgedImage:
    """Returns the image as its loop found it, for a run that has no separate judge.

    An unsure finding doesn't count as a failure.
    """
    findings = loop["attempts"][0 if stage == "before" else loop["chosen_step"]].get("findings", [])
    passes = {finding["question"]: finding["verdict"] in ("met", "unsure") for finding in findings}
    return JudgedImage(file, passes, findings)


def _judged_at_stage(
    record: Json, stage: str, batch_index: int, loop: Json | None
) -> JudgedImage | None:
    """Returns one image of the batch at that stage, or None if the record lacks the stage."""
    files = record.get(stage, {}).get("files", [])
    images = summary.image_scores([record], stage)
    if not files:
        return None
    # One original may have several results.
    index = batch_index if batch_index < len(files) else 0
    if index < len(images):
        return JudgedImage(
            files[index], _passes_by_question(images[index]), images[index].get("findings", ())
        )
    return _judged_by_loop(loop, stage, files[index]) if loop else JudgedImage(files[index], {})


def pictures_of(record: Json) -> Iterator[PictureResult]:
    count = len(record["after"]["files"])
    loops = summary.loop_reports(record)
    steps = iter(record["steps"])
    has_loops = len(loops) == count
    step_counts = (len(loop["attempts"]) - 1 for loop in loops)
    has_steps = has_loops and sum(step_counts) == len(record["steps"])
    for batch_index in range(count):
        loop = loops[batch_index] if has_loops else None
        scores = [next(steps) for _ in loop["attempts"][1:]] if loop and has_steps else []
        before, after = (
            _judged_at_stage(record, stage, batch_index, loop) for stage in summary.STAGES
        )
        assert after
        yield PictureResult(record, batch_index, before, after, loop, scores)


def _group_by_prompt(pictures: Sequence[PictureResult]) -> list[list[PictureResult]]:
    groups: dict[str, list[PictureResult]] = {}
    for picture in pictures:
        groups.setdefault(prompt_digest(picture.record["key"]), []).append(picture)
    return list(groups.values())


def tally(pictures: Sequence[PictureResult]) -> dict[Change, tuple[int, Estimate]]:
    """Returns, for each change, its count of pictures and its mean share of a prompt's pictures."""
    measured = [picture for picture in pictures if picture.change != "unmeasured"]
    counts, groups = Counter(picture.change for picture in measured), _group_by_prompt(measured)

    def share(change: Change) -> Estimate:
        changes_by_prompt = ([picture.change for picture in group] for group in groups)
        return estimate([changes.count(change) / len(changes) for changes in changes_by_prompt])

    listed_changes: tuple[Change, ...] = ("better", "same", "changed", "worse") if measured else ()
    return {change: (counts[change], share(change)) for change in listed_changes}


@dataclass(frozen=True)
class KindRow:
    """The counts for one kind of check, as a row of the report's table."""

    asked: int
    wrong_after: int
    # None unless every picture was also judged before.
    wrong_before: int | None
    commonest_failures: list[tuple[str, int]]


def wrong_by_kind(pictures: Sequence[PictureResult]) -> dict[str, KindRow]:
    """Returns a row for each kind of check, with the most remaining failures first."""

    def count_by_kind(questions: Iterator[str]) -> Counter[str]:
        return Counter(parse(question).kind for question in questions)

    asked = count_by_kind(question for picture in pictures for question in picture.after.passes)
    failures = Counter(question for picture in pictures for question in picture.after.failures)
    after = count_by_kind(failures.elements())
    before = count_by_kind(
        question for picture in pictures if picture.before for question in picture.before.failures
    )
    has_before = all(
        picture.before and picture.before.passes for picture in pictures if picture.after.passes
    )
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
    """The pairs of pictures that two runs made of one prompt and seed, largest difference first."""

    pairs: list[tuple[PictureResult, PictureResult]]

    @classmethod
    def of(cls, first: Sequence[PictureResult], second: Sequence[PictureResult]) -> "Pairing":
        """Returns the pairing of two runs' pictures. Those with no partner are left out."""

        def pairing_key(picture: PictureResult) -> tuple[object, ...]:
            record = picture.record
            return record.get("name"), record["prompt"], record["seed"], picture.batch_index

        # A prompt that is in the file twice pairs in order.
        partners: dict[tuple[object, ...], list[PictureResult]] = {}
        for picture in second:
            partners.setdefault(pairing_key(picture), []).append(picture)
        pairs = [
            (picture, partners[pairing_key(picture)].pop(0))
            for picture in first
            if partners.get(pairing_key(picture))
        ]
        return cls(sorted(pairs, key=lambda pair: -abs(share_difference(*pair) or 0)))

    @property
    def judged_pairs(self) -> list[tuple[PictureResult, PictureResult]]:
        return [pair for pair in self.pairs if share_difference(*pair) is not None]

    @property
    def wins(self) -> Counter[str]:
        """Returns how many pairs each run won, under first, second and tie."""
        differences = [share_difference(*pair) or 0 for pair in self.judged_pairs]
        return Counter(
            second=sum(delta > 0 for delta in differences),
            first=sum(delta < 0 for delta in differences),
            tie=differences.count(0),
        )

    @property
    def _prompt_means(self) -> list[tuple[float, ...]]:
        """Returns, for each prompt, the two runs' mean shares of checks passed."""
        shares_by_prompt: dict[str, list[tuple[float, float]]] = {}
        for first, second in self.judged_pairs:
            shares_by_prompt.setdefault(prompt_digest(first.record["key"]), []).append(
                (first.after.pass_share, second.after.pass_share)
            )
        return [
            tuple(map(fmean, zip(*shares, strict=True))) for shares in shares_by_prompt.values()
        ]

    @property
    def gain(self) -> Estimate | None:
        """Returns the second run's gain over the first, or None if no pair was judged."""
        if not (means := self._prompt_means):
            return None
        return paired_gain([first for first, _ in means], [second for _, second in means])

    @property
    def mismatched_pair_count(self) -> int:
        """Returns the number of pairs whose two pictures were asked different questions."""
        return sum(a.after.passes.keys() != b.after.passes.keys() for a, b in self.judged_pairs)

    @property
    def has_fixed_questions(self) -> bool:
        """Returns whether either run scored several prompts all on the same questions."""
        prompts = {first.record["prompt"] for first, _ in self.judged_pairs}
        runs = zip(*self.judged_pairs, strict=True)
        checklists_by_run = ({tuple(picture.after.passes) for picture in run} for run in runs)
        return len(prompts) > 1 and any(len(checklists) == 1 for checklists in checklists_by_run)

    @property
    def why_no_winner(self) -> str:
        if not self.judged_pairs:
            return "they can't be compared, since no prompt and seed was judged in both"
        if self.mismatched_pair_count:
            return f"they can't be compared, since {self.mismatched_pair_count} pairs were asked different questions"
        if self.has_fixed_questions:
            return "they can't be compared, since one asked the same questions whatever the prompt"
        return "these prompts can't tell them apart"

    @property
    def winner(self) -> Literal["first", "second"] | None:
        """Returns the better run, or None if the evidence can't tell them apart.

        A win takes fair questions, an interval clear of zero, and enough prompts on one side.
        """
        if not (gain := self.gain) or self.mismatched_pair_count or self.has_fixed_questions:
            return None
        wins = sum(second > first for first, second in self._prompt_means)
        losses = sum(second < first for first, second in self._prompt_means)
        if gain.low <= 0 <= gain.high or not passes_sign_test(wins, losses):
            return None
        return "second" if gain.mean > 0 else "first"


def share_difference(first: PictureResult, second: PictureResult) -> float | None:
    """Returns the second's share of checks passed less the first's, or None if one is unjudged."""
    is_judged = first.after.passes and second.after.passes
    return second.after.pass_share - first.after.pass_share if is_judged else None
