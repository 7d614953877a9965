"""Our lines in pytest's terminal."""

import contextlib
import os
import time
from dataclasses import dataclass

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._util.text import one_line, printable, whole_line
from pytest_taubench.reports.terminal import progress_line, summary_lines
from pytest_taubench.reports.transcript import turn_lines
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.task import TrialKey

PROGRESS_SECONDS = 30.0


def say(config: pytest.Config, line: str) -> None:
    if reporter := config.pluginmanager.get_plugin("terminalreporter"):
        reporter.write_line(printable(line), yellow=True)


class LiveOutput:
    """Writes past pytest's capture, from any thread. Make it between tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
        config.add_cleanup(self._stderr.close)

    def warn(self, text: str) -> None:
        self._write(f"\ntaubench warning: {whole_line(text)}\n")

    def show_turn(self, trial: TrialKey, turn: Turn) -> None:
        """Print a turn. Each line names its trial, since several may be played at once."""
        name = one_line(trial.name)
        lines = "".join(f"{name} {line}\n" for line in turn_lines(turn))
        self._write(lines if turn.number else f"\n{lines}")

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # it is closed
            self._stderr.write(text)


class Progress:
    def __init__(self, config: pytest.Config, coordinator: Coordinator) -> None:
        self._config, self._coordinator = config, coordinator
        self._started = self._last_shown = time.monotonic()

    def pytest_runtest_logfinish(self) -> None:
        now = time.monotonic()
        has_terminal = self._config.pluginmanager.has_plugin("terminalreporter")
        if not has_terminal or now - self._last_shown < PROGRESS_SECONDS:
            return
        self._last_shown = now
        run, finished_now = self._coordinator.snapshot(), len(self._coordinator.finished_now)
        writer = compat.terminal_writer(self._config)
        if writer.width_of_current_line:
            writer.line()
        writer.line(progress_line(run, finished_now, now - self._started))


@dataclass(frozen=True, eq=False)
class SummarySection:
    report: Report

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("taubench")
        # The command that resumes comes last of all, after pytest's own summary.
        for line in summary_lines(self.report, with_resume=False):
            markup: dict[str, bool] = {line.colour: True} if line.colour else {}
            terminalreporter.write_line(line.text, bold=line.bold, **markup)
