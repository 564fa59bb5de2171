"""Inspects each picture of a run, and says what it is evidence of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from ...common.job import Job
from ...common.pixels.alpha import on_plain_ground
from ...common.pixels.boxes import Boxes
from ...common.pixels.pictures import rgb, to_pil
from ..checks.check import Check
from ..seeing.comparing import Comparison, doubled, not_done, overshot
from ..seeing.detections import Detections
from ..seeing.inspector import Inspector
from ..seeing.marks import Mark, handed_down
from .beliefs import Evidence
from .state import Action, Run

Located = Mapping[str, Boxes]


def inspector_of(run: Run, marks: Sequence[Mark] = ()) -> Inspector:
    assert run.checker
    return Inspector(run.checker.mllm, run.locator, marks=tuple(marks))


def marks_after(run: Run, action: Action) -> tuple[Mark, ...]:
    """An edit of the whole frame may have moved anything."""
    if action.source is None or not action.patches:
        return ()
    changed = (patch.region.bounds for patch in action.patches)
    return handed_down(run.attempts[action.source].marks, changed)


def sight_of(run: Run, index: int, job: Job) -> Detections:
    def load() -> Tensor:
        return rgb(on_plain_ground(run.picture(index)))

    return Detections(load, run.attempts[index].located, run.locator, job, run.protect)


def at_new_picture(run: Run, picture: Tensor, job: Job) -> tuple[Evidence, Located]:
    assert run.checker
    checks = run.checker.checklist.checks
    seen = inspector_of(run).inspect(to_pil(picture)[0], checks, job)
    original = run.attempts[0].located if run.attempts else seen.located
    extras = doubled(checks, original, seen.located)
    return Evidence((*seen.findings, *map(not_done, run.step_checks)), extras=extras), seen.located


def _spared(checks: Sequence[Check], action: Action, restored: Sequence[str]) -> frozenset[int]:
    """The checks that are only about things that have kept their pixels."""
    touched = {noun.key for aim in action.aims for noun in checks[aim.check].claim.nouns}

    def is_kept(name: str) -> bool:
        return name not in touched if action.patches else name in restored

    nouns = enumerate(check.claim.nouns for check in checks)
    return frozenset(index for index, own in nouns if own and all(is_kept(n.key) for n in own))


def at_edit(
    run: Run, action: Action, source: Detections, picture: Tensor, restored: Sequence[str] = ()
) -> tuple[Evidence, Located]:
    """Also for the action's draft, before it is painted."""
    assert run.checker
    assert action.source is not None
    checks = run.checker.checklist.checks
    inspector, (image,) = inspector_of(run, marks_after(run, action)), to_pil(picture)
    comparison = Comparison(source.image, image, inspector, source.job)
    seen = inspector.inspect(image, checks, source.job, comparison.focus)
    # The checks that stand for steps of the plan are as they were, but for this step's own.
    findings = [*seen.findings, *run.beliefs.images[action.source].findings[len(checks) :]]
    if action.target is None:
        return Evidence(tuple(findings), action.source), seen.located
    target, is_step = run.checks[action.target], action.target >= len(checks)
    if is_step:
        findings[action.target] = comparison.obeyed(target)
    evidence = Evidence(
        tuple(findings),
        action.source,
        action.target,
        action.change,
        _spared(run.checks, action, restored),
        aims=action.aims,
    )
    is_miss = not is_step and not action.change and findings[action.target].verdict == "failed"
    # A miss is undone whatever else it did, and a draft adds only what it was meant to.
    is_models_work = action is run.pending and (action.patches or not action.is_aimed)
    if is_miss or not is_models_work or (action.is_painted and not run.tools.paints):
        return evidence, seen.located
    extras = comparison.extras(target, checks, (source.located, seen.located))
    painted = [patch.region.bounds for patch in action.patches if patch.model == "painter"]
    surplus = overshot(target, seen.findings)
    extras = tuple(dict.fromkeys([*extras, *surplus, *comparison.blemishes(painted)]))
    return replace(evidence, extras=extras, has_overshot=bool(surplus)), seen.located
