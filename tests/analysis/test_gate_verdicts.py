"""A gate is met, unmet or inconclusive, and only the first is green."""

import xml.etree.ElementTree as ET

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.dependable_suites import (
    UNCHANGED_SUITES,
    broken_suite,
    unmet_share,
    unmet_share_of_halves,
)
from benchmarks.early_stop import published_runs
from benchmarks.gate_power import red_share, verdict
from benchmarks.simulated_runs import SimulatedRun
from pytest_taubench.analysis import paired
from pytest_taubench.schema.task import TrialKey
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.server import error
from tests.support.shared import OUTCOMES, read, write

SIX = {"task": "0,1,5,6,7,8"}  # retail tasks that need a write and no judge
HALF = {"model": "idle", "category": "airline", "task": "0,1,3,7"}  # idle passes two


def only(server, passing, **replies):
    """The agent passes these tasks, gives these replies in others, and idles in the rest."""

    def reply(seen):
        task = seen.messages[2]["content"].split()[-1].strip("<>")
        return None if task in passing else replies.get(f"task_{task}", Say("Hmm."))

    server.when("agent", reply)


def result(outcome):
    gate = outcome.ours["gate"]
    assert gate["met"] == (gate["verdict"] == "met")
    assert bool(gate["settle"]) == (gate["verdict"] == "inconclusive")
    return gate["verdict"], outcome.status


def pairs(broke, passed, failed=0, trials=1):
    whole, none = (trials, trials), (0, trials)
    return [(whole, none)] * broke + [(whole, whole)] * passed + [(none, none)] * failed


def test_four_of_six_to_none_is_inconclusive_in_every_report(run, server, taubench, pytester):
    only(server, "0156")
    baseline = run(**SIX).folder
    only(server, "")
    reports = ("--junitxml=junit.xml", "--html=pytest.html", "--taubench-html=page.html")
    outcome = run(*reports, baseline=str(baseline), **SIX)
    assert result(outcome) == ("inconclusive", 1)
    again = taubench("compare", baseline, outcome.folder)
    assert again.status == 1
    files = (outcome.folder / "summary.md", "pytest.html", "page.html")
    for text in (outcome.text, again.text, *((pytester.path / name).read_text() for name in files)):
        assert "gate inconclusive" in text
        assert "about 10 tasks would show a drop like this one" in text
    found = ET.parse(pytester.path / "junit.xml").findall("testsuite/properties/property")
    properties = {each.get("name"): each.get("value") for each in found}
    assert properties["taubench_gate"] == "inconclusive"
    assert "more tasks" in properties["taubench_gate_settle"]


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        (pairs(5, 1), "unmet"),
        (pairs(4, 0, 2), "inconclusive"),
        (pairs(3, 16), "inconclusive"),  # 15.8 points
        (pairs(3, 17), "met"),  # 15 points
        (pairs(2, 4), "met"),  # 33 points, but two trials
        (pairs(1, 5, trials=2), "met"),
        (pairs(1, 5, trials=4), "unmet"),
        (pairs(2, 13, trials=4), "unmet"),
        (pairs(1, 0, 113), "inconclusive"),
        (pairs(0, 0, 6), "met"),
        (pairs(1, 3), "inconclusive"),
    ],
)
def test_what_each_drop_means(tasks, expected):
    assert verdict(tasks) == expected


def test_a_tolerance_moves_the_large_drop_but_never_excuses_losing_every_pass():
    assert paired.doubt(pairs(3, 7), 0.05, tolerance=0.14)
    assert not paired.doubt(pairs(3, 7), 0.05, tolerance=0.15)
    assert paired.doubt(pairs(1, 0, 9), 0.05, tolerance=0.5)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=12))
def test_no_large_or_total_drop_is_green_and_no_gain_is_red(passes):
    before, now = map(sum, zip(*passes, strict=True))
    found = verdict([((old, 4), (new, 4)) for old, new in passes])
    lost = before - now
    if (before and not now) or (lost >= 3 and 100 * lost > 15 * 4 * len(passes)):
        assert found != "met"
    if lost <= 0:
        assert found == "met"


