"""The user's implementations of our hooks, in the forms that the runner takes."""

import ast
import asyncio
import glob
import inspect
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.domains.hooks import DomainHooks
from pytest_taubench.runner.planning.plan import UserCode
from pytest_taubench.store.run import Run
from pytest_taubench.stored_run import StoredRun

_AGENT = "pytest_taubench_agent"
_SHAPING_A_RUN = (
    _AGENT,
    "pytest_taubench_domains",
    "pytest_taubench_register",
    "pytest_taubench_api_key",
    "pytest_taubench_finished",  # with -n, its process collects nothing
)
_HOOKS = (*_SHAPING_A_RUN, "pytest_taubench_check")
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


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
        domain_hooks=DomainHooks(
            register if register_hook.get_hookimpls() else None,
            config.hook.pytest_taubench_domains,
        ),
    )


def agent_factory(config: pytest.Config) -> Callable[[Any], Any]:
    return lambda context: config.hook.pytest_taubench_agent(context=context)


def call_finished(config: pytest.Config, run: Run) -> None:
    for result in config.hook.pytest_taubench_finished(run=StoredRun(run)):
        if inspect.iscoroutine(result):
            asyncio.run(result)


class LateHookGuard:
    """A conftest that loads during collection comes too late for the hooks that shape a run."""

    def __init__(self, config: pytest.Config) -> None:
        self._hooks = [getattr(config.hook, name) for name in _SHAPING_A_RUN]
        self._in_time: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        self._in_time = self._implementers()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self) -> None:
        if late := self._implementers() - self._in_time:
            raise pytest.UsageError(
                f"taubench: {min(late)} was loaded too late to apply to the whole run. Move its "
                f"hooks to the top conftest.py: any of {', '.join(_SHAPING_A_RUN)}."
            )

    def _implementers(self) -> set[str]:
        return {each.plugin_name for hook in self._hooks for each in hook.get_hookimpls()}


def require_hooks_loaded(
    config: pytest.Config, settings: Settings, *, has_collected: bool = False
) -> None:
    """Refuse if a conftest's hook is not loaded. One beside the config always counts."""
    for name, hook in vars(config.hook).items():  # pytest would say so only after our planning
        is_meant = name.startswith("pytest_taubench") and not hook.has_spec()
        if is_meant and not all(each.optionalhook for each in hook.get_hookimpls()):
            raise unknown("hook", name, _HOOKS)
    if config.getoption("noconftest"):
        return
    has_other_agent = settings.built_in or settings.agent_command or settings.replay
    wanted = {name for name in _HOOKS if not (name == _AGENT and has_other_agent)}
    lacking = {name for name in wanted if not getattr(config.hook, name).get_hookimpls()}
    above = [*Path.cwd().parents, *(settings.config_path.parents if settings.config_path else ())]
    others = [*_under_testpaths(config), *(folder.resolve() / "conftest.py" for folder in above)]
    candidates = dict.fromkeys(others, lacking)
    if settings.config_path:
        candidates[settings.config_path.with_name("conftest.py").resolve()] = wanted
    for conftest, hooks in candidates.items():
        # One under a given path is loaded as that is collected, unless it is ignored.
        is_to_come = not has_collected and any(
            conftest.is_relative_to(Path(given).resolve()) for given in config.args
        )
        if not conftest.is_file() or is_to_come or _is_loaded(conftest, config):
            continue
        if found := hooks & _names_in(conftest, set()):
            folder = os.path.relpath(conftest.parent)
            raise Refusal(
                f"{os.path.relpath(conftest)} has {min(found)}, but pytest has not loaded it, so "
                f"this run would go without. Run pytest from {folder}, give it {folder} as an "
                "argument, or move the hook to the top conftest.py. To go without, add "
                "--noconftest."
            )


def _under_testpaths(config: pytest.Config) -> Iterator[Path]:
    for pattern in config.getini("testpaths"):
        for top in glob.glob(pattern, root_dir=config.rootpath, recursive=True):  # noqa: PTH207 (as pytest does)
            for parent, folders, files in os.walk(config.rootpath / top):
                folders[:] = [n for n in folders if n[0] != "." and n not in _NOT_SEARCHED]
                if "conftest.py" in files:
                    yield Path(parent, "conftest.py").resolve()


def _is_loaded(conftest: Path, config: pytest.Config) -> bool:
    files = (getattr(plugin, "__file__", None) for plugin in config.pluginmanager.get_plugins())
    return conftest in (Path(file).resolve() for file in files if isinstance(file, str))


def _names_in(module: Path, seen: set[Path]) -> set[str]:
    """List the names that a module defines, imports or has as plugins, without running it."""
    try:
        tree = ast.parse(module.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return set()
    names, taken_whole = set(), []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.ImportFrom):
            names.update(alias.asname or alias.name for alias in node.names)
            taken_whole += [node.module or ""] if node.names[0].name == "*" else []
        elif isinstance(node, ast.Assign):
            names.update(targets := list(map(ast.unparse, node.targets)))
            if "pytest_plugins" in targets:
                taken_whole += re.findall(r"[\w.]+", ast.unparse(node.value))
    for name, root in itertools.product(taken_whole, (module.parent, *map(Path, sys.path))):
        if (path := root / f"{name.replace('.', '/')}.py") not in seen:
            names |= _names_in(path, seen | {path})
    return names
