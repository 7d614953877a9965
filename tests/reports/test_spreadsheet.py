import csv


def test_a_cell_cannot_start_a_formula(run, pytester):
    pytester.makeconftest(
        "import pytest\n@pytest.fixture(autouse=True)\ndef bad(): raise type('=cmd', (Exception,), {'__module__': 'builtins'})()"
    )
    with (run(task="0").folder / "results.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["fault_message"] == "'=cmd"
