"""Starting xdist's workers as forks of one warm process.

Each worker would otherwise import pytest, tau2 and an SDK, and load the database, by itself.
xdist runs `launcher.py` as a worker's interpreter, which hands its pipes to this server to fork.
If the server is not there, the launcher becomes an ordinary Python.
"""

import atexit
import contextlib
import gc
import json
import os
import pickle
import select
import shlex
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._util.scratch import ScratchFolder
from pytest_taubench._util.secrets import scrub

# Plugins are imported through pytest, so that it has rewritten their asserts as a worker expects.
_SERVER = f"""
import gc, os, sys
gc.disable()
sys.path[:] = sys.argv[2:]
import pytest
pytest.main(["-VV", "--noconftest", "-c", os.devnull, "--rootdir", "."])
import {__package__}.worker
from {__name__} import serve
serve(int(sys.argv[1]))
"""
_LAUNCHER = Path(__file__).with_name("launcher.py")


class CannotFork(Exception):
    """Says why workers must start the ordinary way."""


def why_not_forkable() -> str | None:
    if sys.platform != "linux":
        return "forking is safe only on Linux"
    return compat.missing_api("execnet")


def start_fork_server(config: pytest.Config) -> None:
    """Start it if there is something to save. It loads on another core while the run is planned."""
    specs = config.getoption("tx", None) or []
    if (
        hasattr(config, "workerinput")
        or len(specs) < 2
        or not any("popen" in spec for spec in specs)
    ):
        return
    try:
        server = config.stash[FORK_SERVER] = ForkServer()
    except CannotFork as error:
        config.stash[FORK_SERVER] = error
    else:
        config.add_cleanup(server.stop)


class ForkServer:
    def __init__(self) -> None:
        if problem := why_not_forkable():
            raise CannotFork(problem)
        self._folder = ScratchFolder("fork")
        address = str(self._folder.path / "socket")
        # What to run in the place of Python.
        self.command = shlex.join([sys.executable, "-I", "-S", str(_LAUNCHER), address])
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                listener.bind(address)
            except OSError:
                self._folder.remove()
                raise CannotFork("the temporary folder's path is too long for a socket") from None
            listener.listen(64)
            self._process = _start_server(listener)
        assert self._process.stdin
        self._lifeline = self._process.stdin  # the server ends when this closes
        self._may_have_workers = False

    def open(self, warm_up: Callable[[], None]) -> None:
        """Let it fork. `warm_up` is pickled, and called once there."""
        self._may_have_workers = True
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(warm_up, self._lifeline)
            self._lifeline.flush()

    @property
    def has_failed(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        with contextlib.suppress(BrokenPipeError, subprocess.TimeoutExpired):
            self._lifeline.close()
            self._process.wait(5 if self._may_have_workers else 0)
        self._process.kill()
        self._process.wait()
        self._folder.remove()


FORK_SERVER = pytest.StashKey[ForkServer | CannotFork]()


def _start_server(listener: socket.socket) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-c", _SERVER, str(listener.fileno()), *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,  # if it fails, workers start the ordinary way and say why
        pass_fds=[listener.fileno()],
        env={name: value for name, value in os.environ.items() if name != "PYTEST_ADDOPTS"},
    )


def serve(listening_on: int) -> None:
    warm_up = pickle.load(sys.stdin.buffer)
    warm_up()
    gc.freeze()  # so that collecting garbage does not copy the pages that workers share
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    listener = socket.socket(fileno=listening_on)
    workers = []
    while True:
        readable, _, _ = select.select([listener, sys.stdin], [], [])
        if sys.stdin in readable:
            break
        launcher, _ = listener.accept()
        with launcher:
            process_id = os.fork()
            if process_id == 0:
                listener.close()
                _become_worker(launcher)
        workers.append(process_id)
    for process_id in workers:
        os.waitpid(process_id, 0)
    os._exit(0)


def _become_worker(launcher: socket.socket) -> None:
    """Take over the launcher's streams, environment and command line. It never returns."""
    try:
        _, streams, _, _ = socket.recv_fds(launcher, 1, 3)
        for target, stream in enumerate(streams):
            os.dup2(stream, target)
            os.close(stream)
        with launcher.makefile("rb") as lines:
            environment, cwd, python_arguments = json.loads(lines.readline())
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(cwd)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", 1, closefd=False)  # noqa: SIM115
        launcher.sendall(b"!")
        threading.Thread(target=_die_with, args=(launcher,), daemon=True).start()
        compat.run_bootstrap(python_arguments)
    except Exception:
        print(scrub(traceback.format_exc()), file=sys.stderr, flush=True)
    finally:
        atexit._run_exitfuncs()  # noqa: SLF001 (as a Python that ends by itself would)
        os._exit(0)


def _die_with(launcher: socket.socket) -> None:
    """Exit when the launcher does, since xdist ends a stuck worker by killing that."""
    with contextlib.suppress(OSError):
        launcher.recv(1)
    os._exit(1)
