import contextlib
import json
import tomllib

import pytest
from packaging.requirements import Requirement

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.providers.base import _SDK_FOR_CLOUDS
from pytest_taubench.llm.sending.network import located
from tests.support.models import ask, model_at, preflight, request_of
from tests.support.scenes import KEYS
from tests.support.server import Http, error
from tests.support.shared import PROTOCOLS, ROOT
from tests.support.trials import model_on, play_task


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


def test_a_redirect_is_not_followed(server, servers):
    other = servers()
    server.intercept = lambda seen: Http(307, "", {"Location": f"{other.url}/chat/completions"})
    with pytest.raises(Refusal, match="Redirects are not followed"):
        preflight(server, "openai-chat")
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


def test_a_server_outside_the_clouds_needs_no_sdk(run, pytester):
    pytester.makeconftest("""
        import sys
        def pytest_taubench_check(result):
            assert not {"anthropic", "openai"} & set(sys.modules)
    """)
    assert run.start(task="0").wait().counts() == (1, 0, 0)


def test_a_cloud_names_the_sdk_that_it_needs(monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.20.0")
    model = {"id": "m", "provider": "azure", "base_url": "http://127.0.0.1:1", "api_key": "made-up"}
    settings = resolve_settings({"config": json.dumps({"model": model})}, {}, tmp_path)
    with pytest.raises(Refusal, match=r"needs openai 3.76 or later, and 2.20.0 is.*\[azure\]"):
        located(settings, ["agent"])


@pytest.mark.parametrize("cloud", ["azure", "bedrock", "vertex"])
def test_a_clouds_extra_installs_the_sdks_that_it_needs(cloud):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra = map(Requirement, project["optional-dependencies"][cloud])
    found = {each.name: str(each.specifier) for each in extra if each.name in _SDK_FOR_CLOUDS}
    assert found == {name: f">={version}" for name, version in _SDK_FOR_CLOUDS.items()}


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


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("is_ambient", [True, False])
def test_no_placeholder_goes_beside_a_real_key(server, servers, protocol, is_ambient):
    chosen = server if is_ambient else servers()
    ask(chosen, protocol, headers={"X-Api-Key": KEYS["header"]})
    assert "authorization" not in chosen.seen[0].headers
    assert chosen.seen[0].headers["x-api-key"] == KEYS["header"]


def test_anthropics_token_goes_with_its_base_url(server, servers, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEYS["ambient"])
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEYS["env"])
    other = servers()
    for each in (server, other):
        ask(each, "anthropic")
    assert server.seen[0].headers["authorization"] == f"Bearer {KEYS['ambient']}"
    assert "sk-" not in str(other.seen[0].headers)


def test_claude_is_asked_with_caching_and_at_temperature_0_on_the_version_that_takes_it(
    run, server
):
    def as_anthropic(seen):
        if "temperature" in seen.body and seen.headers["anthropic-version"] != "2023-06-01":
            return error(400, "temperature: Extra inputs are not permitted")
        return None

    server.intercept = as_anthropic
    assert run(task="19", **run.models("anthropic")).record["notes"] == []
    assert {seen.body["temperature"] for seen in server.seen} == {0}
    body = server.asked("agent")[0].body
    assert "cache_control" in body["system"][0]
    assert "cache_control" not in str(server.asked("judge")[0].body)


@pytest.mark.parametrize(
    ("protocol", "model", "is_marked"),
    [
        ("anthropic", "agent", True),
        ("openai-chat", "anthropic/claude-as-agent", True),
        ("openai-chat", "agent", False),
    ],
)
def test_only_the_prompt_and_the_last_block_are_marked_for_claudes_cache(
    server, protocol, model, is_marked
):
    refusal = error(400, "cache_control: Extra inputs are not permitted")  # as Bedrock's
    server.intercept = lambda seen: refusal if "cache_control" in seen.body else None
    played = play_task(server, model=model_on(server, model, protocol))
    assert (played.reward, played.notes) == (1, [])
    for body in (seen.body for seen in server.asked(model)):
        assert str(body).count("cache_control") == 2 * is_marked
        prompt = body.get("system") or body["messages"][0]["content"]
        for blocks in (prompt, body["messages"][-1]["content"]) if is_marked else ():
            assert blocks[-1]["cache_control"] == {"type": "ephemeral"}


def test_the_users_anthropic_version_wins(server, monkeypatch):
    ask(server, "anthropic", headers={"Anthropic-Version": "2026-10-21"})
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "anthropic-version: 2027-01-01")
    ask(server, "anthropic")
    versions = [seen.headers["anthropic-version"] for seen in server.seen]
    assert versions == ["2026-10-21", "2027-01-01"]
