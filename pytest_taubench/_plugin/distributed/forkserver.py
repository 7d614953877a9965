"""Starting xdist workers from one warm process.

Each worker would otherwise import pytest, tau2 and an SDK, and load the database, by itself.
xdist runs `launcher.py` as a worker's interpreter, which hands its pipes to this server to fork.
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
from pathlib import Path

import pytest

from pytest_taubench._plugin.distributed.worker import Orders
from pytest_taubench._util.scratch import ScratchFolder
from pytest_taubench.engine.engine import Engine
from pytest_taubench.llm.providers import load_sdks

# Plugins are imported through pytest, so that it has rewritten their asserts as a worker expects.
_SERVER = f"""
import gc, os, sys
gc.disable()
sys.path[:] = sys.argv[2:]
import pytest
pytest.main(["-VV", "--noconftest", "-c", os.devnull, "--rootdir", "."])
from {__name__} import serve
serve(int(sys.argv[1]))
"""


def start(config: pytest.Config, orders: Orders) -> str | None:
    """Returns the command that stands in for the interpreter, or None where forking is unsafe."""
    if sys.platform != "linux":
        return None
    folder = ScratchFolder("warm")
    config.add_cleanup(folder.remove)
    address = str(folder.path / "socket")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(address)
        except OSError:  # the path is too long for a socket
            return None
        listener.listen(64)
        server = subprocess.Popen(
            [sys.executable, "-c", _SERVER, str(listener.fileno()), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # if it fails, workers start the ordinary way and say why
            pass_fds=[listener.fileno()],
            env={name: value for name, value in os.environ.items() if name != "PYTEST_ADDOPTS"},
        )
    lifeline = server.stdin
    assert lifeline
    with contextlib.suppress(BrokenPipeError):
        pickle.dump(
            (orders.settings, orders.dataset["path"], orders.domains, orders.roles), lifeline
        )
        lifeline.flush()

    def stop() -> None:
        with contextlib.suppress(BrokenPipeError, subprocess.TimeoutExpired):
            lifeline.close()
            server.wait(5)
        server.kill()
        server.wait()

    config.add_cleanup(stop)
    return shlex.join(
        [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")), address]
    )


def serve(listening_on: int) -> None:
    settings, data, domains, roles = pickle.load(sys.stdin.buffer)
    Engine(settings, Path(data), lambda _: None).prepare(domains)
    load_sdks(settings.endpoints[role] for role in roles)
    gc.freeze()  # so that collecting garbage does not copy the pages that workers share
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    listener = socket.socket(fileno=listening_on)
    workers = []
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        launcher, _ = listener.accept()
        with launcher:
            workers.append(os.fork())
            if workers[-1] == 0:
                listener.close()
                _become_worker(launcher)
    for worker in workers:
        os.waitpid(worker, 0)
    os._exit(0)


def _become_worker(launcher: socket.socket) -> None:
    try:
        _, streams, _, _ = socket.recv_fds(launcher, 1, 3)
        for target, stream in enumerate(streams):
            os.dup2(stream, target)
            os.close(stream)
        with launcher.makefile("rb") as lines:
            given = json.loads(lines.readline())
        os.environ.clear()
        os.environ.update(given["environment"])
        os.chdir(given["cwd"])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", 1, closefd=False)  # noqa: SIM115
        sys.argv = ["-c"]
        launcher.sendall(b"!")
        threading.Thread(target=_die_with, args=(launcher,), daemon=True).start()
        exec(given["code"], vars(sys.modules["__main__"]))
    finally:
        atexit._run_exitfuncs()
        os._exit(0)


def _die_with(launcher: socket.socket) -> None:
    """xdist ends a stuck worker by killing the process that it started."""
    with contextlib.suppress(OSError):
        launcher.recv(1)
    os._exit(1)
