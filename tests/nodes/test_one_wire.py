"""Fix Image with nothing but its picture wired."""

import pytest

from grape_moce.common.downloads import DOWNLOADS, JUDGE, SAM3
from grape_moce.common.saved_graph import UnknowableError
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.templates import standins
from helpers import fails
from plain import SETTINGS, Plain


def test_it_takes_the_first_pass_and_sees_through_all_that_follows():
    plain = Plain()
    add, expected = plain.graph.add, plain.found()
    refiner = add("CheckpointLoaderSimple", ckpt_name="refiner.safetensors")
    larger = add("VAEEncode", pixels=add("ImageScale", image=plain.image), vae=refiner[2])
    second = add(
        "VAEDecode", samples=plain.ksampler(larger, model=refiner, denoise=0.4), vae=refiner[2]
    )
    upscaled = add("ImageUpscaleWithModel", image=second, upscale_model=add("UpscaleModelLoader"))
    switch = add(
        "ComfySwitchNode",
        switch=add("PrimitiveBoolean", value=True),
        on_true=upscaled,
        on_false=add("LoadImage"),
    )
    assert plain.found(switch) == expected
    assert expected.inputs == SETTINGS | {
        "model": plain.loader[0],
        "clip": plain.loader[1],
        "vae": plain.loader[2],
        "guidance": 0,
        "negative": "blur",
    }
    assert list(expected.prompts.values()) == [plain.text.first]


def test_a_controlnet_hides_neither_text():
    plain = Plain()
    texts = {"positive": plain.positive, "negative": plain.negative}
    controlled = plain.graph.add(
        "ControlNetApplyAdvanced", **texts, image=plain.graph.add("LoadImage")
    )
    plain.graph.nodes[plain.sampler.id]["inputs"] |= {
        "positive": controlled[0],
        "negative": controlled[1],
    }
    assert (plain.found().inputs["negative"], plain.found().prompts) == (
        "blur",
        {plain.positive.id: plain.text.first},
    )


def test_one_encoder_of_both_texts_gives_each_its_own():
    plain = Plain()
    texts = {"prompt": "a cup", "negative_prompt": "blur"}
    both = plain.graph.add("TextEncodeMageFlowEdit", clip=plain.loader[1], **texts)
    inputs = plain.graph.nodes[plain.sampler.id]["inputs"]
    inputs |= {"positive": both[0], "negative": both[1]}
    found = plain.found()
    assert (found.prompts, found.inputs["negative"]) == ({both.id: "a cup"}, "blur")


def test_the_text_of_an_edit_by_reference_pictures_is_in_doubt():
    plain = Plain()
    pictures = {"images.image_1": plain.graph.add("LoadImage")}
    shown = plain.graph.add("HiDreamO1ReferenceImages", positive=plain.positive, **pictures)
    plain.graph.nodes[plain.sampler.id]["inputs"]["positive"] = shown.first
    assert "may be an instruction" in plain.found().prompt_doubt


def test_it_never_guesses():
    plain = Plain()
    add, inputs = plain.graph.add, plain.graph.nodes[plain.sampler.id]["inputs"]
    other = add("CLIPTextEncode", clip=plain.loader[1], text="a star")
    inputs["positive"] = add(
        "ConditioningCombine", conditioning_1=plain.positive, conditioning_2=other
    ).first
    assert "several prompts" in plain.found().prompt_doubt
    both = add(
        "ImageBatch",
        image1=plain.image,
        image2=plain.decoded(plain.ksampler(add("EmptyLatentImage"))),
    )
    with pytest.raises(UnknowableError, match="several samplers"):
        plain.found(both)
    plain.graph.nodes[plain.sampler.id]["class_type"] = "ClownSampler"
    with pytest.raises(UnknowableError, match="a sampler that we don't know"):
        plain.found()


def test_one_wire_gives_the_picture_of_a_wired_painter_and_says_what_it_found(server):
    plain = Plain()
    parts = {"model": plain.loader, "clip": plain.loader[1], "vae": plain.loader[2]}
    painter = plain.graph.add("GraPEMakePainter", **parts, **SETTINGS, negative="blur")
    prompt = "five red circles"
    wired, _ = plain.run(server, plain.fix(painter=painter, prompt=prompt))
    found, report = plain.run(server, plain.fix(prompt=prompt))
    assert (found, report["images"][0]["chosen_step"] > 0) == (wired, True)
    assert "(8 steps, cfg 1.0, euler, simple), from KSampler" in report["found"]


@pytest.mark.parametrize("is_custom", [False, True])
def test_it_follows_the_prompt_and_the_sampler_as_they_change(server, is_custom):
    plain = Plain("five red circles", is_custom)
    fix = plain.fix()
    _, first = plain.run(server, fix)
    plain.graph.nodes[plain.text.id]["inputs"]["string_a"] = "six blue squares"
    _, second = plain.run(server, fix)
    entries = [report["images"][0] for report in (first, second)]
    assert [(entry["prompt"], entry["status"]) for entry in entries] == [
        ("five red circles", "right"),
        ("six blue squares", "right"),
    ]
    assert all(entry["chosen_step"] for entry in entries)


def test_a_changed_sampler_is_never_served_the_old_repair(server):
    plain = Plain()
    whole = plain.graph.add("SolidMask", value=1.0, width=8, height=8)
    fix, repairs = plain.fix(steps="a green star", target=whole, budget=2), []
    for name in ("euler", "heun"):
        plain.graph.nodes[plain.sampler.id]["inputs"]["sampler_name"] = name
        hashes, report = plain.run(server, fix)
        assert f"cfg 1.0, {name}, simple" in report["found"]
        repairs.append(hashes)
    assert repairs[0] != repairs[1]


def test_what_cannot_be_found_is_an_error_that_names_the_wire(server):
    plain = Plain()
    loaded = plain.fix(image=plain.graph.add("Scene", text="red circle"))
    fails(
        server, Graph(dict(plain.graph.nodes)), loaded, "no sampler. Wire Make Painter to painter"
    )
    unjudged = plain.graph.add("GraPEFixImage", image=plain.image, prompt="", seed=0)
    for file in (JUDGE, SAM3):  # Other tests leave placeholders.
        (server.folder / "models" / DOWNLOADS[file]["directory"] / file).unlink(missing_ok=True)
    try:
        error = fails(server, plain.graph, unjudged, "Nothing is on mllm")
    finally:
        standins.placeholder_files(server.folder)
    assert "qwen3vl_4b_fp8_scaled.safetensors in models/text_encoders: https://" in error
    assert "sam3.1_multiplex_fp16.safetensors in models/checkpoints: https://" in error
