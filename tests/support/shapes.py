"""The aimed loop on a picture of shapes, with no server."""

from grape_moce.common.job import Job
from grape_moce.demo import reader
from grape_moce.demo.judge import ExactJudge
from grape_moce.demo.painter import KeepsDrafts
from grape_moce.demo.scenes import Thing, render
from grape_moce.nodes.performing import Models
from grape_moce.planners.checks.checklist import read_checklist
from grape_moce.planners.loop.fix import start, step
from grape_moce.planners.loop.orders import Overrides
from grape_moce.planners.loop.run import Run
from grape_moce.planners.loop.task import Checker, Task
from grape_moce.planners.plan import Plan

CIRCLE, SQUARE, STAR = Thing("red", "circle"), Thing("blue", "square"), Thing("green", "star")
COUNTS = [
    (1, 2),
    (2, 3),
    (3, 4),
    (1, 3),
    (2, 4),
    (1, 4),
    (3, 2),
    (4, 3),
    (4, 2),
    (5, 3),
    (5, 2),
    (6, 3),
]


def begun(
    scene,
    checks,
    model=None,
    judge=None,
    may_mirror=False,
    budget=8,
    prompt="",
    overrides=Overrides(),
    **more,
):
    judge, checklist = judge or ExactJudge(), read_checklist(checks, prompt)
    tools = Models(model or KeepsDrafts()).tools(aims=True, may_mirror=may_mirror)
    checker = Checker(judge, checklist, budget=budget, replans=False)
    run = Run(Task(Plan("aligned"), 0, checker, locator=judge, tools=tools, **more), overrides)
    return start(run, render(scene)[None], Job())


def mended(scene, checks, model=None, **options):
    run, models = begun(scene, checks, model, **options), Models(model or KeepsDrafts())
    while run.pending:
        run = step(run, models.carry_out(run, Job()), Job())
    assert not run.error
    return run


def scene_of(run):
    return reader.read(run.history.result[0])


def repairs_of(run):
    return [[aim.repair for aim in attempt.action.aims] for attempt in run.history.attempts[1:]]
