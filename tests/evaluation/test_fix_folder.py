import json
from pathlib import Path
from random import Random

import psutil
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from grape_moce.common.pixels.pictures import to_pil, to_tensor
from grape_moce.demo import graphs, reader
from grape_moce.demo.lessons import scatter
from grape_moce.demo.scenes import Thing, render
from grape_moce.evaluation.originals import read_folder
from grape_moce.evaluation.store import Store, open_store
from grape_moce.planners.english.phrases import checklist_by_rule
from grape_moce.scripts.benchmarks.folder import Trial
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.harness.server import free_port
from grape_moce.scripts.templates import standins
from grape_moce.scripts.templates.catalogue import TEMPLATES
from helpers import command

PROMPT = "a red circle and a green star"
A1111 = f"{PROMPT}\nNegative prompt: blurry\nSteps: 20, Sampler: Euler"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/deeper").mkdir(parents=True)


def save(name, mode="RGB", exif=None, **texts):
    notes = PngImagePlugin.PngInfo()
    for key, text in texts.items():
        notes.add_text(key, text)
    (picture,) = to_pil(render(scatter(Random(0), [Thing("red", "circle")]))[None])
    picture.convert(mode).save(f"in/{name}", pnginfo=notes, quality=98, exif=exif or Image.Exif())


def found(table=None):
    folder = read_folder(Path("in"), Path("out"), table)
    return {task.original.name: task.prompt.text for task in folder.tasks}, folder.skipped


@pytest.mark.parametrize("name", [n for n in TEMPLATES if n.startswith("grape") or "z_image" in n])
def test_the_prompt_is_found_in_a_picture_that_any_template_saved(name):
    graph = TEMPLATES[name].build()
    graph.nodes[graph.titled("prompt")]["inputs"]["value"] = PROMPT
    save("a.png", prompt=json.dumps(graph.nodes))
    assert found() == ({"a.png": PROMPT}, {})


def test_every_source_gives_its_prompt_and_every_other_picture_is_named():
    exif = Image.Exif()
    comment = b"UNICODE\0" + A1111.encode("utf-16-be")
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.UserComment: comment}
    save("a1111.jpg", exif=exif)
    save("a1111.png", parameters=A1111)
    save("deeper/Beside.PNG", parameters="overruled")
    Path("in/deeper/beside.TXT").write_text(f"\ufeff{PROMPT}\r\n")
    save("bare.png")
    save("damaged.png", prompt="{")
    twice = graphs.grape()
    other = graphs.draw(twice, twice.add("MiniatureLoader", model="generator"), "another", 0)
    twice.add("SaveImage", images=other, filename_prefix="other")
    save("two.png", prompt=json.dumps(twice.nodes))
    save("other_00001_.png", prompt=json.dumps(twice.nodes))
    Path("in/torn.png").write_bytes(Path("in/bare.png").read_bytes()[:150])
    prompts, skipped = found()
    assert prompts.pop("other_00001_.png") == "another"
    assert prompts == dict.fromkeys(["a1111.jpg", "a1111.png", "deeper/Beside.PNG"], PROMPT)
    causes = {
        "bare.png": "no prompt",
        "damaged.png": "damaged",
        "torn.png": "can't be read",
        "two.png": "several prompts",
    }
    assert skipped.keys() == causes.keys()
    assert all(cause in skipped[name] for name, cause in causes.items())


def test_a_table_finds_a_name_however_its_accent_and_space_are_stored():
    save("cafe\N{COMBINING ACUTE ACCENT} 2.png")
    Path("in/prompts.csv").write_text(f"file,prompt\nCafé\N{NO-BREAK SPACE}2.png,{PROMPT}", "utf-8")
    (task,) = read_folder(Path("in"), Path("out")).tasks
    assert task.prompt.text == PROMPT


@pytest.mark.parametrize(
    "table",
    [
        "file,prompt\na.png,{0}\ndeeper/b.png,{0}",
        "My pictures\n\nPrompt;File Name\n{0};A.PNG\n;\n{0};deeper\\b.png\n",
        "image\tcaption\na\t{0}\n./b.png\t{0}",
    ],
)
def test_a_table_as_people_save_it(table):
    save("a.png", parameters="overruled"), save("deeper/b.png")
    Path("in/Prompts.csv").write_text(table.format(PROMPT))
    assert found() == ({"a.png": PROMPT, "deeper/b.png": PROMPT}, {})


