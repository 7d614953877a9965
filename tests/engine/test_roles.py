import functools
import json

import pytest

from tests.support.protocols import Say
from tests.support.scenes import verdict
from tests.support.shared import PROTOCOLS
from tests.support.trials import definitions, play_task, telecom_task

AS_TEXT = '<tool_call>{"name": "get_user_details", "arguments": {}}</tool_call>'


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def play(server, protocol):
    return functools.partial(play_task, server, protocol=protocol)


@pytest.mark.parametrize("reply", [Say(None), Say(" \n"), Say(reasoning="hm", cut_off=True)])
def test_an_empty_agent_reply_fails_once(play, server, reply):
    server.when("agent", reply)
    played = play()
    assert played.verdict == (0, "agent_error", "agent", "empty_reply")
    assert (len(played.messages), len(server.asked("agent"))) == (3, 1)
    assert ("token limit" in played.fault.message) == reply.cut_off


def test_a_run_says_what_became_of_bad_replies(run, server):
    server.when(
        "agent", lambda seen: Say("" if "<<0>>" in seen.messages[2]["content"] else AS_TEXT)
    )
    outcome = run(task="0,1")
    empty, written = outcome.records.values()
    assert (empty["reward"], empty["fault"]["kind"]) == (0, "empty_reply")
    assert (written["termination_reason"], written["fault"]) == ("user_stop", None)
    assert outcome.counts() == (0, 2, 0)
    assert ("up to four times" in outcome.text, "tool parser" in outcome.text) == (True, True)


@pytest.mark.parametrize(
    "raw",
    ['{"user_id": "x"', "[1]", '{"a": NaN}', '{"a":' * 150 + "1" + "}" * 150],
    ids=lambda raw: raw[:9],
)
def test_malformed_arguments_fail_unrepaired(play, server, raw):
    server.when("agent", Say(calls=[("get_user_details", raw)]))
    played = play(params={"stream": True})
    assert played.verdict == (0, "agent_error", "agent", "malformed_arguments")
    assert raw in played.messages[-1]["content"]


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
    played = play()
    assert played.verdict == (0, "user_stop")
    results = [(m["error"], m["content"][:20]) for m in played.messages if m["role"] == "tool"]
    assert [failed for failed, _ in results] == [False, True, True, False]
    assert results[2:] == [(True, "Error: int too large"), (False, "256.0")]


def test_text_in_solo_mode_fails(play, server):
    task = telecom_task(server)
    server.when(
        "agent",
        lambda seen: Say("Hello?") if seen.own_turns else Say(calls=[("check_status_bar", {})]),
    )
    assert play(task, solo_mode=True).verdict == (0, "agent_error", "agent", "text_in_solo_mode")
    assert server.asked("agent")[0].body["tool_choice"] in ("required", {"type": "any"})


def test_a_call_that_is_written_as_text_stays_text(play, server):
    server.when("agent", Say(AS_TEXT))
    played = play()
    assert (played.verdict, played.messages[2]["content"]) == ((0, "user_stop"), AS_TEXT)


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_returns_to_its_author_alone(play, protocol, server, stream):
    def thinking(seen):
        reply = server.gold(seen)
        reply.reasoning = f"{seen.model}-thought-{seen.own_turns}."
        return reply

    server.intercept = thinking
    assert play("19", params={"stream": stream}).reward == 1
    for role, first in (("agent", 1), ("user", 0), ("judge", 0)):
        last = server.asked(role)[-1]
        sent = json.dumps(last.body)
        assert all(f"{role}-thought-{n}." in sent for n in range(first, last.own_turns))
        assert not any(f"{other}-thought" in sent for other in {"agent", "user"} - {role})
    assert ("sig-agent-thought-1." in json.dumps(server.asked("agent")[-1].body)) == (
        protocol != "openai-responses"
    )


def test_a_silent_user_is_reminded_then_an_error(play, server):
    server.when(
        "user", lambda seen: None if "(Reply as" in seen.messages[-1]["content"] else Say("")
    )
    played = play()
    assert (played.reward, played.notes) == (1, ["simulator: asked again after an unusable reply"])
    assert "(Reply as" not in json.dumps(played.messages)
    server.when("user", Say(""))
    assert play().verdict == (None, "infrastructure_error", "user", "empty_reply")


@pytest.mark.parametrize(("reply", "flagged"), [("Shall I proceed?", True), ("It is done.", False)])
def test_agreeing_and_stopping_is_flagged_only_if_the_agent_had_asked(server, reply, flagged):
    server.when("agent", Say(reply))
    server.when("user", lambda seen: Say("Okay, thanks. ###STOP###" if seen.own_turns else "Help."))
    played = play_task(server)
    assert played.verdict == (0, "user_stop")
    assert ["before the agent could act" in flag for flag in played.explanation.flags] == [
        True
    ] * flagged


def test_wrapped_verdicts_are_read(play, server):
    server.when("judge", lambda seen: Say(f"Sure {{ok}}:\n```json\n{server.gold(seen).text}\n```"))
    assert play("19").reward == 1


@pytest.mark.parametrize("verdicts", [0, 1])
def test_too_few_verdicts_are_an_error(play, server, verdicts):
    first = definitions(server.data, "retail")["19"]["evaluation_criteria"]["nl_assertions"][0]
    one = {"results": [{"expectedOutcome": first, "reasoning": "", "metExpectation": True}]}
    server.when("judge", Say(json.dumps(one if verdicts else {})))
    assert play("19").verdict == (None, "user_stop", "judge", "bad_reply")
    assert len(server.asked("judge")) == 3


def test_a_conversation_that_the_judge_fails_on_is_saved(run, server):
    server.when("judge", Say("{}"))
    outcome = run(task="19")
    assert (verdict(outcome), len(server.started())) == (
        ("error", "user_stop", "judge", "bad_reply"),
        1,
    )
    assert outcome.messages[-1]["content"].endswith("###STOP###")
