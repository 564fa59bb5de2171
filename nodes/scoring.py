"""The nodes that score images, and the one that picks the best of a batch."""

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from PIL import Image
from torch import Tensor

from ..common.batches import for_each_image
from ..common.job import Job, usage
from ..common.mllm import MLLM
from ..common.pixels import sheets
from ..common.pixels.pictures import MAX_BATCH, to_pil
from ..moce.concepts import Concepts
from ..moce.scoring import Scorer, assess, concept_strengths
from ..planners import grading
from ..planners.checks.checklist import Checklist
from ..planners.seeing import faithfulness
from ..planners.seeing.faithfulness import passed
from ..planners.seeing.findings import Finding
from ..planners.seeing.inspector import Inspection, Inspector
from ..planners.seeing.locator import Locator
from ..planners.seeing.overlays import with_boxes
from . import host
from .base import (
    MENU,
    ChecklistSocket,
    ConceptsSocket,
    MLLMSocket,
    Node,
    ScorerSocket,
    Scores,
    ScoresSocket,
    as_image,
    as_json,
    locator_input,
    named_outputs,
)

_CATEGORY = f"{MENU}/scoring"


def _answer_line(question: str, probability: float, finding: Finding) -> str:
    """Returns a caption's line for one question: the answer, and what the inspector adds."""
    line = f"{'yes' if passed(probability) else 'NO'}: {question}"
    if finding.observation:
        return f"{line} ({finding.observation})"
    is_overruled = finding.is_asked and (finding.verdict == "met") != passed(probability)
    return f"{line} (on a closer look: {finding.verdict})" if is_overruled else line


def _score_tile(
    number: int, picture: Image.Image, score: dict[str, Any], inspection: Inspection
) -> sheets.Tile:
    """Returns an image's tile, captioned with its answers, failures first."""
    answers = zip(score["answers"], inspection.findings, strict=True)
    lines = [
        _answer_line(question, probability, finding) for (question, probability), finding in answers
    ]
    failures_first = sorted(lines, key=lambda line: line.startswith("yes"))
    title = f"{number}. {score['passed']} of {score['asked']} pass"
    has_fault = any(finding.verdict == "failed" for finding in inspection.findings)
    colour = sheets.BAD if has_fault or score["passed"] < score["asked"] else sheets.GOOD
    return sheets.Tile(
        with_boxes(picture, inspection.findings), title, "\n".join(failures_first), colour
    )


