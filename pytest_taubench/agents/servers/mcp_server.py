"""Each conversation's tools over MCP's streamable HTTP, at a URL that holds its token."""

import asyncio
import contextlib
import json
from typing import Any
from urllib.parse import urlsplit

from mcp import types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.datastructures import Headers, QueryParams
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import has_older_mcp
from pytest_taubench.agents.inbox import ToolOutput, ToolRequest
from pytest_taubench.agents.servers.listener import MAX_REQUEST_BYTES, Listener, on_hang_up
from pytest_taubench.agents.servers.toolbox import Toolbox

_PATH = "/mcp"
_TOOLBOX = "taubench.toolbox"  # in a request's scope
_OVER = ToolOutput("The conversation is over.", is_error=True)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_CANCELLED = "notifications/cancelled"
_LONGEST_CANCELLATION = 10_000  # bytes


class McpServer(Listener[Toolbox]):
    def __init__(self, host: str) -> None:
        # Without sessions, the token alone says whose request it is.
        self._manager = StreamableHTTPSessionManager(
            _older_server() if has_older_mcp() else _server(),
            json_response=True,
            stateless=True,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
        app = Starlette(routes=[Route(_PATH, self)], lifespan=lambda _: self._manager.run())
        super().__init__(host, app)

    def url(self, token: str) -> str:
        """Return a conversation's URL.

        The token is in the query, since CrewAI names each tool after the path. It is followed by
        the path again, since some clients choose their transport by how the URL ends.
        """
        return f"{self.origin}{_PATH}?token={token}{_PATH}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = QueryParams(scope["query_string"]).get("token", "").partition("/")[0]
        if self._is_foreign(Headers(scope=scope).get("origin")):
            problem, status = "a page from elsewhere may not use this server.", 403
        elif toolbox := self.guest(token):
            watched = _obeying_cancellations(receive, toolbox)
            return await self._manager.handle_request({**scope, _TOOLBOX: toolbox}, watched, send)
        else:  # not a 401, which would send a client to look for a login
            problem, status = "no live conversation has this address.", 404
        return await PlainTextResponse(f"taubench: {problem}", status)(scope, receive, send)

    def _is_foreign(self, origin: str | None) -> bool:
        if origin in (None, self.origin):
            return False
        try:
            return urlsplit(origin).hostname not in _THIS_MACHINE
        except ValueError:
            return True


def _server() -> Server[Any]:
    async def list_tools(context: Any, _: object) -> types.ListToolsResult:
        return _listing(context)

    return Server(
        "taubench",
        on_list_tools=list_tools,
        on_call_tool=_call_tool,
        get_tool_input_schema=lambda _: None,  # or every call would list the tools first
    )


def _older_server() -> Any:
    server: Any = Server("taubench")
    wrapped: Any = types.ServerResult

    async def list_tools(_: object) -> object:
        return wrapped(_listing(server.request_context))

    async def call_tool(request: types.CallToolRequest) -> object:
        return wrapped(await _call_tool(server.request_context, request.params))

    server.request_handlers |= {
        types.ListToolsRequest: list_tools,
        types.CallToolRequest: call_tool,
    }
    return server


def _listing(context: Any) -> types.ListToolsResult:
    toolbox: Toolbox = context.request.scope[_TOOLBOX]
    return types.ListToolsResult.model_validate({"tools": toolbox.listing()})


async def _call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
    """Submit a call and wait for its output. Wrong arguments are for tau2 to count and answer."""
    request = ToolRequest.of(params.name, json.dumps(params.arguments or {}))
    toolbox: Toolbox = context.request.scope[_TOOLBOX]
    pending = toolbox.pending[str(context.request_id)] = toolbox.submit(request)
    with on_hang_up(context.request.receive, pending.cancel):
        await asyncio.wait([answer := asyncio.wrap_future(pending)])
    output = _OVER if answer.cancelled() or answer.exception() else answer.result()
    result: Json = {"content": [{"type": "text", "text": output.text}], "isError": output.is_error}
    return types.CallToolResult.model_validate(result)


def _obeying_cancellations(receive: Receive, toolbox: Toolbox) -> Receive:
    """Cancel a call for a client of an earlier MCP version, which keeps its connection open.

    Without sessions, the SDK cannot tell whose call a cancellation means.
    """
    body = bytearray()

    async def watched() -> Message:
        message = await receive()
        body.extend(message.get("body", b"")[: _LONGEST_CANCELLATION - len(body)])
        if b"cancelled" in body and not message.get("more_body"):
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                if (sent := json.loads(body))["method"] == _CANCELLED:
                    toolbox.pending[str(sent["params"]["requestId"])].cancel()
        return message

    return watched
