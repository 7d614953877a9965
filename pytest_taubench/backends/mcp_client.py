"""A team's MCP server as a source of tools."""

import contextlib
import inspect
import json
import keyword
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable
from typing import IO, Annotated, Any

import httpx2
import jsonschema
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import WithJsonSchema

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import first_of
from pytest_taubench._util.secrets import remember_agents_variables
from pytest_taubench._util.text import one_line
from pytest_taubench.backends.interface import BackendError, McpAddress
from pytest_taubench.backends.tools import Tool, WrongArgument, WrongArguments, named_by

_TIMEOUT = httpx2.Timeout(30, read=300)


class ToolFailed(Exception):
    """The server ran the tool, which reported an error."""


class McpTool:
    def __init__(self, client: Client, listed: types.Tool) -> None:
        self._client = client
        self.name, self.description = listed.name, listed.description or listed.name
        self.parameters = listed.input_schema
        self.function = self._as_function()

    def _as_function(self) -> Callable[..., Any]:
        """Make a function with hints, from which an agent's framework derives the same schema."""

        async def function(**arguments: Any) -> str:
            return await self.call(arguments)

        function.__name__, function.__doc__ = self.name, self.description
        properties, required = (
            self.parameters.get("properties", {}),
            self.parameters.get("required", ()),
        )
        if all(name.isidentifier() and not keyword.iskeyword(name) for name in properties):
            parameters = [
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=inspect.Parameter.empty if name in required else schema.get("default"),
                    annotation=Annotated[Any, WithJsonSchema(_inlined(schema, self.parameters))],
                )
                for name, schema in properties.items()
            ]
            vars(function)["__signature__"] = inspect.Signature(parameters)
            function.__annotations__ = {each.name: each.annotation for each in parameters}
        return function

    def typed(self, arguments: Json) -> Json:
        required = self.parameters.get("required", ())
        # Frameworks and models write null for what they leave out.
        arguments = {
            k: v
            for k, v in arguments.items()
            if v is not None or k in required or self._takes_null(k)
        }
        errors = jsonschema.Draft202012Validator(self.parameters).iter_errors(arguments)
        if wrong := [WrongArgument(tuple(each.absolute_path), each.message) for each in errors]:
            raise WrongArguments(wrong)
        return arguments

    def _takes_null(self, name: str) -> bool:
        schema = _inlined(self.parameters.get("properties", {}).get(name, {}), self.parameters)
        return jsonschema.Draft202012Validator(schema).is_valid(None)

    async def call(self, arguments: Json) -> str:
        try:
            result = await self._client.call_tool(self.name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                raise ToolFailed(error.message) from None
            problem = f"the MCP server did not answer {self.name}: {first_of(error)}"
            raise BackendError(problem) from None
        text = "\n".join(
            each.text for each in result.content if isinstance(each, types.TextContent)
        )
        if result.is_error:
            raise ToolFailed(text)
        structured = result.structured_content
        if structured is None or len(result.content) == 1:
            return text
        # The SDK sends a list as one text for each item, and whole under this key.
        return json.dumps(structured["result"] if list(structured) == ["result"] else structured)


def _inlined(schema: Any, root: Json, followed: tuple[str, ...] = ()) -> Any:
    """Replace each reference by what it names. One that is met again inside itself becomes any."""
    if isinstance(schema, list):
        return [_inlined(each, root, followed) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if not isinstance(reference := schema.get("$ref"), str):
        return {key: _inlined(value, root, followed) for key, value in schema.items()}
    named = {} if reference in followed else named_by(reference, root)
    rest = {key: value for key, value in schema.items() if key != "$ref"}
    return _inlined(named | rest, root, (*followed, reference))


@contextlib.asynccontextmanager
async def connected(address: McpAddress) -> AsyncIterator[list[Tool]]:
    async with contextlib.AsyncExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        try:
            transport = await _transport(address, stack, log)
            client = await stack.enter_async_context(Client(transport))
            page = await client.list_tools()
            listed = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                listed += page.tools
        except Exception as error:
            log.seek(0)
            said = one_line(log.read()[-400:], 400)
            raise BackendError(
                f"the MCP server cannot be reached ({one_line(str(first_of(error)))}). Check its "
                f"URL or its command.{f' It said: {said}' if said else ''}"
            ) from None
        yield [McpTool(client, each) for each in listed]


async def _transport(address: McpAddress, stack: contextlib.AsyncExitStack, log: IO[str]) -> Any:
    server = address.server
    env = {name: str(value) for name, value in (address.env or {}).items()}
    remember_agents_variables({**(address.headers or {}), **env})
    if isinstance(server, str) and server.startswith(("http://", "https://")):
        http = httpx2.AsyncClient(headers=address.headers, timeout=_TIMEOUT, follow_redirects=True)
        return streamable_http_client(server, http_client=await stack.enter_async_context(http))
    command, *arguments = shlex.split(server) if isinstance(server, str) else map(str, server)
    started = StdioServerParameters(
        command=command,
        args=arguments,
        env=env,
        cwd=str(address.cwd) if address.cwd else None,
    )
    return stdio_client(started, errlog=log)  # type: ignore[arg-type]
