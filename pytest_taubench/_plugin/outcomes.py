"""Following pytest's reports in the controlling process, with or without xdist."""

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._util.text import one_line
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinator import Coordinator
from pytest_taubench.runner.policy import MAXFAIL_REACHED
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import Task

NOT_RUN = "not run: the run is stopping"
# On a failed report: this is the trial's own outcome, which a gate may excuse.
IS_TASKS_OUTCOME = "taubench_is_tasks_outcome"


class Outcomes:
    def __init__(
        self, session: pytest.Session, coordinator: Coordinator, collected: Collected
    ) -> None:
        self._session, self._coordinator, self._tests = session, coordinator, collected.by_id
        self._prefetches = any(test.may_prefetch for test in collected.tests)
        # The user's own tests and fixtures, which no gate excuses. On a resume, each stays
        # failed until it has run again.
        self.failed_tests = set(coordinator.run.manifest.failed_tests)
        self._begun: dict[str, pytest.TestReport] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._begun.pop(report.nodeid, None)
        if report.when == "setup":
            self.failed_tests.discard(report.nodeid)
            if report.passed:
                self._begun[report.nodeid] = report
            elif report.nodeid in self._tests:
                self._record_unplayed(self._tests[report.nodeid].task, report)
        if report.failed and not getattr(report, IS_TASKS_OUTCOME, False):
            self.failed_tests.add(report.nodeid)

    @pytest.hookimpl(specname="pytest_runtest_logreport", trylast=True)
    def pytest_runtest_logreport_after_the_session(self, report: pytest.TestReport) -> None:
        """By now, pytest has counted this failure towards --maxfail."""
        if report.failed and self._session.shouldfail and self._session.config.getoption("maxfail"):
            self._coordinator.stop(MAXFAIL_REACHED, cancel=self._prefetches)

    def fail_unfinished_tests(self) -> None:
        """json-report and JUnit would show a test that was interrupted as passed."""
        for setup in list(self._begun.values()):
            report = pytest.TestReport(
                setup.nodeid,
                setup.location,
                setup.keywords,
                "failed",
                "interrupted before it finished",
                "teardown",
            )
            compat.copy_worker(setup, report)
            self._session.config.hook.pytest_runtest_logreport(report=report)

    def _record_unplayed(self, task: Task, report: pytest.TestReport) -> None:
        if report.skipped:
            record = TrialRecord.new(task, "skipped")
            record.known_bad = str(getattr(report, "wasxfail", None) or _skip_reason(report))
            if record.known_bad != NOT_RUN:
                self._coordinator.record_unplayed(record)
        elif report.failed and not getattr(report, IS_TASKS_OUTCOME, False):
            message = one_line(compat.crash_message(report) or report.longreprtext[-500:], 500)
            record = TrialRecord.of_harness_error(task, "setup_failed", message)
            self._coordinator.record_unplayed(record)


def _skip_reason(report: pytest.TestReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return reason.removeprefix("Skipped: ")
