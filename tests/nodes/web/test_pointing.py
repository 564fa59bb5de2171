"""Pointing at the picture in the real page, with real mouse and keyboard input."""

import json
from random import Random

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from grape_moce.common.pixels.pictures import to_tensor
from grape_moce.demo.scenes import Thing, render, to_cells
from grape_moce.scripts.templates.browser import comfy_page
from helpers import Fix, fresh, seen, start_server
from pages import SET_WIDGET, WIDGET, Hand, focus, screenshot, type_in
from shapes import CIRCLE, SQUARE

SCENE = {1: CIRCLE, 6: CIRCLE, 11: CIRCLE, 12: SQUARE}
PROMPT = "three red circles and a blue square"
SET_UPS = [
    (False, 0.8),
    *(pytest.param(own, marks=pytest.mark.long) for own in [(True, 0.8), (False, 0.6)]),
]


@pytest.fixture(scope="module", params=SET_UPS, ids=["classic", "Vue nodes", "zoomed out"])
def begin(request, server):
    has_vue_nodes, zoom = request.param
    with comfy_page(server, 1600, 950, has_vue_nodes) as page:
        page.on("dialog", lambda dialog: dialog.accept())

        def hand(fix):
            (own := Hand(server, page, fix, zoom)).run()
            return own

        yield hand


def shown(server, prompt=PROMPT, **inputs):
    return (
        Fix("red circle", prompt, repairs="aimed", **inputs).aimed().showing(server, render(SCENE))
    )


