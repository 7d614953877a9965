"""One pytest session's part of a run, in the controlling process: opening it, and concluding it."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from pytest_taubench._util.errors import Refusal, describe_exception
from pytest_taubench._util.secrets import MASK, remember_agents_variables, scrub, scrub_error
from pytest_taubench._util.text import count
from pytest_taubench.analysis.exit_status import SessionEnd, exit_status
from pytest_taubench.analysis.next_steps import budget_to_finish
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.agent_command import shown_command
from pytest_taubench.config.arguments import resume_command
from pytest_taubench.engine.shortcuts.status import note_patches_in_play
from pytest_taubench.reports import publish
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.runner.coordinating.schedule import choose_schedule
from pytest_taubench.runner.opening.agent_changes import forget_files_written_in_play
from pytest_taubench.runner.opening.prepare import prepare_run
from pytest_taubench.runner.planning.checks import CheckedPlan
from pytest_taubench.schema.manifest import StopReason
from pytest_taubench.schema.report import Report
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter

# Any other option may be another plugin's, with a key that we never read.
_HARMLESS_OPTION = re.compile(
    r"--(?:taubench|json-report)[\w-]*|--(?:junit-?xml|html|maxfail|dist|tb|color|deselect)"
    r"|-[qvxs]+|-[nkmr].*"
)
_COMMAND_IN_JSON = re.compile(r'("agent_command"\s*:\s*)"(?:[^"\\]|\\.)*"')
_SUGGESTS_A_KEY = re.compile(
    r"(?i)key|token(?!s)|secret|passw|auth|credential|cookie|header|://\S*[@?]"
)


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    filters: list[str]  # pytest's own ways of narrowing the run
    processes: int
    maxfail: int


def arguments_to_repeat(invocation: Invocation, command: str | None) -> list[str]:
    """List the arguments for a resume, without the secrets in them or in the agent's `command`."""
    arguments = list(invocation.arguments)
    if command and shown_command(command) != command:
        arguments = [_without(command, text) for text in arguments]
    if invocation.maxfail:
        arguments.append("--maxfail=0")  # or it would stop at the stored failure again
    # Only a value that can hold a key is searched for short placeholder keys too.
    return [
        scrub_error(text) if "{" in text or "://" in text else scrub(text) for text in arguments
    ]


def _without(command: str, argument: str) -> str:
    """Mask the agent's command in an argument: a flag's value, or an inline config."""
    in_json = json.dumps(shown_command(command))
    argument = _COMMAND_IN_JSON.sub(lambda found: found[1] + in_json, argument)
    return argument.replace(command, shown_command(command))


def if_fit_to_store(arguments: list[str]) -> list[str] | None:
    """Return the arguments unless they might hold a key, since run folders are shared."""
    for argument in arguments:
        name = argument.partition("=")[0]
        if name.startswith("-") and not _HARMLESS_OPTION.fullmatch(name):
            return None
        if MASK in argument or _SUGGESTS_A_KEY.search(argument):
            return None
    return arguments


@dataclass(frozen=True)
class Conclusion:
    run: Run
    report: Report
    exit_status: int
    resume_command: str | None  # if there is something to finish


class RunSession:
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
        run, preflight = prepare_run(
            checked, collected, invocation.filters, invocation.processes, cleanup, warn
        )
        run.manifest.arguments = if_fit_to_store(self._arguments())
        tests = collected.tests
        schedule = choose_schedule(checked, run, tests, invocation.processes, invocation.maxfail)
        self.coordinator = Coordinator(
            run,
            plan.selection.definitions,
            plan.source,
            schedule,
            tests,
            preflight,
            checked.reused,
            self._arguments(),
        )

    def conclude(
        self, end: SessionEnd, unrun_tests: Collection[str], on_stored: Callable[[Run], None]
    ) -> Conclusion:
        """Write the reports, and hand the run over. Call the coordinator's `shut_down` first."""
        run, stop = ended_run(self.coordinator, end, unrun_tests), self.coordinator.stop_reason
        end = replace(
            end,
            reached_maxfail=end.reached_maxfail and not (stop and stop.is_breakdown),
            met_bad_parameter=self.coordinator.breakdowns.met_bad_parameter,
        )
        forget_files_written_in_play(run.manifest, self._checked.plan)
        report = self._publish(run)
        try:
            if run.plan:
                on_stored(run)
        except BaseException as error:  # pytest.fail and sys.exit too
            remember_agents_variables(os.environ)  # a tracker's error may quote its token
            run.manifest.failed_hook = scrub_error(describe_exception(error))
            report = self._publish(run)
        publish.add_to_job_summary(report)
        is_unfinished = report.run.stopped or report.summary.errors or report.run.failed_hook
        command = resume_command(self._arguments(), run.path, *budget_to_finish(run))
        return Conclusion(run, report, exit_status(report, end), command if is_unfinished else None)

    def _arguments(self) -> list[str]:
        return arguments_to_repeat(self._invocation, self._checked.plan.settings.agent_command)

    def _publish(self, run: RunWriter) -> Report:
        settings, baseline = self._checked.plan.settings, self._checked.baseline
        report = build_report(run, settings.gates, baseline)
        try:
            if run.plan:
                publish.write_into_folder(run, report)
            publish.write_html(run, report, baseline, settings.html)
        except Refusal as refusal:  # a run whose reports are lost must not be green
            run.manifest.set_stop(run.manifest.stop or StopReason("cannot_write", str(refusal)))
            return build_report(run, settings.gates, baseline)
        return report


def ended_run(
    coordinator: Coordinator, end: SessionEnd, unrun_tests: Collection[str] = ()
) -> RunWriter:
    """Note in the manifest how the session ended, and return the run to report on."""
    run = coordinator.snapshot()
    manifest = run.manifest
    manifest.unrun_tests, manifest.failed_hook = sorted(unrun_tests), None
    manifest.set_stop(_why_cut_short(coordinator, run, end))
    manifest.was_sure = coordinator.is_decided and not manifest.stopped
    manifest.other_failures += end.collection_errors
    if manifest.shortcuts:
        patches = (name for record in run.records.values() for name in record.patches or ())
        note_patches_in_play(manifest.shortcuts, patches)
    return run


def _why_cut_short(coordinator: Coordinator, run: Run, end: SessionEnd) -> StopReason | None:
    was_interrupted = end.was_interrupted or end.reached_maxfail
    needs_the_rest = not coordinator.is_decided
    stop = coordinator.stop_reason
    if stop and stop.kind == "verdict_sure":  # which is no reason to have been cut short
        is_undone = needs_the_rest and not was_interrupted
        stop = StopReason("unfinished", "more trials are needed after all") if is_undone else None
    if end.reason and not stop:
        stop = StopReason("interrupted", end.reason)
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
    elif (unrun := run.manifest.unrun_tests) and (needs_the_rest or not coordinator.left_some_out):
        lack = f"{count(len(unrun), 'test')} of yours did not run, first {min(unrun)}"
    else:
        return None
    return stop or StopReason("unfinished", lack)
