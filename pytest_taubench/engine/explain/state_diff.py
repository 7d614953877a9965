"""Where the end state differs from the gold one, and which call wrote each field."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pytest_taubench._util.documents import Json, to_json_safe
from pytest_taubench._util.text import one_line
from pytest_taubench.engine import environments
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.repeatability import gold_trace, unrepeatable_tools
from pytest_taubench.engine.shortcuts import databases
from pytest_taubench.schema.conversation import Conversation, ToolCall
from pytest_taubench.schema.definition import gold_actions, initial_calls, syncs_gold
from pytest_taubench.schema.explanation import Difference, Write

FieldPath = tuple[str, ...]


@dataclass(frozen=True)
class FailedWrite:
    name: str
    error: str
    action: int | None  # its place among the gold actions, unless it is of the task's history


@dataclass(frozen=True)
class EndState:
    """What was found on setting a conversation's end state beside the gold one."""

    differences: list[Difference] = field(default_factory=list)
    failed_gold_writes: list[FailedWrite] = field(default_factory=list)
    write_tools: list[str] = field(default_factory=list)
    customer_has_tools: bool = False
    # Whether these calls, in place of the gold ones, fail an assertion that the conversation did.
    fails_an_assertion: Callable[[list[Json]], bool] = lambda _: False
    hints: list[str] = field(default_factory=list)
    gold: list[Json] | None = None  # the actions to show, if not those of the task as it is written
    # Whether this gold action succeeds after these calls of the conversation's.
    is_possible: Callable[[Json, list[ToolCall]], bool] = lambda *_: True
    find_unrepeatable_tool: Callable[[], str | None] = lambda: None


def compare_states(trial: TrialContext, conversation: Conversation) -> EndState:
    solo = trial.settings.solo_mode
    earlier_calls = initial_calls(trial.definition)

    gold = _Replay(trial, solo=False)
    for call in earlier_calls:
        gold.make(call, Write(name=call["name"], turn=call["turn"]), sync=True)
    sync = syncs_gold(trial.definition)
    for index, action in enumerate(gold_actions(trial.definition)):
        gold.make(action, Write(name=action["name"], turn=None, action=index), sync=sync)

    actual = _Replay(trial, solo=solo)
    for index, call in enumerate(conversation.calls):
        if call["result"] is not None:
            actual.make(call, Write(name=call["name"], turn=call["turn"], call=index), sync=True)

    def fails_an_assertion(other_calls: list[Json]) -> bool:
        environment = environments.at_the_start(trial, solo)
        for call in (*earlier_calls, *other_calls):
            environments.make_call(environment, call, sync=True)
        unmet = _unmet_assertions(trial, actual.environment)
        return not unmet.isdisjoint(_unmet_assertions(trial, environment))

    def is_possible(action: Json, calls: list[ToolCall]) -> bool:
        environment = environments.at_the_start(trial, solo)
        for call in calls:
            if environments.changes_state(environment, call["name"]):
                environments.make_call(environment, call, sync=True)
        return not environments.is_error(environments.make_call(environment, action, sync=False))

    def find_unrepeatable_tool() -> str | None:
        plays = {} if trial.domain.is_standard else {trial.key: lambda: gold_trace(trial)}
        return unrepeatable_tools(plays).get(trial.key)

    differences = [
        Difference(
            path=".".join(path),
            expected=_as_json(expected),
            actual=_as_json(found),
            expected_by=gold.last_write(path),
            actual_by=actual.last_write(path),
        )
        for path, expected, found in _differences(gold.state, actual.state)
    ]
    customer_has_tools = gold.environment.user_tools is not None and not solo
    return EndState(
        differences,
        gold.failed_writes,
        [*gold.write_tools, *actual.write_tools],
        customer_has_tools,
        fails_an_assertion,
        is_possible=is_possible,
        find_unrepeatable_tool=find_unrepeatable_tool,
    )


def gold_states(trial: TrialContext) -> tuple[Json, Json]:
    """Dump the state before a task's gold actions, and after them."""
    environment = environments.at_the_start(trial, solo=False)
    for call in initial_calls(trial.definition):
        environments.make_call(environment, call, sync=True)
    before = _snapshot(environment)
    for action in gold_actions(trial.definition):
        environments.make_call(environment, action, sync=syncs_gold(trial.definition))
    return before, _snapshot(environment)


class _Replay:
    """An environment that notes which call changed each field."""

    def __init__(self, trial: TrialContext, *, solo: bool) -> None:
        self.failed_writes: list[FailedWrite] = []
        self.write_tools: list[str] = []
        self._writes: list[tuple[FieldPath, Write]] = []
        self.environment = environments.at_the_start(trial, solo)
        self.state = _snapshot(self.environment)

    def make(self, call: environments.CallOrAction, write: Write, *, sync: bool) -> None:
        if not environments.changes_state(self.environment, write.name):
            return
        result = environments.make_call(self.environment, call, sync=sync)
        if environments.tool_type(self.environment, write.name) == "write":
            self.write_tools.append(write.name)
            if environments.is_error(result):
                self.failed_writes.append(
                    FailedWrite(write.name, one_line(result, 300), write.action)
                )
        before, self.state = self.state, _snapshot(self.environment)
        self._writes += [(path, write) for path, _, _ in _differences(before, self.state)]

    def last_write(self, path: FieldPath) -> Write | None:
        """Find the last write to this field, or to one inside or around it."""
        for written, write in reversed(self._writes):
            if path[: len(written)] == written[: len(path)]:
                return write
        return None


def _snapshot(environment: Any) -> Json:
    tools, user_tools = environment.tools, environment.user_tools
    database = tools.db if tools else None
    state = databases.dump(database)
    if user_tools and user_tools.db is not None and user_tools.db is not database:
        state["user"] = databases.dump(user_tools.db)
    return state


def _unmet_assertions(trial: TrialContext, environment: Any) -> set[int]:
    assertions = trial.parsed_task.evaluation_criteria.env_assertions or []
    return {
        index
        for index, assertion in enumerate(assertions)
        if not environment.run_env_assertion(assertion, raise_assertion_error=False)
    }


def _differences(
    first: Any, second: Any, path: FieldPath = ()
) -> Iterator[tuple[FieldPath, Any, Any]]:
    first, second = _dumped(first), _dumped(second)
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            if first.get(key) is not second.get(key):
                yield from _differences(first.get(key), second.get(key), (*path, str(key)))
    # The hash tells 1 from 1.0.
    elif first != second or {type(first), type(second)} == {int, float}:
        yield path, first, second


def _dumped(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") else value


def _as_json(value: Any) -> Any:
    return to_json_safe(json.loads(json.dumps(value, default=str), parse_constant=str))
