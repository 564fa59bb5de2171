"""Derives MoCE's concepts from a prompt's checklist, and scores them by its checks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from PIL import Image
from torch import Tensor

from ..common.batches import for_each_image
from ..common.job import Job
from ..common.mllm import MLLM, UnreadableError, likeliest_count
from ..common.pixels.pictures import to_pil
from ..moce.concepts import ORDINALS, STOP_WORDS, Concept, Concepts, find_concepts
from ..moce.scoring import AskingScorer, Assessment, FailedCheck
from ..planners.checks.check import Check
from ..planners.checks.checklist import Checklist
from ..planners.checks.claims import Claim
from ..planners.checks.looks import with_wanted_looks
from ..planners.checks.nouns import Noun
from ..planners.checks.writing import best_checklist, can_write_checks
from ..planners.english.grammar import head, noun, singular
from ..planners.english.setting import style_affixes
from ..planners.repairs.words import counted_phrase
from ..planners.seeing.findings import Finding
from ..planners.seeing.inspector import Inspector
from ..planners.seeing.questions import how_many
from ..planners.seeing.witnesses import ask

# The kinds of check that fail when a concept has vanished.
_ABSENCE_KINDS = ("present", "attribute")
_ARTICLE = re.compile(r"^(?:an?|the) +(?=\S)", re.I)
_HOLDING_RELATIONS = ("in", "inside", "on", "on top of")
# This score passes, since doubt is no reason to change a picture, but loses to any sure probe.
_UNSURE_SCORE = AskingScorer.threshold + 0.05


def _singular_words(text: str) -> set[str]:
    return set(map(singular, re.findall(r"\w+", text.casefold())))


def names_not_in_prompt(prompt: str, names: Iterable[str]) -> list[str]:
    """Returns the names that have a word which the prompt lacks.

    That happens when the prompt has changed since they were typed.
    """
    prompt_words = _singular_words(prompt) | STOP_WORDS

    def is_in_prompt(word: str) -> bool:
        may_be_unspaced = not word.isascii()  # As Chinese is.
        return word in prompt_words or (may_be_unspaced and word in prompt.casefold())

    return [name for name in names if not all(map(is_in_prompt, _singular_words(name)))]


def with_setting(concepts: Concepts) -> Concepts:
    """Returns the concepts with the prompt's style, viewpoint and trigger words filled in."""
    return replace(concepts, setting=style_affixes(concepts.prompt, concepts.names))


def stale_warning(stale: Sequence[str], remedy: str) -> str:
    """Returns the warning about typed names that the prompt doesn't mention."""
    return f"Warning: the prompt doesn't mention {' or '.join(repr(name[:80]) for name in stale)}. {remedy}"


def _concept_name(noun: Noun, checks: Sequence[Check]) -> str:
    """Returns a noun as the prompt asks for it, such as "two red circles"."""
    described_noun = with_wanted_looks(noun, checks)
    claims = [
        check.claim
        for check in checks
        if check.claim.subject and check.claim.subject.key == noun.key
    ]
    if counts := [claim.count for claim in claims if claim.kind == "count" and claim.count]:
        return counted_phrase(counts[0], described_noun)
    is_bare = any(claim.kind == "present" and claim.value == noun.text for claim in claims)
    return described_noun.text if is_bare else counted_phrase(1, described_noun)


def _required_things(checklist: Checklist) -> list[str]:
    """Returns the names of the things that must be there, in drawing order.

    A thing that holds another comes first: it is the larger shape, which sampling settles first.
    """
    claims = [check.claim for check in checklist.checks if check.weight == "must"]
    subjects = (claim.subject for claim in claims if claim.kind in _ABSENCE_KINDS)
    nouns = {noun.key: noun for noun in reversed(list(subjects)) if noun and not noun.owner}
    singled_out = {noun.name for noun in nouns.values() if noun.which}
    things = [
        noun for noun in reversed(nouns.values()) if noun.which or noun.name not in singled_out
    ]
    holders = {
        claim.other.key for claim in claims if claim.other and claim.value in _HOLDING_RELATIONS
    }
    text = " ".join(checklist.prompt.lower().split())
    noun_by_name = {_concept_name(noun, checklist.checks): noun for noun in things}

    def holds_nothing(name: str) -> bool:
        return noun_by_name[name].key not in holders and not any(
            f" {word} {name}" in text for word in _HOLDING_RELATIONS
        )

    return sorted(noun_by_name, key=holds_nothing)


def _is_same_thing(one: str, other: str) -> bool:
    """Returns whether two names can mean one thing.

    "A circle" may be "a red circle", which is not "a blue circle".
    """
    fewer, more = sorted((_singular_words(name) - STOP_WORDS for name in (one, other)), key=len)
    return head(one) == head(other) and fewer <= more


def concepts_for(prompt: str, typed: Sequence[str], mllm: MLLM, job: Job) -> Concepts:
    """Returns the typed concepts, if they are all in the prompt, then the scene's other things."""
    checklist, stale = best_checklist(mllm, prompt, job), names_not_in_prompt(prompt, typed)
    typed_names = [] if stale else list(dict.fromkeys(typed))
    others = [
        thing
        for thing in _required_things(checklist)
        if not any(_is_same_thing(thing, name) for name in typed_names)
    ]
    stale_note = stale_warning(stale, "The typed concepts were not used.") if stale else ""
    warning = " ".join(filter(None, [stale_note, checklist.warning]))
    ordered = tuple(map(Concept, [*typed_names, *others]))
    return Concepts(prompt, ordered, setting=checklist.style, warning=warning)


