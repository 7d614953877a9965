import csv
import itertools
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.runner import session
from pytest_taubench.runner.collected import TrialTest
from pytest_taubench.runner.coordinating.schedule import (
    MAXFAIL_REACHED,
    FailFast,
    LongestFirst,
    Schedule,
)
from pytest_taubench.schema.manifest import StopReason
from pytest_taubench.schema.task import TrialKey
from tests.support.protocols import Say
from tests.support.runs import TASKS, errored, failed, passed
from tests.support.scenes import gate_and_status
from tests.support.server import error
from tests.support.shared import read

PASSED_BY_IDLING = {"category": "airline", "task": "0,1,4,5,6,10,13,26,28,31"}
GATED = PASSED_BY_IDLING | {"trials": 2, "fail_under": 0.5, "stop_early": True, "out": "run"}
CLEAN = 16  # of its 20 trials rule out errors in a tenth
LARGE = GATED | {"trials": 6}
QUICK = GATED | {"model": "oracle"}
FAILING = GATED | {"model": "idle", "task": "3,7,8,11,12,14,15,16"}
GIVES_UP = Say("")


class Backwards(Schedule):
    def order(self, trials):
        return trials[::-1]

    def stop_reason(self, record):
        return StopReason("maxfail", "decided") if record.task_id == "10" else None


@given(st.lists(st.integers(0, 20), max_size=60), st.integers(2, 8))
def test_the_longest_go_first_among_the_last_rounds_alone(lengths, slots):
    tasks = [TrialKey("shop", str(number)) for number in range(len(lengths))]
    length = {trial.task: each for trial, each in zip(tasks, lengths, strict=True)}
    ordered = LongestFirst(length, slots).order(tasks)
    assert sorted(ordered) == sorted(tasks)
    assert ordered[: -4 * slots] == tasks[: -4 * slots]
    last = [length[trial.task] for trial in ordered[-4 * slots :]]
    assert last == sorted(last, reverse=True)
    assert LongestFirst(length, 1).order(tasks) == tasks


def test_fail_fast_foresees_only_the_failures_that_pytest_will_count():
    plain, xfailing, unasserted, in_turn = TASKS
    schedule = FailFast(
        2,
        [
            TrialTest("a", plain, may_prefetch=True, asserts_reward=True),
            TrialTest("b", xfailing, may_prefetch=True),
            TrialTest("c", unasserted, may_prefetch=True),
            TrialTest("d", in_turn, asserts_reward=True),
        ],
    )
    for record in (passed(plain), failed(xfailing), failed(in_turn), errored(unasserted)):
        assert schedule.stop_reason(record) is None
    assert schedule.stop_reason(failed(plain)) == MAXFAIL_REACHED


@pytest.mark.parametrize("mode", ["-n0", "--taubench-concurrency=2", "-n2"])
def test_a_new_schedule_orders_and_ends_a_run_in_every_mode(run, monkeypatch, mode):
    monkeypatch.setattr(session, "choose_schedule", lambda *_: Backwards())
    outcome = run(mode, model="oracle", category="airline", limit=12)
    assert (outcome.status, outcome.ours["run"]["stopped"]) == (2, "decided")
    played = {path.stem for path in outcome.folder.glob("records/airline/*.json")}
    assert {"10", "11"} <= played
    assert not {"0", "1"} & played


@pytest.fixture
def brief(server):
    """Conversations end after one reply, which passes the tasks of `GATED`."""
    server.domain = "airline"
    server.when("user", lambda seen: Say("###STOP###") if seen.own_turns else None)
    server.when("agent", Say("No."))


@pytest.mark.parametrize("mode", ["-n0", "--taubench-concurrency=3", "-n2"])
def test_a_good_model_is_green_after_a_fraction_of_the_plan(run, server, brief, taubench, mode):
    outcome = run(mode, **LARGE)
    summary, played = outcome.summary, len(server.started())
    assert (gate_and_status(outcome), outcome.ours["run"]["stopped"]) == (("met", 0), None)
    assert 23 <= played <= 36  # 23 clean trials of 60 rule out errors in a tenth
    assert "with errors in 10% of the tasks or trials ruled out" in outcome.text
    assert (summary["passed"], summary["not_needed"], summary["planned"]) == (
        played,
        60 - played,
        60,
    )
    assert (summary["missing"], summary["skipped"], summary["pass_rate"]) == (0, 0, 1)
    again = taubench("report", "run", report="again.json")
    for key in ("gate", "summary", "early_stop"):
        assert again.ours[key] == outcome.ours[key]


