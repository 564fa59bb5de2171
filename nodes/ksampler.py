"""What MoCE's two samplers share: KSampler's inputs, and their outputs."""

from dataclasses import dataclass
from typing import Any

from comfy import samplers
from comfy_api.latest import io
from torch import Tensor

from ..moce import sampling
from ..moce.guider import StagedGuider
from ..moce.staging import Outcome
from . import host
from .base import as_image, as_json, seed_input

MAX_SAMPLING_STEPS = 10000


def cfg_input() -> io.Input:
    limits = {"min": 0.0, "max": 100.0, "step": 0.1, "round": 0.01}
    return io.Float.Input(
        "cfg", default=8.0, **limits, tooltip="The guidance scale, in every stage."
    )


def settings_inputs() -> list[io.Input]:
    return [
        seed_input("The noise, which every probe shares."),
        io.Int.Input("steps", default=20, min=1, max=MAX_SAMPLING_STEPS, tooltip="Steps in all."),
        cfg_input(),
        io.Combo.Input("sampler_name", samplers.KSampler.SAMPLERS, tooltip="As in KSampler."),
        io.Combo.Input("scheduler", samplers.KSampler.SCHEDULERS, tooltip="As in KSampler."),
    ]


def _share_input(
    name: str, default: float, step: float, tooltip: str, optional: bool = True
) -> io.Input:
    return io.Float.Input(
        name, optional=optional, default=default, min=0.0, max=1.0, step=step, tooltip=tooltip
    )


def latent_inputs() -> list[io.Input]:
    return [
        io.Latent.Input("latent_image", tooltip="The latent to denoise, with any mask."),
        _share_input(
            "denoise",
            1.0,
            0.01,
            "Below 1 keeps part of the latent, as in KSampler.",
            optional=False,
        ),
    ]


def sigmas_input() -> io.Input:
    return io.Sigmas.Input(
        "sigmas", optional=True, tooltip="Replaces steps, scheduler and denoise."
    )


def span_inputs(defaults: tuple[float, float]) -> list[io.Input]:
    """Returns the `earliest` and `latest` inputs, which bound the switch."""
    earliest, latest = defaults
    return [
        _share_input(
            "earliest", earliest, 0.005, "The earliest switch to try, as a share of the steps."
        ),
        _share_input(
            "latest",
            latest,
            0.005,
            "The latest switch to try. Raise it if the first concept is still lost there.",
        ),
    ]


def checked_span(earliest: float, latest: float) -> tuple[float, float]:
    """Returns the two as a pair, or raises ValueError if they are the wrong way round."""
    if earliest > latest:
        raise ValueError(f"earliest ({earliest}) is after latest ({latest}). Swap them.")
    return earliest, latest


def outputs() -> list[io.Output]:
    return [
        io.Latent.Output(display_name="latent", tooltip="The denoised latent, for VAE Decode."),
        io.Image.Output(
            display_name="probes", tooltip="A sheet of the verdict, and each probe with its scores."
        ),
        io.Int.Output(
            display_name="switch_step",
            tooltip="The chosen step (of the first image). 0 is plain sampling.",
        ),
        io.String.Output(
            display_name="report",
            tooltip="JSON: each image's verdict, each probe, and model calls beside a plain run's.",
        ),
        io.String.Output(
            display_name="verdict", tooltip="What it did, in a sentence for each image."
        ),
    ]


@dataclass(frozen=True)
class KSamplerSettings:
    """The values of KSampler's inputs, and the `sigmas` that may replace its schedule."""

    model: Any
    seed: int
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str
    latent_image: dict[str, Any]
    denoise: float
    sigmas: Tensor | None

    def sampler(self, guider: StagedGuider, **options: Any) -> sampling.StagedSampler:
        """Returns a staged sampler with these settings. `options` are its further fields."""
        sigmas = self.sigmas
        if sigmas is None:
            sigmas = sampling.schedule(
                self.model, self.steps, self.sampler_name, self.scheduler, self.denoise
            )
        return sampling.StagedSampler(
            guider, self.latent_image, self.seed, self.sampler_name, sigmas, **options
        )

    def latent(self, samples: Tensor) -> dict[str, Any]:
        return sampling.as_latent(self.latent_image, samples)

    def results(self, outcome: Outcome) -> dict[str, Any]:
        """Returns the values of `outputs` by name, and shows the verdict on the node."""
        host.current_job().say(outcome.sentence)
        return {
            "latent": self.latent(outcome.samples),
            "probes": as_image(outcome.sheet),
            "switch_step": next(iter(outcome.switches[0]), 0),
            "report": as_json(outcome.report),
            "verdict": outcome.sentence,
        }
