"""Following pytest's reports in the controlling process, with or without xdist."""

from collections import defaultdict
from collections.abc import Collection

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.collection import is_ours
from pytest_taubench._util.text import one_line
from pytest_taubench.runner.collected import Collected, TrialTest
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.runner.coordinating.schedule import MAXFAIL_REACHED
from pytest_taubench.schema.faults import FaultKind
from pytest_taubench.schema.manifest import StopReason
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey

# On a skipped report: the run was stopping, so a resume will play this test's trial.
IS_LEFT_OUT = "taubench_is_left_out"
# On a failed report: this is the trial's own outcome, which a gate may excuse.
IS_TASKS_OUTCOME = "taubench_is_tasks_outcome"
# On a failed report: this plugin raised, and not the user's code.
IS_OUR_ERROR = "taubench_is_our_error"


class Outcomes:
    def __init__(
        self,
        session: pytest.Session,
        coordinator: Coordinator,
        collected: Collected,
        uncollected_files: Collection[str],
    ) -> None:
        self._session, self._coordinator, self._tests = session, coordinator, collected.by_id
        self._prefetches = any(test.may_prefetch for test in collected.tests)
        # The user's own tests and fixtures, which no gate excuses. On a resume, each stays
        # failed until it has run again.
        collected_files = {test_id.partition("::")[0] for test_id in collected.users_tests}
        self._failed = set(coordinator.run.manifest.failed_tests) - collected_files
        self._failed.update(uncollected_files)
        self._failed_teardowns = set(coordinator.run.manifest.failed_teardowns)
        self.unrun_tests = set(coordinator.run.manifest.unrun_tests)
        self._yet_to_ask: dict[TrialKey, set[str]] = defaultdict(
            set
        )  # the tests that could play it
        for test in collected.tests:
            if test.will_play:
                self._yet_to_ask[test.trial].add(test.id)
        self._unplayed: dict[TrialKey, TrialRecord] = {}
        self._begun: dict[str, pytest.TestReport] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._begun.pop(report.nodeid, None)
        if report.when == "setup":
            if report.passed:
                self._forget_failures_of(report.nodeid)
                self._begun[report.nodeid] = report
            elif report.nodeid in self._tests:
                self._record_unplayed(self._tests[report.nodeid], report)
        was_left_out = getattr(report, IS_LEFT_OUT, False)
        if report.when == "call" or not (report.passed or was_left_out):
            self.unrun_tests.discard(report.nodeid)
        if getattr(report, IS_OUR_ERROR, False):
            text = f"pytest-taubench met an error of its own: {_crash_in(report)}"
            self._coordinator.stop(StopReason("internal_error", text))
        elif report.failed and not getattr(report, IS_TASKS_OUTCOME, False):
            is_around_ours = report.when == "teardown" and is_ours(report.nodeid)
            (self._failed_teardowns if is_around_ours else self._failed).add(report.nodeid)
            self._coordinator.record_failed_tests(self._failed, self._failed_teardowns)

    @pytest.hookimpl(specname="pytest_runtest_logreport", trylast=True)
    def pytest_runtest_logreport_after_the_session(self, report: pytest.TestReport) -> None:
        """Stop at --maxfail, towards which pytest has by now counted this failure."""
        if report.failed and self._session.shouldfail and self._session.config.getoption("maxfail"):
            self._coordinator.stop(MAXFAIL_REACHED, cancel=self._prefetches)

    def finish(self) -> None:
        """Fail each interrupted test, which json-report and JUnit would show as passed."""
        for setup in list(self._begun.values()):
            report = pytest.TestReport(
                setup.nodeid,
                setup.location,
                setup.keywords,
                "failed",
                "interrupted before it finished",
                "teardown",
            )
            setattr(report, IS_TASKS_OUTCOME, is_ours(setup.nodeid))  # its checks are still pending
            compat.copy_worker(setup, report)
            self._session.config.hook.pytest_runtest_logreport(report=report)
        self._coordinator.record_failed_tests(self._failed, self._failed_teardowns)

    def _forget_failures_of(self, test_id: str) -> None:
        """Clear a test that is running again. Its teardown counts only around a played trial."""
        self._failed.discard(test_id)
        test = self._tests.get(test_id)
        if test and test.trial in self._coordinator.finished_now:
            self._failed_teardowns.discard(test_id)

    def _record_unplayed(self, test: TrialTest, report: pytest.TestReport) -> None:
        """Record a skip or a failed set-up, once no other test could play the trial."""
        trial, record = test.trial, _unplayed_record(test.trial, report)
        if record is None:
            return
        if record.status == "error" or trial not in self._unplayed:  # a skip must not hide an error
            self._unplayed[trial] = record
        self._yet_to_ask[trial].discard(test.id)
        if not self._yet_to_ask[trial]:
            self._coordinator.record_unplayed(self._unplayed[trial])


def _unplayed_record(trial: TrialKey, report: pytest.TestReport) -> TrialRecord | None:
    if getattr(report, IS_LEFT_OUT, False):
        return None
    if report.skipped:
        record = TrialRecord.new(trial, "skipped")
        record.known_bad = str(getattr(report, "wasxfail", None) or _skip_reason(report))
        return record
    if getattr(report, IS_TASKS_OUTCOME, False):
        return None
    kind: FaultKind = "exception" if getattr(report, IS_OUR_ERROR, False) else "setup_failed"
    return TrialRecord.of_harness_error(trial, kind, _crash_in(report))


def _crash_in(report: pytest.TestReport) -> str:
    return one_line(compat.crash_message(report) or report.longreprtext[-500:], 500)


def _skip_reason(report: pytest.TestReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return reason.removeprefix("Skipped: ")
