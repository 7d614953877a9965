"""The user's implementations of our hooks, in the forms that the runner takes."""

from collections.abc import Callable
from typing import Any

import pytest

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.runner.planning.plan import UserCode


def user_code(config: pytest.Config) -> UserCode:
    agent_hook = config.hook.pytest_taubench_agent
    register_hook = config.hook.pytest_taubench_register
    key_hook = config.hook.pytest_taubench_api_key

    def register(registry: Any) -> None:
        register_hook(registry=registry)

    def api_key(endpoint: Endpoint) -> object:
        return key_hook(role=endpoint.role, model=endpoint.id, base_url=endpoint.base_url)

    return UserCode(
        api_key=api_key if key_hook.get_hookimpls() else None,
        agent_hooks=tuple(each.function for each in agent_hook.get_hookimpls()),
        register=register if register_hook.get_hookimpls() else None,
    )


def agent_factory(config: pytest.Config) -> Callable[[Any], Any]:
    return lambda context: config.hook.pytest_taubench_agent(context=context)


class LateHookGuard:
    """A conftest that loads during collection comes too late for the hooks that shape a run."""

    def __init__(self, config: pytest.Config) -> None:
        self._hooks = (
            config.hook.pytest_taubench_agent,
            config.hook.pytest_taubench_register,
            config.hook.pytest_taubench_api_key,
        )
        self._in_time: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        self._in_time = self._implementers()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self) -> None:
        if late := self._implementers() - self._in_time:
            raise pytest.UsageError(
                f"taubench: {min(late)} was loaded too late to apply to the whole run. Move its "
                "pytest_taubench_agent, pytest_taubench_register and pytest_taubench_api_key to "
                "the top conftest.py."
            )

    def _implementers(self) -> set[str]:
        return {each.plugin_name for hook in self._hooks for each in hook.get_hookimpls()}
