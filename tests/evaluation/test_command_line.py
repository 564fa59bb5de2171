"""The command loses no file, shows no password, and never ends quietly on a mistake."""

import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from grape_moce.common.files import starts_with, write_file
from grape_moce.demo import graphs
from grape_moce.evaluation import client
from grape_moce.evaluation.install import install
from grape_moce.evaluation.prompts import Prompt
from grape_moce.evaluation.store import Store
from grape_moce.evaluation.workflow import Workflow, find_node, fix_nodes, read_workflow
from grape_moce.scripts.harness.server import ROOT
from helpers import DATA, Loop, command, hosted
from service import error, raw, says


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(client, "_RETRY_PAUSES_SECONDS", (0.01,) * 4)
    Path("grape.json").write_text(json.dumps(graphs.grape(exact=True).nodes))
    Path("moce.json").write_text(json.dumps(graphs.moce(exact=True).nodes))


def run(url, prompts="a red star", *flags, workflow="grape.json", name="prompts.txt"):
    Path(name).write_text(prompts)
    return command("run", workflow, f"--prompts={name}", "--output=run", f"--server={url}", *flags)


@pytest.mark.parametrize("theirs", ["mine.csv", "mine.html"])
def test_a_report_replaces_its_own_files_and_nobody_elses(theirs):
    Path(theirs).write_text("prompt\na cat")
    assert theirs in command("report", DATA / "run-v1", "--output=mine.html")
    assert [(file.name, file.read_text()) for file in Path().glob("mine.*")] == [
        (theirs, "prompt\na cat")
    ]
    assert [command("report", DATA / "run-v1") for _ in range(2)] == [0, 0]


def test_a_one_wire_workflow_is_scored_by_the_judge_that_mends_it():
    graph = read_workflow(ROOT / "workflows" / "api" / "grape_klein.json")
    workflow = Workflow(graph, find_node(graph, "prompt"), {"after": find_node(graph, "after")})
    nodes = workflow.prepare_graph(Prompt("a cup"), 0).values()
    inputs = {node["class_type"]: node["inputs"] for node in nodes}
    assert inputs["GraPEScoreImage"]["mllm"] == inputs["GraPEFixImage"]["mllm"]


def test_a_fix_image_with_a_prompt_of_its_own_is_refused():
    graph = read_workflow(ROOT / "workflows" / "api" / "grape_klein.json")
    graph[fix_nodes(graph)[0]]["inputs"]["prompt"] = "three ducks"
    with pytest.raises(ValueError, match="has a prompt of its own"):
        Workflow(graph, find_node(graph, "prompt"), {"after": find_node(graph, "after")})


def test_a_mended_workflow_may_take_over_a_folder_of_failures_and_no_other(server):
    def with_budget(budget):
        graph = graphs.fix("a red star")
        (fix,) = (node for node in graph.nodes.values() if node["class_type"] == "GraPEFixImage")
        fix["inputs"]["budget"] = budget
        Path("own.json").write_text(json.dumps(graph.nodes))
        return run(server.url, workflow="own.json")

    assert with_budget(999) == 1
    assert with_budget(2) == 0
    assert "holds a run of another workflow" in with_budget(3)


def test_a_checklist_that_ignores_the_prompt_gets_a_warning(server, capsys):
    graph = graphs.fix()
    typed = graph.add("GraPEChecklist", text="a red circle", source="phrases")
    image = graph.nodes[graph.titled("after")]["inputs"]["images"]
    graph.add("GraPEScoreImage", image=image, mllm=graph.add("MiniatureReader"), checklist=typed)
    Path("own.json").write_text(json.dumps(graph.nodes))
    run(server.url, workflow="own.json")
    assert "scored on the same questions" in capsys.readouterr().out


def test_a_write_that_fails_leaves_the_old_file_and_no_litter(tmp_path):
    def breaking():
        yield b"ours, new"
        raise OSError("the disk is full")

    write_file(file := tmp_path / "out" / "a", b"ours, old", starts_with(b"ours"))
    with pytest.raises(OSError, match="full"):
        write_file(file, breaking(), starts_with(b"ours"))
    assert [f.read_bytes() for f in file.parent.iterdir()] == [b"ours, old"]