def middle(cell):
    return (cell % 4 + 0.5) / 4, (cell // 4 + 0.5) / 4


def test_each_action_is_made_as_asked_and_the_saved_workflow_makes_it_again(
    server, begin, tmp_path
):
    hand = begin(shown(server))
    original = hand.pixels
    hand.panel.get_by_text("Are there exactly three circles?").hover()
    expect(hand.panel.locator(".outlines .tag")).to_have_text(["1", "2", "3"])

    hand.click(*middle(6))
    screenshot(hand.page, "panel-menu")
    hand.press("Remove")
    assert hand.scene == {1: CIRCLE, 11: CIRCLE, 12: SQUARE}
    before, after = to_cells(torch.stack([original, hand.pixels]))
    assert torch.equal(before[[1, 11, 12]], after[[1, 11, 12]])
    expect(hand.status).to_contain_text("until you undo it. Still wrong: Are there exactly three")

    hand.reload()
    hand.click(*middle(12))
    hand.running(lambda: hand.drag(middle(12), middle(14)))
    assert hand.scene == {1: CIRCLE, 11: CIRCLE, 14: SQUARE}

    hand.reload()
    hand.click(*middle(14))
    hand.press("One more")
    assert list(hand.scene.values()).count(SQUARE) == 2
    hand.press("Undo")
    assert hand.scene == {1: CIRCLE, 11: CIRCLE, 14: SQUARE}

    hand.drag((0.25, 0.01), (0.5, 0.25))
    type_in(hand.panel.get_by_label("Change it in words"), "Change the red circle to green")
    hand.page.keyboard.press("Tab")
    expect(hand.button("Change")).to_be_focused()
    hand.running(lambda: hand.page.keyboard.press("Enter"))
    assert hand.scene == {1: Thing("green", "circle"), 11: CIRCLE, 14: SQUARE}

    earlier = hand.pixels
    hand.click(*middle(11))
    hand.press("Draw it again")
    before, after = to_cells(torch.stack([earlier, hand.pixels]))
    assert (torch.equal(before[1], after[1]), torch.equal(before[11], after[11])) == (True, False)

    saved = hand.page.evaluate("app.graphToPrompt().then((prompt) => prompt.output)")
    with start_server(tmp_path) as restarted:
        for file in (server.folder / "input").glob("*.png"):
            (tmp_path / "input" / file.name).write_bytes(file.read_bytes())
        restarted.run(saved)
        assert seen(restarted, hand.label)[-1]["hashes"] == hand.hashes


def test_it_asks_first_and_takes_the_users_word_on_outlines(server, begin):
    hand = begin(shown(server, "two red circles and a green square", ask_first=True))
    expect(hand.status).to_contain_text("Waiting")
    assert (hand.scene, hand.attempts.count()) == (SCENE, 1)
    screenshot(hand.page, "panel-waiting")
    hand.click(*middle(6))
    hand.press("Not a circle")
    expect(hand.panel.locator(".line.met", has_text="exactly two circles")).to_be_visible()
    hand.drag((0.5, 0.25), (0.75, 0.5))
    hand.press("Count as: circle")
    expect(hand.panel.locator(".line.failed", has_text="3 circles, 2 wanted")).to_be_visible()
    hand.reload()
    hand.panel.get_by_label("Mend: Is the square green?").uncheck()
    hand.press("Mend what is ticked")
    assert sorted(hand.scene.values()) == [SQUARE, CIRCLE, CIRCLE]
    hand.attempts.first.click()
    hand.press("Take this one")
    assert hand.scene == SCENE
    expect(hand.attempts.last).to_contain_text("passed over")
    hand.attempts.last.click()
    hand.press("Go on from here")
    assert sorted(hand.scene.values()) == [SQUARE, CIRCLE, CIRCLE]


def test_with_no_prompt_in_the_large_view_and_by_keyboard(server, begin):
    hand = begin(shown(server, ""))
    page = hand.page
    expect(hand.panel.locator(".status.doubtful")).to_contain_text("unchecked")
    hand.click(*middle(1))
    hand.press("Remove")
    assert 1 not in hand.scene

    hand.button("Large view").press("Enter")
    assert hand.panel.bounding_box()["width"] == 1600
    hand.button("1:1").press("Enter")
    hand.button("Zoom in").press("Enter")
    assert hand.panel.locator(".frame").bounding_box()["width"] == 2 * 96
    hand.button("Fit").press("Enter")
    hand.panel.get_by_label("Before and after").press("End")
    expect(hand.panel.locator(".before")).to_have_css("clip-path", "inset(0px 0% 0px 0px)")
    hand.panel.get_by_label("Before and after").press("Home")
    hand.button("Draw a box").press("Enter")
    for key in [
        *["ArrowRight"] * 5,
        *["ArrowUp"] * 8,
        *["Shift+ArrowRight", "Shift+ArrowDown"] * 3,
    ]:
        page.keyboard.press(key)
    screenshot(page, "panel-large")
    page.keyboard.press("Tab")
    hand.running(lambda: hand.button("Remove").press("Enter"))
    assert hand.scene == {11: CIRCLE, 12: SQUARE}
    page.keyboard.press("Escape")
    expect(page.locator("dialog.grape-moce-large")).to_have_count(0)
    expect(hand.attempts).to_have_count(3)


def test_a_refusal_changes_nothing_and_the_next_run_moves_the_seed_on(server, begin):
    hand = begin(fix := Fix("red circle", "a green star", mends=False, budget=2))
    page, seed = hand.page, [fix.seed.id, "value"]
    page.evaluate(SET_WIDGET, [fix.editor.id, "pause", 0.01])
    hand.attempts.last.click()
    hand.button("Take this one").click()
    expect(page.get_by_role("alert").filter(has_text="has changed since")).to_be_visible()
    assert (page.evaluate(WIDGET, seed), page.evaluate(WIDGET, [fix.end.id, "choices"])) == (2, "")
    page.evaluate(SET_WIDGET, [fix.editor.id, "pause", 0])
    hand.press("Take this one")
    assert page.evaluate(WIDGET, seed) == 1
    first = hand.saved[-1]
    hand.run()
    assert seen(server, fix.draws) == [1, 2]

    page.evaluate(
        "bytes => app.handleFile(new File([new Uint8Array(bytes)], 'a.png', { type: 'image/png' }))",
        list(first.read_bytes()),
    )
    focus(page, fix.end.id)
    expect(hand.panel).to_have_text("Each attempt will show here.")
    assert page.evaluate(WIDGET, seed) == 1


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.long)])
def test_whatever_is_done_to_one_picture_of_four_the_others_stay(server, begin, seed):
    fix = Fix("red circle, red circle, blue square", f"{PROMPT} and a moon", batch=4, budget=3)
    hand, rng = begin(fix.wire(fix.start, repairs="aimed").aimed()), Random(seed)
    page, panel = hand.page, hand.panel

    def point():
        panel.locator(".thing").first.press("Enter")
        hand.press(rng.choice(["Remove", "One more", "Draw it again"]))

    def correct():
        panel.get_by_role("button", name="Correct: Is").first.click()
        type_in(panel.get_by_label("Correction"), f"Is there a star? | Add a {fresh()[:4]} star")
        hand.press("Apply")

    def steer():
        hand.attempts.nth(rng.randrange(hand.attempts.count())).click()
        names = ["Take this one", "Go on from here", "Try more", "Undo"]
        if offered := [name for name in names if hand.button(name).count()]:
            hand.press(rng.choice(offered))

    def edit_the_graph():
        page.evaluate(SET_WIDGET, [fix.end.id, "budget", 4])
        panel.locator(".thing").first.press("Enter")
        hand.button("Remove").click()
        expect(page.get_by_role("alert").filter(has_text="has changed since")).to_be_visible()
        hand.button("Cancel").click()
        page.evaluate(SET_WIDGET, [fix.end.id, "budget", 3])

    for action in rng.sample(
        [point, point, correct, steer, steer, steer, edit_the_graph, hand.reload], 8
    ):
        before, number = hand.hashes, rng.randrange(4)
        panel.get_by_role("button", name=f"Image {number + 1}").click()
        action()
        assert [own == now for own, now in zip(before, hand.hashes, strict=True)].count(False) <= 1
        assert (
            before[:number] + before[number + 1 :]
            == hand.hashes[:number] + hand.hashes[number + 1 :]
        )
        panel.get_by_role("button", name=f"Image {number + 1}").click()
        result = panel.locator(".attempts button:has(.result) img").get_attribute("src")
        whole = page.request.get(f"{server.url}{result}?whole").body()
        (copy := server.folder / "result.png").write_bytes(whole)
        saved = Image.open(hand.saved[-4:][number])
        assert (to_tensor(Image.open(copy)) - to_tensor(saved)).abs().max() < 1.5 / 255
    assert json.loads(page.evaluate(WIDGET, [fix.end.id, "choices"]))["pictures"]
