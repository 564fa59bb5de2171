"""The pack's socket types, and a base node that validates its inputs against its schema."""

import json
from collections.abc import Callable
from typing import Any, ClassVar

from comfy import model_management
from comfy_api.latest import io
from PIL import Image
from torch import Tensor

from ..common.judge import Judge
from ..common.mllm import MLLM
from ..common.pixels.pictures import check_images, to_tensor
from ..common.seeds import MAX_SEED
from ..editors.editor import Editor, Painter
from ..moce.concepts import Concepts
from ..moce.scoring import Scorer
from ..planners.checks.checklist import Checklist
from ..planners.plan import Plans
from ..planners.seeing.locator import Locator
from . import host

MENU = "grape-moce"
# An input that arrives as its link and not its value, so that a blocked one can't skip the node.
AS_LINK = {"rawLink": True}
GRAPH_AND_ID = [io.Hidden.dynprompt, io.Hidden.unique_id]


class Scores(tuple[float, ...]):
    """One number for each image of a batch. Higher is better."""


MLLMSocket = io.Custom("GRAPE_MLLM")
ChecklistSocket = io.Custom("GRAPE_CHECKLIST")
PlanSocket = io.Custom("GRAPE_PLAN")
LocatorSocket = io.Custom("GRAPE_LOCATOR")
LoopSocket = io.Custom("GRAPE_LOOP")
EditorSocket = io.Custom("GRAPE_EDITOR")
ScoresSocket = io.Custom("GRAPE_SCORES")
ConceptsSocket = io.Custom("MOCE_CONCEPTS")
ScorerSocket = io.Custom("MOCE_SCORER")

# The Python types that each socket type accepts.
_PYTHON_TYPES: dict[str, Any] = {
    MLLMSocket.io_type: (MLLM, Judge),
    ChecklistSocket.io_type: Checklist,
    LocatorSocket.io_type: Locator,
    PlanSocket.io_type: Plans,
    EditorSocket.io_type: (Editor, Painter),
    ScoresSocket.io_type: Scores,
    ConceptsSocket.io_type: Concepts,
    ScorerSocket.io_type: Scorer,
    "MASK": Tensor,
    "STRING": str,
    "INT": int,
    "FLOAT": int | float,
}


def _check_input(spec: Any, value: Any) -> None:
    """Raises a ValueError if the value is of the wrong type for the input, or out of its range."""
    io_type = spec.get_io_type()
    if not isinstance(value, _PYTHON_TYPES.get(io_type, object)):
        raise ValueError(f"The {spec.id} input needs {io_type}, but got {type(value).__name__}.")
    if io_type == "IMAGE":
        check_images(value)
    if io_type in ("INT", "FLOAT") and not spec.min <= value <= spec.max:
        raise ValueError(f"{spec.id} is {value}, but must be from {spec.min} to {spec.max}.")
    if io_type == "COMBO" and value not in spec.options:
        choices = ", ".join(spec.options[:12]) or "there are none yet"
        raise ValueError(
            f"{spec.id} is {str(value)[:100]!r}, which is not a choice here ({choices})."
        )


class Node(io.ComfyNode):
    """A node that validates its inputs before it calls `run`.

    ComfyUI validates only widgets typed into the original graph: not links, nor a loop's copies.
    """

    run: ClassVar[Callable[..., io.NodeOutput]]
    # Other words that people search for it by.
    aliases: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def GET_NODE_INFO_V1(cls) -> dict[str, Any]:
        """Returns the node's info with its aliases, which an older host's schema can't hold."""
        return {**super().GET_NODE_INFO_V1(), "search_aliases": list(cls.aliases)}

    @classmethod
    def validate_inputs(cls, seed: int | None = None) -> bool | str:
        """Accepts any seed. Naming the seed here turns off the host's check of its range."""
        return True

    @classmethod
    def validated_inputs(cls, inputs: dict[str, Any]) -> dict[str, Any]:
        """Returns the validated arguments for `run`, with defaults for omitted optional inputs."""
        values = {}
        for spec in cls.define_schema().inputs:
            value = inputs.get(spec.id)
            if spec.id == "seed" and isinstance(value, int):
                # Stock Int nodes randomize below zero too. torch wraps such seeds in this way.
                value %= MAX_SEED + 1
            if spec.extra_dict == AS_LINK:
                continue
            if value is None and spec.optional:
                value = getattr(spec, "default", None)
            else:
                _check_input(spec, value)
            values[spec.id] = value
        return values

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        try:
            with host.using_hidden_inputs(cls.hidden):
                return cls.run(**cls.validated_inputs(inputs))
        except ValueError as error:
            # The host blames the End node for whatever fails inside the loop.
            if step := host.running_step_name():
                node = cls.define_schema().display_name
                raise ValueError(f"{step} failed in {node}. {error}") from error
            raise


def seed_input(tooltip: str) -> io.Input:
    return io.Int.Input(
        "seed", default=0, min=0, max=MAX_SEED, control_after_generate=True, tooltip=tooltip
    )


def locator_input(use: str) -> io.Input:
    """Returns the optional locator input, with `use` at the end of its tooltip."""
    tooltip = f"From Load Locator. A second witness, for counts and positions above all. {use}"
    return LocatorSocket.Input("locator", optional=True, tooltip=tooltip)


def named_outputs(node: type[Node], **values: Any) -> io.NodeOutput:
    """Returns the values as a node's output, in the order of the display names in its schema."""
    return io.NodeOutput(*(values[output.display_name] for output in node.define_schema().outputs))


def as_image(sheet: Image.Image) -> Tensor:
    """Returns the sheet as an IMAGE, on the device where stock nodes leave theirs."""
    return to_tensor(sheet).to(model_management.intermediate_device())


def as_json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)
