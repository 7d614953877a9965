"""An agent of pydantic-ai, on our gateway and our MCP server.

pip install "pydantic-ai-slim[mcp,openai]" "pytest-taubench[mcp]"
pytest --taubench-category=retail --taubench-model=MODEL \\
    --taubench-user-model=SIMULATOR --taubench-judge-model=JUDGE
"""

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def pytest_taubench_agent(context):
    gateway = OpenAIProvider(base_url=context.base_url, api_key=context.api_key)
    context.on_close(gateway.client.close)
    # By default, a tool's second error ends the agent's run. Here tau2's max_errors decides.
    tools = MCPToolset(context.mcp_url, tool_error_behavior="failed")
    model = OpenAIChatModel(context.model, provider=gateway)
    earlier = f"\n\nThe conversation so far: {context.history}" if context.history else ""
    agent = Agent(model, instructions=context.policy + earlier, toolsets=[tools])
    history = []

    async def reply(text):
        limits = UsageLimits(request_limit=100)
        result = await agent.run(text, message_history=history, usage_limits=limits)
        history[:] = result.all_messages()
        return result.output

    return reply
