"""Between pytest's reports and the ledger. It runs in the controller, with or without xdist."""

import json
import time
from pathlib import Path
from typing import Any

import pytest

from pytest_taubench._plugin.running import CHECKED, NOT_RUN
from pytest_taubench._plugin.task_result import VERDICT
from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import one_line
from pytest_taubench.reports.terminal import progress_line
from pytest_taubench.runner.coordinator import Ledger
from pytest_taubench.schema.task import Task
from pytest_taubench.store.record_json import error_record, new_record

PROGRESS_SECONDS = 30.0
_PROPERTIES = ("sample_id", "trial", "status", "reward", "termination_reason", "simulation")


class Reporting:
    def __init__(
        self, config: pytest.Config, ledger: Ledger, tasks: dict[str, Task], runs_ahead: bool
    ) -> None:
        self._config, self._ledger, self._tasks, self._runs_ahead = (
            config,
            ledger,
            tasks,
            runs_ahead,
        )
        # The user's own tests and fixtures, which no gate excuses. On a resume, each stays
        # failed until it has run again.
        self.failed_tests = set(ledger.run.manifest["failed_tests"])
        self._failures = 0
        self._set_up: dict[str, pytest.TestReport] = {}
        self._started = self._last_progress = time.monotonic()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "setup" and report.passed:
            self._set_up[report.nodeid] = report
        else:
            self._set_up.pop(report.nodeid, None)
        if report.when == "setup":
            self.failed_tests.discard(report.nodeid)
        if report.failed and not getattr(report, VERDICT, None):
            self.failed_tests.add(report.nodeid)
        self._failures += report.failed
        if report.failed and 0 < (self._config.getoption("maxfail") or 0) <= self._failures:
            self._ledger.stop("--maxfail was reached", cancel=self._runs_ahead)
        if task := self._tasks.get(report.nodeid):
            self._record(task, report)
            if getattr(report, CHECKED, False):
                self._ledger.note_checked(task)
            self._attach(task, report)

    def pytest_runtest_logfinish(self) -> None:
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if reporter and (now := time.monotonic()) - self._last_progress >= PROGRESS_SECONDS:
            self._last_progress = now
            run = self._ledger.snapshot()
            line = progress_line(run, self._ledger.finished_now, now - self._started)
            if reporter._tw.width_of_current_line:
                reporter._tw.line()
            reporter._tw.line(line)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_json_modifyreport(self, json_report: Json) -> None:
        run = self._ledger.run
        for test in json_report.get("tests", ()):
            if (task := self._tasks.get(test["nodeid"])) and (record := run.record(task)):
                test["metadata"] = {**test.get("metadata", {}), "taubench": record}
            if test["outcome"] == "rerun" and test.get("call", {}).get("outcome") == "passed":
                test["outcome"] = "passed"

    def add_gate_to_junit(self, gate: Json | None) -> None:
        # The fixture record_testsuite_property has no effect under xdist.
        for plugin in self._config.pluginmanager.get_plugins():
            if gate and (add := getattr(plugin, "add_global_property", None)):
                add("taubench_gate", gate["verdict"])
                if gate["settle"]:
                    add("taubench_gate_settle", "; ".join(gate["settle"]))

    def close_unfinished(self) -> None:
        """json-report and JUnit would show a test that was interrupted as passed."""
        for began in list(self._set_up.values()):
            report = pytest.TestReport(
                began.nodeid,
                began.location,
                began.keywords,
                "failed",
                "interrupted before it finished",
                "teardown",
                **{name: getattr(began, name) for name in ("node",) if hasattr(began, name)},
            )
            self._config.hook.pytest_runtest_logreport(report=report)

    def _record(self, task: Task, report: pytest.TestReport) -> None:
        verdict = getattr(report, VERDICT, None)
        if verdict and report.when == "call":
            self._ledger.amend(task, verdict["failed_checks"], getattr(report, "wasxfail", None))
        elif report.when == "setup" and report.skipped:
            reason = str(getattr(report, "wasxfail", None) or _skip_reason(report))
            if reason != NOT_RUN:
                self._ledger.note_unplayed(new_record(task, "skipped", known_bad=reason))
        elif report.when == "setup" and report.failed and not verdict:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = one_line(crash.message if crash else report.longreprtext[-500:], 500)
            self._ledger.note_unplayed(error_record(task, "setup_failed", message))

    def _attach(self, task: Task, report: pytest.TestReport) -> None:
        """Only for the reports that were asked for, since pytest keeps all of this in memory."""
        wants_junit = report.when == "teardown" and self._config.getoption("xmlpath", None)
        wants_html = report.when == "teardown" and self._config.getoption("htmlpath", None)
        if not (wants_junit or wants_html) or not (record := self._ledger.run.record(task)):
            return
        if wants_junit:
            properties: list[tuple[str, Any]] = [(name, record[name]) for name in _PROPERTIES]
            properties += [(name, json.dumps(record[name])) for name in ("reward_info", "fault")]
            ours = [(f"taubench_{name}", value) for name, value in properties if value is not None]
            report.user_properties = [*report.user_properties, *ours]
        if wants_html:
            from pytest_html import extras

            added = [extras.json(record["reward_info"], name="reward_info")]
            if record["simulation"]:
                added.append(extras.url(Path(record["simulation"]).as_uri(), name="simulation"))
            vars(report)["extras"] = [*getattr(report, "extras", []), *added]


def _skip_reason(report: pytest.TestReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return reason.removeprefix("Skipped: ")
