import json
import re
import subprocess
import sys

import pytest
import tomllib

from grape_moce.common.outputs import OUTPUTS
from grape_moce.scripts.harness.server import ROOT
from grape_moce.scripts.templates import help
from helpers import DATA


@pytest.fixture(scope="module")
def nodes(server):
    return {
        name: node
        for name, node in server.get("/object_info").items()
        if name.startswith(("GraPE", "MoCE"))
    }


def outline(node):
    def kind(name):
        spec = {**node["input"]["required"], **node["input"].get("optional", {})}[name]
        return f"{spec[0]} with a control" if spec[1].get("control_after_generate") else spec[0]

    order = node["input_order"]
    return {
        **{
            part: [f"{name}: {kind(name)}" for name in order.get(part, [])]
            for part in ("required", "optional")
        },
        "outputs": [
            f"{name}: {socket}"
            for name, socket in zip(node["output_name"], node["output"], strict=True)
        ],
    }


def test_released_schemas_are_only_ever_appended_to(nodes):
    released = json.loads((DATA / "schemas.json").read_text())
    assert nodes.keys() == released.keys()
    for name, then in released.items():
        now = outline(nodes[name])
        assert now["required"] == then["required"]
        assert all(now[part][: len(then[part])] == then[part] for part in ("optional", "outputs"))


def test_every_socket_has_a_tooltip_and_every_node_a_current_help_page(server, nodes):
    for file, text in help.pages(nodes):
        assert not re.search(r": None$|^\|", text, re.M)
        assert max(map(len, re.findall(r"\S+", text))) < 45
        assert server.fetch(f"/extensions/grape-moce/docs/{file.name}").decode() == text


def test_the_menu_opens_on_the_main_nodes(nodes):
    first = {name for name, node in nodes.items() if node["category"] == "grape-moce"}
    assert first == {
        "GraPEFixImage",
        "GraPEPlan",
        "GraPEPlanIterator",
        "GraPEPlanIteratorEnd",
        "MoCESampler",
        "MoCEAutoSampler",
    }


def test_the_names_of_outputs_are_the_servers(server):
    every = server.get("/object_info")
    assert {
        kind: every[kind]["output_name"][: len(own)] for kind, own in OUTPUTS.items()
    } == OUTPUTS


def test_both_lists_of_dependencies_agree_and_pin_nothing():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert listed == (ROOT / "requirements.txt").read_text().split()
    assert all(re.fullmatch(r"(?!torch|transformers)\w+>=[\d.]+", line) for line in listed)


def test_the_command_line_needs_no_torch():
    check = "import sys; from grape_moce.evaluation import check, commands, fix; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
