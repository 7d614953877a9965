"""What the MCP server offers one conversation, apart from the SDK that it needs."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from pytest_taubench._util.documents import Json
from pytest_taubench.agents.inbox import ToolOutput, ToolRequest


@dataclass(frozen=True)
class Toolbox:
    schemas: list[Json]  # as chat completions has them
    submit: Callable[[ToolRequest], Future[ToolOutput]]
    pending: dict[object, Future[ToolOutput]] = field(default_factory=dict)  # by the request's id
