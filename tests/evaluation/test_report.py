"""The report of two runs whose every outcome is known, in a browser."""

import csv
import io
import os

import pytest
from PIL import Image

from grape_moce.evaluation.changes import JudgedImage, Pairing, PictureResult
from grape_moce.evaluation.store import open_store
from grape_moce.scripts.templates.browser import blank_page
from helpers import command

COUNT, COLOUR = "Are there exactly three ducks?", "Is the <i>bench</i> green?"
MARKUP = '<img src=x onerror="document.title=1"> & </article>{{ 7 * 7 }}'
# By prompt, for each image of its batch: the checks that failed before, and after.
FIRST = {
    "mended": [([COUNT], [])],
    "left wrong": [([COLOUR], [COLOUR])],
    MARKUP: [([], [COUNT])],
    "a batch": [([COUNT], [])] * 5 + [([], [])],
}
SECOND = {
    **FIRST,
    "mended": [([COUNT], [COUNT])],
    "left wrong": [([COLOUR], [])],
    MARKUP: [([], [])],
}
PROBES = [
    {"switch": [0], "S": [0.1, 0.9], "sketch": True},
    {"switch": [3], "S": [0.8, 0.7], "sketch": False},
]
MOCE = {
    "concepts": ["a <u>vase</u>", "soup"],
    "threshold": 0.5,
    "searches": [{"chosen": [3], "stopped_because": "passed", "probes": PROBES}],
    "images": [{"verdict": "rescued", "sentence": "Rescued at step 3."}],
    "model_calls": 14,
    "plain_model_calls": 8,
}
# WCAG 2's ratio, for each piece of text against the page.
LOWEST_CONTRAST = """() => {
    const linear = (x) => (x <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4);
    const luminance = (colour) => {
        const [r, g, b] = colour.match(/[\\d.]+/g).map((x) => linear(x / 255));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const paper = luminance(getComputedStyle(document.documentElement).backgroundColor);
    const texts = [...document.body.querySelectorAll("*")].filter((own) => own.textContent.trim());
    const inks = texts.map((own) => luminance(getComputedStyle(own)[own.tagName === "text" ? "fill" : "color"]));
    return [paper, Math.min(...inks.map((ink) => Math.max(ink / paper, paper / ink)))];
}"""
# The words of headings that lie on two lines.
BROKEN_WORDS = """() => [...document.querySelectorAll("h1, h2, h3, th")].flatMap((heading) =>
    [...heading.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE).flatMap((text) =>
        [...text.data.matchAll(/[A-Za-z]+/g)].filter((word) => {
            const range = new Range();
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            return range.getClientRects().length > 1;
        }).map(String)))"""


def score(batch):
    def image(failures):
        answers = [[check, 0.0 if check in failures else 1.0] for check in (COUNT, COLOUR)]
        passed = 2 - len(failures)
        shares = {"dsg": passed / 2, "dsg_independent": passed / 2}
        return {**shares, "passed": passed, "asked": 2, "answers": answers}

    # As the last release wrote it when no grade was asked for.
    return {"dsg": image(batch[0])["dsg"], "grade": 0.0, "images": list(map(image, batch))}


def loop(before, after):
    """Two kept edits, of which the second makes whatever change there is."""
    words = {"": before, "Tidy the grass": before, "Add a <b>pond</b>": after}
    attempts = [
        {"step": step, "kept": True, "instruction": text, "answers": dict(own["answers"])}
        for step, (text, failures) in enumerate(words.items())
        for own in score([failures])["images"]
    ]
    return {"plan": [], "chosen_step": 2, "attempts": attempts}


