"""One pytest session's part of a run, in the controlling process: opening it, and concluding it."""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count
from pytest_taubench.analysis.exit_status import SessionEnd, exit_status
from pytest_taubench.analysis.report import build_report
from pytest_taubench.engine.shortcuts.status import note_patches_in_play
from pytest_taubench.reports import publish
from pytest_taubench.reports.next_steps import resume_command
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.runner.coordinating.schedule import choose_schedule
from pytest_taubench.runner.invocation import Invocation, arguments_to_repeat, if_fit_to_store
from pytest_taubench.runner.opening.agent_changes import forget_files_written_in_play
from pytest_taubench.runner.opening.prepare import prepare_run
from pytest_taubench.runner.planning.checks import CheckedPlan
from pytest_taubench.schema.manifest import StopReason
from pytest_taubench.schema.report import Report
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter


@dataclass(frozen=True)
class Ending:
    """What pytest knows of how its session ended."""

    status: int = 0
    reached_maxfail: bool = False
    reason: str | None = None  # for stopping, if it did
    unrun_tests: Collection[str] = ()  # the user's own
    collection_errors: int = 0


@dataclass(frozen=True)
class Conclusion:
    run: Run
    report: Report
    exit_status: int
    resume_command: str | None  # if there is something to finish


class Session:
    def __init__(
        self,
        checked: CheckedPlan,
        collected: Collected,
        invocation: Invocation,
        cleanup: contextlib.ExitStack,
        warn: Callable[[str], None],
    ) -> None:
        """Prepare the run for these tests. Its folder is locked until `cleanup`."""
        self._checked, self._invocation, plan = checked, invocation, checked.plan
        if warning := collected.blocker_warning():
            plan.warnings.append(warning)
            warn(warning)
        run, preflight = prepare_run(checked, collected, invocation.filters, cleanup, warn)
        run.manifest.arguments = if_fit_to_store(self._arguments())
        tests = collected.tests
        schedule = choose_schedule(checked, run, tests, invocation.processes, invocation.maxfail)
        self.coordinator = Coordinator(
            run, plan.selection.definitions, plan.source, schedule, tests, preflight
        )

    def conclude(self, ending: Ending) -> Conclusion:
        """Write the reports. Call the coordinator's `shut_down` first."""
        stop = self.coordinator.stop_reason
        end = SessionEnd(
            status=ending.status,
            reached_maxfail=ending.reached_maxfail and not (stop and stop.is_breakdown),
            met_bad_parameter=self.coordinator.breakdowns.met_bad_parameter,
        )
        run = ended_run(self.coordinator, ending)
        forget_files_written_in_play(run.manifest, self._checked.plan)
        report = self._publish(run)
        is_unfinished = report.run.stopped or report.summary.errors
        command = resume_command(self._arguments(), run.path) if is_unfinished else None
        return Conclusion(run, report, exit_status(report, end), command)

    def _arguments(self) -> list[str]:
        return arguments_to_repeat(self._invocation, self._checked.plan.settings.agent_command)

    def _publish(self, run: RunWriter) -> Report:
        settings, baseline = self._checked.plan.settings, self._checked.baseline
        report = build_report(run, settings.gates, baseline)
        try:
            if run.plan:
                publish.write_into_folder(run, report)
            publish.write_elsewhere(run, report, baseline, settings.html)
        except Refusal as refusal:  # a run whose reports are lost must not be green
            run.manifest.set_stop(run.manifest.stop or StopReason("cannot_write", str(refusal)))
            return build_report(run, settings.gates, baseline)
        return report


def ended_run(coordinator: Coordinator, ending: Ending) -> RunWriter:
    """Note in the manifest how the session ended, and return the run to report on."""
    run = coordinator.snapshot()
    manifest = run.manifest
    manifest.set_stop(_why_cut_short(coordinator, run, ending))
    manifest.unrun_tests = sorted(ending.unrun_tests)
    manifest.was_sure = coordinator.is_decided and not manifest.stopped
    manifest.other_failures += ending.collection_errors
    if manifest.shortcuts:
        patches = (name for record in run.records.values() for name in record.patches or ())
        note_patches_in_play(manifest.shortcuts, patches)
    return run


def _why_cut_short(coordinator: Coordinator, run: Run, ending: Ending) -> StopReason | None:
    was_interrupted = SessionEnd(ending.status).was_interrupted or ending.reached_maxfail
    needs_the_rest = not coordinator.is_decided
    stop = coordinator.stop_reason
    if stop and stop.kind == "verdict_sure":  # which is no reason to have been cut short
        is_undone = needs_the_rest and not was_interrupted
        stop = StopReason("unfinished", "more trials are needed after all") if is_undone else None
    if ending.reason and not stop:
        stop = StopReason("interrupted", ending.reason)
    if (
        was_interrupted
        or (stop and stop.is_breakdown)
        or (coordinator.left_some_out and needs_the_rest)
    ):
        return stop or StopReason("interrupted", "interrupted")
    if len(coordinator.run.records) > len(run.records):
        lack = "your checks have not run on every trial"
    elif needs_the_rest and not (set(run.plan) - run.never_stored).issubset(run.records):
        lack = "results are missing"
    elif (unrun := ending.unrun_tests) and (needs_the_rest or not coordinator.left_some_out):
        lack = f"{count(len(unrun), 'test')} of yours did not run, first {min(unrun)}"
    else:
        return None
    return stop or StopReason("unfinished", lack)
