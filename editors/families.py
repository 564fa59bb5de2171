"""The editing models that ComfyUI loads itself, and how its own templates run each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .editor import PUBLISHED, Settings

AUTO = "auto"
# The scheduler that FLUX.2 has a node for.
FLUX2_SCHEDULE = "flux2"
# The sizes that Kontext was trained on, as rows and columns, upright. Qwen's templates use them too.
_UPRIGHT = (
    *((1568, 672), (1504, 688), (1456, 720), (1392, 752), (1328, 800)),
    *((1248, 832), (1184, 880), (1104, 944), (1024, 1024)),
)
_KONTEXT_SIZES = (*_UPRIGHT, *((columns, rows) for rows, columns in _UPRIGHT))
_LIGHTNING = re.compile(r"lightning.*?(\d{1,2})[ _-]?step")


@dataclass(frozen=True)
class Family:
    # The host's class for the network. Empty for any.
    architecture: str
    settings: Settings
    # Where several share an architecture, what this one's file name matches.
    file_name: str = ""
    # A distilled model takes its guidance as an input.
    embedded_guidance: float | None = None
    # Its text encoder looks at the picture, so no encoding serves twice.
    encodes_picture: bool = False
    reference_method: str | None = None
    shift: float | None = None
    can_draw: bool = False


def _settings(steps: int, cfg: float, scheduler: str = "simple", **more: Any) -> Settings:
    return Settings(steps, cfg, 1.0, "euler", scheduler, resolution=1024, multiple=16, **more)


_QWEN = Family("QwenImage", _settings(20, 4.0, sizes=_KONTEXT_SIZES), encodes_picture=True)
# The first that fits is the one that `auto` takes.
FAMILIES = {
    "FLUX.2 dev": Family(
        "Flux2",
        _settings(20, 1.0, FLUX2_SCHEDULE),
        "flux.?2.?dev",
        embedded_guidance=4.0,
        can_draw=True,
    ),
    "FLUX.2 Klein base": Family("Flux2", _settings(20, 5.0, FLUX2_SCHEDULE), "base", can_draw=True),
    "FLUX.2 Klein": Family("Flux2", _settings(4, 1.0, FLUX2_SCHEDULE), can_draw=True),
    "Qwen-Image-Edit 2511": replace(
        _QWEN,
        settings=replace(_QWEN.settings, steps=40),
        file_name="edit.*2511",
        reference_method="index_timestep_zero",
        shift=3.1,
    ),
    "Qwen-Image-Edit 2509": replace(_QWEN, file_name="edit", shift=3.0),
    "FLUX.1 Kontext": Family(
        "Flux", _settings(20, 1.0, sizes=_KONTEXT_SIZES), "kontext", embedded_guidance=2.5
    ),
    "InstructPix2Pix": Family("IP2P", PUBLISHED["AURORA"]),
}
# Never guessed: many a model accepts a reference latent that it was not trained to follow.
OTHER = "another, by reference latent"
FAMILIES[OTHER] = Family("", _settings(20, 1.0), can_draw=True)


def _fits(family: Family, network: Any) -> bool:
    """By name, since an older host lacks some of the classes."""
    if family.architecture == "IP2P":
        return "IP2P" in (kind.__name__ for kind in type(network).__mro__)
    return family.architecture in ("", type(network).__name__)


def _guess(network: Any, files: Sequence[str]) -> Family:
    fitting = {name: own for name, own in FAMILIES.items() if name != OTHER and _fits(own, network)}
    for family in fitting.values():
        if any(re.search(family.file_name, file) for file in files or [""]):
            return family
    kind = type(network.model_config).__name__
    if fitting:
        raise ValueError(
            f"This {kind} model is not named as an editor, and the plain one can't edit. If it is "
            f"{' or '.join(fitting)}, choose that as the family."
        )
    raise ValueError(
        f"This model ({kind}) can't edit a picture. Load FLUX.2 Klein, Qwen-Image-Edit, FLUX.1 "
        f"Kontext or InstructPix2Pix. If it does edit, choose the family '{OTHER}'."
    )


def find_family(name: str, network: Any, files: Sequence[str], loras: Sequence[str] = ()) -> Family:
    """`files` are the model's own, whose names alone tell an editor from its plain twin."""
    files, loras = [file.lower() for file in files], [file.lower() for file in loras]
    family = _guess(network, files) if name == AUTO else FAMILIES[name]
    if not _fits(family, network):
        raise ValueError(
            f"The family is {name}, but the model is a {type(network.model_config).__name__}. "
            f"Choose {AUTO}, or load that family's model."
        )
    if lightning := next(filter(None, map(_LIGHTNING.search, [*files, *loras])), None):
        distilled = family.settings.overridden(steps=int(lightning[1]), text_guidance=1.0)
        return replace(family, settings=distilled)
    return family
