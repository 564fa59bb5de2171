"""Each of the three things that docs/architecture.md says can be added in one place."""

from types import SimpleNamespace

import pytest
import torch

from grape_moce.common.job import Job
from grape_moce.editors.editor import Settings
from grape_moce.editors.families import AUTO, FAMILIES, Family
from grape_moce.editors.recognising import find_family
from grape_moce.evaluation import summary
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.checks.kinds import KINDS, Kind, parse
from grape_moce.planners.loop import report
from grape_moce.planners.loop.fix import start, step
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.task import Checker, Task
from grape_moce.planners.plan import Plan
from helpers import Fix, value

MOOD = Kind(
    "how someone feels",
    requirement=lambda claim: f"the {claim.subject.text} looking {claim.value}",
    fix=lambda claim: f"Make the {claim.subject.text} look {claim.value}",
    form=r"does the (?P<subject>.+) look (?P<value>\w+)",
)
HAPPY = "Does the dog look happy?"


class LikesLight:
    """The least that a judge can be."""

    concurrency = 1

    def reply(self, conversation, job):
        raise NotImplementedError

    def look(self, image, questions, job):
        return lambda question: 0.99 if image.getpixel((0, 0))[0] > 127 else 0.01


@pytest.fixture
def _with_mood(monkeypatch):
    monkeypatch.setitem(KINDS, "mood", MOOD)
    parse.cache_clear()
    yield
    parse.cache_clear()


@pytest.mark.usefixtures("_with_mood")
def test_a_new_kind_and_a_new_judge_reach_the_editor_and_the_report():
    checker = Checker(LikesLight(), read_checklist(HAPPY, "a happy dog"), replans=False)
    run = start(Run(Task(Plan("aligned", ()), 0, checker)), torch.zeros(1, 32, 32, 3), Job())
    assert run.pending.instruction == "Make the dog look happy"
    summed_up = report.as_json(step(run, torch.ones(1, 32, 32, 3), Job()))
    assert (summed_up["chosen_step"], summed_up["still_wrong"]) == (1, [])
    result = {"key": "a-0", "after": {"score": {"images": [{"answers": [[HAPPY, 1.0]]}]}}}
    assert list(summary.estimates_by_kind([result])) == ["mood"]


def test_a_new_family_is_found_by_its_architecture(monkeypatch):
    network = type("Tomorrow", (), {"model_config": SimpleNamespace()})()
    with pytest.raises(ValueError, match="can't edit"):
        find_family(AUTO, network, ["tomorrow.safetensors"])
    monkeypatch.setitem(FAMILIES, "Tomorrow", Family("Tomorrow", Settings(6, 1.0)))
    assert find_family(AUTO, network, ["tomorrow.safetensors"]).settings.steps == 6


def test_a_class_with_just_the_methods_of_judge_checks_and_scores(server):
    fix = Fix("red circle", "a red circle and a green star")
    graph, judge = fix.graph, fix.graph.add("PlainJudge")
    _, (mended,) = fix.wire(fix.start, mllm=judge.first).run(server)
    assert (mended["chosen_step"], mended["still_wrong"]) == (1, [])
    concepts = graph.add("MoCEConcepts", prompt="a star, a moon", first="a star", second="a moon")
    scorer = graph.add("MoCEScorerFromMLLM", mllm=judge)
    balance = graph.add("MoCEConceptBalance", image=fix.end, scorer=scorer, concepts=concepts)
    assert value(server, graph, balance.output("difference")) > 0.9
