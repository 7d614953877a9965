"""Refusing a run that would leave out a hook of the user's, because pytest does not load it."""

import ast
import glob
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.settings import Settings

_AGENT = "pytest_taubench_agent"
_HOOKS = (_AGENT, "pytest_taubench_check", "pytest_taubench_register", "pytest_taubench_api_key")
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


def require_hooks_loaded(
    config: pytest.Config, settings: Settings, *, has_collected: bool = False
) -> None:
    """A conftest beside the config always counts. Any other may be for another run."""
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
    """That it defines, imports or has as plugins. It is read, not run."""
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
