"""What endpoints and models really send, on each protocol, and the right result."""

import itertools
import json
import random
import threading

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.llm.meter import Meter
from tests.llm.server_replies import FILTERED, GROQ_MALFORMED, LLAMA_MALFORMED, MODERATED, REFUSED
from tests.support.models import ask, failure, preflight
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.scenes import verdict
from tests.support.server import RESET, Http, error
from tests.support.shared import PROTOCOLS, read

OVERFLOW = error(400, "prompt is too long: 210000 tokens > 200000 maximum")
FLAGGED = error(400, "flagged by the content filter")
NO_TEMPERATURE = error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
NO_TOP_P = error(400, "not with tools", param="top_p")
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def play_with_each_role_answered(run, server, reply, **config):
    """The agent gets `reply` in the first task, the simulator in the second, the judge in the last."""
    answered = []

    def in_task(marker):
        def answer(seen):
            if marker not in str(seen.messages):
                return None
            answered.append(seen.model)
            return reply() if callable(reply) else reply

        return answer

    for role, marker in {"agent": "<<0>>", "user": "<<1>>", "judge": "<<19>>"}.items():
        server.when(role, in_task(marker))
    outcome = run(task="0,1,19", **config)
    assert sorted(answered) == ["agent", "judge", "user"]  # so none was asked again
    return outcome


def verdicts(outcome):
    return [
        (each["status"], each["termination_reason"], each["fault"]["role"], each["fault"]["kind"])
        for each in outcome.records.values()
    ]


@each_protocol
@pytest.mark.parametrize(
    ("reply", "kind"),
    [(OVERFLOW, "context_overflow"), (FLAGGED, "moderation"), (MODERATED, "moderation")],
)
def test_a_4xx_is_not_retried_and_keeps_its_message(server, protocol, reply, kind):
    server.intercept = lambda seen: reply
    failed = failure(server, protocol)
    assert (failed.role, failed.kind) == ("agent", kind)
    assert reply.body["error"]["message"] in failed.message
    assert len(server.seen) == 1


def test_context_overflow_fails_only_the_agent(run, server):
    assert verdicts(play_with_each_role_answered(run, server, OVERFLOW)) == [
        ("failed", "context_window_exceeded", "agent", "context_overflow"),
        ("error", "infrastructure_error", "user", "context_overflow"),
        ("error", "user_stop", "judge", "context_overflow"),
    ]


def test_another_400_is_an_error_with_the_message(run, server):
    outcome = play_with_each_role_answered(run, server, FLAGGED)
    assert (outcome.status, outcome.counts()) == (1, (0, 0, 3))
    faults = [record["fault"] for record in outcome.records.values()]
    assert [fault["role"] for fault in faults] == ["agent", "user", "judge"]
    assert all("flagged by the content filter" in fault["message"] for fault in faults)


@each_protocol
def test_a_refused_default_is_dropped_and_the_users_own_is_not(server, protocol):
    server.intercept = lambda seen: NO_TEMPERATURE if "temperature" in seen.body else None
    assert preflight(server, protocol).dropped == ["temperature"]
    with pytest.raises(Refusal, match="Remove or change temperature"):
        preflight(server, protocol, params={"temperature": 0.3})


def test_a_dropped_default_is_recorded_and_tau2s_results_say_what_was_sent(run, server):
    server.intercept = lambda seen: (
        NO_TEMPERATURE if seen.model == "agent" and "temperature" in seen.body else None
    )
    outcome = run(task="0", user_model=run.model("user", params={"top_p": 0.5, "seed": None}))
    note = "agent: the server refused our default temperature, so it is not sent"
    assert (outcome.status, outcome.record["notes"]) == (0, [note])
    assert not any("temperature" in seen.body for seen in server.asked("agent"))
    info = read(outcome.folder / "tau2-results/retail.json")["info"]
    assert info["agent_info"]["llm_args"] == {}
    assert info["user_info"]["llm_args"] == {"temperature": 0.0, "top_p": 0.5}


@each_protocol
def test_a_parameter_is_blamed_where_only_the_errors_field_names_it(server, protocol):
    server.intercept = lambda seen: NO_TOP_P
    assert failure(server, protocol, params={"top_p": 0.5}).kind == "bad_parameter"


def test_a_parameter_refused_only_later_is_still_a_usage_error(run, server):
    server.when("agent", NO_TOP_P)
    outcome = run(task="0,1", model=run.model("agent", params={"top_p": 0.5}))
    assert (outcome.status, outcome.summary["missing"]) == (4, 1)


