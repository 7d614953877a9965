"""Azure, Bedrock and Vertex through their SDKs' own clients, and keys that expire."""

import contextlib
import datetime
import json
import os
import socket
import sys
import time
from dataclasses import replace

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub
from pytest_taubench.llm.asking.chat_model import ModelError
from pytest_taubench.llm.asking.preflight import TOOL
from pytest_taubench.llm.exchange import Defaults, Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.sending.network import located
from tests.support.clouds import Cloud, printing, service_account
from tests.support.models import ask, model_at, preflight, request_of
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.scenes import KEYS, everything_written
from tests.support.server import Http
from tests.support.settings import resolve
from tests.support.shared import PROTOCOLS

pytestmark = needs("clouds")
KEY = KEYS["inline"]
VERTEX = "/v1/projects/p/locations/global"


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    asked, look_up = [], socket.getaddrinfo

    def guarded(host, *arguments, **keywords):
        if host != "127.0.0.1":
            asked.append(host)
            raise OSError(f"{host} is not ours")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not asked


@pytest.fixture
def cloud(data, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEYS["ambient"])
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, f"X-Gate: {KEYS['ambient']}")
    cloud = Cloud(data)
    yield cloud
    cloud.stop()
    assert KEYS["ambient"] not in str([headers for _, headers, _ in cloud.requests])


def model_on(cloud, provider, protocol, **fields):
    path = {
        "azure": "",
        "bedrock": "" if protocol == "anthropic" else "/openai/v1",
        "vertex": "/v1" if protocol == "anthropic" else f"{VERTEX}/endpoints/openapi",
    }[provider]
    place = {"bedrock": {"region": "us-east-1"}, "vertex": {"region": "global", "project": "p"}}
    model = {
        "id": "agent",
        "provider": provider,
        "api_protocol": protocol,
        "base_url": cloud.root + path,
    }
    return model | place.get(provider, {}) | fields


def ask_on(cloud, model, *request, **more):
    return ask(cloud, model["api_protocol"], *request, **model, **more)


CALL = {"id": "c", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
TURN = Request(
    [
        {"role": "system", "content": "Help."},
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "Shipped."},
    ],
    [TOOL],
    Defaults(temperature=0, seed=1, tool_choice="auto", cache=True),
)


def test_a_task_passes_with_each_role_on_another_cloud(run, cloud):
    outcome = run(
        task="19",
        model=model_on(cloud, "bedrock", "anthropic", api_key=KEY),
        user_model=model_on(cloud, "vertex", "openai-chat", api_key=KEY, id="user"),
        judge_model=model_on(cloud, "azure", "openai-responses", api_key=KEY, id="judge"),
    )
    assert (outcome.status, outcome.record["notes"]) == (0, []), outcome.text
    assert {seen.model for seen in cloud.seen} == {"agent", "user", "judge"}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("provider", ["azure", "bedrock", "vertex"])
def test_the_simulator_is_on_the_agents_cloud_unless_it_is_given_another(cloud, provider, protocol):
    settings = resolve(
        {"model": model_on(cloud, provider, protocol, api_key=KEY), "user_model": "u"}
    )
    endpoints = located(settings, ["agent", "user"]).endpoints
    assert endpoints["user"] == replace(endpoints["agent"], role="user", id="u")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("provider", ["azure", "bedrock", "vertex"])
def test_a_turn_is_sent_with_a_key_and_its_reply_is_read(cloud, provider, protocol, stream):
    model = model_on(cloud, provider, protocol, api_key=KEY, params={"stream": stream})
    cloud.when("agent", Say("One moment.", [("get_order", {"order_id": "1"})]))
    reply = ask_on(cloud, model, TURN, meter := Meter())
    assert (reply.text, list(meter.notes)) == ("One moment.", [])
    assert [call.arguments() for call in reply.calls] == [{"order_id": "1"}]
    [(_, headers, body)] = cloud.requests
    assert KEY in (headers.get("api-key"), headers.get("authorization", "").removeprefix("Bearer "))
    assert body["temperature"] == 0
    if protocol == "anthropic":
        versions = {
            "azure": "2023-06-01",
            "bedrock": "bedrock-2023-05-31",
            "vertex": "vertex-2023-10-16",
        }
        assert body.get("anthropic_version", headers.get("anthropic-version")) == versions[provider]