def write_run(folder, outcomes):
    Image.new("RGB", (512, 384), "teal").save(png := io.BytesIO(), "PNG")
    with open_store(folder, {}) as store:
        for number, (prompt, batch) in enumerate(outcomes.items(), 1):
            record = {"key": f"{number}-0", "number": number, "prompt": prompt, "seed": 0}
            for stage, failures in zip(("before", "after"), zip(*batch, strict=True), strict=True):
                files = [f"{number}-{stage}-{place}.png" for place in range(len(batch))]
                record[stage] = {"files": files, "score": score(failures)}
            record |= {"steps": [], "loops": [{"images": [loop(*own) for own in batch]}]}
            record |= {"seconds": 2.0, "samplers": [MOCE] if prompt == "mended" else []}
            files = record["before"]["files"] + record["after"]["files"]
            store.add(record, dict.fromkeys(files, png.getvalue()))
        store.add({"key": "9-0", "number": 9, "prompt": "lost", "seed": 0, "error": MARKUP}, {})


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_run(folder / "first", FIRST)
    write_run(folder / "second", SECOND)
    page = folder / "report.html"
    assert command("report", folder / "first", folder / "second", "--output", page) == 0
    return page


@pytest.fixture(scope="module")
def browser_page():
    with blank_page() as page:
        yield page


@pytest.fixture
def page(browser_page, report):
    browser_page.goto("about:blank")
    browser_page.goto(report.as_uri())
    return browser_page


def listed(page):
    return [
        text.split(". ", 1)[1] for text in page.locator("#pictures h4:visible").all_inner_texts()
    ]


def test_it_answers_the_five_questions_in_order(page):
    assert page.locator("h2").all_inner_texts()[:5] == [
        "Did it help?",
        "What got worse?",
        "What is still wrong?",
        "Which run is better?",
        "What did MoCE do?",
    ]


def test_it_counts_better_same_and_worse(page):
    assert page.locator("#tally b").all_inner_texts() == ["6", "2", "0", "1", "6", "3", "0", "0"]
    assert all(" to " in text for text in page.locator("#tally small").all_inner_texts())


def test_the_worse_come_first_with_the_check_and_the_step_that_broke_it(page):
    assert listed(page)[:3] == [MARKUP, "lost", "lost"]
    story = page.locator("#pictures .story").first.inner_text()
    assert f"Broke: {COUNT} By step 2: Add a <b>pond</b>" in story


def test_the_list_can_be_filtered_and_shows_a_whole_batch(page):
    page.get_by_label("worse").check()
    assert listed(page) == [MARKUP]
    page.get_by_label("better").check()
    assert listed(page)[:6] == ["mended", *(f"a batch image {n}" for n in range(1, 6))]
    page.get_by_label("same").check()
    assert "a batch image 6" in listed(page)
    page.get_by_label("attribute").check()
    assert listed(page) == ["left wrong"]


def test_what_is_still_wrong_is_counted_by_kind(page):
    rows = page.locator("#wrong table").first.locator("tr").all()[1:]
    cells = [row.locator("td").all_inner_texts() for row in rows]
    assert {own[0].split()[0]: own[1:] for own in cells} == {
        "count": ["9", "6", "1"],
        "attribute": ["9", "1", "1"],
    }


def test_two_runs_stand_side_by_side_with_their_paired_difference(page):
    lead = " ".join(page.locator("#compared .lead").inner_text().split())
    assert "whatever the prompt. The paired difference is +0.125" in lead
    assert "second wins 2, first wins 1, and 6 tie" in lead
    assert page.locator("#compared article").count() == 9
    one, other = (own.bounding_box() for own in page.locator("#compared img").all()[:2])
    assert (one["y"], one["x"] < other["x"]) == (other["y"], True)


def test_moce_has_its_concepts_its_step_and_a_chart_of_its_probes(page):
    search = page.locator("#moce article").first
    assert search.locator("li").all_inner_texts() == MOCE["concepts"]
    assert "Chosen step: 3" in search.inner_text()
    assert search.locator("circle").all_text_contents() == ["0.100", "0.900", "0.800", "0.700"]


def test_markup_stays_text(page):
    assert page.title() == "first, second: grape-moce report"
    assert page.locator("script, i, u, img:not([src^=data])").count() == 0


