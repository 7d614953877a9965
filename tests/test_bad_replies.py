"""What endpoints and models really send, on each protocol, and the right result."""

import itertools
import json
import random
import threading

import pytest

from tests.support.protocols import Say
from tests.support.server import RESET, Http, error
from tests.support.shared import PROTOCOLS, read


@pytest.fixture(params=PROTOCOLS)
def play(request, run):
    def play(task="0", params=None, **config):
        return run(task=task, **run.models(request.param, params=params) | config)

    play.protocol = request.param
    return play


def verdict(outcome):
    record = outcome.record
    fault = record["fault"] or {}
    return record["status"], record["termination_reason"], fault.get("role"), fault.get("kind")


@pytest.mark.parametrize("reply", [Say(None), Say(" \n"), Say(reasoning="hm", cut_off=True)])
def test_an_empty_agent_reply_fails_once(play, server, reply):
    server.when("agent", reply)
    outcome = play()
    assert verdict(outcome) == ("failed", "agent_error", "agent", "empty_reply")
    assert (outcome.record["reward"], len(outcome.messages), len(server.asked("agent"))) == (
        0,
        3,
        1,
    )
    assert ("token limit" in outcome.record["fault"]["message"]) == reply.cut_off
    assert "up to four times" in outcome.text


@pytest.mark.parametrize(
    "raw",
    ['{"user_id": "x"', "[1]", '{"a": NaN}', '{"a":' * 150 + "1" + "}" * 150],
    ids=lambda raw: raw[:9],
)
def test_malformed_arguments_fail_unrepaired(play, server, raw):
    server.when("agent", Say(calls=[("get_user_details", raw)]))
    outcome = play(params={"stream": True})
    assert verdict(outcome) == ("failed", "agent_error", "agent", "malformed_arguments")
    assert raw in outcome.messages[-1]["content"]


def test_odd_but_legal_agent_replies_go_to_tau2(play, server):
    calls = [
        ("list_all_product_types", ""),
        ("no_such_tool", {}),
        ("calculate", {"expression": "9**9**9**9"}),
        ("calculate", {"expression": " 2**10 / 4"}),
    ]
    server.when(
        "agent",
        lambda seen: Say("One moment \ud800.", calls) if seen.own_turns == 1 else Say("Hmm."),
    )
    outcome = play()
    assert verdict(outcome) == ("failed", "user_stop", None, None)
    results = [(m["error"], m["content"][:20]) for m in outcome.messages if m["role"] == "tool"]
    assert [failed for failed, _ in results] == [False, True, True, False]
    assert results[2:] == [(True, "Error: int too large"), (False, "256.0")]


def test_text_in_solo_mode_fails(play, server):
    server.domain = "telecom"
    server.when(
        "agent",
        lambda seen: Say("Hello?") if seen.own_turns else Say(calls=[("check_status_bar", {})]),
    )
    assert verdict(play("bf9cd8d0", solo_mode=True)) == (
        "failed",
        "agent_error",
        "agent",
        "text_in_solo_mode",
    )
    assert server.asked("agent")[0].body["tool_choice"] in ("required", {"type": "any"})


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


def test_overflow_as_a_stop_reason(run, server):
    server.when("agent", Http(200, {"content": [], "stop_reason": "model_context_window_exceeded"}))
    assert verdict(run(task="0", **run.models("anthropic")))[:2] == (
        "failed",
        "context_window_exceeded",
    )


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


def test_calls_written_as_text_point_at_the_tool_parser(play, server):
    server.when(
        "agent", Say('<tool_call>{"name": "get_user_details", "arguments": {}}</tool_call>')
    )
    outcome = play()
    assert verdict(outcome) == ("failed", "user_stop", None, None)
    assert "tool parser" in outcome.text