@pytest.mark.parametrize(
    "damage",
    [lambda frames: frames[:40] + b"?" + frames[41:], lambda frames: b"<html>Bad gateway</html>"],
    ids=["checksum", "no_frames"],
)
def test_a_damaged_stream_from_bedrock_is_asked_for_again(cloud, damage):
    answer = cloud.answer

    def damage_the_first(*request):
        reply = answer(*request)
        return Http(200, damage(reply.body), reply.headers) if len(cloud.seen) == 1 else reply

    cloud.answer, meter = damage_the_first, Meter()
    model = model_on(cloud, "bedrock", "anthropic", api_key=KEY, params={"stream": True})
    assert (ask_on(cloud, model, meter=meter).text, meter.usage["agent"].retries) == ("OK", 1)


@pytest.mark.parametrize(
    ("protocol", "path"),
    [
        ("openai-chat", "/openai/deployments/agent/chat/completions"),
        ("openai-responses", "/openai/responses"),
    ],
)
def test_azures_own_variables_are_enough(cloud, monkeypatch, protocol, path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{cloud.root}/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    model = {"id": "agent", "provider": "azure", "api_protocol": protocol, "base_url": None}
    assert ask_on(cloud, model).text == "OK"
    sent_to, headers, _ = cloud.requests[-1]
    assert (sent_to, headers["api-key"]) == (f"{path}?api-version=2025-04-01-preview", KEY)
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", KEYS["env"])
    assert ask_on(cloud, model).text == "OK"
    headers = cloud.requests[-1][1]
    assert (headers["authorization"], "api-key" in headers) == (f"Bearer {KEYS['env']}", False)


@pytest.mark.parametrize(
    ("protocol", "path"), [*((p, None) for p in PROTOCOLS), ("anthropic", "/anthropic")]
)
def test_bedrocks_requests_are_signed(cloud, monkeypatch, protocol, path):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAMADEUP0000000001")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    model = model_on(
        cloud, "bedrock", protocol, region=None, **({"base_url": cloud.root + path} if path else {})
    )
    assert ask_on(cloud, model).text == "OK"
    signature = cloud.requests[-1][1]["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=AKIAMADEUP0000000001/")
    assert "/eu-west-1/bedrock" in signature


def log_in(provider, cloud, folder, monkeypatch):
    """Returns a function that makes a token the only valid one, and has it issued from then on."""
    issued = folder / "issued.json"
    soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
    if provider == "azure":
        printing(folder / "az", issued)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    elif provider == "bedrock":
        (folder / "aws").write_text(
            f"[default]\ncredential_process = {printing(folder / 'sso', issued)}\n"
        )
        monkeypatch.setenv("AWS_CONFIG_FILE", str(folder / "aws"))
    else:
        account = service_account(folder / "google.json", f"{cloud.root}/token")
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(account))

    def rotate(token):
        for_azure = {"accessToken": token, "expires_on": int(time.time()) + 3600}
        for_aws = {
            "Version": 1,
            "AccessKeyId": "ASIAMADEUP0000000001",
            "SecretAccessKey": KEY,
            "SessionToken": token,
            "Expiration": soon.isoformat(),
        }
        issued.write_text(json.dumps(for_azure | for_aws))
        cloud.issue_token = lambda: token
        cloud.accepts = lambda headers: token in str(headers)

    return rotate


TOKENS = [f"token-{n}-7c1d90e2f4b8a6355e" for n in range(2)]


def expire_midway_and_echo(server, rotate):
    def reply(seen):
        if len(server.asked("agent")) == 3:
            rotate(TOKENS[1])
        gold = server.gold(seen)
        return Say(f"{gold.text or ''} {seen.headers}", gold.calls)

    rotate(TOKENS[0])
    server.when("agent", reply)


def assert_no_token_is_kept(outcome, folder):
    written = "\n".join([outcome.text, *everything_written(folder)])
    assert "***" in written
    assert not [token for token in TOKENS if token in written]


