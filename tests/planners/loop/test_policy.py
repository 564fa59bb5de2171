"""The rule that chooses a repair, and the beliefs that it goes by."""

from itertools import product
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_moce.planners.checks.check import Check
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.planners.loop import policy
from grape_moce.planners.loop.beliefs import Aim, Beliefs, Evidence
from grape_moce.planners.repairs.new_picture import prompt_with_layout
from grape_moce.planners.repairs.proposal import Fault, Proposal
from grape_moce.planners.seeing.findings import Finding, Reading

RED, FOUR = Check("Is the cup red?"), Check("Are there exactly four ducks?")


def counted(count):
    readings = (Reading.of_count(who, count, 0.8) for who in ("mllm counting", "locator"))
    return (Finding(FOUR, tuple(readings)),)


def proposal(repair, chance, by="editor", **more):
    return Proposal(repair, Fault(0, *counted(3), 3, 1), chance, lambda: None, by=by, **more)


COPY, LAY_OUT = proposal("copy", 0.7, "painter"), proposal("lay out", 0.55, "painter")
SENTENCE = proposal("sentence", 0.2)


def after(*tries, drafts=()):
    """A picture of three ducks, and what each try left of them."""
    edits = [Evidence(counted(seen), 0, aims=(policy.aim_of(own),)) for own, seen in tries]
    seen = [Evidence(counted(n), 0, aims=(policy.aim_of(COPY),)).as_draft() for n in drafts]
    return Beliefs([Evidence(counted(3)), *edits], seen)


def order(beliefs, *proposals):
    return [own.repair for own in policy.ranked(beliefs, 0, proposals)]


@pytest.mark.parametrize("left", [3, 2, 1, 0])
def test_an_edit_that_is_seen_to_have_taken_things_away_has_failed_however_many(left):
    beliefs = Beliefs([Evidence(counted(4)), Evidence(counted(left), 0)])
    assert beliefs.probabilities[1, 0] < 0.3


def test_the_most_to_expect_for_its_cost_comes_first():
    assert order(after(), SENTENCE, LAY_OUT, COPY) == ["copy", "lay out", "sentence"]
    assert order(after(), COPY, proposal("cheap", 0.2, cost=0.1)) == ["cheap", "copy"]


def test_a_painter_that_fails_at_one_repair_loses_the_others_too():
    beliefs = after((COPY, 3), (COPY, 3))
    assert order(beliefs, COPY, LAY_OUT, SENTENCE)[0] == "sentence"
    assert order(after(), COPY, SENTENCE)[0] == "copy"


def test_it_stops_when_nothing_is_worth_a_picture():
    assert order(after(*[(SENTENCE, 3)] * 2), SENTENCE) == ["sentence"]
    assert order(after(*[(SENTENCE, 3)] * 7), SENTENCE) == []


def test_if_one_copy_turns_three_into_five_the_three_was_a_miscount():
    assert after().findings(0)[0].verdict == "failed"
    assert after(drafts=[4]).findings(0)[0].verdict == "failed"
    assert after(drafts=[5]).findings(0)[0].verdict == "unsure"
    assert order(after(drafts=[5]), COPY) == []


def test_only_a_clear_gain_replaces_the_original():
    assert [policy.best(after((COPY, seen))) for seen in (3, 4, 5)] == [0, 1, 0]


def test_each_new_picture_is_worded_differently_and_keeps_the_prompt():
    prompt = "ohwx style, five ducks to the left of a boat <lora:ink:0.8>"
    checks = checklist_by_rule(prompt).checks
    wordings = [prompt_with_layout(prompt, checks, checks[1:2], number) for number in range(7)]
    assert len(set(wordings)) == 7
    assert all(words.startswith(prompt) for words in wordings)
    assert wordings[0].splitlines()[1] == (
        "Layout: exactly five ducks, three in front and two behind, each whole and apart; "
        "the ducks on the left side and the boat on the right side."
    )


@given(st.integers())
def test_beliefs_equal_an_enumeration_of_every_world(seed):
    """A cup is drawn red three times in four. An edit makes it red or, a tenth of the time, spoils
    it. Shown an unchanged cup, a judge repeats itself four times in five."""
    rng = Random(seed)
    parents = [None, *(rng.randrange(n) for n in range(1, 5))]
    said = [rng.choice(["yes", "no"]) for _ in parents]
    heard = {"yes": (0.2, 0.9), "no": (0.8, 0.1)}

    def weight(world):
        total = (0.75 if world[0] else 0.25) * heard[said[0]][world[0]]
        for n, parent in list(enumerate(parents))[1:]:
            works = 0.5 / parents[: n + 1].count(parent)
            changes = 0.1 if world[parent] else works
            afresh = heard[said[n]][world[n]]
            again = 0.2 * afresh + (0.8 if said[n] == said[parent] else 0)
            total *= changes * afresh if world[n] != world[parent] else (1 - changes) * again
        return total

    worlds = {world: weight(world) for world in product((0, 1), repeat=5)}
    wanted = [sum(p for w, p in worlds.items() if w[n]) / sum(worlds.values()) for n in range(5)]
    images = [
        Evidence(
            (Finding(RED, (Reading("mllm", own, heard[own]),)),),
            parent,
            aims=(Aim(0, success_rate=0.5),),
        )
        for own, parent in zip(said, parents, strict=True)
    ]
    assert list(Beliefs(images).probabilities[:, 0]) == pytest.approx(wanted, abs=1e-6)
