"""Finding an own domain's writes that change nothing which tau2 compares, so any agent passes."""

from collections.abc import Callable
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine import environments
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.schema.definition import gold_actions, reward_basis, syncs_gold


def unseen_writes(
    definitions: list[Json], new_trial: Callable[[Json], TrialContext]
) -> dict[str, str]:
    """What is wrong with each task that such a write leaves ungraded, by its id.

    A write that sets what is already so is no fault, if its tool changes the state in another task.
    """
    effective: set[str] = set()
    reads: set[str] = set()
    idle: dict[str, list[str]] = {}  # the writes of each task in which none changed anything
    for definition in definitions:
        if (effective | reads).issuperset(action["name"] for action in gold_actions(definition)):
            continue
        try:
            with new_trial(definition).entered() as trial:
                environment = environments.at_the_start(trial, solo=False)
                changed = _changes_by_tool(environment, definition)
        except Exception:  # a task that cannot be set up or graded is an error when it is played
            continue
        named = (action["name"] for action in gold_actions(definition))
        reads.update(n for n in named if environments.tool_type(environment, n) != "write")
        effective.update(name for name in changed if changed[name])
        if changed and not any(changed.values()):
            idle[definition["id"]] = list(changed)
    never = {task: [n for n in names if n not in effective] for task, names in idle.items()}
    if not effective:  # so not even a task that forbids any change can fail
        every = list(dict.fromkeys(name for names in never.values() for name in names))
        never = {definition["id"]: every for definition in definitions}
    return {
        definition["id"]: (
            f"{', '.join(tools)} changed nothing in the toolkit's db, which is all that the reward "
            "compares, so an agent would pass whatever it wrote. Keep the state in self.db, or "
            "grade the task by ACTION or ENV_ASSERTION."
        )
        for definition in definitions
        if (tools := never.get(definition["id"])) and _rests_on_the_database(definition)
    }


def _rests_on_the_database(definition: Json) -> bool:
    basis = reward_basis(definition)
    return "DB" in basis and "ACTION" not in basis and "ENV_ASSERTION" not in basis


def _changes_by_tool(environment: Any, definition: Json) -> dict[str, bool]:
    """Of the gold writes that succeed."""
    changed: dict[str, bool] = {}
    for action in gold_actions(definition):
        name = action["name"]
        before = environments.tool_type(environment, name) == "write" and _hashes(environment)
        result = environments.make_call(environment, action, sync=syncs_gold(definition))
        if before and not environments.is_error(result):
            changed[name] = changed.get(name, False) or _hashes(environment) != before
    return changed


def _hashes(environment: Any) -> tuple[object, object]:
    return environment.get_db_hash(), environment.get_user_db_hash()
