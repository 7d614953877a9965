"""What endpoints and models really send, on each protocol, and the right result."""

import itertools
import json
import random
import threading

import pytest

from tests.llm.server_replies import FILTERED, GROQ_MALFORMED, LLAMA_MALFORMED, MODERATED, REFUSED
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.scenes import verdict
from tests.support.server import RESET, Http, error
from tests.support.shared import read


@pytest.mark.parametrize(
    ("role", "expected"),
    [
        ("agent", ("failed", "context_window_exceeded")),
        ("user", ("error", "infrastructure_error")),
        ("judge", ("error", "user_stop")),
    ],
)
def test_context_overflow_fails_only_the_agent(play, server, role, expected):
    server.when(role, error(400, "prompt is too long: 210000 tokens > 200000 maximum"))
    assert verdict(play("19")) == (*expected, role, "context_overflow")
    assert len(server.asked(role)) == 1


@pytest.mark.parametrize("role", ["agent", "user", "judge"])
def test_another_400_is_an_error_with_the_message(play, server, role):
    server.when(role, error(400, "flagged by the content filter"))
    outcome = play("19")
    assert (outcome.status, outcome.record["status"], outcome.record["fault"]["role"]) == (
        1,
        "error",
        role,
    )
    assert "flagged by the content filter" in outcome.record["fault"]["message"]


def test_a_refused_default_is_dropped_and_recorded(play, server):
    refusal = error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    server.intercept = lambda seen: refusal if "temperature" in seen.body else None
    outcome = play()
    assert outcome.status == 0
    assert (
        "agent: the server refused our default temperature, so it is not sent"
        in outcome.record["notes"]
    )
    assert not any("temperature" in seen.body for seen in server.asked("agent"))
    play(params={"temperature": 0.3}).refused("Remove or change temperature")


def test_a_parameter_refused_only_later_is_still_a_usage_error(play, server):
    server.when("agent", error(400, "not with tools", param="top_p"))
    outcome = play("0,1", params={"top_p": 0.5})
    assert (outcome.status, outcome.summary["missing"]) == (4, 1)


def test_hiccups_retry_that_request_alone(play, server):
    hiccups = [
        Http(429, "slow down", {"Retry-After": "0.01"}),
        error(503, "busy"),
        RESET,
        Http(200, "<html>"),
        Http(200, {}),
        Http(200, "data: [DONE]\n\n"),
        Http(200, '{"choi'),
        Http(200, {"error": {"message": "upstream", "code": 502}}),
        Http(200, 'data: {"choices": [{"delta": {"content": "That input is too long"}}]}\n\n'),
        Http(200, 'data: {"choices": [{"delta": {"role": "assistant"}}]}\n\ndata: [DONE]\n\n'),
        Http(200, {"choices": [{"message": {"content": ""}, "finish_reason": "abort"}]}),
    ]
    pending = iter(hiccups)
    server.when(
        "agent", lambda seen: next(pending, None) if len(server.asked("agent")) % 3 else None
    )
    outcome = play("2", retry_seconds=3)
    assert (outcome.status, len(server.started())) == (0, 1)
    assert outcome.record["usage"]["agent"]["retries"] == len(hiccups)


def test_a_lasting_failure_is_an_error_and_a_dead_endpoint_stops_the_run(play, server):
    server.when("agent", error(502, "bad gateway"))
    outcome = play("0,1,2,3,4")
    assert (outcome.status, outcome.counts(), outcome.summary["missing"]) == (2, (0, 0, 3), 2)
    assert outcome.records["retail-0"]["fault"]["kind"] == "unavailable"


@pytest.mark.parametrize("role", ["agent", "user", "judge"])
def test_a_timeout_names_who_was_waited_for(run, server, role):
    released = threading.Event()
    server.when(role, lambda seen: released.wait(60) and None)
    fault = run(task="19", timeout=2).record["fault"]
    released.set()
    assert (fault["role"], fault["kind"]) == (role, "timeout")


