import json

import pytest

from pytest_taubench.llm.exchange import Tokens
from tests.support.models import ask
from tests.support.protocols import Say
from tests.support.scenes import verdict
from tests.support.server import Http
from tests.support.shared import PROTOCOLS


def test_overflow_as_a_stop_reason(run, server):
    server.when("agent", Http(200, {"content": [], "stop_reason": "model_context_window_exceeded"}))
    assert verdict(run(task="0", **run.models("anthropic")))[:2] == (
        "failed",
        "context_window_exceeded",
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_absent_optional_fields_are_accepted(server, protocol):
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
    }[protocol]
    if protocol == "openai-responses":
        bare["output"][0]["role"] = "assistant"
    server.intercept = lambda seen: Http(200, bare)
    reply = ask(server, protocol)
    assert (reply.text, reply.calls, reply.fault, reply.tokens) == ("Hmm.", [], None, None)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_stream_adds_up_to_the_same_reply(server, protocol):
    said = Say("One moment.", [("f", {"a": 1}), ("g", {"b": "τ"})], reasoning="a thought")
    server.intercept = lambda seen: said
    whole, streamed = (ask(server, protocol, params={"stream": each}) for each in (False, True))
    assert [(call.name, call.arguments()) for call in streamed.calls] == said.calls
    for field in ("text", "calls", "native", "tokens", "truncated"):
        assert getattr(streamed, field) == getattr(whole, field), field


@pytest.mark.parametrize("index", [{"index": 0}, {"index": None}, {}])
def test_streamed_calls_stay_apart_whatever_their_index(server, index):
    parts = [
        {"id": "a", "function": {"name": "calculate", "arguments": '{"expression": '}},
        {"function": {"arguments": '"1+1"}'}},
        {"id": "b", "function": {"name": "calculate", "arguments": '{"expression": '}},
        {"id": "b", "function": {"name": "calculate", "arguments": '"2+2"}'}},
    ]
    events = [{"choices": [{"delta": {"tool_calls": [part | index]}}]} for part in parts]
    stream = "".join(f"data: {text}\n\n" for text in [*map(json.dumps, events), "[DONE]"])
    server.intercept = lambda seen: Http(200, stream)
    assert [
        (call.id, call.name, call.arguments()) for call in ask(server, "openai-chat").calls
    ] == [
        ("a", "calculate", {"expression": "1+1"}),
        ("b", "calculate", {"expression": "2+2"}),
    ]


def test_thinking_in_parts_of_the_content_is_sent_back(run, server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [thought, {"type": "text", "text": "One moment."}]
    deltas = [{"content": ""}, {"content": [thought]}, {"content": "One moment."}]
    events = [*(json.dumps({"choices": [{"delta": delta}]}) for delta in deltas), "[DONE]"]
    whole = {"choices": [{"message": {"content": parts}}]}
    bodies = iter([whole, "".join(f"data: {e}\n\n" for e in events), whole])
    server.when("agent", lambda seen: Http(200, next(bodies)))
    server.when("user", Say("Go on."))
    outcome = run(task="0", max_steps=6)
    assert [message["content"] for message in outcome.messages[2:5:2]] == ["One moment."] * 2
    assert [each["content"] for each in server.asked("agent")[-1].messages[3::2]] == [parts] * 2
    assert "Hm." not in str(server.asked("user")[-1].messages)


def test_thinking_that_is_only_in_the_total_is_counted(server):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1000}
    server.intercept = lambda _: Http(
        200, {"choices": [{"message": {"content": "OK"}}], "usage": usage}
    )
    assert ask(server, "openai-chat").tokens == Tokens(100, 900)


def test_reasoning_is_asked_for_in_a_form_that_can_be_sent_back(server):
    ask(server, "openai-responses")
    ask(server, "openai-responses", params={"store": True})
    included = [seen.body.get("include") for seen in server.seen]
    assert included == [["reasoning.encrypted_content"], None]
