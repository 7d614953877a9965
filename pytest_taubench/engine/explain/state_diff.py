"""Where the end state differs from the gold one, and which call wrote each field."""

import copy
import json
from collections.abc import Iterator
from typing import Any

from pytest_taubench._util.documents import Json, to_json_safe
from pytest_taubench._util.text import one_line
from pytest_taubench.engine import environments
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.explain.causes import EndState
from pytest_taubench.engine.shortcuts.databases import shared_tables
from pytest_taubench.schema.record import tool_calls
from pytest_taubench.schema.task import gold_actions, reward_basis

Field = tuple[str, ...]


def compare_states(trial: TrialContext, simulation: Json) -> EndState:
    history = (trial.definition.get("initial_state") or {}).get("message_history") or []
    earlier_calls = tool_calls({"messages": history})
    gold_calls = [each | {"action": n} for n, each in enumerate(gold_actions(trial.definition))]
    calls = enumerate(tool_calls(simulation))
    made = [call | {"number": number} for number, call in calls if call["result"] is not None]
    # tau2 hashes the gold state without synchronising its two sides. Where that hash does not
    # count, the stale side would only make a right action look wrong.
    sync = "DB" not in reward_basis(trial.definition)
    gold = _Replay(trial, [*earlier_calls, *gold_calls], solo=False, sync=sync)
    actual = _Replay(trial, made, solo=trial.settings.solo_mode, sync=True)
    differences = [
        {
            "path": ".".join(field),
            "expected": _plain(expected),
            "actual": _plain(found),
            "expected_by": gold.writer(field),
            "actual_by": actual.writer(field),
        }
        for field, expected, found in _differences(gold.state, actual.state)
    ]

    def fails_an_assertion(other_calls: list[Json]) -> bool:
        environment = _at_the_start(trial, trial.settings.solo_mode)
        for call in (*earlier_calls, *other_calls):
            _make(environment, call, sync=True)
        unmet = _unmet_assertions(trial, actual.environment)
        return not unmet.isdisjoint(_unmet_assertions(trial, environment))

    customer_has_tools = gold.environment.user_tools is not None and not trial.settings.solo_mode
    return EndState(
        differences, gold.failed_writes, gold.write_tools, customer_has_tools, fails_an_assertion
    )


def _at_the_start(trial: TrialContext, solo: bool) -> Any:
    environment = environments.for_grading(trial, solo)
    initial = copy.deepcopy(trial.parsed_task.initial_state)
    environment.set_state(
        initialization_data=initial and initial.initialization_data,
        initialization_actions=initial and initial.initialization_actions,
        message_history=[],
    )
    return environment


def _make(environment: Any, call: Json, *, sync: bool) -> Any:
    requestor = "assistant" if environment.solo_mode else call.get("requestor", "assistant")
    try:
        arguments = copy.deepcopy(call["arguments"])
        result = environment.make_tool_call(call["name"], requestor=requestor, **arguments)
        if sync:
            environment.sync_tools()
    except Exception as error:
        return f"Error: {error}"
    return result


def _unmet_assertions(trial: TrialContext, environment: Any) -> set[int]:
    assertions = trial.parsed_task.evaluation_criteria.env_assertions or []
    return {
        index
        for index, assertion in enumerate(assertions)
        if not environment.run_env_assertion(assertion, raise_assertion_error=False)
    }


class _Replay:
    def __init__(self, trial: TrialContext, calls: list[Json], *, solo: bool, sync: bool) -> None:
        self.failed_writes: list[Json] = []
        self.write_tools: list[str] = []
        self._writes: list[tuple[Field, Json]] = []
        self.environment = _at_the_start(trial, solo)
        self.state = self._snapshot()
        for call in calls:
            if environments.changes_state(self.environment, call["name"]):
                self._note(call, _make(self.environment, call, sync=sync or "turn" in call))

    def writer(self, field: Field) -> Json | None:
        for written, call in reversed(self._writes):
            if field[: len(written)] == written[: len(field)]:
                return call
        return None

    def _note(self, call: Json, result: Any) -> None:
        name = call["name"]
        if environments.tool_type(self.environment, name) == "write":
            self.write_tools.append(name)
            # Banking's tools return their errors as text.
            if isinstance(result, str) and result.startswith(("Error", "Failed")):
                self.failed_writes.append({"name": name, "error": one_line(result, 300)})
        before, self.state = self.state, self._snapshot()
        writer = {"name": name, "turn": call.get("turn"), "call": call.get("number")}
        if "action" in call:
            writer["action"] = call["action"]
        self._writes += [(field, writer) for field, _, _ in _differences(before, self.state)]

    def _snapshot(self) -> Json:
        agent, user = (
            toolkit and toolkit.db
            for toolkit in (self.environment.tools, self.environment.user_tools)
        )
        state = _dump(agent)
        return state if user is None or user is agent else state | {"user": _dump(user)}


def _dump(database: Any) -> Json:
    if tables := shared_tables(database):
        return {name: table.dump() for name, table in tables.items()}
    return dict(database.model_dump()) if database else {}


def _differences(first: Any, second: Any, field: Field = ()) -> Iterator[tuple[Field, Any, Any]]:
    first, second = (x.model_dump() if hasattr(x, "model_dump") else x for x in (first, second))
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if isinstance(first, dict) and isinstance(second, dict):
        for key in [*first, *(key for key in second if key not in first)]:
            if first.get(key) is not second.get(key):
                yield from _differences(first.get(key), second.get(key), (*field, str(key)))
    # The hash tells 1 from 1.0.
    elif first != second or {type(first), type(second)} == {int, float}:
        yield field, first, second


def _plain(value: Any) -> Any:
    return to_json_safe(json.loads(json.dumps(value, default=str), parse_constant=str))
