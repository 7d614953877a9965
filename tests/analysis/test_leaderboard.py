import pytest

from pytest_taubench.analysis import leaderboard
from pytest_taubench.schema.run_config import ModelConfig, RunConfig
from tests.support.needs import needs


@needs("reference")
def test_the_tag_and_upstreams_main_branch_compare_with_the_leaderboard(run, server):
    server.domain = "airline"
    outcome = run(concurrency=8)
    assert outcome.ours["leaderboard"]["comparable"]
    assert "\ncomparable with the τ³ leaderboard" in outcome.text


def test_departures_from_upstreams_advice_are_named(run, taubench):
    outcome = run(task="0")
    expected = ["the simulator is user, not gpt-5.2", "1 trial of each task, not 4"]
    assert outcome.ours["leaderboard"]["departures"] == expected
    doctor = taubench("doctor", run.arguments(task="0")[0][0])
    for text in (outcome.text, doctor.text, (outcome.folder / "summary.md").read_text()):
        assert "; ".join(expected) in text


@pytest.mark.parametrize(
    ("simulator", "departs"),
    [
        ("gpt-5.2", False),
        ("openai/gpt-5.2-2025-12-11", False),
        ("gpt-5.2-mini", True),
        ("gpt-5.25", True),
    ],
)
def test_the_advised_simulator_in_any_spelling(simulator, departs):
    config = RunConfig.model_construct(user_model=ModelConfig(id=simulator), trials=4)
    assert bool(leaderboard.departures(config)) == departs
