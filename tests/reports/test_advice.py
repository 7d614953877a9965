from pathlib import Path
from typing import get_args

import pytest

from pytest_taubench.reports.advice import advice_on, command_after
from pytest_taubench.schema.faults import Fault, FaultKind
from tests.support.runs import new_run


@pytest.mark.parametrize(
    ("role", "kind", "blame", "fix"),
    [
        ("user", "refused", "the simulator", "`user_model`, and resume. Another model id"),
        ("agent", "unreachable", "the endpoint of the model under test", "base_url of `model`"),
        ("agent", "exception", "your own agent's code", "Fix the code"),
        ("agent", "bad_parameter", "your own agent's code", "need a new run"),
        ("harness", "setup_failed", "the run's set-up", "fixture"),
        ("judge", "of a later release", "the judge", "what the message names"),
    ],
)
def test_advice_names_whose_fault_it_is_and_what_to_fix(role, kind, blame, fix):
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