def stand_in_for(concepts: Concepts, mllm: MLLM, job: Job) -> str:
    """Returns the MLLM's commoner stand-in for the first concept, or an empty string."""
    if not can_write_checks(mllm):
        return ""
    fields = dict(zip(ORDINALS, concepts.names[:2], strict=False))
    try:
        return find_concepts(concepts.prompt, fields, mllm, job, has_fallback=True).stand_in
    except UnreadableError:
        return ""


def _concept_index(name: str, concepts: Sequence[Concept]) -> int | None:
    """Returns the index of the concept that a check's noun refers to, or None.

    A dog is "a dog" before it is "a dog house", and a blue circle is not "a red circle".
    """
    same = [index for index, concept in enumerate(concepts) if _is_same_thing(name, concept.name)]
    mentioning = [
        index
        for index, concept in enumerate(concepts)
        if head(name) in _singular_words(concept.name) and head(name) != head(concept.name)
    ]
    closest = sorted(
        same, key=lambda index: len(_singular_words(concepts[index].name) ^ _singular_words(name))
    )
    return next(iter(closest or mentioning), None)


def _checks_by_concept(checklist: Checklist, concepts: Concepts) -> list[tuple[Check, int | None]]:
    """Returns each check with the index of the concept that it counts for, or None.

    A relation counts for the later of its two concepts. A check is added for each concept whose
    presence no check asks about, and one for the intruder.
    """
    pairs: list[tuple[Check, int | None]] = []
    for check in checklist.checks:
        names = [
            _concept_name(noun, checklist.checks) for noun in check.claim.nouns if not noun.owner
        ]
        indices = [
            index for name in names if (index := _concept_index(name, concepts.ordered)) is not None
        ]
        is_wanted = check.weight == "must" and check.claim.kind != "absent"
        is_counted = is_wanted and indices and len(indices) == len(check.claim.nouns)
        pairs.append((check, max(indices) if is_counted else None))
    covered = {index for check, index in pairs if check.claim.kind in _ABSENCE_KINDS}
    for concept_index, name in enumerate(concepts.names):
        if concept_index not in covered:
            # The rules may not know its language, so no locator is asked for it.
            text = name.rstrip(". ") or name
            claim = Claim("present", replace(noun(_ARTICLE.sub("", text)), is_plain=False), text)
            pairs.append((Check(f"Does the image show {text}?", claim=claim), concept_index))
    if concepts.intruder:
        pairs.append((Check(f"Is there no {_ARTICLE.sub('', concepts.intruder)}?"), 0))
    return pairs


def _failed_check(finding: Finding, checks: Sequence[Check], is_absence: bool) -> FailedCheck:
    """Returns a failed finding as MoCE records it, with a description for the user."""
    claim = finding.check.claim
    description = f"it should have {finding.check.requirement}"
    if claim.subject and finding.count is not None:
        description = f"{finding.count} of {claim.count} {with_wanted_looks(claim.subject, checks).form_for_count(claim.count)}"
    return FailedCheck(
        finding.check.question, description if finding.verdict != "not asked" else "", is_absence
    )


@dataclass(frozen=True)
class InspectingScorer:
    """Scores a concept by the probability of its least likely check.

    The checks ask whether it is there, in the right number, as described, and in its place.
    """

    inspector: Inspector
    threshold: float = AskingScorer.threshold
    tolerance: float = AskingScorer.tolerance
    # Scores only whether it is there and as described, which is what staging can mend.
    by_presence: bool = False
    gives_probabilities = True

    def count_things(self, picture: Tensor, concepts: Concepts, job: Job) -> int | None:
        """Returns how many things a picture has, asked for or not, or None if nobody can tell."""
        inspector, (image,) = self.inspector, to_pil(picture)
        if inspector.locator:
            checks = best_checklist(inspector.mllm, concepts.prompt, job).checks
            nouns = [noun for check in checks for noun in check.claim.nouns]
            located = inspector.locate(image, nouns, job)
            return len({box for boxes in located.values() for box in boxes})
        question = how_many(noun("objects"))
        if not inspector.judge.answers_openly:
            return None
        return likeliest_count(ask(inspector.judge, image, [question], job)(question))

    def assess(self, images: Tensor, concepts: Concepts, job: Job) -> Assessment:
        """Returns the images' scores and failed checks, and which images the judge is unsure of."""
        mllm = self.inspector.mllm
        pairs = _checks_by_concept(best_checklist(mllm, concepts.prompt, job), concepts)
        checks = [check for check, _ in pairs]

        def assess_image(
            image: Image.Image, job: Job
        ) -> tuple[list[float], tuple[FailedCheck, ...]]:
            scores, faults = [1.0] * len(concepts.ordered), []
            findings = self.inspector.inspect(image, checks, job).findings
            for (check, index), finding in zip(pairs, findings, strict=True):
                is_absence = index is not None and check.claim.kind in _ABSENCE_KINDS
                is_counted = is_absence or not (self.by_presence or finding.verdict == "not asked")
                if index is not None and is_counted:
                    score = _UNSURE_SCORE if finding.verdict == "unsure" else finding.probability
                    scores[index] = min(scores[index], score)
                if finding.verdict in ("failed", "not asked"):
                    faults.append(_failed_check(finding, checks, is_absence))
            return scores, tuple(faults)

        scores, faults = zip(*for_each_image(mllm, to_pil(images), assess_image, job), strict=True)
        unsure_rows = frozenset(
            row for row, image_scores in enumerate(scores) if _UNSURE_SCORE in image_scores
        )
        return Assessment(torch.tensor(scores)[..., None], faults, unsure_rows)
