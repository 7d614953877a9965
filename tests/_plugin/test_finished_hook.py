"""`pytest_taubench_finished`, and the metrics that it is given."""

import json
import os
import re
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from pytest_taubench import load_run
from pytest_taubench.analysis.metrics import metrics
from tests.support.runs import report_on, run_of, used
from tests.support.shared import read

LOGS = """
    import json, os

    def pytest_taubench_finished(run):
        seen = run.metrics | {"process": os.getpid(), "records": len(run.records)}
        assert (run.folder / "summary.md").exists()
        with open("calls", "a") as file:
            print(json.dumps(seen), file=file)
"""


def only_call():
    [line] = Path("calls").read_text().splitlines()
    return json.loads(line)


def test_it_is_called_once_in_the_controlling_process(run, pytester):
    pytester.makeconftest(LOGS)
    outcome = run("-n2", task="0,1,2", model="oracle")
    assert outcome.status == 0
    assert only_call() == load_run(outcome.folder).metrics | {"process": os.getpid(), "records": 3}


def test_it_is_called_when_a_run_is_interrupted(run, pytester):
    interrupts = "def pytest_runtest_logfinish(): raise KeyboardInterrupt"
    pytester.makeconftest(f"{LOGS.replace('def ', 'async def ')}\n    {interrupts}")
    assert run("-p", "no:cacheprovider", task="0,1,2", model="oracle", apart=True).status == 2
    seen = only_call()
    assert (seen["cut_short"], seen["passed"], seen["missing"]) == (1, 1, 2)


@pytest.mark.parametrize("failure", ["raise OSError('no tracker')", "sys.exit('no tracker')"])
def test_one_that_raises_makes_the_run_red_until_a_resume_succeeds(
    run, server, pytester, taubench, monkeypatch, failure
):
    pytester.makeconftest(f"""
        import os, sys
        def pytest_taubench_finished(run):
            if not os.path.exists("mended"):
                {failure}
    """)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(job := pytester.path / "job.md"))
    red = run(task="0", out="run", fail_under=0.5)
    assert (red.status, red.counts(), red.ours["gate"]["met"]) == (1, (1, 0, 0), True)
    assert "your pytest_taubench_finished failed" in red.text and "no tracker" in red.text
    assert job.read_text().count("pytest_taubench_finished failed") == 1
    assert "no tracker" in read("run/summary.json")["run"]["failed_hook"]
    assert taubench("report", "run").status == 1

    server.seen.clear()
    Path("mended").touch()
    assert (run(task="0", out="run", resume=True).status, server.seen) == (0, [])
    assert taubench("report", "run").status == 0


def test_a_trackers_token_in_its_error_reaches_no_file(run, pytester, monkeypatch):
    monkeypatch.setenv("TRACKING_TOKEN", token := "dapi0a1b2c3d4e5f6a7b8c9d")
    pytester.makeconftest(f"def pytest_taubench_finished(): raise OSError('refused {token}')")
    outcome = run(task="0", model="oracle")
    stored = "".join(path.read_text() for path in outcome.folder.glob("*.*"))
    assert "refused ***" in stored and token not in stored + outcome.text


def test_metrics_are_numbers_under_plain_names_and_an_unknown_one_is_left_out():
    stored = run_of({"my shop/0": "pf", "my shop/1": "pp"})
    for record in stored.records.values():
        record.usage = used(10, cost=0.5) | used(1, "agent:guard", None)
    found = metrics(report_on(stored, fail_under=0.9))
    expected = {"pass_rate": 0.75, "pass_hat_2": 0.5, "gate_met": 0, "tokens": 44}
    expected |= {"domains/my_shop/passed": 3, "usage/agent/cost": 2, "usage/agent_guard/tokens": 4}
    assert found.items() >= expected.items() and "cost" not in found
    assert {type(value) for value in found.values()} == {int, float}
    assert all(re.fullmatch(r"[\w/-]+", name) for name in found)


def test_the_mlflow_example(run, example, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", mlflow := MagicMock())
    example("mlflow_tracking")
    outcome = run(task="0", model="oracle")
    mlflow.log_metrics.assert_called_once_with(load_run(outcome.folder).metrics)
    assert outcome.status == 0 and mlflow.log_artifact.call_args.args[0].is_file()
