import re

import pytest

from grape_moce.scripts.harness.server import ROOT
from grape_moce.scripts.templates.catalogue import TEMPLATES

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
HELP = sorted(ROOT.glob("nodes/web/docs/*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def links(page):
    """Each one that stays in the project, as a file and a heading."""
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", prose(page)):
        file, _, heading = target.partition("#")
        yield (page.parent / file).resolve() if file else page, heading


def headings(page):
    titles = re.findall(r"^#+ (.+)", prose(page), flags=re.M)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES + HELP, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file, own) for file, own in links(page) if own and own not in headings(file)] == []


def test_every_page_and_picture_is_linked_to():
    linked = {file for page in PAGES for file, _ in links(page)}
    assert {*PAGES[1:], *HELP, *ROOT.glob("docs/images/*")} - linked == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/]+/\w+\.(?:py|js))`", prose(page))
    assert [name for name in named if not (ROOT / name).is_file()] == []


def test_every_template_is_listed():
    listed = prose(ROOT / "docs" / "nodes.md")
    assert [name for name in TEMPLATES if f"`{name}`" not in listed] == []
