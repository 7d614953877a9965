"""What the runner needs to know of pytest's items."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.collection import is_ours, parameters_of, trial_of
from pytest_taubench.config.settings import Settings
from pytest_taubench.runner.collected import Blocker, Collected, TrialTest
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.schema.task import TrialKey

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


def wanted_trial(item: pytest.Item) -> TrialKey | None:
    """Return the trial whose result this test asks for, if it does."""
    return trial_of(item) if "taubench_result" in getattr(item, "fixturenames", ()) else None


def will_play(item: pytest.Item) -> bool:
    return wanted_trial(item) is not None and not compat.is_marked_not_to_run(item)


def describe_items(session: pytest.Session, settings: Settings) -> Collected:
    tasks = {item: trial for item in session.items if (trial := wanted_trial(item))}
    playing = {item for item in tasks if will_play(item)}
    tests_per_task = Counter(tasks[item] for item in playing)
    has_checks = bool(session.config.hook.pytest_taubench_check.get_hookimpls())
    # Ours runs a trial's checks or, if it is deselected, the user's first.
    checkers = {tasks[item]: item for item in reversed(tasks) if item in playing}
    checkers |= {tasks[item]: item for item in playing if is_ours(item.nodeid)}
    tests, seen = [], set()
    all_blockers: set[Blocker] = set()
    for item, trial in tasks.items():
        # Of a task's several tests the first plays it, and the others find it played.
        is_first = item in playing and trial not in seen
        may_prefetch = False
        if is_first:
            seen.add(trial)
        if is_first and settings.concurrency > 1:
            blockers = blockers_of(item, settings.concurrency_safe)
            all_blockers.update(blockers)
            may_prefetch = not blockers
        tests.append(
            TrialTest(
                item.nodeid,
                trial,
                will_play=item in playing,
                is_users=not is_ours(item.nodeid),
                names_its_task=item in playing and _names_its_task(item),
                is_first=is_first,
                has_followers=is_first and tests_per_task[trial] > 1,
                may_prefetch=may_prefetch,
                asserts_reward=is_ours(item.nodeid) and not item.get_closest_marker("xfail"),
                runs_checks=has_checks and checkers.get(trial) is item,
            )
        )
    users_tests = [item.nodeid for item in session.items if not is_ours(item.nodeid)]
    return Collected(tests, sorted(all_blockers), users_tests, has_checks)


def _names_its_task(item: pytest.Item) -> bool:
    marker = item.get_closest_marker("taubench")
    return marker is not None and marker.kwargs.get("tasks") is not None


def wide_fixtures(item: pytest.Item) -> Hashable:
    """Return a value that is equal for items which see the same wider-scoped fixtures."""
    parameters = parameters_of(item)
    wide = [name for name, each in compat.fixtures_of(item).items() if not is_per_test(each, item)]
    return (item.parent, *((name, id(parameters.get(name))) for name in wide))


def in_schedule_order(
    node_ids: Sequence[str], tests: Mapping[str, TrialTest], coordinator: Coordinator
) -> list[int]:
    """Sort these tests' positions into the order in which the schedule wants their trials.

    Only neighbours of one function change places. That spares their fixtures, and keeps a task's
    first test ahead of those that will wait for it.
    """
    tasks = {n: tests[node_id].trial for n, node_id in enumerate(node_ids) if node_id in tests}
    as_collected = list(dict.fromkeys(tasks.values()))
    wanted = coordinator.order(as_collected)
    if wanted == as_collected:
        return list(range(len(node_ids)))
    rank = {trial: number for number, trial in enumerate(wanted)}

    def rank_of(position: int) -> int:
        return rank[tasks[position]] if position in tasks else len(rank)

    def function_of(position: int) -> str:
        return node_ids[position].partition("[")[0]

    ordered: list[int] = []
    for _, neighbours in itertools.groupby(range(len(node_ids)), function_of):
        ordered += sorted(neighbours, key=rank_of)
    return ordered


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
    """Whether this module is a plugin's, as against a conftest or a test file."""
    if module.rpartition(".")[2] == "conftest":
        return False
    names = (getattr(plugin, "__name__", "") for plugin in config.pluginmanager.get_plugins())
    packages = {name.partition(".")[0] for name in names if not name.endswith("conftest")}
    return module.partition(".")[0] in packages
