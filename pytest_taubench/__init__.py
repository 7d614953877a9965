"""Run τ-bench (tau2) tasks as pytest tests."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_taubench._plugin.task_result import TaskResult
    from pytest_taubench._util.errors import Refusal
    from pytest_taubench.agents.python.context import AgentContext
    from pytest_taubench.schema.conversation import Turn
    from pytest_taubench.schema.record import TrialRecord
    from pytest_taubench.schema.task import Task
    from pytest_taubench.stored_run import StoredRun, load_run

__all__ = [
    "AgentContext",
    "Refusal",
    "StoredRun",
    "Task",
    "TaskResult",
    "TrialRecord",
    "Turn",
    "load_run",
]
_HOMES = {
    "AgentContext": "agents.python.context",
    "Refusal": "_util.errors",
    "StoredRun": "stored_run",
    "Task": "schema.task",
    "TaskResult": "_plugin.task_result",
    "TrialRecord": "schema.record",
    "Turn": "schema.conversation",
    "load_run": "stored_run",
}


def __getattr__(name: str) -> Any:
    """The package loads in everybody's test run, so its types are imported on first use."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
