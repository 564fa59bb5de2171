from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from grape_moce.common.job import Job
from grape_moce.moce.concepts import Concept, Concepts, find_concepts
from grape_moce.moce.scoring import assess, concept_strengths
from grape_moce.moce.search import Move, Probe, Space, binary, next_round
from grape_moce.planners.english.setting import style_affixes

SPACE = Space(40, 1, 19, threshold=0.72, tolerance=0.01)


def fast(space, probes):
    """The first move of the fast search's next round, or its reason to stop."""
    moves = next_round("fast", space, probes)
    return moves[0] if isinstance(moves, list) else moves


SEARCHES = {"binary": binary, "fast": fast}


def run(search, scores, space=SPACE):
    probes = []
    while isinstance(move := search(space, probes), Move):
        probes.append(Probe(move.switch, move.sketch, tuple(scores(move))))
        assert len(probes) <= 30
    return probes, space.result([p for p in probes if not p.sketch]), move.reason


def window(low, high):
    return lambda move: (
        0.9 if move.switch[0] >= low else 0.2,
        0.8 if move.switch[0] <= high else 0.1,
    )


def test_binary_starts_at_a_quarter_and_follows_the_sign_of_d():
    probes, _, reason = run(binary, window(13, 13))
    assert [p.switch[0] for p in probes] == [10, 15, 12, 13]
    assert "threshold" in reason


def test_binary_stops_when_the_scores_are_balanced():
    assert run(binary, lambda move: (0.5, 0.505))[2] == "the scores are balanced"


def test_a_closed_interval_keeps_the_highest_lower_score():
    _, winner, reason = run(binary, lambda move: (0.6 - abs(move.switch[0] - 15) / 100, 0.7))
    assert (winner.switch, reason) == ((15,), "the interval closed")


@given(st.integers(1, 17), st.integers(2, 10), st.sampled_from(list(SEARCHES)))
def test_a_window_of_three_steps_is_found(low, width, name):
    assert low <= run(SEARCHES[name], window(low, low + width))[1].switch[0] <= low + width


def test_fast_spends_nothing_on_an_easy_prompt():
    probes, winner, _ = run(fast, window(0, 40))
    assert (len(probes), winner.switch) == (1, (0,))


@pytest.mark.parametrize(("are_probabilities", "step"), [(False, 12), (True, 0)])
def test_fast_looks_past_lopsided_similarities_that_clear_the_threshold(are_probabilities, step):
    space = Space(40, 1, 19, 0.15, 0.01, 1, are_probabilities)
    assert run(fast, window(11, 19), space)[1].switch == (step,)


def test_fast_does_not_trust_a_sketch_over_its_finished_picture():
    def scores(move):
        return window(5 if move.sketch else 11, 19)(move)

    assert run(fast, scores)[1].switch == (12,)


def test_fast_looks_into_the_gaps_when_scores_are_not_monotonic():
    assert run(
        fast,
        lambda move: (
            0.9 if 8 <= move.switch[0] <= 10 or move.switch[0] in (2, 3, 15) else 0.2,
            0.8,
        ),
    )[1].scores == (0.9, 0.8)


