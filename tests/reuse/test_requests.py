"""Which requests are the same."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench._util.secrets import remember
from pytest_taubench.llm.exchange import HttpRequest, chat_call
from pytest_taubench.reuse.requests import Digester, Section, sections_of_relayed
from pytest_taubench.reuse.server_state import ServerState
from pytest_taubench.reuse.variation import Variation
from pytest_taubench.schema.domain import domain_named
from tests.support.settings import resolve

TOOL = {"name": "find", "parameters": {"properties": {"a": {}, "b": {}}}}
BODY = {
    "model": "m",
    "temperature": 0,
    "tools": [TOOL],
    "messages": [
        {"role": "system", "content": "Be kind."},
        {"role": "assistant", "tool_calls": [chat_call("x", "find", {}), chat_call("y", "f", {})]},
        {"role": "tool", "tool_call_id": "x", "content": "one"},
        {"role": "tool", "tool_call_id": "y", "content": "two"},
    ],
}


def endpoint(**fields):
    model = {"id": "m", "version": "1", "base_url": "http://127.0.0.1:1/v1"}
    return resolve({"model": model | fields}).endpoints["agent"]


def parts(body=BODY, headers=None, domain="retail", **fields):
    request = HttpRequest("", body, headers or {})
    sections = sections_of_relayed(endpoint(**fields), "openai-chat", request)
    return Digester(Variation.of(domain_named(domain))).parts("agent", sections)


def with_ids(*ids):
    body = copy.deepcopy(BODY)
    calls, first, second = body["messages"][1]["tool_calls"], *body["messages"][2:]
    calls[0]["id"], calls[1]["id"], first["tool_call_id"], second["tool_call_id"] = ids
    return body


def saying(*messages):
    return BODY | {"messages": list(messages)}


@pytest.mark.parametrize(
    "change",
    [
        {"body": with_ids("p", "q", "p", "q")},
        {"body": BODY | {"user": "session-1", "metadata": {"a": 1}, "prompt_cache_key": "k"}},
        {"body": BODY | {"model": "any name leads to the model under test"}},
        {"body": dict(reversed(BODY.items()))},
        {"body": saying(*(dict(reversed(m.items())) | {"name": None} for m in BODY["messages"]))},
        {"headers": {"traceparent": "00-1"}},
        {"base_url": "http://127.0.0.1:2/v1", "api_key": "another-key-123", "rpm": 5},
        {"params": {"temperature": 1}},  # the agent's own is the one that is sent
    ],
)
def test_what_the_model_never_sees_makes_no_other_request(change):
    assert parts(**change) == parts()


@pytest.mark.parametrize(
    "change",
    [
        {"id": "n"},
        {"version": "2"},
        {"params": {"top_p": 0.5}},
        {"headers": {"anthropic-beta": "long-context"}},
        {"body": BODY | {"temperature": 1}},
        {"body": BODY | {"stream": True}},
        {"body": BODY | {"tools": [TOOL | {"parameters": {"properties": {"b": {}, "a": {}}}}]}},
        {"body": with_ids("x", "y", "y", "x")},
        {"body": saying({"role": "system", "content": "Be kind. "}, *BODY["messages"][1:])},
        {"body": saying(*BODY["messages"][:-1])},
    ],
)
def test_anything_else_does(change):
    assert parts(**change) != parts()


@pytest.mark.parametrize("name", ["instructions", "language_code", "lora_path"])
def test_a_parameter_counts_whatever_its_name(name):
    assert parts(params={name: "/a/en"}) != parts(params={name: "/a/de"})


def test_an_argument_that_is_named_like_a_calls_id_or_is_null_counts():
    def using(**arguments):
        return parts(saying({"content": [{"type": "tool_use", "id": "x", "input": arguments}]}))

    assert len({str(each) for each in (using(id="1"), using(id="2"), using(id=None), using())}) == 4


def test_a_snapshots_replies_are_not_those_of_an_own_server_with_its_id():
    dated = {"id": "gpt-4o-2024-08-06", "version": None}
    assert parts(**dated) != parts(**dated, base_url="https://api.openai.com/v1")


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ({"id": "gpt-4o-2024-08-06"}, True),
        ({"id": "gpt-4-0613"}, True),
        ({"id": "ft:gpt-4o-mini:org::abc"}, True),
        ({"id": "claude-haiku-4-5-20251001", "api_protocol": "anthropic"}, True),
        ({"id": "us.anthropic.claude-haiku-4-5-20251001-v1:0", "provider": "bedrock"}, True),
        ({"id": "claude-haiku-4-5@20251001", "provider": "vertex"}, True),
        ({"id": "gpt-4o"}, False),
        ({"id": "claude-haiku-4-5", "api_protocol": "anthropic"}, False),
        ({"id": "gpt-4o-2024-08-06", "provider": "azure"}, False),
        ({"id": "gpt-4o-2024-08-06", "base_url": "http://127.0.0.1:1/v1"}, False),
        ({"id": "mine", "base_url": "http://127.0.0.1:1/v1", "version": 1200}, True),
    ],
)
def test_the_model_under_test_is_reused_only_if_it_is_known_to_be_the_same(model, expected):
    endpoints = resolve({"model": model}).endpoints
    assert (endpoints["agent"].may_be_reused, endpoints["user"].may_be_reused) == (expected, True)


def test_a_version_goes_only_with_the_id_that_it_was_given_for():
    config = {"model": "a", "reranker_model": "b"}
    endpoints = resolve(config, {"MODEL_VERSION": "7"}).endpoints
    assert [endpoints[role].version for role in ("agent", "user", "reranker")] == ["7", "7", None]
    config = {"model": {"id": "a", "version": "7"}}
    versions = (resolve(config, {"MODEL_NAME": name}).endpoints["agent"].version for name in "ab")
    assert list(versions) == ["7", None]


def test_no_piece_of_a_key_and_no_address_is_among_the_stored_words():
    remember("first1234/second5678")
    body = saying({"content": "first1234/second5678 m0042"}) | {"cache": "http://db.internal/x"}
    words = " ".join(
        word for part in parts(body, domain="shop", id="/home/al/q.gguf") for word in part.words
    )
    assert "m0042" in words
    assert not any(piece in words for piece in ("first1234", "second5678", "db.internal", "home"))


def test_the_timings_of_a_search_are_no_part_of_a_request():
    def found(text):
        return parts(saying({"content": text}), domain="banking_knowledge")

    timed = "doc_1\n\n[Timing: retrieval={}ms, reranking=0ms, total=4ms]"
    assert found(timed.format(3)) == found(timed.format(31)) != found(f"doc_2{timed[5:]}")


TEXTS = st.text(st.sampled_from('aB1-_ \n"\\é\ud800:'), max_size=8)


@given(TEXTS, TEXTS, st.sampled_from(["retail", "shop"]))
def test_two_texts_have_the_same_parts_only_if_they_are_the_same(first, second, domain):
    digester = Digester(Variation.of(domain_named(domain)))
    found = [
        digester.parts("agent", [Section("message", {"content": each})]) for each in (first, second)
    ]
    assert (found[0] == found[1]) == (first == second)


def test_a_message_that_the_agent_alters_in_place_is_read_again():
    digester, message = Digester(Variation()), {"content": "one"}
    before = digester.parts("agent", [Section("message", message)], may_change=True)
    message["content"] = "two"
    assert digester.parts("agent", [Section("message", message)]) != before


def test_a_request_has_the_same_parts_whatever_was_asked_before():
    digester = Digester(Variation())
    for length in (2, 3, 4, 1, 4):
        body = saying(*BODY["messages"][:length])
        sections = sections_of_relayed(endpoint(), "openai-chat", HttpRequest("", body))
        assert digester.parts("agent", sections) == parts(body)


def test_what_the_server_would_remember_is_spelt_out():
    state, said = ServerState(), {"id": "msg_1", "type": "message"}
    state.add({"input": "Hi"}, {"id": "r1", "output": [said]})
    hi, more = {"role": "user", "content": "Hi"}, {"role": "user", "content": "More"}
    assert state.spelt_out({"previous_response_id": "r1", "input": "More"}) == {
        "input": [hi, said, more]
    }
    assert state.spelt_out({"input": [{"type": "item_reference", "id": "msg_1"}]})["input"] == [
        said
    ]
    unknown = {"previous_response_id": "elsewhere", "input": [more]}
    assert state.spelt_out(unknown) == unknown
