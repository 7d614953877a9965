import subprocess
import sys

import pytest

from tests.support.examples import EXAMPLES
from tests.support.protocols import Say


@pytest.mark.parametrize("flag", ["-n0", "-n2", "--taubench-concurrency=4"])
def test_the_own_agent_example(run, server, example, flag):
    example("own_agent")
    outcome = run(flag, task="0,1,19")
    assert (outcome.counts(), outcome.ours["agent"]) == ((3, 0, 0), "own")
    assert all("our support agent" in seen.messages[0]["content"] for seen in server.asked("agent"))
    assert outcome.summary["usage"]["agent"]["requests"] == len(server.asked("agent"))


@pytest.mark.parametrize(("model", "flag", "passed"), [("oracle", "-n2", 5), ("idle", "-n0", 0)])
def test_the_own_domain_example(run, own_domain, model, flag, passed):
    outcome = run(flag, "-m", "smart_lock", category="smart_lock", model=model)
    assert (outcome.counts(), outcome.summary["floor"]) == ((passed, 5 - passed, 0), 0)


def test_the_own_checks_example(run, example):
    example("own_checks")
    outcome = run(model="oracle", task="0,10", fail_under=0.5)
    record = outcome.records["retail-10"]
    assert (record["status"], record["correct"], record["reward"]) == ("failed", True, 1)
    assert record["failed_checks"] == ["the agent handed the customer over"]
    assert (outcome.ours["gate"]["met"], outcome.status) == (True, 1)


@pytest.mark.parametrize("flag", ["-n0", "-n2", "--taubench-concurrency=4"])
def test_the_own_tests_example(run, server, example, flag):
    example("own_tests")
    server.when("agent", lambda seen: Say("") if "<<105>>" in seen.messages[2]["content"] else None)
    outcome = run(flag, "test_retail.py", task="0,64,105")
    summary = outcome.summary
    assert sorted(outcome.outcomes.values()) == ["passed"] * 2 + ["skipped"] * 2 + ["xfailed"] * 2
    assert (summary["passed"], summary["skipped"], summary["xfailed"], summary["pass_rate"]) == (
        1,
        1,
        1,
        1 / 3,
    )
    assert (outcome.status, len(server.started())) == (0, 2)


def test_the_dashboard_example(run):
    reports = [
        run(model=name, category="airline", task="0,1,3,4").report_path
        for name in ("idle", "oracle")
    ]
    reports.append(run("taubench::test_task[none]", task="0").report_path)  # refused
    page = subprocess.check_output(
        [sys.executable, EXAMPLES / "dashboard/dashboard.py", *reports], text=True
    )
    assert page.index("idle: 75.0%") < page.index("oracle: 100.0%")
