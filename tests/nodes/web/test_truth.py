"""The panel shows the node's picture or says that it doesn't, and loses no action."""

import json
import re
from random import Random
from threading import Event

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from grape_moce.common.pixels.pictures import to_tensor
from grape_moce.demo.scenes import render
from grape_moce.scripts.templates.browser import comfy_page
from helpers import Fix, hosted, seen, start_server, until
from pages import SET_WIDGET, WIDGET, Hand, focus, screenshot, type_in
from service import error, hang, says
from shapes import CIRCLE, SQUARE

SCENE = {1: CIRCLE, 6: CIRCLE, 11: CIRCLE, 12: SQUARE}
EARLIER = "This is an earlier run"


@pytest.fixture(
    scope="module",
    params=[False, pytest.param(True, marks=pytest.mark.long)],
    ids=["classic", "Vue nodes"],
)
def page(request, server):
    with comfy_page(server, 1600, 950, request.param) as opened:
        opened.on("dialog", lambda dialog: dialog.accept())
        yield opened


def begun(server, page, prompt="", scene=None, **inputs):
    """After one run. Without a `scene`, each press of Run draws another picture."""
    fix = Fix("red circle, red circle, red circle, blue square", prompt, **inputs).aimed()
    (hand := Hand(server, page, fix.showing(server, render(scene)) if scene else fix)).run()
    return hand


def orders(hand):
    choices = json.loads(hand.page.evaluate(WIDGET, [hand.fix.end.id, "choices"]) or "{}")
    return [[order["do"] for order in some] for some in choices.get("pictures", {}).values()]


def remove_a_thing(hand):
    hand.panel.locator(".thing").first.press("Enter")
    hand.press("Remove")


def on_canvas(hand, *keys):
    hand.page.mouse.click(200, 850)
    for key in keys:
        hand.page.keyboard.press(key)
        hand.page.wait_for_timeout(1000)
    focus(hand.page, hand.fix.end.id)


def shown(hand):
    source = hand.panel.locator(".attempts button:has(.result) img").get_attribute("src")
    copy = hand.server.folder / "shown.png"
    copy.write_bytes(hand.page.request.get(f"{hand.server.url}{source}?whole").body())
    return to_tensor(Image.open(copy))


def is_close(one, other):
    return torch.allclose(one, other, atol=1.5 / 255)


def test_the_actions_on_another_seeds_picture_are_kept(server, page):
    hand = begun(server, page, "a blue square")
    remove_a_thing(hand)
    first = hand.hashes
    hand.run()
    remove_a_thing(hand)
    assert orders(hand) == [["remove"], ["remove"]]
    page.evaluate(SET_WIDGET, [hand.fix.seed.id, "value", 1])
    hand.run()
    assert hand.hashes == first


def test_it_follows_ctrl_z_and_redo_and_marks_a_bypassed_node(server, page):
    hand = begun(server, page, "a blue square", SCENE)
    remove_a_thing(hand)
    remove_a_thing(hand)
    on_canvas(hand, "ControlOrMeta+z")
    expect(hand.attempts).to_have_count(2)
    assert orders(hand) == [["remove"]]
    on_canvas(hand, "ControlOrMeta+y")
    expect(hand.attempts).to_have_count(3)
    page.evaluate("id => app.canvas.selectNode(app.graph.getNodeById(id))", hand.fix.end.id)
    page.locator("#graph-canvas").press("ControlOrMeta+b")
    expect(hand.status).to_contain_text(EARLIER)


def test_ticks_and_typed_words_hold_and_a_strike_changes_only_the_count(server, page):
    hand = begun(server, page, "two red circles and a green square", SCENE, ask_first=True)
    tick = hand.panel.get_by_label("Mend: Is the square green?")
    tick.uncheck()
    hand.click(0.375, 0.125)
    expect(tick).not_to_be_checked()
    type_in(words := hand.panel.get_by_label("Change it in words"), "make it tall")
    page.evaluate(SET_WIDGET, [hand.fix.end.id, "budget", 7])
    hand.button("Change").click()
    expect(hand.panel.get_by_role("alert")).to_contain_text("has changed since")
    expect(words).to_have_value("make it tall")
    page.evaluate(SET_WIDGET, [hand.fix.end.id, "budget", 8])
    hand.button("Cancel").click()
    hand.press("Mend what is ticked")
    mended = hand.hashes
    hand.attempts.first.click()
    hand.click(0.375, 0.125)
    hand.press("Not a circle")
    assert hand.hashes == mended


