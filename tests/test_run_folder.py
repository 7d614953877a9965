import errno
import itertools
import os
import random
import shlex
import signal
import threading
import time
import xml.etree.ElementTree as ET
from collections import Counter

import pytest

from pytest_taubench.store import writer
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.runner import Started, until
from tests.support.server import error
from tests.support.shared import read


def hold_after(server, conversations):
    """Let that many conversations begin, and leave the later ones waiting."""
    released, begun = threading.Event(), itertools.count()
    server.when(
        "user",
        lambda seen: (
            (not seen.own_turns and next(begun) >= conversations and released.wait(120) and None)
            or None
        ),
    )
    return released


def test_resume_plays_only_what_is_missing_or_errored(run, server):
    replies = {"<<0>>": Say("Hmm."), "<<1>>": error(400, "no")}
    server.when("agent", lambda seen: replies.get(seen.messages[2]["content"].split()[-1]))
    server.when("judge", Say("{}"))
    config = {"task": "0,1,5,19", "out": "run"}
    first = run(**config)
    assert first.counts() == (1, 1, 2)
    run(**config).refused("never overwritten")
    server.intercept, server.seen = lambda seen: None, []
    second = run(
        resume=True, concurrency=2, model=run.model("agent", api_key="sk-a-new-key-123"), **config
    )
    assert second.outcomes == {
        "retail-0": "failed",
        "retail-1": "passed",
        "retail-5": "passed",
        "retail-19": "passed",
    }
    assert (len(server.started()), len(server.asked("judge"))) == (1, 1)
    usage = second.records["retail-19"]["usage"]
    assert (usage["agent"], usage["judge"]["requests"]) == (
        first.records["retail-19"]["usage"]["agent"],
        4,
    )
    server.seen = []
    assert (run(resume=True, **config).counts(), server.seen) == ((3, 1, 0), [])


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"model": "other"}, 'model.id was "agent" and is now "other"'),
        ({"user_model": {"id": "user", "params": {"temperature": 1}}}, "user_model.params"),
        ({"judge_model": "other"}, "judge_model.id"),
        ({"max_steps": 50}, "max_steps was 200"),
        ({"seed": 1}, "seed was 300"),
        ({"trials": 2}, "trials was 1"),
        ({"data": "copied-data"}, "data (retail)"),
    ],
)
def test_resume_refuses_a_change_that_affects_scores(run, server, change, phrase):
    (run.copy_of_data("retail") / "tau2/domains/retail/policy.md").write_text("Be kind.")
    run(task="0", out="run")
    server.seen = []
    run(task="0", out="run", resume=True, **change).refused(phrase)
    assert not server.seen


def test_reruns_cannot_raise_a_score(run, server):
    pending = iter([Say("Hmm."), error(400, "no")])
    server.when("agent", lambda seen: next(pending, None))
    config = {"task": "0,1", "out": "run"}
    assert run("--reruns=2", **config).counts() == (0, 1, 1)
    assert len(server.started()) == 2
    again = run("--lf", resume=True, **config)
    assert (again.outcomes["retail-0"], again.counts()) == ("failed", (1, 1, 0))


def test_two_runs_cannot_share_a_folder(run, server):
    released = hold_after(server, 0)
    first = run.start(task="0", out="run")
    until(server.started)
    run(task="0", out="run", resume=True).refused("another run is writing")
    released.set()
    assert first.wait().status == 0


@pytest.mark.parametrize(
    ("number", "flag"),
    [
        (signal.SIGINT, "-n0"),
        (signal.SIGTERM, "-n2"),
        (signal.SIGTERM, "--taubench-concurrency=3"),
        (signal.SIGINT, "-n2"),
    ],
)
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
    command = outcome.text.strip().splitlines()[-1].removeprefix("To resume: pytest ")
    resumed = Started(shlex.split(command), outcome.report_path, pytester.path).wait()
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


def test_a_full_disk_stops_the_run(run, server, monkeypatch):
    write = writer.write_json

    def until_full(path, value):
        if len(server.started()) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, value)

    monkeypatch.setattr(writer, "write_json", until_full)
    outcome = run(limit=5)
    assert (outcome.status, len(server.started())) == (2, 2)
    assert "No space left on device" in outcome.ours["run"]["stopped"]


