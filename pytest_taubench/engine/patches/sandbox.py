"""The agent's shell: tau2's sandbox, with no key in it and nothing left behind."""

import contextlib
import importlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.scratch import ScratchFolder
from pytest_taubench._util.text import one_line
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError

INSTALL = (
    "Install it with: npm install -g @anthropic-ai/sandbox-runtime@0.0.23 && "
    "apt-get install ripgrep bubblewrap socat. In a container, bubblewrap needs user namespaces. "
    "Or choose a variant without a shell, such as --taubench-retrieval-variant=bm25."
)
_PASSED_ON = ("PATH", "HOME", "LANG", "LC_ALL", "TERM", "USER", "LOGNAME", "SHELL")
_COMMAND_SECONDS = 30  # tau2's
_ATTEMPTS = 3
_LONGEST_SOCKET_FOLDER = 60
_live_folders: set[ScratchFolder] = set()
_live_commands: set[int] = set()  # each leads a process group


def check() -> None:
    """Refuse unless a command really runs in the sandbox."""
    folder = ScratchFolder("shell")
    try:
        problem = _health(_module().SandboxManager(base_temp_dir=str(folder.path)), Meter())
    except _module().SandboxRuntimeError as error:
        problem = str(error).partition("\n")[0]
    finally:
        folder.remove()
    if problem:
        raise Refusal(f"the shell sandbox cannot start: {problem.rstrip('.')}. {INSTALL}")


def remove_leftovers() -> None:
    """Remove the commands and folders of trials that an interrupt abandoned on other threads."""
    for leader in list(_live_commands):
        _kill(leader)
    for folder in list(_live_folders):
        _remove(folder)


def _kill(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    _live_commands.discard(leader)


def _module() -> Any:
    return importlib.import_module("tau2.knowledge.sandbox_manager")


def _remove(folder: ScratchFolder) -> None:
    folder.remove()
    _live_folders.discard(folder)


class Shell:
    """A stand-in for tau2's SandboxManager, which makes the real one at the first command."""

    def __init__(self, trial: TrialContext, manager_class: Any, allow_writes: bool = False) -> None:
        self._trial, self._manager_class, self._allow_writes = trial, manager_class, allow_writes
        self._manager: Any = None

    def export_documents(self, documents: list[Any], file_format: str) -> None:
        self._documents = (documents, file_format)

    def run_command(self, command: str) -> tuple[int, str, str]:
        try:
            self._manager = self._manager or self._create()
        except (OSError, _module().SandboxRuntimeError) as error:
            raise TrialError(
                "sandbox", "unavailable", f"the sandbox cannot be made: {error}"
            ) from None
        manager = self._manager
        if manager._has_escape_pattern(command):
            return tuple(manager.run_command(command))  # tau2 refuses it without running it
        for _ in range(_ATTEMPTS):
            code, out, err = _run(manager, command, self._trial.meter)
            # Whether the sandbox or the command failed, only a harmless command can tell.
            problem = _health(manager, self._trial.meter) if code and (err or code < 0) else None
            if not problem:
                out = manager._sanitize_output(out, command)
                return code, out, manager._sanitize_output(err, command)
        raise TrialError("sandbox", "unavailable", f"the sandbox stopped working: {problem}")

    def _create(self) -> Any:
        folder = ScratchFolder("shell")
        _live_folders.add(folder)
        self._trial.cleanup.callback(_remove, folder)
        manager = self._manager_class(
            allow_writes=self._allow_writes, base_temp_dir=str(folder.path)
        )
        manager.export_documents(*self._documents)
        rules = json.loads(manager.settings_path.read_text())
        may_hold_keys = (self._trial.settings.config_path, Path(".env").absolute())
        rules["filesystem"]["denyRead"] += [str(p) for p in may_hold_keys if p and p.is_file()]
        manager.settings_path.write_text(json.dumps(rules))
        return manager


def _health(manager: Any, meter: Meter) -> str | None:
    code, out, err = _run(manager, "echo ready", meter, cwd=manager.sandbox_dir)
    return None if (code, out.strip()) == (0, "ready") else one_line(err or out or "no output", 300)


def _run(manager: Any, command: str, meter: Meter, cwd: Path | None = None) -> tuple[int, str, str]:
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    if len(str(manager.base_temp_dir)) <= _LONGEST_SOCKET_FOLDER:
        environment["TMPDIR"] = str(manager.base_temp_dir)  # so that srt's sockets go with it
    try:
        process = subprocess.Popen(
            ["srt", "--settings", str(manager.settings_path), command],
            cwd=cwd or manager.kb_dir,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return 1, "", f"Command failed: {error}"
    _live_commands.add(process.pid)
    deadline = time.monotonic() + _COMMAND_SECONDS
    with process:
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    out, err = process.communicate(timeout=meter.time_left("sandbox", 0.5))
                    return process.returncode, out, err
        finally:
            _kill(process.pid)
    return 124, "", f"Command timed out after {_COMMAND_SECONDS} seconds"
