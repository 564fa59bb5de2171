"""Inspects each new picture of a run, and adds it to the history with what it is evidence of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from PIL import Image
from torch import Tensor

from ...common.blame import FAILURES
from ...common.instruction import Scope
from ...common.job import Job
from ...common.pixels.alpha import with_alpha_of
from ...common.pixels.boxes import Boxes
from ...common.pixels.layers import Picture
from ...common.pixels.pictures import rgb
from ..checks.check import Check
from ..checks.steps import check_for, steps_needing_checks
from ..seeing import audit
from ..seeing.audit import Audit, in_doubt
from ..seeing.comparing import Comparison, duplicate_extras, overshoot_extras, pending_step_finding
from ..seeing.detections import Detections
from ..seeing.findings import FAIL_THRESHOLD, Finding
from ..seeing.inspector import Inspector
from ..seeing.marks import Mark, inherited_marks
from .aftermath import Aftermath
from .beliefs import Evidence
from .compositing import restore_protected
from .history import Action, Attempt, History
from .restoring import restore_bystanders
from .run import Run
from .task import Task

Located = Mapping[str, Boxes]
# With a smaller share of its pixels as they were, a picture has been repainted all over.
_MIN_KEPT_SHARE = 0.02
_CONTRADICTS_ITSELF = (
    "The judge contradicts itself, so its word alone changes nothing. Connect a locator."
)


def inspect(run: Run, pixels: Tensor, job: Job, flaws: tuple[str, ...] = ()) -> Run:
    """Returns the run with the picture as its latest attempt, or cut short if a witness fails.

    `flaws` are those of a new picture that no longer show once it has been fitted.
    """
    action, picture = run.pending, run.picture_from(pixels)
    if run.error or not run.task.checker:
        return _record(run, picture)
    try:
        if not action:
            return _inspect_original(run, picture, job)
        if action.source is None:
            evidence, located = _inspect_drawing(run, picture, job)
            return _record(run, picture, replace(evidence, flaws=flaws), located)
        source = detections_of(run, action.source, job)
        edited, restored = _restore_bystanders(run, action, source, picture)
        evidence, located = inspect_edit(run, action, source, edited, restored)
        return _record(run, edited, evidence, located, restored)
    except FAILURES as error:
        return _record(run, picture).fail(error)


def unless_judge_guesses(run: Run) -> Run:
    """Returns the run back at its original, with nothing to mend, if a lone judge has failed its audits."""
    history, (original, *later) = run.history, run.history.attempts
    evidence = [attempt.evidence for attempt in history.attempts if attempt.evidence]
    trusts = [seen.trust for seen in evidence if seen.trust is not None]
    if not (trusts and original.evidence) or history.pinned:
        return run
    if sum(trusts) >= audit.MIN_TRUST + audit.MORE_TRUST_LATER * (len(trusts) > 1):
        is_in_doubt = any(finding.is_contradicted for finding in original.evidence.findings)
        return run.note(_CONTRADICTS_ITSELF) if is_in_doubt else run
    count, findings = len(run.task.checklist.checks), original.evidence.findings
    findings = (*map(in_doubt, findings[:count]), *findings[count:])
    original = replace(original, evidence=replace(original.evidence, findings=findings))
    history = History((original, *later)).pin(0)
    waived = run.overrides.waived | set(run.task.checklist.questions)
    return replace(run, history=history).override(waived=waived).note(_CONTRADICTS_ITSELF)


def inspector_of(task: Task, marks: Sequence[Mark] = ()) -> Inspector:
    assert task.checker
    return Inspector(task.checker.mllm, task.locator, marks=tuple(marks))


def detections_of(run: Run, index: int, job: Job) -> Detections:
    """Returns an attempt's picture and boxes, as repairs take them."""
    attempt = run.history.attempts[index]
    return Detections(attempt.picture, attempt.located, run.task.locator, job, run.task.protect)


