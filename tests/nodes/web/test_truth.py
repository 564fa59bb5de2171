"""The panel shows the node's picture or says that it doesn't, and loses no action."""

import re
from threading import Event

import pytest
from playwright.sync_api import expect

from helpers import Fix, add_from_search, hosted, seen, start_server, until
from pages import EARLIER, SET_WIDGET, Hand, begun, screenshot, type_in
from service import error, hang, says
from shapes import CIRCLE, SQUARE

SCENE = {1: CIRCLE, 6: CIRCLE, 11: CIRCLE, 12: SQUARE}


def test_the_actions_on_another_seeds_picture_are_kept(server, page):
    hand = begun(server, page, "a blue square")
    hand.remove_a_thing()
    first = hand.hashes
    hand.run()
    hand.remove_a_thing()
    assert hand.orders == [["remove"], ["remove"]]
    page.evaluate(SET_WIDGET, [hand.fix.seed.id, "value", 1])
    hand.run()
    assert hand.hashes == first


def test_it_follows_ctrl_z_and_redo_and_marks_a_bypassed_node(server, page):
    hand = begun(server, page, "a blue square", SCENE)
    hand.remove_a_thing()
    hand.remove_a_thing()
    hand.on_canvas("ControlOrMeta+z")
    expect(hand.attempts).to_have_count(2)
    assert hand.orders == [["remove"]]
    hand.on_canvas("ControlOrMeta+y")
    expect(hand.attempts).to_have_count(3)
    hand.bypass()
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
    hand.remove_a_thing()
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
    assert hand.orders == [done]


def test_the_dials_make_one_repair_again_and_it_survives_a_restart(server, page, tmp_path):
    hand = begun(server, page, "two red circles and a blue square", SCENE)
    ours, count = hand.hashes, hand.attempts.count()
    hand.button("Show the draft").click()
    assert hand.panel.locator(".crops").evaluate("i => i.decode().then(() => i.naturalWidth)")
    type_in(hand.panel.get_by_label("Strength"), "7")
    hand.button("Make it again").click()
    expect(hand.panel.get_by_role("alert")).to_have_text("The strength must be from 0.05 to 1.")
    assert hand.orders == []
    type_in(hand.panel.get_by_label("Strength"), "0.3")
    type_in(hand.panel.get_by_label("Grow mask"), "2")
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
    assert (hand.scene, hand.orders) == ({11: CIRCLE, 12: SQUARE}, [["remove"]])


def test_a_programs_job_on_the_same_server_leaves_the_panel_alone(server, page):
    hand = begun(server, page, "a blue square", SCENE)
    hand.button("Correct: Is there a square?").click()
    type_in(box := hand.panel.get_by_label("Correction"), "Is there a")
    other = Fix("red circle", "a green star", pause=0.5, budget=2)
    assert other.end.id == hand.fix.end.id
    other.run(server)
    page.wait_for_timeout(500)
    page.keyboard.type(" box?")
    expect(box).to_have_value("Is there a box?", timeout=2000)


def test_ask_first_says_when_the_picture_would_be_replaced(server, page):
    fix = Fix("red circle", "a green star, a blue square and a yellow triangle", ask_first=True)
    fix.wire(fix.aimed().start, may_redraw=True, repairs="sentences")
    (hand := Hand(server, page, fix)).run()
    expect(hand.panel.locator(".intention").first).to_have_text(
        "Replace the whole picture by a new one"
    )


def test_going_on_is_offered_only_while_something_is_left_to_mend(server, page):
    hand = begun(server, page, "two red circles and a blue square", SCENE)
    hand.attempts.first.click()
    expect(hand.button("Go on from here")).to_be_visible()
    hand.press("Take this one")
    hand.press("Go on from here")
    assert list(hand.scene.values()).count(CIRCLE) == 2
    expect(hand.button("Go on from here")).to_have_count(0)


def test_a_new_node_has_its_size_from_the_start(server, page):
    page.evaluate("app.extensionManager.command.execute('Comfy.NewBlankWorkflow')")
    add_from_search(page, "Fix Image", 700)
    page.evaluate("app.canvas.ds.scale = 1; app.canvas.setDirty(true, true)")
    page.wait_for_timeout(500)
    box = page.locator(".grape-moce-panel:visible").bounding_box()
    assert box["width"] > 500
    assert box["height"] > 400


def test_it_shows_a_cached_run_once_the_nodes_before_it_are_packed(server, page):
    hand = begun(server, page, "a blue square", SCENE)
    hand.fix_seeds()
    hand.run()
    page.evaluate(
        """id => {
            const source = app.graph.getNodeById(id).getInputNode(0);
            app.graph.convertToSubgraph(new Set([source]));
        }""",
        hand.fix.end.id,
    )
    hand.run()
    hand.remove_a_thing()
    assert len(hand.scene) == len(SCENE) - 1
