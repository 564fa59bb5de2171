"""From what is wrong to the next action: repairs propose, the best is drafted, and the draft is checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from ...common.job import Job
from ...common.pictures import to_pil
from ...common.sheets import TILE
from ..checks.steps import steps_for
from ..repairs import every_repair
from ..repairs.proposal import Fault, Proposal, Situation, Work
from ..repairs.words import change_of_count
from . import looking, policy
from .beliefs import Aim, Beliefs
from .state import Action, Checker, Run

# What a repair's chance is multiplied by each time that it fails here, and again for the same way.
_AFTER_A_MISS, _SAME_WAY = 0.55, 0.9


def _planners_step(run: Run, source: int, target: int, change: int) -> str:
    """The next one that is about this check, while the picture is still the one that it was for."""
    lineage, check = run.lineage(source), run.checks[target]
    if lineage[0] != 0 or run.plan.is_from_checks:
        return ""
    applied = [action.instruction for index in lineage if (action := run.attempts[index].action)]
    steps = steps_for(run.plan.steps, check, change)
    for instruction in applied:
        if instruction in steps:
            steps.remove(instruction)
    return steps[0] if steps else ""


def _actions_on(run: Run, source: int) -> list[Action]:
    return [own.action for own in run.attempts if own.action and own.action.source == source]


def _fault(run: Run, checker: Checker, source: int, index: int) -> Fault:
    finding = run.beliefs.images[source].findings[index]
    count = None if finding.count is None else run.beliefs.count(source, index)
    change = 0 if count is None else change_of_count(finding, count)
    is_users = checker.checklist.has_users_fix(finding.check) or finding.check in run.step_checks
    given = finding.check.fix if is_users else _planners_step(run, source, index, change)
    sentences = (own for own in _actions_on(run, source) if not own.is_aimed)
    tried = tuple(action.instruction for action in sentences if action.target == index)
    return Fault(index, finding, count, change, given, tried)


def _aim(proposal: Proposal) -> Aim:
    assert proposal.fault
    return Aim(proposal.fault.index, proposal.fault.change, proposal.repair, proposal.way)


@dataclass
class Chooser:
    """For one picture of a run, the `source`."""

    run: Run
    source: int
    situation: Situation
    discarded: set[tuple[int, Aim]] = field(default_factory=set)

    @classmethod
    def of(cls, run: Run, wrong: Sequence[int], may_redraw: bool, job: Job) -> "Chooser":
        checker, source = run.checker, run.best
        assert checker
        situation = Situation(
            looking.sight_of(run, source, job),
            run.beliefs.images[source].findings,
            [_fault(run, checker, source, index) for index in wrong],
            run.tools,
            checker.mllm,
            run.prompt,
            checker.checklist.style,
            may_redraw,
            judge_writes=not run.words_by_rule,
        )
        return cls(run, source, situation, set(run.discarded))

    def _promise(self, proposal: Proposal) -> float:
        aim, earlier = _aim(proposal), _actions_on(self.run, self.source)
        misses = [own for action in earlier for own in action.aims if own.check == aim.check]
        alike = [own for own in misses if own.repair == aim.repair]
        return proposal.chance * _AFTER_A_MISS ** len(alike) * _SAME_WAY ** alike.count(aim)

    def _proposals(self) -> Iterator[Proposal]:
        return (proposal for repair in every_repair() for proposal in repair(self.situation))

    def _for_faults(self) -> list[Proposal]:
        """Fault by fault, the most promising first."""
        order = [fault.index for fault in self.situation.faults]
        aimed = [own for own in self._proposals() if own.fault]
        return sorted(aimed, key=lambda own: (order.index(_aim(own).check), -self._promise(own)))

    def _drafted(self, works: Sequence[Work]) -> Tensor:
        # A model must see a cut-out on a plain ground. Work for none can keep it as it is.
        for_a_model = any(work.patches for work in works)
        canvas = self.situation.sight.picture if for_a_model else self.run.picture(self.source)
        canvas = canvas.clone()
        for work in works:
            assert work.draft
            work.draft(canvas)
        return canvas

    def _action(self, parts: Sequence[tuple[Proposal, Work]]) -> Action:
        words = parts[0][1].words if len(parts) == 1 else "; ".join(w.words for _, w in parts)
        return replace(
            self.run.action(words, self.source),
            aims=tuple(_aim(proposal) for proposal, _ in parts),
            patches=tuple(patch for _, work in parts for patch in work.patches),
        )

    def _checked_draft(self, parts: Sequence[tuple[Proposal, Work]]) -> Action | None:
        """None unless the draft is seen to do what the last of the parts is for, and no harm."""
        action, draft = self._action(parts), self._drafted([work for _, work in parts])
        evidence, _ = looking.at_edit(self.run, action, self.situation.sight, draft)
        beliefs = Beliefs([*self.run.beliefs.images, evidence])
        is_gain = policy.is_gain(beliefs, action.aims[-1].check)
        return self._with_draft(action, draft) if is_gain else None

    def _with_draft(self, action: Action, draft: Tensor) -> Action:
        (thumbnail,) = to_pil(draft, TILE)
        return replace(action, draft=self.run.stored(draft), draft_thumbnail=thumbnail)

    def _prepared(self, proposal: Proposal) -> Work | None:
        return None if (self.source, _aim(proposal)) in self.discarded else proposal.prepare()

    def _with_others(self, first: tuple[Proposal, Work], action: Action) -> Action:
        """Drafts that don't overlap are painted in one picture's worth of budget."""
        parts, settled = [first], {_aim(first[0]).check}
        for proposal in self._for_faults():
            assert proposal.fault
            nouns = {noun for own, _ in parts if own.fault for noun in own.fault.claim.nouns}
            if proposal.fault.index in settled or nouns.intersection(proposal.fault.claim.nouns):
                continue
            if not proposal.is_checkable:
                settled.add(proposal.fault.index)
                continue
            work = self._prepared(proposal)
            more = [*parts, (proposal, work)] if work and _is_apart(work, action) else []
            if joint := more and self._checked_draft(more):
                parts, action = more, joint
                settled.add(proposal.fault.index)
        return action

    def edit(self) -> Action | None:
        for proposal in self._for_faults():
            work = self._prepared(proposal)
            if work and not proposal.is_checkable:
                action = self._action([(proposal, work)])
                return self._with_draft(action, self._drafted([work])) if work.draft else action
            if work and (checked := self._checked_draft([(proposal, work)])):
                can_share = work.patches and not self.run.tools.paints_once
                return self._with_others((proposal, work), checked) if can_share else checked
            self.discarded.add((self.source, _aim(proposal)))
        return None

    def new_picture(self) -> Action | None:
        works = (own.prepare() for own in self._proposals() if not own.fault)
        return next((self.run.action(work.words) for work in works if work), None)

    @property
    def informed_run(self) -> Run:
        """With what was learnt on the way."""
        run = replace(
            self.run,
            discarded=frozenset(self.discarded),
            words_by_rule=not self.situation.judge_writes,
        )
        for note in (*self.situation.sight.notes, *self.situation.notes):
            run = run.noting(note)
        return run


def _is_apart(work: Work, action: Action) -> bool:
    pairs = ((own, other) for own in work.patches for other in action.patches)
    return bool(work.patches) and not any(a.region.core.meets(b.region.core) for a, b in pairs)
