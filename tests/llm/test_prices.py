import importlib.metadata

import pytest

from pytest_taubench.llm.exchange import Tokens
from pytest_taubench.llm.prices import price, pricing_of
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


def test_a_resume_at_other_prices_names_both(run, server):
    listed = {"id": "gpt-4o", "provider": "azure", "base_url": server.url, "api_key": "made-up"}
    own = listed | {"prices": {"input": 1, "output": 2}}
    first = run("-x", task="0,1", max_steps=3, model=listed, out="run")
    second = run(task="0,1", max_steps=3, model=own, out="run", resume=True)
    both = f"your config; part of the run had other prices, from {LIBRARY} (azure: gpt-4o)"
    assert both in second.text
    [other] = second.ours["run"]["servers"]["agent"]["other_pricings"]
    assert other == first.ours["run"]["servers"]["agent"]["pricing"]
