import random
from types import SimpleNamespace

import pytest

from pytest_taubench.config.gate_values import Budget
from pytest_taubench.llm.meter import Spend
from pytest_taubench.runner.coordinating import budget as budgeting
from pytest_taubench.runner.coordinating.budget import BudgetTracker, Reserve
from pytest_taubench.schema.servers import PriceTier, Pricing, ServerInfo
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import RoleUsage
from tests.support.runs import TASKS, errored, passed, used
from tests.support.scenes import meet
from tests.support.server import Http
from tests.support.shared import read

SUM = '{"expression": "1 + 1"}'


@pytest.mark.parametrize("flag", ["-n2", "--taubench-concurrency=3"])
def test_a_spent_budget_starts_nothing_new_in_parallel(run, server, flag):
    outcome = run(flag, budget="2k-tokens", limit=12, fail_under=0.1)
    played = len(server.started())
    assert (outcome.status, outcome.counts(), outcome.ours["gate"]["met"]) == (
        2,
        (played, 0, 0),
        False,
    )
    assert 1 <= played <= 2


def test_a_spent_budget_stays_spent_until_a_resume_raises_it(run, server):
    config = {"limit": 2, "out": "run", "resume": True, "fail_under": 0.1}
    for _ in range(2):
        outcome = run(budget="500-tokens", **config)
        assert (outcome.status, outcome.counts(), outcome.ours["gate"]["met"]) == (
            2,
            (1, 0, 0),
            False,
        )
    assert (run(budget="1M tokens", **config).status, len(server.started())) == (0, 2)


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


def tokens_of(usage):
    return sum(each["tokens"] for each in usage.values())


def conversations(seed, count, scale=1.0):
    """Each is the tokens of its requests, which grow with its history. A few are very long."""
    chance = random.Random(seed)
    lengths = [min(100, 2 + int(chance.lognormvariate(2.3, 0.7))) for _ in range(count)]
    return [[int(scale * (4000 + 300 * turn)) for turn in range(length)] for length in lengths]


def play(requests, amount, slots):
    """Conversations take turns at one request each.

    Returns the tokens spent, the rounds that it took, and whether it had to cut off.
    """
    tracker = BudgetTracker(Budget(amount, in_tokens=True), {})
    waiting = [(TrialKey("shop", str(n)), each[::-1]) for n, each in enumerate(requests)][::-1]
    in_flight, spent, rounds = {}, 0, 0
    while in_flight or (waiting and not tracker.stop_reason()):
        while waiting and len(in_flight) < slots and not tracker.stop_reason():
            if not tracker.admits(waiting[-1][0], in_flight):
                break
            in_flight.update([waiting.pop()])
        rounds += 1
        for task, left in list(in_flight.items()):
            if tracker.holds_back(task, in_flight):
                continue
            spent += left[-1]
            tracker.add_in_flight(task, Spend(used(left.pop())))
            if not left:
                tracker.finish(passed(task))
                del in_flight[task]
            if tracker.cut_off_reason(in_flight):
                return spent, rounds, True
    return spent, rounds, False


@pytest.mark.parametrize("amount", [100_000, 1_000_000, 4_000_000, 10_000_000])
@pytest.mark.parametrize("seed", range(4))
def test_a_budget_is_used_up_and_kept_without_cutting_anything_off(seed, amount):
    requests = conversations(seed, 300)
    spent, _, was_cut_off = play(requests, amount, slots=32)
    assert amount <= spent <= amount + max(0.2 * amount, *map(sum, requests))
    assert not was_cut_off


def test_a_run_far_from_its_budget_is_not_slowed():
    requests = conversations(0, 200)
    total, unlimited, _ = play(requests, 1e18, slots=32)
    assert play(requests, 2 * total, slots=32)[:2] == (total, unlimited)


def test_conversations_that_all_turn_dear_at_once_are_cut_off():
    requests = conversations(0, 100, scale=0.01) + [[4000] * 50] * 64
    spent, _, was_cut_off = play(requests, 1_000_000, slots=32)
    assert was_cut_off
    assert 1_000_000 <= spent <= 1_200_000


