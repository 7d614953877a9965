import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.dependable_suites import TRIALS, UNCHANGED_SUITES
from benchmarks.gate_power import red_share, simulated_pairs, verdict
from pytest_taubench.analysis import paired


@pytest.mark.parametrize("trials", [(1, 1), (4, 4), (4, 1), (1, 4)])
def test_an_unchanged_model_is_red_in_at_most_one_run_in_twenty(trials):
    assert red_share(50, trials, 0, 1000) <= 0.05


def test_a_real_drop_is_caught():
    assert red_share(114, (4, 4), 0.1, 100) >= 0.8


def test_one_trial_gives_mcnemars_exact_test():
    pairs = [((1, 1), (0, 1))] * 8 + [((0, 1), (1, 1))] * 2 + [((1, 1), (1, 1))] * 40
    assert paired.p_value(pairs) == pytest.approx(56 / 1024)


def test_a_few_broken_tasks_are_a_drop_on_these_tasks_but_not_on_their_like():
    pairs = [((8, 8), (0, 8))] * 3 + [((0, 8), (8, 8))] + [((8, 8), (8, 8))] * 46
    assert paired.p_value(pairs) < 0.001
    assert paired.p_value_over_tasks(pairs) == 5 / 16
    assert paired.p_value([((4, 4), (0, 4))] * 2) == pytest.approx(1 / 70**2)


@pytest.mark.parametrize("true_drop", [-0.2, 0, 0.2])
@pytest.mark.parametrize(("tasks", "trials"), [(50, 4), (114, 1)])
def test_the_detectable_drop_is_caught_about_four_times_in_five(tasks, trials, true_drop):
    chance = random.Random(0)
    runs = [simulated_pairs(chance, tasks, (trials, trials), abs(true_drop)) for _ in range(50)]
    if true_drop < 0:
        runs = [[pair[::-1] for pair in pairs] for pairs in runs]
    claimed = fmean(paired.detectable_drop(pairs, 0.05, 0) for pairs in runs)
    assert 0.75 <= red_share(tasks, (trials, trials), claimed, 200) <= 0.96


def suite(broke, passed, failed=0, trials=1):
    whole, none = (trials, trials), (0, trials)
    return [(whole, none)] * broke + [(whole, whole)] * passed + [(none, none)] * failed


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        (suite(5, 1), "unmet"),
        (suite(4, 0, 2), "inconclusive"),
        (suite(3, 16), "inconclusive"),  # 15.8 points
        (suite(3, 17), "met"),  # 15 points
        (suite(2, 4), "met"),  # 33 points, but two trials
        (suite(1, 5, trials=2), "met"),
        (suite(1, 5, trials=4), "unmet"),
        (suite(2, 13, trials=4), "unmet"),
        (suite(1, 0, 113), "inconclusive"),
        (suite(0, 0, 6), "met"),
        (suite(1, 3), "inconclusive"),
    ],
)
def test_what_each_drop_means(tasks, expected):
    assert verdict(tasks) == expected


def test_a_tolerance_moves_the_large_drop_but_never_excuses_losing_every_pass():
    assert paired.doubt(suite(3, 7), 0.05, tolerance=0.14)
    assert not paired.doubt(suite(3, 7), 0.05, tolerance=0.15)
    assert paired.doubt(suite(1, 0, 9), 0.05, tolerance=0.5)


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
    for tasks in (suite(4, 0, 2), suite(3, 16), suite(1, 3)):
        copies = -(-paired.tasks_to_show(tasks, 0.05, 0) // len(tasks))
        assert verdict(tasks * copies) == "unmet"


def test_an_unchanged_model_on_a_small_plan_is_seldom_red():
    assert red_share(10, (4, 4), 0, 500) <= 0.1


@pytest.mark.parametrize("rates", UNCHANGED_SUITES.values(), ids=list(UNCHANGED_SUITES))
def test_an_unchanged_suite_seldom_shows_a_drop_or_lost_tasks(rates):
    chance = random.Random(0)

    def played(rate):
        return sum(chance.random() < rate for _ in range(TRIALS)), TRIALS

    runs = [[(played(rate), played(rate)) for rate in rates] for _ in range(400)]
    shown = [verdict(run) == "unmet" or paired.shows_lost_tasks(run, 0.05, 0) for run in runs]
    assert fmean(shown) <= 0.05