def test_the_template_mends_a_folder_and_resumes(server, capsys):
    Path("small.json").write_text(
        json.dumps(
            standins.miniature(TEMPLATES["grape_fix_my_picture"].build(), 0, server.folder).nodes
        )
    )
    standins.placeholder_files(server.folder)
    (
        save("a.png", parameters=A1111),
        save("deeper/a.png", "RGBA", parameters=A1111),
        save("bare.jpg"),
    )
    arguments = "fix", "in", "--workflow=small.json", "--output=in/out", f"--server={server.url}"
    assert command(*arguments) == 1
    assert "Skipped bare.jpg: it has no prompt" in capsys.readouterr().out
    with Image.open("in/out/fixed/deeper/a.png") as mended:
        assert (mended.mode, reader.verdicts(to_tensor(mended)[0], PROMPT)) == (
            "RGBA",
            [True, True],
        )
    assert "deeper/a.png" in Path("in/out/report.html").read_text()
    Path("in/bare.txt").write_text(PROMPT)
    Path("in/out/fixed/a.png").unlink()
    assert command(*arguments) == 0
    assert (
        len(list(Store(Path("in/out")).journal))
        == len(list(Path("in/out/fixed").rglob("*.png")))
        == 3
    )
    assert "where results go" in command("fix", "in/out/fixed", *arguments[2:])
    save("new.png", parameters=A1111)
    assert "No ComfyUI" in command(*arguments[:-1], f"--server=127.0.0.1:{free_port()}")
    assert "1 never tried" in Path("in/out/report.html").read_text()


def test_killed_twice_it_loses_and_repeats_nothing(server, tmp_path):
    trial = Trial(tmp_path / "trial", [server], 0, 16)
    trial.run((3, psutil.Popen.kill))
    trial.run((8, psutil.Popen.kill))
    trial.run()
    assert trial.tally() == {"lost": 0, "duplicated": 0, "originals_changed": 0}


@pytest.mark.parametrize(
    "text",
    [
        A1111,
        A1111.replace("\n", "\r\n"),
        f"{PROMPT}\nSteps: 20, Seed: 1",
        f"Prompt: {PROMPT}\nNegative Prompt: blurry\nSeed: 4",
        f"Positive: {PROMPT}\nNegative: a dog",
        f"{PROMPT}\nUndesired Content: a dog",
        f"{PROMPT} Negative prompt: a dog, Steps: 20",
        f"Model: Red Panda\nSeed: 4\nPrompt: {PROMPT}\nUse Lora: red dragon",
        json.dumps({"prompt": PROMPT, "model": "red panda", "width": 512}),
        json.dumps({"sui_image_params": {"prompt": PROMPT, "negativeprompt": "blurry"}}),
        json.dumps({"Prompt": PROMPT, "Negative": "blurry", "steps": 30}),
        json.dumps({"positive_prompt": PROMPT, "negative_prompt": "blurry"}),
        json.dumps({"Comment": json.dumps({"prompt": PROMPT, "uc": "blurry"})}),
    ],
)
def test_a_tools_record_is_known_wherever_it_is_kept(text):
    save("beside.png"), Path("in/beside.txt").write_bytes(text.encode())
    save("inside.png", parameters=text), save("elsewhere.png", invokeai_metadata=text)
    for name, comment in {
        "le.webp": b"UNICODE\0" + text.encode("utf-16-le"),
        "ascii.jfif": b"ASCII\0\0\0" + text.encode(),
    }.items():
        (exif := Image.Exif())[ExifTags.IFD.Exif] = {ExifTags.Base.UserComment: comment}
        save(name, exif=exif)
    prompts, skipped = found()
    assert (list(prompts.values()), skipped) == ([PROMPT] * 5, {})


def saved_graph(words):
    """With a second sampler that nothing saves."""
    graph = Graph()
    generator = graph.add("MiniatureLoader", model="generator")
    graphs.draw(graph, generator, "an unused branch", 0)
    graph.add("SaveImage", images=graphs.draw(graph, generator, words(graph), 0))
    return json.dumps(graph.nodes)


