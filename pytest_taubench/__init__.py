"""Run τ-bench (tau2) tasks as pytest tests."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_taubench._plugin.task_result import TaskResult
    from pytest_taubench.agents.python.context import AgentContext
    from pytest_taubench.schema.task import Task

__all__ = ["AgentContext", "Task", "TaskResult"]
_HOMES = {
    "AgentContext": "agents.python.context",
    "Task": "schema.task",
    "TaskResult": "_plugin.task_result",
}


def __getattr__(name: str) -> Any:
    """The package loads in everybody's test run, so its types are imported on first use."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
