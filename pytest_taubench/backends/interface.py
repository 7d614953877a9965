"""What a team's conftest builds. `docs/reference/domains.md` describes it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

FilePath = str | os.PathLike[str]


class BackendError(Exception):
    """A backend cannot be opened, read or reached. That says nothing about the agent."""


@dataclass(frozen=True, repr=False)  # it may hold keys
class McpAddress:
    server: str | Sequence[FilePath]
    headers: Mapping[str, str] | None
    env: Mapping[str, str] | None
    cwd: FilePath | None


@dataclass(frozen=True)
class Backend:
    """One conversation's tools, and a function that returns the state as plain data."""

    tools: Sequence[Callable[..., Any]]
    state: Callable[[], Any]
    mcp: McpAddress | None = field(default=None, kw_only=True, repr=False)

    @classmethod
    def from_mcp(
        cls,
        server: str | Sequence[FilePath],
        state: Callable[[], Any],
        *,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: FilePath | None = None,
    ) -> Self:
        """Take the tools from an MCP server, given by its URL or by the command that starts it."""
        return cls((), state, mcp=McpAddress(server, headers, env, cwd))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Give a tool by its name, so that this can stand in for the object that has the tools."""
        for tool in vars(self).get("tools", ()):
            if getattr(tool, "__name__", None) == name:
                return tool  # type: ignore[no-any-return]
        raise AttributeError(f"this backend has no tool {name!r}")


@dataclass(frozen=True)
class Domain:
    """A team's business: its policy, its tasks, and how to open a fresh `Backend`."""

    name: str
    _: KW_ONLY
    policy: FilePath  # a file, or the text itself
    tasks: FilePath  # a file, or a folder of them
    backend: Callable[[], Any]
    ignore: Sequence[str] = ()
