import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.runner import until
from tests.support.scenes import RUN
from tests.support.shared import read


def test_a_closed_terminal_still_leaves_the_reports(run, pytester):
    pytester.makeconftest("""
        import time
        def pytest_runtest_setup(item):
            if "retail-1" in item.name:
                open("waiting", "w").close()
                time.sleep(120)
    """)
    arguments, report = run.arguments("--junitxml=junit.xml", model="oracle", **RUN)
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest", *arguments], stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    until((pytester.path / "waiting").exists)
    os.close(ours)
    process.send_signal(signal.SIGHUP)
    process.wait(120)
    assert (read(report)["exitcode"], read("run/summary.json")["summary"]["passed"]) == (2, 1)
    assert (pytester.path / "junit.xml").exists()


def test_under_nohup_a_hangup_changes_nothing(run, pytester):
    pytester.makeconftest("""
        import os, signal
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as nohup leaves it
        def pytest_taubench_check(): os.kill(os.getpid(), signal.SIGHUP)
    """)
    outcome = run(model="oracle", task="0,1", apart=True)
    assert (outcome.status, outcome.counts()) == (0, (2, 0, 0))


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-n0", "-n1"])
def test_a_second_ctrl_c_leaves_the_reports_and_no_traceback(run, server, pytester, held, flag):
    pytester.makeconftest("""
        import os, time
        def pytest_sessionfinish(session):
            if not hasattr(session.config, "workerinput"):
                open("ending", "w").close()
                while not os.path.exists("pressed"): time.sleep(0.01)
    """)
    started = run.start(flag, **RUN)
    until(lambda: len(server.started()) == 2)
    os.killpg(started.process.pid, signal.SIGINT)
    until((pytester.path / "ending").exists)
    os.killpg(started.process.pid, signal.SIGINT)
    (pytester.path / "pressed").touch()
    outcome = started.wait()
    assert (outcome.status, outcome.summary["passed"], "Traceback" in outcome.text) == (2, 1, False)
    assert "To leave without them, press Ctrl-C again" in outcome.text
