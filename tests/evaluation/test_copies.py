"""What `fix` leaves in fixed/."""

import csv
import io
import json
import shutil
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from grape_moce.common import files
from grape_moce.common.pixels.pictures import to_pil
from grape_moce.demo import graphs
from grape_moce.demo.judge import is_true, scene_of
from grape_moce.demo.scenes import Thing, render
from grape_moce.evaluation import copies, store
from grape_moce.evaluation.grafting import graft_repairs
from grape_moce.evaluation.opening import open_picture
from grape_moce.evaluation.tables import read_table
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.templates.browser import comfy_page
from helpers import command, fresh, seen

RIGHT, WRONG, OTHER = "a red circle", "a red circle and no star", "a green star and no circle"
FIXED = Path("out/fixed")


@pytest.fixture
def fix(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    graph = Graph()
    reader, label = graph.add("MiniatureReader"), fresh()
    fixed = graph.add(
        "GraPEFixImage",
        image=graph.add("LoadImage", image=""),
        prompt=graph.add("PrimitiveStringMultiline", "prompt", value=""),
        mllm=reader,
        locator=reader.output("locator"),
        editor=graph.add("WatchedEditor", label=label),
        painter=graph.add("DraftPainter"),
        repairs="aimed",
        seed=0,
        budget=3,
    )
    graph.add("SaveImage", "after", images=fixed, filename_prefix=label)
    Path("flow.json").write_text(json.dumps(graph.nodes))

    def run(*more, folder="in"):
        return command(
            "fix", folder, "--workflow=flow.json", "--output=out", f"--server={server.url}", *more
        )

    run.label = label
    return run


def drawing(cell=0):
    return to_pil(render({cell: Thing("red", "circle"), 15: Thing("green", "star")})[None])[0]


def put(name, prompt, picture=None, **settings):
    (picture or drawing()).save(f"in/{name}", **{"quality": 98, **settings})
    Path(f"in/{name}.txt").write_text(prompt)


def reported():
    with Path("out/report.csv").open(encoding="utf-8-sig") as table:
        return {row["picture"]: row["copy"] for row in csv.DictReader(table)}


def listed():
    return sorted(file.name for file in FIXED.iterdir())


def test_a_copy_is_the_original_but_for_the_repair(fix, server):
    (notes := PngImagePlugin.PngInfo()).add_text(
        "parameters", "x\nNegative prompt: y\nSteps: 2, Seed: 7"
    )
    (exif := Image.Exif())[ExifTags.Base.Copyright] = "Mine"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    translucent = drawing().convert("RGBA")
    translucent.putalpha(Image.fromarray(np.resize(np.arange(200, 256, dtype=np.uint8), (96, 96))))
    put(
        "alpha.png",
        WRONG,
        translucent,
        pnginfo=notes,
        exif=exif,
        dpi=(300, 300),
        icc_profile=profile,
    )
    put("keyed.png", WRONG, transparency=(255, 255, 255))
    exif[ExifTags.Base.Orientation] = 3
    put("turned.jpg", WRONG, drawing().rotate(180), exif=exif)
    put("right.jpg", RIGHT)
    assert fix() == 0
    assert listed() == ["alpha.png", "keyed.png", "right.jpg", "turned.jpg.png"]
    assert (FIXED / "right.jpg").read_bytes() == Path("in/right.jpg").read_bytes()
    for name, source in [
        ("alpha.png", "alpha.png"),
        ("keyed.png", "keyed.png"),
        ("turned.jpg.png", "turned.jpg"),
    ]:
        original, copy = Image.open(f"in/{source}").convert("RGBA"), Image.open(FIXED / name)
        original = original.rotate(180) if "turned" in name else original
        differs = (np.asarray(original) != np.asarray(copy.convert("RGBA"))).any(-1)
        assert (differs[72:, 72:].any(), differs[:48].any()) == (True, False), name
    copy = Image.open(FIXED / "alpha.png")
    assert (copy.info["icc_profile"], round(copy.info["dpi"][0])) == (profile, 300)
    assert copy.info["parameters"].endswith("Seed: 7")
    assert "star" in json.loads(copy.info["grape-moce"])["mended"][0]
    kept = Image.open(FIXED / "turned.jpg.png").getexif()
    assert (kept[ExifTags.Base.Copyright], ExifTags.Base.Orientation in kept) == ("Mine", False)
    assert not list((server.folder / "output").glob(f"{fix.label}*"))


def test_no_copy_takes_anothers_name_and_a_name_too_long_is_only_named(fix, capsys):
    names = ["cat.png", "cat-2.png", "dog.jpg", "dog.jpg.png"]
    for cell, name in enumerate(names):
        put(name, WRONG, drawing(cell))
    drawing().save(f"in/{(long := 'x' * 248)}.jpg", quality=98)
    Path(f"in/{long}.txt").write_text(WRONG)
    assert fix() == 1
    assert "its copy can't be written (File name too long)" in capsys.readouterr().out
    assert listed() == ["cat-2.png", "cat.png", "dog.jpg-2.png", "dog.jpg.png"]
    for cell, name in enumerate(names):
        assert scene_of(Image.open(FIXED / reported()[name]).convert("RGB")).keys() == {cell}
    shutil.copytree("in", "second")
    assert "Choose another --output" in fix(folder="second")


def test_a_dry_run_mends_nothing_and_a_struck_picture_is_left_alone(fix, server):
    for name in ("a.png", "b.png", "-c.png"):
        put(name, "a red circle and a blue square")
    put("right.png", RIGHT)
    assert fix("--dry-run") == 0
    assert (seen(server, fix.label), list(Path("out").rglob("*.png"))) == ([], [])
    _, *rows = Path("out/to-mend.csv").read_text("utf-8-sig").splitlines()
    assert ["blue square" in row and "Is there a square?" in row for row in rows] == [True] * 3
    # As a spreadsheet saves it, with one row deleted and one set to no.
    Path("out/to-mend.csv").write_text("File;Mend\n'-c.png;YES\nb.png;No\n")
    Path("in/a.png").rename("a.png")
    assert fix("--dry-run") == 0
    Path("a.png").rename("in/a.png")
    assert fix() == 0
    assert listed() == ["-c.png", "right.png"]
    page = Path("out/report.html").read_text("utf-8")
    assert "2 left out as you chose" in page
    assert ("a.png" in page, "skipped" in page) == (False, False)


def test_to_mend_is_the_users_file_and_a_row_follows_its_picture(fix):
    for cell, name in enumerate(("a.png", " b.png", "c.png")):
        put(name, WRONG, drawing(cell))
    assert fix("--dry-run") == 0
    typed = f"Notes;File;Mend;Prompt\ntoo dark;c.png;yes;{OTHER}\n;a.png;no;\n;b.png;yes;".encode()
    (table := Path("out/to-mend.csv")).write_bytes(typed)
    put("d.png", WRONG, drawing(3))
    for suffix in ("", ".txt"):
        Path(f"in/a.png{suffix}").rename(f"in/e.png{suffix}")
    shutil.rmtree("out/dry-run")
    assert fix("--dry-run") == 0
    assert table.read_bytes() == typed + f'\r\n"";"d.png";"yes";"{WRONG}"\r\n'.encode()
    shutil.rmtree("out/dry-run")
    assert (fix(), listed()) == (0, [" b.png", "c.png", "d.png"])
    assert list(scene_of(Image.open(FIXED / "c.png").convert("RGB"))) == [15]


def test_a_new_picture_with_a_finished_ones_name_gets_neither_its_prompt_nor_its_place(fix, capsys):
    put("a.png", WRONG)
    assert fix("--dry-run") == 0
    Path("out/to-mend.csv").write_text(f"file,prompt\na.png,{OTHER}\n")
    assert fix() == 0
    assert "With the prompt in to-mend.csv: a.png." in capsys.readouterr().out
    put("a.png", "one red circle and no star", drawing(1))
    assert fix() == 0
    assert "lists under its name: a.png." in capsys.readouterr().out
    scenes = {name: list(scene_of(Image.open(FIXED / name).convert("RGB"))) for name in listed()}
    assert scenes == {"a.png": [15], "a-2.png": [1]}


def test_a_dry_run_counts_only_what_a_real_one_would_do(fix, capsys):
    put("a.png", WRONG)
    assert fix() == 0
    put("b.png", WRONG, drawing(1))
    assert fix("--dry-run") == 0
    said = capsys.readouterr().out
    assert "1 of 2 pictures are done already.\nIt would mend 1 of the 1 that it inspected." in said


def test_a_report_that_the_user_has_saved_stops_it_before_any_copy_changes(fix):
    put("a.png", WRONG)
    assert fix() == 0
    (report := Path("out/report.csv")).write_text(mine := "run;number;my notes\n")
    put("b.png", WRONG, drawing(1))
    assert "report.csv" in fix()
    assert (listed(), report.read_text()) == (["a.png"], mine)


def test_a_mended_jpeg_keeps_its_prompt_and_claims_no_workflow(fix):
    put("a.jpg", WRONG)
    assert fix() == 0
    assert Image.open(FIXED / "a.jpg.png").info.keys().isdisjoint({"parameters", "prompt"})
    assert json.loads(Image.open(FIXED / "a.jpg.png").info["grape-moce"])["prompt"] == WRONG


def test_a_large_packed_workflow_and_an_oddly_named_text_survive_the_graft():
    (notes := PngImagePlugin.PngInfo()).add_text("workflow", workflow := "x" * 2**21, zip=True)
    notes.add_text("dpi", "high")
    drawing().save(content := io.BytesIO(), "PNG", pnginfo=notes)
    copy = graft_repairs(open_picture(content.getvalue()), drawing(), drawing(1), RIGHT, [])
    assert Image.open(io.BytesIO(copy)).info["workflow"] == workflow


def test_the_last_releases_copies_are_taken_over(fix):
    put("a.png", WRONG)
    assert fix() == 0
    (record,) = store.Store(Path("out")).journal
    shutil.copy(f"out/images/{record['after']['files'][0]}", FIXED / "a.png")
    Path("out/copies.jsonl").unlink()
    assert (fix(), listed()) == (0, ["a.png"])


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 6))]
)
def test_whatever_happens_fixed_agrees_with_the_report(fix, monkeypatch, seed):
    chance, prompts, retouched = Random(seed), {}, {}
    table, typed, finished, shades = Path("out/to-mend.csv"), [], [], iter(range(255, 0, -1))

    def add():
        name = chance.choice(["cat.png", "cat-2.png", "cat.jpg", "cat.jpg.png", "dog.png"])
        prompts[name] = chance.choice([RIGHT, WRONG, OTHER])
        picture = drawing(chance.randrange(8))
        picture.putpixel((60, 60), (255, 254, next(shades)))
        put(name, prompts[name], picture)

    def rename():
        old = chance.choice(sorted(prompts))
        new = f"{chance.randrange(10**6)}{Path(old).suffix}"
        Path(f"in/{old}").rename(f"in/{new}"), Path(f"in/{old}.txt").rename(f"in/{new}.txt")
        prompts[new] = prompts.pop(old)

    def move_away():
        if len(prompts) > 1:
            del prompts[name := chance.choice(sorted(prompts))]
            finished.append((FIXED / reported()[name]).read_bytes())
            Path(f"in/{name}").unlink(), Path(f"in/{name}.txt").unlink()

    def annotate():
        """As a spreadsheet saves it, with a column of notes."""
        add()
        assert fix("--dry-run") == 0
        shutil.rmtree("out/dry-run")
        rows = [
            [row["file"], "yes", row.get("note") or fresh()] for row in read_table(table, ["file"])
        ]
        typed.extend(row[2] for row in rows)
        table.write_text("\n".join(map(";".join, [["file", "mend", "note"], *rows])))

    def save_the_report():
        before, mine = listed(), Path("out/report.csv").read_text("utf-8-sig").replace('"', "")
        Path("out/report.csv").write_text(mine)
        assert ("report.csv" in fix(), listed()) == (True, before)
        assert Path("out/report.csv").rename("mine.csv").read_text() == mine

    def reword():
        name = chance.choice(sorted(prompts))
        prompts[name] = WRONG if prompts[name] != WRONG else OTHER
        Path(f"in/{name}.txt").write_text(prompts[name])

    def retouch():
        file = FIXED / chance.choice(sorted(reported().values()))
        Image.new("RGB", (8, 8), chance.randrange(255)).save(content := io.BytesIO(), "PNG")
        file.write_bytes(retouched.setdefault(file, content.getvalue()))

    def kill():
        """Just before or just after one of its writes."""
        chance.choice([add, reword])()
        left = [chance.randrange(1, 14)]

        def dying(write):
            def wrapped(*given):
                for step in (lambda: None, lambda: write(*given)):
                    step()
                    left[0] -= 1
                    if not left[0]:
                        raise Killed

            return wrapped

        with monkeypatch.context() as patch:
            patch.setattr(store.Journal, "add", dying(store.Journal.add))
            patch.setattr(copies, "write_file", dying(files.write_file))
            with suppress(Killed):
                fix()

    acts = [add, add, rename, reword, retouch, kill, kill, move_away, annotate, save_the_report]
    for act in [add, add, *chance.sample(acts * 2, 20)]:
        act()
        originals = {file: file.read_bytes() for file in Path("in").iterdir()}
        assert fix() == 0
        assert all(
            file.read_bytes() == content for file, content in (originals | retouched).items()
        )
        shown = reported()
        assert shown.keys() == prompts.keys()
        assert set(listed()) >= {*shown.values(), *(file.name for file in retouched)}
        assert set(finished) <= {file.read_bytes() for file in FIXED.iterdir()}
        assert [note for note in typed if note not in table.read_text()] == []
        results = {own["name"]: own for own in store.Store(Path("out")).results()}
        for name, copy in shown.items():
            if FIXED / copy not in retouched:
                ours, after = (
                    Image.open(own).convert("RGB")
                    for own in (FIXED / copy, f"out/images/{results[name]['after']['files'][0]}")
                )
                # A host may decode a JPEG in its own way.
                assert ours.tobytes() == after.tobytes() or name.endswith(".jpg")
                assert scene_of(ours) == scene_of(after)
                assert is_true(scene_of(ours), "Is there a star?") == (prompts[name] != WRONG)


def test_a_mended_copy_opens_its_originals_workflow(fix, server):
    workflow = json.loads(
        Path(graphs.__file__).with_name("workflows").joinpath("moce_miniature.json").read_text()
    )
    (notes := PngImagePlugin.PngInfo()).add_text("workflow", json.dumps(workflow))
    (exif := Image.Exif())[ExifTags.Base.Make] = f"workflow:{json.dumps(workflow)}"
    put("a.png", WRONG, pnginfo=notes), put("b.webp", WRONG, exif=exif, lossless=True)
    assert (fix(), listed()) == (0, ["a.png", "b.webp.png"])
    with comfy_page(server) as page:
        for name in listed():
            page.evaluate("app.graph.clear()")
            page.locator("#comfy-file-input").set_input_files(FIXED / name)
            page.wait_for_function(
                "app.graph.nodes.some((node) => node.type === 'MoCEAutoSampler')"
            )
            assert page.evaluate("app.graph.nodes.length") == len(workflow["nodes"])
