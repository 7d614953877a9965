import itertools
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.analysis.scores import (
    interval,
    mean_over_domains,
    pass_at_k,
    pass_hat_k,
    summarise,
)
from pytest_taubench.schema.manifest import PlanEntry
from pytest_taubench.schema.record import TrialRecord, is_correct
from pytest_taubench.schema.task import TrialKey

outcomes = st.lists(st.lists(st.booleans(), min_size=3, max_size=6), min_size=1, max_size=6)


def test_a_reward_passes_within_a_millionth():
    assert [is_correct(r) for r in (1, 1 - 9e-7, 1 + 9e-7, 1 - 2e-6, 1 + 2e-6, 0.5)] == [
        True
    ] * 3 + [False] * 3


def test_two_passes_in_four():
    assert (pass_hat_k([(2, 4)], 2), pass_at_k([(2, 4)], 2)) == pytest.approx((1 / 6, 5 / 6))


@given(outcomes, st.integers(1, 3))
def test_the_estimators_equal_counting_every_subset(tasks, k):
    tallies = [(sum(trials), len(trials)) for trials in tasks]
    for estimator, verdict in ((pass_hat_k, all), (pass_at_k, any)):
        counted = fmean(fmean(map(verdict, itertools.combinations(trials, k))) for trials in tasks)
        assert estimator(tallies, k) == pytest.approx(counted)


def test_nothing_leaves_the_denominator():
    tasks = [TrialKey("d", str(n)) for n in range(5)]
    records = [
        TrialRecord.new(tasks[0], "passed", reward=1),
        TrialRecord.new(tasks[1], "failed", reward=0.5),
        TrialRecord.of_harness_error(tasks[2], "timeout", "too slow"),
        TrialRecord.new(tasks[3], "skipped"),
    ]
    plan = [PlanEntry(**task.identity(), position=0, idle_passes=False) for task in tasks]
    summary = summarise(plan, {record.key: record for record in records})
    assert (summary.pass_rate, summary.mean_reward) == (0.2, 0.3)
    assert (summary.pass_hat_k, summary.missing) == ({"1": 0.2}, 1)
    perfect = summary.model_copy(update={"pass_rate": 1})
    assert mean_over_domains([summary, perfect]).pass_rate == 0.6


def test_the_interval_takes_the_task_as_its_unit():
    once = interval([(1, 1)] * 23 + [(0, 1)] * 27)
    assert once == pytest.approx([0.3297, 0.5960], abs=1e-4)  # Wilson's
    assert interval([(8, 8)] * 23 + [(0, 8)] * 27) == once


@pytest.mark.parametrize("trials", [1, 4])
def test_the_interval_covers_the_truth(trials):
    chance, covered = random.Random(trials), 0
    for _ in range(1000):
        rates = [chance.betavariate(0.6, 0.4) for _ in range(50)]
        low, high = interval(
            [(sum(chance.random() < rate for _ in range(trials)), trials) for rate in rates]
        )
        covered += low <= 0.6 <= high
    assert 930 <= covered <= 975


def test_with_unequal_trials_the_interval_is_about_the_rate_over_trials():
    low, high = interval([(4, 4)] * 20 + [(0, 1)] * 20)
    assert 0.5 < low < 0.8 < high
