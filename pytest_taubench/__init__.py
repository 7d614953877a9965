"""Run τ-bench (tau2) tasks as pytest tests."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_taubench._plugin.task_result import TaskResult
    from pytest_taubench._util.errors import Refusal
    from pytest_taubench.agents.python.context import AgentContext
    from pytest_taubench.backends.interface import Backend, Domain
    from pytest_taubench.schema.conversation import Turn
    from pytest_taubench.schema.record import TrialRecord
    from pytest_taubench.schema.task import TrialKey as Task
    from pytest_taubench.stored_run import StoredRun, load_run

__all__ = [
    "AgentContext",
    "Backend",
    "Domain",
    "Refusal",
    "StoredRun",
    "Task",
    "TaskResult",
    "TrialRecord",
    "Turn",
    "load_run",
]
_HOMES = {
    "AgentContext": "agents.python.context:AgentContext",
    "Backend": "backends.interface:Backend",
    "Domain": "backends.interface:Domain",
    "Refusal": "_util.errors:Refusal",
    "StoredRun": "stored_run:StoredRun",
    "Task": "schema.task:TrialKey",
    "TaskResult": "_plugin.task_result:TaskResult",
    "TrialRecord": "schema.record:TrialRecord",
    "Turn": "schema.conversation:Turn",
    "load_run": "stored_run:load_run",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, since the package loads in everybody's test run."""
    if name not in _HOMES:
        raise AttributeError(name)
    return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}")
