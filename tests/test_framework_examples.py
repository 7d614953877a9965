"""The examples of real frameworks: each must score as the stock agent does, and be counted."""

import asyncio
import runpy
import shlex
import subprocess
import sys
from unittest.mock import AsyncMock, Mock

import pytest

from tests.support.examples import EXAMPLES
from tests.support.needs import needs
from tests.support.protocols import Say

TASKS = "0,1,2,19,64"  # 2 and 64 have a gold call that fails, and 19 is judged


@pytest.fixture
def scores_as_the_stock_agent(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")

    def fails_task_1(seen):
        is_task_1 = any("<<1>>" in str(message["content"]) for message in seen.messages)
        return Say("I cannot help.") if is_task_1 else None

    def rewards(outcome):
        return {name: record["reward"] for name, record in outcome.records.items()}

    def check(protocol="openai-chat", **config):
        model = run.model("agent", protocol, prices={"input": 1, "output": 2})
        server.when("agent", fails_task_1)
        stock = run("--noconftest", task=TASKS, model=model, concurrency=5)
        server.seen.clear()
        own = run(task=TASKS, model=model, concurrency=5, **config)
        assert (own.counts(), own.ours["agent"]) == ((4, 1, 0), "own"), own.text
        assert rewards(own) == rewards(stock)
        usage, stock_usage = own.summary["usage"]["agent"], stock.summary["usage"]["agent"]
        assert usage["requests"] == len(server.asked("agent")) == stock_usage["requests"]
        assert usage["cost"] == pytest.approx(stock_usage["cost"])
        assert own.ours["notices"] == stock.ours["notices"]
        return own

    return check


@needs("frameworks")
def test_the_openai_agents_example(example, scores_as_the_stock_agent):
    example("openai_agents")
    scores_as_the_stock_agent("openai-responses")


@needs("frameworks")
def test_the_pydantic_ai_example(example, scores_as_the_stock_agent):
    example("pydantic_ai_agent")
    scores_as_the_stock_agent()


@needs("frameworks")
@pytest.mark.slow
def test_the_a2a_example(example, scores_as_the_stock_agent, monkeypatch):
    example("a2a_service")
    command = [sys.executable, "service.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            monkeypatch.setenv("AGENT_URL", service.stdout.readline().strip())
            scores_as_the_stock_agent()
        finally:
            service.kill()


@needs("frameworks")
def test_the_a2a_example_says_only_what_a_task_ends_with(monkeypatch):
    from a2a.types import Message, Part, StreamResponse, Task

    def task(state, status, *artifacts):
        status = {"state": f"TASK_STATE_{state}", "message": Message(parts=[Part(text=status)])}
        made = [{"parts": [Part(text=text)]} for text in artifacts]
        return StreamResponse(task=Task(id="t1", status=status, artifacts=made))

    answers = [
        task("INPUT_REQUIRED", "Which order?", "A list"),
        task("COMPLETED", "Done", "A list", "Cancelled."),
        task("COMPLETED", "Anything else?"),
        StreamResponse(message=Message(parts=[Part(text="Bye.")])),
        task("FAILED", "Out of memory"),
    ]
    sent_with = []

    async def send_message(request, context):
        sent_with.append(request.message.task_id)
        yield answers.pop(0)

    async def converse():
        service = Mock(send_message=send_message)
        monkeypatch.setattr("a2a.client.create_client", AsyncMock(return_value=service))
        hook = runpy.run_path(EXAMPLES / "a2a_service/conftest.py")["pytest_taubench_agent"]
        texts = dict.fromkeys(("policy", "model", "base_url", "api_key", "mcp_url", "history"), "")
        reply = await hook(Mock(**texts))
        said = [await reply("Hi") for _ in range(4)]
        assert said == ["A list\n\nWhich order?", "Cancelled.", "Anything else?", "Bye."]
        with pytest.raises(RuntimeError, match="TASK_STATE_FAILED: Out of memory"):
            await reply("Hi")

    monkeypatch.setenv("AGENT_URL", "unused")
    asyncio.run(converse())
    assert sent_with == ["", "t1", "", "", ""]


@needs("mcp", "node")
def test_the_node_example(scores_as_the_stock_agent):
    command = shlex.join(["node", str(EXAMPLES / "node_command/agent.mjs")])
    outcome = scores_as_the_stock_agent(agent_command=command)
    output = outcome.folder / "simulations/retail/0.log"
    assert outcome.records["retail-0"]["agent_output"] == str(output)
    assert output.read_text() == "customer: My case is <<0>>\n"
