"""What the MCP server offers one conversation, apart from the SDK that it needs."""

import importlib.metadata
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.agents.inbox import ToolOutput, ToolRequest

_MAJOR_VERSION = "2"


@dataclass(frozen=True)
class Toolbox:
    schemas: list[Json]  # as chat completions has them
    submit: Callable[[ToolRequest], Future[ToolOutput]]
    pending: dict[object, Future[ToolOutput]] = field(default_factory=dict)  # by the request's id


def require_mcp(needed_by: str) -> None:
    try:
        version = importlib.metadata.version("mcp")
    except importlib.metadata.PackageNotFoundError:
        version = None
    if version is None or version.partition(".")[0] != _MAJOR_VERSION:
        found = f"{version} is installed" if version else "it is missing"
        raise Refusal(
            f"{needed_by} needs version {_MAJOR_VERSION} of the package mcp, and {found}. "
            'Where the plugin is installed, run: pip install "pytest-taubench[mcp]"'
        )
