import json

import pytest

from grape_moce.planners.loop import report
from grape_moce.scripts.benchmarks import loop as benchmark
from grape_moce.scripts.benchmarks.world import World, checklist_for, random_prompt
from grape_moce.scripts.harness.graph import Graph
from helpers import Loop, cancel, fails, fresh, hosted, seen, start_server, value
from service import error, says


@pytest.fixture(scope="module", params=["", "--cache-classic", "--cache-none"])
def cached(request, server, tmp_path_factory):
    """A server in each cache mode."""
    if not request.param:
        yield server
        return
    with start_server(tmp_path_factory.mktemp("cached"), [request.param]) as other:
        yield other


def test_each_step_edits_the_last_result_with_a_seed_of_its_own(cached):
    image, _ = (loop := Loop()).run(cached)
    edits = seen(cached, loop.edits)
    assert [(e["step"], e["text"], *e["means"]) for e in edits] == [
        (1, "one", 0),
        (2, "two", 0.1),
        (3, "three", 0.2),
    ]
    assert image["means"] == [0.3]
    assert len({5, *(edit["seed"] for edit in edits)}) == 4
    (again := Loop()).run(cached)
    assert seen(cached, again.edits) == edits


def test_an_empty_plan_runs_and_loads_nothing(cached):
    loop, loads = Loop(steps=""), fresh()
    loader = loop.graph.add("Brighten", label=loads, image=loop.image)
    loop.wire(loop.edit, image=loader[0])
    assert loop.run(cached)[0]["means"] == [0]
    assert seen(cached, loop.edits) == seen(cached, loads) == []


def test_a_loader_outside_the_loop_runs_once(cached):
    loop, loads = Loop(), fresh()
    loop.wire(loop.edit, model=loop.graph.add("Brighten", label=loads, image=loop.image)[0])
    loop.run(cached)
    keeps_nothing = "--cache-none" in cached.process.args
    assert len(seen(cached, loop.edits)) == 3
    assert len(seen(cached, loads)) == (3 if keeps_nothing else 1)


def test_previews_and_saves_repeat_and_an_idle_branchs_do_not_run(cached):
    loop = Loop(regenerates=True)
    busy, idle, prefix = loop.watch(loop.edit), loop.watch(loop.draw), fresh()
    loop.graph.add("SaveImage", images=loop.edit, filename_prefix=prefix)
    loop.run(cached)
    assert sorted(shown["means"] for shown in seen(cached, busy)) == [[0.1], [0.2], [0.3]]
    assert len(list(cached.folder.glob(f"output/{prefix}*"))) == 3
    assert seen(cached, idle) == seen(cached, loop.draws) == []


def test_the_regenerate_verdict_takes_the_second_branch_or_says_why_not(cached):
    (loop := Loop("<REGENERATE>", regenerates=True)).run(cached)
    assert ([d["text"] for d in seen(cached, loop.draws)], seen(cached, loop.edits)) == (
        ["a cup"],
        [],
    )
    image, (report,) = Loop("<REGENERATE>").run(cached)
    assert image["means"] == [0]
    assert "nothing is connected" in report["stopped_because"]


def test_each_image_of_a_batch_has_its_own_plan(cached, service):
    service.script = [
        says(f"Feedback:\n{text}") for text in ("- a\n- b", "No changes needed.", "- c")
    ]
    loop = Loop(batch=3)
    mllm = hosted(cached, loop.graph, service, concurrency=1)
    plan = loop.graph.add("GraPEPlan", image=loop.image, prompt="p", mllm=mllm, style="naive")
    loop.wire(loop.start, plan=plan[0])
    assert loop.run(cached)[0]["means"] == [0.2, 0.01, 0.12]


def test_size_and_alpha_survive_an_editor_that_changes_both(cached):
    loop = Loop(width=33, height=17, channels=4)
    doubled = loop.graph.add("ImageScaleBy", image=loop.edit, upscale_method="area", scale_by=2.0)
    loop.wire(loop.end, image=doubled[0])
    image, _ = loop.run(cached)
    assert (image["shape"], image["last_channel"]) == ([1, 17, 33, 4], 0.75)


def test_ids_from_subgraphs_work(cached):
    loop = Loop()
    loop.graph.add("Inspect", value=loop.end, nonce=(label := fresh()))
    nested = {f"7:{node_id}": node for node_id, node in loop.graph.nodes.items()}
    for node in nested.values():
        links = {name: v for name, v in node["inputs"].items() if isinstance(v, list)}
        node["inputs"] |= {name: [f"7:{source}", slot] for name, (source, slot) in links.items()}
    cached.run(nested)
    assert seen(cached, label)[0]["means"] == [0.3]