@pytest.mark.parametrize("theirs", ["results.jsonl", "run.json", "current.json"])
def test_a_run_leaves_a_users_files_in_its_folder(server, theirs):
    Path("run").mkdir()
    Path("run", theirs).write_text('{"mine": 1}')
    assert theirs in run(server.url)
    assert Path("run", theirs).read_text() == '{"mine": 1}'


def test_only_the_current_prompts_count(server):
    assert run(server.url, "a red stra star\na blue star\na green star") == 0
    assert run(server.url, "a green star\na red star") == 0
    results = Store(Path("run")).results()
    assert [(r["number"], r["prompt"]) for r in results] == [(1, "a green star"), (2, "a red star")]
    assert run(server.url, "a green star\na red star", "--limit=1") == 0
    assert Store(Path("run")).results() == results


def test_damaged_files_of_a_run_are_named(server):
    assert run(server.url) == 0
    assert command("report", "run") == 0
    page, png = Path("report.html").read_bytes(), next(Path("run/images").iterdir())
    png.write_bytes(png.read_bytes()[:200])
    assert png.name in command("report", "run")
    assert Path("report.html").read_bytes() == page
    Path("run/results.jsonl").write_text("[1]\n")
    assert "Line 1 of run/results.jsonl" in command("report", "run")
    Path("run/run.json").write_text("")
    assert "run/run.json is empty" in command("report", "run")


def relay(server, request):
    body = request.body if request.command == "POST" else None
    content = server.fetch(request.path, body)
    request.send_response(200)
    request.send_header("Content-Length", str(len(content)))
    request.end_headers()
    request.wfile.write(content)


def test_it_logs_in_and_never_shows_the_password(server, service, capsys):
    password = "p@ss/w#rd:1"
    token = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()

    def guard(request):
        if request.headers["Authorization"] == token:
            return relay(server, request)
        return raw(401, "")(request)

    service.script, host = [guard], f"127.0.0.1:{service.server_port}"
    told = [
        run(host),
        run(f"http://me:{password}x@{host}"),
        run(host, "a", f"--sever=me:{password}@{host}"),
    ]
    assert "asks for a login" in told[0]
    assert "Check the name and password" in told[1]
    assert run(f"me:{password}@{host}") == command("report", "run") == 0
    files = [file.read_bytes() for file in Path().rglob("*") if file.is_file()]
    assert "w#rd" not in str([told, files, capsys.readouterr()])


def test_a_proxys_502_is_retried_and_nothing_is_queued_twice(server, service):
    def flaky(request):
        if request.command == "POST":
            server.fetch(request.path, request.body)
        if request.command == "POST" or len(service.requests) % 3 == 0:
            return raw(502, "<html>Bad gateway</html>")(request)
        return relay(server, request)

    service.script = [flaky]
    assert run(f"127.0.0.1:{service.server_port}", "a red star\na blue star") == 0
    assert [request.command for request in service.requests].count("POST") == 2


def test_a_proxy_that_keeps_failing_counts_as_gone_and_no_prompt_is_blamed(server, service):
    service.script = [lambda request: relay(server, request)] * 3 + [raw(502, "")]
    told = run(f"127.0.0.1:{service.server_port}", "a red star\na blue star\na green star")
    assert "No ComfyUI answers" in told
    assert "answering 502" in told
    assert len(Store(Path("run")).results()) <= 1
    assert run(server.url, "a red star\na blue star\na green star") == 0


