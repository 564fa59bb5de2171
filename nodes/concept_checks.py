"""Where MoCE's concepts meet the checks of a prompt."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from PIL import Image
from torch import Tensor

from ..common.batches import for_each_image
from ..common.cache import tried_once
from ..common.job import Job
from ..common.mllm import MLLM, UnreadableError
from ..common.pixels.pictures import to_pil
from ..moce.concepts import ORDINALS, SMALL_WORDS, Concept, Concepts, find_concepts
from ..moce.scoring import AskingScorer, Fault, Look
from ..planners.checks.check import Check
from ..planners.checks.checklist import Checklist
from ..planners.checks.claims import Claim
from ..planners.checks.nouns import Noun
from ..planners.checks.writing import best_checklist, writes_well
from ..planners.english.grammar import head, noun, singular
from ..planners.english.setting import setting_of
from ..planners.repairs.words import described, several
from ..planners.seeing.findings import Finding
from ..planners.seeing.inspector import Inspector

# The kinds of check that fail when a concept has vanished.
_ABSENCES = ("present", "attribute")
_ARTICLE = re.compile(r"^(?:an?|the) +(?=\S)", re.I)
_HOLDS = ("in", "inside", "on", "on top of")
# It passes, since doubt is no reason to change a picture, and loses to any probe that is sure.
_UNSURE = AskingScorer.threshold + 0.05


def _singular_words(text: str) -> set[str]:
    return set(map(singular, re.findall(r"\w+", text.casefold())))


def strangers(prompt: str, names: Iterable[str]) -> list[str]:
    """Those with a word that the prompt lacks, as when the prompt has changed since they were typed."""
    known = _singular_words(prompt) | SMALL_WORDS

    def is_known(word: str) -> bool:
        may_be_unspaced = not word.isascii()  # As Chinese is.
        return word in known or (may_be_unspaced and word in prompt.casefold())

    return [name for name in names if not all(map(is_known, _singular_words(name)))]


def in_setting(concepts: Concepts) -> Concepts:
    return replace(concepts, setting=setting_of(concepts.prompt, concepts.names))


def stale_warning(stale: Sequence[str], remedy: str) -> str:
    return f"Warning: the prompt doesn't mention {' or '.join(repr(name[:80]) for name in stale)}. {remedy}"


def _named(noun: Noun, checks: Sequence[Check]) -> str:
    """As it was asked for: "two red circles"."""
    look = described(noun, checks)
    claims = [
        own.claim for own in checks if own.claim.subject and own.claim.subject.key == noun.key
    ]
    if counts := [claim.count for claim in claims if claim.kind == "count" and claim.count]:
        return several(counts[0], look)
    is_bare = any(claim.kind == "present" and claim.value == noun.text for claim in claims)
    return look.text if is_bare else several(1, look)


def _from_scene(checklist: Checklist) -> list[str]:
    """What must be there. A thing that holds another is the larger shape, which sampling settles first."""
    claims = [check.claim for check in checklist.checks if check.weight == "must"]
    subjects = (claim.subject for claim in claims if claim.kind in _ABSENCES)
    nouns = {noun.key: noun for noun in reversed(list(subjects)) if noun and not noun.owner}
    singled_out = {noun.name for noun in nouns.values() if noun.which}
    things = [
        noun for noun in reversed(nouns.values()) if noun.which or noun.name not in singled_out
    ]
    holders = {claim.other.key for claim in claims if claim.other and claim.value in _HOLDS}
    text = " ".join(checklist.prompt.lower().split())
    named = {_named(noun, checklist.checks): noun for noun in things}

    def is_held(name: str) -> bool:
        return named[name].key not in holders and not any(
            f" {word} {name}" in text for word in _HOLDS
        )

    return sorted(named, key=is_held)


def _is_same(one: str, other: str) -> bool:
    """ "A circle" may be "a red circle", which is not "a blue circle"."""
    fewer, more = sorted((_singular_words(own) - SMALL_WORDS for own in (one, other)), key=len)
    return head(one) == head(other) and fewer <= more


def concepts_for(prompt: str, typed: Sequence[str], mllm: MLLM, job: Job) -> Concepts:
    """What is typed comes first, if it is in the prompt, and then the scene's other things."""
    checklist, stale = best_checklist(mllm, prompt, job), strangers(prompt, typed)
    given = [] if stale else list(dict.fromkeys(typed))
    others = [
        own for own in _from_scene(checklist) if not any(_is_same(own, name) for name in given)
    ]
    warnings = [stale_warning(stale, "The typed concepts were not used.")] if stale else []
    warning = " ".join(filter(None, [*warnings, checklist.warning]))
    ordered = tuple(map(Concept, [*given, *others]))
    return Concepts(prompt, ordered, setting=checklist.style, warning=warning)


