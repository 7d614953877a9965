import contextlib
import importlib.metadata
import json

import pytest

from pytest_taubench.llm.asking.relay import relay
from pytest_taubench.llm.dialects import DIALECTS
from pytest_taubench.llm.exchange import HttpRequest, Tokens
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.prices import price, pricing_of
from tests.support.models import model_at
from tests.support.needs import needs
from tests.support.server import Http
from tests.support.settings import resolve

LIBRARY = f"genai-prices {importlib.metadata.version('genai-prices')}"


def pricing(**model):
    return pricing_of(resolve({"model": model}).endpoints["agent"])


@pytest.mark.parametrize(
    ("model", "price_list"),
    [
        ({"id": "gpt-4o"}, "openai"),
        ({"id": "claude-sonnet-4-5", "api_protocol": "anthropic"}, "anthropic"),
        ({"id": "openai/gpt-4o", "base_url": "https://openrouter.ai/api/v1"}, "openrouter"),
        (
            {
                "id": "gemini-2.5-pro",
                "base_url": "https://generativelanguage.googleapis.com/v1beta/openai",
            },
            "google",
        ),
        ({"id": "kimi-k2-0905-preview", "base_url": "https://api.moonshot.ai/v1"}, "moonshotai"),
        ({"id": "gpt-4o", "provider": "azure"}, "azure"),
        ({"id": "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "provider": "bedrock"}, "aws"),
        ({"id": "google/gemini-2.5-pro", "provider": "vertex"}, "google"),
        ({"id": "claude-sonnet-4-5@20250929", "provider": "vertex"}, "google"),
    ],
)
def test_a_hosted_model_has_its_hosts_price(model, price_list):
    assert pricing(**model).source.startswith(f"{LIBRARY} ({price_list}: ")


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost:8000/v1",
        "http://10.0.0.1/v1",
        "https://gateway.example.org/v1",
        "https://api.openai.com.example.org/v1",
        "https://api.openai.company/v1",
        "https://api.moonshot.example.org/v1",
        "https://example.org/api.openai.com/v1",
        "https://me--vllm.modal.run/v1",
        "https://us-central1-aiplatform.googleapis.com/v1/projects/p/locations/l/endpoints/123",
    ],
)
@pytest.mark.parametrize(
    "name", ["gpt-4o", "gemini-2.5-pro", "openai/gpt-oss-120b", "kimi-k2-0905-preview"]
)
def test_a_self_hosted_model_never_has_one(url, name):
    assert pricing(id=name, base_url=url) is None


def test_what_the_library_does_not_list_has_none():
    assert pricing(id="our-own-model") is None
    assert pricing(id="gpt-4o", params={"service_tier": "priority"}) is None
    own_machine = "https://mine.eastus.inference.ml.azure.com/v1"
    assert pricing(id="gpt-4o", provider="azure", base_url=own_machine) is None


@pytest.mark.parametrize(
    "tokens", [Tokens(1000, 100, 600), Tokens(200_000, 10), Tokens(250_000, 100, 5000)]
)
def test_the_cost_is_the_librarys_in_each_tier(tokens):
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input, output_tokens=tokens.output, cache_read_tokens=tokens.cached
    )
    theirs = genai_prices.calc_price(usage, "grok-4.7", provider_id="x-ai").total_price
    listed = pricing(id="grok-4.7", base_url="https://api.x.ai/v1")
    assert len(listed.tiers) > 1
    assert price(tokens, listed) == pytest.approx(float(theirs))


@needs("clouds")
def test_reports_say_where_each_price_came_from_and_the_users_win(run, server):
    on_azure = {"id": "gpt-4o", "provider": "azure", "base_url": server.url, "api_key": "made-up"}
    own = on_azure | {"prices": {"input": 1, "output": 2}}
    outcome = run(
        "-n2",
        task="0",
        max_steps=3,
        model=on_azure,
        user_model=own,
        judge_model=own,
        budget="5usd",
        html="page.html",
    )
    usage = outcome.record["usage"]
    assert usage["agent"]["cost"] == pytest.approx(
        usage["agent"]["requests"] * (100 * 2.5 + 10 * 10) / 1e6
    )
    assert usage["user"]["cost"] == pytest.approx(usage["user"]["requests"] * 120 / 1e6)
    assert outcome.ours["run"]["servers"]["user"]["pricing"]["source"] == "your config"
    files = (outcome.folder / "summary.md", run.pytester.path / "page.html")
    for text in (outcome.text, *(path.read_text() for path in files)):
        assert f"prices for agent: {LIBRARY} (azure: gpt-4o)" in text
        assert "prices for simulator, judge: your config" in text


