import json
import time
from math import log

import pytest
from PIL import Image

from grape_moce.common.job import Job
from grape_moce.common.mllm import Message, PlannerError, Sampling
from grape_moce.evaluation.client import PromptError
from grape_moce.planners.mllms.api import ApiMLLM
from grape_moce.scripts.harness.graph import Graph
from helpers import KEY, cancel, fails, fresh, hosted, picture, value, values, write_profiles
from service import Service, error, hang, raw, says, trickle

PLAN = says("Feedback:\n1. Add a cup")


def planning(server, service, batch=1, **profile):
    graph = Graph()
    mllm, image = hosted(server, graph, service, **profile), picture(graph, batch=batch)
    return graph, graph.add("GraPEPlan", image=image, prompt="a cup", mllm=mllm, style="naive")[1]


@pytest.mark.parametrize(
    "trouble",
    [
        error(429, "slow down"),
        error(500, "oops"),
        raw(502, "<html>Bad gateway</html>"),
        raw(200, {"error": {"code": 503, "message": "upstream is busy"}}),
        says("I like this picture."),
        says("<think>Feedback: no changes needed"),
    ],
    ids=["429", "500", "502", "200 with an error", "chatter", "only thinking"],
)
def test_it_recovers_from(server, service, trouble):
    service.script = [trouble, PLAN]
    assert value(server, *planning(server, service)) == "Add a cup"
    assert len(service.requests) == 2


@pytest.mark.parametrize(
    ("trouble", "cause", "requests"),
    [
        (error(503, "down", Retry_After=0), r"failed \(503\).*down", 4),
        (error(429, "insufficient_quota"), "out of credit", 1),
        (error(402, "pay up"), "out of credit", 1),
        (error(429, "later", Retry_After=999), "wait of 999 s", 1),
        (error(404, "no such model"), "has no such model", 1),
        (raw(200, {"error": "model not loaded"}), "model not loaded", 1),
        (raw(200, "<html>Log in</html>"), "not JSON.*Log in", 1),
        (raw(200, {"choices": []}), "blocked or lost", 1),
        (says("Feedback:\n1. Add a", "length"), "cut off at 4096 tokens", 1),
        (says(None, "content_filter"), "blocked or lost", 1),
        (says("", message={"refusal": "I won't"}), "refused: I won't", 1),
        (says(""), "unreadable twice. It is blank", 2),
        (says("What a view!"), "It began: 'What a view!'", 2),
        (hang, "within 3 s", 1),
        (trickle, "within 3 s", 1),
    ],
)
def test_it_says_what_went_wrong_and_the_next_prompt_runs(
    server, service, trouble, cause, requests
):
    service.script = [trouble]
    graph, steps = planning(server, service, deadline=3)
    fails(server, graph, steps, cause)
    assert len(service.requests) == requests
    service.script = [PLAN]
    assert value(server, graph, steps) == "Add a cup"


def test_a_model_name_is_free_text_and_no_list_is_fetched(server, service):
    service.script = [PLAN]
    graph, steps = planning(server, service)
    graph.nodes["1"]["inputs"]["model"] = "released/next-year:9b"
    server.get("/object_info/GraPEApiMLLM")
    value(server, graph, steps)
    assert [request.body["model"] for request in service.requests] == ["released/next-year:9b"]


def test_retry_after_is_honoured(server, service):
    service.script = [error(429, "wait", Retry_After=1.5), PLAN]
    value(server, *planning(server, service))
    assert service.requests[1].time - service.requests[0].time >= 1.5


def test_refused_parameters_are_dropped_or_renamed(server, service):
    listed = raw(400, [{"error": {"message": 'Unknown name "seed"'}}])
    service.script = [listed, error(400, "Unsupported parameter: 'max_tokens'"), PLAN]
    value(server, *planning(server, service))
    assert {*service.requests[-1].body} == {
        "model",
        "messages",
        "temperature",
        "max_completion_tokens",
    }