def _batch_metrics(scores: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    """Returns each metric over the whole batch. The grade is None if it wasn't asked for."""
    grades = [score["grade"] for score in scores if "grade" in score]
    asked = sum(score["asked"] for score in scores)
    return {
        "dsg": fmean(score["dsg"] for score in scores),
        "dsg_independent": fmean(score["dsg_independent"] for score in scores),
        "fraction": sum(score["passed"] for score in scores) / asked,
        "full_mark": fmean(score["passed"] == score["asked"] for score in scores),
        "grade": fmean(grades) if grades else None,
        "soft_tifa": fmean(score["soft_tifa"] for score in scores),
    }


class ScoreImage(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEScoreImage",
            "Score Image",
            _CATEGORY,
            description="Scores how many of a checklist's questions each image passes, as published benchmarks do.",
            inputs=[
                io.Image.Input("image", tooltip="The images to judge."),
                MLLMSocket.Input(
                    "mllm", tooltip="The judge. One other than the planner is fairer."
                ),
                ChecklistSocket.Input("checklist", tooltip="The questions."),
                io.Boolean.Input(
                    "grade",
                    optional=True,
                    default=False,
                    tooltip="Also get GraPE's score from 1 to 100, for two more replies an image. Needs a large model.",
                ),
                io.String.Input(
                    "prompt",
                    optional=True,
                    default="",
                    tooltip="For the grade, when the checklist was typed and so has no prompt.",
                ),
                locator_input(
                    "It adds to the sheet and the report, and changes no published measure."
                ),
            ],
            outputs=[
                io.Float.Output(
                    display_name="dsg",
                    tooltip="The share of yes, where a question fails with its parent.",
                ),
                io.Float.Output(
                    display_name="dsg_independent",
                    tooltip="The share of yes, ignoring dependencies.",
                ),
                io.Float.Output(
                    display_name="fraction",
                    tooltip="ConceptMix: the share of all questions passed.",
                ),
                io.Float.Output(
                    display_name="full_mark",
                    tooltip="ConceptMix: the share of images that pass every question.",
                ),
                io.Float.Output(
                    display_name="grade",
                    tooltip="The mean score from 1 to 100, or 0 if not asked for.",
                ),
                ScoresSocket.Output(
                    display_name="scores", tooltip="Each image's DSG, for Pick Best."
                ),
                io.Image.Output(display_name="sheet", tooltip="Each image with its answers."),
                io.String.Output(display_name="report", tooltip="JSON: every answer and score."),
                io.Float.Output(
                    display_name="soft_tifa",
                    tooltip="GenEval2: the geometric mean of each right answer's probability, from 0 to 1.",
                ),
            ],
        )

    @classmethod
    def run(
        cls,
        image: Tensor,
        mllm: MLLM,
        checklist: Checklist,
        grade: bool,
        prompt: str,
        locator: Locator | None,
    ) -> io.NodeOutput:
        job, pictures = host.current_job(), to_pil(image)
        prompt = prompt.strip() or checklist.prompt
        if grade and not prompt:
            raise ValueError(
                "The grade needs a prompt, and this checklist has none. Type the prompt."
            )

        if not checklist.checks:
            raise ValueError(
                "The checklist's prompt names nothing to check, so there is nothing to score."
            )

        def judge(picture: Image.Image, job: Job) -> tuple[dict[str, Any], Inspection]:
            graded = {"grade": grading.grade(mllm, picture, prompt, job)} if grade else {}
            inspection = Inspector(mllm, locator).inspect(picture, checklist.checks, job)
            findings = {"findings": [finding.json for finding in inspection.findings]}
            return faithfulness.score(mllm, picture, checklist, job) | graded | findings, inspection

        image_scores, inspections = zip(*for_each_image(mllm, pictures, judge, job), strict=True)
        metrics = _batch_metrics(image_scores)
        job.say(f"DSG {metrics['dsg']:.2f}, full mark {metrics['full_mark']:.2f}")
        tiles = map(_score_tile, itertools.count(1), pictures, image_scores, inspections)
        sheet = as_image(sheets.sheet([list(tiles)], sheets.LARGE_STYLE))
        report = as_json({**metrics, "images": image_scores, "mllm": usage(job.calls)})
        # A FLOAT socket can't be blank, as the report is.
        float_outputs = {name: 0.0 if value is None else value for name, value in metrics.items()}
        scores = Scores(score["dsg"] for score in image_scores)
        return named_outputs(cls, **float_outputs, scores=scores, sheet=sheet, report=report)


class ConceptBalance(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MoCEConceptBalance",
            "Concept Balance",
            _CATEGORY,
            description="MoCE's S for each concept, and their difference D, for any images.",
            inputs=[
                io.Image.Input("image", tooltip="The images to measure."),
                ScorerSocket.Input("scorer", tooltip="The judge."),
                ConceptsSocket.Input("concepts", tooltip="What to look for."),
            ],
            outputs=[
                io.Float.Output(
                    display_name="first", tooltip="S of the first concept, over the batch."
                ),
                io.Float.Output(display_name="second", tooltip="S of the second concept."),
                io.Float.Output(
                    display_name="difference",
                    tooltip="D, first minus second. Far from 0, one concept is missing.",
                ),
                ScoresSocket.Output(
                    display_name="scores", tooltip="Each image's lowest S, for Pick Best."
                ),
                io.String.Output(
                    display_name="report",
                    tooltip="JSON: S by concept, for the batch and each image.",
                ),
            ],
        )

    @classmethod
    def run(cls, image: Tensor, scorer: Scorer, concepts: Concepts) -> io.NodeOutput:
        job = host.current_job()
        measured = assess(scorer, image, concepts, job).scores
        by_image = [concept_strengths(row) for row in measured.split(1)]
        overall = concept_strengths(measured)
        # A prompt that needs no stages may have one concept only.
        first, second = overall[0], overall[:2][-1]
        job.say(f"S {first:.3f} and {second:.3f}, D {first - second:+.3f}")
        report = {"concepts": concepts.names, "S": overall, "D": first - second, "images": by_image}
        return io.NodeOutput(
            first, second, first - second, Scores(map(min, by_image)), as_json(report)
        )


def _pick_latents(latent: dict[str, Any], image_count: int, order: list[int]) -> dict[str, Any]:
    """Returns the latents at the indices in `order`, with their masks and batch indices."""
    if len(latent["samples"]) != image_count:
        raise ValueError(
            f"There are {len(latent['samples'])} latents for {image_count} images. Connect the ones that were decoded."
        )
    # Samplers draw each latent's noise by its place in the original batch.
    batch_indices = latent.get("batch_index", range(image_count))
    picked = {
        **latent,
        "samples": latent["samples"][order],
        "batch_index": [batch_indices[index] for index in order],
    }
    if (mask := latent.get("noise_mask")) is not None:
        picked["noise_mask"] = mask[[index % len(mask) for index in order]]
    return picked


class PickBest(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEPickBest",
            "Pick Best",
            _CATEGORY,
            description="Keeps the best images of a batch, with their latents.",
            inputs=[
                io.Image.Input("image", tooltip="The batch that was scored."),
                ScoresSocket.Input("scores", tooltip="From Score Image or Concept Balance."),
                io.Int.Input("count", default=1, min=1, max=MAX_BATCH, tooltip="How many to keep."),
                io.Latent.Input(
                    "latent", optional=True, tooltip="From the sampler that drew the images."
                ),
            ],
            outputs=[
                io.Image.Output(
                    display_name="image", tooltip="The best first. A tie keeps the batch's order."
                ),
                io.Latent.Output(display_name="latent", tooltip="Their latents."),
            ],
        )

    @classmethod
    def run(
        cls, image: Tensor, scores: Scores, count: int, latent: dict[str, Any] | None
    ) -> io.NodeOutput:
        if len(scores) != len(image):
            raise ValueError(
                f"There are {len(scores)} scores for {len(image)} images. Connect the batch that was scored."
            )
        order = sorted(range(len(image)), key=lambda index: -scores[index])[:count]
        listing = ", ".join(f"{index + 1} (score {scores[index]:.2f})" for index in order)
        host.current_job().say(f"Of {len(image)} pictures, it kept number {listing}.")
        blocker = ExecutionBlocker(
            "Connect a latent to Pick Best in order to use its latent output."
        )
        return io.NodeOutput(
            image[order], _pick_latents(latent, len(image), order) if latent else blocker
        )
