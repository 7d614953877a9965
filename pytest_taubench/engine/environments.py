"""Building a task's environment, to play in or to grade with."""

import dataclasses
import sys
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.shortcuts.databases import fresh_databases, hash_by_changes
from pytest_taubench.schema.task import BANKING, TELECOM_DOMAINS, gold_actions


def for_play(trial: TrialContext) -> Any:
    retrieval = trial.settings.retrieval
    return _build(
        trial, trial.settings.solo_mode, retrieval.variant, dataclasses.asdict(retrieval.kwargs)
    )


def for_grading(trial: TrialContext, solo_mode: bool = False) -> Any:
    # Retrieval changes no state and is skipped in replay, so grading needs no index or sandbox.
    environment = _build(trial, solo_mode, "no_knowledge", {})
    hash_by_changes(environment.tools)
    if trial.task.domain in TELECOM_DOMAINS and not hasattr(environment, "_is_mutating_tool"):
        _replay_only_writes(environment)
    return environment


def _build(trial: TrialContext, solo: bool, variant: str, retrieval_kwargs: Json) -> Any:
    domain = trial.task.domain
    constructor = sys.modules["tau2.registry"].registry.get_env_constructor(domain)
    arguments: Json = {"solo_mode": True} if solo else {}
    if domain == BANKING:
        arguments |= {
            "retrieval_variant": variant,
            "retrieval_kwargs": retrieval_kwargs,
            "task": trial.parsed_task,
            "read_log_allowlist": _read_allowlist(trial.definition),
        }
    is_tau2s = getattr(constructor, "func", constructor).__module__.startswith("tau2.domains.")
    # A task that rewrites the database would leave the shared tables behind.
    rewrites = (trial.definition.get("initial_state") or {}).get("initialization_data")
    if (
        not trial.settings.no_shortcuts
        and is_tau2s
        and not (rewrites and domain in ("airline", "retail"))
    ):
        arguments |= fresh_databases(domain)
    environment = constructor(**arguments)
    # tau2 keeps this on the class, where one simulation's broken VPN would break the next one's.
    if vpn := getattr(environment.user_tools, "default_vpn_details", None):
        environment.user_tools.default_vpn_details = vpn.model_copy()
    return environment


def _read_allowlist(definition: Json) -> set[str]:
    """The discoverable reads that count towards the reward: those that the gold solution makes."""
    calls = [a for a in gold_actions(definition) if a["name"] == "call_discoverable_agent_tool"]
    return set(filter(None, (call["arguments"].get("agent_tool_name") for call in calls)))


def _replay_only_writes(environment: Any) -> None:
    """As 1.0.1 does. tau2 0.2 replays reads too, and crashes on the random id of a new bill."""
    set_state = environment.set_state

    def without_reads(*, message_history: list[Any], **initial: Any) -> None:
        kept: list[Any] = []
        for position, message in enumerate(message_history):
            for offset, call in enumerate(getattr(message, "tool_calls", None) or (), 1):
                if tool_type(environment, call.name) != "read":
                    kept.append(message.model_copy(update={"tool_calls": [call]}))
                    kept += message_history[position + offset : position + offset + 1]
        set_state(message_history=kept, **initial)

    environment.set_state = without_reads


def tool_type(environment: Any, name: str) -> str | None:
    for toolkit in (environment.tools, environment.user_tools):
        if toolkit and toolkit.has_tool(name):
            return str(toolkit.tool_type(name).value)
    return None


def changes_state(environment: Any, name: str) -> bool:
    kind = tool_type(environment, name)
    if kind and hasattr(environment, "_is_mutating_tool"):
        return bool(environment._is_mutating_tool(name))
    return kind not in (None, "read", "think")
