import pytest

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
    assert 2 <= played <= 5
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