def test_a_loop_that_was_cut_short_fails_in_a_sweep_and_is_tried_again(server, service):
    service.script, loop = [says("1. no"), error(402, "no credit")], Loop()
    prompt = loop.graph.add("PrimitiveString", "prompt", value="")
    checklist = loop.graph.add("GraPEChecklist", text=prompt, source="typed")
    loop.wire(loop.start, checker=hosted(server, loop.graph, service)[0], checklist=checklist[0])
    loop.graph.add("PreviewImage", "after", images=loop.end)
    Path("loop.json").write_text(json.dumps(loop.graph.nodes))
    assert run(server.url, "A cup?", workflow="loop.json") == 1
    (record,) = Store(Path("run")).results()
    assert "out of credit" in record["error"]
    assert record["after"]["files"]
    service.script = [says("1. yes")]
    assert run(server.url, "A cup?", workflow="loop.json") == 0


def test_inputs_that_would_be_ignored_are_mentioned(server, capsys):
    table = {"prompts": "id,prompt,image\n1,a red star,a.png", "name": "prompts.csv"}
    assert run(server.url, **table) == 0
    assert "ignored: image." in capsys.readouterr().out
    graph = graphs.grape(exact=True)
    idle = graph.add("PrimitiveString", value="")
    Path("idle.json").write_text(json.dumps(graph.nodes))
    assert "doesn't feed" in run(server.url, "a", f"--prompt-node={idle.id}", workflow="idle.json")
    fixing = DATA.parents[1] / "workflows" / "api" / "grape_fix_my_picture.json"
    assert "a sweep loads no pictures" in run(server.url, **table, workflow=fixing)


def mine(server, service, **settings):
    Path("profiles.yaml").write_text(json.dumps({"llm": {"base_url": service.url, **settings}}))
    flags = "--profile=llm", "--profiles=profiles.yaml", "--output=run"
    return command("mine", "moce.json", f"--server={server.url}", *flags)


@pytest.mark.parametrize(
    "replies",
    [
        ["I'm sorry | I can't help with that"],
        ["a star | a green dot", "I'm sorry.\nNo.\nThat is off limits.\nAsk again.\nGoodbye."],
        ["a star | a green dot", "No.\nThat is off limits.\nAsk again.\nThanks.\nGoodbye."],
    ],
)
def test_a_refusal_is_never_rated(server, service, replies):
    service.script = list(map(says, replies))
    assert "unreadable twice" in mine(server, service)
    assert not Path("run/ratings.csv").exists()


def test_mining_keeps_to_max_calls_and_leaves_a_users_prompts(server, service):
    service.script = [says("a star | a green dot")]
    assert "made the 1 calls" in mine(server, service, max_calls=1)
    Path("run/prompts.jsonl").write_text('{"prompt": "mine"}')
    assert "prompts.jsonl is there already" in mine(server, service)
    assert len(service.requests) == 1


@pytest.fixture
def installed(tmp_path):
    (tmp_path / "custom_nodes").mkdir()
    return install(tmp_path)


@pytest.mark.parametrize("first_release", [False, True])
def test_an_update_keeps_what_the_user_changed(installed, tmp_path, capsys, first_release):
    if first_release:
        (installed / ".installed-by-grape-moce").write_text("")
        os.utime(installed / ".installed-by-grape-moce", (0, 1))
    template, code = installed / "workflows" / "grape_klein.json", installed / "common" / "seeds.py"
    ours = template.read_bytes(), code.read_bytes()
    template.write_text("my template"), code.write_text("my code")
    install(tmp_path), install(tmp_path)
    assert template.read_text() == "my template"
    assert (template.with_stem("grape_klein_updated").read_bytes(), code.read_bytes()) == ours
    assert [file.read_text() for file in installed.glob("backups/*/*/*")] == ["my code"]
    assert "grape_klein.json has your changes" in capsys.readouterr().err


def test_installing_from_the_installed_copy_changes_nothing(installed, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "grape_moce").symlink_to(installed)
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    arguments = [sys.executable, "-m", "grape_moce.evaluation", "install", tmp_path]
    assert (
        b"nothing was changed"
        in subprocess.run(arguments, env=variables, capture_output=True).stderr
    )
    assert (installed / "common" / "seeds.py").is_file()


def test_a_second_copy_is_refused(installed, tmp_path):
    shutil.move(installed, installed.with_name("My pack"))
    assert "installed already, as" in command("install", tmp_path)
    assert not installed.exists()
