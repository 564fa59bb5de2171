"""From what is wrong to an action: repairs propose, the best is drafted, and its draft is checked."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ...common.job import Job
from ...common.pixels.alpha import on_plain_ground, with_alpha_of
from ...common.pixels.layers import Picture
from ...common.pixels.pictures import rgb
from ...common.recipes import Patch
from ..checks.steps import steps_for
from ..repairs import every_repair
from ..repairs.proposal import Fault, Proposal, Situation, Work
from ..repairs.words import change_of_count
from ..seeing.findings import Finding
from . import policy
from .beliefs import Beliefs, Evidence
from .history import Action
from .inspecting import detections_of, inspect_edit
from .run import Run


def needs_mending(run: Run, finding: Finding) -> bool:
    return finding.verdict == "failed" and finding.check.question not in run.overrides.waived


def faults_of(run: Run) -> list[Fault]:
    """Returns what there is to mend in the best picture. A plan's step waits for those before it."""
    findings = enumerate(run.history.findings(run.history.best))
    faults = [_fault(run, i, finding) for i, finding in findings if needs_mending(run, finding)]
    checked = [fault for fault in faults if fault.finding.check not in run.task.step_checks]
    # A step is offered only in its own words.
    steps = [fault for fault in faults if fault not in checked and fault.has_words_left]
    aimed_at = {aim.check for action in run.history.actions for aim in action.aims}
    untried = [fault for fault in steps if fault.index not in aimed_at]
    is_budget_tight = run.budget - run.spent <= len(untried)
    return [*checked, *(untried if is_budget_tight else steps)[:1]]


def _fault(run: Run, index: int, finding: Finding) -> Fault:
    history, check = run.history, finding.check
    count = None if finding.count is None else history.beliefs.count(history.best, index)
    change = 0 if count is None else change_of_count(finding, count)
    is_users = run.task.checklist.has_users_fix(check) or check in run.task.step_checks
    words = check.fix if is_users else _planned_step(run, index, change)
    edits = history.edits_of(history.best)
    tried = tuple(edit.instruction for edit in edits if edit.target == index and not edit.is_aimed)
    return Fault(index, finding, count, change, words, tried)


def _planned_step(run: Run, check: int, change: int) -> str:
    """Returns the plan's next step for a check, while the picture is still the one that it was for."""
    task, history = run.task, run.history
    if history.lineage(history.best)[0] != 0 or task.plan.is_from_checks:
        return ""
    checked_apart = {step_check.fix for step_check in task.step_checks}
    matching = steps_for(task.plan.steps, task.checks[check], change)
    steps = [step for step in matching if step not in checked_apart]
    for action in history.actions_to(history.best):
        if action.instruction in steps:
            steps.remove(action.instruction)
    return steps[0] if steps else ""


class _Prepared(NamedTuple):
    proposal: Proposal
    work: Work


class _Trial(NamedTuple):
    """A drafted action, and what was seen in its draft."""

    action: Action
    evidence: Evidence
    is_gain: bool


