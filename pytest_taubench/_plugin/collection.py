"""One test for each task and trial, with no test file."""

from collections.abc import Generator, Iterable
from pathlib import Path

import pytest

from pytest_taubench._plugin import compat, task_test
from pytest_taubench._plugin.markers import Markers
from pytest_taubench._plugin.settings import as_usage_error
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.schema.domain import STANDARD_DOMAINS
from pytest_taubench.schema.task import TrialKey

NODE = "taubench"


def trial_of(item: pytest.Item) -> TrialKey | None:
    task = parameters_of(item).get("taubench_task")
    return task if isinstance(task, TrialKey) else None


def parameters_of(item: pytest.Item) -> dict[str, object]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def is_ours(node_id: str) -> bool:
    """Whether this is our `test_task`, and not a user's own test of a task."""
    return node_id.startswith(f"{NODE}::")


def take_node_ids(config: pytest.Config) -> list[str]:
    """Take our test ids out of pytest's arguments. They name no file, so it would refuse them."""
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args = []
    ours = [
        argument
        for argument in config.args
        if is_ours(argument) or (argument == NODE and not Path(NODE).exists())
    ]
    config.args = [argument for argument in config.args if argument not in ours]
    return ours


class Tasks(pytest.Directory):
    """A directory that does not exist. Conftest hooks skip a bare Module, and so can --lf."""

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        for item in compat.collect_module(self, task_test):
            compat.set_location(item, NODE)  # not our file's place in site-packages
            if self.config.getoption("newfirst", False):
                item.path = self.path.parent  # --nf asks each path for its age
            yield item


class Collection:
    def __init__(
        self, config: pytest.Config, trials: list[TrialKey], markers: Markers, node_ids: list[str]
    ) -> None:
        self._tasks, self._markers, self._node_ids = trials, markers, node_ids
        for domain in dict.fromkeys([*STANDARD_DOMAINS, *(trial.domain for trial in trials)]):
            config.addinivalue_line("markers", f"{domain}: a τ-bench task of this domain")

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and report.passed:
            parent = _current_directory(collector, report.result)
            report.result.append(compat.directory_named(Tasks, parent, NODE))
        return report

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        marker = metafunc.definition.get_closest_marker("taubench")
        if not marker and metafunc.function is not task_test.test_task:
            return
        if "taubench_task" not in metafunc.fixturenames:
            metafunc.fixturenames.append("taubench_task")
        try:
            trials = self._markers.selected_by(marker, self._tasks) if marker else self._tasks
        except Refusal as refusal:
            pytest.fail(f"{metafunc.definition.nodeid}: {refusal}", pytrace=False)
        cases = [pytest.param(t, id=t.name, marks=getattr(pytest.mark, t.domain)) for t in trials]
        if not cases:
            skip = pytest.mark.skip(reason="none of its tasks is in this run")
            cases = [pytest.param(None, id="none", marks=skip)]
        metafunc.parametrize("taubench_task", cases, indirect=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        with as_usage_error():
            known_bad = self._markers.known_bad(items)
            if self._node_ids:
                items[:] = _matching(items, self._node_ids)
        for item in items:
            if trial := trial_of(item):
                for mark in known_bad.get(trial.task, ()):
                    item.add_marker(mark)


def _current_directory(
    session: pytest.Session, collected: list[pytest.Item | pytest.Collector]
) -> pytest.Collector:
    """Find that directory's node, so that its conftest applies to our tests too."""
    root, here = session.config.rootpath, session.config.invocation_params.dir
    steps = [root]
    if here.is_relative_to(root):
        steps = [path for path in (*reversed(here.parents), here) if path.is_relative_to(root)]
    existing = {
        node.path: node
        for result in collected
        for node in result.listchain()
        if isinstance(node, pytest.Directory)
    }
    node: pytest.Collector = session
    for path in steps:
        node = existing.get(path) or compat.directory_with_its_conftest(node, path)
    return node


def _matching(items: list[pytest.Item], node_ids: list[str]) -> list[pytest.Item]:
    ours = {item.nodeid for item in items if is_ours(item.nodeid)}
    if {NODE, f"{NODE}::test_task"} & set(node_ids):
        return items
    for node_id in node_ids:
        if node_id not in ours:
            raise unknown("test", node_id, sorted(ours))
    return [item for item in items if item.nodeid not in ours or item.nodeid in node_ids]