def test_a_workflow_cannot_pass_the_profiles_limits(server, service):
    service.script = [PLAN]
    fails(server, *planning(server, service, 8, max_calls=3, max_tokens=50), "made the 3 calls")
    assert [request.body["max_tokens"] for request in service.requests] == [50] * 3
    fails(server, *planning(server, service, models=["cheap"]), "only these models: cheap")
    assert len(service.requests) == 3


def test_a_workflow_cannot_name_a_host(server, service):
    graph, steps = planning(server, service)
    graph.nodes["1"]["inputs"]["profile"] = service.url
    fails(server, graph, steps, "There is no profile")
    graph.nodes["1"]["inputs"]["profile"] = graph.add("PrimitiveString", value=service.url)[0]
    fails(server, graph, steps, "not a choice here|mismatch")
    assert service.requests == []


def test_a_failed_batch_does_not_pay_twice(server, service):
    service.script = [PLAN, PLAN, error(402, "pay up"), PLAN]
    graph, steps = planning(server, service, 4, concurrency=1)
    fails(server, graph, steps, "out of credit")
    assert value(server, graph, steps).count("Add a cup") == 4
    assert len(service.requests) == 5


def test_concurrency_is_bounded_and_cancel_stops_every_request(server, service):
    service.script = [hang]

    def is_saturated():
        return len(service.requests) >= 3 and time.monotonic() > service.requests[2].time + 0.3

    cancel(server, *planning(server, service, 8, concurrency=3), once=is_saturated)
    assert len(service.requests) == 3


def test_the_key_goes_to_its_own_service_and_nowhere_else(server, service):
    with Service() as elsewhere:
        for trouble, cause in [
            (error(401, f"Incorrect API key: {KEY}"), "refused the key"),
            (error(400, f"Bad header: Bearer {KEY}"), r"\[key\]"),
            (raw(307, "", Location=f"{elsewhere.url}/chat/completions"), "never followed"),
            (hang, "within 1 s"),
        ]:
            service.script = [trouble]
            fails(server, *planning(server, service, deadline=1), cause)
        cancel(server, *planning(server, service), once=lambda: len(service.requests) == 5)
        assert elsewhere.requests == []
        elsewhere.script = [PLAN]
        value(server, *planning(server, elsewhere, key_env=""))
        assert "authorization" not in elsewhere.requests[0].headers
    service.script = [says(f"Feedback:\n1. Write {KEY}")]
    graph, steps = planning(server, service, key=KEY, key_env="")
    graph.add("SaveImage", images=picture(graph), filename_prefix=(prefix := fresh()))
    assert "ApiMLLM(" in values(server, graph, steps=steps, mllm=["1", 0])["mllm"]
    assert {request.headers["authorization"] for request in service.requests} == {f"Bearer {KEY}"}
    assert "meant-for" not in "".join(str(r.headers) for r in service.requests + elsewhere.requests)
    (png,) = server.folder.glob(f"output/{prefix}*")
    assert b"GraPEApiMLLM" in png.read_bytes()
    for place in (
        png.read_bytes(),
        server.log.encode(),
        *map(server.fetch, ("/history", "/object_info")),
    ):
        assert KEY.encode() not in place
    with pytest.raises(PromptError):
        server.fetch("/userdata/..%2F__grape_moce%2Fprofiles.yaml")


def test_a_missing_key_says_where_to_put_one(server, service):
    fails(server, *planning(server, service, key_env="UNSET_KEY"), r"Set UNSET_KEY.*profiles\.yaml")


def test_a_checklist_is_one_request_with_probabilities(server, service):
    def token(word, yes):
        options = {"yes": log(yes), " No": log(1 - yes)}
        return {
            "token": word,
            "top_logprobs": [{"token": t, "logprob": p} for t, p in options.items()],
        }

    logprobs = {"content": [{"token": "1."}, token(" yes", 0.9), token(" no", 0.2)]}
    service.script = [says("1. yes\n2. no", logprobs=logprobs)]
    graph = Graph()
    checklist = graph.add("GraPEChecklist", text="A cup?\nA cat?", source="typed")
    mllm = hosted(server, graph, service)
    score = graph.add("GraPEScoreImage", image=picture(graph), mllm=mllm, checklist=checklist)
    report = json.loads(value(server, graph, score[7]))
    assert report["images"][0]["answers"] == [["A cup?", 0.9], ["A cat?", 0.2]]
    assert report["mllm"] == {"calls": 1, "input_tokens": 900, "output_tokens": 7}


