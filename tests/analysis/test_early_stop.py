"""The method, on simulated runs. tests/runner/test_schedule.py plays real ones."""

import itertools
import math
import random
from collections import Counter
from statistics import fmean

import pytest

from benchmarks import early_stop as benchmark
from benchmarks.simulated_runs import SimulatedRun
from pytest_taubench.analysis.baseline import baseline_tallies
from pytest_taubench.analysis.early_stop.bets import Bet
from pytest_taubench.analysis.early_stop.claims import gate_claims
from pytest_taubench.analysis.early_stop.evidence import clean_trials
from pytest_taubench.analysis.scores import tally
from pytest_taubench.schema.task import TrialKey
from tests.support.needs import needs
from tests.support.shared import OUTCOMES


def population(passes, size, trials=1, domain="shop"):
    """That many trials pass, and they are spread evenly over the tasks."""
    tasks = [TrialKey(domain, str(task), trial) for trial in range(trials) for task in range(size)]
    return {task: number < passes for number, task in enumerate(tasks)}


def verdict(report):
    return report.gate.verdict


@pytest.mark.parametrize("values", [[1, 1, 1, -1, -1, -1], [3, 0, 0, -1, -1, -1], [0.2] * 5 + [-1]])
def test_a_false_claims_wealth_has_a_mean_of_at_most_one_over_every_order(values):
    orders = list(itertools.permutations(values))
    bets = [Bet(len(values), min(values)) for _ in orders]
    for step in range(len(values)):
        for bet, order in zip(bets, orders, strict=True):
            bet.draw(order[step])
        assert fmean(bet.wealth for bet in bets) <= 1 + 1e-9
    assert max(bet.wealth for bet in bets) > 1


def test_a_verdicts_claims_imply_that_verdict():
    chance, implied = random.Random(0), Counter()
    options = [
        {},
        {"baseline_tolerance": 0.1},
        {"baseline_alpha": 0.2},
        {"max_drop": 0.2},
        {"fail_under": "0.5,a:pass^2=0.3", "max_drop": 0.05},
    ]
    for _ in range(150):
        keys = [("ab"[n % 5 == 4], str(n)) for n in range(chance.choice([2, 4, 6, 12, 40]))]
        old = {key: chance.choice([0, 0.3, 0.8, 1, 1]) for key in keys}
        broken, mended = chance.choice([0, 0.1, 0.3, 0.6, 1]), chance.choice([0, 0, 0.3])
        new = {k: 0 if chance.random() < broken else old[k] or mended for k in keys}
        before, now = (
            {TrialKey(*key, n): chance.random() < rates[key] for key in keys for n in range(trials)}
            for rates, trials in ((old, chance.choice([1, 4])), (new, chance.choice([1, 2, 4])))
        )
        run, tallies = SimulatedRun(now, chance.choice(options), before), tally(now)
        planned = {key: trials for key, (_, trials) in tallies.items()}
        conditions = gate_claims(run.gates, planned, baseline_tallies(run.baseline))
        for by_verdict, check in zip(conditions, run.whole().gate.checks[2:], strict=True):
            for foreseen, claims in by_verdict.items():
                if all(sum(s[tallies[k][0]] for k, s in c.scores.items()) > 0 for c in claims):
                    assert check.verdict == foreseen, (check, run.gate_options)
                    implied[check.name == "baseline", foreseen] += 1
    assert len(implied) == 5
    assert min(implied.values()) >= 5


@pytest.mark.parametrize(("passes", "whole"), [(36, "met"), (35, "unmet")])
@pytest.mark.slow
def test_a_run_right_at_its_threshold_seldom_gets_the_other_verdict(passes, whole):
    runs = [
        SimulatedRun(population(passes, 20, 3), {"fail_under": 0.6}, seed=n) for n in range(200)
    ]
    assert verdict(runs[0].whole()) == whole
    assert benchmark.measure(runs, slots=8).differs <= 0.05  # whose failures are slow


@pytest.mark.parametrize(
    ("cell", "at_most"),
    [
        (benchmark.threshold_cell(164, 0.5), 0.25),
        (benchmark.threshold_cell(114, 0.8), 0.15),
        (benchmark.baseline_cell(0.4), 0.2),
    ],
    ids=["10 points", "20 points", "regression"],
)
@pytest.mark.slow
def test_a_clear_case_plays_a_fraction_of_its_plan(cell, at_most):
    """These few runs give the mean to about two points. The benchmark has the figures."""
    played = [cell.run(number).stopped_early().summary.needed for number in range(50)]
    assert fmean(played) / (cell.tasks * cell.trials) <= at_most + 0.02


