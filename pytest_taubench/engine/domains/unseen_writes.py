"""Finding an own domain's writes that change nothing which tau2 compares, so any agent passes."""

from collections.abc import Callable
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine import environments
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.schema.definition import (
    criteria,
    gold_actions,
    judged_assertions,
    reward_basis,
    syncs_gold,
)


def unseen_writes(
    definitions: list[Json], new_trial: Callable[[Json], TrialContext]
) -> dict[str, str]:
    """What is wrong with each task that such a write leaves ungraded, by its id.

    A write that sets what is already so is no fault, if its tool changes the state in another task.
    """
    effective: set[str] = set()
    settled: set[str] = set()  # and those that are not meant to write
    unseen: dict[str, list[str]] = {}  # by task
    for definition in definitions:
        if settled.issuperset(action["name"] for action in gold_actions(definition)):
            continue
        try:
            with new_trial(definition).entered() as trial:
                changed = _changes_by_tool(environments.at_the_start(trial, solo=False), definition)
        except Exception:  # a task that cannot be set up or graded is an error when it is played
            continue
        effective.update(name for name in changed if changed[name])
        settled.update(name for name in changed if changed[name] is not False)
        unseen[definition["id"]] = [name for name in changed if changed[name] is False]
    never = {task: [n for n in names if n not in effective] for task, names in unseen.items()}
    if not effective:  # so not even a task that forbids any change can fail
        every = list(dict.fromkeys(name for names in never.values() for name in names))
        never = {definition["id"]: every for definition in definitions}
    return {
        definition["id"]: (
            f"{', '.join(tools)} changed nothing in the toolkit's db, which is all that the reward "
            "compares, so an agent would pass whatever it wrote. Keep the state in self.db, "
            "grade the task by ACTION or ENV_ASSERTION, or mark a tool that writes nothing GENERIC."
        )
        for definition in definitions
        if (tools := never.get(definition["id"])) and _rests_on_the_database(definition)
    }


def _rests_on_the_database(definition: Json) -> bool:
    basis = reward_basis(definition)
    return "DB" in basis and "ACTION" not in basis and "ENV_ASSERTION" not in basis


def _changes_by_tool(environment: Any, definition: Json) -> dict[str, bool | None]:
    """Of the gold actions that succeed. None for a tool that is not meant to write.

    If no tool is marked as a write and only the database counts, every gold action must be one.
    """
    toolkits = filter(None, (environment.tools, environment.user_tools))
    names = [name for toolkit in toolkits for name in toolkit.get_tools()]
    writes = [name for name in names if environments.tool_type(environment, name) == "write"]
    if not (
        writes or criteria(definition).get("communicate_info") or judged_assertions(definition)
    ):
        writes = names
    changed: dict[str, bool | None] = {}
    for action in gold_actions(definition):
        name = action["name"]
        before = name in writes and _hashes(environment)
        result = environments.make_call(environment, action, sync=syncs_gold(definition))
        if not before:
            changed[name] = None
        elif not environments.is_error(result):
            changed[name] = changed.get(name) or _hashes(environment) != before
    return changed


def _hashes(environment: Any) -> tuple[object, object]:
    return environment.get_db_hash(), environment.get_user_db_hash()
