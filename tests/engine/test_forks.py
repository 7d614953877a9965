"""`conftest_examples/tau2_synth`, on a fork that has that one's shapes."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.backends import append
from tests.support.examples import EXAMPLES
from tests.support.shared import ROOT, write

CONFIG = tomllib.loads((EXAMPLES / "tau2_synth/taubench.toml").read_text())


def _task(name, *actions, **criteria):
    listed = [{"action_id": str(n), "arguments": {}} | each for n, each in enumerate(actions)]
    return {
        "id": name,
        "user_scenario": {"instructions": "Ask."},
        "evaluation_criteria": {"actions": listed, **criteria},
    }


@pytest.fixture
def fork(run, pytester, monkeypatch):
    """A copy of the installed engine with six more domains, and their data. Returns the data."""
    package = pytester.path / "fork/tau2"
    installed = find_spec("tau2").submodule_search_locations[0]
    shutil.copytree(installed, package, ignore=lambda at, _: ["data"] * (at == installed))
    shutil.copy(ROOT / "tests/support/fork/synth_domains.py", package / "domains/synth.py")
    (package / "domains/displays.yaml").write_text("idle: Ready\ncharging: Charging\n")
    append(package / "registry.py", "\nfrom tau2.domains import synth\nsynth.register(registry)\n")
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=os.pathsep)

    data = run.copy_of_data()
    renewals = [_task(item, {"name": "renew", "arguments": {"item": item}}) for item in "ab"]
    shows = {"env_type": "user", "func_name": "shows", "arguments": {"text": "Charging"}}
    steps = {"name": "plug_in", "requestor": "user"}, {"name": "enable_station"}
    charging = _task("[no_charge]", *steps, env_assertions=[shows], reward_basis=["ENV_ASSERTION"])
    for name in CONFIG["category"]:
        (folder := Path(data, "tau2/domains", name)).mkdir(parents=True)
        (folder / "policy.md").write_text("Renew what is asked for.")
        if name == "ev_charging_support":
            write(folder / "tasks.depgraph.json", {"tasks": [charging]})
        else:
            write(folder / "tasks.json", renewals)
    write(data / "tau2/domains/library/split_tasks.json", {"base": ["a"]})
    return data


def test_the_example_runs_on_a_fork(run, fork):
    config = CONFIG | {"data": str(fork)}
    solved = run.start("-n2", **config, model="oracle").wait()
    assert (solved.counts(), solved.summary["floor"]) == ((10, 0, 0), 0), solved.text
    assert (solved.ours["config"]["max_steps"], list(solved.ours["domains"])) == (
        500,
        CONFIG["category"],
    )
    idle = run.start(**config, model="idle", baseline=str(solved.folder)).wait()
    assert (idle.counts(), idle.ours["gate"]["verdict"]) == ((0, 10, 0), "unmet")
    assert "write never made: plug_in (the customer's)" in idle.text


def test_lint_finds_a_missing_tool_in_a_forks_task(fork):
    write(fork / "tau2/domains/library/tasks.json", [_task("a", {"name": "renw"})])
    command = [
        sys.executable,
        "-m",
        "pytest_taubench",
        "lint",
        "--category=library",
        f"--data={fork}",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "library-a [cannot-start]" in done.stdout) == (1, True), done.stderr
