"""The MoCE Auto Sampler node, which needs only a prompt to be typed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, proxy

from comfy_api.latest import io

from ..common.blame import ModelError, blaming
from ..common.job import Job
from ..common.mllm import MLLM, checked_prompt
from ..editors.conditioning import Conditioning
from ..editors.conditioning_cache import ConditioningCache, encode
from ..moce import staging
from ..moce.concepts import MAX_FIELD_CHARS, ORDINALS
from ..moce.guider import StagedGuider
from ..moce.rescuing import DEFAULT_BUDGET, DEFAULT_MAX_TRIES, Rescue
from ..moce.sampling import StagedSampler
from ..moce.search import WIDE_SPAN
from ..planners.seeing.inspector import Inspector
from ..planners.seeing.locator import Locator
from . import host, ksampler
from .base import MENU, MLLMSocket, Node, locator_input, named_outputs
from .concept_checks import InspectingScorer, concepts_for, names_not_in_prompt, stand_in_for
from .failures import count_failure, failures_so_far
from .ksampler import KSamplerSettings

# One for each CLIP, so that a new seed doesn't reload the text encoder, just as with KSampler.
_conditioning_caches: WeakKeyDictionary[Any, ConditioningCache[Conditioning]] = WeakKeyDictionary()


@dataclass(frozen=True)
class AutoSampling:
    """All of the node's work, in a form that runs without a server."""

    settings: KSamplerSettings
    clip: Any
    vae: Any
    inspector: Inspector
    prompt: str
    negative: str = ""
    # Conditionings that the user connected, with any ControlNet or the like applied to them.
    positive: Conditioning | None = None
    negative_conditioning: Conditioning | None = None

    @property
    def conditioning_cache(self) -> ConditioningCache[Conditioning]:
        clip = proxy(self.clip)
        return _conditioning_caches.setdefault(
            self.clip, ConditioningCache(clip, partial(encode, clip))
        )

    def _stage_conditioning(self, text: str) -> Conditioning:
        """Returns `text` encoded, with all the extras that the user's conditioning carries."""
        encoded = self.conditioning_cache.get_or_encode(text)
        user_extras = [extras for _, extras in self.positive or ()] or [{}]
        return [
            [embedding, extras | text_extras]
            for extras in user_extras
            for embedding, text_extras in encoded
        ]

    def sampler(self, early: Sequence[str]) -> StagedSampler:
        """Returns a sampler that draws the `early` prompts in turn, and then the whole prompt."""
        encoded, settings = self.conditioning_cache.get_or_encode, self.settings
        positive = self.positive or encoded(self.prompt)
        negative = self.negative_conditioning or encoded(self.negative)
        stages = list(map(self._stage_conditioning, early))
        guider = StagedGuider(settings.model, stages, positive, negative, settings.cfg)
        return settings.sampler(guider)

    def draw(
        self,
        typed: Sequence[str],
        span: tuple[float, float],
        tries: int,
        job: Job,
        budget: int = DEFAULT_BUDGET,
    ) -> tuple[staging.Outcome, Any]:
        """Returns the outcome, and the plain samples."""
        # The judge comes second, so that it reads the prompt and sees the picture in one visit.
        mllm, sampler = self.inspector.mllm, self.sampler([])
        plain = sampler.draw([sampler.plain_switch])
        try:
            with blaming("judge"):
                concepts = concepts_for(self.prompt, typed, mllm, job)
        except ModelError as error:
            return staging.unjudged(sampler, plain, error), plain
        reason = "" if concepts.ordered else "the prompt names no thing to look for"
        if self.settings.latent_image["samples"].is_nested:
            reason = "a latent with sound can't be staged"
        if reason:
            return staging.unsearched(sampler, plain, (), reason, self.vae), plain
        scorer = InspectingScorer(self.inspector, by_presence=True)
        rescue = Rescue(
            sampler,
            plain,
            self.sampler,
            staging.ProbeJudge(self.vae, scorer, concepts, job),
            span,
            is_typed=bool(typed) and not names_not_in_prompt(self.prompt, typed),
            stand_in_for=partial(stand_in_for, mllm=mllm, job=job),
            max_tries=tries,
            budget=budget,
            count_things=partial(scorer.count_things, concepts=concepts, job=job),
        )
        return rescue.outcome(), plain


def _parse_concept_names(concepts: str) -> list[str]:
    """Returns the names in the `concepts` input, or raises ValueError if it holds too much."""
    names = [name.strip() for name in re.split(r"[,;|\n，；、]", concepts) if name.strip()]
    if len(names) > len(ORDINALS) or len(concepts) > MAX_FIELD_CHARS:
        raise ValueError(
            f"concepts takes up to {len(ORDINALS)} short names, with commas between them."
        )
    return names


class AutoSampler(Node):
    aliases = ("missing concept", "fix")

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MoCEAutoSampler",
            "MoCE Auto Sampler",
            MENU,
            description="A KSampler that checks its picture, tries other seeds, and draws first what vanishes on them all.",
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
                io.Conditioning.Input(
                    "positive",
                    optional=True,
                    tooltip="The prompt as you encoded it. Its ControlNet, or whatever else it carries, applies to every stage.",
                ),
                io.Conditioning.Input(
                    "negative_conditioning",
                    optional=True,
                    tooltip="In place of negative, as from Apply ControlNet.",
                ),
                io.Int.Input(
                    "tries",
                    optional=True,
                    default=DEFAULT_MAX_TRIES,
                    min=1,
                    max=8,
                    tooltip="How many orders or stand-ins it may try for a picture. Each costs about two plain pictures.",
                ),
                io.Int.Input(
                    "budget",
                    optional=True,
                    default=DEFAULT_BUDGET,
                    min=1,
                    max=64,
                    tooltip="About the most plain runs to spend on a picture, the first included. A right one costs one.",
                ),
            ],
            outputs=[
                *ksampler.outputs(),
                io.Latent.Output(display_name="plain", tooltip="What KSampler would have drawn."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> int:
        return failures_so_far()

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
        positive: Conditioning | None,
        negative_conditioning: Conditioning | None,
        tries: int,
        budget: int,
        **ksampler_inputs: Any,
    ) -> io.NodeOutput:
        settings = KSamplerSettings(**ksampler_inputs)
        span = ksampler.checked_span(earliest, latest)
        texts = checked_prompt(prompt), negative, positive, negative_conditioning
        sampling = AutoSampling(settings, clip, vae, Inspector(mllm, locator), *texts)
        outcome, plain = sampling.draw(
            _parse_concept_names(concepts), span, tries, host.current_job(), budget
        )
        if outcome.is_cut_short:
            count_failure()
        return named_outputs(cls, **settings.results(outcome), plain=settings.latent(plain))
