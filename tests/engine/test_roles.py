import json

import pytest

from tests.support.protocols import Say
from tests.support.scenes import verdict
from tests.support.shared import read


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


def test_calls_written_as_text_point_at_the_tool_parser(play, server):
    server.when(
        "agent", Say('<tool_call>{"name": "get_user_details", "arguments": {}}</tool_call>')
    )
    outcome = play()
    assert verdict(outcome) == ("failed", "user_stop", None, None)
    assert "tool parser" in outcome.text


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


@pytest.mark.parametrize(("reply", "flagged"), [("Shall I proceed?", True), ("It is done.", False)])
def test_agreeing_and_stopping_is_flagged_only_if_the_agent_had_asked(run, server, reply, flagged):
    server.when("agent", Say(reply))
    server.when("user", lambda seen: Say("Okay, thanks. ###STOP###" if seen.own_turns else "Help."))
    outcome = run(task="0")
    assert verdict(outcome) == ("failed", "user_stop", None, None)
    assert bool(outcome.record["explanation"]["flags"]) == flagged
    assert ("before the agent could act" in outcome.text) == flagged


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