@needs("outcomes")
def test_published_outcomes_seldom_get_another_verdict():
    results = [benchmark.measure_published(cell, 4) for cell in benchmark.published_cells(OUTCOMES)]
    assert fmean(result.differs for result in results) <= 0.05
    assert fmean(result.played for result in results) < 0.9


def test_results_count_in_the_planned_order_and_never_as_they_finish():
    run = SimulatedRun(population(60, 200), {"fail_under": 0.6})
    schedule = run.schedule()
    order = schedule.order(list(run.records))
    quick = [task for task in order if run.outcomes[task]]
    assert not any(schedule.stop_reason(run.records[task]) for task in quick)
    assert run.report_on(quick).early_stop is None
    slow = [task for task in order if not run.outcomes[task]]
    needed = next(n for n, task in enumerate(slow, 1) if schedule.stop_reason(run.records[task]))
    assert needed < 30
    assert verdict(run.report_on(quick + slow[:needed])) == "unmet"


def test_nothing_starts_far_ahead_of_a_slow_trial():
    run = SimulatedRun(population(50, 100), {"fail_under": 0.5})
    schedule = run.schedule(slots=2)
    first, *rest = schedule.order(list(run.records))
    assert [schedule.admits(task, [first]) for task in rest[:9]] == [True] * 7 + [False] * 2
    assert schedule.admits(rest[-1], [])


def test_a_verdict_that_no_outcome_could_change_is_certain():
    report = SimulatedRun(population(0, 50), {"fail_under": 1}).stopped_early()
    assert (verdict(report), report.early_stop.confidence, report.summary.needed) == ("unmet", 1, 1)


def test_green_needs_every_gate_and_red_only_one():
    both = population(190, 50, 4, "a") | population(40, 50, 4, "b")
    green = SimulatedRun(both, {"fail_under": "0.3,a=0.7,a:pass^4=0.4"}).stopped_early()
    red = SimulatedRun(both, {"fail_under": "0.57,b=0.7"}).stopped_early()
    assert (verdict(green), verdict(red)) == ("met", "unmet")
    assert [check.verdict for check in red.gate.checks[2:]] == ["inconclusive", "unmet"]
    assert max(green.summary.needed, red.summary.needed) < 160
    assert list(green.summary.pass_hat_k) == ["1", "2", "3", "4"]


def test_a_max_drop_that_is_sure_to_be_inconclusive_stops_and_says_what_would_settle_it():
    same = population(20, 20)
    report = SimulatedRun(same, {"max_drop": 0.01}, same).stopped_early()
    assert (verdict(report), report.summary.not_needed > 0) == ("inconclusive", True)
    assert "both runs need about" in report.gate.settle[0]


def test_a_domain_that_was_never_reached_is_in_no_mean():
    report = SimulatedRun(population(200, 200) | population(1, 1, domain="b"), {"fail_under": 0.1})
    report = report.stopped_early()
    assert (report.domains["b"].not_needed, report.summary.mean_over_domains.pass_rate) == (1, 1)


@pytest.mark.parametrize(
    ("allowed", "erring", "expected"),
    [
        (0, 3, "inconclusive"),
        ("10%", 3, "inconclusive"),
        ("10%", 50, "met"),
        (40, 3, "inconclusive"),
    ],
)
def test_errors_get_the_whole_runs_verdict(allowed, erring, expected):
    """Every `erring`th trial errs, and the rest pass."""
    outcomes = {
        task: None if n % erring == 0 else True for n, task in enumerate(population(0, 200))
    }
    run = SimulatedRun(outcomes, {"fail_under": 0.3, "allow_errors": allowed})
    early = run.stopped_early()
    assert (verdict(early), verdict(run.whole())) == (expected, expected)
    assert early.summary.not_needed


def test_errors_a_little_beyond_their_allowance_are_seldom_green():
    outcomes = {task: None if n % 4 == 0 else True for n, task in enumerate(population(0, 100))}
    options = {"fail_under": 0.5, "allow_errors": "20%"}
    reports = [SimulatedRun(outcomes, options, seed=n).stopped_early() for n in range(60)]
    assert sum(report.gate.met for report in reports if report.summary.errors) <= 3