def stand_in_for(concepts: Concepts, mllm: MLLM, job: Job) -> str:
    if not writes_well(mllm):
        return ""
    given = dict(zip(ORDINALS, concepts.names[:2], strict=False))
    request = "concepts", concepts.prompt, *given.values()
    try:
        return tried_once(
            mllm, request, lambda: find_concepts(concepts.prompt, given, mllm, job)
        ).stand_in
    except UnreadableError:
        return ""


def _owner(name: str, concepts: Sequence[Concept]) -> int | None:
    """A dog is "a dog" before it is "a dog house", and a blue circle is not "a red circle"."""
    same = [place for place, own in enumerate(concepts) if _is_same(name, own.name)]
    near = [
        place
        for place, own in enumerate(concepts)
        if head(name) in _singular_words(own.name) and head(name) != head(own.name)
    ]
    closest = sorted(
        same, key=lambda place: len(_singular_words(concepts[place].name) ^ _singular_words(name))
    )
    return next(iter(closest or near), None)


def _checks_by_concept(checklist: Checklist, concepts: Concepts) -> list[tuple[Check, int | None]]:
    """Each check with the concept that it counts for. A relation counts for the later of its two."""
    owned: list[tuple[Check, int | None]] = []
    for check in checklist.checks:
        names = [_named(noun, checklist.checks) for noun in check.claim.nouns if not noun.owner]
        known = [owner for name in names if (owner := _owner(name, concepts.ordered)) is not None]
        is_wanted = check.weight == "must" and check.claim.kind != "absent"
        counts = is_wanted and known and len(known) == len(check.claim.nouns)
        owned.append((check, max(known) if counts else None))
    seen = {owner for check, owner in owned if check.claim.kind in _ABSENCES}
    for place, name in enumerate(concepts.names):
        if place not in seen:
            # The rules may not know its language, so no locator is asked for it.
            text = name.rstrip(". ") or name
            claim = Claim("present", replace(noun(_ARTICLE.sub("", text)), is_plain=False), text)
            owned.append((Check(f"Does the image show {text}?", claim=claim), place))
    if concepts.intruder:
        owned.append((Check(f"Is there no {_ARTICLE.sub('', concepts.intruder)}?"), 0))
    return owned


def _fault(finding: Finding, checks: Sequence[Check], is_absence: bool) -> Fault:
    claim, words = finding.check.claim, f"it should have {finding.check.requirement}"
    if claim.subject and finding.count is not None:
        words = f"{finding.count} of {claim.count} {described(claim.subject, checks).counted(claim.count)}"
    return Fault(
        finding.check.question, words if finding.verdict != "not asked" else "", is_absence
    )


@dataclass(frozen=True)
class InspectingScorer:
    """A concept scores the chance of its least likely check: there, as many, as described, in its place."""

    inspector: Inspector
    threshold: float = AskingScorer.threshold
    tolerance: float = AskingScorer.tolerance
    # Only whether it is there and as described, which is what staging can mend.
    by_presence: bool = False
    gives_probabilities = True

    def match(self, images: Tensor, texts: Sequence[str], job: Job) -> Tensor:
        return AskingScorer(self.inspector.mllm).match(images, texts, job)

    def inspect(self, images: Tensor, concepts: Concepts, job: Job) -> Tensor:
        """Scores by image and concept."""
        return self.look_at(images, concepts, job).measured[..., 0]

    def look_at(self, images: Tensor, concepts: Concepts, job: Job) -> Look:
        mllm = self.inspector.mllm
        owned = _checks_by_concept(best_checklist(mllm, concepts.prompt, job), concepts)
        checks = [check for check, _ in owned]

        def seen(image: Image.Image, job: Job) -> tuple[list[float], tuple[Fault, ...]]:
            scores, faults = [1.0] * len(concepts.ordered), []
            findings = self.inspector.inspect(image, checks, job).findings
            for (check, owner), finding in zip(owned, findings, strict=True):
                is_absence = owner is not None and check.claim.kind in _ABSENCES
                counts = is_absence or not (self.by_presence or finding.verdict == "not asked")
                if owner is not None and counts:
                    chance = _UNSURE if finding.verdict == "unsure" else finding.chance
                    scores[owner] = min(scores[owner], chance)
                if finding.verdict in ("failed", "not asked"):
                    faults.append(_fault(finding, checks, is_absence))
            return scores, tuple(faults)

        purpose = repr((owned, self.by_presence, self.inspector.locator))
        scores, faults = zip(*for_each_image(mllm, to_pil(images), purpose, seen, job), strict=True)
        in_doubt = frozenset(row for row, own in enumerate(scores) if _UNSURE in own)
        return Look(torch.tensor(scores)[..., None], faults, in_doubt)
