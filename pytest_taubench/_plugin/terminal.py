"""Our lines in pytest's terminal."""

import contextlib
import os
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_taubench._util.secrets import MASK, scrub_error
from pytest_taubench._util.text import one_line, printable
from pytest_taubench.config.settings import Settings
from pytest_taubench.reports.terminal import progress_line, summary_lines
from pytest_taubench.runner.coordinator import Coordinator
from pytest_taubench.schema.report import Report

PROGRESS_SECONDS = 30.0


def say(config: pytest.Config, line: str) -> None:
    if reporter := config.pluginmanager.get_plugin("terminalreporter"):
        reporter.write_line(printable(line), yellow=True)


def live_warnings(config: pytest.Config) -> Callable[[str], None]:
    """For any thread, while a test runs. Call this between tests, when nothing is captured."""
    stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    config.add_cleanup(stderr.close)

    def warn(text: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # it is closed
            stderr.write(f"\ntaubench warning: {one_line(text, 2000)}\n")

    return warn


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
        writer = self._config.get_terminal_writer()
        if writer.width_of_current_line:
            writer.line()
        writer.line(progress_line(run, finished_now, now - self._started))


@dataclass(frozen=True, eq=False)
class Summary:
    report: Report

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("taubench")
        for line in summary_lines(self.report):
            markup: dict[str, bool] = {line.colour: True} if line.colour else {}
            terminalreporter.write_line(line.text, bold=line.bold, **markup)


def resume_command(config: pytest.Config, settings: Settings, folder: Path) -> str:
    arguments = [str(argument) for argument in config.invocation_params.args]
    if not settings.out:
        arguments.append(f"--taubench-out={folder}")
    if not settings.resume:
        arguments.append("--taubench-resume")
    if config.getoption("maxfail"):
        arguments.append("--maxfail=0")  # or it would stop at the stored failure again
    # Only a value that can hold a key is searched for short stand-in keys too.
    shown = [scrub_error(text) if "{" in text or "://" in text else text for text in arguments]
    command = shlex.join(["pytest", *shown])
    hint = f" (with your keys in place of {MASK})" if MASK in command else ""
    return f"To resume{hint}: {' '.join(command.splitlines())}"
