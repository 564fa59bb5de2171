"""Tells an editor's family from the model itself, and from its file's name only where it must."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .families import AUTO, FAMILIES, OTHER, Family


def architecture_of(network: Any) -> str:
    """A quantised build may subclass the host's network. So does the host, for another model."""
    kinds, known = type(network).__mro__, {family.architecture for family in FAMILIES.values()}
    if "IP2P" in (kind.__name__ for kind in kinds):
        return "IP2P"
    hosts_own = (
        k.__name__ for k in kinds if k.__module__ == "comfy.model_base" or k.__name__ in known
    )
    configured = type(network.model_config).__name__
    return configured if configured in known else next(hosts_own, "")


def _has(network: Any, traits: Mapping[str, Any]) -> bool:
    found = getattr(network.model_config, "unet_config", {})
    return all(found.get(name, False) == value for name, value in traits.items())


def _by_name(fitting: Mapping[str, Family], file: str) -> str | None:
    return next((name for name, own in fitting.items() if re.search(own.file_name, file)), None)


def _guess(network: Any, files: Sequence[str], loras: Sequence[str]) -> str:
    kind, architecture = type(network.model_config).__name__, architecture_of(network)
    fitting = {
        name: own
        for name, own in FAMILIES.items()
        if name != OTHER and own.architecture == architecture and _has(network, own.traits)
    }
    if not fitting:
        raise ValueError(
            f"This model ({kind}) can't edit a picture. Load an editor that Make Editor's help "
            f"lists, or use Make Painter. If it does edit, choose the family '{OTHER}'."
        )
    if architecture == "MOSSImage":  # It edits only by a LoRA.
        files = [" ".join(loras)]
    # With several files, a switch chooses among them that we can't read.
    named = {_by_name(fitting, file) for file in files or [""]}
    given_away = [
        name for name, own in fitting.items() if own.giveaway and _has(network, own.giveaway)
    ]
    if given_away and named != {"FireRed-Image-Edit 1.1"}:
        return given_away[0]
    if len(named) == 1 and (name := named.pop()):
        return name
    raise ValueError(
        f"This {kind} model is not named as an editor of any one family, and its weights don't "
        f"tell. If it is one, choose the family: {', '.join(fitting)}."
    )


def family_name(name: str, network: Any, files: Sequence[str], loras: Sequence[str] = ()) -> str:
    if name == AUTO:
        return _guess(network, [file.lower() for file in files], [file.lower() for file in loras])
    if FAMILIES[name].architecture not in ("", architecture_of(network)):
        raise ValueError(
            f"The family is {name}, but the model is a {type(network.model_config).__name__}. "
            f"Choose {AUTO}, or load that family's model."
        )
    return name


def find_family(name: str, network: Any, files: Sequence[str], loras: Sequence[str] = ()) -> Family:
    """`files` are the model's own, and `loras` those that are on."""
    family = FAMILIES[family_name(name, network, files, loras)]
    for file in (*files, *loras):
        if found := re.search(family.speed_up.file_name, file.lower()):
            steps = family.speed_up.steps or int(found[1])
            return replace(
                family, settings=family.settings.overridden(steps=steps, text_guidance=1.0)
            )
    return family