def test_an_endpoint_that_dies_stops_the_run_resumably(run, server, servers):
    server.when("user", lambda seen: server.stop() if len(server.started()) == 3 else None)
    outcome = run(limit=6, out="run")
    assert (outcome.status, outcome.counts(), outcome.summary["missing"]) == (2, (2, 0, 1), 3)
    run.server = servers()
    resumed = run(limit=6, out="run", resume=True)
    assert (resumed.counts(), len(run.server.started())) == ((6, 0, 0), 4)
    assert "model moved from" in resumed.text


def test_a_conversation_is_saved_before_it_is_graded(run, server, pytester):
    server.when("judge", lambda seen: os.kill(started.process.pid, signal.SIGKILL))
    started = run.start(task="19", out="run")
    assert started.wait().status == -signal.SIGKILL
    server.intercept, server.seen = lambda seen: None, []
    assert run(task="19", out="run", resume=True).status == 0
    assert {seen.model for seen in server.seen} == {"judge"}


def test_a_damaged_or_newer_folder_is_named(run, taubench):
    stored = run(model="oracle", task="0").folder
    (stored / "records/retail/0.json").write_text('{"domain": "retail"}')
    taubench("report", stored).refused("0.json cannot be read")
    (stored / "run.json").write_text('{"format_version": 99}')
    taubench("report", stored).refused("Upgrade pytest-taubench")


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=needs("full"))])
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


def test_tasks_that_always_err_do_not_stop_a_resume(run, server):
    def broken_on_three(seen):
        task = seen.messages[2]["content"].split()[-1]
        return error(500, "cannot parse") if task in ("<<10>>", "<<12>>", "<<14>>") else None

    server.when("agent", broken_on_three)
    config = {"task": "10,11,12,13,14,15", "out": "run", "fail_under": 0.5, "allow_errors": 3}
    for resume in (False, True):
        outcome = run(resume=resume, **config)
        assert (outcome.status, outcome.counts()) == (0, (3, 0, 3))


def test_a_task_played_ahead_has_no_verdict_until_its_checks_run(run, server, pytester, taubench):
    pytester.makeconftest("def pytest_taubench_check(result): assert result.task.task_id != '11'")

    def late_error(seen):
        if "<<10>>" in seen.messages[2]["content"]:
            until((pytester.path / "run/records/retail/11.json").exists)
            return error(400, "no")
        return None

    server.when("agent", late_error)
    config = {"task": "10,11", "out": "run", "concurrency": 2}
    assert run("-x", **config).counts() == (0, 0, 1)
    server.intercept, server.seen = lambda seen: None, []
    partly = run("--lf", resume=True, **config)
    assert (partly.status, partly.summary["missing"], taubench("report", "run").status) == (2, 1, 2)
    whole = run(resume=True, **config)
    assert (whole.status, whole.counts(), len(server.started())) == (1, (1, 1, 0), 1)


def test_the_budget_remembers_conversations_that_were_cut_off(run, server):
    released = threading.Event()
    server.when("agent", lambda seen: (seen.own_turns == 4 and released.wait(120) and None) or None)
    config = {"limit": 2, "out": "run", "concurrency": 2, "budget": "1M-tokens"}
    started = run.start(**config)
    until(lambda: sum(seen.own_turns == 4 for seen in server.asked("agent")) == 2)
    started.process.send_signal(signal.SIGINT)
    assert started.wait().status == 2
    released.set()
    outcome = run(resume=True, **config)
    counted = [*outcome.summary["usage"].values(), *outcome.ours["run"]["other_usage"].values()]
    never_answered = 2
    assert sum(usage["requests"] for usage in counted) == len(server.seen) - never_answered


def test_the_command_to_resume_gets_past_the_failure_that_ended_the_run(run, server, pytester):
    server.when("agent", Say("Hmm."))
    outcome = run("-x", limit=3)
    command = outcome.text.strip().splitlines()[-1].removeprefix("To resume: pytest ")
    resumed = Started(shlex.split(command), outcome.report_path, pytester.path).wait()
    assert resumed.counts() == (0, 3, 0)


def test_a_rerun_does_not_play_again_what_pytest_timeout_ended(run, server):
    released = threading.Event()
    server.when("agent", lambda seen: released.wait(60) and None)
    outcome = run("--timeout=2", "--reruns=1", task="0", out="run", apart=True)
    released.set()
    assert (outcome.record["fault"]["kind"], len(server.started())) == ("aborted", 1)
    usage = run(task="0", out="run", resume=True).record["usage"]
    assert usage["user"]["requests"] == len(server.asked("user"))
