"""The exit status, for pytest and for `taubench` alike."""

from dataclasses import dataclass
from enum import IntEnum

from pytest_taubench.schema.report import Report


class ExitStatus(IntEnum):
    """The exit statuses, with pytest's numbers."""

    OK = 0
    FAILED = 1
    INTERRUPTED = 2
    USAGE_ERROR = 4
    NO_TESTS = 5


@dataclass(frozen=True)
class SessionEnd:
    """What a live session knows that its report does not."""

    status: int = ExitStatus.OK  # pytest's own
    reached_maxfail: bool = False
    met_bad_parameter: bool = False  # a usage error that only a server could find
    reason: str | None = None  # pytest's for stopping, if it did
    collection_errors: int = 0

    @property
    def was_interrupted(self) -> bool:
        return self.status not in (ExitStatus.OK, ExitStatus.FAILED, ExitStatus.NO_TESTS)


def exit_status(report: Report | None, session: SessionEnd | None = None) -> int:
    """Decide the exit status. There is no report if the run was never opened."""
    if session is None and report and report.run.has_own_failure:
        return ExitStatus.FAILED  # however much of the stored run is missing
    session = session or SessionEnd()
    if report is None:
        return session.status or ExitStatus.FAILED
    if session.met_bad_parameter:
        return ExitStatus.USAGE_ERROR
    if session.reached_maxfail:
        return ExitStatus.FAILED
    if session.was_interrupted:
        return session.status
    if report.is_cut_short:
        return ExitStatus.INTERRUPTED
    if report.run.awaits_merge and report.config.await_merge:
        return ExitStatus.OK
    if session.status != ExitStatus.OK and not report.gate:  # only a gate excuses a failed task
        return session.status
    return ExitStatus.OK if is_green(report) else ExitStatus.FAILED


def is_green(report: Report) -> bool:
    summary = report.summary
    if report.is_cut_short or report.run.has_own_failure:
        return False
    if report.gate:
        return report.gate.met
    unexpected = summary.failed - summary.xfailed + report.errors + summary.missing
    return summary.measured > 0 and unexpected == 0