@dataclass
class Proposer:
    """Gathers, ranks and drafts the repairs for a run's best picture."""

    run: Run
    may_redraw: bool
    job: Job

    @cached_property
    def situation(self) -> Situation:
        task, history = self.run.task, self.run.history
        assert task.checker
        drawings = [action for action in history.actions if action.source is None]
        return Situation(
            detections_of(self.run, history.best, self.job),
            history.findings(history.best),
            faults_of(self.run),
            task.tools,
            task.checker.mllm,
            task.prompt,
            task.checklist.style,
            self.may_redraw,
            judge_writes=task.checker.replans,
            drawn=tuple(action.prompt for action in drawings if not action.stage),
            drawings=[
                (attempt.action.stage if attempt.action else None, history.findings(index))
                for index, attempt in enumerate(history.attempts)
                if not attempt.action or attempt.action.source is None
            ],
        )

    @cached_property
    def proposals(self) -> list[Proposal]:
        repairs = self.run.task.repairs or every_repair()
        return [proposal for repair in repairs for proposal in repair(self.situation)]

    @cached_property
    def ranked(self) -> Sequence[Proposal]:
        """The proposals that are worth a picture and have not been discarded, the best first."""
        history = self.run.history
        untried = (p for p in self.proposals if self._key(p) not in history.discarded)
        return policy.ranked(history.beliefs, history.best, untried)

    def try_proposal(self, proposal: Proposal) -> Run:
        """Returns the run with the proposal's action pending, or discarded if its draft is no gain."""
        if not (work := proposal.prepare()):
            return self._discard(self._updated_run(), proposal)
        if not proposal.fault:
            drawing = replace(self.run.new_picture(work.words), stage=work.stage)
            return self._updated_run().schedule(drawing)
        prepared = _Prepared(proposal, work)
        if not proposal.is_checkable:
            action = self._action([prepared], self._draw([work]) if work.draft else None)
            return self._updated_run().schedule(self._save_draft(action))
        if not (trial := self._trial([prepared])).is_gain:
            return self._discard(self._updated_run(trial.evidence), proposal)
        trial = self._add_other_drafts(prepared, trial)
        return self._updated_run(trial.evidence).schedule(self._save_draft(trial.action))

    def schedule_ordered(self, work: Work) -> Run:
        """Returns the run with the user's own work pending. Its draft is not put to the judge."""
        action = replace(
            self.run.new_edit(work.words, self.run.history.best),
            patches=self._with_retries(work.patches),
            draft=self._draw([work]) if work.draft else None,
            is_ordered=True,
        )
        return replace(self._updated_run(), pending=self._save_draft(action))

    def _key(self, proposal: Proposal) -> Hashable:
        return self.run.history.best, policy.aim_of(proposal) if proposal.fault else proposal.repair

    def _discard(self, run: Run, proposal: Proposal) -> Run:
        discarded = run.history.discarded | {self._key(proposal)}
        return replace(run, history=replace(run.history, discarded=discarded))

    def _updated_run(self, draft: Evidence | None = None) -> Run:
        """Returns the run with what the repairs have learnt, and what was seen in a draft."""
        run, situation = self.run, self.situation
        assert run.task.checker
        # A judge that has failed to reword is not paid to fail again.
        task = replace(run.task, checker=replace(run.task.checker, replans=situation.judge_writes))
        history = run.history.add_draft(draft) if draft else run.history
        run = replace(run, task=task, history=history)
        return run.note(*situation.sight.notes, *situation.notes)

    def _draw(self, works: Sequence[Work]) -> Picture:
        """Returns the best picture with each draft drawn on it."""
        source = self.situation.sight.source
        bounds = [patch.region.bounds for work in works for patch in work.patches]
        # A model must see a cut-out on a plain ground. Work that needs none gives the result itself.
        has_alpha = not bounds and all(work.moves_alpha for work in works)
        canvas = source.load() if has_alpha else rgb(on_plain_ground(source.load()))
        for work in works:
            assert work.draft
            work.draft(canvas)
        if not (bounds or has_alpha):
            canvas = with_alpha_of(source.load(), canvas, clears=True)
        return source.changed_to(canvas, bounds)

    def _action(self, parts: Sequence[_Prepared], draft: Picture | None) -> Action:
        # A lone instruction keeps the scope that its repair stated, which joining would lose.
        words = parts[0].work.words if len(parts) == 1 else "; ".join(p.work.words for p in parts)
        return replace(
            self.run.new_edit(words, self.run.history.best),
            aims=tuple(policy.aim_of(part.proposal) for part in parts),
            patches=self._with_retries([patch for part in parts for patch in part.work.patches]),
            draft=draft,
        )

    def _with_retries(self, patches: Sequence[Patch]) -> tuple[Patch, ...]:
        """Returns the patches, each with how often its job has been tried on this picture."""
        history = self.run.history
        earlier = history.edits_of(history.best)
        tries = Counter(job for action in earlier for job in {p.job for p in action.patches})
        return tuple(replace(patch, retry=tries[patch.job]) for patch in patches)

    def _save_draft(self, action: Action) -> Action:
        if not (draft := action.draft):
            return action
        return replace(action, draft=self.run.save(draft), draft_thumbnail=draft.thumbnail())

    def _trial(self, parts: Sequence[_Prepared]) -> _Trial:
        history, draft = self.run.history, self._draw([part.work for part in parts])
        action = self._action(parts, draft)
        evidence = inspect_edit(self.run, action, self.situation.sight, draft)[0].as_draft()
        beliefs = Beliefs([*history.beliefs.images, evidence], history.drafts)
        candidates = history.candidates(len(beliefs.images))
        return _Trial(action, evidence, policy.is_gain(beliefs, evidence.aims[-1], candidates))

    def _add_other_drafts(self, first: _Prepared, trial: _Trial) -> _Trial:
        """Returns the trial with other faults' drafts, which cost no more if they don't overlap."""
        if not first.work.patches or self.run.task.tools.paints_once:
            return trial
        parts, settled = [first], {aim.check for aim in trial.action.aims}
        for proposal in self.ranked:
            fault, faults = proposal.fault, filter(None, (part.proposal.fault for part in parts))
            nouns = {noun for taken in faults for noun in taken.claim.nouns}
            if not fault or fault.index in settled or nouns.intersection(fault.claim.nouns):
                continue
            if not proposal.is_checkable:
                settled.add(fault.index)
            elif (work := proposal.prepare()) and _is_apart(work, trial.action):
                joined = [*parts, _Prepared(proposal, work)]
                if (joint_trial := self._trial(joined)).is_gain:
                    parts, trial = joined, joint_trial
                    settled.add(fault.index)
        return trial


def _is_apart(work: Work, action: Action) -> bool:
    pairs = ((patch, other) for patch in work.patches for other in action.patches)
    return bool(work.patches) and not any(a.region.core.overlaps(b.region.core) for a, b in pairs)