@pytest.mark.parametrize(("theme", "is_light"), [("light", True), ("dark", False)])
@pytest.mark.parametrize("width", [1200, 360])
def test_it_can_be_read_in_both_themes_and_on_a_phone(page, theme, is_light, width):
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/report-{theme}-{width}.png", full_page=True)
    paper, contrast = page.evaluate(LOWEST_CONTRAST)
    assert (paper > 0.5) == is_light
    assert contrast >= 4.5
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(BROKEN_WORDS) == []


def test_what_was_not_measured_is_blank_in_the_table(report):
    with report.with_suffix(".csv").open(encoding="utf-8-sig", newline="") as table:
        rows = list(csv.DictReader(table))
    assert {(row["before_grade"], row["after_grade"]) for row in rows} == {("", "")}
    assert [(row["after_dsg"], row["worse"]) for row in rows[2:5]] == [
        ("0.5", "1"),
        ("1.0", "0"),
        ("", ""),
    ]


def compared(tmp_path, page, first, second):
    write_run(tmp_path / "first", first), write_run(tmp_path / "second", second)
    assert (
        command("report", tmp_path / "first", tmp_path / "second", "--output", tmp_path / "r.html")
        == 0
    )
    page.goto((tmp_path / "r.html").as_uri())
    return page.locator("#compared").inner_text()


def test_no_run_wins_on_two_prompts_or_on_questions_that_ignore_the_prompt(tmp_path, browser_page):
    for count in (2, 30):
        worse, better = ({str(n): [([], own)] for n in range(count)} for own in ([COUNT], []))
        said = compared(tmp_path / str(count), browser_page, worse, better)
        assert "They can't be compared, since one asked the same questions" in said
        assert "+0.500 to +0.500" not in said


@pytest.mark.parametrize(("count", "winner"), [(2, None), (5, None), (20, "second")])
def test_a_winner_takes_enough_prompts(count, winner):
    def run(passes):
        records = ({"key": f"{n}-0", "prompt": str(n), "seed": 0} for n in range(count))
        return [
            PictureResult(own, 0, None, JudgedImage("", {own["key"]: passes}), None, [])
            for own in records
        ]

    assert Pairing.of(run(False), run(True)).winner == winner


def test_runs_that_asked_different_questions_are_not_compared():
    def run(question):
        records = ({"key": f"{n}-0", "prompt": str(n), "seed": 0} for n in range(3))
        judged = ((own, JudgedImage("", {question + own["key"]: True})) for own in records)
        return [PictureResult(own, 0, None, image, None, []) for own, image in judged]

    assert "3 pairs were asked different" in Pairing.of(run("a"), run("b")).why_no_winner
    assert "can't tell them apart" in Pairing.of(run("a"), run("a")).why_no_winner


def test_a_swapped_fault_is_changed_and_a_large_count_stays_whole(tmp_path, browser_page):
    outcomes = {"swapped": [([COUNT], [COLOUR])], "many": [([COUNT], [])] * 128}
    browser_page.set_viewport_size({"width": 380, "height": 800})
    compared(tmp_path, browser_page, outcomes, {"other": [([], [])]})
    counts = browser_page.locator("#tally b").all()[:4]
    assert [own.inner_text() for own in counts] == ["128", "0", "1", "0"]
    assert counts[0].bounding_box()["height"] == counts[1].bounding_box()["height"]
    browser_page.get_by_label("changed").check()
    assert listed(browser_page) == ["swapped"]


def test_runs_from_unlike_seeds_say_so(tmp_path, browser_page):
    for name, seed in {"a": 1, "b": 2}.items():
        with open_store(
            tmp_path / name, {"graph": {"1": {"class_type": "KSampler", "inputs": {"seed": seed}}}}
        ):
            pass
    assert command("report", tmp_path / "a", tmp_path / "b", "--output", tmp_path / "r.html") == 0
    assert "began from different seeds" in (tmp_path / "r.html").read_text()
