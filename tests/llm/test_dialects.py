import json

import pytest

from tests.support.protocols import Say
from tests.support.scenes import verdict
from tests.support.server import Http, error


def test_overflow_as_a_stop_reason(run, server):
    server.when("agent", Http(200, {"content": [], "stop_reason": "model_context_window_exceeded"}))
    assert verdict(run(task="0", **run.models("anthropic")))[:2] == (
        "failed",
        "context_window_exceeded",
    )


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


def test_a_server_that_wants_the_user_first_gets_that(run, server):
    refusal = error(400, 'messages: first message must use the "user" role')
    server.when(
        "agent", lambda seen: refusal if seen.body["messages"][0]["role"] != "user" else None
    )
    assert run(task="0", **run.models("anthropic")).status == 0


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
