import subprocess
from pathlib import Path

import yaml

from tests.support.backends import one_turn_customer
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
