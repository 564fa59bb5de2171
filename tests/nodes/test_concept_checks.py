from types import SimpleNamespace

import pytest
import torch

from grape_moce.common.job import Job
from grape_moce.moce.concepts import Concept, Concepts
from grape_moce.nodes.concept_checks import InspectingScorer, concepts_for, names_not_in_prompt
from grape_moce.planners.seeing.inspector import Inspector
from witnesses import Asked

SMALL = SimpleNamespace(grade="small", concurrency=1)


@pytest.mark.parametrize(
    ("prompt", "name", "is_there"),
    [
        ("a cartoon cupcake", "a car", False),
        ("two puppies", "a puppy", True),
        ("A Mouse's nest", "mice", True),
        ("一个花瓶里的汤", "花瓶", True),
    ],
)
def test_a_typed_concept_is_found_by_whole_words(prompt, name, is_there):
    assert names_not_in_prompt(prompt, [name]) == ([] if is_there else [name])


@pytest.mark.parametrize(
    ("prompt", "names"),
    [
        ("a cat, a sofa, a lamp and a parrot", ["a cat", "a sofa", "a lamp", "a parrot"]),
        ("a red circle and a blue circle", ["a red circle", "a blue circle"]),
        ("two red circles and a blue square", ["two red circles", "a blue square"]),
        ("a red circle and no star", ["a red circle"]),
        ("a red dot inside a triangle", ["a triangle", "a red dot"]),
    ],
)
def test_the_concepts_are_the_scenes_things(prompt, names):
    assert concepts_for(prompt, [], SMALL, Job()).names == names


@pytest.mark.parametrize(
    ("prompt", "thing", "first"),
    [
        (
            "2girls, 1girl red hair, riding a tortoise, anime screencap",
            "a tortoise",
            "a tortoise, anime screencap",
        ),
        (
            '{"subject": "soup in a flower vase", "style": "watercolor", "negative_prompt": "bowl"}',
            "a flower vase",
            "a flower vase, watercolor",
        ),
    ],
)
def test_the_first_stage_is_that_thing_and_the_style(prompt, thing, first):
    assert concepts_for(prompt, [thing], SMALL, Job()).first_prompt == first


def scores(prompt, names, verdicts):
    def inspect(image, checks, job):
        told = [verdicts.get(check.question, ("met", 0.9)) for check in checks]
        pairs = zip(checks, told, strict=True)
        found = [
            SimpleNamespace(check=own, verdict=v, probability=c, count=None)
            for own, (v, c) in pairs
        ]
        return SimpleNamespace(findings=found)

    scorer = InspectingScorer(SimpleNamespace(mllm=SMALL, locator=None, inspect=inspect))
    concepts = Concepts(prompt, tuple(map(Concept, names)))
    return scorer.assess(torch.zeros(1, 8, 8, 3), concepts, Job()).scores.flatten().tolist()


def test_a_disputed_concept_passes_but_scores_below_a_sure_one():
    vase, cup = scores("a vase, a cup", ["a vase", "a cup"], {"Is there a vase?": ("unsure", 0.4)})
    assert 0.5 < vase < cup


def test_a_missing_dog_is_not_laid_to_the_dog_house():
    names, missing = ["a dog house", "a dog"], {"Is there a dog?": ("failed", 0.1)}
    assert scores("a dog house and a dog", names, missing) == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize(
    ("prompt", "typed"),
    [("espresso in a boot", ["a boot", "espresso"]), ("一个花瓶里的汤", ["花瓶", "汤"])],
)
@pytest.mark.parametrize(("answer", "is_seen"), [("yes", True), ("no", False)])
def test_a_concept_that_the_rules_miss_is_asked_for_by_name(prompt, typed, answer, is_seen):
    judge = Asked({"": answer}, "small")
    judge.concurrency, concepts = 1, concepts_for(prompt, typed, judge, Job())
    assessment = InspectingScorer(Inspector(judge)).assess(
        torch.zeros(1, 32, 32, 3), concepts, Job()
    )
    assert (assessment.scores.flatten() > 0.5).tolist() == [is_seen, is_seen]
