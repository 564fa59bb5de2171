"""Rechecks a finding in a different way, so that no single mistake is acted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...common.mllm import Question, likeliest_count, probability_of_yes
from ...common.pixels.boxes import Box, enclosing_box
from ..checks.check import Check
from . import questions
from .findings import Finding, Reading
from .readings import presence_reading
from .reliability import Rates, Reliability
from .witnesses import Viewing

# Overlapping corners, in which a small thing fills several times its share of the whole image.
_CORNERS = tuple(Box(x, y, x + 0.6, y + 0.6) for y in (0.0, 0.4) for x in (0.0, 0.4))
# Four looks are four chances of a false yes, so a corner's must be a firm one.
_FIRM_YES_PROBABILITY = 0.75
# A crop that is more of the frame than this is the same look again.
_MAX_CROP_FRAME_SHARE = 0.7
# A position that passes by less than this is asked the other way round too.
_TOSS_UP_PROBABILITY = 0.55
# The same model, asked again in other words, mostly repeats itself.
_REPHRASED_RATES = Rates(0.25, 0.25)


@dataclass(frozen=True)
class SecondLook:
    """Asks the judge again about one image, on a crop or in other words."""

    viewing: Viewing
    reliability: Reliability
    checks: Sequence[Check]
    # Where an edit has just acted, which is the first place to look.
    changed: Box | None

    def _ask_on_crop(self, crop: Box, check: Check, is_same_subject: bool) -> float:
        """Returns the probability of yes to the check's question on the crop.

        Questions of the same kind are asked with it, since a call costs more than a question.
        """
        same_kind_questions = [
            questions.as_written(other)
            for other in self.checks
            if other.claim.kind == check.claim.kind
            and (not is_same_subject or other.claim.subject == check.claim.subject)
        ]
        return probability_of_yes(
            self.viewing.ask(same_kind_questions, crop)(questions.as_written(check))
        )

    def _with_crop_reading(self, finding: Finding) -> Finding:
        """Returns the finding with a further reading, taken on a crop around its boxes."""
        check = finding.check
        crop = questions.crop_around(enclosing_box(finding.boxes or ()))
        yes_probability = self._ask_on_crop(crop, check, is_same_subject=True)
        return finding.with_reading(
            Reading.of_yes("crop", check.claim, yes_probability, self.reliability.crop)
        )

    def _search_crops(self, finding: Finding) -> list[tuple[Box, float]]:
        """Returns the crops where a missing thing may be, each with the threshold for a yes."""
        if finding.boxes:
            return [(questions.crop_around(finding.boxes[0]), 0.5)]
        if self.changed and self.changed.area < _MAX_CROP_FRAME_SHARE:
            return [(self.changed, 0.5)]
        # A service is paid by the picture, and sees more of each than a local model does.
        if self.viewing.judge.is_metered:
            return []
        return [(corner, _FIRM_YES_PROBABILITY) for corner in _CORNERS]

    def _with_closer_look(self, finding: Finding) -> Finding:
        """Returns the finding after a search of crops for its missing subject.

        A crop that shows it overrules the look at the whole image. A weak yes only raises a doubt.
        """
        check, best_probability = finding.check, 0.0
        for crop, threshold in self._search_crops(finding):
            yes_probability = self._ask_on_crop(crop, check, is_same_subject=False)
            if yes_probability > threshold:
                best_probability = yes_probability
                break
            best_probability = max(best_probability, min(yes_probability, 0.5))
        if best_probability <= (finding.as_written_probability or 0):
            return finding
        closer = Reading.of_yes("crop", check.claim, best_probability, self.reliability.present)
        others = (reading for reading in finding.readings if reading.witness != "mllm")
        return replace(finding, readings=(closer, *others))

    def _with_rephrased_reading(self, finding: Finding, question: Question) -> Finding:
        """Returns the finding with a further reading, from the question in other words."""
        claim = finding.check.claim
        other_questions = filter(None, map(questions.rephrased, self.checks))
        answer = self.viewing.ask([question, *other_questions])(question)
        if question.form == "yes/no":
            rates = max(_REPHRASED_RATES, self.reliability.of_kind(claim.kind), key=sum)
            return finding.with_reading(
                Reading.of_yes("mllm again", claim, probability_of_yes(answer), rates)
            )
        if (count := likeliest_count(answer)) is None:
            return finding
        return finding.with_reading(
            presence_reading("mllm again", claim, 1.0 if count else 0.0, _REPHRASED_RATES)
        )

    def recheck(self, finding: Finding) -> Finding:
        """Returns the finding after a second look, or unchanged if none is needed or possible."""
        kind = finding.check.claim.kind
        # A service is paid by the request, and is asked again only about what seems wrong.
        is_worth_it = finding.probability <= 0.5 or not self.viewing.judge.is_metered
        if kind == "attribute" and finding.boxes and is_worth_it:
            return self._with_crop_reading(finding)
        threshold = _TOSS_UP_PROBABILITY if kind == "position" else 0.5
        if finding.probability > threshold or not finding.readings:
            return finding
        if kind == "present" and self._search_crops(finding):
            return self._with_closer_look(finding)
        question = questions.rephrased(finding.check)
        if question and len(finding.readings) == 1:
            return self._with_rephrased_reading(finding, question)
        return finding
