import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.runner.collected import TrialTest
from pytest_taubench.runner.coordinating.schedule import MAXFAIL_REACHED, FailFast, LongestFirst
from pytest_taubench.schema.task import TrialKey
from tests.support.runs import TASKS, errored, failed, passed

BACKWARDS = """
    from pytest_taubench.runner import session
    from pytest_taubench.runner.coordinating.schedule import Schedule
    from pytest_taubench.schema.manifest import StopReason
    class Backwards(Schedule):
        def order(self, tasks): return tasks[::-1]
        def stop_reason(self, record): return StopReason("maxfail", "decided") if record.task_id == "10" else None
    session.choose_schedule = lambda *_: Backwards()
"""


@given(st.lists(st.integers(0, 20), max_size=60), st.integers(2, 8))
def test_the_longest_go_first_among_the_last_rounds_alone(lengths, slots):
    tasks = [TrialKey("shop", str(number)) for number in range(len(lengths))]
    length = {trial.task: each for trial, each in zip(tasks, lengths, strict=True)}
    ordered = LongestFirst(length, slots).order(tasks)
    assert sorted(ordered) == sorted(tasks)
    assert ordered[: -4 * slots] == tasks[: -4 * slots]
    last = [length[trial.task] for trial in ordered[-4 * slots :]]
    assert last == sorted(last, reverse=True)
    assert LongestFirst(length, 1).order(tasks) == tasks


def test_fail_fast_foresees_only_the_failures_that_pytest_will_count():
    plain, xfailing, unasserted, in_turn = TASKS
    schedule = FailFast(
        2,
        [
            TrialTest("a", plain, may_prefetch=True, asserts_reward=True),
            TrialTest("b", xfailing, may_prefetch=True),
            TrialTest("c", unasserted, may_prefetch=True),
            TrialTest("d", in_turn, asserts_reward=True),
        ],
    )
    for record in (passed(plain), failed(xfailing), failed(in_turn), errored(unasserted)):
        assert schedule.stop_reason(record) is None
    assert schedule.stop_reason(failed(plain)) == MAXFAIL_REACHED


@pytest.mark.parametrize("mode", ["-n0", "--taubench-concurrency=2", "-n2"])
def test_a_new_schedule_orders_and_ends_a_run_in_every_mode(run, pytester, mode):
    pytester.makeconftest(BACKWARDS)
    outcome = run(mode, model="oracle", limit=12, apart=True)
    assert (outcome.status, outcome.ours["run"]["stopped"]) == (2, "decided")
    played = {path.stem for path in outcome.folder.glob("records/retail/*.json")}
    assert {"10", "11"} <= played
    assert not {"0", "1"} & played
