"""The end of a session whose run was opened: its report, its files and its exit status."""

from dataclasses import dataclass

import pytest

from pytest_taubench._plugin.invocation import arguments_to_repeat
from pytest_taubench._plugin.outcomes import Outcomes
from pytest_taubench._plugin.report_plugins import VerdictInReports
from pytest_taubench._plugin.terminal import SummarySection
from pytest_taubench._util.errors import Refusal
from pytest_taubench.analysis.exit_status import SessionEnd, exit_status
from pytest_taubench.analysis.report import build_report
from pytest_taubench.reports import publish
from pytest_taubench.reports.next_steps import resume_command
from pytest_taubench.runner.agent_changes import forget_files_written_in_play
from pytest_taubench.runner.checks import CheckedPlan
from pytest_taubench.runner.coordinator import Coordinator
from pytest_taubench.runner.ending import ended_run
from pytest_taubench.schema.report import Report
from pytest_taubench.store.writer import RunWriter


@dataclass(frozen=True)
class Conclusion:
    config: pytest.Config
    checked: CheckedPlan
    coordinator: Coordinator
    outcomes: Outcomes

    def conclude(self, session: pytest.Session, other_errors: int) -> str | None:
        """Returns the command that resumes the run, if there is something to finish."""
        coordinator, stop = self.coordinator, self.coordinator.stop_reason
        ending = SessionEnd(
            status=session.exitstatus,
            reached_maxfail=bool(session.shouldfail) and not (stop and stop.is_breakdown),
            met_bad_parameter=coordinator.breakdowns.met_bad_parameter,
        )
        was_cut_short = ending.was_interrupted or bool(session.shouldfail)
        reason = str(session.shouldfail or session.shouldstop or "") or None
        coordinator.shut_down()
        self.outcomes.fail_unfinished_tests()
        run = ended_run(
            coordinator,
            was_cut_short=was_cut_short,
            pytests_reason=reason,
            failed_tests=self.outcomes.failed_tests,
            unrun_tests=self.outcomes.unrun_tests,
            other_errors=other_errors,
        )
        forget_files_written_in_play(run.manifest, self.checked.plan)
        report = self._publish(run)
        self.config.pluginmanager.register(VerdictInReports(self.config, run, report))
        self.config.pluginmanager.register(SummarySection(report))
        session.exitstatus = _as_pytests(exit_status(report, ending))
        if report.run.stopped or report.summary.errors:
            arguments = arguments_to_repeat(self.config, self.checked.plan.settings.agent_command)
            return f"To resume: {resume_command(arguments, run.folder)}"
        return None

    def _publish(self, run: RunWriter) -> Report:
        settings, baseline = self.checked.plan.settings, self.checked.baseline
        report = build_report(run, settings.gates, baseline)
        try:
            if run.plan:
                publish.write_into_folder(run, report)
            publish.write_elsewhere(run, report, baseline, settings.html)
        except Refusal as refusal:  # a run whose reports are lost must not be green
            run.manifest.stopped = run.manifest.stopped or str(refusal)
            return build_report(run, settings.gates, baseline)
        return report


def _as_pytests(status: int) -> int:
    """`pytest.exit` may have been given a number that pytest has no name for."""
    return pytest.ExitCode(status) if status in set(pytest.ExitCode) else status
