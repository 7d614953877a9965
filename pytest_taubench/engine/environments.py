"""Building a task's environment, to play in or to grade with."""

import copy
import dataclasses
import functools
import re
import sys
from collections.abc import Mapping
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.context import TrialContext, current_trial
from pytest_taubench.engine.shortcuts import databases
from pytest_taubench.schema.definition import gold_actions

CallOrAction = Mapping[str, Any]  # with a name, arguments and perhaps a requestor

_ERROR = re.compile(r"(Error|Failed):|Error \w+ing\b|Failed to ")


def for_play(trial: TrialContext) -> Any:
    if trial.backend:
        from pytest_taubench.engine.backend_environments import LiveEnvironment

        return LiveEnvironment(trial, trial.backend)
    settings = trial.settings
    retrieval_kwargs = dataclasses.asdict(settings.retrieval_kwargs)
    return _build(trial, settings.solo_mode, settings.retrieval_variant, retrieval_kwargs)


def for_grading(trial: TrialContext, solo_mode: bool = False) -> Any:
    if trial.backend:
        from pytest_taubench.engine.backend_environments import GradingEnvironment

        return GradingEnvironment(trial, trial.backend)
    # Retrieval changes no state and is skipped in replay, so grading needs no index or sandbox.
    environment = _build(trial, solo_mode, "no_knowledge", {})
    databases.compare_by_changes(environment.tools)
    return environment


def at_the_start(trial: TrialContext, solo: bool) -> Any:
    """Build a grading environment in the task's initial state, before any message."""
    environment = for_grading(trial, solo)
    initial = copy.deepcopy(trial.parsed_task.initial_state)
    environment.set_state(
        initialization_data=initial.initialization_data if initial else None,
        initialization_actions=initial.initialization_actions if initial else None,
        message_history=[],
    )
    return environment


def make_call(environment: Any, call: CallOrAction, *, sync: bool) -> Any:
    """Make a tool call, and return its result, or its error as text."""
    requestor = "assistant" if environment.solo_mode else call.get("requestor", "assistant")
    try:
        arguments = copy.deepcopy(call["arguments"])
        result = environment.make_tool_call(call["name"], requestor=requestor, **arguments)
        if sync:
            environment.sync_tools()
    except Exception as error:
        return f"Error: {error}"  # as tau2 words it
    return result


def is_error(result: Any) -> bool:
    """Tell whether a result is an error, which `make_call` and banking's tools return as text."""
    return isinstance(result, str) and bool(_ERROR.match(result))


def is_from_tau2(constructor: Any, package: str = "tau2") -> bool:
    function = getattr(constructor, "func", constructor)  # it may be a partial
    return bool(function.__module__.startswith(f"{package}."))


def _build(trial: TrialContext, solo: bool, variant: str, retrieval_kwargs: Json) -> Any:
    constructor = sys.modules["tau2.registry"].registry.get_env_constructor(trial.key.domain)
    arguments: Json = {"solo_mode": True} if solo else {}
    if trial.domain.has_knowledge_base:
        arguments |= {
            "retrieval_variant": variant,
            "retrieval_kwargs": retrieval_kwargs,
            "task": trial.parsed_task,
            "read_log_allowlist": _read_allowlist(trial.definition),
        }
    if is_from_tau2(constructor, "tau2.domains"):
        arguments |= databases.for_trial(trial)
    return constructor(**arguments)


def _read_allowlist(definition: Json) -> set[str]:
    """Name the discoverable reads that count towards the reward: those of the gold solution."""
    calls = [a for a in gold_actions(definition) if a["name"] == "call_discoverable_agent_tool"]
    return set(filter(None, (call["arguments"].get("agent_tool_name") for call in calls)))


def install_grading_registry() -> None:
    evaluator = vars(sys.modules["tau2.evaluator.evaluator"])
    evaluator["registry"] = _GradingRegistry(evaluator["registry"])


class _GradingRegistry:
    def __init__(self, registry: Any) -> None:
        self._registry = registry

    def get_env_constructor(self, domain: str) -> Any:
        if trial := current_trial.get():
            return functools.partial(for_grading, trial)
        return self._registry.get_env_constructor(domain)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._registry, name)


def replays_reads(environment: Any) -> bool:
    """Tell whether grading makes every call again, as in tau2 0.2. 1.0.1 repeats only changes."""
    return not hasattr(environment, "_is_mutating_tool")


def tool_type(environment: Any, name: str) -> str | None:
    for toolkit in (environment.tools, environment.user_tools):
        if toolkit and toolkit.has_tool(name):
            return str(toolkit.tool_type(name).value)
    return None


def changes_state(environment: Any, name: str) -> bool:
    kind = tool_type(environment, name)
    if kind and not replays_reads(environment):
        return bool(environment._is_mutating_tool(name))
    return kind not in (None, "read", "think")
