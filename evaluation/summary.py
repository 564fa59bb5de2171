"""The figures of a run. Prompts are the unit of every interval, since their seeds err together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from statistics import fmean

from ..planners.checks.kinds import KINDS, parse
from .client import Json
from .intervals import Estimate, estimate, gain
from .store import prompt_of

STAGES = ("before", "after")
MEASURES = {
    "dsg": "DSG",
    "dsg_independent": "DSG without dependencies",
    "fraction": "ConceptMix fraction",
    "full_mark": "ConceptMix full mark",
    "soft_tifa": "Soft-TIFA",
    "grade": "Planner's grade",
}
MEANINGS = {
    "dsg": "Davidsonian Scene Graph: the share of checks passed, where a check fails with one that it needs.",
    "dsg_independent": "The share of checks passed, each on its own.",
    "fraction": "The share of all prompts' checks passed, pooled.",
    "full_mark": "The share of pictures that pass every check.",
    "soft_tifa": "GenEval2's score: the geometric mean of the judge's probabilities for the right answers.",
    "grade": "The judge's own mark, from 1 to 100.",
}
_IMAGES_FOR_A_LEVEL = 20


def level(correct: int, images: int) -> int:
    """MoCE, section 3: of 20 images, 16 or more right is Level 1, and none is Level 5."""
    return 5 - ceil(4 * correct / images)


def by_prompt(results: Iterable[Json]) -> list[list[Json]]:
    groups = defaultdict(list)
    for result in results:
        groups[prompt_of(result["key"])].append(result)
    return list(groups.values())


def judged(results: Iterable[Json], stage: str) -> list[Json]:
    scores = (result.get(stage, {}).get("score") for result in results)
    return [image for score in scores if score for image in score["images"]]


def is_right(image: Json) -> bool:
    return bool(image["passed"] == image["asked"])


def _values(groups: Sequence[Sequence[Json]], measure: str) -> list[float]:
    if measure == "full_mark":
        return [fmean(map(is_right, images)) for images in groups]
    if measure != "fraction":
        return [fmean(image[measure] for image in images) for images in groups]
    passed, asked = ([sum(i[name] for i in g) for g in groups] for name in ("passed", "asked"))
    pooled, usual = sum(passed) / sum(asked), fmean(asked)
    # The pooled ratio, made linear: these have its mean and its standard error.
    return [pooled + (p - pooled * a) / usual for p, a in zip(passed, asked, strict=True)]


def scores(results: Sequence[Json]) -> dict[str, dict[str, Estimate]]:
    """By measure: before, after and their paired gain, as far as the run has them."""
    groups = {stage: [judged(own, stage) for own in by_prompt(results)] for stage in STAGES}
    groups = {stage: own for stage, own in groups.items() if own and all(own)}
    table = {}
    for measure, title in MEASURES.items() if groups else ():
        images = (image for own in groups.values() for group in own for image in group)
        if measure in ("grade", "soft_tifa") and not all(measure in image for image in images):
            continue
        most = 100.0 if measure == "grade" else 1.0
        values = {stage: _values(own, measure) for stage, own in groups.items()}
        table[title] = {stage: estimate(own, most) for stage, own in values.items()}
        if len(values) == 2:
            table[title]["gain"] = gain(values["before"], values["after"], most)
    return table


def by_kind(results: Sequence[Json]) -> dict[str, dict[str, Estimate]]:
    """The share of each kind of check that passes, before and after, over the prompts that have one."""

    def shares(own: Sequence[Json], stage: str) -> dict[str, float]:
        passes = defaultdict(list)
        for image in judged(own, stage):
            for question, chance in image["answers"]:
                passes[parse(question).kind].append(chance > 0.5)
        return {kind: fmean(values) for kind, values in passes.items()}

    prompts = [{stage: shares(own, stage) for stage in STAGES} for own in by_prompt(results)]
    table = {}
    for kind in KINDS:
        values = {
            stage: [own[stage][kind] for own in prompts if kind in own[stage]] for stage in STAGES
        }
        if values["after"]:
            table[kind] = {stage: estimate(own) for stage, own in values.items() if own}
            if len(values["before"]) == len(values["after"]):
                table[kind]["gain"] = gain(values["before"], values["after"])
    return table


def levels(results: Sequence[Json]) -> dict[str, Counter[int]]:
    """MoCE's table 2: how many prompts are at each level."""
    groups = {stage: [judged(own, stage) for own in by_prompt(results)] for stage in STAGES}
    rated = {s: [g for g in own if len(g) >= _IMAGES_FOR_A_LEVEL] for s, own in groups.items()}
    return {
        stage: Counter(level(len(list(filter(is_right, images))), len(images)) for images in own)
        for stage, own in rated.items()
        if own
    }


