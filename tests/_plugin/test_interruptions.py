import os
import random
import signal
import threading
import time
import xml.etree.ElementTree as ET
from collections import Counter

import pytest

from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.runner import until
from tests.support.scenes import hold_after
from tests.support.server import error
from tests.support.shared import read


def test_reruns_cannot_raise_a_score(run, server):
    pending = iter([Say("Hmm."), error(400, "no")])
    server.when("agent", lambda seen: next(pending, None))
    config = {"task": "0,1", "out": "run"}
    assert run("--reruns=2", **config).counts() == (0, 1, 1)
    assert len(server.started()) == 2
    again = run("--lf", resume=True, **config)
    assert (again.outcomes["retail-0"], again.counts()) == ("failed", (1, 1, 0))


@pytest.mark.parametrize(
    ("number", "flag"),
    [
        (signal.SIGINT, "-n0"),
        (signal.SIGTERM, "-n2"),
        (signal.SIGTERM, "--taubench-concurrency=3"),
        (signal.SIGINT, "-n2"),
    ],
)
@pytest.mark.slow
def test_an_interrupted_run_reports_truly_and_resumes(run, server, pytester, number, flag):
    released = hold_after(server, 3)
    started = run.start(flag, "--junitxml=junit.xml", limit=8)
    until(
        lambda: (
            len(list(pytester.path.glob("taubench-runs/*/records/*/*.json"))) == 3
            and len(server.started()) > 3
        )
    )
    (os.killpg if number == signal.SIGINT else os.kill)(started.process.pid, number)
    outcome = started.wait()
    assert (outcome.status, outcome.counts(), outcome.summary["missing"]) == (2, (3, 0, 0), 5)
    assert all(
        outcome.records[name]["status"] == "passed"
        for name, said in outcome.outcomes.items()
        if said == "passed"
    )
    assert len(list(ET.parse(pytester.path / "junit.xml").iter("testcase"))) == len(
        outcome.outcomes
    )
    released.set()
    server.seen = []
    resumed = run.resume(outcome)
    assert (resumed.status, resumed.counts(), len(server.started())) == (0, (8, 0, 0), 5)


def test_a_test_interrupted_in_its_body_is_not_passed(run, pytester):
    pytester.makepyfile(test_own="def test_own(): raise KeyboardInterrupt")
    outcome = run("test_own.py", "--junitxml=junit.xml", model="oracle", task="0", apart=True)
    assert (outcome.status, outcome.outcomes) == (2, {"test_own.py::test_own": "error"})
    assert ET.parse(pytester.path / "junit.xml").find(".//testcase/error") is not None


def test_a_dead_worker_is_an_error_for_its_item_alone(run, pytester):
    pytester.makeconftest("""
        import os
        def pytest_runtest_setup(item):
            if item.name.endswith("[retail-2]"): os._exit(1)
    """)
    outcome = run("-n2", "--junitxml=junit.xml", model="oracle", limit=6)
    assert (outcome.status, outcome.counts(), outcome.outcomes["retail-2"]) == (
        1,
        (5, 0, 1),
        "error",
    )
    assert outcome.records["retail-2"]["fault"]["kind"] == "worker_died"
    assert ET.parse(pytester.path / "junit.xml").find("testsuite").get("errors") == "1"
    assert "--taubench-resume" in outcome.text.strip().splitlines()[-1]


def test_a_log_record_with_an_object_loses_nothing(run, pytester):
    pytester.makeconftest("""
        import logging, pytest
        @pytest.fixture(autouse=True)
        def noisy(): logging.warning("hello \\ud800", extra={"thing": object()})
    """)
    outcome = run("-n2", model="oracle", limit=4)
    assert (outcome.status, outcome.counts()) == (0, (4, 0, 0))


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=needs("full"))])
@pytest.mark.slow
def test_kill_9_costs_only_the_conversations_in_flight(run, server, pytester, kills):
    chance, saved_ids, size = random.Random(kills), {}, min(114, kills * 8)
    server.intercept = lambda seen: time.sleep(0.02)
    config = {"limit": size, "out": "run", "resume": True}

    def note_saved():
        for path in pytester.path.glob("run/simulations/retail/*.json"):
            assert saved_ids.setdefault(path.name, read(path)["id"]) == read(path)["id"]

    for _ in range(kills):
        target = len(server.seen) + chance.randint(1, 70)
        started = run.start(chance.choice(["-n2", "-n0", "--taubench-concurrency=4"]), **config)
        until(lambda: len(server.seen) >= target or started.process.poll() is not None)  # noqa: B023
        time.sleep(chance.random() * 0.05)
        if started.process.poll() is None:
            chance.choice([os.kill, os.killpg])(started.process.pid, signal.SIGKILL)
        started.wait()
        note_saved()
    before, already = len(server.started()), len(saved_ids)
    outcome = run(**config)
    note_saved()
    assert (outcome.counts(), len(server.started()) - before) == ((size, 0, 0), size - already)
    exported = read(outcome.folder / "tau2-results/retail.json")["simulations"]
    assert Counter(each["task_id"] for each in exported) == Counter(map(str, range(size)))


def test_a_rerun_does_not_play_again_what_pytest_timeout_ended(run, server):
    released = threading.Event()
    server.when("agent", lambda seen: released.wait(60) and None)
    outcome = run("--timeout=2", "--reruns=1", task="0", out="run", apart=True)
    released.set()
    assert (outcome.record["fault"]["kind"], len(server.started())) == ("aborted", 1)
    usage = run(task="0", out="run", resume=True).record["usage"]
    assert usage["user"]["requests"] == len(server.asked("user"))
