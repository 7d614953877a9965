"""Every use of a private API of pytest, xdist or execnet. `PRIVATE_APIS` lists them.

`pyproject.toml` caps those packages at the versions on which this file was tested.
"""

import importlib.metadata
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NoReturn

import pytest

from pytest_taubench._util.errors import Refusal


@dataclass(frozen=True)
class PrivateApi:
    path: str  # as `pkgutil.resolve_name` takes it
    reason: str
    # A parameter, attribute or text that this function must use. An attribute of an instance
    # can be looked for before one exists only in the code that sets it.
    uses: str | None = None

    def __str__(self) -> str:
        return f"{self.uses} in {self.path}" if self.uses else self.path

    def is_present(self) -> bool:
        try:
            found = pkgutil.resolve_name(self.path)
            if self.uses is None:
                return True
            code = inspect.unwrap(found).__code__
        except (ImportError, AttributeError):
            return False
        return self.uses in (*code.co_varnames, *code.co_names, *code.co_consts)


_WORKER = "xdist.workermanage:WorkerController"
Package = Literal["pytest", "pytest-xdist", "execnet"]

PRIVATE_APIS: dict[Package, tuple[PrivateApi, ...]] = {
    "pytest": (
        PrivateApi("pytest:Module._getobj", "our test function has no file in the user's tree"),
        PrivateApi("_pytest.nodes:FSCollector.__init__", "our tests' ids name no file", "nodeid"),
        PrivateApi("pytest:Item.location", "nor do their locations, which we overwrite"),
        PrivateApi("_pytest._code.code:ExceptionRepr.__init__", "it words an error", "reprcrash"),
        PrivateApi("_pytest._io:TerminalWriter.write", "we redact what passes through it"),
        PrivateApi("_pytest.skipping:evaluate_skip_marks", "a skipped task is not paid for"),
        PrivateApi("_pytest.skipping:evaluate_xfail_marks", "nor is one with xfail(run=False)"),
        PrivateApi("pytest:Function.__init__", "fixtures may forbid prefetching", "_fixtureinfo"),
        PrivateApi("_pytest.fixtures:FuncFixtureInfo.name2fixturedefs", "it holds those fixtures"),
        PrivateApi("_pytest.runner:pytest_sessionstart", "a stop leaves tests out", "_setupstate"),
        PrivateApi("_pytest.runner:SetupState.teardown_exact", "and still ends their fixtures"),
        PrivateApi(
            "_pytest.runner:_update_current_test_var",
            "it must delete no variable while trials read the environment",
            "PYTEST_CURRENT_TEST",
        ),
        PrivateApi(
            "pytest:skip.Exception.__init__",
            "a skip points at the test, not into this package",
            "_use_item_location",
        ),
        PrivateApi(
            "pytest:Config.issue_config_time_warning",
            "a warning of tau2's must not become an error in a tool",
            "known_args_namespace",
        ),
        PrivateApi(
            "_pytest.junitxml:LogXML.add_global_property",
            "record_testsuite_property has no effect under xdist",
        ),
    ),
    "pytest-xdist": (
        PrivateApi("xdist.plugin:pytest_configure", "it names xdist's session", "dsession"),
        PrivateApi("xdist.dsession:DSession.__init__", "a finished trial wakes its loop", "queue"),
        PrivateApi("xdist.dsession:DSession.loop_once", "which then calls us", "worker_"),
        PrivateApi(f"{_WORKER}.send_runtest_some", "our scheduler deals the tests"),
        PrivateApi(f"{_WORKER}.shutdown", "and ends the workers"),
        PrivateApi(f"{_WORKER}.shutting_down", "and deals none to those that are ending"),
        PrivateApi(f"{_WORKER}.__init__", "each worker gets a channel of ours", "gateway"),
    ),
    # Only forking the workers needs this, and that is a shortcut.
    "execnet": (
        PrivateApi(
            "execnet.gateway_io:popen_args",
            "a fork runs the code that execnet would give a new Python",
            "popen_bootstrapline",
        ),
    ),
}


def missing_api(package: Package) -> str | None:
    """Say what this package lacks that we use, if anything."""
    for api in PRIVATE_APIS[package]:
        if not api.is_present():
            version = importlib.metadata.version(package)
            return f"{package} {version} has no {api}, which pytest-taubench uses ({api.reason})"
    return None


def require_apis(package: Package) -> None:
    if problem := missing_api(package):
        raise Refusal(
            f"{problem}. Install a version that pytest-taubench requires (`pip check` names it), "
            "or upgrade pytest-taubench."
        )


# pytest


class _LoadedModule(pytest.Module):
    loaded: ModuleType

    def _getobj(self) -> ModuleType:
        return self.loaded


def collect_module(parent: pytest.Directory, module: ModuleType) -> list[pytest.Item]:
    """Collect the tests of a module that is imported already, under the parent's id."""
    node = _LoadedModule.from_parent(parent, path=parent.path, nodeid=parent.nodeid)
    node.loaded = module
    return [item for item in node.collect() if isinstance(item, pytest.Item)]


