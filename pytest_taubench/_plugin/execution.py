"""Running tests in a process that plays trials: the only one, or an xdist worker."""

import contextlib
import functools
import math
from collections.abc import Callable, Generator

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.collection import is_ours, trial_of
from pytest_taubench._plugin.items import wide_fixtures, will_play
from pytest_taubench._plugin.outcomes import IS_LEFT_OUT, IS_OUR_ERROR, IS_TASKS_OUTCOME
from pytest_taubench._plugin.task_result import GET_RESULT, TaskResult, TrialView
from pytest_taubench._plugin.terminal import LiveOutput
from pytest_taubench._plugin.user_hooks import agent_factory
from pytest_taubench._util.interpreter import tuned_for
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import printable
from pytest_taubench.agents.choice import choose_agent
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.inspection.user_patches import user_patches
from pytest_taubench.llm.trial_errors import Cancelled
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinating.schedule import ROUNDS_AHEAD
from pytest_taubench.runner.workers.prefetch import Prefetcher, PrefetchJob
from pytest_taubench.runner.workers.setup import WorkerSetup
from pytest_taubench.runner.workers.worker import TrialRunner, TrialRunnerConfig
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.conditions import difference, without_agent_patches

_TRIAL = pytest.StashKey[TrialView]()
_RESULT = pytest.StashKey[TaskResult]()
_OUR_ERROR = pytest.StashKey[Exception]()
_LEFT_OUT = pytest.StashKey[bool]()


def runner_config(
    config: pytest.Config, setup: WorkerSetup, load_engine: Callable[[], Engine], name: str = "main"
) -> TrialRunnerConfig:
    live = LiveOutput(config)
    hook = agent_factory(config) if setup.plays_own_agent else None
    agent = choose_agent(setup.settings, hook, live.warn)
    return TrialRunnerConfig(
        setup, agent, load_engine, name, (pytest.fail.Exception,), live.show_turn
    )


