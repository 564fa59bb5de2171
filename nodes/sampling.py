"""The MoCE Two-Stage Sampler and MoCE Guider nodes."""

from dataclasses import dataclass
from typing import Any

from comfy_api.latest import io

from ..moce import sampling, staging
from ..moce.concepts import Concepts
from ..moce.guider import StagedGuider
from ..moce.scoring import Scorer
from ..moce.search import USUAL_SPAN
from ..moce.space import Switch
from . import host, ksampler
from .base import MENU, ConceptsSocket, Node, ScorerSocket, named_outputs
from .ksampler import MAX_SAMPLING_STEPS, KSamplerSettings


def _prompt_inputs() -> list[io.Input]:
    return [
        io.Conditioning.Input("positive", tooltip="The whole prompt."),
        io.Conditioning.Input("negative", tooltip="What to avoid, in every stage."),
    ]


def _first_input() -> io.Input:
    return io.Conditioning.Input(
        "first", tooltip="The concept to draw first. Apply any ControlNet to this too."
    )


def _switch_step_input(tooltip: str) -> io.Input:
    return io.Int.Input("switch_step", default=5, min=0, max=MAX_SAMPLING_STEPS, tooltip=tooltip)


def _third_stage_inputs() -> list[io.Input]:
    return [
        io.Conditioning.Input(
            "middle",
            optional=True,
            tooltip="For a third concept: the first two, drawn between first and positive.",
        ),
        io.Int.Input(
            "third_step",
            optional=True,
            default=10,
            min=0,
            max=MAX_SAMPLING_STEPS,
            tooltip="With middle and no search: the step at which positive takes over from it.",
        ),
    ]


@dataclass(frozen=True)
class _Stages:
    """The inputs that the sampler and the guider share."""

    first: Any
    middle: Any
    positive: Any
    negative: Any
    switch_step: int
    third_step: int

    def guider(self, model: Any, cfg: float, uses_middle: bool = True) -> StagedGuider:
        has_middle = uses_middle and self.middle is not None
        early = [self.first, self.middle] if has_middle else [self.first]
        return StagedGuider(model, early, self.positive, self.negative, cfg)

    @property
    def fixed_switch(self) -> Switch:
        """Returns the switch that the user typed, for use without a search."""
        if self.middle is None:
            return (self.switch_step,)
        if self.third_step < self.switch_step:
            raise ValueError(
                f"third_step ({self.third_step}) comes before switch_step ({self.switch_step}). Raise it."
            )
        return self.switch_step, self.third_step


def _unconnected(**inputs: Any) -> list[str]:
    """Returns the names of the inputs that are None."""
    return [name for name, value in inputs.items() if value is None]


def _second_guider(model: Any, second_model: Any, positive: Any, negative: Any) -> Any:
    """Returns the second model's guider, or None if none of its three inputs is connected."""
    missing = _unconnected(
        second_model=second_model, second_positive=positive, second_negative=negative
    )
    if len(missing) in (1, 2):
        raise ValueError(
            f"The three second_ inputs come as a set. Connect {' and '.join(missing)}."
        )
    return None if missing else sampling.second_guider(model, second_model, positive, negative)


def _checked_judge(
    vae: Any, scorer: Scorer | None, concepts: Concepts | None
) -> staging.ProbeJudge:
    """Returns a search's judge, or raises ValueError naming the inputs that it lacks."""
    if vae is None or scorer is None or concepts is None:
        missing = ", ".join(_unconnected(vae=vae, scorer=scorer, concepts=concepts))
        raise ValueError(
            f"A search must see and score its probes. Connect {missing}, or set search to off."
        )
    return staging.ProbeJudge(vae, scorer, concepts, host.current_job())


def _search(
    sampler: sampling.StagedSampler,
    search: str,
    span: tuple[float, float],
    per_image: bool,
    judge: staging.ProbeJudge,
) -> staging.Outcome:
    """Returns the outcome of the search, or of a plain draw if there is nothing to search."""
    if sampler.start_latent.is_nested:
        raise ValueError("A search can't score a latent with sound. Set search to off.")
    if judge.concepts.staged and sampler.steps > 1:
        return staging.draw_searching(sampler, search, span, per_image, judge)
    sampler.begin_search(keeps_last_stage=False)
    reason = "the prompt needs no stages"
    if judge.concepts.staged:
        reason = "there are too few steps to switch"
    return staging.draw_fixed(sampler, sampler.plain_switch, reason, judge.vae)


