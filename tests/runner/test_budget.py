import pytest

from pytest_taubench.config.gate_values import Budget
from pytest_taubench.llm.meter import Spend
from pytest_taubench.runner.coordinating.budget import BudgetTracker
from pytest_taubench.schema.usage import RoleUsage
from tests.support.runs import TASKS, used
from tests.support.server import Http


@pytest.mark.parametrize("flag", ["-n0", "-n2", "--taubench-concurrency=3"])
def test_a_spent_budget_starts_nothing_new_and_can_be_resumed(run, server, flag):
    config = {"limit": 12, "out": "run", "fail_under": 0.1}
    outcome = run(flag, budget="2k-tokens", **config)
    played = len(server.started())
    assert (outcome.status, outcome.counts(), outcome.ours["gate"]["met"]) == (
        2,
        (played, 0, 0),
        False,
    )
    assert 1 <= played <= 2
    assert run(budget="2k-tokens", resume=True, **config).summary["passed"] == played
    assert run(budget="1M tokens", resume=True, **config).status == 0
    assert len(server.started()) == 12


def test_a_budget_in_money_needs_prices(run, server):
    run(budget="$1").refused("needs prices for model")
    priced = run.models("openai-chat", prices={"input": 1000, "output": 0})
    assert run(budget="1usd", limit=3, **priced).summary["missing"] == 2


def test_a_skipped_own_test_cannot_hide_that_the_budget_cut_the_run(run, pytester):
    pytester.makepyfile(
        test_own="import pytest\n@pytest.mark.skip\n@pytest.mark.taubench\ndef test_it(taubench_result): ..."
    )
    outcome = run("test_own.py", limit=4, budget="500-tokens")
    assert (outcome.status, outcome.summary["passed"]) == (2, 1)
    assert "raise --taubench-budget" in outcome.text


def test_a_budget_that_can_no_longer_be_counted_stops_the_run(run, server):
    server.when("agent", Http(200, {"choices": [{"message": {"content": "Hmm."}}]}))
    assert "no usage" in run(limit=3, budget="1M-tokens").ours["run"]["stopped"]


@pytest.mark.parametrize("budget", [Budget(10, in_tokens=True), Budget(1, in_tokens=False)])
def test_stored_and_running_trials_count_together(budget):
    tracker = BudgetTracker(budget, {})
    tracker.add_stored(
        used(5, "user", cost=0.5) | {"agent": RoleUsage(cost=None)}
    )  # an own agent's
    assert tracker.stop_reason() is None
    tracker.add_in_flight(TASKS[0], Spend(used(5, "user", cost=0.5)))
    assert f"the budget of {budget} is spent" in tracker.stop_reason()
    assert tracker.take_all_unsaved() == {TASKS[0]: used(5, "user", cost=0.5)}
    assert tracker.take_unsaved(TASKS[0]) == {}


@pytest.mark.parametrize("budget", [None, Budget(10, in_tokens=True)])
def test_a_reply_without_usage_stops_only_a_run_that_has_a_budget(budget):
    tracker = BudgetTracker(budget, {})
    tracker.add_in_flight(TASKS[0], Spend(used(0, cost=None), is_reported=False))
    assert bool(tracker.stop_reason()) == bool(budget)
