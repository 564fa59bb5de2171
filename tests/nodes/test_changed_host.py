"""A host that has lost a private name may cost speed, and never a wrong picture or a crash."""

import pytest
import torch

from grape_moce.common import compat, residency
from helpers import Fix, fails, value

MISSED = [own for own in compat.PRIVATE_NAMES if own.is_needed]


@pytest.fixture
def without(server):
    yield lambda *gone: server.fetch("/host", {"without": [own.path for own in gone]})
    server.fetch("/host", {"without": []})


def test_this_host_has_them_all(server):
    _, (report,) = Fix("red circle", "a red circle").run(server)
    assert "This ComfyUI" not in str(report)


@pytest.mark.parametrize(
    "gone",
    [*([own] for own in MISSED), compat.PRIVATE_NAMES],
    ids=lambda own: own[0].path if len(own) == 1 else "all",
)
def test_fix_image_still_mends_and_names_what_is_missing(server, without, gone):
    without(*gone)
    fix = Fix("red circle, blue square", "a red circle and no blue square").aimed()
    _, (report,) = fix.run(server)
    assert value(server, fix.graph, fix.graph.add("ReadCells", image=fix.end)) != []
    assert (report["still_wrong"], len(report["attempts"])) == ([], 2)
    assert f"This ComfyUI has no {gone[0].path.partition(':')[2]}" in str(report)


@pytest.mark.parametrize("gone", [compat.PROGRESS, compat.CONTEXT], ids=lambda own: own.path)
def test_the_open_loop_names_what_it_lacks(server, without, gone):
    without(gone)
    fix = Fix("red circle", "a red circle and a blue square", is_open=True)
    fails(server, fix.graph, fix.end, f"no {gone.path.partition(':')[2]}.*use Fix Image")


def test_a_network_that_cannot_stream_is_loaded_whole(monkeypatch):
    monkeypatch.setattr(compat, "STREAMING_LAYER", compat.PrivateName("comfy.ops:gone", ""))
    network = torch.nn.Sequential(torch.nn.Linear(2, 2))
    residency.enable_weight_streaming(network)
    assert residency.fixed_layers(network) == [network[0]]
