import errno
from dataclasses import replace

import pytest

from pytest_taubench.analysis.exit_status import SessionEnd
from pytest_taubench.config.gate_values import Budget
from pytest_taubench.llm.meter import Spend
from pytest_taubench.runner.collected import TrialTest
from pytest_taubench.runner.coordinating.schedule import MAXFAIL_REACHED, Schedule
from pytest_taubench.runner.events import BudgetSpent, Interrupt, Stop
from pytest_taubench.runner.planning.source import Action
from pytest_taubench.runner.session import ended_run
from pytest_taubench.schema.conversation import Annotation
from pytest_taubench.schema.manifest import StopReason
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.store import writer
from tests.support.runs import (
    TASKS,
    conversation,
    coordinator_of,
    errored,
    failed,
    new_run,
    passed,
    used,
)

FIRST, SECOND = TASKS[:2]


@pytest.fixture
def stored(tmp_path):
    return new_run(tmp_path)


def action(coordinator, task, worker="a", test="test"):
    return coordinator.assign(task, worker, test).action


def test_a_trial_is_played_once_whoever_asks(stored):
    coordinator = coordinator_of(stored)
    assert action(coordinator, FIRST) is Action.PLAY
    assert action(coordinator, FIRST, "b") is Action.WAIT
    coordinator.finish(failed(FIRST), conversation(FIRST))
    assert action(coordinator, FIRST, "b") is Action.NOTHING


def test_only_a_resume_tries_an_error_again_and_it_counts_what_was_paid(stored):
    coordinator, record = coordinator_of(stored), errored(FIRST)
    record.usage = used(7)
    coordinator.finish(record, conversation(FIRST, "infrastructure_error"))
    assert action(coordinator, FIRST) is Action.NOTHING
    assignment = coordinator_of(stored).assign(FIRST, "a", "test")
    assert (assignment.action, assignment.earlier_usage) == (Action.PLAY, used(7))


def test_a_dead_workers_saved_conversation_is_only_graded(stored):
    coordinator = coordinator_of(stored)
    for task in (FIRST, SECOND):
        action(coordinator, task)
    saved = replace(conversation(FIRST), annotation=Annotation(usage=used(7)))
    coordinator.save_conversation(FIRST, saved)
    assert coordinator.release_worker("a") == {FIRST, SECOND}
    assignment = coordinator.assign(FIRST, "b", "test")
    assert (assignment.action, assignment.conversation.as_simulation()) == (
        Action.GRADE,
        saved.as_simulation(),
    )
    assert assignment.earlier_usage == used(7)
    assert action(coordinator, SECOND, "b") is Action.PLAY


def test_a_reserved_trial_waits_for_its_test_unless_the_run_stops(stored):
    coordinator = coordinator_of(stored)
    for task in (FIRST, SECOND):
        coordinator.set_owner(TrialTest("first", task))
    assert action(coordinator, FIRST, test="later") is Action.WAIT
    assert action(coordinator, FIRST, test="first") is Action.PLAY
    coordinator.stop(MAXFAIL_REACHED)
    assert action(coordinator, SECOND, test="later") is Action.STOP


def test_a_spent_budget_starts_nothing_new_and_keeps_what_is_in_flight(stored):
    coordinator, events = coordinator_of(stored, budget=Budget(10, in_tokens=True)), []
    coordinator.subscribe(events.append)
    action(coordinator, FIRST)
    coordinator.spend(FIRST, Spend(used(9)))
    assert not events
    coordinator.spend(FIRST, Spend(used(1)))
    assert events == [BudgetSpent(), Stop(cancel=False)]
    assert action(coordinator, SECOND) is Action.STOP
    coordinator.finish(passed(FIRST), conversation(FIRST))
    coordinator.shut_down()
    run = ended_run(coordinator, SessionEnd())
    assert list(run.records) == [FIRST]
    assert "the budget of 10 tokens is spent" in run.manifest.stopped


def test_what_was_cut_off_counts_towards_a_resumes_budget(stored):
    budget = Budget(10, in_tokens=True)
    coordinator, events = coordinator_of(stored, budget=budget), []
    coordinator.spend(FIRST, Spend(used(10)))
    coordinator.shut_down()
    assert stored.manifest.other_usage == used(10)
    coordinator_of(stored, budget=budget).subscribe(events.append)
    assert events == [Stop(cancel=False)]


def test_the_schedule_stops_the_run_and_a_breakdown_outranks_it(stored):
    class OneIsEnough(Schedule):
        def stop_reason(self, record):
            return StopReason("verdict_sure", "decided")

    coordinator = coordinator_of(stored, OneIsEnough())
    coordinator.finish(passed(FIRST), None)
    assert coordinator.stop_reason.text == "decided"
    coordinator.finish(errored(SECOND, kind="refused"), None)
    assert coordinator.stop_reason.text == "user is refused"


def test_a_result_has_no_verdict_until_its_checks_ran_and_a_failed_check_stays(stored):
    stored.manifest.has_checks = True
    coordinator = coordinator_of(stored)
    coordinator.finish(passed(FIRST), conversation(FIRST))
    assert not coordinator.snapshot().records
    coordinator.record_failure(FIRST, ["too long"], None)
    coordinator.record_failure(FIRST, [], None)
    coordinator.record_checks_done(FIRST)
    record = coordinator.snapshot().records[FIRST]
    assert (record.status, record.correct, record.failed_checks) == ("failed", True, ["too long"])


def test_a_skip_hides_neither_a_result_nor_an_error(stored):
    stored.save_record(passed(FIRST))
    stored.save_record(errored(SECOND))
    coordinator = coordinator_of(stored)
    for task in TASKS[:3]:
        coordinator.record_unplayed(TrialRecord.new(task, "skipped"))
    assert [record.status for record in stored.records.values()] == ["passed", "error", "skipped"]


def test_a_full_disk_cancels_the_run_and_the_result_is_still_reported(stored, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer, "write_json", full)
    coordinator, events = coordinator_of(stored), []
    coordinator.subscribe(events.append)
    coordinator.finish(passed(FIRST), None)
    assert coordinator.record(FIRST) == passed(FIRST)
    coordinator.shut_down()
    assert events == [Stop(cancel=True), Stop(cancel=True), Interrupt()]
