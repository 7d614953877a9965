"""One item for each task and trial, with no test file."""

import warnings
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from pytest_taubench._plugin import task_test
from pytest_taubench._plugin.activation import NODE, as_usage_error
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.config import values
from pytest_taubench.data.selection import named
from pytest_taubench.schema.task import STANDARD_DOMAINS, Task


def task_of(item: pytest.Item) -> Task | None:
    task = getattr(getattr(item, "callspec", None), "params", {}).get("taubench_task")
    return task if isinstance(task, Task) else None


def is_ours(node_id: str) -> bool:
    """Whether this is our `test_task`, and not a user's own test of a task."""
    return node_id.startswith(f"{NODE}::")


class _TaskModule(pytest.Module):
    def _getobj(self) -> Any:
        return task_test


class Tasks(pytest.Directory):
    """A directory that does not exist. Conftest hooks skip a bare Module, and so can --lf."""

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        module = _TaskModule.from_parent(self, path=self.path, nodeid=NODE)
        for item in module.collect():
            if isinstance(item, pytest.Item):
                item.location = (NODE, None, item.name)  # not our file's place in site-packages
                if self.config.getoption("newfirst", False):
                    item.path = self.path.parent  # --nf asks each path for its age
            yield item


class Collection:
    def __init__(
        self,
        config: pytest.Config,
        tasks: list[Task],
        available: list[Task],
        node_ids: list[str],
        registered: Callable[[], list[str]],
    ) -> None:
        """`registered` names the engine's domains. It is slow, since it imports the engine."""
        self._registered = registered
        self._tasks, self._available, self._node_ids = tasks, available, node_ids
        for domain in dict.fromkeys([*STANDARD_DOMAINS, *(task.domain for task in tasks)]):
            config.addinivalue_line("markers", f"{domain}: a τ-bench task of this domain")

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and report.passed:
            home = _home(collector, report.result)
            report.result.append(Tasks.from_parent(home, path=home.path / NODE, nodeid=NODE))
        return report

    @pytest.fixture
    def taubench_task(self, request: pytest.FixtureRequest) -> Task:
        """The domain, task id and trial that this test is about."""
        if not isinstance(task := getattr(request, "param", None), Task):
            pytest.fail(
                "taubench's fixtures need @pytest.mark.taubench on the test.", pytrace=False
            )
        return task

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        marker = metafunc.definition.get_closest_marker("taubench")
        if not marker and metafunc.function is not task_test.test_task:
            return
        if "taubench_task" not in metafunc.fixturenames:
            metafunc.fixturenames.append("taubench_task")
        try:
            tasks = self._marked(marker) if marker else self._tasks
        except Refusal as refusal:
            pytest.fail(f"{metafunc.definition.nodeid}: {refusal}", pytrace=False)
        cases = [pytest.param(t, id=t.name, marks=getattr(pytest.mark, t.domain)) for t in tasks]
        none = pytest.mark.skip(reason="none of its tasks is in this run")
        cases = cases or [pytest.param(None, id="none", marks=none)]
        metafunc.parametrize("taubench_task", cases, indirect=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        markers = {id(m): m for item in items if (m := item.get_closest_marker("taubench"))}
        known_bad: dict[str, list[pytest.MarkDecorator]] = {}
        with as_usage_error():
            for marker in markers.values():
                for task, mark in self._known_bad(marker):
                    known_bad.setdefault(task.task_name, []).append(mark)
            if self._node_ids:
                items[:] = _matching(items, self._node_ids)
        for item in items:
            if own_task := task_of(item):
                for mark in known_bad.get(own_task.task_name, ()):
                    item.add_marker(mark)

    def _marked(self, marker: pytest.Mark) -> list[Task]:
        values.table("marker", dict(marker.kwargs), ("tasks", "skip", "xfail"))
        scope = self._scope(marker)
        if marker.kwargs.get("tasks") is not None:
            scope = self._named(marker, marker.kwargs["tasks"])
        wanted = {task.task_name for task in scope}
        return [task for task in self._tasks if task.task_name in wanted]

    def _known_bad(self, marker: pytest.Mark) -> Iterable[tuple[Task, pytest.MarkDecorator]]:
        """A known-bad task is bad for every test of it, ours too."""
        for kind in ("skip", "xfail"):
            given = marker.kwargs.get(kind) or {}
            reasons = given if isinstance(given, dict) else dict.fromkeys(given, "known to be bad")
            for name, reason in reasons.items():
                for task in self._named(marker, [name]):
                    yield task, getattr(pytest.mark, kind)(reason=reason)

    def _scope(self, marker: pytest.Mark) -> list[Task]:
        listed = [name for each in marker.args for name in values.words("its domains", each)]
        domains = {name.lower() for name in listed}
        if others := domains - {*STANDARD_DOMAINS, *(t.domain.lower() for t in self._available)}:
            known = [name.lower() for name in self._registered()]
            for name in sorted(others - set(known)):
                raise unknown("domain in a taubench marker", name, known)
        return [t for t in self._available if not domains or t.domain.lower() in domains]

    def _named(self, marker: pytest.Mark, names: Any) -> list[Task]:
        """An id that is not in this run may be in another split, so it is no error."""
        found, scope = [], self._scope(marker)
        for name in [names] if isinstance(names, str | int) else names:
            try:
                found += named(scope, (str(name),))
            except Refusal:
                if scope:
                    text = f"a taubench marker names task {name!r}, which this split lacks"
                    warnings.warn(pytest.PytestCollectionWarning(text), stacklevel=1)
        return found


def _home(session: pytest.Session, collected: list[Any]) -> pytest.Collector:
    """The node of the current directory, so that its conftest applies as to a test file there."""
    root, here = session.config.rootpath, session.config.invocation_params.dir
    steps: list[Path] = [root]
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
        if path not in existing:
            existing[path] = _Passage.from_parent(node, path=path)
            # Collecting a directory is what binds its conftest's fixtures to it.
            existing[path].ihook.pytest_make_collect_report(collector=existing[path])
        node = existing[path]
    return node


class _Passage(pytest.Directory):
    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        return ()


def _matching(items: list[pytest.Item], node_ids: list[str]) -> list[pytest.Item]:
    ours = {item.nodeid for item in items if is_ours(item.nodeid)}
    if {NODE, f"{NODE}::test_task"} & set(node_ids):
        return items
    for node_id in node_ids:
        if node_id not in ours:
            raise unknown("test", node_id, sorted(ours))
    return [item for item in items if item.nodeid not in ours or item.nodeid in node_ids]
