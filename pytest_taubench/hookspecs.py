"""The hooks that users implement. `docs/reference/python.md` describes them."""

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_taubench import AgentContext, Domain, StoredRun, TaskResult


@pytest.hookspec(firstresult=True)
def pytest_taubench_agent(context: "AgentContext") -> Any:
    """Return the agent for one conversation: a function from text to text, or a tau2 agent."""


@pytest.hookspec(firstresult=True)
def pytest_taubench_api_key(role: str, model: str, base_url: str) -> str | None:
    """Return this role's key, or None for the usual one. Called again once the key is refused."""


@pytest.hookspec
def pytest_taubench_domains() -> "list[Domain] | Domain | None":
    """Return your own domains: each a policy, tasks, and a function that opens a backend."""


@pytest.hookspec
def pytest_taubench_register(registry: Any) -> None:
    """Register domains and their tasks with tau2's registry."""


@pytest.hookspec
def pytest_taubench_check(result: "TaskResult") -> None:
    """Assert on a finished trial. This can fail the test, but never changes the reward."""


@pytest.hookspec
def pytest_taubench_finished(run: "StoredRun") -> None:
    """Take the stored run, once, even if it was cut short. If this raises, the run is red."""