def test_an_action_goes_through_an_extension_that_adds_a_wire_as_run_does(server, page):
    fix = Fix("red circle, blue square", "a blue square").aimed()
    locator = fix.graph.nodes[fix.end.id]["inputs"].pop("locator")
    hand = Hand(server, page, fix)
    page.evaluate(
        """([id, wire]) => {
            const { queuePrompt, graphToPrompt } = app;
            let isQueueing = false;
            app.queuePrompt = (...args) => {
                isQueueing = true;
                return queuePrompt.apply(app, args).finally(() => isQueueing = false);
            };
            app.graphToPrompt = async (...args) => {
                const prompt = await graphToPrompt.apply(app, args);
                if (isQueueing) prompt.output[id].inputs.locator = wire;
                return prompt;
            };
            window.restore = () => Object.assign(app, { queuePrompt, graphToPrompt });
        }""",
        [fix.end.id, locator],
    )
    hand.run()
    remove_a_thing(hand)
    page.evaluate("() => { restore() }")
    expect(hand.attempts).to_have_count(2)


def test_a_judge_that_fails_at_once_has_its_cause_in_the_panel(server, page, service):
    fix, service.script = Fix("red circle", "a red circle"), [error(402, "no credit")]
    hand = Hand(server, page, fix.wire(fix.start, mllm=hosted(server, fix.graph, service).first))
    page.evaluate("app.refreshComboInNodes()")
    page.get_by_test_id("queue-button").click()
    expect(hand.status).to_contain_text(re.compile("judge.*no credit", re.S))
    expect(hand.button("Go on from here")).to_have_count(0)


def test_it_says_that_it_is_working_and_stops_while_a_slow_judge_is_busy(server, page, service):
    fix, may_answer = Fix("red circle", "", mends=False, checks="Is it night?"), Event()

    def slowly(request):
        may_answer.wait(60)
        (hang if seen(server, fix.edits) else says("1. no"))(request)

    service.script = [slowly]
    hand = Hand(server, page, fix.wire(fix.start, mllm=hosted(server, fix.graph, service).first))
    page.evaluate("app.refreshComboInNodes()")
    page.get_by_test_id("queue-button").click()
    expect(hand.panel).to_contain_text(re.compile("Working|Queued"))
    may_answer.set()
    expect(hand.attempts).to_have_count(1)
    until(lambda: seen(server, fix.edits))
    hand.press("Stop and keep the best")
    expect(hand.status).to_contain_text("you stopped it")


def test_every_action_can_be_done_by_keyboard_alone(server, page):
    hand = begun(server, page, "three red circles and a blue square", SCENE)
    name_in_focus = "document.activeElement.ariaLabel ?? document.activeElement.innerText"

    def tab_to(name):
        """From a box outside the panel, so no control on the way may trap the focus."""
        page.locator("textarea:visible:not(.grape-moce-panel *)").last.focus()
        for _ in range(120):
            page.keyboard.press("Tab")
            if page.evaluate(name_in_focus).strip() == name:
                return
        pytest.fail(f"Tab never reached {name}.")

    def enter(name):
        tab_to(name)
        page.keyboard.press("Enter")

    def order(*names, keys=(), words=""):
        for name in names[:-1]:
            enter(name)
        for key in keys:
            page.keyboard.press(key)
        if words:
            tab_to("Change it in words")
            page.keyboard.type(words)
        hand.running(lambda: enter(names[-1]))

    order("square 1", "Move it here", keys=["ArrowRight"] * 25)
    assert hand.scene == {1: CIRCLE, 6: CIRCLE, 11: CIRCLE, 14: SQUARE}
    order("circle 1", "Remove")
    order("Another try")
    order("square 1", "One more")
    order("square 1", "Draw it again")
    order("circle 1", "Change", words="Change the red circle to green")
    order("circle 1", "Not a circle")
    order("Draw a box", "Count as: circle")
    order("Undo")
    order("0 original", "Take this one")
    assert hand.scene == SCENE
    done = ["move", "remove", "again", "copy", "redraw", "change", "strike", "take"]
    assert orders(hand) == [done]


