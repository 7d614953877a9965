import random
from statistics import fmean

import pytest

from benchmarks.gate_power import red_share, simulated_pairs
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
