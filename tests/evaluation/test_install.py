"""Each way of installing, outside the checkout, and on a host without the optional libraries."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from grape_moce.demo import graphs
from grape_moce.evaluation.client import PromptError
from grape_moce.evaluation.install import install
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.harness.server import ROOT, serve
from grape_moce.scripts.templates.catalogue import TEMPLATES
from helpers import write_profiles


def call(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    folder = tmp_path_factory.mktemp("source") / "repository"
    shutil.copytree(
        ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "demo-output", "runs")
    )
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@invalid", *step, cwd=folder)
    return folder


def add_to_comfyui(way, repository, folder):
    if way == "clone":
        return call("git", "clone", repository, folder / "custom_nodes" / "My pack v1.0")
    source, site = f"git+{repository.as_uri()}", folder / "site"
    if way == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--wheel", "-o", folder, repository)
        (source,) = folder.glob("*.whl")
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        source,
    )
    (folder / "custom_nodes").mkdir()
    call(site / "bin" / "grape-moce", "install", folder, env=os.environ | {"PYTHONPATH": str(site)})
    shutil.rmtree(site)


@pytest.mark.parametrize("way", ["clone", "wheel", "git URL"])
def test_an_installed_pack_runs_the_demo_graphs(way, repository, tmp_path, service):
    add_to_comfyui(way, repository, tmp_path)
    (hider := tmp_path / "hider").mkdir()
    (hider / "sitecustomize.py").write_text(
        "import sys; sys.modules.update(openai=None, diffusers=None)"
    )
    with serve(
        tmp_path,
        {"demo": ROOT / "demo"},
        variables={"PYTHONPATH": str(hider), "HF_HUB_OFFLINE": "1"},
    ) as server:
        for graph in (graphs.grape(exact=True), graphs.moce(exact=True), graphs.rescue()):
            assert server.run(graph.nodes)["outputs"][graph.titled("after")]["images"]
        fix = graphs.fix()
        report = fix.add(
            "PreviewAny", source=[fix.nodes[fix.titled("after")]["inputs"]["images"][0], 2]
        )
        (told,) = json.loads(server.run(fix.nodes)["outputs"][report.id]["text"][0])["images"]
        assert (told["chosen_step"] > 0, told["still_wrong"]) == (True, [])
        assert any(attempt.get("regions") for attempt in told["attempts"] if attempt["kept"])
        assert any(path.endswith("/panel.js") for path in server.get("/extensions"))
        assert "Load Judge" in [entry["name"] for entry in server.get("/global_subgraphs").values()]
        assert set(TEMPLATES) in map(set, server.get("/workflow_templates").values())
        write_profiles(server, mine={"base_url": service.url})
        editing, planning = Graph(), Graph()
        editing.add(
            "PreviewAny", source=editing.add("GraPELoadDiffusersEditor", model="McGill-NLP/AURORA")
        )
        mllm = planning.add("GraPEApiMLLM", profile="mine", model="")
        planning.add("PreviewAny", source=planning.add("MoCEConcepts", prompt="p", mllm=mllm))
        for package, graph in {"diffusers": editing, "openai": planning}.items():
            with pytest.raises(PromptError, match=f"pip install {package}"):
                server.run(graph.nodes)


@pytest.mark.server
@pytest.mark.parametrize("transformers", ["transformers==4.57.6", "transformers>=5"])
def test_neither_our_requirements_nor_our_advice_on_diffusers_breaks_the_host(
    transformers, tmp_path
):
    venv.create(tmp_path)
    python = tmp_path / ("Scripts" if os.name == "nt" else "bin") / "python"

    def installed_after(*arguments):
        pip = sys.executable, "-m", "pip", "--python", python
        call(*pip, "install", "--no-compile", *arguments)
        return set(call(*pip, "freeze").split())

    hosts_own = installed_after(transformers, "pydantic~=2.0", "requests")
    assert hosts_own < installed_after("-r", ROOT / "requirements.txt")
    advise = (
        f"import runpy; print(runpy.run_path({str(ROOT / 'common' / 'extras.py')!r})"
        "['install_command']('diffusers'))"
    )
    _, arguments = call(python, "-c", advise).split(" install ")
    assert hosts_own < installed_after(*arguments.split())
    call(python, "-c", "import diffusers; from transformers import AutoConfig")


def test_install_updates_its_own_copy_and_no_other(tmp_path):
    (tmp_path / "custom_nodes").mkdir()
    target = install(tmp_path)
    for name in ("nodes/old.py", "workflows/mine.json"):
        (target / name).touch()
    install(tmp_path / "custom_nodes")
    assert [(target / name).exists() for name in ("nodes/old.py", "workflows/mine.json")] == [
        False,
        True,
    ]
    (target / ".installed-by-grape-moce").unlink()
    with pytest.raises(ValueError, match="did not make it"):
        install(tmp_path)
