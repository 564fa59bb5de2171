"""Small random networks of today's real architectures, on the emulated card."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

import official
from grape_moce.common import downloads
from grape_moce.scripts.benchmarks.card import put_between, wired_in_full
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.harness.server import has_todays_models
from grape_moce.scripts.templates import parts, standins
from grape_moce.scripts.templates.catalogue import TEMPLATES
from helpers import fails, start_server, value, values
from official import OFFICIAL, SIDE, WORDS

pytestmark = pytest.mark.skipif(not has_todays_models(), reason="needs ComfyUI 0.33 or newer")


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


def grouped():
    (graph := Graph()).group("all")
    return graph


# For each architecture on this host: its text encoder, that one's type, and its VAE.
COMPANIONS = {
    "Flux2": ("qwen_3_4b_fp8_mixed", "flux2", "flux2-vae"),
    "Flux": (None, None, "ae"),
    "QwenImage": ("qwen_2.5_vl_7b_fp8_scaled", "qwen_image", "qwen_image_vae"),
    "LongCatImage": ("qwen_2.5_vl_7b_fp8_scaled", "longcat_image", "ae"),
    "Boogu": ("qwen3vl_8b_bf16", "boogu", "ae"),
    "JoyImage": ("qwen3vl_8b_bf16", "joyimage", "qwen_image_vae"),
    "MageFlow": ("qwen3vl_4b_fp8_scaled", "mage", "flux2-vae"),
    "Omnigen2": ("qwen_2.5_vl_fp16", "omnigen2", "ae"),
    "HiDream": (None, None, "ae"),
    "HiDreamO1": (None, None, None),
    "WAN21": (None, None, "qwen_image_vae"),
    "HunyuanVideo15": (None, None, None),
}
HERE = [name for name, facts in OFFICIAL.items() if facts.kind in COMPANIONS]


def unet(graph, name):
    return graph.add("UNETLoader", unet_name=f"{name}.safetensors", weight_dtype="default")


def with_lora(graph, network, name):
    lora = {"lora_name": f"{name}.safetensors", "strength_model": 1.0}
    return graph.add("LoraLoaderModelOnly", model=network, **lora)


def loaded(graph, facts):
    """With stand-ins for the parts that have no small file."""
    stand_ins = graph.add("StandIns", vision=1280 if facts.kind == "WAN21" else 1152)
    model = SimpleNamespace(clip=stand_ins[0], vision=stand_ins[1], vae=stand_ins[2])
    if facts.kind == "HiDreamO1":
        vars(model).update(vars(parts.checkpoint(graph, f"{facts.file}.safetensors")))
        return model
    model.model = unet(graph, facts.file)
    clip, kind, vae = COMPANIONS[facts.kind]
    if facts.lora:
        model.model = with_lora(graph, model.model, facts.lora)
    if clip:
        model.clip = graph.add("CLIPLoader", clip_name=f"{clip}.safetensors", type=kind)
    if facts.kind == "Flux":
        both = {"clip_name1": "clip_l.safetensors", "clip_name2": downloads.T5}
        model.clip = graph.add("DualCLIPLoader", **both, type="flux")
    if vae:
        model.vae = graph.add("VAELoader", vae_name=f"{vae}.safetensors")
    return model


def make_editor(graph, model, **more):
    given = {"model": model.model, "clip": model.clip, "vae": model.vae, "resolution": SIDE}
    return graph.add("GraPEMakeEditor", **given | more)


@pytest.mark.parametrize("name", HERE)
def test_each_family_gives_what_the_stock_graph_does(card, name):
    """In three steps, for time's sake. Its own number is checked with the template's facts."""
    card.fetch("/card", {})
    facts, graph, distances = replace(OFFICIAL[name], steps=3), grouped(), {}
    model, image = loaded(graph, facts), scene(graph)
    inverted = graph.add("ImageInvert", image=image)
    ours, theirs = [], []
    for more in [{}, {"references": inverted}][: 2 if facts.takes_references else 1]:
        editor = make_editor(graph, model, steps=3, clip_vision=model.vision, **more)
        ours.append(
            graph.add("GraPEInstructEdit", editor=editor, image=image, instruction=WORDS, seed=7)
        )
        theirs.append(official.edit(graph, facts, model, [image, *more.values()], 7))
    other = ours[1] if facts.takes_references else image
    for label, one, two in [
        ("plain", ours[0], theirs[0]),
        ("last", ours[-1], theirs[-1]),
        ("other", other, theirs[0]),
    ]:
        distances[label] = graph.add("Distance", one=one, other=two)
    got = values(card, graph, **distances)
    assert (got["plain"], got["last"]) == (0, 0)
    assert got["other"] > 0.001


def settings(card, graph, model, **more):
    editor = make_editor(graph, model, **more)
    return json.loads(value(card, graph, graph.add("SettingsOf", editor=editor)))


@pytest.mark.parametrize("layout", ["switch", "switch and patch", "stack", "subclass"])
@pytest.mark.parametrize("name", ["Qwen-Image-Edit 2509 + Lightning", "FLUX.2 dev + Turbo"])
@pytest.mark.parametrize("is_on", [False, True])
def test_the_settings_follow_the_lora_that_ran(card, name, layout, is_on):
    fast, plain, graph = OFFICIAL[name], OFFICIAL[name.partition(" + ")[0]], grouped()
    model = loaded(graph, plain)
    if layout == "stack":
        stack = json.dumps([{"on": is_on, "lora": f"{fast.lora}.safetensors"}])
        model.model = graph.add("LoraStack", model=model.model, stack=stack)
    else:
        sides = {"on_false": model.model, "on_true": with_lora(graph, model.model, fast.lora)}
        switch = graph.add("PrimitiveBoolean", value=is_on)
        model.model = graph.add("ComfySwitchNode", switch=switch, **sides)
    if layout == "switch and patch":
        model.model = graph.add("CFGNorm", model=model.model, strength=1.0)
    if layout == "subclass":
        model.model = graph.add("Subclassed", model=model.model)
    wanted = fast if is_on else plain
    assert settings(card, graph, model) == [wanted.steps, wanted.cfg]


def test_a_renamed_flux2_gets_its_own_family_or_a_plea(card):
    graph = grouped()
    model = loaded(graph, replace(OFFICIAL["FLUX.2 dev"], file="my_other_mix"))
    assert settings(card, graph, model) == [20, 1.0]
    model.model = unet(graph, "my_mix")
    assert settings(card, graph, model, family="FLUX.2 Klein base") == [20, 5.0]
    fails(card, graph, make_editor(graph, model), "choose the family: FLUX.2 Klein base")


def test_the_users_sampler_and_sigmas_are_used(card):
    facts = replace(OFFICIAL["FLUX.2 Klein"], sampler="heun", sigmas="1.0, 0.4, 0.0")
    model, image = loaded(graph := grouped(), facts), scene(graph)
    sigmas = graph.add("ManualSigmas", sigmas=facts.sigmas)
    editor = make_editor(graph, model, sampler="heun", sigmas=sigmas)
    ours = graph.add("GraPEInstructEdit", editor=editor, image=image, instruction=WORDS, seed=7)
    theirs = official.edit(graph, facts, model, [image], 7)
    assert value(card, graph, graph.add("Distance", one=ours, other=theirs)) == 0


def differential(graph, model):
    return graph.add("DifferentialDiffusion", model=model.model)


def ksampler_painting(graph, model, image, mask, strength, is_inpainting=False, guidance=0):
    settings = {"steps": 3, "cfg": 4.0, "sampler_name": "dpmpp_2m", "scheduler": "simple"}
    positive, negative = (parts.encode(graph, model, text) for text in (WORDS, "blur"))
    if guidance:
        guided = (
            graph.add("FluxGuidance", conditioning=c, guidance=guidance)
            for c in (positive, negative)
        )
        positive, negative = guided
    if is_inpainting:
        given = {"positive": positive, "negative": negative, "vae": model.vae, "noise_mask": True}
        fitted = graph.add("InpaintModelConditioning", **given, pixels=image, mask=mask)
        positive, negative, latent = fitted[0], fitted[1], fitted[2]
    else:
        source = graph.add("VAEEncode", pixels=image, vae=model.vae)
        latent = graph.add("SetLatentNoiseMask", samples=source, mask=mask)
    texts = {"positive": positive, "negative": negative, "latent_image": latent}
    sampled = graph.add(
        "KSampler", model=differential(graph, model), seed=7, denoise=strength, **settings, **texts
    )
    return model, sampled, graph.add("GraPEMakePainter", **vars(model), **settings, negative="blur")


def sdxl_painting(graph, *how):
    return ksampler_painting(graph, parts.checkpoint(graph, downloads.SDXL), *how)


def unet_inpainting(graph, *how):
    sdxl = parts.checkpoint(graph, downloads.SDXL)
    model = parts.Model(unet(graph, "sdxl_inpainting"), sdxl.clip, sdxl.vae)
    return ksampler_painting(graph, model, *how, is_inpainting=True)


def flux_fill(graph, *how):
    flux = loaded(graph, replace(OFFICIAL["FLUX.1 Kontext"], file="flux1-fill-dev"))
    model = parts.Model(flux.model, flux.clip, flux.vae)
    return ksampler_painting(graph, model, *how, is_inpainting=True, guidance=30)


def z_image_painting(graph, *how):
    return ksampler_painting(graph, parts.z_image(graph), *how)


def klein_painting(graph, image, mask, strength, reference=None):
    model, steps = parts.klein(graph), int(4 / strength)
    source, text = (
        graph.add("VAEEncode", pixels=image, vae=model.vae),
        parts.encode(graph, model, WORDS),
    )
    if reference:
        shown = graph.add("VAEEncode", pixels=reference, vae=model.vae)
        text = graph.add("ReferenceLatent", conditioning=text, latent=shown)
    schedule = graph.add("Flux2Scheduler", steps=steps, width=128, height=128)
    sampled = graph.add(
        "SamplerCustomAdvanced",
        guider=graph.add("BasicGuider", model=differential(graph, model), conditioning=text),
        noise=graph.add("RandomNoise", noise_seed=7),
        sampler=graph.add("KSamplerSelect", sampler_name="euler"),
        sigmas=graph.add("SplitSigmas", sigmas=schedule, step=steps - 4)[1],
        latent_image=graph.add("SetLatentNoiseMask", samples=source, mask=mask),
    )
    return model, sampled, make_editor(graph, model, resolution=128)


def soft_mask(graph, image):
    return graph.add("InvertMask", mask=graph.add("ImageToMask", image=image, channel="green"))


def assert_is_stock(card, graph, theirs, node, **inputs):
    ours = {seed: graph.add(node, **inputs, text=WORDS, seed=seed) for seed in (7, 8)}
    same, other = (graph.add("Distance", one=one, other=theirs) for one in ours.values())
    got = values(card, graph, same=same, other=other)
    assert (got["same"], got["other"] > 0.01) == (0, True)


@pytest.mark.parametrize("strength", [0.45, 0.7, 1.0])
@pytest.mark.parametrize(
    "stock", [sdxl_painting, unet_inpainting, flux_fill, z_image_painting, klein_painting]
)
def test_painting_gives_what_the_stock_masked_graph_does(card, stock, strength):
    card.fetch("/card", {})
    image = scene(graph := grouped())
    model, sampled, painter = stock(graph, image, mask := soft_mask(graph, image), strength)
    inputs = {"painter": painter, "image": image, "mask": mask, "strength": strength}
    assert_is_stock(card, graph, parts.decode(graph, model, sampled), "Paint", **inputs)


def test_klein_edits_in_a_mask_as_the_stock_graph_does(card):
    card.fetch("/card", {})
    image = scene(graph := grouped())
    mask, reference = soft_mask(graph, image), graph.add("ImageInvert", image=image)
    model, sampled, editor = klein_painting(graph, image, mask, 1.0, reference)
    inputs = {"painter": editor, "image": image, "mask": mask, "reference": reference}
    assert_is_stock(card, graph, parts.decode(graph, model, sampled), "Paint", **inputs)


@pytest.mark.parametrize(
    ("precisions", "within", "fixed_kv"),
    [([], 1e-3, False), (["fp16"], 0.03, False), ([], 1e-3, True)],
)
def test_the_judge_answers_on_one_pass_over_the_image_as_on_a_full_pass_each(
    card, precisions, within, fixed_kv
):
    card.fetch("/card", {"precisions": precisions})
    graph = grouped()
    got = json.loads(
        value(
            card,
            graph,
            graph.add(
                "BothWays",
                mllm=parts.judge(graph),
                image=scene(graph, 96 + len(precisions)),
                fixed_kv=fixed_kv,
            ),
        )
    )
    first, second, number, words = got["ours"]
    assert [first, second] == [pytest.approx(own, rel=within, abs=0) for own in got["whole"]]
    assert first["yes"] != pytest.approx(second["yes"], rel=3 * within, abs=0)
    assert (got["image_passes"], len(number), len(words)) == (1, 21, 1)


def small(name):
    put_between(graph := wired_in_full(name), "GraPEFoundModel", "SmallEditor")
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
        elif kind in ("GraPELoadLocator", "GraPESam3Locator"):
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


def mended_by(card, name, lora=None, hand_wired=None):
    """Returns the digest of a template's picture after a redraw that was asked for."""
    graph = small(name)
    inputs = {node["class_type"]: node["inputs"] for node in graph.nodes.values()}
    sampling, fix = inputs.get("BasicGuider") or inputs["KSampler"], inputs["GraPEFixImage"]
    if lora:
        loaded_lora = with_lora(graph, sampling["model"], lora).first
        sampling["model"] = inputs["GraPEFoundModel"]["model"] = loaded_lora
    fix |= {"steps": "Make it night", "budget": 2, "may_redraw": False}
    fix["target"] = graph.add("SolidMask", value=1.0, width=8, height=8).first
    if hand_wired:
        socket, kind, settings = hand_wired
        parts = {"clip": inputs["CLIPTextEncode"]["clip"], "vae": inputs["VAEDecode"]["vae"]}
        del fix["editor"]
        fix[socket] = graph.add(
            kind, model=sampling["model"], resolution=128, **parts, **settings
        ).first
        fix["prompt"] = [graph.titled("prompt"), 0]
    after = graph.nodes[graph.titled("after")]["inputs"]["images"]
    got = values(card, graph, before=fix["image"], after=after)
    assert got["before"]["hashes"] != got["after"]["hashes"]
    return got["after"]["hashes"]


BY_HAND = {
    "grape_klein": ("editor", "GraPEMakeEditor", {}),
    "grape_sdxl": (
        "painter",
        "GraPEMakePainter",
        {"steps": 25, "cfg": 5.0, "sampler_name": "euler", "scheduler": "normal"},
    ),
}


@pytest.mark.parametrize(
    ("name", "lora"),
    [("grape_klein", None), ("grape_klein", "Flux_2-Turbo-LoRA_comfyui"), ("grape_sdxl", None)],
)
def test_what_one_wire_finds_gives_the_hand_wired_picture(card, name, lora):
    card.fetch("/card", {"mends": False})
    assert mended_by(card, name, lora) == mended_by(card, name, lora, BY_HAND[name])
