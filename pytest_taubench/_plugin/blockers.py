"""Fixtures and hooks that could change a trial, were it played before its test's set-up."""

from collections.abc import Iterator
from typing import Any

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench.runner.collected import Blocker

# Whatever these do around a test, it does not reach a trial.
_HARMLESS = (
    "_pytest",
    "__channelexec__",
    "_hypothesis_pytestplugin",
    "allure_pytest",
    "anyio",
    "pytest_asyncio",
    "pytest_cov",
    "pytest_html",
    "pytest_jsonreport",
    "pytest_metadata",
    "pytest_randomly",  # it seeds `random`, which tau2's text mode does not draw from
    "pytest_rerunfailures",
    "pytest_taubench",
    "pytest_timeout",
    "xdist",
)
_HOOKS_BEFORE_A_SIMULATION = (
    "pytest_runtest_protocol",
    "pytest_runtest_setup",
    "pytest_fixture_setup",
)


def blockers_of(item: pytest.Item, declared_safe: tuple[str, ...]) -> list[Blocker]:
    safe = {*_HARMLESS, *(name.replace("-", "_") for name in declared_safe)}
    found = []
    for kind, name, function in _run_before(item):
        module = getattr(function, "__module__", None) or ""
        package = module.partition(".")[0]
        if {package, name} & safe:
            continue
        if _is_plugin(module, item.config):
            found.append(Blocker(package, f"the plugin {package} (its {kind} {name})"))
        else:
            found.append(Blocker(name, f"the {kind} {name} in {module}"))
    return found


def is_per_test(fixture: pytest.FixtureDef[Any], item: pytest.Item) -> bool:
    if fixture.scope == "class":
        return item.getparent(pytest.Class) is None
    return fixture.scope == "function"


def _run_before(item: pytest.Item) -> Iterator[tuple[str, str, Any]]:
    for name, fixture in compat.fixtures_of(item).items():
        if is_per_test(fixture, item):
            yield "fixture", name, fixture.func
    for hook in _HOOKS_BEFORE_A_SIMULATION:
        for each in getattr(item.ihook, hook).get_hookimpls():
            yield "hook", hook, each.function


def _is_plugin(module: str, config: pytest.Config) -> bool:
    """As against a conftest or a test file. A plugin's hooks may be in any of its modules."""
    if module.rpartition(".")[2] == "conftest":
        return False
    names = (getattr(plugin, "__name__", "") for plugin in config.pluginmanager.get_plugins())
    packages = {name.partition(".")[0] for name in names if not name.endswith("conftest")}
    return module.partition(".")[0] in packages
