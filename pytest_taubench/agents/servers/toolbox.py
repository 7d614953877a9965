"""What the MCP server offers one conversation, apart from the SDK that it needs."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from pytest_taubench._util.documents import Json
from pytest_taubench.agents.inbox import ToolOutput, ToolRequest

# Unmarked, a tool counts as destructive, and an unattended client declines to call it.
_HARMLESS = {"destructiveHint": False, "openWorldHint": False}


@dataclass(frozen=True)
class Toolbox:
    schemas: list[Json]  # as chat completions has them
    submit: Callable[[ToolRequest], Future[ToolOutput]]
    own_annotations: dict[str, Json | None]  # as a team's MCP server gives, by tool
    pending: dict[str, Future[ToolOutput]] = field(default_factory=dict)  # by the request's id

    def listing(self) -> list[Json]:
        """List the tools in MCP's form. Ours are harmless, since they touch only a simulation."""
        return [
            {
                "name": function["name"],
                "description": function.get("description"),
                "inputSchema": function["parameters"],
                "annotations": self.own_annotations.get(function["name"], _HARMLESS),
            }
            for function in (schema["function"] for schema in self.schemas)
        ]
