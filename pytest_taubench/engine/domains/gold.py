"""A task's gold solution, played out for `taubench lint`, and what else its tools could tell."""

import functools
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from pytest_taubench._util.documents import Json
from pytest_taubench.engine import environments
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.explain.actions import tool_name
from pytest_taubench.engine.shortcuts import databases
from pytest_taubench.schema.definition import gold_actions, initial_calls, syncs_gold


@dataclass(frozen=True)
class GoldStep:
    name: str
    compared_arguments: Json
    writes: bool
    failed: bool
    output: str


@dataclass(frozen=True)
class _Tool:
    name: str
    requestor: str
    required: Json  # the schemas of the parameters that it cannot do without
    reads: bool
    description: str


class GoldRun:
    """A task's gold actions, played. Make it inside its trial; a failed setup raises."""

    def __init__(self, trial: TrialContext) -> None:
        self._trial = trial
        environment = environments.at_the_start(trial, solo=False)
        for call in initial_calls(trial.definition):
            environments.make_call(environment, call, sync=True)
        self._tools = _tools_of(environment)
        #: What the agent is always shown.
        self.instructions = " ".join(
            [environment.get_policy(), *(t.description for t in self._tools)]
        )
        self.steps = [self._play(environment, action) for action in gold_actions(trial.definition)]

    @property
    def can_search(self) -> bool:
        """Whether some tool reads by more than one key, or by free text."""
        by_several = any(tool.reads and len(tool.required) > 1 for tool in self._tools)
        return by_several or self._trial.domain.has_knowledge_base

    def databases(self) -> str:
        """Dump the domain's databases as they are before any task."""
        environment = environments.for_grading(self._trial)
        toolkits = filter(None, (environment.tools, environment.user_tools))
        return _as_text([databases.dump(toolkit.db) for toolkit in toolkits])

    def look_up(self, key: str | None) -> list[str]:
        """Call each tool that reads by one key or, given None, by none, and return the outputs."""
        outputs = []
        for tool in self._tools:
            if tool.reads and len(tool.required) == (key is not None):
                arguments = {name: _typed(key, schema) for name, schema in tool.required.items()}
                call = {"name": tool.name, "requestor": tool.requestor, "arguments": arguments}
                result = environments.make_call(self._untouched, call, sync=False)
                outputs += [] if environments.is_error(result) else [_as_text(result)]
        return outputs

    @functools.cached_property
    def _untouched(self) -> Any:
        return environments.at_the_start(self._trial, solo=False)

    def _play(self, environment: Any, action: Json) -> GoldStep:
        sync = syncs_gold(self._trial.definition)
        result = environments.make_call(environment, action, sync=sync)
        compared, arguments = action.get("compare_args"), action["arguments"]
        return GoldStep(
            name=tool_name(action),
            compared_arguments={
                k: v for k, v in arguments.items() if compared is None or k in compared
            },
            writes=environments.tool_type(environment, action["name"]) == "write",
            failed=environments.is_error(result),
            output=_as_text(result),
        )


def _tools_of(environment: Any) -> list[_Tool]:
    tools = []
    for requestor, toolkit in (("assistant", environment.tools), ("user", environment.user_tools)):
        for name, tool in toolkit.get_tools().items() if toolkit else ():
            schema = tool.openai_schema["function"]
            parameters = schema["parameters"]
            required = {
                key: parameters["properties"][key] for key in parameters.get("required", ())
            }
            reads = environments.tool_type(environment, name) == "read"
            tools.append(_Tool(name, requestor, required, reads, _as_text(schema)))
    return tools


def _typed(key: str | None, schema: Json) -> str | int | None:
    is_number = key and key.isdecimal() and len(key) < 100 and schema.get("type") == "integer"
    return int(key) if key and is_number else key


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
