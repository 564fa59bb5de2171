"""Small random networks of today's real architectures, on the emulated card."""

import json

import pytest

from grape_moce.harness.graph import Graph
from grape_moce.harness.server import has_todays_models
from grape_moce.templates import files, parts, standins
from grape_moce.templates.catalogue import TEMPLATES
from helpers import start_server, value, values

pytestmark = pytest.mark.skipif(not has_todays_models(), reason="needs ComfyUI 0.33 or newer")
WORDS = "Add a duck"
# The shortest schedule whose last four steps start at the noise of a denoise of 0.6.
KLEINS_STEPS = 10


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    with start_server(tmp_path_factory.mktemp("card"), card="narrow") as running:
        yield running


def scene(graph, side=128):
    drawn = graph.add("Scene", text="red circle, blue star")
    return graph.add(
        "ImageScale",
        image=drawn,
        upscale_method="bilinear",
        width=side,
        height=side,
        crop="disabled",
    )


def klein(graph, image, size):
    model = parts.klein(graph)
    text = graph.add(
        "ReferenceLatent",
        conditioning=parts.encode(graph, model, WORDS),
        latent=graph.add("VAEEncode", pixels=image, vae=model.vae),
    )
    sampled = graph.add(
        "SamplerCustomAdvanced",
        guider=graph.add("BasicGuider", model=model.model, conditioning=text),
        noise=graph.add("RandomNoise", noise_seed=7),
        sampler=graph.add("KSamplerSelect", sampler_name="euler"),
        sigmas=graph.add("Flux2Scheduler", steps=4, width=size, height=size),
        latent_image=graph.add("EmptyFlux2LatentImage", width=size, height=size, batch_size=1),
    )
    return model, sampled, {}


def by_ksampler(graph, model, vae, image, texts, steps, cfg):
    settings = {
        "seed": 7,
        "steps": steps,
        "cfg": cfg,
        "sampler_name": "euler",
        "scheduler": "simple",
    }
    latent = graph.add("VAEEncode", pixels=image, vae=vae)
    return graph.add("KSampler", model=model, **texts, **settings, latent_image=latent, denoise=1.0)


def qwen(graph, image, model, shift, method, steps, cfg):
    def text(words):
        seeing = {"clip": model.clip, "vae": model.vae, "image1": image}
        encoded = graph.add("TextEncodeQwenImageEditPlus", prompt=words, **seeing)
        if not method:
            return encoded
        return graph.add(
            "FluxKontextMultiReferenceLatentMethod",
            conditioning=encoded,
            reference_latents_method=method,
        )

    shifted = graph.add("ModelSamplingAuraFlow", model=model.model, shift=shift)
    texts = {"positive": text(WORDS), "negative": text("")}
    return by_ksampler(
        graph,
        graph.add("CFGNorm", model=shifted, strength=1.0),
        model.vae,
        image,
        texts,
        steps,
        cfg,
    )


def qwen_2509(graph, image, size):
    model = parts.qwen_edit(graph)
    return model, qwen(graph, image, model, 3.0, None, 4, 1.0), {}


def qwen_2511(graph, image, size):
    other = parts.qwen_edit(graph)
    network = graph.add(
        "UNETLoader", unet_name="qwen_image_edit_2511_bf16.safetensors", weight_dtype="default"
    )
    model = parts.Model(network, other.clip, other.vae)
    return model, qwen(graph, image, model, 3.1, "index_timestep_zero", 2, 4.0), {"steps": 2}


def kontext(graph, image, size):
    model = parts.Model(
        graph.add("UNETLoader", unet_name="flux1-dev-kontext.safetensors", weight_dtype="default"),
        graph.add(
            "DualCLIPLoader", clip_name1="clip_l.safetensors", clip_name2=files.T5, type="flux"
        ),
        graph.add("VAELoader", vae_name="ae.safetensors"),
    )
    words, source = (
        parts.encode(graph, model, WORDS),
        graph.add("VAEEncode", pixels=image, vae=model.vae),
    )
    seeing = graph.add("ReferenceLatent", conditioning=words, latent=source)
    texts = {
        "positive": graph.add("FluxGuidance", conditioning=seeing, guidance=2.5),
        "negative": graph.add("ConditioningZeroOut", conditioning=words),
    }
    return model, by_ksampler(graph, model.model, model.vae, image, texts, 20, 1.0), {}


def grouped():
    (graph := Graph()).group("all")
    return graph


@pytest.mark.parametrize("stock", [klein, qwen_2509, qwen_2511, kontext])
def test_each_family_gives_what_the_stock_graph_does(card, stock):
    card.fetch("/card", {})
    image = scene(graph := grouped())
    model, sampled, settings = stock(graph, image, 128)
    editor = graph.add(
        "GraPEMakeEditor",
        model=model.model,
        clip=model.clip,
        vae=model.vae,
        resolution=128,
        **settings,
    )
    ours, other = (
        graph.add("GraPEInstructEdit", editor=editor, image=image, instruction=WORDS, seed=seed)
        for seed in (7, 8)
    )
    theirs = parts.decode(graph, model, sampled)
    got = values(
        card,
        graph,
        same=graph.add("Distance", one=ours, other=theirs),
        other=graph.add("Distance", one=other, other=theirs),
    )
    assert got["same"] == 0
    assert got["other"] > 0.01


