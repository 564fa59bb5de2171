"""The nodes that provide a multimodal language model: local, through an API, or from a CLIP."""

import logging
from contextlib import suppress
from typing import Any

from comfy_api.latest import io

from ..common.job import Job
from ..common.mllm import PlannerError, Sampling
from ..common.seeds import MAX_SEED
from ..planners.mllms.api import ApiMLLM, check_model_name
from ..planners.mllms.from_clip import ClipMLLM
from ..planners.mllms.local import HUB_MODELS, LocalMLLM, Network, loaded_network
from ..planners.mllms.profiles import BUILT_IN, find_profile, profile_names
from . import host
from .base import GRAPH_AND_ID, MENU, MLLMSocket, Node
from .graph import Graph
from .signature import signature

_CATEGORY = f"{MENU}/planning"
# The latest sampling settings of each MLLM (Local) node, by its id.
_last_settings: dict[str, dict[str, Any]] = {}
# Keeps a node's weights alive from a change of its settings until it has run again.
_held_networks: dict[str, Network | None] = {}


def _sampling_inputs(max_tokens: int = 1024) -> list[io.Input]:
    return [
        io.Float.Input(
            "temperature",
            optional=True,
            default=0.0,
            min=0.0,
            max=2.0,
            step=0.05,
            tooltip="0 gives the likeliest reply, or the makers' setting for a model that loops at 0.",
        ),
        io.Int.Input(
            "max_tokens",
            optional=True,
            default=max_tokens,
            min=16,
            max=32768,
            tooltip="The longest reply, thinking included. One that is cut off is an error.",
        ),
        io.Int.Input(
            "seed",
            optional=True,
            default=0,
            min=0,
            max=MAX_SEED,
            control_after_generate=False,
            tooltip="Change it to ask again. It stays fixed, so that an unchanged graph asks nothing.",
        ),
    ]


def _outputs() -> list[io.Output]:
    return [
        MLLMSocket.Output(display_name="mllm", tooltip="For any node that plans, checks or scores.")
    ]


def _local_models() -> dict[str, str]:
    """Returns the folder or Hugging Face id of each local model on offer, by name."""
    return host.model_choices("LLM", list(HUB_MODELS))


class Local(Node):
    aliases = ("judge", "vlm")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPELocalMLLM",
            "MLLM (Local)",
            _CATEGORY,
            description="Runs a transformers vision-language model under ComfyUI's memory manager.",
            inputs=[
                io.Combo.Input(
                    "model",
                    list(_local_models()),
                    tooltip="A folder under models/LLM, or a Hugging Face model, which downloads on first use.",
                ),
                *_sampling_inputs(),
            ],
            outputs=_outputs(),
        )

    @classmethod
    def fingerprint_inputs(cls, model: str | None = None, **sampling: Any) -> str:
        """Returns a constant, and holds on to the weights if the sampling settings have changed.

        The host calls this just before it drops a changed node's output, and with it the weights.
        """
        node, source = host.running_node(), _local_models().get(model or "")
        if source and _last_settings.get(node, sampling) != sampling:
            _held_networks[node] = loaded_network(source)
        _last_settings[node] = sampling
        return ""

    @classmethod
    def run(cls, model: str, **sampling: Any) -> io.NodeOutput:
        mllm = LocalMLLM(_local_models()[model], Sampling(**sampling))
        _held_networks.pop(host.running_node(), None)
        return io.NodeOutput(mllm)


def _served_model(profile: str, model: str) -> str:
    """Returns the model that a local server has loaded if none is named, or else ""."""
    host.refuse_served_profiles()
    return ApiMLLM(host.profiles_file(), profile, model).served_model(Job())


def _profile_names() -> list[str]:
    """Returns the names of all profiles, or of the built-in ones if the file can't be read."""
    try:
        return profile_names(host.profiles_file())
    except (ValueError, OSError):  # Reported when the node is queued. The pack must still load.
        return list(BUILT_IN)


class Api(Node):
    aliases = ("judge", "vlm")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEApiMLLM",
            "MLLM (API)",
            _CATEGORY,
            description="Uses a hosted service or a local server. No key enters the workflow.",
            inputs=[
                io.Combo.Input(
                    "profile",
                    _profile_names(),
                    tooltip="The service, with its key and limits. Add your own in user/__grape_moce/profiles.yaml.",
                ),
                io.String.Input(
                    "model",
                    default="",
                    tooltip="The model's name at that service. Empty means the profile's default.",
                ),
                *_sampling_inputs(4096),
                io.Boolean.Input(
                    "free_vram",
                    optional=True,
                    default=False,
                    tooltip="Ollama only: unload the model after each reply, to make room for the editor.",
                ),
            ],
            outputs=_outputs(),
        )

    @classmethod
    def validate_inputs(  # type: ignore[override]
        cls, profile: str | None, model: str | None = None, seed: int | None = None
    ) -> bool | str:
        try:
            check_model_name(str(model))
            return profile is None or bool(find_profile(str(profile), host.profiles_file()))
        except (ValueError, OSError) as error:
            return str(error)

    @classmethod
    def fingerprint_inputs(
        cls, profile: str | None = None, model: str | None = None, **others: Any
    ) -> list[str]:
        """Returns the profile's revision and served model, so that a change reruns the node.

        A profile that comes by a wire is not known yet, so every profile's revision counts.
        """
        revisions = []
        for name in [profile] if profile else _profile_names():
            with suppress(ValueError, OSError, PlannerError):  # Reported when the node runs.
                revisions.append(find_profile(name, host.profiles_file()).revision)
                revisions += [_served_model(name, model or "")] if profile else []
        return revisions

    @classmethod
    def run(cls, profile: str, model: str, free_vram: bool, **sampling: Any) -> io.NodeOutput:
        file = host.profiles_file()
        check_model_name(model)
        host.refuse_served_profiles()
        revision = find_profile(profile, file).revision + _served_model(profile, model)
        mllm = ApiMLLM(file, profile, model, Sampling(**sampling), free_vram, revision)
        return io.NodeOutput(mllm)


class FromClip(Node):
    aliases = ("judge", "vlm")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "GraPEClipMLLM",
            "MLLM (from CLIP)",
            _CATEGORY,
            description="Judges and plans with a vision-language model from Load CLIP, which may be quantised.",
            inputs=[
                io.Clip.Input(
                    "clip",
                    tooltip="From Load CLIP: Qwen3-VL, or another that Generate Text can show an image to.",
                ),
                *_sampling_inputs(),
            ],
            hidden=GRAPH_AND_ID,
            outputs=_outputs(),
        )

    @classmethod
    def run(cls, clip: Any, **sampling: Any) -> io.NodeOutput:
        graph = Graph(host.running_prompt())
        source = signature(graph, [graph.links(host.running_node())["clip"]])
        mllm = ClipMLLM(clip, Sampling(**sampling), f"{source} {host.list_index()}")
        if mllm.probability_warning:
            logging.warning(mllm.probability_warning)
            host.current_job().say(mllm.probability_warning)
        return io.NodeOutput(mllm)
