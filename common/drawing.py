"""Finds what drew a picture in a running graph: the model, its settings and its prompt.

Each value is as the graph has it, typed or a link, so that what another node computes can be shared.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .saved_graph import GraphReader, UnknowableError, is_link

_SETTINGS = "model", "steps", "cfg", "sampler_name", "scheduler"
_KSAMPLERS = "KSampler", "KSamplerAdvanced", "MoCESampler", "MoCEAutoSampler"
_CUSTOM_SAMPLERS = "SamplerCustom", "SamplerCustomAdvanced"
_GUIDERS = "BasicGuider", "CFGGuider", "MoCEGuider"


@dataclass(frozen=True)
class Drawing:
    sampler_node: str
    # The inputs of a painter: `model`, `clip`, `vae`, `cfg`, `negative`, and those that are known
    # of `steps`, `sampler_name`, `scheduler`, `sampler`, `sigmas` and `guidance`.
    inputs: dict[str, Any]
    # The nodes that encoded the positive prompt, each with the text that it was given.
    prompts: dict[str, Any]
    # Why those are not the picture's prompt, if they aren't.
    prompt_doubt: str = ""


def drawn_by(reader: GraphReader, image: Any) -> Drawing:
    """Returns what first drew the picture on that link. It raises sooner than guess."""
    samplers = dict(_first_samplers(reader, str(image[0]), None, set()))
    if len(samplers) != 1:
        count = "several samplers" if samplers else "no sampler"
        raise UnknowableError(f"the picture comes from {count}")
    ((node, vae),) = samplers.items()
    inputs = _sampler_inputs(reader, node)
    positive, negative = inputs.pop("positive", None), inputs.pop("negative", None)
    if reader.class_type(node) == "MoCEAutoSampler":
        own = reader.inputs(node)
        parts = {"clip": own["clip"], "vae": own["vae"], "negative": own.get("negative", "")}
        return Drawing(node, inputs | parts, {node: own["prompt"]})
    path = list(_conditioning_path(reader, positive))
    encoders = [step for step in path if reader.is_encoder(step)]
    if not vae or len({repr(reader.inputs(encoder).get("clip")) for encoder in encoders}) != 1:
        raise UnknowableError(
            f"the {'text encoder' if vae else 'VAE'} of {reader.name(node)} can't be told"
        )
    guidances = (
        reader.inputs(step)["guidance"] for step in path if "guidance" in reader.inputs(step)
    )
    inputs |= {
        "clip": reader.inputs(encoders[0])["clip"],
        "vae": vae,
        "guidance": next(guidances, 0.0),
        "negative": _negative_text(reader, negative, encoders) if negative else "",
    }
    prompts = {encoder: reader.encoded_input(encoder) for encoder in encoders}
    return Drawing(node, inputs, prompts, _prompt_doubt(reader, node, path, prompts))


def _negative_text(reader: GraphReader, negative: Any, positive_encoders: list[str]) -> Any:
    encoders = list(filter(reader.is_encoder, _conditioning_path(reader, negative)))
    if len(encoders) != 1:
        return ""
    if encoders == positive_encoders:  # One node encodes both texts.
        return reader.inputs(encoders[0]).get("negative_prompt", "")
    return reader.encoded_input(encoders[0])


def _guider_inputs(reader: GraphReader, guider: str) -> dict[str, Any]:
    kind, inputs = reader.class_type(guider), reader.inputs(guider)
    if kind == "DualCFGGuider" and inputs["cond2"] == inputs["negative"]:  # Plain guidance.
        return inputs | {"positive": inputs["cond1"], "cfg": inputs["cfg_conds"]}
    if kind not in _GUIDERS:
        raise UnknowableError(
            f"the picture was drawn with {reader.name(guider)}, a guider that we don't know"
        )
    return inputs


def _first_samplers(
    reader: GraphReader, node: str, vae: Any, seen: set[str]
) -> Iterator[tuple[str, Any]]:
    """Yields the earliest samplers behind a picture, each with the VAE that decoded its work."""
    if node in seen:
        return
    seen.add(node)
    kind, inputs = reader.class_type(node), reader.inputs(node)
    vae = inputs.get("vae") if "VAEDecode" in kind else vae
    if not kind.startswith("GraPE") and reader.draws(node) and node in reader.first_samplers(node):
        yield node, vae
        return
    for source in reader.picture_sources(node):
        yield from _first_samplers(reader, source, vae, seen)


def _sampler_inputs(reader: GraphReader, node: str) -> dict[str, Any]:
    """Returns a sampler's model, settings and conditionings, whichever nodes they are spread over."""
    kind, inputs = reader.class_type(node), reader.inputs(node)
    if kind in _KSAMPLERS:
        return {name: inputs.get(name) for name in (*_SETTINGS, "positive", "negative")}
    if kind not in _CUSTOM_SAMPLERS:
        raise UnknowableError(
            f"the picture was drawn by {reader.name(node)}, a sampler that we don't know"
        )
    if "guider" in inputs:
        inputs |= _guider_inputs(reader, reader.source(inputs["guider"]))
    positive = inputs.get("positive") or inputs["conditioning"]
    found = {
        "model": inputs["model"],
        "cfg": inputs.get("cfg", 1.0),
        "negative": inputs.get("negative"),
    }
    name = reader.inputs(select := reader.source(inputs["sampler"])).get("sampler_name")
    is_named = reader.class_type(select) == "KSamplerSelect"
    found |= {"sampler_name": name} if is_named else {"sampler": inputs["sampler"]}
    return found | _schedule_inputs(reader, inputs["sigmas"]) | {"positive": positive}


def _schedule_inputs(reader: GraphReader, sigmas: Any) -> dict[str, Any]:
    kind, inputs = reader.class_type(node := reader.source(sigmas)), reader.inputs(node)
    if kind.startswith("SplitSigmas"):  # A base and a refiner share one schedule.
        return _schedule_inputs(reader, inputs["sigmas"])
    if kind == "BasicScheduler":
        return {"steps": inputs["steps"], "scheduler": inputs["scheduler"]}
    if kind == "Flux2Scheduler":
        return {"sigmas": sigmas, "steps": inputs["steps"], "scheduler": "flux2"}
    return {"sigmas": sigmas}


def _conditioning_path(reader: GraphReader, link: Any) -> Iterator[str]:
    """Yields the nodes that a conditioning has come through, from the last back to its encoders."""
    waiting, seen = [link], set()
    while waiting:
        node, output = reader.selected(waiting.pop(0))
        if (node, output) not in seen and reader.class_type(node) != "ConditioningZeroOut":
            seen.add((node, output))
            yield node
            if not reader.is_encoder(node):
                waiting += reader.conditioning_sources(node, output)


def _prompt_doubt(
    reader: GraphReader, sampler: str, path: list[str], prompts: dict[str, Any]
) -> str:
    editing = [*reader.mask_sources(sampler), *filter(reader.takes_a_picture, path)]
    if editing:
        return f"it was edited through {reader.name(editing[0])}, so its text may be an instruction"
    texts = {repr(text) for text in prompts.values() if is_link(text) or str(text).strip()}
    if len(texts) > 1:
        return f"it has several prompts, in {' and '.join(map(reader.name, prompts))}"
    return ""
