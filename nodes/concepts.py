"""The nodes that find MoCE's concepts, and those that make scorers to look for them."""

from dataclasses import replace

from comfy_api.latest import io

from ..common.mllm import MLLM, checked_prompt
from ..moce.concepts import ORDINALS, find_concepts
from ..moce.embedding import HUB_SCORERS, EmbeddingScorer, calibration
from ..moce.reward import HUB_REWARD, RewardScorer
from ..moce.scoring import AskingScorer
from ..planners.seeing.inspector import Inspector
from ..planners.seeing.locator import Locator
from . import host
from .base import MENU, ConceptsSocket, MLLMSocket, Node, ScorerSocket, locator_input
from .concept_checks import InspectingScorer, names_not_in_prompt, stale_warning, with_setting

_CATEGORY = f"{MENU}/concepts"
_TYPED_INPUT_TOOLTIPS = {
    "first": "The concept that tends to vanish, which is drawn first.",
    "second": "The concept that crowds it out.",
    "first_description": "What the first concept looks like, to help a CLIP scorer.",
    "second_description": "What the second concept looks like.",
    "third": "A further concept, to be brought in last.",
    "intruder": "What tends to replace the first concept. An MLLM scorer looks out for it.",
    "stand_in": "A common thing of the same shape, to draw in place of a rare first concept.",
}


def _scorer_output() -> list[io.Output]:
    return [
        ScorerSocket.Output(
            display_name="scorer", tooltip="For the Two-Stage Sampler and Concept Balance."
        )
    ]


class FindConcepts(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MoCEConcepts",
            "MoCE Concepts",
            _CATEGORY,
            description="Finds a prompt's competing concepts, and which to draw first.",
            inputs=[
                io.String.Input("prompt", multiline=True, tooltip="The whole prompt."),
                MLLMSocket.Input(
                    "mllm", optional=True, tooltip="Fills in whatever you don't type below."
                ),
                *(
                    io.String.Input(name, optional=True, default="", tooltip=tip)
                    for name, tip in _TYPED_INPUT_TOOLTIPS.items()
                ),
            ],
            outputs=[
                ConceptsSocket.Output(
                    display_name="concepts",
                    tooltip="For the Two-Stage Sampler and Concept Balance.",
                ),
                io.String.Output(
                    display_name="first_prompt",
                    tooltip="The first concept in the prompt's style. Encode it for the sampler's first input.",
                ),
                io.String.Output(
                    display_name="middle_prompt",
                    tooltip="The first two concepts. With a third, encode it for the sampler's middle input.",
                ),
                io.String.Output(display_name="summary", tooltip="What was found, as text."),
            ],
        )

    @classmethod
    def run(cls, prompt: str, mllm: MLLM | None, **typed: str) -> io.NodeOutput:
        job = host.current_job()
        concepts = with_setting(find_concepts(checked_prompt(prompt), typed, mllm, job))
        if stale := names_not_in_prompt(prompt, (typed[ordinal] for ordinal in ORDINALS)):
            concepts = replace(
                concepts, warning=stale_warning(stale, "Change or clear what you typed.")
            )
        job.say(str(concepts))
        return io.NodeOutput(concepts, concepts.first_prompt, concepts.middle_prompt, str(concepts))


def _scorer_sources() -> dict[str, str]:
    """Returns each scorer's folder or hub id, by its name in the menu."""
    files = host.files_under("concept_scorers").items()
    rewards = {name: str(file) for name, file in files if file.suffix == ".pt"}
    return host.model_choices("concept_scorers", [*HUB_SCORERS, HUB_REWARD]) | rewards


class LoadScorer(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MoCELoadScorer",
            "Load Concept Scorer",
            _CATEGORY,
            description="Loads a CLIP, SigLIP or ImageReward model that scores how strongly an image shows a concept.",
            inputs=[
                io.Combo.Input(
                    "model",
                    list(_scorer_sources()),
                    tooltip="A folder or .pt file in models/concept_scorers, or a Hugging Face model, which downloads on first use.",
                ),
                io.Float.Input(
                    "threshold",
                    optional=True,
                    default=0.0,
                    min=0.0,
                    max=2.5,
                    step=0.005,
                    tooltip="A search stops when every concept scores above this. 0 means the model's own, if it has one.",
                ),
                io.Float.Input(
                    "tolerance",
                    optional=True,
                    default=0.0,
                    min=0.0,
                    max=1.0,
                    step=0.001,
                    tooltip="Scores closer than this count as balanced. 0 means the model's own.",
                ),
            ],
            outputs=_scorer_output(),
        )

    @classmethod
    def run(cls, model: str, threshold: float, tolerance: float) -> io.NodeOutput:
        defaults = calibration(model)
        limits = threshold or defaults.threshold, tolerance or defaults.tolerance
        scorer = RewardScorer if model == HUB_REWARD or model.endswith(".pt") else EmbeddingScorer
        return io.NodeOutput(scorer(_scorer_sources()[model], *limits))


class ScorerFromMLLM(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MoCEScorerFromMLLM",
            "Concept Scorer from MLLM",
            _CATEGORY,
            description="Scores a concept by an MLLM's probability of yes, and looks for the intruder.",
            inputs=[
                MLLMSocket.Input("mllm", tooltip="The judge."),
                io.Float.Input(
                    "threshold",
                    optional=True,
                    default=AskingScorer.threshold,
                    min=0.0,
                    max=1.0,
                    step=0.01,
                    tooltip="A search stops when every concept is likelier than this.",
                ),
                io.Boolean.Input(
                    "inspect",
                    optional=True,
                    default=False,
                    tooltip="Also checks each concept's count, looks and place, as the prompt has them.",
                ),
                locator_input("It turns inspect on."),
            ],
            outputs=_scorer_output(),
        )

    @classmethod
    def run(
        cls, mllm: MLLM, threshold: float, inspect: bool, locator: Locator | None
    ) -> io.NodeOutput:
        if inspect or locator:
            return io.NodeOutput(InspectingScorer(Inspector(mllm, locator), threshold))
        return io.NodeOutput(AskingScorer(mllm, threshold))
