import json
import re

import psutil
import pytest

from grape_moce.demo import graphs
from grape_moce.demo.lessons import BLIND_SPOTS
from grape_moce.evaluation import summary
from grape_moce.evaluation.client import Server
from grape_moce.evaluation.store import Store, open_store
from grape_moce.scripts.benchmarks.sweep import Trial
from grape_moce.scripts.benchmarks.world import random_prompt
from grape_moce.scripts.templates.browser import blank_page
from helpers import DATA, command, start_server
from service import Service, says

HOSTILE = '=cmd|"<script>document.title=1</script><img src=x onerror=alert(1)>" and a red star'


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grape.json").write_text(json.dumps(graphs.grape(exact=True).nodes))
    (tmp_path / "moce.json").write_text(json.dumps(graphs.moce(exact=True).nodes))


def run(server, folder, prompts, *flags, workflow="grape.json"):
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, prompts)))
    return command(
        "run", workflow, "--prompts=prompts.jsonl", "--output=run", f"--server={server.url}", *flags
    )


def test_a_sweep_scores_every_step_and_its_report_keeps_prompts_as_text(server, tmp_path):
    prompts = [*(random_prompt(seed, 8) for seed in range(4)), ",", HOSTILE]
    assert run(server, tmp_path, prompts, "--seeds=2") == 1
    records = Store(tmp_path / "run").results()
    results = [record for record in records if "error" not in record]
    assert [record["prompt"] for record in records if "error" in record] == [",", ","]
    assert results[0]["before"]["score"] != results[1]["before"]["score"]
    dsg, curve = summary.estimates_by_measure(results)["DSG"], summary.score_by_step(results)
    assert dsg["before"].mean < dsg["after"].mean
    assert [curve[0].mean, curve[-1].mean] == pytest.approx([dsg["before"].mean, dsg["after"].mean])

    assert command("report", "run", "run/../run") == 0
    with blank_page() as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert HOSTILE in page.inner_text("body")
        assert [page.locator(tag).count() for tag in ("script", "svg", "img:not([src^=data])")] == [
            0,
            2,
            0,
        ]
        assert (
            page.locator("img").first.evaluate(
                "image => image.decode().then(() => image.naturalWidth)"
            )
            == 96
        )
    assert "\"'=cmd|" in (tmp_path / "report.csv").read_text("utf-8-sig")


def test_a_files_questions_go_to_the_judge_alone(server, tmp_path):
    assert (
        run(server, tmp_path, [{"sentence": "a red star", "question": ["Is there a moon?"]}]) == 0
    )
    (result,) = Store(tmp_path / "run").results()
    assert result["after"]["score"]["images"][0]["answers"] == [["Is there a moon?", 0]]
    assert "moon" not in json.dumps(result["loops"])


def test_resuming_collects_work_that_was_done_and_repeats_none(server, tmp_path, monkeypatch):
    prompts, submitted, submit = ["a red star", "a blue star", "a red star"], [], Server.submit
    monkeypatch.setattr(Server, "submit", lambda *given: submitted.append(submit(*given)))
    assert run(server, tmp_path, prompts[:2]) == 0
    journal = tmp_path / "run" / "results.jsonl"
    journal.write_bytes(journal.read_bytes()[:-40])
    assert run(server, tmp_path, prompts) == 0
    assert [record["prompt"] for record in Store(tmp_path / "run").journal] == prompts
    assert len(submitted) == 3


@pytest.mark.parametrize(("prompts", "seeds"), [(3, 1), (1, 3)])
def test_the_report_of_an_interrupted_run_says_how_far_it_got(
    server, tmp_path, monkeypatch, capsys, prompts, seeds
):
    def add_and_stop(*given, add=Store.add):
        add(*given)
        raise KeyboardInterrupt

    monkeypatch.setattr(Store, "add", add_and_stop)
    assert run(server, tmp_path, ["a red star"] * prompts, f"--seeds={seeds}") != 0
    assert command("report", "run", "--output=r.html") == 0
    assert "2 results were never tried" in capsys.readouterr().out
    assert "2 never tried" in (tmp_path / "r.html").read_text()


def test_ray_outlives_a_server_and_resumes_after_its_own_death(server, tmp_path, request):
    survivor = psutil.Process(server.process.pid)
    request.addfinalizer(survivor.resume)
    with start_server(tmp_path / "doomed") as doomed:
        trial = Trial(tmp_path / "trial", [doomed, server], 0, 60)
        trial.run((4, psutil.Popen.kill))
        done = trial.stored()
        trial.run(
            # While the survivor is paused, results can only be the other's, however slow that is.
            (done + 4, lambda _: survivor.suspend()),
            (done + 12, lambda _: doomed.process.kill()),
            (done + 12, lambda _: survivor.resume()),
            (done + 20, psutil.Popen.kill),
        )
    assert trial.tally()["lost"] > 0
    trial.run()
    assert trial.tally() == {"lost": 0, "duplicated": 0}
    assert {record["server"] for record in trial.store.results()} == {doomed.url, server.url}


def test_a_run_in_format_1_still_opens(capsys):
    assert command("report", DATA / "run-v1") == 0
    assert "ConceptMix fraction: before 0.786" in capsys.readouterr().out


