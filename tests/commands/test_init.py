import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.backends import edit, one_turn_customer
from tests.support.needs import needs
from tests.support.protocols import Say

WORKFLOW = Path(".github/workflows/taubench.yml")


def test_the_project_is_green_with_no_key_and_its_agent_plays(
    run, server, pytester, taubench, monkeypatch
):
    monkeypatch.setenv("TAU2_DATA_DIR", str(run.data))
    [command] = [line.split() for line in taubench("init").text.splitlines() if "  pytest " in line]
    pytester.runpytest(*command[1:]).assert_outcomes(passed=9)
    assert (taubench("lint").text.splitlines()[-1], server.seen) == (
        "3 tasks of shop: 0 errors, 0 warnings",
        [],
    )
    one_turn_customer(server)
    cancelling = Say(calls=[("cancel_order", {"order_id": "A17"})])
    server.when(
        "agent", lambda seen: Say("49") if seen.messages[-1]["role"] == "tool" else cancelling
    )
    outcome = run(category="shop")
    assert (outcome.counts(), outcome.ours["agent"]) == ((1, 2, 0), "own")


@pytest.mark.slow
def test_with_the_baseline_that_the_workflow_asks_for_a_pull_request_is_free(
    run, server, taubench, monkeypatch
):
    taubench("init")
    edit("taubench.toml", "fail_under = 0.8", "")
    server.when("agent", Say("Hello."))
    server.when("gpt-5.2", lambda seen: Say("###STOP###" if seen.own_turns else "Hi."))

    given = {
        "MODEL_NAME": "agent",
        "JUDGE_MODEL_NAME": "judge",
        "MODEL_VERSION": "1",
        "RUNNER_TEMP": ".",
    }
    for name, value in (given | {"TAU2_DATA_DIR": str(run.data)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    recording = "\n".join(re.findall(r"(?m)^#   (.*)", WORKFLOW.read_text()))
    subprocess.run(["bash", "-c", recording], check=True)
    server.seen.clear()
    gate = yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"][-2]["run"]
    done = subprocess.run(["bash", "-ec", gate], capture_output=True, text=True)
    assert (done.returncode, server.seen) == (0, []), done.stdout + done.stderr
    assert "it is the same agent" in done.stdout
    for folder in ("run", "baseline"):
        shutil.rmtree(folder)
    monkeypatch.delenv("MODEL_NAME")
    done = subprocess.run(["bash", "-ec", gate], capture_output=True, text=True)
    assert (done.returncode, "oracle never runs" in done.stdout) == (1, True)


def test_nothing_is_overwritten(pytester, taubench):
    mine = pytester.makeconftest("# mine")
    taubench("init").refused("conftest.py", "taubench init evals")
    assert (list(pytester.path.iterdir()), mine.read_text()) == ([mine], "# mine")
    assert "cd evals" in taubench("init", "evals").text
    assert yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["defaults"]["run"] == {
        "working-directory": "evals"
    }


@needs("actionlint")
def test_the_workflow_passes_actionlint(pytester, taubench):
    taubench("init")
    subprocess.run(["actionlint", WORKFLOW], check=True)
