import os
import pty
import signal
import subprocess
import sys

from tests.support.runner import until
from tests.support.scenes import RUN
from tests.support.shared import read


def test_a_closed_terminal_still_leaves_the_reports(run, server, pytester, held):
    arguments, report = run.arguments("--junitxml=junit.xml", **RUN)
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest", *arguments], stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    until(lambda: len(server.started()) == 2)
    os.close(ours)
    process.send_signal(signal.SIGHUP)
    process.wait(120)
    assert (read(report)["exitcode"], read("run/summary.json")["summary"]["passed"]) == (2, 1)
    assert (pytester.path / "junit.xml").exists()


def test_under_nohup_a_hangup_changes_nothing(run, server, held):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        started = run.start(**RUN)
    finally:
        signal.signal(signal.SIGHUP, before)
    until(lambda: len(server.started()) == 2)
    started.process.send_signal(signal.SIGHUP)
    held.set()
    assert started.wait().status == 0
