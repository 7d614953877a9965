"""--taubench-stop-early, as users run it."""

import csv
import time

import pytest

from tests.support.protocols import Say
from tests.support.server import error
from tests.support.shared import read

GATED = {"limit": 30, "trials": 2, "fail_under": 0.5, "stop_early": True, "out": "run"}
QUICK = GATED | {"model": "oracle"}
GIVES_UP = Say("")


def result(outcome):
    return outcome.ours["gate"]["verdict"], outcome.status


def trial_of(seen):
    return int(seen.messages[2]["content"].split()[-1].strip("<>"))


@pytest.mark.parametrize("mode", ["-n0", "--taubench-concurrency=3", "-n2"])
def test_a_good_model_is_green_after_a_fraction_of_the_plan(run, server, taubench, mode):
    outcome = run(mode, **GATED)
    summary, played = outcome.summary, len(server.started())
    assert (result(outcome), outcome.ours["run"]["stopped"]) == (("met", 0), None)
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


def test_a_bad_model_is_red_after_a_fraction_and_every_report_says_how(run, server, pytester):
    server.when("agent", GIVES_UP)
    flags = ("--junitxml=junit.xml", "--html=pytest.html", "--taubench-html=page.html")
    outcome = run(*flags, **GATED, **run.models("openai-chat", prices={"input": 9, "output": 9}))
    summary, stop = outcome.summary, outcome.ours["early_stop"]
    assert (result(outcome), stop["played"], stop["confidence"]) == (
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


def test_a_weak_model_whose_failures_are_slow_is_red(run, server):
    def slowly_fails_most(seen):
        if trial_of(seen) % 4:
            time.sleep(1.5)
            return GIVES_UP
        return None

    server.when("agent", slowly_fails_most)
    outcome = run(concurrency=8, **GATED | {"limit": 60, "fail_under": 0.7})
    assert result(outcome) == ("unmet", 1)
    assert len(server.started()) == outcome.ours["early_stop"]["played"] <= 60


def test_a_baseline_gate_stops_by_each_of_its_three_verdicts(run, server):
    config = {"limit": 30, "concurrency": 2}
    baseline = {"baseline": str(run(model="oracle", **config).folder), "accept_baseline": True}
    config |= baseline | {"stop_early": True}
    outcomes = [run(max_drop="50%", **config), run(max_drop="1%", model="oracle", **config)]
    server.when("agent", GIVES_UP)
    outcomes += [run(max_drop="5%", **config), run(**config)]
    expected = [("met", 0), ("inconclusive", 1), ("unmet", 1), ("unmet", 1)]
    assert list(map(result, outcomes)) == expected
    assert all(outcome.summary["not_needed"] for outcome in outcomes)
    assert [each.ours["comparison"]["shown"] for each in outcomes] == [False, False, True, True]


def test_the_order_is_seeded_and_a_resume_keeps_it_or_completes_the_run(run, server, taubench):
    whole = list(run(**QUICK | {"out": "at-once"}).records)
    assert whole != list(run(**QUICK | {"out": "other", "seed": 1}).records)
    cut = run(budget="3k-tokens", **GATED)
    assert (result(cut), cut.summary["not_needed"], cut.ours["early_stop"]) == (
        ("inconclusive", 2),
        0,
        None,
    )
    assert list(run(resume=True, **GATED).records) == whole
    assert result(run(resume=True, **GATED)) == ("met", 0)
    assert len(server.started()) == len(whole)
    other_gate = taubench("report", "run", "--fail-under=0.99", report="other.json")
    assert (result(other_gate), other_gate.summary["pass_rate"]) == (("inconclusive", 2), 1)
    assert other_gate.ours["gate"]["settle"] == ["resume without --taubench-stop-early"]
    completed = run(resume=True, **GATED | {"stop_early": False, "concurrency": 4, "fail_under": 1})
    assert (result(completed), completed.counts(), len(server.started())) == (
        ("met", 0),
        (60, 0, 0),
        60,
    )
    assert (completed.summary["not_needed"], completed.ours["early_stop"]) == (0, None)


def test_an_error_keeps_a_sure_run_from_green_until_a_resume_mends_it(run, server):
    server.when("agent", lambda seen: error(400, "no") if len(server.started()) == 2 else None)
    first = run(**GATED)
    assert (result(first), first.summary["errors"]) == (("inconclusive", 1), 1)
    assert first.summary["not_needed"] > 30
    server.intercept, server.seen = lambda seen: None, []
    assert result(run(resume=True, concurrency=4, **GATED)) == ("met", 0)
    assert len(server.started()) == 1


def test_skips_and_failed_checks_count_against_the_model(run, pytester):
    pytester.makeconftest("def pytest_taubench_check(result): assert False")
    checked = run(concurrency=2, **QUICK)
    assert (result(checked), checked.summary["not_needed"] > 0) == (("unmet", 1), True)
    pytester.makeconftest("""
        import pytest
        def pytest_collection_modifyitems(items):
            for item in items[8:]:
                item.add_marker(pytest.mark.skip)
    """)
    assert result(run(**QUICK | {"out": "skipped"})) == ("unmet", 1)


def own_test(pytester, *decorators, body="pass"):
    lines = ["import pytest", *decorators, f"def test_own(taubench_result): {body}"]
    pytester.makepyfile(test_own="\n".join(lines))


def test_a_skipped_own_test_is_no_failure_of_a_trial_that_ours_plays(run, pytester):
    own_test(pytester, "@pytest.mark.skip", "@pytest.mark.taubench")
    outcome = run("test_own.py", **QUICK)
    assert (result(outcome), outcome.summary["skipped"]) == (("met", 0), 0)
    assert outcome.summary["not_needed"] > 30


def test_the_skips_of_an_earlier_session_do_not_count_against_a_resume(run, pytester):
    pytester.makeconftest("import pytest\ndef pytest_runtest_setup(): pytest.skip('not today')")
    assert run(**QUICK).summary["skipped"] == 60
    pytester.makeconftest("")
    resumed = run(resume=True, **QUICK)
    assert (result(resumed), resumed.summary["skipped"]) == (("met", 0), 0)


@pytest.mark.parametrize("where", ["conftest", "test_own"])
def test_with_checks_or_tests_of_the_users_it_stops_only_for_red(run, pytester, taubench, where):
    check = "assert result.task.task_id != '29'"
    pytester.makepyfile(test_own="")
    if where == "conftest":
        pytester.makeconftest(f"def pytest_taubench_check(result): {check}")
    else:
        own_test(pytester, "@pytest.mark.taubench", body=f"result = taubench_result; {check}")
    outcome = run("test_own.py", **QUICK | {"trials": 1})
    assert (outcome.status, outcome.summary["not_needed"]) == (1, 0)
    assert "so this run stops early only if it is red" in outcome.text
    half = {"model": "idle", "category": "airline", "limit": 29, "fail_under": 1, "out": "red"}
    red = run("test_own.py", **QUICK | half)
    assert (result(red), red.summary["not_needed"] > 50) == (("unmet", 1), True)
    assert taubench("report", "red", "--fail-under=0").status == 2


def test_a_task_with_its_own_threshold_is_played_whatever_the_verdict(run):
    half = {"model": "idle", "category": "airline", "trials": 3}
    red = run(**QUICK | half | {"fail_under": "1,airline-0=1"})
    assert (result(red), red.summary["not_needed"] > 70) == (("unmet", 1), True)
    assert {"airline-0", "airline-0-trial1", "airline-0-trial2"} <= red.records.keys()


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
    assert (result(outcome), outcome.summary["not_needed"] > 0) == (("met", 1), True)
    assert "ERROR at teardown" in outcome.text
    assert "1 of your own tests, fixtures or checks failed" in outcome.text


def test_checks_that_fail_inside_an_own_function_are_evidence_too(run, pytester):
    own_test(pytester, "@pytest.mark.taubench", body="taubench_result.assert_passed()")
    pytester.makeconftest("def pytest_taubench_check(result): assert False")
    outcome = run("test_own.py", "-k", "test_own", **QUICK)
    assert (result(outcome), outcome.summary["not_needed"] > 30) == (("unmet", 1), True)


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_test_that_names_its_task_is_never_left_out(run, pytester, concurrency):
    pytester.makepyfile(
        test_own="""
        import pytest
        @pytest.mark.taubench
        def test_each(taubench_result): pass
        @pytest.mark.taubench("retail", tasks=["7"])
        def test_must(taubench_result): assert False
        """
    )
    outcome = run("test_own.py", concurrency=concurrency, **QUICK | {"model": "idle"})
    assert (result(outcome), outcome.summary["not_needed"] > 30) == (("unmet", 1), True)
    assert len(outcome.ours["run"]["failed_tests"]) == 2


def test_a_test_that_names_its_task_does_not_rule_out_an_early_green(run, pytester):
    own_test(pytester, "@pytest.mark.taubench('retail', tasks=['7'])")
    outcome = run("test_own.py", **QUICK)
    assert (result(outcome), outcome.summary["not_needed"] > 20) == (("met", 0), True)


def test_a_dead_worker_does_not_cost_the_saving(run, pytester):
    pytester.makeconftest("""
        import os, pathlib
        def pytest_runtest_setup():
            if not pathlib.Path("died").exists():
                pathlib.Path("died").touch()
                os._exit(1)
    """)
    outcome = run("-n2", apart=True, allow_errors="50%", **QUICK | {"fail_under": 0.3})
    assert (result(outcome), outcome.summary["errors"] > 0) == (("met", 0), True)
    assert outcome.summary["not_needed"] > 20


def test_own_tests_still_run_and_maxfail_still_stops(run, pytester):
    pytester.makepyfile(test_own="def test_own(): assert False")
    outcome = run("test_own.py", **QUICK)
    assert (result(outcome), outcome.summary["not_needed"] > 0) == (("met", 1), True)
    stopped = run("-x", **QUICK | {"model": "idle", "out": "idle"})
    assert (result(stopped), stopped.summary["failed"]) == (("inconclusive", 1), 1)


def test_a_run_that_stopped_early_is_no_baseline_and_no_whole_replay(run):
    outcome = run(**QUICK)
    assert read("run/run.json")["order"] == {"seed": 300, "by_task": False}
    for source in (outcome.folder, outcome.report_path):
        run(baseline=str(source), model="oracle", limit=30).refused("is not like this run")
    replayed = run(replay="run", judge_model=None, fail_under=0, stop_early=True)
    assert (replayed.ours["gate"]["met"], replayed.ours["early_stop"]) == (False, None)


def test_only_a_lone_shard_and_a_run_with_no_gate_are_refused(run, server):
    run(stop_early=True).refused("this run has no gate")
    run(shard="1/2", **GATED).refused("cannot stop a lone shard")
    assert not server.seen
    assert result(run(shard="1/1", **QUICK)) == ("met", 0)
