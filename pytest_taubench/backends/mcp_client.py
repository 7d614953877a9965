"""A team's MCP server as a source of tools."""

import contextlib
import importlib
import inspect
import json
import keyword
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable
from typing import IO, Annotated, Any

import jsonschema
import mcp
from mcp import StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel, WithJsonSchema

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import first_of, has_older_mcp
from pytest_taubench._util.secrets import remember_agents_variables
from pytest_taubench._util.text import one_line
from pytest_taubench.backends.interface import BackendError, McpAddress
from pytest_taubench.backends.tools import WrongArgument, WrongArguments, named_by


class ToolFailed(Exception):
    """The server ran the tool, which reported an error."""


class McpTool:
    def __init__(self, client: Any, listed: Json) -> None:
        self._client = client
        self.name: str = listed["name"]
        self.description: str = listed.get("description") or self.name
        self.parameters: Json = listed["inputSchema"]
        self.annotations: Json | None = listed.get("annotations")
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
            result = _as_sent(await self._client.call_tool(self.name, arguments))
        except Exception as error:
            refusal = getattr(error, "error", None)
            if isinstance(refusal, types.ErrorData) and refusal.code == types.INVALID_PARAMS:
                raise ToolFailed(refusal.message) from None
            problem = f"the MCP server did not answer {self.name}: {first_of(error)}"
            raise BackendError(problem) from None
        text = "\n".join(each["text"] for each in result["content"] if each["type"] == "text")
        if result.get("isError"):
            raise ToolFailed(text)
        structured = result.get("structuredContent")
        if structured is None or len(result["content"]) == 1:
            return text
        # The SDK sends a list as one text for each item, and whole under this key.
        return json.dumps(structured["result"] if list(structured) == ["result"] else structured)


def _as_sent(result: BaseModel) -> Json:
    """Give a result the protocol's names, since the SDK's differ between its versions."""
    return result.model_dump(by_alias=True, exclude_none=True)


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
async def connected(address: McpAddress) -> AsyncIterator[list[McpTool]]:
    tools = None
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:  # around the stack, since mcp 1 raises a failed connection only as that unwinds
            async with contextlib.AsyncExitStack() as stack:
                client = await _client(await _transport(address, stack, log), stack)
                tools = [McpTool(client, each) for each in await _listed(client)]
                yield tools
        except Exception as error:
            if tools is not None:
                raise
            log.seek(0)
            said = one_line(log.read()[-400:], 400)
            raise BackendError(
                f"the MCP server cannot be reached ({one_line(str(first_of(error)))}). Check its "
                f"URL or its command.{f' It said: {said}' if said else ''}"
            ) from None


async def _listed(client: Any) -> list[Json]:
    page = _as_sent(await client.list_tools())
    listed: list[Json] = page["tools"]
    while page.get("nextCursor"):
        page = _as_sent(await client.list_tools(cursor=page["nextCursor"]))
        listed += page["tools"]
    return listed


async def _client(transport: Any, stack: contextlib.AsyncExitStack) -> Any:
    if not has_older_mcp():
        return await stack.enter_async_context(mcp.Client(transport))
    reader, writer, *_ = await stack.enter_async_context(transport)
    session = await stack.enter_async_context(mcp.ClientSession(reader, writer))
    await session.initialize()
    return session


async def _transport(address: McpAddress, stack: contextlib.AsyncExitStack, log: IO[str]) -> Any:
    server = address.server
    env = {name: str(value) for name, value in (address.env or {}).items()}
    remember_agents_variables({**(address.headers or {}), **env})
    if isinstance(server, str) and server.startswith(("http://", "https://")):
        library = importlib.import_module("httpx" if has_older_mcp() else "httpx2")
        timeout = library.Timeout(30, read=300)
        http = library.AsyncClient(headers=address.headers, timeout=timeout, follow_redirects=True)
        return streamable_http_client(server, http_client=await stack.enter_async_context(http))
    command, *arguments = shlex.split(server) if isinstance(server, str) else map(str, server)
    started = StdioServerParameters(
        command=command,
        args=arguments,
        env=env,
        cwd=str(address.cwd) if address.cwd else None,
    )
    return stdio_client(started, errlog=log)  # type: ignore[arg-type]
