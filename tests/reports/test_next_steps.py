from pathlib import Path
from typing import get_args

import pytest

from pytest_taubench._util.secrets import masked_arguments
from pytest_taubench.reports.next_steps import advice_on, command_after
from pytest_taubench.schema.faults import Fault, FaultKind
from tests.support.runs import new_run
from tests.support.scenes import everything_written
from tests.support.shared import read


@pytest.mark.parametrize(
    ("role", "kind", "blame", "fix"),
    [
        ("user", "refused", "the user simulator", "the credit of `user_model`"),
        ("agent", "unreachable", "the endpoint of the model under test", "base_url of `model`"),
        ("agent", "exception", "your own agent's code", "Mend the code"),
        ("harness", "setup_failed", "the run's set-up", "fixture"),
        ("judge", "of a later release", "the judge", "what the message names"),
    ],
)
def test_advice_names_whose_fault_it_is_and_what_to_mend(role, kind, blame, fix):
    advice = advice_on(Fault(role=role, kind=kind, message=""))
    assert (blame in advice.blame, fix in advice.fix) == (True, True)


def test_the_command_is_a_resume_unless_that_could_not_help():
    manifest = new_run(Path("run")).manifest
    commands = {
        kind: command_after(Fault(role="judge", kind=kind, message=""), manifest, Path("run"))
        for kind in get_args(FaultKind)
    }
    assert (
        commands["refused"]
        == "pytest --taubench-out=run --taubench-resume  # and the run's other options"
    )
    replays = [kind for kind, command in commands.items() if "--taubench-replay=" in command]
    assert replays == ["not_set", "nothing_stored", "output_differs"]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (["--db-password=hunter2", "-n", "4"], ["--db-password=***", "-n", "4"]),
        (["--my-token", "abc==", "--my-token=abc=="], ["--my-token", "***", "--my-token=***"]),
        (
            ['--taubench-model={"api_key": "a\\"b", "id": "m"}'],
            ['--taubench-model={"api_key": "***", "id": "m"}'],
        ),
        (
            ["--url=https://me:pw@a.example/?key=k1&v=2"],
            ["--url=https://***@a.example/?key=***&v=2"],
        ),
        (
            ["--taubench-agent-command=A_KEY=$KEY B_KEY=k2 run"],
            ["--taubench-agent-command=A_KEY=$KEY B_KEY=*** run"],
        ),
    ],
)
def test_a_shown_command_holds_no_key_even_one_that_we_never_read(given, stored):
    assert masked_arguments(given) == stored


def test_arguments_that_hold_another_plugins_key_are_not_stored(run, pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--db-password')")
    outcome = run("--db-password=hunter2", task="0", model="oracle", html="page.html")
    assert read(outcome.folder / "run.json")["arguments"] is None
    assert "hunter2" not in "".join(everything_written(pytester.path))
