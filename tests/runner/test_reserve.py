"""A budget's reserve, with conversations that take turns at one request each."""

import random

import pytest

from pytest_taubench.config.gate_values import Budget
from pytest_taubench.llm.meter import Spend
from pytest_taubench.runner.coordinating.budget import BudgetTracker, Reserve
from pytest_taubench.schema.task import TrialKey
from tests.support.runs import TASKS, passed, used
from tests.support.scenes import meet
from tests.support.server import Http
from tests.support.shared import read

SUM = '{"expression": "1 + 1"}'


def tokens_of(usage):
    return sum(each["tokens"] for each in usage.values())


def conversations(seed, count, scale=1.0):
    """Each is the tokens of its requests, which grow with its history. A few are very long."""
    chance = random.Random(seed)
    lengths = [min(100, 2 + int(chance.lognormvariate(2.3, 0.7))) for _ in range(count)]
    return [[int(scale * (4000 + 300 * turn)) for turn in range(length)] for length in lengths]


def play(requests, amount, slots):
    """Returns the tokens spent, the rounds that it took, and whether it had to cut off."""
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
    together = meet(server, 8)
    assert run(budget="100M-tokens", concurrency=8, limit=8).status == 0
    assert not together.broken