def test_a_broken_profiles_file_is_named_when_queued(server, service):
    graph, steps = planning(server, service)
    write_profiles(server).write_text(f"mine:\n\tkey: {KEY}")
    assert KEY not in fails(server, graph, steps, "not valid YAML at line 2")


def ollama(tmp_path, url, **options):
    (file := tmp_path / "profiles.yaml").write_text(f"mine: {{like: ollama, base_url: '{url}'}}")
    return ApiMLLM(file, "mine", "llava", Sampling(), **options)


def test_ollama_is_watched_for_truncation_and_can_be_unloaded(tmp_path, service):
    def running(context):
        return [raw(200, {"models": [{"name": "llava:latest", "context_length": context}]})]

    service.script, long = (
        [says("ok", read=4000)],
        [Message("user", "word " * 4000, Image.new("RGB", (8, 8)))],
    )
    service.routes = {"/api/ps": running(4096), "/api/generate": [raw(200, {})]}
    with pytest.raises(PlannerError, match="OLLAMA_CONTEXT_LENGTH=16384"):
        ollama(tmp_path, service.url).reply(long, Job())
    service.routes["/api/ps"] = running(16384)
    assert ollama(tmp_path, service.url, frees_vram=True).reply(long, Job()) == "ok"
    unloads = [request.body for request in service.requests if request.path == "/api/generate"]
    assert unloads == [{"model": "llava", "keep_alive": 0}]


def test_a_server_that_has_stopped_is_named(tmp_path):
    with Service() as stopped:
        pass
    with pytest.raises(PlannerError, match="Check that it is running"):
        ollama(tmp_path, stopped.url).reply([Message("user", "hello")], Job())


def test_a_changed_profile_is_asked_again_and_an_unchanged_one_is_not(server, service):
    service.script = [PLAN]
    graph, steps = planning(server, service)
    file = server.folder / "user" / "__grape_moce" / "profiles.yaml"
    value(server, graph, steps), value(server, graph, steps)
    file.write_text(file.read_text().replace('"model": "m"', '"model": "n", "max_calls": 7'))
    value(server, graph, steps)
    file.write_text(file.read_text().replace(": 7", ": 8"))
    value(server, graph, steps)
    assert [request.body["model"] for request in service.requests] == ["m", "n"]


def test_one_broken_profile_leaves_the_others_working(server, service):
    service.script = [PLAN]
    graph, steps = planning(server, service)
    good = {graph.nodes["1"]["inputs"]["profile"]: {"base_url": service.url}}
    write_profiles(server, **good, other={"base_url": service.url, "modle": "m"})
    assert value(server, graph, steps) == "Add a cup"
    graph.nodes["1"]["inputs"]["profile"] = "other"
    fails(server, graph, steps, r"'other' in .*profiles\.yaml has an unknown setting, modle")


def test_a_huge_system_prompt_is_never_sent(server, service):
    graph, steps = planning(server, service)
    graph.nodes[steps[0]]["inputs"]["system_prompt"] = "x" * 5_000_000
    fails(server, graph, steps, "system_prompt has 5,000,000 characters; the limit is 50,000")
    assert service.requests == []


def test_a_local_server_that_changes_its_model_is_asked_again(server, service):
    graph = Graph()
    mllm = hosted(server, graph, service, key_env="", model="")
    checklist = graph.add("GraPEChecklist", text="Is it blue?", source="typed")
    plan = graph.add(
        "GraPEPlan",
        image=picture(graph),
        prompt="p",
        mllm=mllm,
        style="checklist",
        checklist=checklist,
    )

    def verdict(model, reply):
        service.routes["/v1/models"], service.script = (
            [raw(200, {"data": [{"id": model}]})],
            [says(reply)],
        )
        return value(server, Graph(dict(graph.nodes)), plan.output("verdict"))

    assert [verdict("one", "yes"), verdict("one", "no"), verdict("two", "no")] == [
        "aligned",
        "aligned",
        "edit",
    ]
