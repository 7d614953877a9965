"""An agent of the OpenAI Agents SDK, on our gateway and our MCP server.

pip install openai-agents "pytest-taubench[mcp]"
pytest --taubench-category=retail --taubench-model=MODEL --taubench-protocol=openai-responses \\
    --taubench-user-model=SIMULATOR --taubench-judge-model=JUDGE
"""

from agents import Agent, OpenAIResponsesModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI

set_tracing_disabled(True)
client = AsyncOpenAI(api_key="given for each conversation")


async def pytest_taubench_agent(context):
    tools = MCPServerStreamableHttp(
        {"url": context.mcp_url}, cache_tools_list=True, client_session_timeout_seconds=600
    )
    await tools.connect()
    context.on_close(tools.cleanup)
    gateway = client.with_options(base_url=context.base_url, api_key=context.api_key)
    model = OpenAIResponsesModel(context.model, gateway)
    earlier = f"\n\nThe conversation so far: {context.history}" if context.history else ""
    agent = Agent(
        "Support", instructions=context.policy + earlier, model=model, mcp_servers=[tools]
    )
    history = []

    async def reply(text):
        history.append({"role": "user", "content": text})
        result = await Runner.run(agent, history, max_turns=100)
        history[:] = result.to_input_list()
        return result.final_output

    return reply