def generated(graph):
    return graph.add("TextGenerate", prompt="write a prompt")


@pytest.mark.parametrize(
    "words",
    [
        lambda g: g.add(
            "StringReplace", string="a red circle and X", find="X", replace="a green star"
        ),
        lambda g: g.add(
            "StringConcatenate", string_a="a red circle", string_b="a green star", delimiter=" and "
        ),
        lambda g: g.add("PreviewAny", source=g.add("DF_Text_Box", Text=PROMPT)),
        lambda g: g.add(
            "ComfySwitchNode",
            switch=g.add("PrimitiveBoolean", value=False),
            on_false=PROMPT,
            on_true=generated(g),
        ),
        lambda g: g.add(
            "ImpactWildcardProcessor", wildcard_text="__shapes__", populated_text=PROMPT
        ),
    ],
)
def test_a_saved_graph_gives_the_text_that_drew_this_picture(words):
    save("a.png", prompt=saved_graph(words), parameters="unknown\nNegative prompt: unknown")
    (exif := Image.Exif())[ExifTags.Base.Make] = f"Prompt: {saved_graph(words)}"
    save("b.jpg", exif=exif)
    assert found() == ({"a.png": PROMPT, "b.jpg": PROMPT}, {})


def doubled(graph):
    text = "ab"
    for _ in range(60):
        text = graph.add("StringReplace", string=text, find="a", replace="aa")
    return text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (generated, "made by a TextGenerate node"),
        (
            lambda g: g.add("DPRandomGenerator", text="a {red|blue} circle", seed=1),
            "DPRandomGenerator",
        ),
        (lambda g: g.add("Text Multiline", text="a __colour__ circle"), "Text Multiline"),
        (doubled, "over the limit"),
    ],
)
def test_a_node_whose_words_cannot_be_known_is_named(words, cause):
    save("a.png", prompt=saved_graph(words))
    assert cause in found()[1]["a.png"]


@pytest.mark.parametrize(
    "kind", ["ReferenceLatent", "TextEncodeQwenImageEdit", "VAEEncodeForInpaint"]
)
def test_the_words_of_an_edit_are_not_taken_for_the_pictures_prompt(kind):
    graph = Graph()
    loaded = graph.add("LoadImage", image="a.png")
    words, latent = (
        graph.add("CLIPTextEncode", text="Remove the dog"),
        graph.add("VAEEncode", pixels=loaded),
    )
    changed = {
        "ReferenceLatent": {"positive": graph.add(kind, conditioning=words, latent=latent)},
        "TextEncodeQwenImageEdit": {
            "positive": graph.add(kind, prompt="Remove the dog", image=loaded)
        },
        "VAEEncodeForInpaint": {"latent_image": graph.add(kind, pixels=loaded)},
    }
    sampler = graph.add(
        "KSampler", **{"positive": words, "latent_image": latent, **changed[kind]}, denoise=1
    )
    graph.add("SaveImage", images=graph.add("VAEDecode", samples=sampler))
    save("a.png", prompt=json.dumps(graph.nodes))
    assert f"edited through a {kind} node" in found()[1]["a.png"]


@pytest.mark.parametrize("kind", ["hosted editor", "repeated mask", "composited"])
def test_nor_are_those_of_a_hosted_editor_or_of_a_hidden_inpainting(kind):
    graph = Graph()
    loaded, words = graph.add("LoadImage", image="a.png"), "Remove the dog"
    latent = graph.add("VAEEncode", pixels=loaded)
    if kind == "repeated mask":
        masked = graph.add("SetLatentNoiseMask", samples=latent, mask=loaded[1])
        latent = graph.add("RepeatLatentBatch", samples=masked, amount=2)
    positive = graph.add("CLIPTextEncode", text=words)
    image = graph.add(
        "VAEDecode", samples=graph.add("KSampler", positive=positive, latent_image=latent)
    )
    if kind == "composited":
        image = graph.add("ImageCompositeMasked", destination=loaded, source=image, mask=loaded[1])
    if kind == "hosted editor":
        image = graph.add("GeminiImageNode", prompt=words, images=loaded)
    graph.add("SaveImage", images=image)
    save("a.png", prompt=json.dumps(graph.nodes))
    assert "edited through" in found()[1]["a.png"]