class TwoStageSampler(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MoCESampler",
            "MoCE Two-Stage Sampler",
            MENU,
            description="A KSampler that draws one concept first, and finds the step at which to switch.",
            inputs=[
                io.Model.Input(
                    "model", tooltip="Draws every stage, unless second_model is connected."
                ),
                *ksampler.settings_inputs(),
                *_prompt_inputs(),
                *ksampler.latent_inputs(),
                _first_input(),
                io.Combo.Input(
                    "search",
                    ["binary", "off", "fast"],
                    default="fast",
                    tooltip="binary: the paper's search. fast: cheap sketches, with plain sampling as a candidate. off: use switch_step.",
                ),
                _switch_step_input("With search off: how many steps use first."),
                io.Vae.Input(
                    "vae", optional=True, tooltip="Decodes the probes. A search needs it."
                ),
                ScorerSocket.Input(
                    "scorer", optional=True, tooltip="Scores the probes. A search needs it."
                ),
                ConceptsSocket.Input(
                    "concepts",
                    optional=True,
                    tooltip="What the scorer looks for. A search needs it.",
                ),
                ksampler.sigmas_input(),
                io.Model.Input(
                    "second_model",
                    optional=True,
                    tooltip="Draws the last stage, as the SDXL refiner does in the paper.",
                ),
                io.Conditioning.Input(
                    "second_positive",
                    optional=True,
                    tooltip="The whole prompt, encoded for second_model.",
                ),
                io.Conditioning.Input(
                    "second_negative",
                    optional=True,
                    tooltip="The negative, encoded for second_model.",
                ),
                *ksampler.span_inputs(USUAL_SPAN),
                io.Boolean.Input(
                    "per_image",
                    optional=True,
                    default=False,
                    tooltip="Search a switch for each image of a batch, in place of one for the batch's mean score.",
                ),
                io.Int.Input(
                    "sketch_steps",
                    optional=True,
                    default=0,
                    min=0,
                    max=100,
                    tooltip="For the fast search: steps from the switch to a sketch. 0 means one, or an eighth of a long schedule.",
                ),
                *_third_stage_inputs(),
            ],
            outputs=ksampler.outputs(),
        )

    @classmethod
    def run(
        cls,
        first: Any,
        middle: Any,
        positive: Any,
        negative: Any,
        switch_step: int,
        third_step: int,
        search: str,
        vae: Any,
        scorer: Scorer | None,
        concepts: Concepts | None,
        second_model: Any,
        second_positive: Any,
        second_negative: Any,
        earliest: float,
        latest: float,
        per_image: bool,
        sketch_steps: int,
        **ksampler_inputs: Any,
    ) -> io.NodeOutput:
        settings = KSamplerSettings(**ksampler_inputs)
        stages = _Stages(first, middle, positive, negative, switch_step, third_step)
        second = _second_guider(settings.model, second_model, second_positive, second_negative)
        if search == "off":
            sampler = settings.sampler(stages.guider(settings.model, settings.cfg), second=second)
            outcome = staging.draw_fixed(sampler, stages.fixed_switch, "search is off", vae)
        else:
            judge = _checked_judge(vae, scorer, concepts)
            span = ksampler.checked_span(earliest, latest)
            guider = stages.guider(settings.model, settings.cfg, len(judge.concepts.ordered) > 2)
            sampler = settings.sampler(guider, second=second, sketch_steps=sketch_steps)
            outcome = _search(sampler, search, span, per_image, judge)
        return named_outputs(cls, **settings.results(outcome))


class Guider(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MoCEGuider",
            "MoCE Guider",
            f"{MENU}/concepts",
            description="Draws one concept first and switches at a fixed step, for SamplerCustomAdvanced.",
            inputs=[
                io.Model.Input("model", tooltip="Draws every stage."),
                _first_input(),
                *_prompt_inputs(),
                ksampler.cfg_input(),
                _switch_step_input("How many of the sampler's steps use first."),
                *_third_stage_inputs(),
            ],
            outputs=[io.Guider.Output(display_name="guider", tooltip="For SamplerCustomAdvanced.")],
        )

    @classmethod
    def run(cls, model: Any, cfg: float, **inputs: Any) -> io.NodeOutput:
        stages = _Stages(**inputs)
        guider = stages.guider(model, cfg)
        guider.switches = [stages.fixed_switch]
        return io.NodeOutput(guider)