def assert_is_renewed(cloud, rotate, model, **more):
    with contextlib.closing(model_at(cloud, model["api_protocol"], **model, **more)) as chat:
        for token in TOKENS:
            rotate(token)
            assert [chat.complete(request_of("Hi"), Meter()).text for _ in range(2)] == ["OK"] * 2
    assert len(cloud.requests) == 5  # one was refused
    assert scrub(" ".join(TOKENS)) == "*** ***"


@pytest.mark.parametrize("protocol", ["openai-chat", "anthropic"])
@pytest.mark.parametrize("provider", ["azure", "bedrock", "vertex"])
def test_a_login_that_expires_is_renewed_and_kept_secret(
    cloud, tmp_path, monkeypatch, provider, protocol
):
    rotate = log_in(provider, cloud, tmp_path, monkeypatch)
    assert_is_renewed(cloud, rotate, model_on(cloud, provider, protocol))


@pytest.mark.slow
def test_workers_get_a_renewed_login_and_redact_it(run, cloud, tmp_path, monkeypatch):
    expire_midway_and_echo(cloud, log_in("bedrock", cloud, tmp_path, monkeypatch))
    outcome = run("-n2", task="0,1", model=model_on(cloud, "bedrock", "anthropic"))
    assert outcome.counts() == (2, 0, 0), outcome.text
    assert TOKENS[1] in str(cloud.requests[-1][1])
    assert_no_token_is_kept(outcome, run.pytester.path)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_any_key_is_renewed_through_the_hook(cloud, protocol):
    def rotate(token):
        cloud.accepts = lambda headers: headers["authorization"] == f"Bearer {token}"

    url, issued = (
        cloud.root + ("/anthropic" if protocol == "anthropic" else "/openai/v1"),
        iter(TOKENS),
    )
    model = {"base_url": url, "api_protocol": protocol}
    assert_is_renewed(cloud, rotate, model, key_hook=lambda endpoint: next(issued))


def test_the_hook_is_asked_once_for_all_workers(run, cloud, pytester, tmp_path):
    pytester.makeconftest(f"""
        import pathlib
        def pytest_taubench_api_key(role, model, base_url):
            if role == "agent":
                folder = pathlib.Path({str(tmp_path)!r})
                with open(folder / "calls", "a") as calls:
                    print(model, base_url, file=calls)
                return (folder / "key").read_text() + "\\n"
    """)

    def rotate(token):
        (tmp_path / "key").write_text(token)
        cloud.accepts = lambda headers: headers["authorization"] == f"Bearer {token}"

    expire_midway_and_echo(cloud, rotate)
    url = f"{cloud.root}/openai/v1"
    outcome = run("-n2", task="0,1,2,3", concurrency=2, model={"id": "agent", "base_url": url})
    assert outcome.counts() == (4, 0, 0), outcome.text
    assert (tmp_path / "calls").read_text().splitlines() == [f"agent {url}"] * 2
    assert_no_token_is_kept(outcome, pytester.path)


def test_a_hook_that_fails_or_gives_a_bad_key_is_named(run, cloud, pytester):
    cloud.accepts = lambda headers: False
    model = {"id": "agent", "base_url": f"{cloud.root}/openai/v1"}
    pytester.makeconftest("def pytest_taubench_api_key(role): return 'wrong-key-1'")
    run(task="0", model=model).refused("HTTP 401", "Check the key from pytest_taubench_api_key")
    pytester.makeconftest("def pytest_taubench_api_key(role): raise OSError('the vault is shut')")
    run(task="0", model=model).refused("pytest_taubench_api_key raised OSError: the vault is shut")


@pytest.mark.parametrize(
    ("provider", "fix"),
    [("azure", "az login"), ("bedrock", "Log in to AWS"), ("vertex", "gcloud auth")],
)
def test_a_missing_login_is_an_error_with_the_fix(cloud, provider, fix):
    with pytest.raises(ModelError, match=f"(?s)agent model.*{fix}") as raised:
        ask_on(cloud, model_on(cloud, provider, "anthropic"))
    assert raised.value.kind == "unreachable"  # as when the hook fails
    assert not cloud.requests