@pytest.mark.slow
def test_some_endless_conversations_finish_and_a_resume_learns_from_the_others(run, server):
    def loop(seen):  # to max_steps, for 2.9M tokens
        call = {"id": f"c{seen.own_turns}", "function": {"name": "calculate", "arguments": SUM}}
        usage = {"prompt_tokens": 3500 + 500 * seen.own_turns, "completion_tokens": 0}
        return Http(200, {"choices": [{"message": {"tool_calls": [call]}}], "usage": usage})

    server.when("agent", loop)
    config = {"limit": 8, "concurrency": 8, "out": "run", "resume": True}
    first = run(budget="4M-tokens", **config)
    cut_off = tokens_of(first.ours["run"]["other_usage"])
    assert (first.status, first.summary["failed"] > 0, cut_off > 100_000) == (2, True, True)
    assert tokens_of(first.summary["usage"]) + cut_off <= 4e6 + 2.9e6
    assert read("run/run.json")["dearest_cut_off"].keys() == {"retail"}
    second = run(budget="8M-tokens", **config)
    assert second.summary["failed"] > first.summary["failed"]
    assert tokens_of(second.ours["run"]["other_usage"]) - cut_off < 1000  # the preflight


def test_what_was_cut_off_is_reserved_for():
    def admits(*cut_off):
        tracker = BudgetTracker(Budget(5_000_000, in_tokens=True), {})
        for tokens in cut_off:
            tracker.add_cut_off("shop", used(tokens))
        return tracker.admits(TASKS[0], TASKS[1:2])

    assert (admits(), admits(2_000_000)) == (True, False)


def test_one_huge_request_cuts_nothing_off():
    requests = conversations(0, 64)
    requests[3][1] = 200_000
    total = sum(map(sum, requests))
    spent, _, was_cut_off = play(requests, 1.1 * total, slots=32)
    assert (spent, was_cut_off) == (total, False)


def test_those_that_wait_start_in_the_order_in_which_they_asked():
    reserve, (playing, second, third, _) = Reserve(guessed_request=1), TASKS
    assert [reserve.admits(task, [playing], left=75) for task in (second, third)] == [False] * 2
    assert [reserve.admits(task, [], left=75) for task in (third, second)] == [False, True]


def test_a_small_budget_at_high_concurrency_is_kept_over_http(run, server):
    priced = run.models("openai-chat", prices={"input": 50, "output": 50})
    outcome = run(budget="$0.25", concurrency=32, limit=40, **priced)
    costs = [
        sum(u["cost"] for u in record["usage"].values()) for record in outcome.records.values()
    ]
    assert (outcome.status, len(costs)) == (2, len(server.started()))
    assert 0.2 < sum(costs) <= 0.25 + max(costs)


def test_a_large_budget_starts_every_conversation_at_once(run, server):
    together = meet(server, 3)
    assert run(budget="100M-tokens", concurrency=3, limit=3).status == 0
    assert not together.broken


def tracker_of(amount, *requests):
    """Each of `requests` lists the tokens that one of the `TASKS` has spent so far."""
    tracker = BudgetTracker(Budget(amount, in_tokens=True), {})
    for task, each in zip(TASKS, requests, strict=False):
        for tokens in each:
            tracker.add_in_flight(task, Spend(used(tokens)))
    return tracker


def held(tracker, in_flight=TASKS[:3]):
    return [task.task_id for task in in_flight if tracker.holds_back(task, in_flight)]


def test_the_furthest_goes_on_alone_once_one_more_request_of_each_would_spend_the_budget():
    assert held(tracker_of(71, [10], [10, 10], [10])) == []
    tracker = tracker_of(70, [10], [10, 10], [10])
    assert held(tracker) == ["0", "2"]
    tracker.add_in_flight(TASKS[0], Spend(used(15)))  # its request was already sent
    assert held(tracker) == ["0", "2"]
    assert held(tracker, [TASKS[0], TASKS[2]]) == ["2"]  # the favoured one's worker died


@pytest.mark.parametrize(("last_request", "then_held"), [(20, ["2"]), (30, [])])
def test_another_goes_on_alone_only_while_some_budget_is_left(last_request, then_held):
    tracker = tracker_of(70, [10], [10, 10], [10])
    held(tracker)
    tracker.add_in_flight(TASKS[1], Spend(used(last_request)))
    tracker.finish(passed(TASKS[1]))
    assert held(tracker, [TASKS[0], TASKS[2]]) == then_held


