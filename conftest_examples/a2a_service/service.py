"""An A2A service to test: `python service.py PORT`. It knows nothing of pytest."""

import socket
import sys

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, AgentInterface
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from starlette.applications import Starlette


class Support(AgentExecutor):
    def __init__(self):
        self.histories = {}

    async def execute(self, context, event_queue):
        setup, conversation = context.metadata, context.context_id
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, conversation)
        await task.start_work(task.new_agent_message([new_text_part("Working on it...")]))
        gateway = OpenAIProvider(base_url=setup["base_url"], api_key=setup["api_key"])
        tools = MCPToolset(setup["mcp_url"], tool_error_behavior="failed")
        model = OpenAIChatModel(setup["model"], provider=gateway)
        agent = Agent(model, instructions=setup["policy"], toolsets=[tools])
        async with gateway.client:
            history = self.histories.get(conversation)
            result = await agent.run(context.get_user_input(), message_history=history)
        self.histories[conversation] = result.all_messages()
        await task.requires_input(task.new_agent_message([new_text_part(result.output)]))

    async def cancel(self, context, event_queue):
        self.histories.pop(context.context_id, None)


if __name__ == "__main__":
    listening = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    interface = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    card = AgentCard(name="Support", version="1", supported_interfaces=[interface])
    handler = DefaultRequestHandler(Support(), InMemoryTaskStore(), card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])
