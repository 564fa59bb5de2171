"""The figures of a run.

The prompt is the unit of every interval, since the seeds of one prompt tend to err together.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from statistics import fmean

from ..planners.checks.kinds import KINDS, parse
from .client import Json
from .intervals import Estimate, estimate, paired_gain
from .store import prompt_digest

STAGES = ("before", "after")
MEASURES = {
    "dsg": "DSG",
    "dsg_independent": "DSG without dependencies",
    "fraction": "ConceptMix fraction",
    "full_mark": "ConceptMix full mark",
    "soft_tifa": "Soft-TIFA",
    "grade": "Planner's grade",
}
MEASURE_MEANINGS = {
    "dsg": "Davidsonian Scene Graph: the share of checks passed, where a check fails with one that it needs.",
    "dsg_independent": "The share of checks passed, each on its own.",
    "fraction": "The share of all prompts' checks passed, pooled.",
    "full_mark": "The share of pictures that pass every check.",
    "soft_tifa": "GenEval2's score: the geometric mean of the judge's probabilities for the right answers.",
    "grade": "The judge's own mark, from 1 to 100.",
}
_MIN_IMAGES_FOR_LEVEL = 20


def difficulty_level(correct: int, images: int) -> int:
    """Returns a prompt's level of difficulty, from 1 to 5 (MoCE, section 3).

    Of 20 images, 16 or more right is Level 1, and none right is Level 5.
    """
    return 5 - ceil(4 * correct / images)


def group_by_prompt(results: Iterable[Json]) -> list[list[Json]]:
    groups = defaultdict(list)
    for result in results:
        groups[prompt_digest(result["key"])].append(result)
    return list(groups.values())


def image_scores(results: Iterable[Json], stage: str) -> list[Json]:
    """Returns the judge's score of each image of the results at that stage."""
    scores = (result.get(stage, {}).get("score") for result in results)
    return [image for score in scores if score for image in score["images"]]


def _scores_by_prompt(results: Iterable[Json], stage: str) -> list[list[Json]]:
    return [image_scores(group, stage) for group in group_by_prompt(results)]


def is_right(image: Json) -> bool:
    """Returns whether the image passed every check."""
    return bool(image["passed"] == image["asked"])


def _per_prompt_values(groups: Sequence[Sequence[Json]], measure: str) -> list[float]:
    """Returns one value of the measure for each prompt's group of image scores."""
    if measure == "full_mark":
        return [fmean(map(is_right, images)) for images in groups]
    if measure != "fraction":
        return [fmean(image[measure] for image in images) for images in groups]
    passed = [sum(image["passed"] for image in images) for images in groups]
    asked = [sum(image["asked"] for image in images) for images in groups]
    pooled = sum(passed) / sum(asked)
    mean_asked = fmean(asked)
    # These values linearise the pooled ratio, so they have its mean and its standard error.
    return [pooled + (p - pooled * a) / mean_asked for p, a in zip(passed, asked, strict=True)]


def estimates_by_measure(results: Sequence[Json]) -> dict[str, dict[str, Estimate]]:
    """Returns the estimates before and after, and their paired gain, by the measure's title.

    Whatever the run didn't measure is left out.
    """
    by_stage = {stage: _scores_by_prompt(results, stage) for stage in STAGES}
    by_stage = {stage: groups for stage, groups in by_stage.items() if groups and all(groups)}
    table = {}
    for measure, title in MEASURES.items() if by_stage else ():
        images = (image for groups in by_stage.values() for group in groups for image in group)
        if measure in ("grade", "soft_tifa") and not all(measure in image for image in images):
            continue
        maximum = 100.0 if measure == "grade" else 1.0
        values = {stage: _per_prompt_values(groups, measure) for stage, groups in by_stage.items()}
        table[title] = {stage: estimate(sample, maximum) for stage, sample in values.items()}
        if len(values) == 2:
            table[title]["gain"] = paired_gain(values["before"], values["after"], maximum)
    return table


def estimates_by_kind(results: Sequence[Json]) -> dict[str, dict[str, Estimate]]:
    """Returns the share of checks passed before and after, and the gain, by kind of check.

    Each kind is averaged over the prompts that have such a check.
    """

    def pass_shares(group: Sequence[Json], stage: str) -> dict[str, float]:
        passes = defaultdict(list)
        for image in image_scores(group, stage):
            for question, probability in image["answers"]:
                passes[parse(question).kind].append(probability > 0.5)
        return {kind: fmean(values) for kind, values in passes.items()}

    prompts = [
        {stage: pass_shares(group, stage) for stage in STAGES} for group in group_by_prompt(results)
    ]
    table = {}
    for kind in KINDS:
        values = {
            stage: [prompt[stage][kind] for prompt in prompts if kind in prompt[stage]]
            for stage in STAGES
        }
        if values["after"]:
            table[kind] = {stage: estimate(sample) for stage, sample in values.items() if sample}
            if len(values["before"]) == len(values["after"]):
                table[kind]["gain"] = paired_gain(values["before"], values["after"])
    return table


