"""A whole run through the runner alone, with no pytest session."""

import contextlib
import json

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.agents.choice import choose_agent
from pytest_taubench.analysis.exit_status import SessionEnd, exit_status
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.llm.trial_errors import Cancelled
from pytest_taubench.runner.collected import Collected, TrialTest
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.runner.coordinating.schedule import LongestFirst
from pytest_taubench.runner.opening.preflight import servers_of
from pytest_taubench.runner.opening.prepare import prepare_run
from pytest_taubench.runner.planning.checks import check_plan
from pytest_taubench.runner.planning.plan import Plan, UserCode
from pytest_taubench.runner.session import ended_run
from pytest_taubench.runner.workers import trial
from pytest_taubench.runner.workers.setup import WorkerSetup
from pytest_taubench.runner.workers.worker import TrialRunner, TrialRunnerConfig
from tests.support.runs import conversation
from tests.support.server import error


@pytest.fixture
def plan_of(tmp_path, data, server):
    def plan_of(**config):
        models = {
            f"{role}_model": {"id": role, "base_url": server.url} for role in ("user", "judge")
        }
        base = {"category": "retail", "sample_ids": "0,19", "data": str(data), **models}
        config = base | {"model": {"id": "agent", "base_url": server.url}} | config
        return Plan(resolve_settings({"config": json.dumps(config)}, {}, tmp_path), UserCode())

    return plan_of


@contextlib.contextmanager
def runner_of(plan, cwd):
    with contextlib.ExitStack() as cleanup:
        collected = Collected([TrialTest(task.name, task) for task in plan.tested], [])
        run, preflight = prepare_run(check_plan(plan, cwd), collected, [], 1, cleanup, print)
        definitions = plan.selection.definitions
        schedule = LongestFirst({}, slots=1)
        coordinator = Coordinator(run, definitions, plan.source, schedule, preflight=preflight)
        agent = choose_agent(plan.settings, None, warn=print)
        worker = TrialRunnerConfig(WorkerSetup.of(plan), agent, plan.prepared_engine)
        runner = TrialRunner(worker, coordinator, coordinator.servers)
        cleanup.callback(runner.close)
        yield runner


def test_a_plan_holds_the_chosen_trials_and_the_roles_that_they_need(plan_of):
    plan = plan_of(trials=2, shard="2/2")
    assert [task.name for task in plan.tested] == ["retail-19", "retail-19-trial1"]
    assert plan.roles == ["agent", "user", "judge"]
    assert plan_of(model="oracle").roles == []


def test_a_plan_that_cannot_be_kept_is_refused_before_any_request(plan_of, server):
    with pytest.raises(Refusal, match="needs prices"):
        servers_of(plan_of(budget="1usd"))
    assert not server.seen


def test_each_trial_is_played_once_and_the_run_is_judged(plan_of, tmp_path, server):
    plan = plan_of(fail_under=1)
    with runner_of(plan, tmp_path) as runner:
        for task in plan.tested * 2:
            runner.ensure_result(task, task.name)
    report = build_report(ended_run(runner.coordinator, SessionEnd()), plan.settings.gates, None)
    assert (report.summary.passed, len(server.started()), exit_status(report)) == (2, 2, 0)


def test_a_conversation_whose_grading_failed_is_only_graded_on_a_resume(plan_of, tmp_path, server):
    plan = plan_of(sample_ids="19", out="run", resume=True)
    [task] = plan.tested
    server.when("judge", error(400, "no"))
    for status in ("error", "passed"):
        with runner_of(plan, tmp_path) as runner:
            runner.ensure_result(task, "test")
        assert runner.coordinator.record(task).status == status
        server.intercept = lambda seen: None
    assert len(server.started()) == 1


def test_a_cancelled_trial_leaves_no_record_and_is_free_again(plan_of, tmp_path, server):
    plan = plan_of()
    with runner_of(plan, tmp_path) as runner:
        server.when("agent", lambda seen: runner.cancel())
        with pytest.raises(Cancelled):
            runner.ensure_result(plan.tested[0], "test")
    assert not runner.coordinator.run.records
    assert not runner.coordinator.release_worker("main")


def test_an_ending_that_says_nothing_of_the_agent_is_an_error(plan_of, tmp_path, monkeypatch):
    plan = plan_of()
    task = plan.tested[0]
    monkeypatch.setattr(trial, "play", lambda *_: conversation(task, "user_error"))
    with runner_of(plan, tmp_path) as runner:
        runner.ensure_result(task, "test")
    record = runner.coordinator.record(task)
    assert (record.status, record.fault.message) == ("error", "tau2 ended it as user_error")