@needs("clouds")
def test_a_resume_at_other_prices_names_both(run, server):
    listed = {"id": "gpt-4o", "provider": "azure", "base_url": server.url, "api_key": "made-up"}
    own = listed | {"prices": {"input": 1, "output": 2}}
    first = run("-x", task="0,1", max_steps=3, model=listed, out="run")
    second = run(task="0,1", max_steps=3, model=own, out="run", resume=True)
    both = f"your config; part of the run had other prices, from {LIBRARY} (azure: gpt-4o)"
    assert both in second.text
    [other] = second.ours["run"]["servers"]["agent"]["other_pricings"]
    assert other == first.ours["run"]["servers"]["agent"]["pricing"]


CHAT = {"usage": {"prompt_tokens": 1000, "completion_tokens": 0}}
SAID = {"choices": [{"message": {"content": "Hi"}}]}
WRITTEN = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 1000}
FOR_AN_HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
PRICES = {"input": 1000, "output": 0, "cache_write": 1250}


def messages(**usage):
    return {"content": [{"type": "text", "text": "Hi"}], "usage": WRITTEN | usage}


def metered(server, protocol, replies, body, **fields):
    """Of one request that an own agent makes."""
    server.intercept, meter = lambda _: Http(200, replies.pop(0)), Meter()
    said = {"role": "user", "content": [{"type": "text", "text": "Hi"}]}
    body = {"messages": [said], "max_tokens": 9} | body
    model = model_at(server, protocol, prices=PRICES, **fields)
    model._servers.set_pricing("agent", pricing_of(model.endpoint))
    with contextlib.closing(model):
        relay(model, protocol, HttpRequest(DIALECTS[protocol].PATH, body), meter, is_first=False)
    return meter.usage["agent"]


@pytest.mark.parametrize(
    ("asked", "reply", "params", "cost"),
    [
        ({"service_tier": "priority"}, SAID | CHAT, {}, None),
        ({}, SAID | CHAT | {"service_tier": "priority"}, {}, None),
        ({"service_tier": "priority"}, SAID | CHAT | {"service_tier": "default"}, {}, 1),
        ({}, SAID | CHAT | {"service_tier": "priority"}, {"service_tier": "priority"}, 1),
        ({}, SAID | CHAT | {"service_tier": "scale"}, {}, 1),
        ({"speed": "fast"}, messages(speed="fast"), {}, None),
        ({"speed": "fast"}, messages(speed="standard", service_tier="standard"), {}, 1.25),
        (FOR_AN_HOUR, messages(cache_creation={"ephemeral_1h_input_tokens": 1000}), {}, 2),
        (FOR_AN_HOUR, messages(), {}, None),
    ],
)
def test_a_reply_is_priced_by_what_it_reports_or_not_at_all(server, asked, reply, params, cost):
    protocol = "openai-chat" if "choices" in reply else "anthropic"
    assert metered(server, protocol, [reply], asked, params=params).cost == cost


@pytest.mark.parametrize(
    "failure",
    [
        {"choices": [{"finish_reason": "error"}]} | CHAT,
        {"error": {"message": "overloaded", "code": 503}} | CHAT,
        f"data: {json.dumps(CHAT)}\n\n",
        'data: {"type": "message_start", "message": {"usage": {"input_tokens": 1000}}}\n\n',
        {"status": "failed", "usage": {"input_tokens": 1000, "input_tokens_details": {"a": 0}}},
    ],
)
def test_a_failed_reply_that_states_its_usage_is_counted(server, failure):
    usage = metered(server, "openai-chat", [failure, SAID | CHAT], {})
    assert (usage.tokens, usage.cost, usage.requests, usage.retries) == (2000, 2, 1, 1)
