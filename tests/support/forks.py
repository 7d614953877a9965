"""`python -m pytest` as a fork of a warm process, which spares it over a second of imports."""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import sys
import tempfile
from pathlib import Path

import pytest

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


def _be_pytest(arguments, cwd, environment, output):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # so that TMPDIR is read again
    with Path(output).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.path[:0] = [str(cwd), *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    sys.argv[1:] = arguments
    sys.exit(int(pytest.main()))