def looped(result: Json) -> list[Json]:
    return [image for loop in result["loops"][:1] for image in loop["images"]]


def _paths(result: Json) -> list[list[float]]:
    """For each image, the DSG after each step. An undone step leaves it where it was."""
    starts, images, steps = judged([result], "before"), looped(result), iter(result["steps"])
    taken = sum(len(image["attempts"]) - 1 for image in images)
    if len(starts) != len(images) or taken != len(result["steps"]):
        return []
    paths = [[start["dsg"]] for start in starts]
    for path, image in zip(paths, images, strict=True):
        for attempt, step in zip(image["attempts"][1:], steps, strict=False):
            path.append(step["dsg"] if attempt["kept"] else path[-1])
    return paths


def score_by_step(results: Sequence[Json]) -> list[Estimate]:
    """GraPE's figure 4. An image whose plan has ended keeps its last score."""
    groups = [[path for result in own for path in _paths(result)] for own in by_prompt(results)]
    if not all(groups):
        return []
    longest = max((len(path) for group in groups for path in group), default=0)
    return [
        estimate([fmean(path[: step + 1][-1] for path in group) for group in groups])
        for step in range(longest)
    ]


def steps_per_plan(results: Sequence[Json]) -> list[float]:
    """GraPE's figure 5: the share of plans with 0, 1, 2... steps."""
    counts = Counter(len(image["plan"]) for result in results for image in looped(result))
    return [counts[steps] / counts.total() for steps in range(max(counts, default=-1) + 1)]


def _usage(reports: Iterable[Json | None], *names: str) -> int:
    return sum(r.get("mllm", {}).get(name, 0) for r in filter(None, reports) for name in names)


def _judgements(result: Json) -> list[Json | None]:
    return [*(result.get(stage, {}).get("score") for stage in STAGES), *result["steps"]]


def _costs(result: Json) -> dict[str, float]:
    """Those that it has a record of."""
    costs = {"Seconds": result["seconds"]}
    if result["loops"]:
        costs["Edits and regenerations"] = sum(len(own["attempts"]) - 1 for own in looped(result))
    if result["samplers"]:
        ratios = (
            own["model_calls"] / max(own["plain_model_calls"], 1) for own in result["samplers"]
        )
        costs["Sampler calls over a plain run's"] = sum(ratios)
    reports = {"Planner": result["loops"] + result["samplers"], "Judge": _judgements(result)}
    for role, own in reports.items():
        if any(own):
            costs[f"{role} calls"] = _usage(own, "calls")
            costs[f"{role} tokens"] = _usage(own, "input_tokens", "output_tokens")
    return costs


COST_MEANINGS = {
    "Seconds": "on the server, scoring included",
    "Edits and regenerations": "pictures made after the first",
    "Sampler calls over a plain run's": "1 is the cost of KSampler",
    "Planner calls": "requests to the model that guides the work",
    "Planner tokens": "the pieces of text and picture that a service bills",
    "Judge calls": "requests made only for this report's scores",
    "Judge tokens": "",
}


def cost(results: Sequence[Json]) -> dict[str, float | None]:
    """Means for one prompt and seed."""
    each = list(map(_costs, results))
    known = {name: [own[name] for own in each if name in own] for name in COST_MEANINGS}
    return {name: fmean(values) if values else None for name, values in known.items()}
