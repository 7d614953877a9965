"""A user's own domain: what defines it, and the mistakes in it that tau2 would let pass."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, describe_exception, unknown
from pytest_taubench.data.catalogue import Splits, checked, match_split
from pytest_taubench.engine import environments
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.environments import is_from_tau2
from pytest_taubench.engine.inspection.user_source import sources
from pytest_taubench.schema.definition import (
    criteria,
    gold_actions,
    initial_state,
    judged_assertions,
    reward_basis,
    syncs_gold,
)


@dataclass(frozen=True)
class RegisteredDomain:
    """A domain that a conftest or a fork has put into tau2's registry."""

    name: str
    registry: Any

    def definitions(self, split: str) -> list[Json]:
        name = self.name
        if name not in self.registry.get_task_sets():
            raise Refusal(f"{name} has no tasks. Call registry.register_tasks(..., {name!r}).")
        try:
            tasks = self._load_tasks(split)
            plain = [t if isinstance(t, dict) else t.model_dump(mode="json") for t in tasks]
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(f"loading {name}'s tasks failed: {describe_exception(error)}") from None
        return checked(plain, f"{name}'s task loader")

    def defining_texts(self) -> list[str]:
        """List what defines the domain, apart from its tasks: its code, its policy and its data."""
        environment, again = self._build(), self._build()
        parts = filter(None, (environment, environment.tools, environment.user_tools))
        classes = [kind for part in parts for kind in type(part).__mro__]
        texts = sources(
            *(k for k in classes if not k.__module__.startswith(("tau2.", "typing", "abc")))
        )
        for read in (methodcaller("get_policy"), _data):
            if (text := read(environment)) == read(again):  # else it holds the time, or random ids
                texts.append(text)
        return texts

    @property
    def policy(self) -> str:
        return str(self._build().get_policy())

    def check_calls(self, definitions: list[Json], *, even_in_a_fork: bool = False) -> None:
        environment = self._build()
        if is_from_tau2(self.registry.get_env_constructor(self.name)) and not even_in_a_fork:
            return  # a fork's tasks are not the user's to fix, and must score as they do there
        for definition in definitions:
            _check_calls(f"{self.name} task {definition['id']!r}", definition, environment)

    def splits(self) -> Splits:
        load_splits = self.registry.get_task_splits_loader(self.name)
        return (load_splits and load_splits()) or {}

    def _load_tasks(self, split: str) -> list[Any]:
        split = match_split(self.name, split, list(self.splits() or ["base"]))
        load_tasks = self.registry.get_tasks_loader(self.name)
        takes_a_split = bool(inspect.signature(load_tasks).parameters)
        return list(load_tasks(split) if takes_a_split else load_tasks())

    def _build(self) -> Any:
        try:
            environment = self.registry.get_env_constructor(self.name)()
            _ = environment.tools, environment.user_tools
        except Exception as error:
            raise Refusal(f"building {self.name} failed: {describe_exception(error)}") from None
        return environment


def check_keys(domain: str, definition: Json) -> None:
    from tau2.data_model.tasks import EvaluationCriteria, InitialState, Task

    for given, model in (
        (definition, Task),
        (criteria(definition), EvaluationCriteria),
        (initial_state(definition), InitialState),
    ):
        for key in sorted(set(given) - model.model_fields.keys()):
            problem = unknown("key", key, model.model_fields)
            raise Refusal(f"{domain} task {definition['id']!r}: {problem}")


def _data(environment: Any) -> str:
    databases = [getattr(each, "db", None) for each in (environment.tools, environment.user_tools)]
    dumps = [each.model_dump() for each in databases if hasattr(each, "model_dump")]  # type: ignore[union-attr]
    return json.dumps(
        dumps,
        default=lambda value: sorted(map(str, value)) if isinstance(value, set) else str(value),
    )


def _check_calls(where: str, definition: Json, environment: Any) -> None:
    toolkits = {"assistant": environment.tools, "user": environment.user_tools}
    for action in gold_actions(definition):
        side = action.get("requestor", "assistant")
        tools = getattr(toolkits.get(side), "tools", {})
        _check_call(f"{where}, gold action", f"{side} tool", tools, action["name"], action)
    setting_up = initial_state(definition).get("initialization_actions") or []
    for call in (*setting_up, *(criteria(definition).get("env_assertions") or [])):
        side = call["env_type"]
        methods = dict(inspect.getmembers(toolkits[side], inspect.isroutine))
        _check_call(f"{where}, function", f"{side} function", methods, call["func_name"], call)


def _check_call(where: str, kind: str, functions: Json, name: str, call: Json) -> None:
    if name not in functions:
        raise Refusal(f"{where}: {unknown(kind, name, functions)}")
    try:
        inspect.signature(functions[name]).bind(**call["arguments"])
    except TypeError as error:
        raise Refusal(f"{where} {name}: {error}.") from None


def unseen_writes(
    definitions: list[Json], new_trial: Callable[[Json], TrialContext]
) -> dict[str, str]:
    """Find the tasks whose gold writes change nothing that is graded, with a message for each id.

    A write that sets what is already so is no fault, if its tool changes the state in another task.
    """
    effective: set[str] = set()
    settled: set[str] = set()  # and those that are not meant to write
    unseen: dict[str, list[str]] = {}  # by task id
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
    never = {task_id: [n for n in names if n not in effective] for task_id, names in unseen.items()}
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
    """Tell for each gold tool that succeeds whether it changed the state, or None if not meant to.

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