def directory_named(
    kind: type[pytest.Directory], parent: pytest.Collector, name: str
) -> pytest.Directory:
    """Make a directory whose id is only this name, wherever its parent is."""
    return kind.from_parent(parent, path=parent.path / name, nodeid=name)


class _EmptyDirectory(pytest.Directory):
    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        return ()


def directory_with_its_conftest(parent: pytest.Collector, path: Path) -> pytest.Directory:
    node = _EmptyDirectory.from_parent(parent, path=path)
    # Collecting a directory is what binds its conftest's fixtures to it.
    node.ihook.pytest_make_collect_report(collector=node)
    return node


def set_location(item: pytest.Item, path: str) -> None:
    item.location = (path, None, item.name)


def crash_message(report: pytest.TestReport) -> str | None:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message) if crash else None


def is_marked_not_to_run(item: pytest.Item) -> bool:
    from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

    if not any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers()):
        return False
    try:
        xfail = evaluate_xfail_marks(item)
        return bool(evaluate_skip_marks(item)) or (xfail is not None and not xfail.run)
    except (TypeError, pytest.fail.Exception):  # a malformed mark, which pytest will report
        return True


def fixtures_of(item: pytest.Item) -> dict[str, pytest.FixtureDef[Any]]:
    definitions = item._fixtureinfo.name2fixturedefs  # type: ignore[attr-defined]
    return {name: overrides[-1] for name, overrides in definitions.items()}


def tear_down_without_running(item: pytest.Item, next_item: pytest.Item | None) -> None:
    item.session._setupstate.teardown_exact(next_item)


def keep_current_test_variable(config: pytest.Config) -> None:
    """Keep PYTEST_CURRENT_TEST set until the run ends.

    pytest deletes it after each test. A thread that is reading `os.environ` just then, as any new
    HTTP client does, gets a KeyError.
    """
    from _pytest import runner

    update = runner._update_current_test_var

    def update_but_keep(
        item: pytest.Item, when: Literal["setup", "call", "teardown"] | None
    ) -> None:
        if when is not None:
            update(item, when)

    def restore() -> None:
        runner._update_current_test_var = update
        os.environ.pop("PYTEST_CURRENT_TEST", None)

    runner._update_current_test_var = update_but_keep
    config.add_cleanup(restore)


def skip_from_fixture(reason: str) -> NoReturn:
    raise pytest.skip.Exception(reason, _use_item_location=True) from None


def terminal_writer(config: pytest.Config) -> Any:
    """Return the writer through which all output passes. Its `write` may be replaced."""
    return config.get_terminal_writer()


def add_warning_filter(config: pytest.Config, warning_filter: str) -> None:
    """Add it as a last -W would, so that it beats the user's own filters."""
    options = config.known_args_namespace
    options.pythonwarnings = [*(options.pythonwarnings or []), warning_filter]


def add_junit_property(config: pytest.Config, name: str, value: str) -> None:
    from _pytest.junitxml import LogXML

    for plugin in config.pluginmanager.get_plugins():
        if isinstance(plugin, LogXML):
            plugin.add_global_property(name, value)


# xdist

Node = Any  # xdist's WorkerController


def is_distributed(config: pytest.Config) -> bool:
    return config.getoption("dist", "no") != "no" and bool(config.getoption("tx", None))


def start_no_workers(config: pytest.Config) -> None:
    config.option.dist, config.option.tx = "no", []


def worker_input(config: pytest.Config) -> dict[str, Any]:
    """Return what the controller gave this worker."""
    given: dict[str, Any] = config.workerinput  # type: ignore[attr-defined]
    return given


def copy_worker(source: pytest.TestReport, target: pytest.TestReport) -> None:
    """Name the same worker in another report, as xdist's reporters expect."""
    if hasattr(source, "node"):
        target.node = source.node  # type: ignore[attr-defined]


def caller_in_xdists_loop(
    config: pytest.Config, function: Callable[[], None]
) -> Callable[[], None]:
    """Return a function by which any thread has `function` called on the main one."""
    session: Any = config.pluginmanager.get_plugin("dsession")
    session.worker_taubench_call = function  # the loop calls `worker_<event>` for each event
    return lambda: session.queue.put(("taubench_call", {}))


def worker_name(node: Node) -> str:
    return str(node.gateway.id)


def is_on_this_machine(node: Node) -> bool:
    return bool(node.gateway.spec.popen and not node.gateway.spec.via)


def new_channel(node: Node) -> Any:
    return node.gateway.newchannel()


def send_tests(node: Node, indices: Sequence[int]) -> None:
    node.send_runtest_some(indices)


def is_shutting_down(node: Node) -> bool:
    return bool(node.shutting_down)


def shut_down(node: Node) -> None:
    node.shutdown()


# execnet


def start_with(spec: Any, command: str) -> None:
    """Have this command start the worker in the place of Python, unless it is to be special."""
    if spec.popen and not (spec.python or spec.via or spec.env):
        spec.python = command


def run_bootstrap(python_arguments: list[str]) -> None:
    """Do in this process what `python -u -c CODE` would in a new one."""
    sys.argv = ["-c"]
    exec(python_arguments[-1], vars(sys.modules["__main__"]))
