import os
import shutil
import signal
import threading

import pytest

from tests.support.protocols import Say
from tests.support.runner import until
from tests.support.server import error
from tests.support.shared import read

ORACLE = {"model": "oracle", "out": "run", "resume": True}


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


def test_resume_names_each_change_that_affects_scores(run, server):
    (run.copy_of_data("retail") / "tau2/domains/retail/policy.md").write_text("Be kind.")
    run(task="0", out="run")
    server.seen = []
    changes = {
        'model.id was "agent" and is now "other"': ("model", "other"),
        "user_model.params": ("user_model", {"id": "user", "params": {"temperature": 1}}),
        "judge_model.id": ("judge_model", "other"),
        "max_steps was 200": ("max_steps", 50),
        "seed was 300": ("seed", 1),
        "data (retail)": ("data", "copied-data"),
    }
    run(task="0", out="run", resume=True, **dict(changes.values())).refused(*changes)
    assert not server.seen


def test_an_endpoint_that_dies_stops_the_run_resumably(run, server, servers):
    server.when("user", lambda seen: server.stop() if len(server.started()) == 2 else None)
    outcome = run(limit=3, out="run")
    assert (outcome.status, outcome.counts(), outcome.summary["missing"]) == (2, (1, 0, 1), 1)
    run.server = servers()
    resumed = run(limit=3, out="run", resume=True)
    assert (resumed.counts(), len(run.server.started())) == ((3, 0, 0), 2)
    assert "model moved from" in resumed.text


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


def test_the_budget_remembers_conversations_that_were_cut_off(run, server, pytester):
    pytester.makeconftest("import os, pathlib; pathlib.Path('pid').write_text(str(os.getpid()))")
    released = threading.Event()
    together = threading.Barrier(2, lambda: os.kill(read("pid"), signal.SIGINT), timeout=120)

    def interrupt_both(seen):
        if seen.own_turns == 4 and not released.is_set():
            together.wait()
            released.wait(120)

    server.when("agent", interrupt_both)
    config = {"limit": 2, "out": "run", "concurrency": 2, "budget": "1M-tokens"}
    assert run(apart=True, **config).status == 2
    released.set()
    outcome = run(resume=True, **config)
    counted = [*outcome.summary["usage"].values(), *outcome.ours["run"]["other_usage"].values()]
    never_answered = 2
    assert sum(usage["requests"] for usage in counted) == len(server.seen) - never_answered


def test_the_command_to_resume_gets_past_the_failure_that_ended_the_run(run, server):
    server.when("agent", Say("Hmm."))
    outcome = run("-x", limit=2)
    resumed = run.resume(outcome)
    assert resumed.counts() == (0, 2, 0)


def test_a_runs_gates_stand_unless_others_are_given(run):
    config = {"category": "airline", "task": "0,7", "model": "idle"}
    baseline = run(**config | {"model": "oracle"}).folder
    config |= {"out": "run", "resume": True}
    run(fail_under=0.9, baseline=str(baseline), **config)
    shutil.rmtree(baseline)
    for given, threshold in (({}, 0.9), ({"fail_under": 0.5}, 0.5), ({}, 0.5)):
        *_, score, comparison = run(**config, **given).ours["gate"]["checks"]
        assert (score["threshold"], comparison["name"]) == (threshold, "baseline")


def test_a_run_is_not_its_own_baseline(run):
    first = run(task="0", out="run")
    shutil.copytree("run", "copy")
    for baseline in ("run", first.report_path, "run/tau2-results/retail.json", "copy"):
        run(task="0", out="run", resume=True, baseline=str(baseline)).refused("itself")


def test_checks_that_a_resume_lacks_leave_their_trials_missing(run, pytester):
    config = {"model": "oracle", "out": "run", "resume": True, "fail_under": 0.5}
    pytester.makeconftest("def pytest_taubench_check(result): raise KeyError")
    run(limit=1, **config)
    pytester.makeconftest("")
    outcome = run(limit=2, **config)
    assert (outcome.status, outcome.summary["missing"]) == (2, 2)
    assert "this run had a pytest_taubench_check, which is not loaded now" in outcome.text
    pytester.makeconftest("def pytest_taubench_check(result): pass")
    assert run(limit=2, **config).status == 0