def test_absent_optional_fields_are_accepted(play, server):
    bare = {
        "openai-chat": {
            "choices": [{"message": {"content": "Hmm.", "tool_calls": []}}],
            "usage": None,
        },
        "openai-responses": {"output": [{"type": "message", "content": [{"text": "Hmm."}]}]},
        "anthropic": {
            "content": [{"type": "text", "text": "Hmm.", "citations": None}],
            "usage": {},
        },
    }[play.protocol]
    if play.protocol == "openai-responses":
        bare["output"][0]["role"] = "assistant"
    server.when("agent", Http(200, bare))
    assert verdict(play()) == ("failed", "user_stop", None, None)


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_returns_to_its_author_alone(play, server, stream):
    def thinking(seen):
        reply = server.gold(seen)
        reply.reasoning = f"{seen.model}-thought-{seen.own_turns}."
        return reply

    server.intercept = thinking
    assert play("19", params={"stream": stream}).status == 0
    for role, first in (("agent", 1), ("user", 0), ("judge", 0)):
        last = server.asked(role)[-1]
        sent = json.dumps(last.body)
        assert all(f"{role}-thought-{n}." in sent for n in range(first, last.own_turns))
        assert not any(f"{other}-thought" in sent for other in {"agent", "user"} - {role})
    assert ("sig-agent-thought-1." in json.dumps(server.asked("agent")[-1].body)) == (
        play.protocol != "openai-responses"
    )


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


def test_a_server_that_wants_the_user_first_gets_that(run, server):
    refusal = error(400, 'messages: first message must use the "user" role')
    server.when(
        "agent", lambda seen: refusal if seen.body["messages"][0]["role"] != "user" else None
    )
    assert run(task="0", **run.models("anthropic")).status == 0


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


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (error(401, "bad key"), "JUDGE_MODEL_API_KEY"),
        (error(403, "no"), "JUDGE_MODEL_API_KEY"),
        (error(404, "The model `judge` does not exist"), "a model named 'judge'"),
        (error(429, "You exceeded your quota", code="insufficient_quota"), "credit"),
    ],
)
def test_a_refusal_stops_the_run_early_or_late(play, server, reply, fix):
    server.intercept = lambda seen: reply if seen.model == "judge" else None
    play("19").refused("judge model", server.root, fix)
    assert not server.started()
    server.intercept = lambda seen: reply if seen.model == "judge" and seen.in_simulation else None
    late = play("19,20")
    assert (late.status, late.counts(), late.summary["missing"]) == (2, (0, 0, 1), 1)
    assert late.text.strip().splitlines()[-1].endswith("--taubench-resume")


def test_a_wrong_url_names_the_likely_fix(run, server):
    run(model={"id": "agent", "base_url": server.root}).refused(
        "/v1 is missing", f"try base_url {server.url}"
    )
    run(model=run.model("agent", "anthropic", base_url=server.url)).refused("/v1 is doubled")
    server.stop()
    run().refused("agent model", server.url, "Is the server up?")


def test_a_silent_user_is_reminded_then_an_error(play, server):
    server.when(
        "user", lambda seen: None if "(Reply as" in seen.messages[-1]["content"] else Say("")
    )
    outcome = play()
    assert (outcome.status, outcome.record["notes"]) == (
        0,
        ["user: asked again after an unusable reply"],
    )
    assert "(Reply as" not in json.dumps(outcome.messages)
    server.when("user", Say(""))
    assert verdict(play()) == ("error", "infrastructure_error", "user", "empty_reply")


def test_a_user_who_agrees_and_stops_is_flagged(play, server):
    server.when("user", Say("Yes, go ahead. ###STOP###"))
    outcome = play()
    assert verdict(outcome) == ("failed", "user_stop", None, None)
    assert "before the agent could act" in outcome.text


def test_wrapped_verdicts_are_read(play, server):
    server.when("judge", lambda seen: Say(f"Sure {{ok}}:\n```json\n{server.gold(seen).text}\n```"))
    assert play("19").status == 0


@pytest.mark.parametrize("verdicts", [0, 1])
def test_too_few_verdicts_are_an_error_with_the_conversation_saved(run, play, server, verdicts):
    first = run.definitions("retail")["19"]["evaluation_criteria"]["nl_assertions"][0]
    one = {"results": [{"expectedOutcome": first, "reasoning": "", "metExpectation": True}]}
    server.when("judge", Say(json.dumps(one if verdicts else {})))
    outcome = play("19")
    assert verdict(outcome) == ("error", "user_stop", "judge", "bad_reply")
    assert (len(server.asked("judge")), len(server.started())) == (3, 1)
    assert read(outcome.record["simulation"])["messages"][-1]["content"].endswith("###STOP###")