@pytest.mark.parametrize("size", [48, pytest.param(114, marks=needs("full"))])
@pytest.mark.slow
def test_a_fifth_of_requests_failing_changes_no_verdict(run, server, size):
    server.when(
        "agent", lambda seen: Say("Hmm.") if "<<1" in json.dumps(seen.messages[2]) else None
    )
    clean = run(limit=size, concurrency=4)
    chance, steady = random.Random(1), server.intercept
    faults = itertools.cycle(
        [error(429, "slow down"), error(500, "oops"), RESET, Http(200, "<html>")]
    )
    server.intercept = lambda seen: next(faults) if chance.random() < 0.2 else steady(seen)
    noisy = run("-n2", limit=size, concurrency=16, retry_seconds=10)
    assert noisy.outcomes == clean.outcomes
    assert 0 < noisy.summary["failed"] < size
    assert noisy.summary["usage"]["agent"]["retries"] > 50


@pytest.mark.parametrize("reply", [GROQ_MALFORMED, LLAMA_MALFORMED])
def test_a_call_that_the_server_finds_malformed_counts_as_one_in_a_200(play, server, reply):
    server.when("agent", reply)
    outcome = play(budget="1M-tokens")
    assert verdict(outcome) == ("failed", "agent_error", "agent", "malformed_arguments")
    assert (len(server.asked("agent")), outcome.status) == (1, 1)
    assert "user_id" in outcome.record["fault"]["message"]


def test_the_simulator_is_asked_again_after_such_a_call(play, server):
    server.when(
        "user", lambda seen: GROQ_MALFORMED if len(server.asked("user")) == 1 else Say("###STOP###")
    )
    assert verdict(play())[1:] == ("user_stop", None, None)


@pytest.mark.parametrize(
    ("role", "expected"),
    [
        ("agent", ("failed", "agent_error")),
        ("user", ("error", "infrastructure_error")),
        ("judge", ("error", "user_stop")),
    ],
)
def test_a_filter_is_named_and_not_retried(play, server, role, expected):
    server.when(role, FILTERED[play.protocol])
    assert verdict(play("19")) == (*expected, role, "content_filter")
    assert len(server.asked(role)) == 1


def test_a_refusal_in_words_fails_on_every_protocol(play, server):
    server.when("agent", REFUSED[play.protocol])
    outcome = play()
    assert verdict(outcome) == ("failed", "agent_error", "agent", "content_filter")
    assert len(server.asked("agent")) == 1
    assert "I won't." in outcome.text


def test_moderation_is_an_error_for_that_task_alone(play, server):
    server.when("agent", lambda seen: MODERATED if "<<1>>" in str(seen.messages[2]) else None)
    outcome = play("0,1,2")
    assert (outcome.status, outcome.counts()) == (1, (2, 0, 1))
    assert outcome.records["retail-1"]["fault"]["kind"] == "moderation"


def test_the_same_4xx_for_task_after_task_stops_the_run_resumably(play, server):
    refusals = (error(400, f"We do not like it (request {n})") for n in itertools.count())
    server.when("agent", lambda seen: next(refusals))
    stopped = play("0,1,2,3,4", out="run")
    assert (stopped.status, stopped.counts(), stopped.summary["missing"]) == (2, (0, 0, 3), 2)
    server.when("agent", None)
    assert play("0,1,2,3,4", out="run", resume=True).counts() == (5, 0, 0)


def test_tau2s_results_say_what_was_sent(run, server):
    refusal = error(400, "Unsupported value: 'temperature'.")
    server.intercept = lambda seen: (
        refusal if seen.model == "agent" and "temperature" in seen.body else None
    )
    outcome = run(task="0", user_model=run.model("user", params={"top_p": 0.5, "seed": None}))
    info = read(outcome.folder / "tau2-results/retail.json")["info"]
    assert info["agent_info"]["llm_args"] == {}
    assert info["user_info"]["llm_args"] == {"temperature": 0.0, "top_p": 0.5}