def test_a_bad_model_is_red_after_a_fraction_and_every_report_says_how(
    run, server, brief, pytester
):
    server.when("agent", GIVES_UP)
    flags = ("--junitxml=junit.xml", "--html=pytest.html", "--taubench-html=page.html")
    outcome = run(*flags, **LARGE, **run.models("openai-chat", prices={"input": 9, "output": 9}))
    summary, stop = outcome.summary, outcome.ours["early_stop"]
    assert (gate_and_status(outcome), stop["played"], stop["confidence"]) == (
        ("unmet", 1),
        summary["failed"],
        0.95,
    )
    assert stop["played"] <= 12
    assert stop["saved_cost"] == pytest.approx(summary["cost"] * (60 / stop["played"] - 1))
    files = ("run/summary.md", "pytest.html", "page.html")
    for text in (outcome.text, *((pytester.path / name).read_text() for name in files)):
        for phrase in ("stopped early, 95% sure", "of the plan, or about", "scores are estimates"):
            assert phrase in text
    assert "stopped early, 95% sure" in (pytester.path / "junit.xml").read_text()
    assert "estimated pass rate" in outcome.text
    assert "To resume" not in outcome.text
    assert "it stopped early" in outcome.ours["leaderboard"]["reasons"][-1]
    rows = csv.DictReader((pytester.path / "run/results.csv").read_text().splitlines())
    assert sum(row["status"] == "not_needed" for row in rows) == summary["not_needed"]


def test_a_weak_model_whose_failures_are_slow_is_red(run, server, brief):
    numbers = itertools.count()

    def slowly_fails_most(_):
        if next(numbers) % 4:
            time.sleep(0.5)
            return GIVES_UP
        return Say("No.")

    server.when("agent", slowly_fails_most)
    outcome = run(concurrency=4, **LARGE | {"fail_under": 0.9})
    assert gate_and_status(outcome) == ("unmet", 1)
    assert len(server.started()) == outcome.ours["early_stop"]["played"] <= 30


def test_a_baseline_gate_stops_too(run):
    config = {"category": "airline", "task": FAILING["task"], "trials": 2}
    baseline = str(run(model="oracle", **config).folder)
    outcome = run(model="idle", baseline=baseline, stop_early=True, **config)
    assert (gate_and_status(outcome), outcome.summary["not_needed"] > 0) == (("unmet", 1), True)


def test_a_resume_keeps_the_seeded_order_or_completes_the_run(run, server, brief, taubench):
    whole = list(run(**QUICK | {"out": "at-once", "seed": 1}).records)
    assert read("at-once/run.json")["order"] == {"seed": 1, "by_task": False}
    config = GATED | {"seed": 1, "resume": True}
    cut = run(budget="1k-tokens", **config)
    assert gate_and_status(cut) == ("inconclusive", 2)
    assert (cut.summary["not_needed"], cut.ours["early_stop"]) == (0, None)
    assert list(run(**config).records) == whole
    assert gate_and_status(run(**config)) == ("met", 0)
    assert len(server.started()) == len(whole)
    other_gate = taubench("report", "run", "--fail-under=0.99", report="other.json")
    assert (gate_and_status(other_gate), other_gate.summary["pass_rate"]) == (
        ("inconclusive", 2),
        1,
    )
    assert other_gate.ours["gate"]["settle"] == ["resume without --taubench-stop-early"]
    completed = run(**config | {"stop_early": False, "concurrency": 4, "fail_under": 1})
    assert gate_and_status(completed) == ("met", 0)
    assert (completed.counts(), len(server.started())) == ((20, 0, 0), 20)
    assert (completed.summary["not_needed"], completed.ours["early_stop"]) == (0, None)