def test_the_dials_make_one_repair_again_and_it_survives_a_restart(server, page, tmp_path):
    hand = begun(server, page, "two red circles and a blue square", SCENE)
    ours, count = hand.hashes, hand.attempts.count()
    hand.button("Show the draft").click()
    assert hand.panel.locator(".crops").evaluate("i => i.decode().then(() => i.naturalWidth)")
    type_in(hand.panel.get_by_label("Strength"), "7")
    hand.button("Make it again").click()
    expect(hand.panel.get_by_role("alert")).to_have_text("The strength must be from 0.05 to 1.")
    assert orders(hand) == []
    type_in(hand.panel.get_by_label("Strength"), "0.3")
    type_in(hand.panel.get_by_label("Grow the mask"), "2")
    screenshot(page, "panel-dials")
    hand.press("Make it again")
    assert (hand.hashes != ours, hand.attempts.count()) == (True, count + 1)
    hand.press("Another try")
    hand.button("Show the draft").click()
    expect(hand.panel.get_by_label("Strength")).to_have_value("0.3")

    saved = page.evaluate("app.graphToPrompt().then((prompt) => prompt.output)")
    with start_server(tmp_path) as restarted:
        for file in (server.folder / "input").glob("*.png"):
            (tmp_path / "input" / file.name).write_bytes(file.read_bytes())
        restarted.run(saved)
        assert seen(restarted, hand.label)[-1]["hashes"] == hand.hashes


def test_shift_click_adds_a_part_to_the_selection(server, page):
    hand = begun(server, page, "a blue square", SCENE)
    hand.click(0.375, 0.125)
    page.keyboard.down("Shift")
    hand.click(0.625, 0.375)
    page.keyboard.up("Shift")
    hand.press("Remove")
    assert (hand.scene, orders(hand)) == ({11: CIRCLE, 12: SQUARE}, [["remove"]])


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.long)])
def test_after_any_sequence_it_is_true_or_says_so(server, page, seed):
    hand, rng = begun(server, page, "a blue square", SCENE), Random(seed)
    node, pictures = hand.fix.end.id, {}

    def state():
        return tuple(page.evaluate(WIDGET, [node, name]) for name in ("choices", "prompt"))

    def act():
        if EARLIER in hand.status.inner_text():
            hand.run()
        else:
            hand.panel.locator(".thing").first.press("Enter")
            # New words make a new graph, so that the host saves a picture even after Ctrl+Z.
            type_in(hand.panel.get_by_label("Change it in words"), f"a blue square {rng.random()}")
            hand.press("Draw it again")
        pictures[state()] = hand.pixels

    def undo():
        if orders(hand):
            on_canvas(hand, "ControlOrMeta+z", *["ControlOrMeta+y"] * rng.randrange(2))

    def reword():
        prompt = rng.choice(["a blue square", "a red circle"])
        type_in(page.get_by_placeholder("prompt", exact=True).locator("visible=true"), prompt)
        on_canvas(hand)

    def visit_another_tab():
        for command in ("Comfy.NewBlankWorkflow", "Workspace.CloseWorkflow"):
            page.evaluate("command => app.extensionManager.command.execute(command)", command)
        page.wait_for_function("id => !!app.graph.getNodeById(id)", arg=node)
        focus(page, node)

    pictures[state()] = hand.pixels
    for action in rng.sample([*[act] * 4, undo, undo, reword, visit_another_tab, hand.reload], 9):
        before = sum(map(len, orders(hand)))
        action()
        page.wait_for_timeout(1200)
        assert sum(map(len, orders(hand))) >= before - (action is undo)
        assert EARLIER in hand.status.inner_text() or is_close(shown(hand), pictures[state()])
