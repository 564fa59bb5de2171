import re
from pathlib import Path

import pytest
from PIL import Image

from grape_moce.evaluation import check, exercise
from grape_moce.evaluation.client import PromptError, Server
from grape_moce.scripts.harness.server import free_port
from grape_moce.scripts.templates import standins
from helpers import command


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_runs_on_the_demos_server_and_holds_no_private_path(server, capsys, tmp_path):
    assert command("check", "--run", f"--server={server.url}", f"--output={tmp_path}/out") == 0
    said = capsys.readouterr().out
    for line in (
        r"ComfyUI 0\.\d+",
        r"front end (1\.49\.6|as named)",
        r"\ANext: ",
        r"Remove took \d",
        "12 of 12 known",
        r"Repair '.+': kept \d",
        "memory: RAM",
        "3 of 3 ran",
    ):
        assert re.search(line, said), said
    assert Image.open("out/recipes.png").height > 1000
    for text in (said, Path("out/report.html").read_text()):
        assert str(tmp_path.parent) not in text


def test_it_calls_no_doubtful_picture_right_and_its_report_outlasts_a_failed_sheet(
    server, capsys, monkeypatch
):
    def fail(*_):
        raise PromptError("Out of memory")

    monkeypatch.setattr(check, "SHAPE_PROMPTS", ["a red circle and a cat"])
    monkeypatch.setattr(exercise, "write_recipe_sheet", fail)
    assert "Out of memory" in command("check", "--run", f"--server={server.url}", "--output=out")
    assert "a red circle and a cat: unsure." in capsys.readouterr().out
    assert Path("out/report.html").exists()


def test_a_missing_file_is_named_with_its_link(server, capsys, monkeypatch):
    monkeypatch.setattr(check, "_DEMO_WORKFLOW", Path("absent"))
    (server.folder / "models/vae/flux2-vae.safetensors").unlink(missing_ok=True)
    (server.folder / "models/checkpoints/sd_xl_base_1.0.safetensors").unlink(missing_ok=True)
    try:
        assert "Nothing can run: grape_klein lacks" in command(
            "check", "--run", f"--server={server.url}"
        )
    finally:
        standins.placeholder_files(server.folder)
    lines = capsys.readouterr().out.splitlines()
    assert "models/vae/flux2-vae.safetensors: https://" in "".join(lines[:5])
    assert len(lines) < 16


def test_a_template_is_not_ready_without_pixedits_weights(server, monkeypatch):
    node_types = server.get("/object_info")
    others = [name for name in check._FILES if name != check.PIXEDIT]
    monkeypatch.setattr(check, "_model_files", lambda server, directory: others)
    lacks = check._missing_requirements(server, node_types, "grape_paper_pixedit")
    assert [line for line in lacks if check.PIXEDIT in line]


def test_a_second_run_into_one_folder_is_run_afresh(server, monkeypatch):
    folders = []

    def trial(url, graph, prompt_node, prompts, output, censor):
        output.mkdir(parents=True)
        (output / "run.json").touch()
        folders.append(output)
        return 0

    monkeypatch.setattr(check, "run_trial", trial)
    for _ in range(2):
        command("check", "--run", f"--server={server.url}", "--output=out")
    assert [folders[0], folders[1].parent] == [Path("out")] * 2


def test_a_bad_workflow_is_named_without_its_folder(server, tmp_path):
    said = command("check", "--run", f"--server={server.url}", f"--workflow={tmp_path}/no.json")
    assert ("no.json" in said, str(tmp_path) in said) == (True, False)


def test_a_server_that_is_down_is_named():
    assert "can't be reached" in command("check", f"--server=127.0.0.1:{free_port()}")


def test_an_absent_pack_is_named(server, monkeypatch):
    fetch = Server.fetch
    monkeypatch.setattr(
        Server, "fetch", lambda own, path: fetch(own, path.replace("grape_moce", "none"))
    )
    assert "has no grape-moce" in command("check", f"--server={server.url}")


@pytest.mark.parametrize(
    "path", ["/home/ann lee/models/a.bin", "C:\\Users\\Ann Lee\\a.bin", "~/ann/a.bin"]
)
def test_an_error_loses_its_folders_and_keeps_its_links(path):
    told = check.without_paths(f"No file '{path}', see https://example.com/a/b")
    assert told == "No file '.../a.bin', see https://example.com/a/b"
