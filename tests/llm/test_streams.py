"""A stored reply as a stream, read by our own parser and by the vendors' SDKs."""

import json

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.llm.dialects import DIALECTS
from pytest_taubench.llm.dialects.replies import parse_reply
from pytest_taubench.llm.dialects.streams import as_stream
from tests.support.needs import needs
from tests.support.protocols import Chat, Messages, Responses, Say

WRITERS = {"openai-chat": Chat, "openai-responses": Responses, "anthropic": Messages}
WITH_USAGE = {"stream_options": {"include_usage": True}}
TEXTS = st.text(min_size=1, max_size=12)
CALLS = st.lists(st.tuples(st.just("find"), st.dictionaries(TEXTS, TEXTS, max_size=2)), max_size=3)
SAID = Say("Two lines,\nand é.", [("find", {"a": "b"}), ("find", {})], "Let me think.")


def streamed(protocol, say, request=WITH_USAGE):
    payload = WRITERS[protocol].write(say, 1)
    if protocol == "openai-chat":  # as a stream numbers them
        for index, call in enumerate(payload["choices"][0]["message"].get("tool_calls", ())):
            call["index"] = index
    return payload, as_stream(protocol, payload, request)


def essence(reply):
    calls = [(call.id, call.name, call.arguments()) for call in reply.calls]
    return reply.text, calls, reply.native, reply.truncated, reply.tokens


@pytest.mark.parametrize("protocol", WRITERS)
@given(say=st.builds(Say, TEXTS, CALLS, st.none() | TEXTS, st.booleans()))
def test_a_stream_reads_as_the_reply_that_it_was_made_from(protocol, say):
    payload, stream = streamed(protocol, say)
    whole, parts = (parse_reply(DIALECTS[protocol], text) for text in (json.dumps(payload), stream))
    assert essence(parts) == essence(whole)


def test_an_agent_that_did_not_ask_for_usage_gets_no_chunk_without_choices():
    assert '"choices": []' in streamed("openai-chat", SAID)[1]
    assert '"choices": []' not in streamed("openai-chat", SAID, {})[1]


def client(sdk, protocol):
    headers = {"content-type": "text/event-stream"}
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, text=streamed(protocol, SAID)[1], headers=headers)
    )
    http = httpx2.Client(transport=transport)
    return sdk(base_url="http://127.0.0.1:1", api_key="none", http_client=http)


@needs("clouds")  # which bring the SDKs that are built on httpx2
def test_each_sdks_own_helper_puts_the_pieces_together():
    with client(openai.OpenAI, "openai-chat").chat.completions.stream(
        model="m", messages=[]
    ) as chat:
        pieces = [event.delta for event in chat if event.type == "content.delta"]
        calls = chat.get_final_completion().choices[0].message.tool_calls
    assert (len(pieces), "".join(pieces), calls[0].function.arguments) == (
        3,
        SAID.text,
        '{"a": "b"}',
    )
    with client(openai.OpenAI, "openai-responses").responses.stream(model="m", input="") as events:
        last = {event.type: getattr(event, "snapshot", None) for event in events}
    assert last["response.output_text.delta"] == SAID.text
    assert last["response.function_call_arguments.delta"] == "{}"
    messages = client(anthropic.Anthropic, "anthropic").messages
    with messages.stream(model="m", max_tokens=9, messages=[]) as events:
        thought, said, first, second = events.get_final_message().content
    assert (thought.signature, said.text) == ("sig-Let me think.", SAID.text)
    assert (first.input, second.input) == ({"a": "b"}, {})
