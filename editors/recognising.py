"""Identifies an editor's family from the model itself, and from its file name only if it must."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .families import AUTO, FAMILIES, OTHER_FAMILY, Family


def architecture_of(network: Any) -> str:
    """Returns the name of the network's architecture, as `Family.architecture` has it.

    A quantised build may subclass the host's network, but the host also subclasses it for other
    models, so only the nearest of the host's classes counts.
    """
    bases = type(network).__mro__
    architectures = {family.architecture for family in FAMILIES.values()}
    if "IP2P" in (base.__name__ for base in bases):
        return "IP2P"
    host_classes = (
        base.__name__
        for base in bases
        if base.__module__ == "comfy.model_base" or base.__name__ in architectures
    )
    config_name = type(network.model_config).__name__
    return config_name if config_name in architectures else next(host_classes, "")


def _has_traits(network: Any, traits: Mapping[str, Any]) -> bool:
    """Returns whether the network's `unet_config` has all of these values."""
    config = getattr(network.model_config, "unet_config", {})
    return all(config.get(name, False) == value for name, value in traits.items())


def _match_file_name(candidates: Mapping[str, Family], file: str) -> str | None:
    """Returns the name of the first family whose pattern matches the file name, if any."""
    return next(
        (name for name, family in candidates.items() if re.search(family.file_name, file)), None
    )


def _detect_family(network: Any, files: Sequence[str], loras: Sequence[str]) -> str:
    """Returns the name of the one family that fits the model, or raises a ValueError."""
    config_name, architecture = type(network.model_config).__name__, architecture_of(network)
    candidates = {
        name: family
        for name, family in FAMILIES.items()
        if name != OTHER_FAMILY
        and family.architecture == architecture
        and _has_traits(network, family.traits)
    }
    if not candidates:
        raise ValueError(
            f"This model ({config_name}) can't edit a picture. Load an editor that Make Editor's help "
            f"lists, or use Make Painter. If it does edit, choose the family '{OTHER_FAMILY}'."
        )
    if architecture == "MOSSImage":  # It edits only by a LoRA.
        files = [" ".join(loras)]
    # There are several files when a switch that we can't read chooses among them.
    names_by_file = {_match_file_name(candidates, file) for file in files or [""]}
    names_by_weights = [
        name
        for name, family in candidates.items()
        if family.giveaway and _has_traits(network, family.giveaway)
    ]
    if names_by_weights and names_by_file != {"FireRed-Image-Edit 1.1"}:
        return names_by_weights[0]
    if len(names_by_file) == 1 and (name := names_by_file.pop()):
        return name
    raise ValueError(
        f"This {config_name} model is not named as an editor of any one family, and its weights don't "
        f"tell. If it is one, choose the family: {', '.join(candidates)}."
    )


def family_name(name: str, network: Any, files: Sequence[str], loras: Sequence[str] = ()) -> str:
    """Returns `name` if that family fits the network, or the detected family's name for `auto`."""
    if name == AUTO:
        return _detect_family(
            network, [file.lower() for file in files], [file.lower() for file in loras]
        )
    if FAMILIES[name].architecture not in ("", architecture_of(network)):
        raise ValueError(
            f"The family is {name}, but the model is a {type(network.model_config).__name__}. "
            f"Choose {AUTO}, or load that family's model."
        )
    return name


def find_family(name: str, network: Any, files: Sequence[str], loras: Sequence[str] = ()) -> Family:
    """Returns the model's family, with few steps and no guidance if a speed-up LoRA is on.

    `files` are those that the model may have been loaded from, and `loras` those applied to it.
    """
    family = FAMILIES[family_name(name, network, files, loras)]
    for file in (*files, *loras):
        if match := re.search(family.speed_up.file_name, file.lower()):
            steps = family.speed_up.steps or int(match[1])
            settings = family.settings.overridden(steps=steps, text_guidance=1.0)
            return replace(family, settings=settings)
    return family