def test_an_error_keeps_a_sure_run_from_green_until_a_resume_mends_it(run, server, brief):
    server.when("agent", lambda _: error(400, "no") if len(server.started()) == 2 else Say("No."))
    first = run(**GATED)
    assert (gate_and_status(first), first.summary["errors"]) == (("inconclusive", 1), 1)
    assert first.summary["not_needed"]
    server.when("agent", Say("No."))
    assert gate_and_status(run(resume=True, concurrency=4, **GATED)) == ("met", 0)
    assert len(server.started()) == CLEAN + 1


def test_skips_and_failed_checks_count_against_the_model(run, pytester):
    pytester.makeconftest("def pytest_taubench_check(result): assert False")
    checked = run(concurrency=2, **QUICK)
    assert (gate_and_status(checked), checked.summary["not_needed"] > 0) == (("unmet", 1), True)
    pytester.makeconftest("""
        import pytest
        def pytest_collection_modifyitems(items):
            for item in items[4:]:
                item.add_marker(pytest.mark.skip)
    """)
    assert gate_and_status(run(**QUICK | {"out": "skipped"})) == ("unmet", 1)


@pytest.mark.parametrize(("flag", "stop_early"), [("-n0", True), ("-n1", True), ("-x", False)])
def test_trials_are_not_played_far_ahead_of_a_check_that_may_stop_the_run(
    run, pytester, flag, stop_early
):
    pytester.makeconftest("""
        import pathlib, time
        def pytest_taubench_check(result):
            played = None
            while played != (played := len(list(pathlib.Path().glob("run/records/*/*")))):
                time.sleep(0.3)  # until the trials stop coming
            assert False
    """)
    outcome = run(flag, concurrency=2, **QUICK | {"fail_under": 1, "stop_early": stop_early})
    assert outcome.status == 1
    assert len(list(outcome.folder.glob("records/airline/*.json"))) <= 8  # four rounds of two


def own_test(pytester, *decorators, body="pass"):
    lines = ["import pytest", *decorators, f"def test_own(taubench_result): {body}"]
    pytester.makepyfile(test_own="\n".join(lines))


def test_a_skipped_own_test_is_no_failure_of_a_trial_that_ours_plays(run, pytester):
    own_test(pytester, "@pytest.mark.skip", "@pytest.mark.taubench")
    outcome = run("test_own.py", **QUICK)
    assert (gate_and_status(outcome), outcome.summary["skipped"]) == (("met", 0), 0)
    assert outcome.summary["not_needed"] == 20 - CLEAN


def test_the_skips_of_an_earlier_session_do_not_count_against_a_resume(run, pytester):
    pytester.makeconftest("import pytest\ndef pytest_runtest_setup(): pytest.skip('not today')")
    assert run(**QUICK).summary["skipped"] == 20
    pytester.makeconftest("")
    resumed = run(resume=True, **QUICK)
    assert (gate_and_status(resumed), resumed.summary["skipped"]) == (("met", 0), 0)


@pytest.mark.parametrize("where", ["conftest", "test_own"])
def test_with_checks_or_tests_of_the_users_it_stops_only_for_red(run, pytester, taubench, where):
    check = "assert result.task.task_id != '31'"
    pytester.makepyfile(test_own="")
    if where == "conftest":
        pytester.makeconftest(f"def pytest_taubench_check(result): {check}")
    else:
        own_test(pytester, "@pytest.mark.taubench", body=f"result = taubench_result; {check}")
    outcome = run("test_own.py", **QUICK)
    assert (outcome.status, outcome.summary["not_needed"]) == (1, 0)
    assert "so this run stops early only if it is red" in outcome.text
    red = run(
        "test_own.py", **FAILING | {"task": "0,1,3,7", "trials": 4, "fail_under": 1, "out": "red"}
    )
    assert (gate_and_status(red), red.summary["not_needed"] > 10) == (("unmet", 1), True)
    assert taubench("report", "red", "--fail-under=0").status == 2


def test_a_task_with_its_own_threshold_is_played_whatever_the_verdict(run):
    red = run(**FAILING | {"task": "0,3,7", "trials": 3, "fail_under": "1,airline-0=1,airline-3=0"})
    assert (gate_and_status(red), red.summary["not_needed"]) == (("unmet", 1), 3)
    assert {name.partition("-trial")[0] for name in red.records} == {"airline-0", "airline-3"}


