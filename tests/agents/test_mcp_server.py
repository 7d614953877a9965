"""The tools over MCP, through the official client. The examples add three other clients."""

import httpx2
import pytest

from pytest_taubench._util import errors
from pytest_taubench._util.errors import Refusal
from tests.support.conversations import conversation_of
from tests.support.needs import needs
from tests.support.shared import read
from tests.support.trials import hook_in, play_task

LISTING = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def post(url, **headers):
    headers["Accept"] = "application/json, text/event-stream"
    return httpx2.post(url, json=LISTING, headers=headers, verify=False)


@needs("mcp")
def test_calls_over_mcp_are_those_of_context_call(server):
    hook = hook_in("""
        import asyncio, mcp
        from mcp.client.streamable_http import streamable_http_client  # which each version has
        CALLS = [
            ("get_order_details", {"order_id": "#W2378156"}),
            ("get_order_details", {"order_id": "none"}),
            ("get_order_details", {"wrong": 1}),
            ("no_such_tool", {}),
        ]
        def pytest_taubench_agent(context):
            async def over_mcp():
                async with streamable_http_client(context.mcp_url) as streams, mcp.ClientSession(*streams[:2]) as client:
                    await client.initialize()
                    listed = (await client.list_tools()).model_dump(by_alias=True, exclude_none=True)["tools"]
                    schemas = [{"name": t["name"], "description": t["description"], "parameters": t["inputSchema"]} for t in listed]
                    assert schemas == [tool["function"] for tool in context.tools]
                    assert all(t["annotations"] == {"destructiveHint": False, "openWorldHint": False} for t in listed)
                    results = await asyncio.gather(*(client.call_tool(*call) for call in CALLS))
                return [(result.content[0].text, result.model_dump(by_alias=True)["isError"]) for result in results]

            async def agent(text):
                outputs = await asyncio.gather(*(context.acall(*call) for call in CALLS))
                assert await over_mcp() == [(output, context.is_error(output)) for output in outputs]
                assert {type(output) for output in outputs} == {str}
                return str([context.is_error(output) for output in outputs])
            return agent
    """)
    played = play_task(server, hook=hook, model=None)
    messages = played.messages
    assert sum(message["role"] == "tool" for message in messages) == 8, played.fault
    assert messages[-2]["content"] == "[False, True, True, True]"
    assert sum(message.get("error", False) for message in messages) == 6
    assert play_task(server, hook=hook, model=None, max_errors=5).ending == "too_many_errors"


@needs("mcp")
def test_only_a_live_conversations_own_address_is_answered(shared, server):
    first, second = (conversation_of(shared, {"model": "m"}) for _ in range(2))
    first.toolbox.schemas.append({"function": {"name": "mine", "parameters": {"type": "object"}}})
    assert [len(post(c.mcp_url()).json()["result"]["tools"]) for c in (first, second)] == [1, 0]

    address, token = first.mcp_url().removesuffix("/mcp").split("?token=")
    assert address.endswith("/mcp")  # all of it that CrewAI puts into the tools' names
    assert post(address).status_code == 404
    assert post(first.mcp_url().replace(token, first.api_key())).status_code == 404
    models = f"{first.base_url('openai')}/models"
    assert httpx2.get(models, headers={"x-api-key": token}, verify=False).status_code == 401
    first.close()
    assert post(first.mcp_url()).status_code == 404


@needs("mcp")
def test_a_page_from_elsewhere_is_forbidden(shared):
    url = conversation_of(shared, {"model": "m"}).mcp_url()
    foreign = ("http://example.org", "http://127.0.0.1.example.org", "null", "http://[")
    assert {post(url, Origin=origin).status_code for origin in foreign} == {403}
    assert post(url, Origin="http://localhost:6274").status_code == 200


@needs("mcp")
def test_a_conversations_tokens_reach_no_file(run, pytester):
    pytester.makeconftest("""
        def pytest_taubench_agent(context):
            return lambda text: f"See {context.mcp_url} with {context.api_key}"
    """)
    outcome = run(task="0")
    assert "token=***/mcp with ***" in str(read(outcome.record["simulation"]))
    assert "taubench-token" not in outcome.text + outcome.report_path.read_text()


def test_an_agent_that_uses_neither_starts_no_server(run, pytester, monkeypatch):
    monkeypatch.setattr("pytest_taubench.agents.servers.listener.listen_on", None)
    pytester.makeconftest("def pytest_taubench_agent(context): return lambda text: 'No.'")
    assert run(task="0").counts() == (0, 1, 0)
    pytester.makeconftest("def pytest_taubench_agent(context): context.base_url")
    assert run(task="0").counts() == (0, 0, 1)


def test_without_the_extra_the_fix_is_named(monkeypatch):
    monkeypatch.setattr(errors.importlib.metadata, "version", lambda name: "1.9.0")
    with pytest.raises(Refusal, match=r"1\.9\.0 is installed.*pytest-taubench\[mcp\]"):
        errors.require_mcp("context.mcp_url")