def test_one_loop_may_be_anothers_body(cached):
    outer = Loop("a\nb")
    graph = outer.graph
    plan = graph.add("GraPEPlanFromText", text="x\ny\nz", format="lines")
    inner = graph.add("GraPEPlanIterator", image=outer.start[1], plan=plan, seed=outer.start[3])
    outer.wire(outer.edit, image=inner[1])
    outer.wire(outer.end, image=graph.add("GraPEPlanIteratorEnd", loop=inner, image=outer.edit)[0])
    assert outer.run(cached)[0]["means"] == [0.6]


def test_cancel_leaves_no_state_behind(cached):
    loop = Loop("step\n" * 8, pause=0.3)
    cancel(cached, loop.graph, loop.end, once=lambda: seen(cached, loop.edits))
    assert len(seen(cached, loop.edits)) < 8
    assert loop.run(cached)[0]["means"] == [0.8]


def test_an_unchanged_graph_or_a_new_editor_setting_costs_no_plan(server, service):
    service.script, loop = [says("Feedback:\n- a")], Loop()
    mllm = hosted(server, loop.graph, service)
    plan = loop.graph.add("GraPEPlan", image=loop.image, prompt="p", mllm=mllm, style="naive")
    loop.wire(loop.start, plan=plan[0])
    loop.run(server), loop.run(server)
    assert len(seen(server, loop.edits)) == 1
    loop.wire(loop.edit, pause=0.01)
    loop.run(server)
    assert (len(seen(server, loop.edits)), len(service.requests)) == (2, 1)
    loop.wire(mllm, seed=1)
    loop.run(server)
    assert len(service.requests) == 2


def test_a_checker_that_fails_midway_gives_the_best_image(server, service):
    service.script = [says("1. no\n2. no"), says("1. yes\n2. no"), error(402, "no credit")]
    loop = Loop(steps="")
    checklist = loop.graph.add("GraPEChecklist", text="A cup?\nA cat?", source="typed")
    loop.wire(loop.start, checker=hosted(server, loop.graph, service)[0], checklist=checklist[0])
    image, (report,) = loop.run(server)
    assert (image["means"], report["still_wrong"]) == ([0.1], ["A cat?"])
    assert "out of credit" in report["stopped_because"]


@pytest.mark.parametrize("policy", ["checked", "best_of_n"])
def test_the_graph_and_the_benchmark_take_the_same_actions(server, policy):
    actions = set()
    for seed in range(12):
        graph, prompt = Graph(), random_prompt(seed, 8)
        checklist = graph.add("GraPEChecklist", text=str(checklist_for(prompt)), source="typed")
        start = graph.add(
            "GraPEPlanIterator",
            image=graph.add("WorldGenerate", text=prompt, seed=seed),
            plan=graph.add("GraPEPlanFromText", text="", format="lines", prompt=prompt),
            seed=seed,
            checker=graph.add("WorldChecker"),
            checklist=checklist,
            policy=policy,
            replan=False,
        )
        edit = graph.add(
            "WorldEdit", image=start[1], instruction=start[2], text=prompt, seed=start[3]
        )
        again = graph.add("WorldGenerate", text=start[5], seed=start[3])
        end = graph.add("GraPEPlanIteratorEnd", loop=start, image=edit, regenerated=again)
        (told,) = json.loads(value(server, graph, end[2]))["images"]
        *_, run = benchmark.play(World(), World(), policy, prompt, seed)
        assert told | {"tag": ""} == json.loads(json.dumps(report.as_json(run)))
        actions |= {attempt["action"] for attempt in told["attempts"]}
    assert actions == {"original", "regenerate", *["edit"] * (policy == "checked")}


def test_a_large_image_a_large_batch_and_a_long_plan_work(server):
    assert Loop("a", width=4096, height=4096).run(server)[0]["shape"] == [1, 4096, 4096, 3]
    assert Loop("a", batch=16).run(server)[0]["means"] == [(10 + n) / 100 for n in range(16)]
    assert Loop("step\n" * 64).run(server)[0]["means"] == [6.4]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"steps": "step\n" * 65}, "65 steps; the limit is 64"),
        ({"width": 8193}, "limit is 8192 px"),
        ({"batch": 257}, "limit is 256"),
    ],
)
def test_past_a_limit_nothing_is_edited(server, settings, cause):
    loop = Loop(**settings)
    fails(server, loop.graph, loop.end, cause)
    assert seen(server, loop.edits) == []


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"plan": "a literal"}, "plan input needs GRAPE_PLAN"),
        ({"policy": "best_of_n"}, "needs a checker"),
    ],
)
def test_miswiring_is_named(server, inputs, cause):
    (loop := Loop()).wire(loop.start, **inputs)
    fails(server, loop.graph, loop.end, cause)
