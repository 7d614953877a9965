import contextlib
import os

import openai
import pytest

from pytest_taubench.llm.chat_model import ChatModel, ModelError
from pytest_taubench.llm.exchange import Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.providers.base import Connection
from pytest_taubench.llm.providers.openai_api import OpenAIProvider
from pytest_taubench.llm.retries import RetryPolicy
from tests.support.scenes import KEYS
from tests.support.server import Http
from tests.support.settings import resolve


def model_at(server, protocol, **fields):
    url = server.root if protocol == "anthropic" else server.url
    config = {"model": {"id": "any", "base_url": url, "api_protocol": protocol, **fields}}
    return ChatModel(resolve(config, os.environ).endpoints["agent"], RetryPolicy(0))


def request_of(text):
    return Request([{"role": "user", "content": text}])


def ask(server, protocol, text="Reply with OK.", **fields):
    with contextlib.closing(model_at(server, protocol, **fields)) as model:
        return model.complete(request_of(text), Meter())


def test_a_key_goes_only_to_its_own_host(run, server, servers, monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_API_KEY", KEYS["ambient"])
        monkeypatch.setenv(
            f"{vendor}_CUSTOM_HEADERS", f"X-Gate: {KEYS['header']}\nauthorization: {KEYS['header']}"
        )
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEYS["ambient"])
    monkeypatch.setenv("OPENAI_ORG_ID", KEYS["env"])
    other, third = servers(), servers()
    outcome = run(
        task="19",
        model={"id": "agent", "base_url": third.url, "api_key": KEYS["inline"]},
        user_model={"id": "user", "base_url": other.url},
        judge_model={"id": "judge", "base_url": other.root, "api_protocol": "anthropic"},
    )
    assert (outcome.status, server.seen) == (0, [])
    assert not any("sk-" in str(seen.headers) for seen in other.seen)
    assert {value for seen in third.seen for value in seen.headers.values() if "sk-" in value} == {
        f"Bearer {KEYS['inline']}"
    }


def test_a_redirect_is_not_followed(run, server, servers):
    other = servers()
    server.intercept = lambda seen: Http(307, "", {"Location": f"{other.url}/chat/completions"})
    run(task="0").refused("Redirects are not followed")
    assert not other.seen


@pytest.mark.parametrize("protocol", ["openai-chat", "anthropic"])
def test_the_environments_headers_reach_the_host_that_they_were_meant_for_alone(
    server, servers, monkeypatch, protocol
):
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(
            f"{vendor}_CUSTOM_HEADERS", "X-Gate: theirs\nx-both: theirs\nAUTHORIZATION: theirs"
        )
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "theirs")
    other = servers()
    for each in (server, other):
        ask(each, protocol, api_key="ours", headers={"X-Both": "ours"})
        [seen] = each.seen
        assert (seen.headers["authorization"], seen.headers["x-both"]) == ("Bearer ours", "ours")
    assert server.seen[0].headers["x-gate"] == "theirs"
    assert ("openai-project" in server.seen[0].headers) == (protocol == "openai-chat")
    assert "theirs" not in str(other.seen[0].headers)


@pytest.mark.parametrize("protocol", ["openai-chat", "anthropic"])
def test_text_that_utf_8_cannot_hold_is_still_sent(server, protocol):
    assert ask(server, protocol, "τ \ud800").text == "OK"
    assert server.seen[0].messages[0]["content"] == "τ \ufffd"


def test_an_sdks_cloud_client_can_take_the_place_of_its_plain_one(server, monkeypatch):
    """It finds the deployment in the body, which it could not if we posted bytes."""

    def azure(_):
        client = openai.AzureOpenAI(azure_endpoint=server.root, api_key="made-up", api_version="1")
        return Connection(client, {})

    paths = []
    monkeypatch.setattr(OpenAIProvider, "connect", azure)
    monkeypatch.setattr(server, "answer", lambda path, *_: paths.append(path) or Http(404))
    with pytest.raises(ModelError):
        ask(server, "openai-chat")
    assert paths == ["/openai/deployments/any/chat/completions?api-version=1"]


@pytest.mark.parametrize(("model", "loaded"), [("oracle", []), ("agent", ["openai"])])
def test_only_the_sdk_that_a_role_needs_is_imported(run, pytester, model, loaded):
    pytester.makeconftest(f"""
        import sys
        def pytest_taubench_check(result):
            assert [name for name in ("openai", "anthropic") if name in sys.modules] == {loaded}
    """)
    assert run(task="0", model=run.model(model), apart=True).counts() == (1, 0, 0)


@pytest.mark.parametrize("protocol", ["openai-chat", "anthropic"])
def test_a_header_that_a_client_has_read_stays_back_after_its_variable_is_gone(
    servers, monkeypatch, protocol
):
    other = servers()
    with contextlib.closing(model_at(other, protocol)) as model:
        with monkeypatch.context() as patch:
            for vendor in ("OPENAI", "ANTHROPIC"):
                patch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Gate: theirs")
            model.complete(request_of("Hi"), Meter())
        model.complete(request_of("Hi"), Meter())
    assert ["x-gate" in seen.headers for seen in other.seen] == [False, False]
