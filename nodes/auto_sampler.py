"""MoCE with only a prompt to type."""

import re
from typing import Any
from weakref import WeakKeyDictionary

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..common.memory import Memory
from ..common.mllm import MLLM, checked_prompt
from ..moce import staging
from ..moce.concepts import MAX_FIELD, ORDINALS, Concepts
from ..moce.guider import StagedGuider
from ..moce.search import WIDE_SPAN
from ..planners.seeing.inspector import Inspector
from ..planners.seeing.locator import Locator
from . import host, ksampler
from .base import MENU, MLLMSocket, Node, locator_input, named_outputs
from .concept_checks import InspectingScorer, concepts_for
from .graph import Graph
from .ksampler import KSampling

# A new seed must not bring the text encoder back to the card, as it doesn't for KSampler.
_encodings: WeakKeyDictionary[Any, Memory[Any]] = WeakKeyDictionary()
_MOST_ENCODINGS = 8


def _encoded(clip: Any, text: str) -> Any:
    kept = _encodings.setdefault(clip, Memory(_MOST_ENCODINGS))
    if kept.get(text) is None:
        kept.put(text, clip.encode_from_tokens_scheduled(clip.tokenize(text)))
    return kept.get(text)


def _guider(settings: KSampling, clip: Any, concepts: Concepts, negative: str) -> StagedGuider:
    early = [concepts.first_prompt, concepts.middle_prompt][: len(concepts.ordered) - 1]
    *stages, whole, avoided = (_encoded(clip, text) for text in (*early, concepts.prompt, negative))
    return StagedGuider(settings.model, stages, whole, avoided, settings.cfg)


def _typed(concepts: str) -> list[str]:
    names = [name.strip() for name in re.split(r"[,;|\n，；、]", concepts) if name.strip()]
    if len(names) > len(ORDINALS) or len(concepts) > MAX_FIELD:
        raise ValueError(
            f"concepts takes up to {len(ORDINALS)} short names, with commas between them."
        )
    return names


def _wants_plain() -> bool:
    return Graph(host.running_prompt()).is_read(host.running_node(), "plain")


class AutoSampler(Node):
    aliases = ("missing concept", "fix")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MoCEAutoSampler",
            "MoCE Auto Sampler",
            MENU,
            description="A KSampler that notices when part of the prompt vanishes, and then draws that part first.",
            inputs=[
                io.Model.Input("model", tooltip="As in KSampler."),
                io.Clip.Input("clip", tooltip="The model's text encoder, from Load CLIP."),
                io.Vae.Input("vae", tooltip="The model's VAE, to look at the probes with."),
                MLLMSocket.Input("mllm", tooltip="The judge, from one of the three MLLM nodes."),
                io.String.Input("prompt", multiline=True, tooltip="The whole prompt."),
                *ksampler.settings_inputs(),
                *ksampler.latent_inputs(),
                io.String.Input(
                    "negative", optional=True, default="", tooltip="What to avoid, in every stage."
                ),
                io.String.Input(
                    "concepts",
                    optional=True,
                    default="",
                    tooltip="To choose the order yourself: up to three things from the prompt, such as: a vase, soup.",
                ),
                *ksampler.span_inputs(WIDE_SPAN),
                locator_input("It helps to choose between probes."),
                ksampler.sigmas_input(),
            ],
            outputs=[
                *ksampler.outputs(),
                io.Latent.Output(
                    display_name="plain",
                    tooltip="What KSampler would have drawn. It is finished only if you wire it.",
                ),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> bool:
        return _wants_plain()

    @classmethod
    def run(
        cls,
        clip: Any,
        vae: Any,
        mllm: MLLM,
        prompt: str,
        negative: str,
        concepts: str,
        earliest: float,
        latest: float,
        locator: Locator | None,
        **as_ksampler: Any,
    ) -> io.NodeOutput:
        job, settings = host.current_job(), KSampling(**as_ksampler)
        span = ksampler.checked_span(earliest, latest)
        if settings.latent_image["samples"].is_nested:
            raise ValueError("A search can't score a latent with sound. Use KSampler.")
        checked_prompt(prompt)
        found = concepts_for(prompt, _typed(concepts), mllm, job)
        judge = staging.Judge(vae, InspectingScorer(Inspector(mllm, locator)), found, job)
        sampler = settings.sampler(
            _guider(settings, clip, found, negative), wants_plain=_wants_plain()
        )
        if len(found.ordered) < 2:
            outcome = staging.draw_plainly(
                sampler, judge, "there is no second concept to hold back"
            )
        elif sampler.steps < 2:
            outcome = staging.draw_plainly(sampler, judge, "there are too few steps to switch")
        else:
            outcome = staging.draw_searching(
                sampler, "fast", span, per_image=True, judge=judge, job=job
            )
        plain = ExecutionBlocker(None)
        if sampler.wants_plain:
            plain = settings.latent(sampler.draw([sampler.plain]))
        return named_outputs(cls, **settings.results(outcome), plain=plain)
