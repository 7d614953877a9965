"""The backend as an agent gets it: each tool makes its call through the conversation."""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

from pytest_taubench.agents.inbox import Inbox, ToolRequest
from pytest_taubench.backends.interface import Backend
from pytest_taubench.backends.states.tables import plain
from pytest_taubench.backends.tools import Tool, signature_of
from pytest_taubench.engine.context import LiveBackend


def agents_backend(live: LiveBackend, inbox: Inbox) -> Backend:
    session = live.play.session
    return Backend(
        [_stand_in(each, live, inbox) for each in session.tools.values()], session.raw_state
    )


def _stand_in(tool: Tool, live: LiveBackend, inbox: Inbox) -> Callable[..., Any]:
    """Make a function that looks like the tool, and returns or raises what the tool does."""
    signature = signature_of(tool.function)

    def request(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> ToolRequest:
        given = dict(signature.bind_partial(*arguments).arguments) | keywords
        return ToolRequest.of(tool.name, json.dumps(plain(given, str)))

    def outcome(made: ToolRequest) -> Any:
        output = live.outputs[made.call.id]
        if output.is_error:
            raise output.value
        return output.value

    def call(*arguments: Any, **keywords: Any) -> Any:
        inbox.submit(made := request(arguments, keywords)).result()
        return outcome(made)

    async def await_call(*arguments: Any, **keywords: Any) -> Any:
        await asyncio.wrap_future(inbox.submit(made := request(arguments, keywords)))
        return outcome(made)

    is_async = inspect.iscoroutinefunction(tool.function)
    inner = tool.function.func if isinstance(tool.function, functools.partial) else tool.function
    stand_in = functools.wraps(inner)(await_call if is_async else call)
    vars(stand_in)["__signature__"] = signature
    return stand_in