def test_mistakes_are_named(server, tmp_path):
    (tmp_path / "page.json").write_text('{"nodes": [], "links": []}')
    with Service() as stopped:
        pass
    assert "Export (API)" in run(server, tmp_path, ["a"], workflow="page.json")
    assert "No node is titled final" in run(server, tmp_path, ["a"], "--after=final")
    assert "No ComfyUI answers" in run(stopped, tmp_path, ["a"])
    assert "another workflow" in run(server, tmp_path, ["a"], workflow="moce.json")
    assert "all failed alike" in run(server, tmp_path, [","] * 11)
    assert "limit of 200,000" in run(server, tmp_path, ["a"] * 201, "--seeds=1000")
    assert "holds no run" in command("report", ".")
    with open_store(tmp_path / "run", Store(tmp_path / "run").settings["recipe"]):
        assert "Another grape-moce" in run(server, tmp_path, ["a"])


@pytest.mark.parametrize(
    ("correct", "level"),
    [(0, 5), (1, 4), (5, 4), (6, 3), (10, 3), (11, 2), (15, 2), (16, 1), (20, 1)],
)
def test_levels(correct, level):
    assert summary.difficulty_level(correct, 20) == level


def test_fraction_pools_questions_where_dsg_averages_images():
    def result(key, passed, asked):
        image = {"passed": passed, "asked": asked, "dsg": passed / asked, "dsg_independent": 0}
        return {"key": key, "after": {"score": {"images": [image]}}}

    table = summary.estimates_by_measure([result("a-0", 1, 1), result("b-0", 1, 4)])
    means = [
        table[summary.MEASURES[name]]["after"].mean for name in ("fraction", "dsg", "full_mark")
    ]
    assert means == pytest.approx([0.4, 0.625, 0.5])


def test_mining_finds_the_planted_blind_spots(server, service, tmp_path):
    blind = [f"a {shape} | a {dot} dot" for shape, dot in BLIND_SPOTS]
    ordinary = ["a circle | a red dot", "a star | a blue dot", "a square | a green dot"]
    batches = iter([[blind[0], ordinary[0]], [blind[1], ordinary[1]], [blind[2], ordinary[2]]])

    def propose(request):
        asked = request.body["messages"][-1]["content"]
        if pair := re.search("show (.+) together with (.+?)\\.", asked):
            lines = [f"{pair[1]} holding {pair[2]}{', truly' * n}" for n in reversed(range(5))]
        else:
            lines = next(batches, blind[:1]) if "new pairs" in asked else ["other shapes and dots"]
        says("Here you are:\n" + "\n".join(f"- {line}" for line in lines))(request)

    def mine():
        flags = (
            "--profile=llm",
            "--profiles=profiles.yaml",
            "--patterns=patterns.txt",
            "--output=run",
        )
        assert command("mine", "moce.json", f"--server={server.url}", *flags) == 0
        rows = [
            line.replace('"', "").split(",")
            for line in (tmp_path / "run/ratings.csv").read_text().splitlines()
        ]
        return {f"{row[0]} | {row[1]}": (row[2], row[3]) for row in rows[1:]}

    service.script = [propose]
    (tmp_path / "profiles.yaml").write_text(f"llm: {{base_url: '{service.url}'}}")
    (tmp_path / "patterns.txt").write_text("shapes and dots")
    ratings = mine()
    assert all(ratings[pair] in [(level, "model-labelled") for level in "45"] for pair in blind)
    assert all(ratings[pair][0] in "12" for pair in ordinary)
    requests = [request.body["messages"][-1]["content"] for request in service.requests]
    assert any(
        f"like them: {blind[0]}\n" in r and f"their like: {ordinary[0]}\n" in r for r in requests
    )
    assert [sum(kind in r for r in requests) for kind in ("new patterns", "blended patterns")] == [
        1,
        1,
    ]

    (tmp_path / "run" / "overrules.csv").write_text("First;Second;Level\nA Star;a green dot;2")
    assert mine()[blind[1]] == ("2", "user")
    assert len(service.requests) == len(requests)
    assert len(list(Store(tmp_path / "run").journal)) == 6 * 20
    found = [json.loads(line) for line in (tmp_path / "run/prompts.jsonl").read_text().splitlines()]
    assert [line["prompt"] for line in found] == [blind[n].replace("|", "holding") for n in (0, 2)]


def test_a_geneval2_file_is_read_as_it_is_and_reported_by_kind(server, tmp_path):
    asked = [
        ["How many stars are in the image?", "one"],
        ["Is the star red?", "Yes"],
        ["How many circles are in the image?", "seven"],
    ]
    line = {
        "prompt": "a red star",
        "atom_count": 2,
        "vqa_list": asked,
        "skills": ["count", "attribute", "count"],
    }
    assert run(server, tmp_path, [line, {**line, "vqa_list": asked[:2]}]) == 0
    results = Store(tmp_path / "run").results()
    assert [result["after"]["score"]["soft_tifa"] for result in results] == [0, 1]
    kinds = summary.estimates_by_kind(results)
    assert {kind: row["after"].mean for kind, row in kinds.items()} == {
        "count": 0.75,
        "attribute": 1,
    }
    assert command("report", "run") == 0
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("by kind", "Soft-TIFA", "0 circles, 7 wanted"))