class Execution:
    def __init__(self, session: pytest.Session, runner: TrialRunner, collected: Collected) -> None:
        self._runner, self._settings = runner, runner.settings
        self._first_tests = {test.id for test in collected.tests if test.is_first}
        self._checkers = {test.id for test in collected.tests if test.runs_checks}
        items = {item.nodeid: item for item in session.items}
        jobs = [
            PrefetchJob(test.id, test.trial, wide_fixtures(items[test.id]))
            for test in collected.tests
            if test.may_prefetch
        ]
        lead = _prefetch_lead(session.config, self._settings, collected)
        self.prefetcher = Prefetcher(runner, self._settings.concurrency, jobs, lead)
        self.is_waiting_for_a_trial = False
        session.config.stash[GET_RESULT] = self._result_for
        tuning = contextlib.ExitStack()
        tuning.enter_context(tuned_for(min(self._settings.concurrency, len(jobs))))
        session.config.add_cleanup(tuning.close)
        if self._settings.concurrency > 1:
            compat.keep_current_test_variable(session.config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """Pass over a test whose trial the coordinator leaves out. A resume will play it."""
        if not self._is_left_out(item):
            return None
        self._before_teardown(nextitem)
        tear_down = functools.partial(compat.tear_down_without_running, item, nextitem)
        reraised = (pytest.exit.Exception, KeyboardInterrupt)
        call = pytest.CallInfo.from_call(tear_down, "teardown", reraised)
        if call.excinfo:  # of a fixture that earlier tests used
            # Other plugins' makereport hooks expect a test that was set up.
            report = pytest.TestReport.from_item_and_call(item, call)
            report.longrepr = scrub(report.longreprtext)
            item.ihook.pytest_runtest_logreport(report=report)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        if item.nodeid in self._checkers and not is_ours(item.nodeid):
            item.stash[_RESULT].assert_checks_hold()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        if item.session.shouldfail or item.session.shouldstop:
            self._runner.cancel()
        self._before_teardown(nextitem)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and call.excinfo.value is item.stash.get(_OUR_ERROR, None):
            setattr(report, IS_OUR_ERROR, True)
            _deny_xfail(report)
        if call.when == "setup" and item.stash.get(_LEFT_OUT, False):
            setattr(report, IS_LEFT_OUT, True)
        trial = item.stash.get(_TRIAL, None)
        if trial is None:
            return report
        error = call.excinfo.value if call.excinfo else None
        is_tasks_outcome = error is not None and error is trial.failure
        if is_tasks_outcome:
            setattr(report, IS_TASKS_OUTCOME, True)
        if call.when == "setup" and is_tasks_outcome:
            _deny_xfail(report)  # it excuses a failure, not a broken endpoint
        elif call.when == "call" and error and self._is_left_unchecked(item, trial):
            _deny_xfail(report)  # nor a broken check
        elif call.when == "call":
            with contextlib.suppress(Cancelled):  # the controller is gone
                self._record_checks(item, trial, report, is_tasks_outcome)
        elif call.when == "teardown":
            del item.stash[_TRIAL]  # pytest keeps every item to the end
            if _RESULT in item.stash:
                del item.stash[_RESULT]
        return report

    def _result_for(self, item: pytest.Item, key: TrialKey) -> TaskResult:
        __tracebackhide__ = True
        self.is_waiting_for_a_trial = True
        try:
            self.prefetcher.wait_for(item.nodeid, key)
            self._runner.ensure_result(key, item.nodeid)
        except Cancelled:
            item.stash[_LEFT_OUT] = True
            compat.skip_from_fixture("not run: the run is stopping")
        except Exception as error:
            item.stash[_OUR_ERROR] = error
            raise
        finally:
            self.is_waiting_for_a_trial = False
        trial = TrialView(key, self._runner.coordinator, self._settings.gates.baseline)
        item.stash[_TRIAL] = trial
        if trial.record.status == "error":
            trial.fail([])
        if self._settings.resume and item.nodeid in self._first_tests:
            self._require_same_patches(trial.record)
        check = item.config.hook.pytest_taubench_check  # every loaded conftest's, wherever it is
        item.stash[_RESULT] = TaskResult(trial, lambda result: check(result=result))
        return item.stash[_RESULT]

    def _is_left_unchecked(self, item: pytest.Item, trial: TrialView) -> bool:
        return item.nodeid in self._checkers and not trial.has_run_checks

    def _record_checks(
        self, item: pytest.Item, trial: TrialView, report: pytest.TestReport, has_failed: bool
    ) -> None:
        coordinator = self._runner.coordinator
        if has_failed:
            known_bad = str(report.wasxfail) if hasattr(report, "wasxfail") else None
            coordinator.record_failure(trial.key, trial.failed_checks, known_bad)
        if item.nodeid in self._checkers and trial.has_run_checks and trial.record.checks_pending:
            coordinator.record_checks_done(trial.key)

    def _require_same_patches(self, record: TrialRecord) -> None:
        """Fail if a fixture's patches have changed, which shows too late to refuse the resume."""
        __tracebackhide__ = True
        stored, now = record.patches, user_patches()
        if stored is None:
            return
        # An own agent's hook may patch tau2's agent, and has not run for a stored result.
        if self._runner.config.setup.plays_own_agent:
            stored, now = without_agent_patches(stored), without_agent_patches(now)
        if change := difference("what your fixtures patch in tau2", stored, now):
            text = f"the stored result cannot stand: {change}. Restore them, or start a new run."
            pytest.fail(printable(text), pytrace=False)

    def _is_left_out(self, item: pytest.Item) -> bool:
        trial = trial_of(item)
        if not trial or not self._runner.is_stopping:
            return False
        if self.prefetcher.is_playing(trial) or not will_play(item):
            return False
        try:
            return self._runner.coordinator.skip_if_stopped(trial)
        except Cancelled:  # the controller is gone
            return True

    def _before_teardown(self, next_item: pytest.Item | None) -> None:
        next_fixtures = wide_fixtures(next_item) if next_item and trial_of(next_item) else None
        self.prefetcher.before_teardown(next_fixtures)


def _prefetch_lead(config: pytest.Config, settings: Settings, collected: Collected) -> float:
    """Keep near pytest if the user's code may stop the run, since that code runs only in turn."""
    may_stop = settings.stop_early or config.getoption("maxfail")
    has_users_code = any(test.runs_checks or test.is_users for test in collected.tests)
    return ROUNDS_AHEAD * settings.concurrency if may_stop and has_users_code else math.inf


def _deny_xfail(report: pytest.TestReport) -> None:
    if hasattr(report, "wasxfail"):
        del report.wasxfail
        report.outcome = "failed"
