"""Our patches to tau2's telecom domains. `table.py` gives the reason for each."""

from typing import Any

from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.environments import replays_reads, tool_type


def with_own_vpn(
    _: TrialContext, original: Any, toolkit: Any, *arguments: Any, **keywords: Any
) -> None:
    original(toolkit, *arguments, **keywords)
    toolkit.default_vpn_details = toolkit.default_vpn_details.model_copy()


def replaying_only_writes(
    trial: TrialContext,
    original: Any,
    environment: Any,
    initialization_data: Any,
    initialization_actions: Any,
    message_history: list[Any],
    *rest: Any,
    **keywords: Any,
) -> Any:
    if trial.domain.folder == "telecom" and replays_reads(environment):
        message_history = _without_reads(environment, message_history)
    initial = (initialization_data, initialization_actions)
    return original(environment, *initial, message_history, *rest, **keywords)


def _without_reads(environment: Any, messages: list[Any]) -> list[Any]:
    """Keep each call that is no read, followed by its result."""
    kept: list[Any] = []
    for position, message in enumerate(messages):
        for offset, call in enumerate(getattr(message, "tool_calls", None) or (), 1):
            if tool_type(environment, call.name) != "read":
                kept.append(message.model_copy(update={"tool_calls": [call]}))
                kept += messages[position + offset : position + offset + 1]
    return kept
