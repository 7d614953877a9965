"""The gateway by itself, through the vendors' SDKs and bare HTTP."""

import math
import threading

import anthropic
import httpx2
import openai
import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.threads import in_thread
from pytest_taubench.agents.conversation import LiveConversations
from pytest_taubench.agents.servers import gateway, keep_alive
from pytest_taubench.agents.servers.listener import listen_on
from pytest_taubench.config.endpoint import vendor_of
from pytest_taubench.llm.trial_errors import TrialError
from tests.support.clouds import Cloud
from tests.support.conversations import KEY, conversation_of, model_with_key, sdk_of
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.runner import until
from tests.support.server import RESET, Http, error
from tests.support.shared import PROTOCOLS

HI = [{"role": "user", "content": [{"type": "text", "text": "Hi, é"}]}]
BODIES = {
    "openai-chat": {"messages": HI, "top_p": 0.3},
    "openai-responses": {"input": HI, "top_p": 0.3},
    "anthropic": {"messages": HI, "max_tokens": 7, "stop_sequences": ["x"]},
}
CHAT = BODIES["openai-chat"]


@pytest.fixture
def begin(shared, server):
    server.intercept = lambda seen: Say("Hello.")

    def begin(protocol="openai-chat", **fields):
        return conversation_of(shared, {"model": model_with_key(server, protocol, **fields)})

    return begin


def ask(conversation, protocol, once_begun=lambda: None, **body):
    """With the vendor's SDK. Returns the reply's text."""
    body = {"model": "m"} | BODIES[protocol] | body
    with sdk_of(conversation, vendor_of(protocol)) as sdk:
        if protocol == "anthropic":
            reply = sdk.messages.create(**body)
            once_begun()
            if not body.get("stream"):
                return reply.content[0].text
            return "".join(e.delta.text for e in reply if e.type == "content_block_delta")
        if protocol == "openai-responses":
            reply = sdk.responses.create(**body)
            once_begun()
            return (list(reply)[-1].response if body.get("stream") else reply).output_text
        reply = sdk.chat.completions.create(**body)
        once_begun()
        if body.get("stream"):
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content


def post(conversation, body=CHAT, path="/chat/completions", key=None, **options):
    headers = {"Authorization": f"Bearer {key or conversation.api_key()}"}
    headers |= options.pop("headers", {})
    url = conversation.base_url("openai") + path
    return httpx2.post(url, json=body, headers=headers, verify=False, **options)


def usage(conversation):
    return conversation.trial.usage.get("agent")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_request_arrives_as_it_was_sent_and_is_counted(begin, server, protocol, stream):
    conversation = begin(protocol, prices={"input": 1e6, "output": 2e6})
    assert ask(conversation, protocol, stream=stream) == "Hello."
    [seen] = server.seen
    expected = BODIES[protocol] | {"model": "m", "stream": stream}
    if stream and protocol == "openai-chat":
        expected["stream_options"] = {"include_usage": True}
    assert seen.body == expected
    assert seen.headers["authorization"] == f"Bearer {KEY}"
    assert conversation.api_key() not in str(seen.headers)
    counted = usage(conversation)
    assert (counted.requests, counted.input_tokens, counted.cost) == (1, 100, 120)
    assert list(conversation.trial.notes) == []


def test_half_an_emoji_is_mended_as_for_the_stock_agent(begin, server):
    post(begin(), None, content=r'{"messages": [{"role": "user", "content": "a\ud83d"}]}')
    assert server.seen[0].messages[0]["content"] == "a\ufffd"
    assert server.seen[0].headers["content-type"] == "application/json"


def test_an_agent_that_asks_for_a_streams_usage_gets_it(begin):
    asking = CHAT | {"stream": True, "stream_options": {"include_usage": True}}
    assert '"prompt_tokens": 100' in post(begin(), asking).text


