import pytest

from pytest_taubench.runner.planning.scripted_trials import script_passes
from pytest_taubench.schema.task import TaskKey
from tests.support.data import IDLE_PASSES, IDLE_PASSES_IN_TAU3
from tests.support.needs import needs
from tests.support.trials import definitions, load_engine


@pytest.mark.slow
def test_oracle_passes_everything_with_no_endpoint(run, server):
    outcome = run(
        model="oracle", category="airline,retail,telecom", user_model=None, judge_model=None
    )
    assert (outcome.status, outcome.counts(), server.seen) == (0, (278, 0, 0), [])
    assert "tests no model" in outcome.ours["notices"][0]
    assert "count as met" in outcome.text


@pytest.mark.parametrize(
    ("config", "size"),
    [
        ({"category": "telecom-workflow", "sample": 15}, 15),
        ({"category": "all", "solo_mode": True, "sample": 15}, 30),
        pytest.param({"category": "telecom-workflow"}, 114, marks=needs("full")),
        pytest.param({"category": "all", "solo_mode": True}, 228, marks=needs("full")),
        pytest.param({"category": "banking_knowledge"}, 97, marks=needs("reference")),
    ],
)
def test_oracle_passes_the_other_modes(run, config, size):
    assert run(model="oracle", **config).counts() == (size, 0, 0)


@pytest.mark.parametrize(
    "passes", [IDLE_PASSES, pytest.param(IDLE_PASSES_IN_TAU3, marks=needs("tau3-data"))]
)
def test_what_idle_passes(server, passes):
    server.domain = "airline"
    engine, tasks = load_engine(server), definitions(server.data, "airline")
    found = {
        int(name)
        for name in tasks
        if script_passes("idle", engine, TaskKey("airline", name), tasks[name])
    }
    assert found == passes


def test_idle_passes_the_floor(run):
    outcome = run(model="idle", category="airline", task="0,1,3,4")
    assert [record["correct"] for record in outcome.records.values()] == [True, True, False, True]
    assert outcome.summary["floor"] == outcome.summary["pass_rate"] == 3 / 4
