"""One conversation's process, and the end of its output."""

import concurrent.futures
import contextlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

from pytest_taubench._util.documents import MEGABYTE
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub_output
from pytest_taubench._util.text import one_line
from pytest_taubench._util.threads import in_thread

MAX_OUTPUT_BYTES = 4 * MEGABYTE
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_LAST_LINES = 15
_SECONDS_TO_DIE = 10.0


def require_runnable(command: str) -> None:
    """Refuse a command that cannot start, as far as a shell can tell without running it."""
    parsed = _shell("-n", "-c", command)
    if parsed.returncode:
        problem = parsed.stderr.partition("\n")[0]  # bash goes on to quote the line
        raise Refusal(f"agent_command is not a command line: {one_line(problem)}")
    program = next(iter(shlex.split(command, comments=True)), "")
    is_plain_word = shlex.quote(program) == program and "=" not in program
    if is_plain_word and _shell("-c", 'command -v -- "$0"', program).returncode:
        raise Refusal(
            f"agent_command starts with {program}, which is not a program on the PATH or in "
            f"{Path.cwd()}. Install it, or give its path."
        )


def _shell(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["/bin/sh", *arguments], capture_output=True, text=True, errors="replace")


class AgentProcess:
    def __init__(self, command: str, environment: dict[str, str]) -> None:
        self._output = bytearray()
        self._was_cut = False
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISOR, command],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,  # so that it survives whatever kills pytest's process group
        )
        self.exit_status = in_thread(self._follow)

    @property
    def output(self) -> str:
        text = scrub_output(self._output.decode(errors="replace"))
        if not self._was_cut:
            return text
        # From a line's start, since a key that is cut in two would not be recognised.
        rest = text.partition("\n")[2]
        return f"[only the last {MAX_OUTPUT_BYTES // MEGABYTE} MB are kept]\n{rest}"

    @property
    def last_lines(self) -> str:
        lines = [line for line in self.output.splitlines() if line.strip()][-_LAST_LINES:]
        if not lines:
            return "It printed nothing."
        return "\n".join(["Its last lines:", *(line[:240] for line in lines)])

    def end(self, seconds_to_leave: float) -> None:
        """End the process, after giving it that long to exit by itself."""
        concurrent.futures.wait([self.exit_status], seconds_to_leave)
        assert self._supervisor.stdin
        with contextlib.suppress(BrokenPipeError), self._supervisor.stdin as lifeline:
            lifeline.write(b"!")
        concurrent.futures.wait([self.exit_status], _SECONDS_TO_DIE)

    def _follow(self) -> int:
        assert self._supervisor.stdout
        with self._supervisor.stdout as stream:
            while chunk := os.read(stream.fileno(), 65_536):
                self._output += chunk
                if len(self._output) > MAX_OUTPUT_BYTES:
                    del self._output[:-MAX_OUTPUT_BYTES]
                    self._was_cut = True
        return self._supervisor.wait()