def test_a_server_that_refuses_to_count_a_stream_is_asked_only_once(begin, server):
    refusal = error(400, "Unrecognized request argument supplied: stream_options")
    server.intercept = lambda seen: refusal if "stream_options" in seen.body else Say("Hello.")
    conversation = begin(prices={"input": 1, "output": 1})
    assert [ask(conversation, "openai-chat", stream=True) for _ in range(2)] == ["Hello."] * 2
    assert (len(server.seen), usage(conversation).cost) == (3, None)


def test_the_models_params_fill_in_only_what_the_agent_leaves_open(begin, server):
    params = {"top_p": 1, "seed": 5, "max_tokens": 9, "stream": True, "tool_choice": "auto"}
    conversation = begin(params=params | {"temperature": None})
    post(conversation, CHAT | {"max_completion_tokens": 3})
    assert server.seen[0].body == CHAT | {"model": "m", "max_completion_tokens": 3, "seed": 5}

    server.intercept = lambda seen: error(400, "Unsupported.", param="seed")
    post(conversation)
    with pytest.raises(TrialError, match="Remove or change seed in this model's params"):
        conversation.inbox.poll()


def test_whatever_model_is_named_the_one_under_test_answers(begin, server):
    conversation = begin()
    post(conversation, CHAT | {"model": "judge"})
    assert server.seen[0].model == "m"
    assert list(conversation.trial.notes) == [
        'agent: requests for the model "judge" went to the model under test, m'
    ]
    url, key = conversation.base_url("openai"), conversation.api_key()
    with openai.OpenAI(base_url=url, api_key=key) as sdk:
        assert [model.id for model in sdk.models.list()] == ["m"]


def test_the_agents_headers_beat_our_defaults_but_not_the_models_own(begin, server):
    conversation = begin("anthropic", headers={"X-Team": "ours"})
    headers = {
        "anthropic-version": "2030-01-01",
        "anthropic-beta": "new",
        "x-country-code": "FR",
        "x-team": "theirs",
        "x-api-key": "their-key",
        "x-copy": conversation.api_key(),
    }
    post(conversation, BODIES["anthropic"], "/messages", headers=headers)
    arrived = {name: server.seen[0].headers.get(name) for name in headers}
    assert arrived == headers | {"x-team": "ours", "x-api-key": None, "x-copy": None}


def test_the_other_openai_protocol_is_served_if_the_server_has_it(begin, server):
    conversation = begin()
    assert ask(conversation, "openai-responses") == "Hello."
    server.intercept = lambda seen: error(404, "Not Found")
    post(conversation, BODIES["openai-responses"], "/responses")
    with pytest.raises(TrialError, match="Have it speak openai-chat") as raised:
        conversation.inbox.poll()
    assert raised.value.kind == "bad_parameter"


def test_the_other_vendors_protocol_is_refused(begin, server):
    conversation = begin()
    with pytest.raises(anthropic.BadRequestError, match="--taubench-protocol=anthropic"):
        ask(conversation, "anthropic")
    assert server.seen == []


def test_failures_are_retried_unseen_even_in_the_middle_of_a_stream(begin, server):
    broken = Http(200, 'data: {"choices": [{"delta": {"content": "Oops"}}]}\n\n')
    failures = iter([error(500, "down"), RESET, broken])
    server.intercept = lambda seen: next(failures, Say("Hello."))
    conversation = begin()
    assert ask(conversation, "openai-chat", stream=True) == "Hello."
    assert (usage(conversation).requests, usage(conversation).retries) == (1, 3)


@pytest.fixture
def released(monkeypatch):
    """For the server to wait for. Mere time opens no stream."""
    monkeypatch.setattr(keep_alive, "_LONGEST_SILENCE", math.inf)
    monkeypatch.setattr(keep_alive, "_TICK_SECONDS", 0.01)
    yield (event := threading.Event())
    event.set()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_stream_opens_as_soon_as_the_servers_does(begin, server, released, protocol):
    server.before_body = released.wait
    conversation = begin(protocol)
    assert ask(conversation, protocol, released.set, stream=True) == "Hello."
    assert (len(server.seen), usage(conversation).requests) == (1, 1)


