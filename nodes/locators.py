"""The nodes that make a locator, which finds things in an image and returns their boxes."""

from typing import Any

import nodes as host_nodes
from comfy_api.latest import io

from ..common.judge import as_judge
from ..common.mllm import MLLM
from ..planners.seeing.locators.asking import AskingLocator
from ..planners.seeing.locators.detectors import HUB_DETECTORS, Detector
from ..planners.seeing.locators.sam2 import HUB_OUTLINERS, OutliningDetector, Sam2
from ..planners.seeing.locators.sam3 import Sam3Locator
from . import host
from .base import MENU, LocatorSocket, MLLMSocket, Node

_CATEGORY = f"{MENU}/planning"
_NO_OUTLINES = "none"


def _outputs() -> list[io.Output]:
    return [
        LocatorSocket.Output(
            display_name="locator",
            tooltip="For Fix Image, MLLM Plan, Plan Iterator and Score Image.",
        )
    ]


def _detectors() -> dict[str, str]:
    """Returns the folder or Hugging Face id of each detector on offer, by name."""
    return host.model_choices("locators", list(HUB_DETECTORS))


def _outliners() -> dict[str, str]:
    """Returns the folder or Hugging Face id of each SAM 2 model on offer, by name."""
    return host.model_choices("outliners", list(HUB_OUTLINERS))


class LoadLocator(Node):
    aliases = ("count", "detector", "sam", "outlines")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPELoadLocator",
            "Load Locator",
            _CATEGORY,
            description="Loads an object detector, which counts things and tells where they are, and a model that outlines them.",
            inputs=[
                io.Combo.Input(
                    "model",
                    list(_detectors()),
                    tooltip="A folder under models/locators, or a Hugging Face model, which downloads on first use.",
                ),
                io.Combo.Input(
                    "outlines",
                    [_NO_OUTLINES, *_outliners()],
                    optional=True,
                    default=HUB_OUTLINERS[0],
                    tooltip="A SAM 2 model, so that things can be copied and moved: a folder under models/outliners, or a download.",
                ),
            ],
            outputs=_outputs(),
        )

    @classmethod
    def run(cls, model: str, outlines: str) -> io.NodeOutput:
        detector = Detector(_detectors()[model])
        if outlines == _NO_OUTLINES:
            return io.NodeOutput(detector)
        return io.NodeOutput(OutliningDetector(detector, Sam2(_outliners()[outlines])))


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
        if not (detect_node := host_nodes.NODE_CLASS_MAPPINGS.get("SAM3_Detect")):
            raise ValueError("This ComfyUI has no SAM 3. Update it, or use Load Locator.")
        parts = {"model": model.model.model_config, "clip": getattr(clip, "tokenizer", clip)}
        for name, part in parts.items():
            if not (class_name := type(part).__name__).startswith("SAM3"):
                raise ValueError(
                    f"The {name} input is a {class_name}. Connect that of a SAM 3 checkpoint."
                )
        return io.NodeOutput(Sam3Locator(detect_node, model, clip))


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
        if as_judge(mllm).grade == "small":
            raise ValueError(
                "This MLLM is too small to give boxes. Use Load Locator, or a larger MLLM."
            )
        return io.NodeOutput(AskingLocator(mllm))
