"""ComfyUI's real page, in Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, ViewportSize, sync_playwright

from ...evaluation.client import Server

_SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Minimap.Visible": False,
    "Comfy.Graph.CanvasInfo": False,
    "Comfy.NodeSearchBoxImpl.FollowCursor": False,
}


@contextmanager
def blank_page(width: int = 1920, height: int = 1080) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=ViewportSize(width=width, height=height))
        # The page asks the web for news, and for the sizes of models.
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "file:")), lambda r: r.abort()
        )
        yield page


def wait_until_ready(page: Page) -> None:
    page.wait_for_function(
        "!!(window.app?.graph && window.LiteGraph?.registered_node_types.KSampler)", timeout=120_000
    )


@contextmanager
def comfy_page(
    server: Server, width: int = 1920, height: int = 1080, has_vue_nodes: bool = False
) -> Iterator[Page]:
    server.fetch("/settings", _SETTINGS | {"Comfy.VueNodes.Enabled": has_vue_nodes})
    with blank_page(width, height) as page:
        page.goto(server.url)
        wait_until_ready(page)
        yield page
