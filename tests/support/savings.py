"""Work that a user's run does once, and that the suite's many runs would repeat.

A run in a new interpreter (`Runner.start`) still does all of it.
"""

import functools
import importlib.metadata
import inspect
import os

from _pytest.fixtures import FixtureFunctionDefinition, FixtureManager

from pytest_taubench.data import dataset
from pytest_taubench.engine.inspection import installed, shortcut_guards
from tests.support.installed import plugin_distributions

_ENGINE = installed.find_engine().package
_version = functools.cache(importlib.metadata.version)
_take_fixtures = FixtureManager.pytest_plugin_registered


@functools.cache
def _once_for(folder, read):
    """No test edits this folder. The copies that tests do edit are read each time."""
    cached = functools.cache(read)
    return lambda root, *part: (cached if root == folder else read)(root, *part)


@functools.cache
def _has_fixtures(holder):
    members = inspect.getmembers_static(holder)
    return any(type(member) is FixtureFunctionDefinition for _, member in members)


def _take_fixtures_if_any(self, plugin, plugin_name):
    """Searching sixty plugins for fixtures is a sixth of a short run, and few have any."""
    if _has_fixtures(
        plugin if inspect.ismodule(plugin) or inspect.isclass(plugin) else type(plugin)
    ):
        _take_fixtures(self, plugin, plugin_name)


def spare_repeated_work(patch):
    patch.setattr(importlib.metadata, "distributions", plugin_distributions)
    patch.setattr(importlib.metadata, "version", _version)
    patch.setattr(FixtureManager, "pytest_plugin_registered", _take_fixtures_if_any)
    patch.setattr(installed, "fingerprint", _once_for(_ENGINE, installed.fingerprint))
    guards = _once_for(_ENGINE, shortcut_guards.guard_failure_in)
    patch.setattr(shortcut_guards, "guard_failure_in", guards)
    patch.setattr(os, "fsync", lambda _: None)  # only a power cut could tell


def fingerprint_once(patch, data):
    patch.setattr(dataset, "fingerprint", _once_for(data.resolve(), dataset.fingerprint))


def read_the_engine():
    """After `spare_repeated_work`, for forks to inherit the answers."""
    installed.fingerprint(_ENGINE)
    _, tested = shortcut_guards._installed.__wrapped__()  # a fork may be given another engine
    for shortcut in shortcut_guards.RELIES_ON:
        shortcut_guards.guard_failure_in(_ENGINE, shortcut, tested)
