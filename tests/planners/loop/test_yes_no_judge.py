"""The loop with a judge that knows only yes and no."""

from random import Random

import torch
from hypothesis import given
from hypothesis import strategies as st

from grape_moce.common import seeds
from grape_moce.common.job import Job
from grape_moce.common.mllm import PlannerError
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.checks.steps import steps_for
from grape_moce.planners.loop import report
from grape_moce.planners.loop.fix import start, step
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.task import POLICIES, Checker, Task
from grape_moce.planners.plan import Plan

PROMPT = 'a cup and a sign that says "Open"'
CHECKLIST = read_checklist("Is there a cup?\nIs there a sign?\nIs there a table?", PROMPT)


class Scripted:
    """Gives each image the next row of answers, and each request the next reply."""

    def __init__(self, rows, replies=()):
        self.rows, self.replies, self.requests = iter(rows), iter(replies), []

    def look(self, image, questions, job):
        if isinstance(row := next(self.rows), Exception):
            raise row
        return lambda question: float(row[questions.index(question)])

    def reply(self, conversation, job):
        self.requests.append(conversation[0].text)
        if isinstance(reply := next(self.replies), Exception):
            raise reply
        return reply


def play(mllm, verdict="edit", can_regenerate=False, **rules):
    run = Run(Task(Plan(verdict), 0, Checker(mllm, CHECKLIST, **rules), can_regenerate))
    run = start(run, torch.zeros(1, 4, 4, 3), Job())
    while run.pending:
        run = step(run, torch.full((1, 4, 4, 3), run.spent / 64), Job())
    return report.as_json(run)


@given(st.integers(0, 2**64 - 1))
def test_derived_seeds_differ_from_the_base_and_each_other(base):
    derived = [seeds.derive(base, step) for step in range(65)]
    assert len({base, *derived}) == 66
    assert max(derived) < 2**53


@given(st.integers(), st.integers(1, 12), st.sampled_from(POLICIES))
def test_any_answers_end_within_the_budget(seed, budget, name):
    rng = Random(seed)
    rows = iter(lambda: [rng.random() < 0.5 for _ in range(3)], None)
    told = play(Scripted(rows), can_regenerate=True, budget=budget, policy=name, replans=False)
    assert told["chosen_step"] < len(told["attempts"]) <= budget
    assert name == "checked" or all(a["action"] != "edit" for a in told["attempts"])


def test_a_check_takes_the_planners_step_only_if_that_would_mend_it():
    steps = ["Remove the dog where the cup should be", "Add a big cup next to the table"]
    assert [steps_for(steps, check) for check in CHECKLIST.checks] == [[steps[1]], [], []]


def test_a_right_image_is_left_alone():
    assert len(play(Scripted([(1, 1, 1)]))["attempts"]) == 1


def test_a_harmful_edit_is_undone_and_retried_with_a_new_seed():
    told = play(Scripted([(0, 1, 1), (0, 0, 0), (1, 1, 1), (1, 1, 1)]))
    _, harmful, retry = told["attempts"][:3]
    assert (harmful["kept"], retry["kept"], retry["from_step"]) == (False, True, 0)
    assert harmful["instruction"] == retry["instruction"] == "Add a cup"
    assert harmful["seed"] != retry["seed"]
    assert told["still_wrong"] == []


def test_the_original_wins_when_every_edit_is_worse():
    told = play(Scripted([(0, 1, 1), (0, 0, 1), (0, 1, 0)]), budget=3)
    assert (told["chosen_step"], told["still_wrong"]) == (0, ["Is there a cup?"])


@given(st.floats(0, 0.1))
def test_an_edit_that_the_checker_cannot_see_is_never_built_on(chance_of_cup):
    told = play(Scripted([(chance_of_cup, 1, 1)] * 3), budget=3)
    assert [attempt["kept"] for attempt in told["attempts"]] == [True, False, False]
    assert told["attempts"][2]["from_step"] == 0


def test_stalled_edits_are_reworded():
    mllm = Scripted([(0, 1, 1)] * 3 + [(1, 1, 1)] * 5, ['{"instruction": "Put a mug left"}'])
    assert play(mllm)["attempts"][3]["instruction"] == "Put a mug left"
    assert "- Add a cup" in mllm.requests[0]


def test_a_rewrite_must_keep_what_is_quoted():
    mllm = Scripted([(0, 0, 1), (1, 1, 1)], ["Prompt: a cup and a sign", 'Prompt: big cup, "Open"'])
    _, drawn = play(mllm, "regenerate", can_regenerate=True)["attempts"]
    assert drawn["prompt"] == 'big cup, "Open"'
    assert list(drawn["answers"]) == CHECKLIST.questions


def test_a_failed_rewrite_falls_back_to_a_rule():
    told = play(Scripted([(0, 0, 1), (1, 1, 1)], [PlannerError("down")]), "regenerate", True)
    assert told["attempts"][1]["prompt"] == f"{PROMPT}\nLayout: a cup; a sign."
    assert "down" in told["notes"][0]


def test_a_checker_that_fails_midway_loses_no_image():
    told = play(Scripted([(0, 0, 1), (1, 0, 1), PlannerError("out of credit")]))
    assert (told["chosen_step"], len(told["attempts"])) == (1, 3)
    assert "out of credit" in told["stopped_because"]
