"""A user's own domain: what defines it, and the mistakes in it that tau2 would let pass."""

import inspect
import json
from operator import methodcaller
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, describe_exception, unknown
from pytest_taubench.engine.environments import is_from_tau2
from pytest_taubench.engine.user_source import sources
from pytest_taubench.schema.definition import criteria, gold_actions, initial_state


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


def defining_texts(domain: str, constructor: Any) -> list[str]:
    """What a domain is, apart from its tasks: its code, its policy and its data."""
    environment, again = _build(domain, constructor), _build(domain, constructor)
    parts = filter(None, (environment, environment.tools, environment.user_tools))
    classes = [kind for part in parts for kind in type(part).__mro__]
    texts = sources(
        *(k for k in classes if not k.__module__.startswith(("tau2.", "typing", "abc")))
    )
    for read in (methodcaller("get_policy"), _data):
        if (text := read(environment)) == read(again):  # else it holds the time, or random ids
            texts.append(text)
    return texts


def _data(environment: Any) -> str:
    databases = [getattr(each, "db", None) for each in (environment.tools, environment.user_tools)]
    dumps = [each.model_dump() for each in databases if hasattr(each, "model_dump")]  # type: ignore[union-attr]
    return json.dumps(
        dumps,
        default=lambda value: sorted(map(str, value)) if isinstance(value, set) else str(value),
    )


def _build(domain: str, constructor: Any) -> Any:
    try:
        environment = constructor()
        _ = environment.tools, environment.user_tools
    except Exception as error:
        raise Refusal(f"building {domain} failed: {describe_exception(error)}") from None
    return environment


def check_domain(domain: str, constructor: Any, definitions: list[Json]) -> None:
    environment = _build(domain, constructor)
    toolkits = {"assistant": environment.tools, "user": environment.user_tools}
    if is_from_tau2(constructor):
        return  # a fork's tasks are not the user's to fix, and must score as they do there
    for definition in definitions:
        where = f"{domain} task {definition['id']!r}"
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
