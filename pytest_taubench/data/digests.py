"""Telling whether two copies of a task pose and grade the same, whichever engine wrote them."""

from typing import Any

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench.schema.definition import (
    compares_databases,
    criteria,
    gold_actions,
    initial_state,
    judged_assertions,
    reward_basis,
)
from pytest_taubench.schema.record import TaskDigests


def task_digests(definition: Json) -> TaskDigests:
    """Compute a task's two digests. Stored runs hold them, so what each covers must not change."""
    return TaskDigests(
        digest=short_digest(_scenario_and_solution(definition)),
        setup_digest=short_digest(_setup(definition)),
    )


def _scenario_and_solution(definition: Json) -> list[Any]:
    scenario = definition.get("user_scenario") or {}
    instructions = scenario.get("instructions")
    if isinstance(instructions, dict):
        instructions = {key: text for key, text in instructions.items() if text}
    return [
        scenario.get("persona"),
        instructions,
        [[action["name"], action["arguments"]] for action in gold_actions(definition)],
        criteria(definition).get("communicate_info") or [],
        judged_assertions(definition),
        sorted(reward_basis(definition)),
    ]


def _setup(definition: Json) -> Json:
    """Pick out the setup field by field, since tau2 stores a task with defaults and timestamps."""
    initial, graded = initial_state(definition), criteria(definition)
    data = initial.get("initialization_data") or {}
    return {
        "ticket": definition.get("ticket") or None,
        "user_tools": definition.get("user_tools"),  # none given means all of them
        "required_documents": definition.get("required_documents") or [],
        "data": [data.get("agent_data"), data.get("user_data")],
        "initialization": [_call(call) for call in initial.get("initialization_actions") or []],
        "history": [_message(message) for message in initial.get("message_history") or []],
        "assertions": [_call(call) for call in graded.get("env_assertions") or []],
        "actions": [
            [action.get("requestor", "assistant"), action.get("compare_args")]
            for action in gold_actions(definition)
        ],
        "compares": compares_databases(definition),
    }


def _call(call: Json) -> list[Any]:
    asserted = call.get("assert_value", True)
    return [call.get("env_type"), call.get("func_name"), call.get("arguments"), asserted]


def _message(message: Json) -> list[Any]:
    calls = [[call.get("name"), call.get("arguments")] for call in message.get("tool_calls") or []]
    return [message.get("role"), message.get("content"), calls]
