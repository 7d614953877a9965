import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.analysis.history import change_in


@pytest.mark.parametrize(
    ("passes", "trials", "expected"),
    [
        ("1111", 1, None),
        ("1010", 1, None),
        ("101", 1, None),
        ("1100", 1, (2, 4, True, False)),
        ("11110000", 1, (4, 8, True, True)),
        ("04", 4, (1, 2, False, True)),
        ("43", 4, None),
        ("4412", 4, (2, 4, True, False)),
        ("4410", 4, (2, 4, True, True)),
        ("440044", 4, (2, 4, True, True)),
        ("4040", 4, None),
        ("8088880", 8, (6, 7, True, True)),
        ("303", 3, (1, 2, True, True)),
        ("2022", 2, (1, 2, True, False)),
        ("1" * 15 + "0" + "1" * 15, 1, None),
    ],
)
def test_what_counts_as_a_change(passes, trials, expected):
    change = change_in([(int(digit), trials) for digit in passes])
    assert (change and (change.start, change.end, change.broke, change.significant)) == expected


@pytest.mark.parametrize(("runs", "trials"), [(2, 8), (4, 4), (8, 1), (30, 4)])
def test_a_task_that_is_only_flaky_is_seldom_called_surely_changed(runs, trials):
    chance = random.Random(runs)
    changes = [
        change_in([(chance.getrandbits(trials).bit_count(), trials) for _ in range(runs)])
        for _ in range(1000)
    ]
    assert sum(bool(change and change.significant) for change in changes) <= 50


@given(st.lists(st.tuples(st.integers(0, 4), st.just(4)), min_size=1, max_size=8))
def test_passing_and_failing_are_treated_alike(outcomes):
    change = change_in(outcomes)
    mirrored = change_in([(trials - passes, trials) for passes, trials in outcomes])
    assert bool(change) == bool(mirrored)
    if change:
        assert (mirrored.start, mirrored.end, mirrored.broke) == (
            change.start,
            change.end,
            not change.broke,
        )
