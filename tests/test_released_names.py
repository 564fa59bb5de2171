"""Each name that a release's tests, demo and benchmarks import, with its arguments."""

import inspect
import json
import subprocess
import sys
from importlib import import_module

import pytest

from helpers import DATA

RELEASED = json.loads((DATA / "released-names.json").read_text())


@pytest.mark.parametrize("path", RELEASED)
def test_it_imports_from_its_old_path_and_takes_its_old_arguments(path):
    for name, arguments in RELEASED[path].items():
        found = getattr(import_module(f"grape_moce.{path}"), name)
        if arguments is not None:
            now = list(inspect.signature(found).parameters.values())
            assert [parameter.name for parameter in now[: len(arguments)]] == arguments, name
            assert all(new.default is not new.empty for new in now[len(arguments) :]), name


def test_old_paths_work_as_a_programs_first_import():
    program = "from grape_moce.planners import policy; from grape_moce.planners.loop import Run; policy.Rules(())"
    subprocess.run([sys.executable, "-c", program], check=True)