def inspect_edit(
    run: Run, action: Action, source: Detections, picture: Picture, restored: Sequence[str] = ()
) -> tuple[Evidence, Located]:
    """Returns what an edit, or its draft, is evidence of, and what the locator found in it."""
    assert action.source is not None
    task, checks = run.task, run.task.checklist.checks
    inspector, image = inspector_of(task, _inherited_marks(run, action)), picture.view()
    comparison = Comparison(source.image, image, inspector, source.job)
    inspection = inspector.inspect(
        image, checks, source.job, comparison.focus_crop, _untouched_findings(run, action)
    )
    is_draft = action is not run.pending or not action.needs_model
    seen: Sequence[Finding] = inspection.findings
    trust = None
    if action.aims:
        seen, trust = _audited(task, image, seen, source.job)
    # The checks that stand for steps of the plan are as they were, but for this step's own.
    step_findings = run.history.beliefs.images[action.source].findings[len(checks) :]
    findings, located = [*seen, *step_findings], inspection.located
    after = Detections(picture, located, task.locator, source.job)
    is_judged = not (is_draft or task.tools.only_marks)
    flaws = _flaws(task, action, source, after, comparison) if is_judged else ()
    if action.target is None:
        evidence = Evidence(tuple(findings), action.source, flaws=flaws)
        return _with_obedience(evidence, action, comparison), located
    target, is_step = task.checks[action.target], action.target >= len(checks)
    if is_step:
        findings[action.target] = comparison.obedience_finding(target)
    spared = _spared_checks(task.checks, action, restored)
    evidence = Evidence(
        tuple(findings), action.source, action.aims, spared, flaws=flaws, trust=trust
    )

    # A miss is undone whatever else it did, and a draft adds only what it was meant to.
    is_miss = not is_step and not action.change and findings[action.target].verdict == "failed"
    if is_miss or is_draft or flaws or (action.is_painted and not task.tools.paints):
        return evidence, located
    extras = comparison.extras(target, checks, (source.located, located))
    painted = [patch.region.bounds for patch in action.patches if patch.model == "painter"]
    surplus = overshoot_extras(target, inspection.findings)
    extras = tuple(dict.fromkeys([*extras, *surplus, *comparison.blemishes(painted)]))
    return replace(evidence, extras=extras, has_overshot=bool(surplus)), located


def _untouched_findings(run: Run, action: Action) -> list[Finding]:
    """Returns the source's findings on the looks of things that lie outside all the action's masks."""
    assert action.source is not None
    regions = action.bounds
    return [
        finding
        for finding in run.history.beliefs.images[action.source].findings
        if regions
        and finding.is_asked
        and finding.boxes
        and finding.check.claim.kind in ("attribute", "text")
        if not any(box.intersection_area(region) for box in finding.boxes for region in regions)
    ]


def _flaws(
    task: Task, action: Action, before: Detections, after: Detections, comparison: Comparison
) -> tuple[str, ...]:
    claims = [task.checks[aim.check].claim for aim in action.aims]
    needs_draft = action.is_ordered or any(patch.pasted for patch in action.patches)
    draft = rgb(action.draft.load()) if needs_draft and action.draft else None
    return Aftermath(action, claims, before, after, draft).flaws(comparison.changes)


def _with_obedience(evidence: Evidence, action: Action, comparison: Comparison) -> Evidence:
    """Returns the evidence with the judge's word on a change that the user asked for in words."""
    if evidence.flaws or not any(patch.changes_by_words for patch in action.patches):
        return evidence
    probability = comparison.obedience(action.instruction)
    if probability is None or FAIL_THRESHOLD <= probability <= 0.5:
        return replace(evidence, unconfirmed=action.instruction)
    if probability > 0.5:
        return evidence
    return replace(evidence, flaws=(f'The judge does not see it done: "{action.instruction}".',))


def _audited(
    task: Task, image: Image.Image, findings: Sequence[Finding], job: Job
) -> tuple[Sequence[Finding], float | None]:
    """Returns a lone judge's findings once it has been cross-examined, and the trust that it earned."""
    inspector = inspector_of(task)
    if task.locator or inspector.judge.grade == "exact" or not inspector.judge.answers_openly:
        return findings, None
    return Audit(inspector, image, findings, job).outcome()


