"""From what is wrong to the next action: repairs propose, the best is drafted, and the draft is checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from torch import Tensor

from ...common.job import Job
from ...common.pixels.alpha import with_alpha_of
from ...common.pixels.pictures import to_pil
from ...common.pixels.sheets import TILE
from ..repairs import every_repair
from ..repairs.proposal import Proposal, Situation, Work
from . import looking, policy
from .beliefs import Beliefs, Evidence
from .faults import faults_of
from .state import Action, Run


class _Part(NamedTuple):
    proposal: Proposal
    work: Work


class _Trial(NamedTuple):
    """A draft, and what was seen in it."""

    action: Action
    seen: Evidence
    is_gain: bool


@dataclass
class Chooser:
    """For the best picture of a run, as things are now believed to be."""

    run: Run
    may_redraw: bool
    job: Job

    @cached_property
    def situation(self) -> Situation:
        run, checker = self.run, self.run.checker
        assert checker
        drawn = [own.action for own in run.attempts if own.action and own.action.source is None]
        return Situation(
            looking.sight_of(run, run.best, self.job),
            run.beliefs.findings(run.best),
            faults_of(run, run.best),
            run.tools,
            checker.mllm,
            run.prompt,
            checker.checklist.style,
            self.may_redraw,
            judge_writes=not run.words_by_rule,
            drawn=tuple(action.prompt for action in drawn if not action.stage),
            drawings=[
                (own.action.stage if own.action else None, run.findings(step))
                for step, own in enumerate(run.attempts)
                if not own.action or own.action.source is None
            ],
        )

    @cached_property
    def proposals(self) -> list[Proposal]:
        repairs = self.run.repairs or every_repair()
        return [proposal for repair in repairs for proposal in repair(self.situation)]

    @cached_property
    def ranked(self) -> Sequence[Proposal]:
        run = self.run
        open_ways = (own for own in self.proposals if _way(run, own) not in run.discarded)
        return policy.ranked(run.beliefs, run.best, open_ways)

    def _drafted(self, works: Sequence[Work]) -> Tensor:
        # A model must see a cut-out on a plain ground. Work for none gives the result itself.
        is_result, source = (
            not any(own.patches for own in works),
            partial(self.run.picture, self.run.best),
        )
        is_raw = is_result and all(work.moves_alpha for work in works)
        canvas = (source() if is_raw else self.situation.sight.picture).clone()
        for work in works:
            assert work.draft
            work.draft(canvas)
        return with_alpha_of(source(), canvas, clears=True) if is_result and not is_raw else canvas

    def _action(self, parts: Sequence[_Part], draft: Tensor | None = None) -> Action:
        words = parts[0].work.words if len(parts) == 1 else "; ".join(p.work.words for p in parts)
        return replace(
            self.run.action(words, self.run.best),
            aims=tuple(policy.aim_of(part.proposal) for part in parts),
            patches=tuple(patch for part in parts for patch in part.work.patches),
            draft=draft,
        )

    def _kept(self, action: Action) -> Action:
        if not isinstance(draft := action.draft, Tensor):
            return action
        (thumbnail,) = to_pil(draft, TILE)
        return replace(action, draft=self.run.stored(draft), draft_thumbnail=thumbnail)

    def _trial(self, parts: Sequence[_Part]) -> _Trial:
        action = self._action(parts, draft := self._drafted([part.work for part in parts]))
        seen, _ = looking.at_edit(self.run, action, self.situation.sight, draft)
        seen = seen.as_draft()
        beliefs = Beliefs([*self.run.beliefs.images, seen], self.run.drafts)
        return _Trial(
            action,
            seen,
            policy.is_gain(beliefs, seen.aims[-1], self.run.rivals(len(beliefs.images))),
        )

    def _with_others(self, first: _Part, trial: _Trial) -> _Trial:
        """Drafts that don't overlap are painted in one picture's worth of budget."""
        parts, settled = [first], {aim.check for aim in trial.action.aims}
        for proposal in (
            self.ranked if first.work.patches and not self.run.tools.paints_once else ()
        ):
            fault = proposal.fault
            nouns = {n for own, _ in parts if own.fault for n in own.fault.claim.nouns}
            if not fault or fault.index in settled or nouns.intersection(fault.claim.nouns):
                continue
            if not proposal.is_checkable:
                settled.add(fault.index)
            elif (work := proposal.prepare()) and _is_apart(work, trial.action):
                more = [*parts, _Part(proposal, work)]
                if (joint := self._trial(more)).is_gain:
                    parts, trial = more, joint
                    settled.add(fault.index)
        return trial

    def _informed(self) -> Run:
        """With what was learnt on the way."""
        run = replace(self.run, words_by_rule=not self.situation.judge_writes)
        for note in (*self.situation.sight.notes, *self.situation.notes):
            run = run.noting(note)
        return run

    def as_asked(self, work: Work) -> Run:
        draft = self._drafted([work]) if work.draft else None
        action = self.run.action(work.words, self.run.best)
        action = replace(action, patches=work.patches, draft=draft, is_ordered=True)
        return replace(self._informed(), pending=self._kept(action))

    def taking(self, proposal: Proposal) -> Run:
        """With its action pending, or else without that way, and the wiser for its draft."""
        work = proposal.prepare()
        if not work:
            return _without(self._informed(), self.run, proposal)
        if not proposal.fault:
            return self._informed().then(replace(self.run.action(work.words), stage=work.stage))
        part = _Part(proposal, work)
        if not proposal.is_checkable:
            action = self._action([part], self._drafted([work]) if work.draft else None)
            return self._informed().then(self._kept(action))
        if not (trial := self._trial([part])).is_gain:
            return _without(self._informed().having_seen(trial.seen), self.run, proposal)
        trial = self._with_others(part, trial)
        return self._informed().having_seen(trial.seen).then(self._kept(trial.action))


def _way(run: Run, proposal: Proposal) -> tuple[object, ...]:
    aim = policy.aim_of(proposal) if proposal.fault else proposal.repair
    return run.best, aim


def _without(run: Run, before: Run, proposal: Proposal) -> Run:
    return replace(run, discarded=run.discarded | {_way(before, proposal)})


def _is_apart(work: Work, action: Action) -> bool:
    pairs = ((own, other) for own in work.patches for other in action.patches)
    return bool(work.patches) and not any(a.region.core.meets(b.region.core) for a, b in pairs)
