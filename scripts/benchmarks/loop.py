"""The checked loop against its baselines, in a simulated world. It counts harm as well as gain."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from ...common import seeds
from ...common.job import Job
from ...common.mllm import MLLM
from ...common.pixels.pictures import to_pil
from ...demo import reader
from ...demo.judge import ExactJudge, boxes_of
from ...evaluation.intervals import estimate, paired_gain
from ...planners.loop.fix import start, step
from ...planners.loop.run import Run
from ...planners.loop.status import verdict_of
from ...planners.loop.task import Checker, Task
from ...planners.plan import Plan
from ...planners.repairs.proposal import Tools
from ...planners.seeing.reliability import Rates
from ...planners.styles import plan_by_checklist
from .measuring import progress, table
from .simulation import methods, scenes
from .simulation.methods import BUDGET, Case, Looped, Result, Setting
from .simulation.users import PROMPTS_PER_USER, Errors
from .world import World, checklist_for, random_prompt

PROMPTS, MINIATURE_PROMPTS = 1500, 100
Methods = Mapping[str, Sequence[Callable[[Case], Result]]]
_SENTENCES = Looped(tools=Tools())
# Each baseline gets the setting that a user could have found best for it.
METHODS: Methods = {
    "base": [methods.base],
    "repeated": [methods.repeated],
    "best_of_n": [Looped("best_of_n", confidence) for confidence in (0.8, 1.0)],
    "rewrites": [Looped(tools=Tools(has_editor=False))],
    "sentences": [_SENTENCES],
    "checked": [Looped()],
}
STAYING: Methods = {
    "base": [methods.base],
    "sentences": [replace(_SENTENCES, budget=3, may_redraw=False)],
    "checked": [Looped(budget=3, may_redraw=False)],
}
_FEWER: Methods = {name: METHODS[name] for name in ("base", "sentences", "checked")}
_GUESS = Rates(0.45, 0.45)
_NEAR_CHANCE = Errors(_GUESS, _GUESS, _GUESS, _GUESS, mllm_counts_right=(0.35, 0.35))
OTHER_SETTINGS = {
    **{
        f"A painter that keeps {share:.0%}": Setting(painter_keeps=share) for share in (0.9, 0.4, 0)
    },
    "Witnesses that always err together": Setting(Errors(together=1)),
    "Witnesses that never err together": Setting(Errors(together=0)),
    "No locator": Setting(has_locator=False),
    "A judge near chance": Setting(_NEAR_CHANCE),
    "A judge near chance, and no locator": Setting(_NEAR_CHANCE, has_locator=False),
}
_KINDS = ("count", "attribute", "position")


@dataclass(frozen=True)
class Outcome:
    # By kind of check and subject.
    verdicts: Mapping[tuple[str, str], bool]
    images: int
    is_green: bool = False

    @property
    def right(self) -> float:
        return float(all(self.verdicts.values()))


def _outcome(case: Case, method: Callable[[Case], Result]) -> Outcome:
    picture, images, is_green = method(case)
    return Outcome(case.prompt.verdicts(scenes.read(picture)), images, is_green)


def _harm(base: Sequence[Outcome], own: Sequence[Outcome]) -> list[float]:
    """Of the pictures that were right at first."""
    return [1 - after.right for before, after in zip(base, own, strict=True) if before.right] or [
        0.0
    ]


def _report(title: str, outcomes: Mapping[str, Sequence[Outcome]], by_kind: bool) -> dict[str, Any]:
    base, rows = outcomes["base"], []
    right = {name: [outcome.right for outcome in own] for name, own in outcomes.items()}
    images = {name: fmean(outcome.images for outcome in own) for name, own in outcomes.items()}
    kinds = _KINDS if by_kind else ()
    for name, own in outcomes.items():
        gains = (f"{paired_gain(right[other], right[name]):+.3f}" for other in ("base", "checked"))
        shares = [
            fmean(met for o in own for (k, _), met in o.verdicts.items() if k == kind)
            for kind in kinds
        ]
        rows.append(
            [
                name,
                f"{estimate(right[name]):.3f}",
                *gains,
                f"{estimate(_harm(base, own)):.3f}",
                images[name],
                *shares,
            ]
        )
    header = "method", "right", "against base", "against checked", "harm", "images", *kinds
    table(f"{title}: {len(base)} prompts, 95% intervals, paired for differences", header, rows)
    green = [outcome for outcome in outcomes["checked"] if outcome.is_green]
    faults = [sorted({kind for (kind, _), met in o.verdicts.items() if not met}) for o in green]
    causes = Counter(kind for kinds in faults for kind in kinds)
    print(
        f"{len(green)} of checked's results are green. Those that are wrong fail on: {dict(causes)}\n"
    )
    return {
        "false_green": round(fmean(map(bool, faults or [[]])), 4),
        "right": {name: round(fmean(own), 4) for name, own in right.items()},
        "harm": {name: round(fmean(_harm(base, own)), 4) for name, own in outcomes.items()},
        "images": {name: round(mean, 3) for name, mean in images.items()},
    }


def _outcomes(case: Case, chosen: Methods) -> dict[str, list[Outcome]]:
    return {name: [_outcome(case, method) for method in own] for name, own in chosen.items()}


def compare(
    title: str, setting: Setting, seed: int, prompts: int, chosen: Methods
) -> dict[str, Any]:
    cases = [
        Case(
            scenes.Prompt.drawn(seeds.derive(seed, "loop", number)),
            setting,
            seeds.derive(seed, "user", number // PROMPTS_PER_USER),
        )
        for number in range(prompts)
    ]
    played, outcomes = [_outcomes(case, chosen) for case in progress(cases, title)], {}
    for name in chosen:
        variants = zip(*(own[name] for own in played), strict=True)
        outcomes[name] = max(variants, key=lambda own: sum(outcome.right for outcome in own))
    return _report(title, outcomes, by_kind=True)


def play(world: World, mllm: MLLM, policy: str, prompt: str, seed: int) -> Iterator[Run]:
    """On the miniature networks: the run after each image. It drives the same `start` and `step` as the nodes."""
    job, checklist, image = Job(), checklist_for(prompt), world.generate(prompt, seed)
    task = Task(Plan("aligned", prompt=prompt), seed, can_regenerate=True)
    if policy == "paper":
        plan = plan_by_checklist(mllm, to_pil(image)[0], prompt, checklist, job)
        task = replace(task, plan=replace(plan, steps=plan.steps[: BUDGET - 1]))
    elif policy != "base":
        task = replace(task, checker=Checker(mllm, checklist, policy, BUDGET, replans=False))
        task = replace(task, locator=mllm if isinstance(mllm, ExactJudge) else None)
    yield (run := start(Run(task), image, job))
    while action := run.pending:
        if action.source is None:
            image = world.generate(action.prompt, action.seed)
        else:
            image = world.edit(
                run.history.picture(action.source), action.instruction, prompt, action.seed
            )
        yield (run := step(run, image, job))


def _miniature(policy: str, seed: int) -> Outcome:
    """Right means one of each thing, so an extra one is a fault."""
    prompt = random_prompt(seed, 6)
    *_, run = play(World(), ExactJudge(), policy, prompt, seed)
    scene = reader.read(run.history.result[0])
    verdicts = {
        ("count", " ".join(c)): len(boxes_of(scene, c)) == 1 for c in reader.concepts(prompt)
    }
    return Outcome(verdicts, run.spent, verdict_of(run).is_green)


def run(seed: int, full: bool) -> dict[str, Any]:
    figures = compare("The assumed world", Setting(), seed, PROMPTS, METHODS)
    staying = compare("A budget of 3, and no new pictures", Setting(), seed, PROMPTS, STAYING)
    figures["staying"] = {name: staying["right"][name] for name in ("sentences", "checked")}
    if full:
        for title, setting in OTHER_SETTINGS.items():
            compare(title, setting, seed, 600, _FEWER)
        few = [seeds.derive(seed, "loop", number) for number in range(MINIATURE_PROMPTS)]
        outcomes = {
            p: [_miniature(p, s) for s in progress(few, p)]
            for p in ("base", "paper", "best_of_n", "checked")
        }
        _report("The miniature networks, with the exact reader", outcomes, by_kind=False)
    return figures