@pytest.mark.parametrize("kind", ["flux1-canny-dev", "flux1-depth-dev-lora", "gligen", "lumina"])
def test_a_guided_drawing_is_no_edit_and_a_preamble_is_no_part_of_the_checks(kind):
    graph, preamble = Graph(), "You are an assistant designed to generate images. <Prompt Start> "
    words = graph.add("CLIPTextEncode", text=preamble * (kind == "lumina") + PROMPT)
    given = {"positive": words, "latent_image": graph.add("EmptyLatentImage")}
    if kind == "gligen":
        given["positive"] = graph.add("GLIGENTextBoxApply", conditioning_to=words, text="a star")
    if kind.startswith("flux"):
        hint = graph.add("LoadImage", image="edges.png")
        guided = graph.add("InstructPixToPixConditioning", positive=words, pixels=hint)
        given = {"positive": guided, "latent_image": guided[2]}
    model = graph.add("UNETLoader", unet_name=f"{kind}.safetensors")
    drawn = graph.add("VAEDecode", samples=graph.add("KSampler", model=model, denoise=1, **given))
    graph.add("SaveImage", images=drawn)
    save("a.png", prompt=json.dumps(graph.nodes))
    prompts, skipped = found()
    assert skipped == {}
    assert checklist_by_rule(prompts["a.png"]).questions == checklist_by_rule(PROMPT).questions


def test_early_novelai_and_invokeai_2_are_read():
    save("novel.png", Software="NovelAI", Description=PROMPT, Comment='{"steps": 28}')
    record = {"image": {"prompt": [{"prompt": f"{PROMPT}[blurry]", "weight": 1}]}}
    save("invoke.png", **{"sd-metadata": json.dumps(record)})
    assert found() == ({"novel.png": PROMPT, "invoke.png": PROMPT}, {})


def test_bad_exif_is_named_and_xmp_is_no_record():
    save("bad.png", exif=b"a cat", parameters=A1111)
    xmp = f"<rdf:li>a dog Job ID: {'0' * 36}</rdf:li>"
    save("xmp.png", **{"XML:com.adobe.xmp": xmp}, parameters=A1111)
    prompts, skipped = found()
    assert (prompts, "EXIF data is damaged" in skipped["bad.png"]) == ({"xmp.png": PROMPT}, True)


def test_a_hosted_generator_a_bad_checksum_and_utf8_in_a_plain_chunk():
    graph = Graph()
    graph.add("SaveImage", images=graph.add("GeminiImageNode", prompt=PROMPT, seed=1))
    save("hosted.png", prompt=json.dumps(graph.nodes))
    save("utf8.png", parameters="赤い円\nSteps: 2".encode().decode("latin-1"))
    save("checksum.png", parameters="a blue circle")
    Path("in/checksum.png").write_bytes(
        Path("in/checksum.png").read_bytes().replace(b"blue", b"teal")
    )
    assert found() == (
        {"hosted.png": PROMPT, "utf8.png": "赤い円", "checksum.png": "a teal circle"},
        {},
    )


def test_a_row_is_for_the_picture_that_it_names_most_exactly():
    for name in ("1.png", "deeper/1.png", "deeper/2.png"):
        save(name)
    Path("in/other").mkdir(), save("other/2.png")
    Path("in/deeper/1.txt").write_text("its own")
    Path("in/prompts.csv").write_text("file,prompt\n1.png,the row\n2.png,which")
    prompts, skipped = found()
    assert prompts == {"1.png": "the row", "deeper/1.png": "its own"}
    assert ["several folders" in cause for cause in skipped.values()] == [True, True]


def test_what_it_cannot_keep_exact_or_enter_is_named_and_its_own_output_is_left_out(tmp_path):
    Image.new("I;16", (8, 8), 300).save("in/deep.png")
    Image.new("CMYK", (8, 8)).save("in/print.jpg")
    Path("in/linked").symlink_to(tmp_path, True)
    with open_store(Path("in/earlier"), {}):
        save("earlier/a.png", parameters=PROMPT)
    prompts, skipped = found()
    causes = {"deep.png": "16-bit", "print.jpg": "CMYK", "linked/": "a link"}
    assert (prompts, skipped.keys()) == ({}, causes.keys())
    assert all(cause in skipped[name] for name, cause in causes.items())