def _record(
    run: Run,
    picture: Picture,
    evidence: Evidence | None = None,
    located: Located | None = None,
    restored: Sequence[str] = (),
) -> Run:
    """Returns the run with the picture stored as its pending action's result."""
    action = run.pending
    attempt = Attempt(picture.thumbnail(), picture, action, evidence, located or {})
    if action and action.source is not None:
        source = run.history.attempts[action.source].picture
        is_about_one_thing = action.instruction.scope == Scope.OBJECT and not action.is_aimed
        is_repainted = is_about_one_thing and _kept_share(source, picture) < _MIN_KEPT_SHARE
        attempt = replace(
            attempt,
            marks=_inherited_marks(run, action),
            restored=tuple(restored),
            is_unchanged=picture.digest == source.digest,
            is_fully_repainted=is_repainted,
        )
    return replace(run, history=run.history.add(attempt), pending=None)


def _kept_share(source: Picture, edited: Picture) -> float:
    """Returns about how much of the picture has the very pixels that it had."""
    before, after = (picture.load()[:, ::4, ::4] for picture in (source, edited))
    return float((before == after).all(-1).float().mean())


def _inspect_drawing(run: Run, picture: Picture, job: Job) -> tuple[Evidence, Located]:
    """Returns a generated picture's evidence, and what the locator found in it."""
    task, checks, image = run.task, run.task.checklist.checks, picture.view()
    inspection = inspector_of(task).inspect(image, checks, job)
    seen: Sequence[Finding] = inspection.findings
    trust = None
    if run.spent or any(finding.verdict == "failed" for finding in seen):
        seen, trust = _audited(task, image, seen, job)
    in_original = run.history.attempts[0].located if run.spent else inspection.located
    findings = (*seen, *map(pending_step_finding, task.step_checks))
    extras = duplicate_extras(checks, in_original, inspection.located)
    return Evidence(findings, extras=extras, trust=trust), inspection.located


def _inspect_original(run: Run, picture: Picture, job: Job) -> Run:
    """Returns the run with its original, which shows the steps that need checks of their own."""
    task, (evidence, located) = run.task, _inspect_drawing(run, picture, job)
    assert task.checker
    if task.checker.policy == "checked" and task.editor != "absent":
        failed = [finding.check for finding in evidence.findings if finding.verdict == "failed"]
        unchecked = steps_needing_checks(task.plan, task.checklist.checks, failed)
        steps = tuple(map(check_for, unchecked))
        findings = (*evidence.findings, *map(pending_step_finding, steps))
        evidence = replace(evidence, findings=findings)
        run = replace(run, task=replace(task, step_checks=steps))
    return _record(run, picture, evidence, located)


def _restore_bystanders(
    run: Run, action: Action, source: Detections, picture: Picture
) -> tuple[Picture, list[str]]:
    """Returns a whole-frame edit with the things that it was not about restored, and their names."""
    task, rearranges = run.task, action.instruction.rearranges
    if action.is_aimed or action.target is None or not task.locator:
        return picture, []
    assert action.source is not None
    nouns = [noun for check in task.checklist.checks for noun in check.claim.nouns]
    located = inspector_of(task).locate(picture.view(), nouns, source.job)
    edited = Detections(picture, located, task.locator, source.job)
    claim = task.checks[action.target].claim
    restored, names = restore_bystanders(source, edited, claim, rearranges)
    if restored is edited.picture:
        return picture, names
    original = run.history.picture(action.source)
    restored = restore_protected(task, original, with_alpha_of(original, restored, rearranges))
    return run.picture_from(restored), names


def _inherited_marks(run: Run, action: Action) -> tuple[Mark, ...]:
    """Returns the user's marks that outlast the action. A whole-frame edit may move anything."""
    if action.source is None or not action.patches:
        return ()
    return inherited_marks(run.history.attempts[action.source].marks, action.bounds)


def _spared_checks(
    checks: Sequence[Check], action: Action, restored: Sequence[str]
) -> frozenset[int]:
    """Returns the indices of the checks that are only about things that have kept their pixels."""
    touched = {noun.key for aim in action.aims for noun in checks[aim.check].claim.nouns}

    def is_spared(check: Check) -> bool:
        keys = {noun.key for noun in check.claim.nouns}
        return bool(keys) and (keys.isdisjoint(touched) if action.patches else keys <= {*restored})

    return frozenset(index for index, check in enumerate(checks) if is_spared(check))
