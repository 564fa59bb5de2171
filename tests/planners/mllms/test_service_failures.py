"""What services really answer when they can't or won't, and what comes of it."""

import json
import time

import pytest

from grape_moce.common.job import Job
from grape_moce.common.mllm import Message, PlannerError
from grape_moce.planners.mllms.api import ApiMLLM
from grape_moce.planners.mllms.failures import Failure
from helpers import KEY, fresh
from service import error, raw, says

HELLO = [Message("user", "hello")]


@pytest.fixture
def connect(tmp_path, service):
    def made(**settings):
        profile = {"base_url": service.url, "key": KEY, "model": "m", **settings}
        (file := tmp_path / "profiles.yaml").write_text(json.dumps({(name := fresh()): profile}))
        return ApiMLLM(file, name)

    return made


def test_refusals_are_remembered_and_leave_every_retry(service, connect):
    outages = [error(503, "temporarily suspended", Retry_After=0)] * 3

    def picky(request):
        refusals = {
            "temperature": error(400, "Unsupported value: 'temperature'"),
            "logprobs": error(403, "You are not allowed to request logprobs from this model"),
            "max_tokens": error(
                400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'"
            ),
        }
        refused = [refusal for name, refusal in refusals.items() if name in request.body]
        (refused[0] if refused else outages.pop() if outages else says("1. yes"))(request)

    service.script, mllm = [picky], connect()
    for requests in (7, 8):
        assert mllm.look(None, ["A cup?"], Job(fresh()))("A cup?") == 1
        assert len(service.requests) == requests


def test_a_service_that_knows_neither_name_for_the_limit_is_not_asked_for_ever(service, connect):
    service.script = [error(400, "Unsupported: max_tokens, max_completion_tokens")]
    with pytest.raises(PlannerError, match="Unsupported"):
        connect().reply(HELLO, Job(fresh()))
    assert len(service.requests) == 2


@pytest.mark.parametrize(
    ("said", "headers", "seconds"),
    [
        ("Quota exceeded. Please retry in 28.5s.", {}, 28.5),
        ({"details": [{"retryDelay": "28s"}]}, {}, 28),
        ("Please try again in 1m30s. See our 2 guides", {}, 90),
        ("Please try again in 250ms", {}, 0.25),
        ("Please retry after 20 seconds", {}, 20),
        ("Please retry in 28s", {"retry-after-ms": "1500"}, 1.5),
        ("Please try again later", {}, None),
    ],
)
def test_a_wait_is_read_wherever_it_is_asked_for(said, headers, seconds):
    assert Failure.of(429, said, headers).wait == seconds


def test_a_wait_in_the_body_is_sat_out(service, connect):
    service.script, started = [error(429, "Please retry in 1.2s"), says("hi")], time.monotonic()
    assert connect().reply(HELLO, Job(fresh())) == "hi"
    assert time.monotonic() - started > 1.2


@pytest.mark.parametrize(
    ("trouble", "settings", "cause"),
    [
        (
            error(403, "Your input was flagged for violence"),
            {},
            "does not allow.*flagged for violence",
        ),
        (error(401, "Missing header"), {"key": ""}, r"has no key.*profiles\.yaml"),
        (error(429, "Monthly spend limit reached"), {}, "out of credit"),
        (error(429, "Please retry in 28s"), {"deadline": 5}, "wait of 28 s"),
        (error(400, "model name is missing"), {"model": ""}, "Type one in the node's model box"),
        (raw(400, ""), {"model": ""}, "name one"),
        (says("1. Add a", "abort"), {}, "blocked or lost.*abort"),
        (says("1. Add a", "SAFETY"), {}, "blocked or lost"),
        (says("1. Add a", "model_length"), {}, "cut off"),
        (says("1. Add a", "MAX_TOKENS"), {}, "cut off"),
        (says("1. Add a", native_finish_reason="MAX_TOKENS"), {}, "cut off"),
    ],
)
def test_the_real_cause_is_given(service, connect, trouble, settings, cause):
    service.script = [trouble]
    with pytest.raises(PlannerError, match=cause):
        connect(**settings).reply(HELLO, Job(fresh()))
    assert len(service.requests) == 1


@pytest.mark.parametrize("finish", ["STOP", "end_turn", "eos_token", None])
def test_a_whole_reply_may_end_in_other_words(service, connect, finish):
    service.script = [says("hi", finish)]
    assert connect().reply(HELLO, Job(fresh())) == "hi"


def test_a_profile_sets_headers(service, connect):
    connect(headers={"anthropic-workspace-id": "wrkspc_01"}).reply(HELLO, Job(fresh()))
    assert service.requests[0].headers["anthropic-workspace-id"] == "wrkspc_01"
