"""Whatever is done in the page, the panel shows the node's picture or says that it doesn't."""

import re
from io import BytesIO
from random import Random

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from grape_moce.common.pixels.pictures import to_tensor
from helpers import until
from pages import EARLIER, begun, drop, focus, type_in
from shapes import CIRCLE, SQUARE

SCENE = {1: CIRCLE, 6: CIRCLE, 11: CIRCLE, 12: SQUARE}
DONE = re.compile("^Done:")


class Artist:
    """Does things to one workflow, and keeps the picture that was saved for each state of it."""

    def __init__(self, server, page, seed):
        self.hand, self.page, self.rng = (
            begun(server, page, "a blue square", SCENE),
            page,
            Random(seed),
        )
        self.node, self.pictures = self.hand.fix.end.id, {}
        self.hand.fix_seeds()
        self.run()

    @property
    def state(self):
        return tuple(map(self.hand.widget, ("choices", "prompt", "seed")))

    @property
    def is_bypassed(self):
        return self.page.evaluate("id => !!app.graph.getNodeById(id).mode", self.node)

    def check(self):
        self.page.wait_for_timeout(1200)
        if EARLIER not in self.hand.status.inner_text():
            assert not self.is_bypassed
            source = self.hand.panel.locator(".attempts :has(.result) img").get_attribute("src")
            png = self.page.request.get(f"{self.hand.server.url}{source}?whole").body()
            shown = to_tensor(Image.open(BytesIO(png)))
            assert torch.allclose(shown, self.pictures[self.state], atol=1.5 / 255)

    def run(self):
        """It may all come from the host's cache, and then the last saved picture stands."""
        if self.is_bypassed:
            self.hand.bypass()
        with self.page.expect_response("**/prompt") as queued:
            self.page.get_by_test_id("queue-button").click()
        self.hand.server.wait(queued.value.json()["prompt_id"])
        expect(self.hand.status).to_have_text(DONE)
        self.pictures[self.state] = self.hand.pixels

    def act(self):
        if EARLIER in self.hand.status.inner_text():
            self.run()
        self.hand.panel.locator(".thing").first.press("Enter")
        # New words make a new graph, so that the host saves a picture even after Ctrl+Z.
        words = f"a blue square {self.rng.random()}"
        type_in(self.hand.panel.get_by_label("Change it in words"), words)
        self.hand.press("Draw it again")
        self.pictures[self.state] = self.hand.pixels

    def undo(self):
        if self.hand.orders:
            self.hand.on_canvas("ControlOrMeta+z", *["ControlOrMeta+y"] * self.rng.randrange(2))

    def reword(self):
        box = self.page.locator("textarea:visible:not(.grape-moce-panel *)").first
        type_in(box, "a red circle" if self.state[1] == "a blue square" else "a blue square")
        self.hand.on_canvas()
        assert self.state[1] in ("a red circle", "a blue square")

    def reseed(self):
        before = self.hand.widget("seed")
        self.hand.next_seed()
        self.hand.on_canvas()
        assert self.hand.widget("seed") == before + 1

    def bypass(self):
        self.hand.bypass()

    def reload(self):
        self.hand.reload()

    def _go_back(self):
        self.page.locator(".workflow-tab").get_by_text(self.hand.label, exact=True).click()
        until(lambda: self._tab() == self.hand.label)
        self.page.wait_for_timeout(500)
        focus(self.page, self.node)

    def _tab(self):
        return self.page.evaluate("app.extensionManager.workflow.activeWorkflow.filename")

    def visit_another_tab(self):
        self.page.locator(".new-blank-workflow-button").click()
        expect(self.hand.panel).to_have_count(0)
        self._go_back()

    def drop_a_saved_picture(self):
        """It has the workflow's own id. What is done in its tab must stay there."""
        state, picture = self.state, self.hand.saved[-1]
        self.hand.on_canvas()
        drop(self.page, picture, 200, 850)
        until(lambda: self._tab().startswith(picture.stem))
        self.page.wait_for_timeout(500)
        focus(self.page, self.node)
        self.run()
        self.act()
        self.check()
        self._go_back()
        assert self.state == state


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2))])
def test_after_any_sequence_it_is_true_or_says_so(server, page, seed):
    artist = Artist(server, page, seed)
    others = "reword reseed bypass reload visit_another_tab drop_a_saved_picture".split()
    for name in artist.rng.sample([*["act"] * 3, "undo", "undo", *others], 11):
        before = sum(map(len, artist.hand.orders))
        getattr(artist, name)()
        artist.check()
        assert sum(map(len, artist.hand.orders)) >= before - (name == "undo"), name


def test_a_run_in_a_saved_pictures_tab_stays_there(server, page):
    artist = Artist(server, page, 0)
    artist.drop_a_saved_picture()
    expect(artist.hand.attempts).to_have_count(1)
    expect(artist.hand.status).to_have_text(DONE)