def level_counts(results: Sequence[Json]) -> dict[str, Counter[int]]:
    """Returns how many prompts are at each level, by stage (MoCE, table 2)."""
    counts = {}
    for stage in STAGES:
        if levels := Counter(
            difficulty_level(sum(map(is_right, images)), len(images))
            for images in _scores_by_prompt(results, stage)
            if len(images) >= _MIN_IMAGES_FOR_LEVEL
        ):
            counts[stage] = levels
    return counts


def loop_reports(result: Json) -> list[Json]:
    """Returns the first loop's report on each image of the result."""
    return [image for loop in result["loops"][:1] for image in loop["images"]]


def still_wrong(result: Json) -> list[str]:
    """Returns the questions that the loop has left failing."""
    return [question for loop in loop_reports(result) for question in loop.get("still_wrong", ())]


def _dsg_curves(result: Json) -> list[list[float]]:
    """Returns each image's DSG at the start and after each step, or nothing if some are missing.

    An undone step leaves the score where it was.
    """
    starts = image_scores([result], "before")
    images = loop_reports(result)
    steps = iter(result["steps"])
    step_count = sum(len(image["attempts"]) - 1 for image in images)
    if len(starts) != len(images) or step_count != len(result["steps"]):
        return []
    curves = [[start["dsg"]] for start in starts]
    for curve, image in zip(curves, images, strict=True):
        for attempt, step in zip(image["attempts"][1:], steps, strict=False):
            curve.append(step["dsg"] if attempt["kept"] else curve[-1])
    return curves


def score_by_step(results: Sequence[Json]) -> list[Estimate]:
    """Returns the estimated DSG after 0, 1, 2... steps (GraPE, figure 4).

    An image whose plan has ended keeps its last score.
    """
    groups = [
        [curve for result in prompt_results for curve in _dsg_curves(result)]
        for prompt_results in group_by_prompt(results)
    ]
    if not all(groups):
        return []
    longest = max((len(curve) for group in groups for curve in group), default=0)
    return [
        estimate([fmean(curve[: step + 1][-1] for curve in group) for group in groups])
        for step in range(longest)
    ]


def steps_per_plan(results: Sequence[Json]) -> list[float]:
    """Returns the share of plans with 0, 1, 2... steps (GraPE, figure 5)."""
    counts = Counter(len(image["plan"]) for result in results for image in loop_reports(result))
    return [counts[steps] / counts.total() for steps in range(max(counts, default=-1) + 1)]


def _total_usage(reports: Iterable[Json | None], *counters: str) -> int:
    """Returns the sum of the named MLLM counters over the reports."""
    return sum(
        report.get("mllm", {}).get(counter, 0)
        for report in filter(None, reports)
        for counter in counters
    )


def _judge_reports(result: Json) -> list[Json | None]:
    """Returns the judge's report on each stage and step, with None for an unscored stage."""
    return [*(result.get(stage, {}).get("score") for stage in STAGES), *result["steps"]]


def _costs(result: Json) -> dict[str, float]:
    """Returns the costs that the result has a record of, by name."""
    costs = {"Seconds": result["seconds"]}
    if result["loops"]:
        costs["Edits and regenerations"] = sum(
            len(image["attempts"]) - 1 for image in loop_reports(result)
        )
    if result["samplers"]:
        ratios = (
            report["model_calls"] / max(report["plain_model_calls"], 1)
            for report in result["samplers"]
        )
        costs["Sampler calls over a plain run's"] = sum(ratios)
    reports = {"Planner": result["loops"] + result["samplers"], "Judge": _judge_reports(result)}
    for role, role_reports in reports.items():
        if any(role_reports):
            costs[f"{role} calls"] = _total_usage(role_reports, "calls")
            costs[f"{role} tokens"] = _total_usage(role_reports, "input_tokens", "output_tokens")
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


def mean_costs(results: Sequence[Json]) -> dict[str, float | None]:
    """Returns the mean of each cost for one prompt and seed, or None if no result records it."""
    result_costs = list(map(_costs, results))
    samples = {
        name: [costs[name] for costs in result_costs if name in costs] for name in COST_MEANINGS
    }
    return {name: fmean(values) if values else None for name, values in samples.items()}