def test_a_slow_stream_is_never_silent(begin, server, released):
    server.before_body = released.wait
    with sdk_of(begin()) as sdk:
        create = sdk.chat.completions.with_streaming_response.create
        with create(model="m", stream=True, **CHAT) as response:
            lines = response.iter_lines()
            assert [next(lines) for _ in range(6)] == [": wait", ""] * 3
            released.set()
            assert "data: [DONE]" in list(lines)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_stream_opens_before_the_sdks_timeout_and_can_still_fail(
    begin, server, released, protocol
):
    server.intercept = lambda seen: released.wait() and error(400, f"too odd for {KEY}")
    conversation = begin(protocol)
    impatient = {"x-stainless-read-timeout": "0.02"}
    with pytest.raises((openai.APIError, anthropic.APIError), match=r"too odd for \*\*\*"):
        ask(conversation, protocol, released.set, stream=True, extra_headers=impatient)
    assert conversation.model.blame.failure.kind == "bad_request"


def test_a_slow_refusal_of_a_stream_keeps_its_status(begin, server, released):
    server.intercept = lambda seen: released.wait(0.1) or error(400, "context length exceeded")
    with pytest.raises(openai.BadRequestError):
        ask(begin(), "openai-chat", stream=True)


@pytest.mark.parametrize("prefix", ["", "/v1", "/v1/v1", "/v1/"])
def test_a_path_is_served_with_or_without_its_version(begin, prefix):
    conversation = begin("anthropic")
    url, key = f"{conversation.base_url('anthropic')}{prefix}/messages", conversation.api_key()
    response = httpx2.post(url, json=BODIES["anthropic"], headers={"x-api-key": key}, verify=False)
    assert response.json()["content"][0]["text"] == "Hello."


def test_a_websocket_is_told_to_fall_back_and_nobody_is_blamed(begin, caplog):
    conversation = begin()
    headers = {"Connection": "Upgrade", "Upgrade": "websocket"}
    url = f"{conversation.base_url('openai')}/responses"
    assert httpx2.get(url, headers=headers, verify=False).status_code == 426
    conversation.agent_replied()
    assert caplog.text == ""


FUNCTION = {"type": "function_call", "call_id": "c", "arguments": "{}", "namespace": "shop"}
NAMESPACE = {"type": "namespace", "name": "shop", "tools": [{"type": "function", "name": "find"}]}


@pytest.mark.parametrize(
    ("item", "tool", "kind"),
    [
        (FUNCTION | {"name": "find"}, NAMESPACE, "exception"),
        (FUNCTION | {"name": "shop"}, NAMESPACE, "malformed_arguments"),
        (FUNCTION | {"name": "found_later"}, {"type": "tool_search"}, "exception"),
        (
            {"type": "custom_tool_call", "input": "ls"},
            {"type": "custom", "name": "sh"},
            "exception",
        ),
        ({"type": "local_shell_call"}, {"type": "local_shell"}, "exception"),
        ({"type": "reasoning"}, NAMESPACE, "empty_reply"),
    ],
)
def test_a_crash_is_the_models_fault_only_after_an_unsound_reply(begin, server, item, tool, kind):
    server.other_paths["/v1/responses"] = Http(200, {"output": [item]})
    conversation = begin("openai-responses")
    post(conversation, {"input": "Hi", "tools": [tool]}, "/responses")
    assert conversation.model.blame.cause_of(TrialError("agent", "exception", "Bug")).kind == kind


def test_the_sdk_does_not_repeat_what_we_have_given_up_on(begin, server):
    server.intercept = lambda seen: error(500, "down")
    conversation = begin()
    with pytest.raises(openai.InternalServerError, match="down"):
        ask(conversation, "openai-chat")
    assert len(server.seen) == usage(conversation).retries + 1
    with pytest.raises(TrialError) as raised:
        conversation.inbox.poll()
    assert raised.value.kind == "unavailable"


