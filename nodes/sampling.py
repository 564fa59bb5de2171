"""MoCE's sampler, and its guider."""

from typing import Any

from comfy import samplers
from comfy_api.latest import io

from ..common.pictures import to_tensor
from ..common.seeds import MAX_SEED
from ..moce import report, sampling, staging
from ..moce.guider import StagedGuider
from ..moce.search import USUAL_SPAN, Switch
from . import host
from .base import MENU, ConceptsSocket, Node, ScorerSocket, as_json

MAX_STEPS = 10000
_SECOND = ("second_model", "second_positive", "second_negative")


def _cfg() -> io.Input:
    return io.Float.Input(
        "cfg",
        default=8.0,
        min=0.0,
        max=100.0,
        step=0.1,
        round=0.01,
        tooltip="The guidance scale, in every stage.",
    )


def _prompts() -> list[io.Input]:
    return [
        io.Conditioning.Input("positive", tooltip="The whole prompt."),
        io.Conditioning.Input("negative", tooltip="What to avoid, in every stage."),
    ]


def _first() -> io.Input:
    return io.Conditioning.Input(
        "first", tooltip="The concept to draw first. Apply any ControlNet to this too."
    )


def _switch_step(tooltip: str) -> io.Input:
    return io.Int.Input("switch_step", default=5, min=0, max=MAX_STEPS, tooltip=tooltip)


def _third_stage() -> list[io.Input]:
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
            max=MAX_STEPS,
            tooltip="With middle and no search: the step at which positive takes over from it.",
        ),
    ]


def _guider(given: dict[str, Any], has_middle: bool) -> StagedGuider:
    early = [given["first"], given["middle"]][: 1 + has_middle]
    return StagedGuider(given["model"], early, given["positive"], given["negative"], given["cfg"])


def _fixed_switch(given: dict[str, Any]) -> Switch:
    first, third = given["switch_step"], given["third_step"]
    if given["middle"] is not None and third < first:
        raise ValueError(f"third_step ({third}) comes before switch_step ({first}). Raise it.")
    return (first,) if given["middle"] is None else (first, third)


def _easel(given: dict[str, Any], has_middle: bool) -> sampling.Easel:
    model, sigmas, second = given["model"], given["sigmas"], [given[name] for name in _SECOND]
    if missing := [name for name in _SECOND if given[name] is None and any(second)]:
        raise ValueError(
            f"The three second_ inputs come as a set. Connect {' and '.join(missing)}."
        )
    if sigmas is None:
        choice = (given[name] for name in ("steps", "sampler_name", "scheduler", "denoise"))
        sigmas = sampling.schedule(model, *choice)
    return sampling.Easel(
        _guider(given, has_middle),
        given["latent_image"],
        given["seed"],
        given["sampler_name"],
        sigmas,
        given["sketch_steps"],
        sampling.second_guider(model, *second) if any(second) else None,
    )


def _search(given: dict[str, Any]) -> staging.Outcome:
    if missing := [name for name in ("vae", "scorer", "concepts") if given[name] is None]:
        raise ValueError(
            f"A search must see and score its probes. Connect {', '.join(missing)}, or set search "
            "to off."
        )
    span, concepts = (given["earliest"], given["latest"]), given["concepts"]
    if span[0] > span[1]:
        raise ValueError(f"earliest ({span[0]}) is after latest ({span[1]}). Swap them.")
    if given["latent_image"]["samples"].is_nested:
        raise ValueError("A search can't score a latent with sound. Set search to off.")
    has_middle = given["middle"] is not None and len(concepts.ordered) > 2
    easel = _easel(given, has_middle)
    easel.guider.zero_is_plain = easel.second is not None
    if not concepts.staged or easel.steps < 2:
        reason = (
            "there are too few steps to switch" if concepts.staged else "the prompt needs no stages"
        )
        return staging.draw_fixed(easel, (0,) * (1 + has_middle), reason, given["vae"])
    judge = staging.Judge(given["vae"], given["scorer"], concepts)
    job = host.current_job()
    return staging.draw_searching(easel, given["search"], span, given["per_image"], judge, job)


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
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=MAX_SEED,
                    control_after_generate=True,
                    tooltip="The noise, which every probe shares.",
                ),
                io.Int.Input("steps", default=20, min=1, max=MAX_STEPS, tooltip="Steps in all."),
                _cfg(),
                io.Combo.Input(
                    "sampler_name", samplers.KSampler.SAMPLERS, tooltip="As in KSampler."
                ),
                io.Combo.Input(
                    "scheduler", samplers.KSampler.SCHEDULERS, tooltip="As in KSampler."
                ),
                *_prompts(),
                io.Latent.Input("latent_image", tooltip="The latent to denoise, with any mask."),
                io.Float.Input(
                    "denoise",
                    default=1.0,
                    min=0.0,
                    max=1.0,
                    step=0.01,
                    tooltip="Below 1 keeps part of the latent, as in KSampler.",
                ),
                _first(),
                io.Combo.Input(
                    "search",
                    ["binary", "off", "fast"],
                    default="fast",
                    tooltip="binary: the paper's search. fast: cheap sketches, with plain sampling as a candidate. off: use switch_step.",
                ),
                _switch_step("With search off: how many steps use first."),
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
                io.Sigmas.Input(
                    "sigmas", optional=True, tooltip="Replaces steps, scheduler and denoise."
                ),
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
                io.Float.Input(
                    "earliest",
                    optional=True,
                    default=USUAL_SPAN[0],
                    min=0.0,
                    max=1.0,
                    step=0.005,
                    tooltip="The earliest switch to try, as a share of the steps.",
                ),
                io.Float.Input(
                    "latest",
                    optional=True,
                    default=USUAL_SPAN[1],
                    min=0.0,
                    max=1.0,
                    step=0.005,
                    tooltip="The latest switch to try. Raise it if the first concept is still lost there.",
                ),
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
                    tooltip="For the fast search: steps from the switch to a sketch. 0 means an eighth of all steps.",
                ),
                *_third_stage(),
            ],
            outputs=[
                io.Latent.Output(display_name="latent", tooltip="The denoised latent."),
                io.Image.Output(
                    display_name="probes",
                    tooltip="A sheet of each probe with its scores, and a plot of the scores.",
                ),
                io.Int.Output(
                    display_name="switch_step",
                    tooltip="The chosen step (of the first image). 0 is plain sampling.",
                ),
                io.String.Output(
                    display_name="report",
                    tooltip="JSON: each probe, why the search stopped, and model calls beside a plain run's.",
                ),
            ],
        )

    @classmethod
    def run(cls, **given: Any) -> io.NodeOutput:
        if given["search"] == "off":
            easel = _easel(given, given["middle"] is not None)
            outcome = staging.draw_fixed(easel, _fixed_switch(given), "search is off", given["vae"])
        else:
            outcome = _search(given)
        host.current_job().say("Chosen: " + ", ".join(map(report.label, outcome.switches)))
        latent = sampling.as_latent(given["latent_image"], outcome.samples)
        step = outcome.switches[0][0]
        return io.NodeOutput(latent, to_tensor(outcome.sheet), step, as_json(outcome.report))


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
                _first(),
                *_prompts(),
                _cfg(),
                _switch_step("How many of the sampler's steps use first."),
                *_third_stage(),
            ],
            outputs=[io.Guider.Output(display_name="guider", tooltip="For SamplerCustomAdvanced.")],
        )

    @classmethod
    def run(cls, **given: Any) -> io.NodeOutput:
        guider = _guider(given, given["middle"] is not None)
        guider.switches = [_fixed_switch(given)]
        return io.NodeOutput(guider)