HICCUPS = [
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


@each_protocol
def test_each_hiccup_is_retried_and_a_lasting_one_is_given_up_on(server, protocol):
    for hiccup in HICCUPS:
        pending, meter = iter([hiccup]), Meter()
        server.intercept = lambda seen, pending=pending: next(pending, None)
        assert ask(server, protocol, meter=meter).text == "OK", hiccup
        assert meter.usage["agent"].retries == 1, hiccup
    server.intercept = lambda seen: error(502, "bad gateway")
    assert failure(server, protocol).kind == "unavailable"


def test_hiccups_retry_that_request_alone(run, server):
    pending = iter(HICCUPS)
    server.when(
        "agent", lambda seen: next(pending, None) if len(server.asked("agent")) % 3 else None
    )
    outcome = run(task="2", retry_seconds=3)
    assert (outcome.status, len(server.started())) == (0, 1)
    assert outcome.record["usage"]["agent"]["retries"] == len(HICCUPS)


def test_a_lasting_failure_is_an_error_and_a_dead_endpoint_stops_the_run(run, server):
    server.when("agent", error(502, "bad gateway"))
    outcome = run(task="0,1,2,3,4")
    assert (outcome.status, outcome.counts(), outcome.summary["missing"]) == (2, (0, 0, 3), 2)
    assert outcome.records["retail-0"]["fault"]["kind"] == "unavailable"


def test_a_timeout_names_who_was_waited_for(run, server):
    released = threading.Event()
    outcome = play_with_each_role_answered(
        run, server, lambda: released.wait(60) and None, timeout=4, concurrency=3
    )
    released.set()
    faults = [each[2:] for each in verdicts(outcome)]
    assert faults == [("agent", "timeout"), ("user", "timeout"), ("judge", "timeout")]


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


@each_protocol
def test_a_reply_that_the_server_finds_fault_with_is_still_a_reply(server, protocol):
    for sent, fault, text in [
        (GROQ_MALFORMED, "malformed_arguments", "user_id"),
        (LLAMA_MALFORMED, "malformed_arguments", "user_id"),
        (FILTERED[protocol], "content_filter", ""),
        (REFUSED[protocol], "content_filter", "I won't."),
    ]:
        server.intercept, meter = lambda seen, sent=sent: sent, Meter()
        reply = ask(server, protocol, meter=meter)
        assert (reply.fault, text in f"{reply.text} {reply.why}") == (fault, True)
        if fault == "malformed_arguments":
            assert not meter.unreported  # which would stop a run with a budget
    assert len(server.seen) == 4


def test_a_call_that_the_server_finds_malformed_counts_as_one_in_a_200(run, server):
    server.when("agent", GROQ_MALFORMED)
    outcome = run(task="0", budget="1M-tokens")
    assert verdict(outcome) == ("failed", "agent_error", "agent", "malformed_arguments")
    assert (len(server.asked("agent")), outcome.status) == (1, 1)
    assert "user_id" in outcome.record["fault"]["message"]


def test_the_simulator_is_asked_again_after_such_a_call(run, server):
    server.when(
        "user", lambda seen: GROQ_MALFORMED if len(server.asked("user")) == 1 else Say("###STOP###")
    )
    assert verdict(run(task="0"))[1:] == ("user_stop", None, None)


def test_a_filter_is_named_and_not_retried(run, server):
    outcome = play_with_each_role_answered(run, server, FILTERED["openai-chat"])
    assert verdicts(outcome) == [
        ("failed", "agent_error", "agent", "content_filter"),
        ("error", "infrastructure_error", "user", "content_filter"),
        ("error", "user_stop", "judge", "content_filter"),
    ]


def test_a_refusal_in_words_fails_and_is_shown(run, server):
    server.when("agent", REFUSED["openai-chat"])
    outcome = run(task="0")
    assert verdict(outcome) == ("failed", "agent_error", "agent", "content_filter")
    assert "I won't." in outcome.text


def test_moderation_is_an_error_for_that_task_alone(run, server):
    server.when("agent", lambda seen: MODERATED if "<<1>>" in str(seen.messages[2]) else None)
    outcome = run(task="0,1,2")
    assert (outcome.status, outcome.counts()) == (1, (2, 0, 1))
    assert outcome.records["retail-1"]["fault"]["kind"] == "moderation"


def test_the_same_4xx_for_task_after_task_stops_the_run_resumably(run, server):
    refusals = (error(400, f"We do not like it (request {n})") for n in itertools.count())
    server.when("agent", lambda seen: next(refusals))
    stopped = run(task="0,1,2,3,4", out="run")
    assert (stopped.status, stopped.counts(), stopped.summary["missing"]) == (2, (0, 0, 3), 2)
    server.when("agent", None)
    assert run(task="0,1,2,3,4", out="run", resume=True).counts() == (5, 0, 0)
