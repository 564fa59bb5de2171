"""A different look at one image, so that no single mistake is acted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...common.mllm import Question, chance_of_yes, count_of
from ...common.pixels.boxes import Box, around
from ..checks.check import Check
from . import questions
from .findings import Finding, Reading
from .readings import of_presence
from .reliability import Rates, Reliability
from .witnesses import Viewing

# Overlapping corners, in which a small thing is several times its share of the whole.
_CORNERS = tuple(Box(x, y, x + 0.6, y + 0.6) for y in (0.0, 0.4) for x in (0.0, 0.4))
# Four looks are four chances of a false yes, so a corner's must be a firm one.
_FIRM = 0.75
# A crop that is more of the frame than this is the same look again.
_MOST_OF_A_CROP = 0.7
# A position that passes by less than this is asked the other way round too.
_TOSS_UP = 0.55
# The same model, asked again in other words, mostly repeats itself.
_REPHRASED = Rates(0.25, 0.25)


@dataclass(frozen=True)
class SecondLook:
    viewing: Viewing
    judge: Reliability
    checks: Sequence[Check]
    # Where an edit has just acted, which is the first place to look.
    changed: Box | None

    def _yes(self, where: Box, check: Check, is_same_subject: bool) -> float:
        """Questions of its kind come along, as a visit costs more than a question."""
        alike = [
            questions.as_written(other)
            for other in self.checks
            if other.claim.kind == check.claim.kind
            and (not is_same_subject or other.claim.subject == check.claim.subject)
        ]
        return chance_of_yes(self.viewing.ask(alike, where)(questions.as_written(check)))

    def _on_crop(self, finding: Finding) -> Finding:
        check, where = finding.check, questions.crop_around(around(finding.boxes or ()))
        yes = self._yes(where, check, is_same_subject=True)
        return finding.also(Reading.of_yes("crop", check.claim, yes, self.judge.crop))

    def _places(self, finding: Finding) -> list[tuple[Box, float]]:
        """Where a missing thing may be, and how firm a yes it needs there."""
        if finding.boxes:
            return [(questions.crop_around(finding.boxes[0]), 0.5)]
        if self.changed and self.changed.area < _MOST_OF_A_CROP:
            return [(self.changed, 0.5)]
        # A service is paid by the picture, and sees more of each than a local model does.
        return [] if self.viewing.judge.is_metered else [(corner, _FIRM) for corner in _CORNERS]

    def _search(self, finding: Finding) -> Finding:
        """A closer look that finds it overrules the look at the whole. One that wavers is a doubt."""
        check, best = finding.check, 0.0
        for where, firm in self._places(finding):
            yes = self._yes(where, check, is_same_subject=False)
            best = yes if yes > firm else max(best, min(yes, 0.5))
            if yes > firm:
                break
        if best <= (finding.as_written or 0):
            return finding
        closer = Reading.of_yes("crop", check.claim, best, self.judge.present)
        others = (own for own in finding.readings if own.witness != "mllm")
        return replace(finding, readings=(closer, *others))

    def _rephrased(self, finding: Finding, question: Question) -> Finding:
        claim, others = finding.check.claim, filter(None, map(questions.otherwise, self.checks))
        answer = self.viewing.ask([question, *others])(question)
        if question.form == "yes/no":
            rates = max(_REPHRASED, self.judge.of_kind(claim.kind), key=sum)
            return finding.also(Reading.of_yes("mllm again", claim, chance_of_yes(answer), rates))
        if (count := count_of(answer)) is None:
            return finding
        return finding.also(of_presence("mllm again", claim, 1.0 if count else 0.0, _REPHRASED))

    def at(self, finding: Finding) -> Finding:
        kind = finding.check.claim.kind
        if kind == "attribute" and finding.boxes:
            return self._on_crop(finding)
        if finding.chance > (_TOSS_UP if kind == "position" else 0.5) or not finding.readings:
            return finding
        if kind == "present" and self._places(finding):
            return self._search(finding)
        question = questions.otherwise(finding.check)
        is_lone = len(finding.readings) == 1
        return self._rephrased(finding, question) if question and is_lone else finding
