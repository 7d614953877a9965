import csv

from tests.support.shared import RELEASED_RUN


def test_a_cell_cannot_start_a_formula(run, pytester):
    pytester.makeconftest(
        "import pytest\n@pytest.fixture(autouse=True)\ndef bad(): raise type('=cmd', (Exception,), {'__module__': 'builtins'})()"
    )
    with (run(task="0").folder / "results.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["fault_message"] == "'=cmd"


def test_each_roles_usage_follows_the_released_columns(regression):
    released = (RELEASED_RUN / "results.csv").read_text().splitlines()[0].split(",")
    with (regression.before.folder / "results.csv").open(newline="") as file:
        rows = {row["test"]: row for row in csv.DictReader(file)}
    row, usage = rows["retail-19"], regression.before.records["retail-19"]["usage"]
    assert list(row)[: len(released) + 3] == [
        *released,
        "agent_tokens",
        "agent_cost",
        "agent_seconds",
    ]
    for role in ("agent", "user", "judge"):
        assert int(row[f"{role}_tokens"]) == usage[role]["tokens"] > 0
        assert float(row[f"{role}_cost"]) == usage[role]["cost"] > 0
        assert float(row[f"{role}_seconds"]) == round(usage[role]["seconds"], 3)
    assert (row["reranker_tokens"], row["reranker_cost"]) == ("0", "0.0")
