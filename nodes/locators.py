"""Three sources of a locator, which finds things in an image and gives their boxes."""

from typing import Any

import nodes as host_nodes
from comfy_api.latest import io

from ..common.mllm import MLLM
from ..planners.seeing.locators.asking import AskingLocator
from ..planners.seeing.locators.detectors import HUB_DETECTORS, Detector
from ..planners.seeing.locators.sam3 import Sam3Locator
from . import host
from .base import MENU, LocatorSocket, MLLMSocket, Node

_CATEGORY = f"{MENU}/planning"


def _outputs() -> list[io.Output]:
    return [
        LocatorSocket.Output(
            display_name="locator", tooltip="For MLLM Plan, Plan Iterator and Score Image."
        )
    ]


def _detectors() -> dict[str, str]:
    return host.model_choices("locators", list(HUB_DETECTORS))


class LoadLocator(Node):
    aliases = ("count", "detector")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPELoadLocator",
            "Load Locator",
            _CATEGORY,
            description="Loads an object detector, which counts things and tells where they are.",
            inputs=[
                io.Combo.Input(
                    "model",
                    list(_detectors()),
                    tooltip="A folder under models/locators, or a Hugging Face model, which downloads on first use.",
                ),
            ],
            outputs=_outputs(),
        )

    @classmethod
    def run(cls, model: str) -> io.NodeOutput:
        return io.NodeOutput(Detector(_detectors()[model]))


class LocatorFromSam3(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPESam3Locator",
            "Locator from SAM 3",
            _CATEGORY,
            description="Counts and places things with a SAM 3 checkpoint.",
            inputs=[
                io.Model.Input("model", tooltip="From Load Checkpoint, with a SAM 3 file."),
                io.Clip.Input("clip", tooltip="From the same Load Checkpoint."),
            ],
            outputs=_outputs(),
        )

    @classmethod
    def run(cls, model: Any, clip: Any) -> io.NodeOutput:
        if not (detect := host_nodes.NODE_CLASS_MAPPINGS.get("SAM3_Detect")):
            raise ValueError("This ComfyUI has no SAM 3. Update it, or use Load Locator.")
        for name, loaded in {
            "model": model.model.model_config,
            "clip": getattr(clip, "tokenizer", clip),
        }.items():
            if not (kind := type(loaded).__name__).startswith("SAM3"):
                raise ValueError(
                    f"The {name} input is a {kind}. Connect that of a SAM 3 checkpoint."
                )
        return io.NodeOutput(Sam3Locator(detect, model, clip))


class LocatorFromMLLM(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEMLLMLocator",
            "Locator from MLLM",
            _CATEGORY,
            description="Has an MLLM give boxes, so that no other model is needed.",
            inputs=[
                MLLMSocket.Input(
                    "mllm",
                    tooltip="One that was trained to give boxes, such as Qwen3-VL or Gemini.",
                )
            ],
            outputs=_outputs(),
        )

    @classmethod
    def run(cls, mllm: MLLM) -> io.NodeOutput:
        if getattr(mllm, "grade", "") == "small":
            raise ValueError(
                "This MLLM is too small to give boxes. Use Load Locator, or a larger MLLM."
            )
        return io.NodeOutput(AskingLocator(mllm))