def test_the_tasks_that_would_settle_a_drop_do():
    for tasks in (pairs(4, 0, 2), pairs(3, 16), pairs(1, 3)):
        copies = -(-paired.tasks_to_show(tasks, 0.05, 0) // len(tasks))
        assert verdict(tasks * copies) == "unmet"


def test_an_unchanged_model_on_a_small_plan_is_seldom_red():
    assert red_share(10, (4, 4), 0, 500) <= 0.1


@pytest.mark.parametrize(("tasks", "broken"), [(15, 2), (50, 4)])
def test_a_few_dependable_tasks_that_break_are_red_and_named(tasks, broken):
    for seed in range(25):
        simulated, names = broken_suite(tasks, broken, seed)
        for report in (simulated.whole(), simulated.stopped_early()):
            assert report.gate.verdict == "unmet"
            assert {task.name for task in report.comparison.broke} == names
            assert all(name in report.gate.checks[-1].reason for name in names)


@pytest.mark.parametrize("rates", UNCHANGED_SUITES.values(), ids=list(UNCHANGED_SUITES))
def test_an_unchanged_agent_is_seldom_unmet(rates):
    assert unmet_share(rates, runs=400) <= 0.05


@needs("outcomes")
def test_halves_of_a_published_run_are_seldom_unmet_against_each_other():
    assert max(unmet_share_of_halves(run, 200) for run in published_runs(OUTCOMES)) <= 0.05


@pytest.mark.parametrize(("tolerance", "expected"), [(0, "unmet"), (0.15, "met")])
def test_tasks_that_were_fixed_do_not_hide_a_dependable_suites_broken_ones(tolerance, expected):
    def outcomes(*failing):
        return {TrialKey("gym", str(n), k): n not in failing for n in range(15) for k in range(4)}

    for seed in range(10):
        simulated = SimulatedRun(
            outcomes(0, 1), {"baseline_tolerance": tolerance}, outcomes(2, 3), seed
        )
        assert {simulated.whole().gate.verdict, simulated.stopped_early().gate.verdict} == {
            expected
        }


def test_one_task_may_have_a_threshold_of_its_own(run, server, taubench):
    met = run(fail_under="0.5,airline-0=1", **HALF)
    assert result(met) == ("met", 0)
    assert result(run(fail_under={"Airline-7": 1}, **HALF)) == ("unmet", 1)
    again = taubench("report", met.folder, "--fail-under=airline-7:pass^1=1")
    assert (again.status, "gate airline-7:pass^1 NOT met" in again.text) == (1, True)
    taubench("report", met.folder, "--fail-under=airline-8=1").refused("'airline-8'")
    run(task="0", fail_under="retail-00=1").refused("Did you mean 'retail-0'?")
    assert not server.seen
    shards = [run(fail_under="airline-7=1", shard=f"{n}/2", **HALF).folder for n in (1, 2)]
    assert "gate inconclusive" in taubench("report", shards[0]).text
    assert "gate airline-7:pass_rate NOT met" in taubench("merge", *shards, "--out=whole").text


def test_a_large_domain_does_not_hide_the_loss_of_a_small_one(run, taubench):
    tasks = ",".join(["retail-0", "retail-1", "retail-5", *(f"airline-{n}" for n in range(20))])
    config = {"model": "oracle", "category": "airline,retail", "task": tasks}
    baseline, candidate = run(**config).folder, run(**config).folder
    for path in candidate.glob("records/retail/*.json"):
        write(path, read(path) | {"status": "failed", "correct": False, "reward": 0})
    outcome = taubench("compare", baseline, candidate)
    assert (outcome.status, "nothing in retail passed" in outcome.text) == (1, True)


@pytest.mark.parametrize(
    ("flags", "threshold", "expected", "step"),
    [
        ([], 0.5, ("met", 0), None),
        ([], 0.6, ("unmet", 1), None),
        (["-x"], 0.75, ("inconclusive", 1), "--taubench-resume"),
        (["-x"], 0.8, ("unmet", 1), None),  # even if the last one passed
        (["--taubench-shard=1/2"], 0.1, ("inconclusive", 1), "taubench merge"),
        (["--taubench-shard=1/2"], 0.6, ("inconclusive", 1), "taubench merge"),
        (["-k", "nothing"], 0.5, ("inconclusive", 1), "select some tasks"),
    ],
)
def test_a_threshold_is_unmet_only_if_nothing_open_could_meet_it(
    run, flags, threshold, expected, step
):
    outcome = run(*flags, fail_under=threshold, **HALF)
    assert result(outcome) == expected
    assert ("gate inconclusive" in outcome.text) == bool(step)
    assert not step or step in outcome.text.partition("to settle the gate:")[2]


def test_errors_leave_a_gate_open_unless_they_are_allowed(run, server):
    only(server, "0", task_1=error(400, "no"))
    assert result(run(task="0,1", fail_under=1)) == ("inconclusive", 1)
    assert result(run(task="0,1", fail_under=1, allow_errors=1)) == ("unmet", 1)
    assert result(run(task="0,1,5", fail_under=1)) == ("unmet", 1)


def test_a_task_that_only_errored_did_not_break(run, server):
    baseline = str(run(**SIX).folder)
    only(server, "")
    assert result(run(baseline=baseline, **SIX)) == ("unmet", 1)
    silent = run.definitions("retail")["5"]["user_scenario"]["instructions"]["reason_for_call"]
    server.when(
        "user", lambda seen: Say("") if silent[-80:] in seen.messages[0]["content"] else None
    )
    only(server, "0678")
    outcome = run(baseline=baseline, **SIX)
    changes = {
        key: [change["name"] for change in outcome.ours["comparison"][key]]
        for key in ("broke", "not_measured")
    }
    assert changes == {"broke": ["retail-1"], "not_measured": ["retail-5"]}
    assert "not measured in this run (1): retail-5" in outcome.text
    server.when("user", Say(""))
    outcome = run(baseline=baseline, **SIX)
    assert (result(outcome), outcome.ours["comparison"]["broke"]) == (("inconclusive", 1), [])


@pytest.mark.parametrize("flag", ["--lf", "--sw", "--sw-skip", "--sw-reset", "--testmon"])
def test_a_gate_refuses_a_selection_by_earlier_outcomes(run, pytester, flag):
    pytester.makeconftest(
        "def pytest_addoption(parser): parser.addoption('--testmon', action='store_true')"
    )
    run(flag, fail_under=0.6, **HALF).refused(flag, "earlier results")


@pytest.mark.parametrize("flag", ["--lf", "--sw-skip"])
def test_a_run_that_was_picked_by_outcomes_is_gated_by_no_route(run, taubench, flag):
    config = {"model": "idle", "category": "airline", "task": "0,1,3,4"}
    run(flag.replace("-skip", ""), **config)
    picked = run(flag, out="picked", **config)
    assert picked.summary["planned"] < 4
    exported = picked.folder / "tau2-results/airline.json"
    taubench("report", picked.folder, "--fail-under=0").refused(flag)
    run("-k", "airline-3", out="picked", resume=True, fail_under=0, **config).refused(flag)
    for source in (picked.folder, exported):
        run(replay=str(source), category=None, judge_model=None, fail_under=0).refused(flag)
    for source in (picked.folder, exported, picked.report_path):
        run(baseline=str(source), accept_baseline=True, **config).refused(flag)


@pytest.mark.parametrize("flag", ["--setup-only", "--setup-plan"])
def test_a_gate_refuses_a_run_that_only_sets_up(run, flag):
    run(flag, fail_under=0.5, **HALF).refused(flag)
    run(flag, baseline="anything", **HALF).refused(flag)


def test_listing_the_tests_says_that_the_gate_is_not_judged(run):
    outcome = run("--collect-only", fail_under=0.5, **HALF)
    assert (outcome.status, "the gate is not judged" in outcome.text) == (0, True)


@pytest.mark.parametrize("kept", [[0, 4], [0, 1]], ids=["of each task", "of one task"])
def test_results_that_lost_most_simulations_are_no_whole_run(run, kept):
    config = {"model": "oracle", "task": "0,1", "trials": 4}
    path = run(**config).folder / "tau2-results/retail.json"
    results = read(path)
    write(path, results | {"simulations": [results["simulations"][n] for n in kept]})
    run(baseline=str(path), **config).refused("2 of 8")
    replayed = run(replay=str(path), judge_model=None)
    assert (replayed.status, replayed.summary["pass_rate"]) == (1, 0.25)
    assert ("2 of 8 passed" in replayed.text, len(replayed.records)) == (True, 2)
    assert "To resume" not in replayed.text
    gated = run(replay=str(path), judge_model=None, fail_under=0.1)
    assert result(gated) == ("inconclusive", 1)


def test_the_report_of_a_run_cut_short_is_no_whole_baseline(run):
    config = {"model": "idle", "task": "0", "trials": 4}
    run(baseline=str(run("-x", **config).report_path), **config).refused("1 of 4")


def test_the_replay_of_a_run_cut_short_meets_no_gate(run):
    folder = str(run("-x", **HALF).folder)
    replayed = run(replay=folder, category=None, judge_model=None, fail_under=0.5, allow_errors=2)
    assert (result(replayed), "holds only 3 of 4" in replayed.text) == (("inconclusive", 1), True)
