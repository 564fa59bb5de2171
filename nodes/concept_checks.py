"""Where MoCE's concepts meet the checks of a prompt."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from PIL import Image
from torch import Tensor

from ..common.batches import for_each_image
from ..common.job import Job
from ..common.judge import as_judge
from ..common.memory import tried_once
from ..common.mllm import MLLM, UnreadableError
from ..common.pictures import to_pil
from ..moce.concepts import ORDINALS, SMALL_WORDS, Concept, Concepts, find_concepts
from ..moce.scoring import AskingScorer
from ..planners.checks.check import Check
from ..planners.checks.checklist import Checklist
from ..planners.checks.writing import best_checklist
from ..planners.english.grammar import head, singular
from ..planners.english.setting import setting_of
from ..planners.seeing.inspector import Inspector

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


def _by_rule(checklist: Checklist) -> tuple[Concept, ...]:
    """A thing that holds another is the larger shape, which sampling settles first."""
    things = [check.claim.value for check in checklist.checks if check.claim.kind == "present"]
    text = " ".join(checklist.prompt.lower().split())
    holders = [
        thing for thing in things if any(f" {word} {thing.lower()}" in text for word in _HOLDS)
    ]
    return tuple(map(Concept, dict.fromkeys([*holders, *things])))[: len(ORDINALS)]


def concepts_for(prompt: str, typed: Sequence[str], mllm: MLLM, job: Job) -> Concepts:
    """What is typed comes first, if it is in the prompt. A model fills in the rest, or else a rule."""
    stale = strangers(prompt, typed)
    given = {} if stale else dict(zip(ORDINALS, typed, strict=False))
    found = Concepts(prompt, tuple(map(Concept, given.values())))
    if len(given) < 2 and as_judge(mllm).grade != "small":
        with suppress(UnreadableError):
            request = "concepts", prompt, *given.values()
            found = tried_once(mllm, request, lambda: find_concepts(prompt, given, mllm, job))
    checklist = best_checklist(mllm, prompt, job)  # Written now, while the judge is on the card.
    if len(found.ordered) < 2:
        named = tuple(map(Concept, given.values()))
        others = [own for own in _by_rule(checklist) if _owner(own.name, named) is None]
        found = Concepts(prompt, (*named, *others)[: len(ORDINALS)] or (Concept(prompt),))
    warnings = [stale_warning(stale, "The typed concepts were not used.")] if stale else []
    if unwatched := _unwatched(checklist, found.ordered):
        warnings.append(f"Not looked for: {', '.join(unwatched)}. Fix Image checks those too.")
    # Whether it needs stages is for a look at the plain picture to say, and not for a guess.
    return in_setting(replace(found, staged=True, warning=" ".join(warnings)))


def _owner(name: str, concepts: Sequence[Concept]) -> int | None:
    """A dog is "a dog" before it is "a dog house"."""
    places = [
        place for place, own in enumerate(concepts) if head(name) in _singular_words(own.name)
    ]
    named = [place for place in places if head(concepts[place].name) == head(name)]
    return next(iter(named or places), None)


def _unwatched(checklist: Checklist, concepts: Sequence[Concept]) -> list[str]:
    """The prompt's other things, of which a verdict says nothing."""
    claims = (check.claim for check in checklist.checks if check.weight == "must")
    things = (claim.subject for claim in claims if claim.kind in ("present", "count"))
    return list(
        dict.fromkeys(own.text for own in things if own and _owner(own.text, concepts) is None)
    )


def _checks_by_concept(checklist: Checklist, concepts: Concepts) -> list[tuple[Check, int | None]]:
    """Each check with the concept that it counts for. A relation counts for the later of its two."""
    owned: list[tuple[Check, int | None]] = []
    for check in checklist.checks:
        owners = [_owner(noun.text, concepts.ordered) for noun in check.claim.nouns]
        known = [owner for owner in owners if owner is not None]
        counts = check.weight == "must" and known and len(known) == len(owners)
        owned.append((check, max(known) if counts else None))
    seen = {owner for check, owner in owned if check.claim.kind in ("present", "count")}
    for place, name in enumerate(concepts.names):
        if place not in seen:
            owned.append((Check(f"Does the image show {name.rstrip('.')}?"), place))
    if concepts.intruder:
        bare = concepts.intruder.removeprefix("a ").removeprefix("an ").removeprefix("the ")
        owned.append((Check(f"Is there no {bare}?"), 0))
    return owned


@dataclass(frozen=True)
class InspectingScorer:
    """A concept scores the chance of its least likely check: there, as many, as described, in its place."""

    inspector: Inspector
    threshold: float = AskingScorer.threshold
    tolerance: float = AskingScorer.tolerance
    gives_probabilities = True

    def match(self, images: Tensor, texts: Sequence[str], job: Job) -> Tensor:
        return AskingScorer(self.inspector.mllm).match(images, texts, job)

    def inspect(self, images: Tensor, concepts: Concepts, job: Job) -> Tensor:
        """Scores by image and concept."""
        mllm = self.inspector.mllm
        owned = _checks_by_concept(best_checklist(mllm, concepts.prompt, job), concepts)
        checks = [check for check, _ in owned]

        def score(image: Image.Image, job: Job) -> list[float]:
            scores = [1.0] * len(concepts.ordered)
            findings = self.inspector.inspect(image, checks, job).findings
            for (_, owner), finding in zip(owned, findings, strict=True):
                if owner is not None and finding.verdict != "not asked":
                    chance = _UNSURE if finding.verdict == "unsure" else finding.chance
                    scores[owner] = min(scores[owner], chance)
            return scores

        purpose = repr((owned, self.inspector.locator))
        return torch.tensor(for_each_image(mllm, to_pil(images), purpose, score, job))