@pytest.mark.parametrize("role", ["agent", "user", "judge"])
def test_a_timeout_names_who_was_waited_for(run, server, role):
    released = threading.Event()
    server.when(role, lambda seen: released.wait(60) and None)
    fault = run(task="19", timeout=2).record["fault"]
    released.set()
    assert (fault["role"], fault["kind"]) == (role, "timeout")


def test_an_oversized_reply_is_refused(run, server):
    server.when("agent", Say("x" * 33 * 2**20))
    assert "over the limit of 32 MB" in run(task="0").record["fault"]["message"]


def test_a_broken_vpn_stays_in_its_own_simulation(run, server):
    server.domain = "telecom"
    tasks = run.definitions("telecom")
    broken = next(name for name in tasks if "bad_vpn" in name)
    healthy = next(name for name in reversed(tasks) if "vpn" not in name)
    script = [
        Say(calls=[("connect_vpn", {})]),
        Say(calls=[("check_vpn_status", {})]),
        Say("###STOP###"),
    ]
    server.when("user", lambda seen: script[seen.own_turns])
    records = run(task=[broken, healthy], task_split="full").records.values()
    status = {r["task_id"]: read(r["simulation"])["messages"][4]["content"] for r in records}
    assert "poor" in status[broken].lower()
    assert "excellent" in status[healthy].lower()


def test_a_new_bill_does_not_crash_grading(run, server):
    server.domain = "telecom"
    calls = [
        ("refuel_data", {"customer_id": "C1002", "line_id": "L1004", "gb_amount": 1}),
        ("get_bills_for_customer", {"customer_id": "C1002"}),
    ]
    server.when("agent", lambda seen: Say(calls=calls) if seen.own_turns == 1 else Say("Hmm."))
    outcome = run(task="bf9cd8d0")
    assert not any(message.get("error") for message in outcome.messages)
    assert verdict(outcome) == ("failed", "user_stop", None, None)


def test_a_fifth_of_requests_failing_changes_no_verdict(run, server):
    server.when(
        "agent", lambda seen: Say("Hmm.") if "<<1" in json.dumps(seen.messages[2]) else None
    )
    clean = run("-n4")
    chance, steady = random.Random(1), server.intercept
    faults = itertools.cycle(
        [error(429, "slow down"), error(500, "oops"), RESET, Http(200, "<html>")]
    )
    server.intercept = lambda seen: next(faults) if chance.random() < 0.2 else steady(seen)
    noisy = run("-n4", retry_seconds=10)
    assert noisy.outcomes == clean.outcomes
    assert 0 < noisy.summary["failed"] < 114
    assert noisy.summary["usage"]["agent"]["retries"] > 50


@pytest.mark.parametrize(
    ("thinking", "room", "ending"),
    [(0, 3000, "user_stop"), (10_000, 12_500, "user_stop"), (10_000, 0, "context_window_exceeded")],
)
def test_the_room_that_we_reserve_for_a_reply_is_not_the_agents_overflow(
    run, server, thinking, room, ending
):
    def reply(seen):
        if seen.body["max_tokens"] <= thinking:
            return error(400, "`max_tokens` must be greater than `thinking.budget_tokens`")
        if seen.body["max_tokens"] > room:
            return error(400, "input length and `max_tokens` exceed context limit")
        return None

    server.when("agent", reply)
    params = {"thinking": {"type": "enabled", "budget_tokens": thinking}}
    outcome = run(task="0", model=run.model("agent", "anthropic", params=params))
    assert outcome.record["termination_reason"] == ending


@pytest.mark.parametrize("index", [{"index": 0}, {"index": None}, {}])
def test_streamed_calls_stay_apart_whatever_their_index(run, server, index):
    parts = [
        {"id": "a", "function": {"name": "calculate", "arguments": '{"expression": '}},
        {"function": {"arguments": '"1+1"}'}},
        {"id": "b", "function": {"name": "calculate", "arguments": '{"expression": '}},
        {"id": "b", "function": {"name": "calculate", "arguments": '"2+2"}'}},
    ]
    events = [{"choices": [{"delta": {"tool_calls": [part | index]}}]} for part in parts]
    stream = "".join(f"data: {text}\n\n" for text in [*map(json.dumps, events), "[DONE]"])
    server.when("agent", lambda seen: Http(200, stream) if seen.own_turns == 1 else Say("Hmm."))
    assert [m["content"] for m in run(task="0").messages if m["role"] == "tool"] == ["2.0", "4.0"]
