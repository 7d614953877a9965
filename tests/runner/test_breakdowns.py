import pytest

from pytest_taubench.runner.coordinating.breakdowns import BreakdownWatch
from pytest_taubench.schema.task import TrialKey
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
    assert not any(stops(BreakdownWatch({record.key: record for record in records}), records))


def rejected(task, message="HTTP 400: no", kind="bad_request"):
    record = errored(task, kind=kind)
    record.fault.message = message
    return record


def test_the_same_4xx_stops_it_after_three_tasks():
    same = [rejected(task, f"HTTP 400: no (request r{n}x)") for n, task in enumerate(TASKS[:3])]
    assert stops(BreakdownWatch({}), same) == [False, False, True]
    unlike = [rejected(task, word) for task, word in zip(TASKS, "abcd", strict=True)]
    assert not any(stops(BreakdownWatch({}), unlike))
    trials_of_one = [rejected(TrialKey("shop", "0", trial)) for trial in range(4)]
    assert not any(stops(BreakdownWatch({}), trials_of_one))


def test_moderation_stops_it_only_if_no_conversation_gets_a_word():
    records = [rejected(task, kind="moderation") for task in TASKS[:3]]
    assert stops(BreakdownWatch({}), records) == [False, False, True]
    for record in records:
        record.usage = used(1, "user")
    assert not any(stops(BreakdownWatch({}), records))