def test_one_that_goes_on_alone_is_waited_for_only_while_it_spends(monkeypatch):
    clock = SimpleNamespace(now=1000, monotonic=lambda: clock.now)
    monkeypatch.setattr(budgeting, "time", clock)
    tracker = tracker_of(40, [10], [10, 10], [10])
    for spender, then_held in ((1, ["0", "2"]), (1, ["0", "2"]), (0, ["0", "2"]), (0, [])):
        clock.now += 100
        tracker.add_in_flight(TASKS[spender], Spend(used(1)))
        assert held(tracker) == then_held


@pytest.mark.parametrize(
    ("spent", "requests", "is_cut_off"),
    [
        (110, [[6], [5], [5]], False),  # 20% over, after one more request of each
        (111, [[6], [5], [5]], True),
        (110, [[21, 20], [20, 20], [30]], False),  # over by what the dearest will have cost
        (111, [[21, 20], [20, 20], [30]], True),
    ],
)
def test_the_rest_are_cut_off_only_if_they_would_go_far_over(spent, requests, is_cut_off):
    tracker = tracker_of(100, *requests)
    tracker.add_stored(used(spent - sum(map(sum, requests))))
    assert tracker.cut_off_reason(TASKS[:3]) is None  # while the furthest goes on alone
    tracker.finish(passed(TASKS[0]))
    assert bool(tracker.cut_off_reason(TASKS[1:3])) == is_cut_off


def test_a_cost_that_is_unknown_stops_a_run_with_a_budget_in_money():
    tracker = BudgetTracker(Budget(1, in_tokens=False), {})
    tracker.add_in_flight(TASKS[0], Spend(used(5, cost=None)))
    assert "a request's cost is unknown" in tracker.stop_reason()
    tracker.add_cut_off("shop", used(5, cost=None))
    tracker.add_stored_record(passed(TASKS[2]).model_copy(update={"usage": used(5, cost=None)}))
    assert tracker.admits(TASKS[1], TASKS[:1])
    assert (held(tracker), tracker.cut_off_reason(TASKS[:1])) == ([], None)


@pytest.mark.parametrize(
    ("record", "tokens", "admits"), [(passed, 10, True), (passed, 400, False), (errored, 10, False)]
)
def test_a_resume_reserves_by_what_its_finished_trials_cost(record, tokens, admits):
    tracker = tracker_of(1000)
    tracker.add_stored_record(record(TASKS[0]).model_copy(update={"usage": used(tokens)}))
    assert tracker.admits(TASKS[1], TASKS[2:3]) == admits


@pytest.mark.parametrize(
    ("role", "requests", "admits"), [("agent", 10, True), ("agent", 1, False), ("user", 10, False)]
)
def test_a_request_is_guessed_until_an_agent_has_answered(role, requests, admits):
    tracker = tracker_of(5000)
    tracker.add_in_flight(TASKS[0], Spend({role: RoleUsage(requests=requests, tokens=100)}))
    assert tracker.admits(TASKS[1], TASKS[:1]) == admits


def priced_at(dollars):
    tier = PriceTier(input=dollars, output=0, cached_input=0, cache_write=0)
    return ServerInfo(pricing=Pricing(source="your config", tiers=[tier]))


@pytest.mark.parametrize(("dollars", "admits"), [(4.1, True), (3.9, False)])
def test_a_budget_in_money_guesses_a_request_at_the_dearest_price(dollars, admits):
    servers = {"agent": priced_at(2), "user": priced_at(1)}
    tracker = BudgetTracker(Budget(dollars, in_tokens=False), servers)
    assert tracker.admits(TASKS[0], TASKS[1:2]) == admits


def test_usage_that_counts_no_request_is_reserved_for_as_one():
    tracker = tracker_of(5000)
    tracker.add_in_flight(TASKS[0], Spend({"agent": RoleUsage(requests=0, tokens=100)}))
    assert not tracker.admits(TASKS[1], TASKS[:1])