def test_a_test_that_never_ran_is_not_dropped_by_a_resume(run, pytester):
    config = {"model": "oracle", "limit": 1, "out": "run", "resume": True, "fail_under": 1}
    pytester.makepyfile(
        test_own="""
        import os, pytest
        def test_first(): os.path.exists("again") or pytest.exit("stop")
        def test_second(): pass
        """
    )
    run("test_own.py", **config)
    outcome = run(**config)
    assert (outcome.status, "1 test of yours did not run" in outcome.text) == (2, True)
    (pytester.path / "again").touch()
    assert run("test_own.py", **config).status == 0


FAILS_ONCE = "import os, pytest\nfirst = not os.path.exists('run/summary.json')\n"


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("conftest", "@pytest.fixture(autouse=True)\ndef logs(): yield; assert not first"),
        ("test_own", "@pytest.mark.skipif(not first, reason='')\ndef test_it(): assert False"),
        ("test_own", "assert not first"),
    ],
    ids=["a fixture around a reused trial", "a test that is now skipped", "a file's import"],
)
def test_a_resume_forgets_no_failure_that_it_has_not_tried_again(run, pytester, file, source):
    pytester.makepyfile(**{"test_own": "", file: FAILS_ONCE + source})
    config = {"model": "oracle", "limit": 1, "out": "run", "resume": True, "fail_under": 1}
    flags = ("test_own.py", "--continue-on-collection-errors")
    assert [run(*flags, **config).status, run(*flags, **config).status] == [1, 1]


def test_more_trials_and_tasks_play_only_what_is_new(run, server, taubench):
    config = {"out": "run", "resume": True, "fail_under": 1}
    assert "second try" not in run(limit=1, **config).text
    run(limit=1, trials=2, **config)
    grown = run(limit=2, trials=2, **config)
    assert (grown.status, grown.counts(), len(server.started())) == (0, (4, 0, 0), 4)
    assert (grown.ours["run"]["grown_from"], grown.ours["run"]["reused"]) == ([1, 2], 2)
    assert grown.ours["run"]["subset"] == ["the first 2 of each domain"]
    for text in (grown.text, taubench("report", "run").text, run(limit=2, trials=2, **config).text):
        assert "grew from 1 to 2 to 4 trials, so the gate has had a second try" in text
    assert len(read("run/tau2-results/retail.json")["tasks"]) == 2


@pytest.mark.parametrize(
    ("first", "then", "planned"),
    [
        ({"sample": 1}, {"sample": 2}, 2),
        ({"task": "1"}, {"limit": 2}, 2),
        ({"limit": 1}, {"limit": 1, "category": "airline,retail"}, 2),
    ],
)
def test_any_wider_choice_of_tasks_grows_a_run(run, first, then, planned):
    stored = run(**ORACLE, **first).summary["planned"]
    grown = run(**ORACLE, **then)
    assert (grown.counts(), grown.ours["run"]["reused"]) == ((planned, 0, 0), stored)


def test_a_run_neither_shrinks_nor_changes_as_it_grows(run):
    run(limit=2, trials=2, **ORACLE)
    stored = read("run/run.json")
    run(limit=3, **ORACLE).refused("trials was 2 and is now 1")
    run(limit=1, trials=3, **ORACLE).refused("limit was 2 and is now 1")
    run("-k", "retail-0", limit=2, trials=3, **ORACLE).refused("all that it has are selected too")
    run(limit=3, trials=2, max_steps=50, **ORACLE).refused("max_steps was 200")
    assert read("run/run.json") == stored


def test_grown_shards_merge_and_the_merge_notes_the_second_look(run, taubench):
    for trials in (1, 2):
        for part in (1, 2):
            run(limit=2, trials=trials, shard=f"{part}/2", **ORACLE | {"out": f"shard{part}"})
    merged = taubench("merge", "shard1", "shard2", "--out=whole")
    assert (merged.status, "grew from 2 to 4 trials" in merged.text) == (0, True)