@pytest.mark.parametrize(
    ("provider", "module"),
    [
        ("azure", "azure.identity"),
        ("bedrock", "boto3"),
        ("vertex", "google.auth.transport.requests"),
    ],
)
def test_a_missing_extra_is_named_before_spending(
    run, server, cloud, monkeypatch, provider, module
):
    monkeypatch.setitem(sys.modules, module, None)
    run(judge_model=model_on(cloud, provider, "openai-chat")).refused(
        f"pytest-taubench[{provider}]"
    )
    assert not server.seen + cloud.requests


@pytest.mark.parametrize(
    ("provider", "path", "fix"),
    [
        ("azure", "/openai/deployments/x/chat/completions", "Leave /chat/completions out"),
        ("bedrock", "/elsewhere", 'Claude needs api_protocol = "anthropic"'),
    ],
)
def test_a_wrong_address_gets_its_likely_fix(cloud, provider, path, fix):
    cloud.answer = lambda *request: Http(404, "Not Found")
    model = model_on(cloud, provider, "openai-chat", api_key=KEY)
    with pytest.raises(Refusal, match=fix):
        preflight(cloud, "openai-chat", **model | {"id": "claude", "base_url": cloud.root + path})


@pytest.mark.parametrize(
    ("config", "fix"),
    [
        ({"model": {"provider": "aws"}}, "Did you mean 'bedrock'"),
        ({"model": {"provider": "openai"}}, "leave it out and give base_url"),
        ({"model": {"requests_per_minute": 5}}, "Did you mean 'rpm'"),
        ({"rpm": 5}, "Put it inside model"),
    ],
)
def test_a_field_by_another_name_is_led_to_ours(config, fix):
    with pytest.raises(Refusal, match=fix):
        resolve(config)


def address(environ=None, **model):
    settings = resolve({"model": {"id": "any", "api_key": KEY, **model}}, environ)
    return located(settings, ["agent"]).endpoints["agent"].base_url


def test_addresses_come_from_the_sdks_usual_variables():
    aws, google = (
        {"AWS_REGION": "us-east-1"},
        {"CLOUD_ML_REGION": "global", "GOOGLE_CLOUD_PROJECT": "p"},
    )
    assert [
        address({"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"}, provider="azure"),
        address({"ANTHROPIC_FOUNDRY_RESOURCE": "r"}, provider="azure", api_protocol="anthropic"),
        address(aws, provider="bedrock"),
        address(aws, provider="bedrock", api_protocol="anthropic"),
        address(google, provider="vertex"),
        address(google, provider="vertex", api_protocol="openai-responses"),
        address(google, provider="vertex", api_protocol="anthropic"),
    ] == [
        "https://r.openai.azure.com/openai/v1",
        "https://r.services.ai.azure.com/anthropic",
        "https://bedrock-mantle.us-east-1.api.aws/openai/v1",
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        f"https://aiplatform.googleapis.com{VERTEX}/endpoints/openapi",
        f"https://aiplatform.googleapis.com{VERTEX}/publishers/openai/v1",
        "https://aiplatform.googleapis.com/v1",
    ]


@pytest.mark.parametrize(
    ("provider", "variable"),
    [("azure", "AZURE_OPENAI_ENDPOINT"), ("bedrock", "AWS_REGION"), ("vertex", "CLOUD_ML_REGION")],
)
def test_a_missing_address_names_its_variable(provider, variable):
    with pytest.raises(Refusal, match=variable):
        address(provider=provider)


@pytest.mark.parametrize("variable", ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
def test_a_clouds_key_stays_with_its_cloud_and_its_resource(variable):
    environ = {"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com", variable: KEY}
    config = {
        "model": {"id": "a", "provider": "azure"},
        "user_model": {"id": "b", "base_url": "http://localhost/v1"},
        "judge_model": {
            "id": "c",
            "provider": "azure",
            "base_url": "https://other.openai.azure.com",
        },
        "reranker_model": {"id": "d", "provider": "bedrock"},
    }
    keys = {role: each.key for role, each in resolve(config, environ).endpoints.items()}
    assert keys == {"agent": KEY} | dict.fromkeys(["user", "judge", "reranker", "review"])
    on_two_clouds = {
        "model": {"id": "a", "provider": "bedrock", "api_key": KEY},
        "user_model": {"id": "b", "provider": "vertex"},
    }
    assert resolve(on_two_clouds).endpoints["user"].key is None