def ksampler_painting(graph, model, image, mask, is_inpainting=False):
    settings = {"steps": 3, "cfg": 4.0, "sampler_name": "dpmpp_2m", "scheduler": "simple"}
    positive, negative = parts.encode(graph, model, WORDS), parts.encode(graph, model, "blur")
    if is_inpainting:
        given = {"positive": positive, "negative": negative, "vae": model.vae, "noise_mask": True}
        fitted = graph.add("InpaintModelConditioning", **given, pixels=image, mask=mask)
        positive, negative, latent = fitted[0], fitted[1], fitted[2]
    else:
        source = graph.add("VAEEncode", pixels=image, vae=model.vae)
        latent = graph.add("SetLatentNoiseMask", samples=source, mask=mask)
    texts = {"positive": positive, "negative": negative, "latent_image": latent}
    sampled = graph.add("KSampler", model=model.model, seed=7, denoise=0.6, **settings, **texts)
    return model, sampled, graph.add("GraPEMakePainter", **vars(model), **settings, negative="blur")


def sdxl_painting(graph, image, mask):
    return ksampler_painting(graph, parts.checkpoint(graph, files.SDXL), image, mask)


def unet_inpainting(graph, image, mask):
    sdxl = parts.checkpoint(graph, files.SDXL)
    unet = graph.add("UNETLoader", unet_name="sdxl_inpainting.safetensors", weight_dtype="default")
    return ksampler_painting(graph, parts.Model(unet, sdxl.clip, sdxl.vae), image, mask, True)


def z_image_painting(graph, image, mask):
    return ksampler_painting(graph, parts.z_image(graph), image, mask)


def klein_painting(graph, image, mask):
    model = parts.klein(graph)
    source = graph.add("VAEEncode", pixels=image, vae=model.vae)
    schedule = graph.add("Flux2Scheduler", steps=KLEINS_STEPS, width=128, height=128)
    sampled = graph.add(
        "SamplerCustomAdvanced",
        guider=graph.add(
            "BasicGuider", model=model.model, conditioning=parts.encode(graph, model, WORDS)
        ),
        noise=graph.add("RandomNoise", noise_seed=7),
        sampler=graph.add("KSamplerSelect", sampler_name="euler"),
        sigmas=graph.add("SplitSigmas", sigmas=schedule, step=KLEINS_STEPS - 4)[1],
        latent_image=graph.add("SetLatentNoiseMask", samples=source, mask=mask),
    )
    return model, sampled, parts.editor(graph, model)


@pytest.mark.parametrize(
    "stock", [sdxl_painting, unet_inpainting, z_image_painting, klein_painting]
)
def test_painting_gives_what_the_stock_masked_graph_does(card, stock):
    card.fetch("/card", {})
    image = scene(graph := grouped())
    mask = graph.add("ImageToMask", image=image, channel="green")
    mask = graph.add("InvertMask", mask=graph.add("ThresholdMask", mask=mask, value=0.9))
    model, sampled, painter = stock(graph, image, mask)
    theirs, distances = parts.decode(graph, model, sampled), {}
    for name, seed in {"same": 7, "other": 8}.items():
        ours = graph.add("Paint", painter=painter, image=image, mask=mask, text=WORDS, seed=seed)
        distances[name] = graph.add("Distance", one=ours, other=theirs)
    got = values(card, graph, **distances)
    assert got["same"] == 0
    assert got["other"] > 0.01


@pytest.mark.parametrize(("precisions", "within"), [([], 1e-3), (["fp16"], 0.03)])
def test_the_judge_answers_on_one_pass_over_the_image_as_on_a_full_pass_each(
    card, precisions, within
):
    card.fetch("/card", {"precisions": precisions})
    graph = grouped()
    got = json.loads(
        value(
            card,
            graph,
            graph.add(
                "BothWays", mllm=parts.judge(graph), image=scene(graph, 96 + len(precisions))
            ),
        )
    )
    first, second, number, words = got["ours"]
    assert [first, second] == [pytest.approx(own, rel=within, abs=0) for own in got["whole"]]
    assert first["yes"] != pytest.approx(second["yes"], rel=3 * within, abs=0)
    assert (got["image_passes"], len(number), len(words)) == (1, 21, 1)


def small(name):
    graph = TEMPLATES[name].build()
    reader, links = graph.add("MiniatureReader"), {}
    for node_id, node in list(graph.nodes.items()):
        inputs, kind = node["inputs"], node["class_type"]
        inputs |= {side: 128 for side in ("width", "height", "value") if inputs.get(side) == 1024}
        smaller = {
            "GraPEMakeEditor": {"resolution": 128},
            "GraPEMakePainter": {"resolution": 128, "steps": 2},
            "ImageScaleToTotalPixels": {"megapixels": 0.03},
        }
        inputs |= smaller.get(kind, {}) | (
            {"budget": 3} if kind in ("GraPEFixImage", "GraPEPlanIterator") else {}
        )
        if kind in ("GraPEClipMLLM", "GraPEApiMLLM"):
            links[node_id] = graph.add(
                "CardJudge", **({"real": [node_id, 0]} if "clip" in inputs else {})
            )[0]
        elif kind == "GraPELoadLocator":
            links[node_id] = reader.output("locator")
    for node in graph.nodes.values():
        if node["class_type"] != "CardJudge":
            node["inputs"] |= {
                name: links.get(own[0], own)
                for name, own in node["inputs"].items()
                if isinstance(own, list)
            }
    return graph


@pytest.mark.parametrize("name", [name for name in TEMPLATES if "paper" not in name])
def test_a_template_runs_on_its_own_architectures(card, name):
    card.fetch("/card", {"mends": False, "fp16_intermediates": True})
    standins.miniature(TEMPLATES[name].build(), 0, card.folder)
    graph = small(name)
    if "grape" in name:
        graph.nodes[graph.titled("prompt")]["inputs"]["value"] = "three ducks"
    assert card.run(graph.nodes)["outputs"][graph.titled("after")]["images"]