@pytest.mark.parametrize("reply", [error(401, f"Wrong key {KEY}"), Say(f"Your key is {KEY}")])
def test_the_agent_never_sees_the_real_key(begin, server, reply):
    server.intercept = lambda seen: reply
    text = post(begin()).text
    assert (KEY in text, "***" in text) == (False, True)


def test_only_a_live_conversations_own_key_is_answered(begin, server):
    first, second = begin(), begin()
    assert first.api_key() != second.api_key()
    assert scrub(f"key={first.api_key()}.") == "key=***."
    assert post(first, key=second.api_key()).status_code == 200
    assert (usage(first), usage(second).requests) == (None, 1)
    second.close()
    for key in (second.api_key(), first.api_key()[:-1], KEY):
        assert post(first, key=key).status_code == 401
    assert len(server.seen) == 1


def test_what_cannot_be_counted_or_read_is_not_passed_on(begin, server, monkeypatch):
    monkeypatch.setattr(gateway, "MAX_REQUEST_BYTES", 1_000_000)
    conversation = begin()
    statuses = [
        post(conversation, path="/images/generations").status_code,
        post(conversation, path="/files").status_code,
        post(conversation, {"input": HI, "background": True}, "/responses").status_code,
        *(
            post(conversation, None, content=text).status_code
            for text in ("", "[]", '{"n": NaN}', "[" * 100_000, b"\xff", " " * 1_000_001)
        ),
    ]
    assert (statuses, server.seen) == ([404, 404, *[400] * 6, 413], [])


@pytest.mark.parametrize(
    "value", [5, "text", [None, 5, {"role": "system", "content": 5}], {"a": 1}]
)
def test_a_body_of_any_shape_is_for_the_server_to_refuse(begin, server, monkeypatch, value):
    monkeypatch.setattr(server, "answer", lambda *request: error(400, "the server's words"))
    body = dict.fromkeys(("model", "messages", "tools", "stream", "stream_options"), value)
    response = post(begin(), body)
    assert (response.status_code, response.json()["error"]["message"]) == (
        400,
        "the server's words",
    )


def test_a_request_that_the_agent_gave_up_on_is_still_counted(begin, server):
    released = threading.Event()
    server.intercept = lambda seen: released.wait(60) and Say("Late.")
    conversation = begin()
    with pytest.raises(httpx2.ReadTimeout):
        post(conversation, timeout=httpx2.Timeout(5, read=0.05))
    until(lambda: server.seen)
    closing = in_thread(conversation.close)
    until(lambda: post(conversation, path="/files").status_code == 401)
    assert not closing.done()
    released.set()
    closing.result()
    assert usage(conversation).requests == 1


@needs("clouds")
@pytest.mark.parametrize("stream", [False, True])
def test_bedrock_is_reached_with_anthropics_own_client(shared, data, stream):
    cloud = Cloud(data)
    cloud.intercept = lambda seen: Say("Hello.")
    model = {"id": "m", "provider": "bedrock", "api_protocol": "anthropic", "api_key": KEY}
    place = {"region": "us-east-1", "base_url": cloud.root}
    try:
        conversation = conversation_of(shared, {"model": model | place})
        assert ask(conversation, "anthropic", stream=stream) == "Hello."
    finally:
        cloud.stop()
    assert usage(conversation).input_tokens == 100


def test_it_listens_where_it_is_told_and_stops_with_the_run(server):
    conversations = LiveConversations("127.0.0.2")
    url = conversation_of(conversations, {"model": "m"}).base_url("openai")
    assert url.startswith("http://127.0.0.2:")
    assert httpx2.get(f"{url}/models", verify=False).status_code == 401
    with pytest.raises(httpx2.ConnectError):
        httpx2.get(url.replace("127.0.0.2", "127.0.0.3"), verify=False)
    conversations.close()
    with pytest.raises(httpx2.ConnectError):
        httpx2.get(url, verify=False)
    with pytest.raises(Refusal, match="an address of this machine"):
        listen_on("192.0.2.1")  # reserved for documentation
