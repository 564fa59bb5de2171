import pytest

from grape_moce.scripts.templates.browser import comfy_page


@pytest.fixture(
    scope="module",
    params=[False, pytest.param(True, marks=pytest.mark.long)],
    ids=["classic", "Vue nodes"],
)
def page(request, server):
    """For the files that have no page of their own."""
    with comfy_page(server, 1600, 950, request.param) as opened:
        opened.on("dialog", lambda dialog: dialog.accept())
        yield opened
