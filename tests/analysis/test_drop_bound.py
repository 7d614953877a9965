"""--taubench-max-drop, and the change that every comparison gives."""

import random
from collections import Counter
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.gate_power import bound_verdicts, simulated_pairs
from benchmarks.simulated_runs import SimulatedRun
from pytest_taubench.analysis import drop_bound, paired, run_size
from pytest_taubench.schema.task import TrialKey
from tests.support.protocols import Say
from tests.support.runs import store_run
from tests.support.shared import read, write

CHANGES = st.lists(st.sampled_from([-1, -0.5, -0.25, 0, 0, 0, 0.25, 1]), min_size=1, max_size=200)


def outcomes(passes, trials=1, domain="shop"):
    return {
        TrialKey(domain, str(task), trial): trial < passed
        for task, passed in enumerate(passes)
        for trial in range(trials)
    }


def judged(before, now, max_drop):
    return SimulatedRun(now, {"max_drop": max_drop}, before).whole()


@given(CHANGES, st.floats(0, 0.9))
def test_the_interval_holds_the_change_and_agrees_with_the_verdict(values, limit):
    changes = Counter(values)
    low, high = drop_bound.interval(changes, 0.05)
    assert -1 <= low <= fmean(values) <= high <= 1
    if abs(low + limit) > 1e-6:
        assert drop_bound.rules_out(changes, limit, 0.05) == (low > -limit)
    if abs(high + limit) > 1e-6:
        assert drop_bound.shows_more_than(changes, limit, 0.05) == (high < -limit)


@pytest.mark.parametrize("trials", [1, 4, 100])
def test_six_identical_tasks_rule_out_nothing(trials):
    same = outcomes([trials] * 6, trials)
    report = judged(same, same, 0.4)
    assert (report.gate.verdict, report.comparison.tasks_to_settle) == ("inconclusive", 7)
    assert "too few tasks for more trials to tell" in report.comparison.doubt


@pytest.mark.parametrize("tasks", [6, 20, 30, 60, 114])
def test_a_model_that_breaks_a_tenth_of_all_tasks_is_seldom_cleared_of_that(tasks):
    chance = random.Random(tasks)
    runs = [Counter(-(chance.random() < 0.1) for _ in range(tasks)) for _ in range(1000)]
    assert sum(drop_bound.rules_out(changes, 0.1, 0.05) for changes in runs) <= 50


def test_an_unchanged_model_rules_out_ten_points_nine_times_in_ten():
    assert bound_verdicts(114, 4, 0, 0.1, 500)["met"] >= 450


def test_a_drop_at_the_limit_is_seldom_either_ruled_out_or_shown():
    assert max(bound_verdicts(50, 4, 0.1, 0.1, 500).values()) <= 25


def test_a_lost_domain_is_not_green_although_the_drop_is_ruled_out():
    large = outcomes([1] * 300)
    report = judged(
        large | outcomes([1] * 4, domain="a"), large | outcomes([0] * 4, domain="a"), 0.1
    )
    assert report.gate.verdict == "inconclusive"
    assert "nothing in a passed" in report.gate.checks[-1].reason


def test_the_trials_that_would_settle_it_do_about_half_the_time():
    chance, asked = random.Random(0), []
    for _ in range(30):
        pairs = simulated_pairs(chance, 114, (1, 1), 0)
        if abs(paired.drop(pairs)) < 0.02:
            asked.append(run_size.size_to_settle(pairs, run_size.RunSize(114, 1), 114, 0.06, 0.05))
    assert {size.tasks for size in asked} == {114}  # there are no more
    trials = round(fmean(size.trials for size in asked))
    assert 0.4 <= bound_verdicts(114, trials, 0, 0.06, 200)["met"] / 200 <= 0.9


def test_a_drop_right_at_the_limit_has_no_size_that_settles_it():
    report = judged(outcomes([1] * 10), outcomes([0] + [1] * 9), 0.1)
    assert (report.gate.verdict, report.comparison.trials_to_settle) == ("inconclusive", None)


def test_the_drop_that_a_plan_says_it_rules_out_is_ruled_out_about_four_times_in_five():
    claimed = run_size.drop_to_rule_out(114, 2 * run_size.TYPICAL_NOISE / 4, 0.05)
    assert 0.7 <= bound_verdicts(114, 4, 0, claimed, 300)["met"] / 300 <= 0.9


def test_each_of_the_three_verdicts(taubench, tmp_path):
    good = store_run(tmp_path / "good", "p " * 8).path
    bad = store_run(tmp_path / "bad", "f " * 8).path
    same = taubench("compare", good, good, "--max-drop=5%", report=tmp_path / "same.json")
    assert (same.status, same.ours["gate"]["verdict"]) == (1, "inconclusive")
    trials = same.ours["comparison"]["trials_to_settle"]
    assert f"both runs need about {trials} tasks with 1 trial each" in same.text
    wider = taubench("compare", good, good, "--max-drop=40%")
    assert (wider.status, "more than 40 points is ruled out" in wider.text) == (0, True)
    worse = taubench("compare", good, bad, "--max-drop=5%", report=tmp_path / "worse.json")
    assert (worse.status, worse.ours["gate"]["verdict"]) == (1, "unmet")
    assert "a drop of more than 5 points is shown, at 95% confidence" in worse.text


def test_a_comparison_gives_a_gain_with_its_interval_and_what_it_cost(run, server, taubench):
    config = {"task": "0,1", **run.models("openai-chat", prices={"input": 10, "output": 0})}
    better = run(**config)
    server.when("agent", Say("Hmm."))
    worse = run(max_steps=4, **config)
    for source in (worse.folder, worse.report_path, worse.folder / "tau2-results/retail.json"):
        compared = taubench("compare", source, better.folder, "--accept-baseline", report="c.json")
        comparison = compared.ours["comparison"]
        assert (comparison["change"], comparison["interval"][1]) == (1, pytest.approx(1))
        assert "change in pass rate: +100.0 points (from -" in compared.text
        means = comparison["per_conversation"]
        for side, outcome in (("before", worse), ("now", better)):
            turns = outcome.summary["turns"]
            assert means["cost"][side] == pytest.approx(outcome.summary["cost"] / 2)
            assert means["turns"][side] == pytest.approx((turns["agent"] + turns["user"]) / 2)
        assert "change for each conversation: cost $" in compared.text


def test_tau2s_own_notes_of_usage_are_read_and_odd_ones_are_passed_over(run, taubench):
    folder = run(task="0").folder
    results = read(folder / "tau2-results/retail.json")
    [simulation] = results["simulations"]
    simulation |= {"info": None, "agent_cost": 0.5, "user_cost": 0.25}
    for counts, tokens in [({"prompt_tokens": 7, "completion_tokens": 3}, 20), ("many", None)]:
        for number, message in enumerate(simulation["messages"]):
            message["usage"] = counts if number < 2 else None
        write("theirs.json", results)
        compared = taubench("compare", "theirs.json", folder, report="c.json")
        assert (compared.ours["comparison"]["per_conversation"]["tokens"] or {}).get(
            "before"
        ) == tokens


def test_max_drop_is_idle_without_a_baseline_and_a_later_tolerance_replaces_it(run, taubench):
    config = {"max_drop": "5%", "model": "oracle", "limit": 1}
    first = run(**config)
    assert "max_drop has no effect" in first.text
    same = run(baseline=str(first.folder), **config)
    assert (same.status, same.ours["gate"]["verdict"]) == (1, "inconclusive")
    assert taubench("report", same.folder, "--baseline-tolerance=0").status == 0
