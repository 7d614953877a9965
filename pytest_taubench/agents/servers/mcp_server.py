"""Each conversation's tools over MCP's streamable HTTP, at a path that holds its token."""

import asyncio
import json
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from pytest_taubench.agents.inbox import ToolOutput, ToolRequest
from pytest_taubench.agents.servers.listener import MAX_REQUEST_BYTES, Listener, on_hang_up
from pytest_taubench.agents.servers.toolbox import Toolbox

_TOOLBOX = "taubench.toolbox"  # in a request's scope
_OVER = ToolOutput("The conversation is over.", is_error=True)


class McpServer(Listener[Toolbox]):
    def __init__(self, host: str) -> None:
        server = Server(
            "taubench",
            on_list_tools=_list_tools,
            on_call_tool=_call_tool,
            get_tool_input_schema=lambda _: None,  # or every call would list the tools first
        )
        server.add_notification_handler(
            "notifications/cancelled", types.CancelledNotificationParams, _cancel_call
        )
        # Without sessions, the token alone says whose request it is.
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
        )
        app = Starlette(
            routes=[Route("/{token}/mcp", self)], lifespan=lambda _: self._manager.run()
        )
        super().__init__(host, app)

    def url(self, token: str) -> str:
        """Return a conversation's URL. Some clients choose their transport by its ending."""
        return f"{self.origin}/{token}/mcp"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if toolbox := self.guest(scope["path_params"]["token"]):
            await self._manager.handle_request({**scope, _TOOLBOX: toolbox}, receive, send)
        else:  # not a 401, which would send a client to look for a login
            not_found = PlainTextResponse("taubench: no live conversation has this address.", 404)
            await not_found(scope, receive, send)


def _toolbox_of(context: ServerRequestContext[Any]) -> Toolbox:
    assert context.request
    toolbox: Toolbox = context.request.scope[_TOOLBOX]
    return toolbox


async def _list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
    functions = [schema["function"] for schema in _toolbox_of(context).schemas]
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=function["name"],
                description=function.get("description"),
                input_schema=function["parameters"],
            )
            for function in functions
        ]
    )


async def _call_tool(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    """Submit a call and wait for its output. Wrong arguments are for tau2 to count and answer."""
    request = ToolRequest.of(params.name, json.dumps(params.arguments or {}))
    toolbox = _toolbox_of(context)
    pending = toolbox.pending[context.request_id] = toolbox.submit(request)
    assert context.request
    with on_hang_up(context.request.receive, pending.cancel):
        await asyncio.wait([answer := asyncio.wrap_future(pending)])
    output = _OVER if answer.cancelled() or answer.exception() else answer.result()
    content = types.TextContent(text=output.text)
    return types.CallToolResult(content=[content], is_error=output.is_error)


async def _cancel_call(
    context: ServerRequestContext[Any], params: types.CancelledNotificationParams
) -> None:
    """Cancel a call for a client of an earlier MCP version, which keeps its connection open."""
    if pending := _toolbox_of(context).pending.get(params.request_id):
        pending.cancel()