def stops_before_any_error(run):
    schedule = run.schedule()
    for trial in schedule.order(list(run.records)):
        if run.outcomes[trial] is None:
            return False
        if schedule.stop_reason(run.records[trial]):
            break
    return True


@pytest.mark.parametrize(("trials", "gate"), [(1, 0.3), (3, 0.3), (3, "pass^2=0.3")])
def test_errors_in_a_tenth_of_the_tasks_are_seldom_missed(trials, gate):
    outcomes = {task: bool(int(task.task_id) % 10) or None for task in population(0, 40, trials)}
    runs = (SimulatedRun(outcomes, {"fail_under": gate}, seed=n) for n in range(100))
    assert sum(map(stops_before_any_error, runs)) <= 7  # 5, and chance


@pytest.mark.parametrize(("tasks", "trials"), [(1, 1), (15, 4), (50, 1), (114, 4)])
def test_the_clean_trials_rule_out_errors_in_a_tenth(tasks, trials):
    clean = clean_trials(list(population(0, tasks, trials)), 0.05)
    for size, seen in ((tasks, len({trial.task for trial in clean})), (tasks * trials, len(clean))):
        assert math.comb(size - math.ceil(size / 10), seen) / math.comb(size, seen) <= 0.05
    assert len(clean) < 30


def test_errors_are_no_evidence_against_the_model():
    outcomes = {task: None if n % 4 else True for n, task in enumerate(population(0, 100))}
    assert verdict(SimulatedRun(outcomes, {"fail_under": 0.9}).stopped_early()) == "inconclusive"


def test_a_resume_reaches_the_same_stop_wherever_it_was_cut():
    run = SimulatedRun(population(160, 100, 2), {"fail_under": 0.6})
    needed, order = run.stopped_early().summary.needed, run.schedule().order(list(run.records))
    for cut in (1, needed - 1, needed, needed + 20):
        schedule = run.schedule(stored=[run.records[task] for task in order[:cut]])
        assert schedule.is_decided == (cut >= needed)


@pytest.mark.parametrize(
    ("passes", "options", "expected", "finding"),
    [
        (30, {"max_drop": 0.5}, "met", "rule out a drop of more than 50 points"),
        (30, {"max_drop": 0.01}, "inconclusive", "neither show nor rule out a drop"),
        (0, {"max_drop": 0.05}, "unmet", "show a drop of more than 5 points"),
        (0, {}, "unmet", "show a significant drop"),
        (30, {"baseline_tolerance": 0.5}, "met", "show no significant drop of more than 50 points"),
    ],
)
def test_a_baseline_gate_stops_by_each_of_its_three_verdicts(passes, options, expected, finding):
    report = SimulatedRun(population(passes, 30), options, population(30, 30)).stopped_early()
    comparison, reason = report.comparison, report.gate.checks[-1].reason
    assert (verdict(report), report.summary.not_needed > 0) == (expected, True)
    assert comparison.shown == (expected == "unmet")
    assert bool(comparison.doubt) == ("(so far, " in reason) == (expected == "inconclusive")
    assert reason.startswith("so far 100.0% to ")
    assert f"the whole run would {finding}" in reason


def test_each_threshold_says_what_the_whole_run_would_do():
    both = population(0, 200) | population(1, 1, domain="b")
    gate = SimulatedRun(both, {"fail_under": "0.9,b:pass^1=1,all=0"}).stopped_early().gate
    assert [check.reason for check in gate.checks[2:]] == [
        "about 0.0%, 90.0 points under the threshold of 90%; the whole run would miss it",
        "no estimate yet; the whole run may or may not meet it",
        "about 0.0%, right at the threshold of 0%; the whole run would meet it",
    ]
    assert gate.checks[0].reason.endswith("of 201 trials were enough")


def test_a_run_that_was_sure_of_other_gates_is_too_short_for_these():
    run = SimulatedRun(population(20, 20), {"fail_under": 0.9})
    run.manifest.was_sure = True
    complete = run.report_on(list(run.records)[:3]).gate.checks[0]
    assert complete.reason == "3 of 20 are too few for these gates"
    assert complete.settle == "resume without --taubench-stop-early"


def test_another_seed_gives_another_order():
    trials = population(0, 20)
    runs = [SimulatedRun(trials, {"fail_under": 0.5}, seed=seed) for seed in (0, 0, 1)]
    first, again, other = (run.schedule().order(list(trials)) for run in runs)
    assert first == again != other
