"""`python -m pytest` as a fork of a warm process, which spares it over a second of imports."""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from pytest_taubench._plugin.distributed import forkserver
from tests.support.shared import ROOT

_FORKING = multiprocessing.get_context("forkserver")


def warm_up():
    """Call this before any test changes the environment, which the server would keep."""
    _FORKING.set_forkserver_preload(["tests.support.warm", __name__])
    with contextlib.chdir(ROOT):  # where it finds those
        multiprocessing.forkserver.ensure_running()


def forked_pytest(arguments, cwd):
    """Returns the exit status and the output."""
    with tempfile.NamedTemporaryFile("r") as output:
        process = _FORKING.Process(
            target=_be_pytest, args=(arguments, cwd, dict(os.environ), output.name)
        )
        process.start()
        process.join(900)
        process.kill()
        return process.exitcode, output.read()


def fork_the_workers_server(patch):
    """The process that the plugin forks xdist's workers from is then itself a fork."""
    patch.setattr(forkserver, "_start_server", _WorkersServer)


class _WorkersServer:
    """As much of a `Popen` as the plugin uses."""

    def __init__(self, listener):
        theirs, ours = socket.socketpair()
        with theirs, ours:
            given = (listener, theirs, sys.path, Path.cwd(), dict(os.environ))
            self._process = _FORKING.Process(target=_be_workers_server, args=given)
            self._process.start()
            self.stdin = ours.makefile("wb")
        self.wait, self.kill = self._process.join, self._process.kill

    def poll(self):
        return self._process.exitcode


def _be_workers_server(listener, stdin, path, cwd, environment):
    _settle(cwd, environment, os.devnull)
    sys.path[:] = path
    os.dup2(stdin.fileno(), 0)
    sys.stdin = os.fdopen(0, closefd=False)
    forkserver.serve(listener.detach())


def _settle(cwd, environment, output):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # so that TMPDIR is read again
    with Path(output).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def _be_pytest(arguments, cwd, environment, output):
    os.setsid()
    _settle(cwd, environment, output)
    sys.path[:0] = [str(cwd), *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    sys.argv[1:] = arguments
    sys.exit(int(pytest.main()))
