from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.data.selection import sampled, shuffled
from pytest_taubench.schema.manifest import RandomOrder
from pytest_taubench.schema.task import TrialKey

TASKS = [TrialKey("shop", str(number)) for number in range(10)]
TRIALS = [TrialKey(*task.task, trial) for task in TASKS for trial in range(3)]


@given(st.integers(0, 2**53), st.integers(1, 12))
def test_a_sample_keeps_the_order_and_lies_within_the_next_larger_one(seed, size):
    sample = sampled(TASKS, size, seed)
    assert (len(sample), sample) == (min(size, 10), sorted(sample))
    assert set(sample) <= set(sampled(TASKS[::-1], size + 1, seed))


def test_every_task_is_as_likely_to_be_sampled_and_every_trial_to_come_first():
    drawn = Counter(task for seed in range(1000) for task in sampled(TASKS, 3, seed))
    assert all(250 < drawn[task] < 350 for task in TASKS)
    first = Counter(shuffled(TRIALS, RandomOrder(seed=n, by_task=False))[0] for n in range(900))
    assert all(12 < first[trial] < 50 for trial in TRIALS)


def test_an_order_by_task_keeps_each_tasks_trials_together():
    order = shuffled(TRIALS, RandomOrder(seed=1, by_task=True))
    assert [trial.trial for trial in order] == [0, 1, 2] * 10
    assert [trial.task for trial in order[::3]] == [trial.task for trial in order[2::3]]


def test_stored_runs_rely_on_these_very_draws():
    assert [task.task_id for task in sampled(TASKS, 3, 300)] == ["0", "4", "5"]
    order = shuffled(TRIALS, RandomOrder(seed=300, by_task=False))
    assert [trial.name for trial in order[:3]] == ["shop-7-trial1", "shop-0", "shop-8"]


def test_a_sample_is_of_each_domain_and_is_named_in_the_verdict(run, taubench):
    outcome = run(model="oracle", category="airline,retail", sample=3, fail_under=1)
    assert [each["tasks"] for each in outcome.ours["domains"].values()] == [3, 3]
    assert (
        "gate met: 6 of 6 passed (subset: a random 3 of each domain, by seed 300)" in outcome.text
    )
    listing = ("tasks", "--category=airline,retail", f"--data={run.data}", "--sample=3")
    listed = [line.split()[0] for line in taubench(*listing).text.splitlines()]
    assert listed == list(outcome.records)
    assert taubench(*listing, "--seed=1").text != taubench(*listing).text


def test_a_sample_that_leaves_nothing_out_is_no_subset(run):
    assert run(model="oracle", task="0", sample=20).ours["run"]["subset"] == ["tasks 0"]
