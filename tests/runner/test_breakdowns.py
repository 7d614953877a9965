import pytest

from pytest_taubench.runner.breakdowns import BreakdownWatch
from tests.support.runs import TASKS, errored, passed, used


def stops(watch, records):
    return [bool(watch.stop_reason(record)) for record in records]


@pytest.mark.parametrize("kind", ["refused", "unreachable", "bad_parameter"])
def test_a_lasting_fault_stops_the_run_at_once(kind):
    watch = BreakdownWatch({})
    assert watch.stop_reason(errored(TASKS[0], kind=kind)) == f"user is {kind}"
    assert watch.met_bad_parameter == (kind == "bad_parameter")


def test_three_silences_in_a_row_stop_it_and_an_answer_starts_the_count_again():
    silent, answered = errored(TASKS[0]), passed(TASKS[1])
    answered.usage = used(1, "user")
    records = [silent, silent, answered, silent, silent, silent]
    assert stops(BreakdownWatch({}), records) == [False] * 5 + [True]


def test_a_role_that_answered_and_then_timed_out_is_not_dead():
    slow = errored(TASKS[0], kind="timeout")
    assert stops(BreakdownWatch({}), [slow] * 3) == [False, False, True]
    slow.usage = used(1, "user")
    assert not any(stops(BreakdownWatch({}), [slow] * 3))


def test_tasks_that_erred_in_the_same_way_before_prove_nothing():
    records = [errored(task) for task in TASKS]
    assert not any(stops(BreakdownWatch({record.task: record for record in records}), records))
