"""The front end that people have today. `--full` runs every test of the page on it."""

import os

from playwright.sync_api import expect

from grape_moce.scripts.templates.browser import comfy_page
from helpers import Fix, start_server
from pages import Hand


def test_the_panel_works_with_no_deprecation_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("FRONT_END", os.environ["NEWEST_FRONT_END"])
    warnings = []
    with start_server(tmp_path) as server, comfy_page(server) as page:
        page.on(
            "console", lambda said: "deprecat" in said.text.lower() and warnings.append(said.text)
        )
        fix = Fix("red circle, blue star", "a red circle and no star").aimed()
        hand = Hand(server, page, fix)
        warnings.clear()  # The page has its own, as it loads a graph.
        hand.run()
        mended = hand.hashes
        hand.attempts.first.click()
        hand.press("Take this one")
        expect(hand.status).to_contain_text("you chose this one")
        assert hand.hashes != mended
    assert warnings == []