@pytest.mark.parametrize("mode", ["-n0", "-n1"])
def test_a_fixture_that_fails_in_teardown_after_the_stop_is_an_error(run, pytester, mode):
    pytester.makeconftest("""
        import pytest
        @pytest.fixture(scope="session", autouse=True)
        def service():
            yield
            raise RuntimeError("cannot stop the service")
    """)
    outcome = run(mode, "--junitxml=junit.xml", **QUICK)
    assert (gate_and_status(outcome), outcome.summary["not_needed"] > 0) == (("met", 1), True)
    assert "ERROR at teardown" in outcome.text
    assert "1 of your own tests, fixtures or checks failed" in outcome.text


def test_checks_that_fail_inside_an_own_function_are_evidence_too(run, pytester):
    own_test(pytester, "@pytest.mark.taubench", body="taubench_result.assert_passed()")
    pytester.makeconftest("def pytest_taubench_check(result): assert False")
    outcome = run("test_own.py", "-k", "test_own", **QUICK)
    assert (gate_and_status(outcome), outcome.summary["not_needed"] > 0) == (("unmet", 1), True)


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_test_that_names_its_task_is_never_left_out(run, pytester, concurrency):
    pytester.makepyfile(
        test_own="""
        import pytest
        @pytest.mark.taubench
        def test_each(taubench_result): pass
        @pytest.mark.taubench("airline", tasks=["7"])
        def test_must(taubench_result): assert False
        """
    )
    outcome = run("test_own.py", concurrency=concurrency, **FAILING)
    assert (gate_and_status(outcome), outcome.summary["not_needed"] > 0) == (("unmet", 1), True)
    assert len(outcome.ours["run"]["failed_tests"]) == FAILING["trials"]


def test_a_test_that_names_its_task_does_not_rule_out_an_early_green(run, pytester):
    own_test(pytester, "@pytest.mark.taubench('airline', tasks=['4'])")
    outcome = run("test_own.py", **QUICK)
    assert (gate_and_status(outcome), outcome.summary["not_needed"] > 0) == (("met", 0), True)


def test_a_dead_worker_does_not_cost_the_saving(run, pytester):
    pytester.makeconftest("""
        import os, pathlib
        def pytest_runtest_setup():
            if not pathlib.Path("died").exists():
                pathlib.Path("died").touch()
                os._exit(1)
    """)
    outcome = run("-n2", allow_errors="50%", **QUICK | {"trials": 6, "fail_under": 0.3})
    assert (gate_and_status(outcome), outcome.summary["errors"] > 0) == (("met", 0), True)
    assert outcome.summary["not_needed"] > 20


def test_own_tests_still_run_and_maxfail_still_stops(run, pytester):
    pytester.makepyfile(test_own="def test_own(): assert False")
    outcome = run("test_own.py", **QUICK)
    assert (gate_and_status(outcome), outcome.summary["not_needed"] > 0) == (("met", 1), True)
    stopped = run("-x", **FAILING | {"out": "idle"})
    assert (gate_and_status(stopped), stopped.summary["failed"]) == (("inconclusive", 1), 1)


def test_a_run_that_stopped_early_is_no_baseline_and_no_whole_replay(run, taubench):
    outcome = run(**FAILING | {"fail_under": 1})
    assert read("run/run.json")["order"] == {"seed": 300, "by_task": False}
    for source in (outcome.folder, outcome.report_path):
        taubench("compare", source, "run").refused("is not like this run")
    replayed = run(replay="run", category=None, judge_model=None, fail_under=0, stop_early=True)
    assert (replayed.ours["gate"]["met"], replayed.ours["early_stop"]) == (False, None)


def test_only_a_lone_shard_and_a_run_with_no_gate_are_refused(run, server):
    run(stop_early=True).refused("this run has no gate")
    run(shard="1/2", **GATED).refused("cannot stop a lone shard")
    assert not server.seen
    assert run(shard="1/1", **FAILING | {"fail_under": 1}).summary["not_needed"]
