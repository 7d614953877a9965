"""Finding the tools in tau2's classes that do something else each time, such as stamp the time.

tau2 grades by making the calls again and comparing, so no agent can pass a task that needs one.
"""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from pydantic_core import to_json

from pytest_taubench.engine import environments
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.schema.definition import gold_actions, initial_calls, reward_basis, syncs_gold

Key = TypeVar("Key")

_SETTING_UP = "setting up the task"


class Effect(NamedTuple):
    tool: str
    output: bytes
    state: object  # None where the reward does not compare it


def why_unrepeatable(tool: str) -> str:
    return (
        f"{tool} is not repeatable: it gives something else each time, such as a new id or the "
        "time, and tau2 grades by making the calls again. Derive those values from the state, or "
        "give the domain as a Backend, which allows them."
    )


def gold_trace(trial: TrialContext) -> list[Effect]:
    """Play a task's gold writes, inside its trial."""
    environment = environments.at_the_start(trial, solo=False)

    def state() -> object:
        counts = "DB" in reward_basis(trial.definition)
        return (environment.get_db_hash(), environment.get_user_db_hash()) if counts else None

    effects = [Effect(_SETTING_UP, b"", state())]
    for call in (*initial_calls(trial.definition), *gold_actions(trial.definition)):
        result = environments.make_call(environment, call, sync=syncs_gold(trial.definition))
        if environments.tool_type(environment, call["name"]) == "write":
            effects.append(Effect(call["name"], to_json(result, fallback=str), state()))
    return effects


def unrepeatable_tools(plays: Mapping[Key, Callable[[], list[Effect]]]) -> dict[Key, str]:
    """Make each play twice, and name the first tool of each that differs."""
    first = {key: play() for key, play in plays.items()}
    if first:
        time.sleep(1 - time.time() % 1)  # a time stamp may be to the second
    found = {}
    for key, play in plays.items():
        differing = (
            one.tool for one, other in zip(first[key], play(), strict=True) if one != other
        )
        if tool := next(differing, None):
            found[key] = tool
    return found
