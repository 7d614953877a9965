"""Refusing a run that would leave out a hook of the user's, because pytest does not load it."""

import ast
import glob
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.settings import Settings

_AGENT = "pytest_taubench_agent"
_HOOKS = (_AGENT, "pytest_taubench_check", "pytest_taubench_register", "pytest_taubench_api_key")
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


def require_hooks_loaded(config: pytest.Config, settings: Settings) -> None:
    """A conftest beside the config always counts. One under `testpaths` may be for another run."""
    if config.getoption("noconftest"):
        return
    has_other_agent = settings.built_in or settings.agent_command or settings.replay
    wanted = {name for name in _HOOKS if not (name == _AGENT and has_other_agent)}
    lacking = {name for name in wanted if not getattr(config.hook, name).get_hookimpls()}
    candidates = dict.fromkeys(_under_testpaths(config), lacking)
    if settings.config_path:
        candidates[settings.config_path.with_name("conftest.py").resolve()] = wanted
    for conftest, hooks in candidates.items():
        if not _is_loaded(conftest, config) and (found := hooks & _names_in(conftest)):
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
    """Or is about to be, as the given paths are collected."""
    files = (getattr(plugin, "__file__", None) for plugin in config.pluginmanager.get_plugins())
    if conftest in (Path(file).resolve() for file in files if isinstance(file, str)):
        return True
    return any(conftest.is_relative_to(Path(given).resolve()) for given in config.args)


def _names_in(conftest: Path) -> set[str]:
    """That it defines or imports. It is read, not run."""
    try:
        tree = ast.parse(conftest.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return set()
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names
