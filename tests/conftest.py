import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

# On the path, the checkout's nodes/ would hide the host's nodes.py.
sys.path[:] = [p for p in sys.path if Path(p).resolve() != Path(__file__).resolve().parents[1]]
for name in [name for name in os.environ if name.endswith("_API_KEY")]:
    del os.environ[name]

from grape_moce.scripts.harness.server import import_host  # noqa: E402
from helpers import start_server  # noqa: E402
from service import Service  # noqa: E402

import_host()
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("quick")


def pytest_itemcollected(item):
    uses_one = {"server", "card"}.intersection(item.fixturenames)
    if uses_one or {"serve", "start_server"}.intersection(item.function.__code__.co_names):
        item.add_marker("server")


@pytest.fixture(autouse=True)
def same_random_tensors():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with start_server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def service():
    with Service() as running:
        yield running