@given(st.integers(), st.sampled_from([4, 8, 40]), st.integers(1, 2))
def test_fast_gives_up_nothing_that_the_finished_plain_picture_has(seed, steps, switches):
    rng, space = Random(seed), Space(steps, 1, steps // 2, 0.5, 0.01, switches, True)
    (plain, *_), winner, _ = run(fast, lambda _: [rng.random() for _ in range(3)], space)
    assert (plain.is_plain, plain.sketch) == (True, False)
    had, has = ({n for n, own in enumerate(probe.scores) if own > 0.5} for probe in (plain, winner))
    assert winner is plain or had < has


def test_a_staged_picture_that_breaks_another_check_does_not_win():
    plain = Probe((0,), False, (0.1, 0.9), frozenset(["count"]))
    space = Space(8, 1, 5, 0.5, 0.01, 1, True)
    assert space.beats(Probe((2,), False, (0.9, 0.9), frozenset(["count"])), plain)
    assert not space.beats(Probe((2,), False, (0.9, 0.9), frozenset(["no star"])), plain)


def test_sketches_that_show_nothing_get_one_finished_guess():
    def scores(move):
        return (0.0, 0.0) if move.sketch else (0.9 if any(move.switch) else 0.1, 0.9)

    assert run(fast, scores, Space(8, 1, 5, 0.5, 0.01))[1].switch == (3,)


@pytest.mark.parametrize("name", SEARCHES)
def test_a_third_concept_gets_its_own_step(name):
    def scores(move):
        first, second = move.switch
        return [0.9 if holds else 0.1 for holds in (first >= 8, second >= 26, second <= 31)]

    assert min(run(SEARCHES[name], scores, Space(40, 1, 19, 0.5, 0.01, 2))[1].scores) == 0.9


@given(st.integers(), st.integers(2, 200), st.integers(1, 2), st.sampled_from(list(SEARCHES)))
def test_any_scores_end_in_a_finished_probe_with_none_repeated(seed, steps, switches, name):
    rng = Random(seed)
    span = sorted(rng.randint(1, steps - 1) for _ in range(2))
    space = Space(steps, *span, rng.choice([None, 0.8]), 0.01, switches)
    probes = run(SEARCHES[name], lambda _: [rng.random() for _ in range(switches + 1)], space)[0]
    assert len({(p.switch, p.sketch) for p in probes}) == len(probes)
    assert all(list(p.switch) == sorted(p.switch) and p.switch[-1] < steps for p in probes)


class Table:
    def __init__(self, gives_probabilities, **columns):
        self.gives_probabilities, self.columns = gives_probabilities, columns

    def match(self, images, texts, job):
        return torch.tensor([self.columns[text] for text in texts]).T


def test_s_is_the_better_wordings_mean_over_the_batch():
    scorer = Table(False, cup=[1.0, 0.0], porcelain=[0.5, 0.75], coke=[0.25, 0.25])
    concepts = Concepts("", (Concept("cup", "porcelain"), Concept("coke")))
    assert concept_strengths(assess(scorer, None, concepts, Job()).scores) == (0.625, 0.25)


def test_an_intruder_counts_against_the_first_concept():
    concepts = Concepts("", (Concept("cup"), Concept("coke")), intruder="glass")
    scorer = Table(True, cup=[1.0], coke=[1.0], glass=[0.75])
    assert concept_strengths(assess(scorer, None, concepts, Job()).scores) == (0.25, 1.0)


class Saying(str):
    def reply(self, conversation, job):
        return self


def test_typed_concepts_stand_and_the_model_fills_in_the_rest():
    mllm = Saying(
        '```json\n{"first": "glass", "Second": "coke", "third": "lime", "stand_in": "mug"}\n```'
    )
    found = find_concepts("p", {"first": "cup", "second": " "}, mllm, Job())
    assert found.names == ["cup", "coke", "lime"]
    assert (found.first_prompt, found.middle_prompt) == ("mug", "cup with coke")


def test_a_models_ways_of_saying_nothing_and_a_wanted_intruder_are_dropped():
    reply = '{"first": "cup", "second": "iced coke", "third": [], "stand_in": "Not needed", "intruder": "a Coke"}'
    assert find_concepts("p", {}, Saying(reply), Job()) == Concepts(
        "p", (Concept("cup"), Concept("iced coke"))
    )


def test_a_prompt_may_need_no_stages():
    assert find_concepts("a cat", {}, Saying('{"staged": false}'), Job()).first_prompt == "a cat"


@pytest.mark.parametrize(("threshold", "as_paper"), [(0.5, False), (0.5, True), (None, False)])
def test_probes_are_compared_on_all_their_concepts(threshold, as_paper):
    plain, staged = Probe((0, 0), False, (0.0, 0.0, 1.0)), Probe((2, 4), False, (1.0, 0.0, 1.0))
    assert (
        Space(8, 1, 5, threshold, 0.01, 2, ranks_as_paper=as_paper).best([plain, staged]) == staged
    )


@given(st.integers(1, 5), st.integers(0, 2))
def test_on_eight_steps_any_window_is_found_in_three_visits_of_the_judge(low, width):
    space, scores, probes, rounds = Space(8, 1, 5, 0.5, 0.01), window(low, low + width), [], 0
    while isinstance(moves := next_round("fast", space, probes), list):
        probes += [Probe(move.switch, move.sketch, scores(move)) for move in moves]
        rounds += 1
    assert (rounds, probes[-1].sketch, space.passes(probes[-1].scores)) == (3, False, True)


@pytest.mark.parametrize(
    ("prompt", "first"),
    [
        ("soup in a vase", "a vase"),
        (
            "ohwx, watercolor painting of soup in a vase, seen from above",
            "ohwx, watercolor painting of a vase, seen from above",
        ),
        (
            "Soup in a vase on a table. (soft light:1.2), 35mm, <lora:ink:0.8>",
            "a vase, (soft light:1.2), 35mm, <lora:ink:0.8>",
        ),
        (
            "masterpiece, soup in a p3rs0n vase in the style of Monet",
            "masterpiece, a vase, p3rs0n, in the style of Monet",
        ),
        ("watercolor soup in a vase", "watercolor, a vase"),
        ("a pixel art soup in a vase, top-down view", "pixel art, a vase, top-down view"),
        ("papercut style soup in a vase", "papercut style, a vase"),
        ("一个花瓶里的汤，电影风格", "a vase, 电影风格"),
    ],
)
def test_the_first_stage_keeps_style_viewpoint_and_trigger_words(prompt, first):
    concepts = Concepts(prompt, (Concept("a vase"), Concept("soup")), setting=style_affixes(prompt))
    assert concepts.first_prompt == first
