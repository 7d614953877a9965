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
    expected = [
        "the simulator is user, not gpt-5.2",
        "the judge is judge, not gpt-4.1",
        "1 trial of each task, not 4",
    ]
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
    assert bool(departures("airline", user_model=simulator)) == departs


def departures(domain, variant="alltools", **models):
    given = {
        key: ModelConfig(id=name) for key, name in ({"user_model": "gpt-5.2"} | models).items()
    }
    config = RunConfig.model_construct(model=None, trials=4, retrieval_variant=variant, **given)
    return leaderboard.departures(config, [domain])


def test_another_judge_or_embedder_is_named_where_it_takes_part():
    assert departures("airline", judge_model="other", embedding_model="other") == []
    assert departures("retail", judge_model="gpt-4.1-2025-04-14") == []
    assert departures("banking_knowledge", embedding_model="text-embedding-3-large") == []
    assert departures(
        "banking_knowledge", "alltools-qwen", embedding_model="text-embedding-3-large"
    ) == ["the embedder is text-embedding-3-large, not qwen3-embedding-8b"]
