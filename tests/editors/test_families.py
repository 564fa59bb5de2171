"""Each family against the facts of its official template, with no network."""

from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import pytest
import torch

import official
from grape_moce.common.job import Job
from grape_moce.editors import reference, sampling
from grape_moce.editors.families import AUTO, FAMILIES, OTHER_FAMILY
from grape_moce.editors.recognising import family_name, find_family
from grape_moce.scripts.harness.graph import Graph
from official import OFFICIAL

# What Make Editor does with no node.
OURS = {"CLIPTextEncode", "VAEEncode", "VAEDecode", "ImageFromBatch", "RandomNoise", "CFGGuider"}
OURS |= {"SamplerCustomAdvanced", "KSamplerSelect", "BasicScheduler", "ManualSigmas", "KSampler"}
OURS |= {"FluxGuidance", "FluxKontextMultiReferenceLatentMethod"}


def network(kind, **traits):
    config = type(kind, (), {"unet_config": traits})()
    return type(kind, (), {"__module__": "comfy.model_base", "model_config": config})()


def typed(node, inputs):
    """A call, with the values that are typed into it and the names of its pictures."""
    pictures = [f"images.{name}" for name in inputs.get("images", ())]
    pictures += [name for name in inputs if name.startswith("image") and name != "images"]
    values = [item for item in inputs.items() if isinstance(item[1], str | int | float)]
    return node, *sorted(pictures), *sorted(set(values) - {("batch_size", 1)})


class Recorder:
    def __init__(self):
        self.calls = set()

    def __call__(self, node, /, **inputs):
        self.calls.add(typed(node, inputs))
        text, latent = [[torch.zeros(1), {}]], {"samples": torch.zeros(1, 4, 8, 8)}
        if "model" in inputs or node == "CLIPVisionEncode":
            return (MagicMock(model_options={}),)
        if node == "HiDreamO1ReferenceImages":
            return text, text
        if {"positive", "negative_prompt"} & inputs.keys():
            return text, text, latent
        return (torch.ones(2),) if node == "Flux2Scheduler" else (text,)


def test_every_family_has_its_facts():
    named = {name.partition(" + ")[0] for name in OFFICIAL}
    assert named == FAMILIES.keys() - {OTHER_FAMILY, "InstructPix2Pix"}


@pytest.mark.parametrize("name", OFFICIAL)
def test_a_family_is_recognised_and_run_as_its_template_runs_it(name, monkeypatch):
    facts, graph, stock = OFFICIAL[name], Graph(), Recorder()
    loaded = network(facts.kind, guidance_embed=name.startswith("FLUX.2 dev"))
    known = loaded, [f"{facts.file}.safetensors"], [facts.lora]
    assert family_name(AUTO, *known) == name.partition(" + ")[0]
    family = find_family(AUTO, *known)
    settings = family.settings
    assert (settings.steps, settings.text_guidance) == (facts.steps, facts.cfg)
    assert (settings.sampler, settings.scheduler) == (facts.sampler, facts.scheduler)
    marks = {"guidance": facts.guidance, "reference_latents_method": facts.method}
    assert family.values == {mark: own for mark, own in marks.items() if own}
    assert ", ".join(map(str, family.sigmas)) == facts.sigmas
    assert bool(family.most_references) == facts.takes_references

    pictures = [torch.zeros(1, official.SIDE, official.SIDE, 3)] * (
        2 if facts.takes_references else 1
    )
    wires = SimpleNamespace(model=[], clip=[], vae=[], vision=[])
    official.edit(graph, facts, wires, [[] for _ in pictures], 7)
    theirs = {
        typed(node["class_type"], node["inputs"])
        for node in graph.nodes.values()
        if node["class_type"] not in OURS and not node["class_type"].startswith("Empty")
    }
    for helper in ("check_vae", "sample", "samplers", "fix_empty_latent_channels"):
        monkeypatch.setattr(sampling, helper, MagicMock())
    monkeypatch.setattr(sampling, "torch", MagicMock())
    monkeypatch.setattr(reference, "schedule", MagicMock())
    monkeypatch.setattr(
        sampling, "ConditioningCache", lambda clip, encode: Mock(get_or_encode=encode)
    )
    model, vae = MagicMock(model_options={}), MagicMock(latent_channels=4)
    parts = model, MagicMock(), vae, settings, stock, family, pictures[1:], MagicMock()
    list(reference.ReferenceEditor(*parts).edit(pictures[:1], official.WORDS, 7, settings, Job()))
    # With no guidance, the negative is not encoded.
    assert stock.calls == {own for own in theirs if facts.cfg != 1 or ("prompt", "") not in own}


def test_a_renamed_model_is_told_by_its_weights_or_asked_about():
    assert family_name(AUTO, network("Flux2", guidance_embed=True), ["my_mix"]) == "FLUX.2 dev"
    marked = network("QwenImage", default_ref_method="index_timestep_zero")
    assert family_name(AUTO, marked, ["my_mix"]) == "Qwen-Image-Edit 2511"
    with pytest.raises(ValueError, match=r"choose the family: FLUX.2 Klein base, "):
        family_name(AUTO, network("Flux2"), ["my_mix"])
    with pytest.raises(ValueError, match=r"\(SDXL\) can't edit a picture"):
        family_name(AUTO, network("SDXL"), ["edit"])
    with pytest.raises(ValueError, match="The family is OmniGen2, but the model is a Flux2"):
        family_name("OmniGen2", network("Flux2"), [])
