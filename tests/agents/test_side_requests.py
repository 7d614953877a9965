"""Token counts, embeddings and a model's details, through the gateway and the vendors' SDKs."""

import contextlib

import anthropic
import openai
import pytest

from pytest_taubench.llm.sending import sender
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.servers import PriceTier, Pricing
from tests.support.conversations import KEY, conversation_of, model_with_key, sdk_of
from tests.support.protocols import Say
from tests.support.reuse import keep
from tests.support.server import Http, error
from tests.support.trials import hook_in

HI = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
COUNT = Http(200, {"input_tokens": 7})
VECTOR = Http(200, {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 3}})


@pytest.fixture
def begin(shared, server):
    with contextlib.ExitStack() as clients:

        def begin(protocol="openai-chat"):
            model = model_with_key(server, protocol, prices={"input": 1e6, "output": 1e6})
            conversation = conversation_of(shared, {"model": model})
            vendor = conversation.model.endpoint.vendor
            return conversation, clients.enter_context(sdk_of(conversation, vendor))

        yield begin


def blamed_for_a_crash(conversation):
    return conversation.model.blame.cause_of(TrialError("agent", "exception", "Bug")).kind


def test_tokens_are_counted_by_the_model_under_test_at_no_cost(begin, server):
    server.other_paths = {"/v1/messages/count_tokens": COUNT, "/v1/responses/input_tokens": COUNT}
    (first, claude), (second, gpt) = begin("anthropic"), begin()
    assert claude.beta.messages.count_tokens(model="any", messages=HI).input_tokens == 7
    assert gpt.responses.input_tokens.count(model="any", input="Hi").input_tokens == 7
    assert [(s.model, s.headers["authorization"]) for s in server.seen] == [
        ("m", f"Bearer {KEY}")
    ] * 2
    assert first.trial.usage == second.trial.usage == {}


@pytest.mark.parametrize(("listed", "cost"), [(None, 3), (2e5, 0.6)])
def test_embeddings_keep_their_name_and_are_paid_for(begin, server, monkeypatch, listed, cost):
    rates = dict.fromkeys(("input", "output", "cached_input", "cache_write"), listed)
    pricing = listed and Pricing(source="a list", tiers=[PriceTier(above=0, **rates)])
    monkeypatch.setattr(sender, "pricing_of", lambda endpoint: endpoint.id == "small" and pricing)
    server.other_paths["/v1/embeddings"] = VECTOR
    conversation, sdk = begin()
    assert sdk.embeddings.create(model="small", input="Hi").data[0].embedding == [0.5]
    used = conversation.trial.usage["agent"]
    assert (server.seen[0].model, used.tokens, used.cost) == ("small", 3, pytest.approx(cost))
    assert "list it in other_models" in str(conversation.trial.notes)


def test_an_agent_may_do_without_an_embedder_that_its_key_does_not_open(begin, server):
    server.other_paths["/v1/embeddings"] = error(403, "Project does not have access to model small")
    conversation, sdk = begin()
    with pytest.raises(openai.PermissionDeniedError):
        sdk.embeddings.create(model="small", input="Hi")
    assert conversation.inbox.poll() is None


def test_an_embedders_outage_ends_the_trial_and_a_counters_does_not(begin, server):
    down = error(500, "down")
    server.other_paths = {"/v1/responses/input_tokens": down, "/v1/embeddings": down}
    conversation, sdk = begin()
    with pytest.raises(openai.InternalServerError):
        sdk.responses.input_tokens.count(model="m", input="Hi")
    assert (conversation.inbox.poll(), len(server.seen)) == (None, 1)
    with pytest.raises(openai.InternalServerError):
        sdk.embeddings.create(model="small", input="Hi")
    with pytest.raises(TrialError, match="down"):
        conversation.inbox.poll()


@pytest.mark.parametrize("protocol", ["openai-chat", "anthropic"])
def test_a_models_details_are_the_servers_or_else_ours(begin, server, protocol):
    conversation, sdk = begin(protocol)
    assert sdk.models.retrieve("org/any").id == "org/any"
    server.other_paths["/v1/models/m"] = Http(200, {"id": "m", "max_input_tokens": 9})
    assert sdk.models.retrieve("org/any").max_input_tokens == 9
    assert (conversation.trial.usage, blamed_for_a_crash(conversation)) == ({}, "exception")


REFUSED = {
    "a count": lambda sdk: sdk.responses.input_tokens.count(model="m", input="Hi"),
    "embeddings": lambda sdk: sdk.embeddings.create(model="small", input="Hi"),
    "another path": lambda sdk: sdk.files.list(),
    "the other vendor's": lambda sdk: sdk.post("/messages/count_tokens", cast_to=str, body={}),
}


@pytest.mark.parametrize("request_", REFUSED.values(), ids=REFUSED)
def test_a_refusal_is_blamed_only_until_the_agent_goes_on(begin, server, request_):
    server.other_paths["/v1/embeddings"] = error(501, "This server does not support embeddings.")
    server.intercept = lambda seen: Say("Hello.")

    def refused():
        conversation, sdk = begin()
        with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)):
            request_(sdk)
        assert conversation.inbox.poll() is None
        return conversation, sdk

    assert blamed_for_a_crash(refused()[0]) == "bad_request"
    with pytest.raises(TrialError):  # which may be an apology
        refused()[0].agent_replied()

    conversation, _ = refused()
    conversation.model.agent_called()
    assert blamed_for_a_crash(conversation) == "exception"

    conversation, sdk = refused()
    sdk.chat.completions.create(model="m", messages=HI)
    assert blamed_for_a_crash(conversation) == "exception"
    with pytest.raises(openai.APIStatusError):
        request_(sdk)
    conversation.agent_replied()
    assert blamed_for_a_crash(conversation) == "exception"


def test_a_refusal_does_not_hide_the_models_fault(begin, server):
    server.intercept = lambda seen: Say("")
    conversation, sdk = begin()
    sdk.chat.completions.create(model="m", messages=HI)
    with pytest.raises(openai.NotFoundError):
        sdk.files.list()
    assert blamed_for_a_crash(conversation) == "empty_reply"


def test_they_are_reused_with_their_refusals(server):
    server.other_paths = {"/v1/embeddings": VECTOR, "/v1/responses/input_tokens": COUNT}
    hook = hook_in("""
        import openai
        def pytest_taubench_agent(context):
            sdk = openai.OpenAI(base_url=context.base_url, api_key=context.api_key)
            context.on_close(sdk.close)
            def agent(text):
                vector = sdk.embeddings.create(model="small", input=text).data[0].embedding
                tokens = sdk.responses.input_tokens.count(model="any", input=text).input_tokens
                return f"{vector} {tokens} {sdk.models.retrieve('any').id}"
            return agent
    """)
    first = keep(server, hook=hook)
    again = keep(server, first, hook=hook)
    assert again.is_free_repeat and again.conversation.turns[2].text == "[0.5] 7 any"
    assert again.record.saved["agent"].requests == first.record.usage["agent"].requests
