"""The example workflow, whose own scripts are run with a stand-in for `gh`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pytest_taubench.config.resolve import resolve_settings
from tests.support.examples import EXAMPLES
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.shared import read

PATH = EXAMPLES / "release_gate/workflow.yml"
WORKFLOW = yaml.safe_load(PATH.read_text("utf-8"))
REPORT = WORKFLOW["env"]["REPORT"]
GH = '#!/bin/sh\nmkdir "released/$3" && cp "$4" "released/$3"\n'  # for `gh release create`


@pytest.fixture
def step(example, pytester, server):
    example("release_gate")
    pytester.mkdir("released")
    gh = pytester.mkdir("bin") / "gh"
    gh.write_text(GH)
    gh.chmod(0o755)
    common = {
        "PATH": os.pathsep.join(
            map(str, [gh.parent, Path(sys.executable).parent, os.environ["PATH"]])
        ),
        "FLAGS": f"--taubench-data={server.data} --taubench-limit=3 --taubench-category=retail",
        "MODEL_NAME": "agent",
        "MODEL_VERSION": "1",
        "USER_MODEL_NAME": "user",
        "JUDGE_MODEL_NAME": "judge",
        **{f"{role}MODEL_BASE_URL": server.url for role in ("", "USER_", "JUDGE_")},
        "BUDGET": "1M-tokens",
        "REPORT": REPORT,
    }

    def step(job, name, **variables):
        [script] = [
            s["run"] for s in WORKFLOW["jobs"][job]["steps"] if s.get("name", "").startswith(name)
        ]
        return subprocess.run(
            ["bash", "-ec", script], env=os.environ | common | variables
        ).returncode

    return step


@pytest.mark.slow
def test_the_first_release_has_no_baseline_and_gives_pull_requests_one(step, server):
    for shard in "12":
        assert step("play", "Play", SHARD=shard) == 0
    assert step("release", "Gate") == step("release", "Write") == 0
    assert step("release", "Release", GITHUB_REF_NAME="v1") == 0
    released = read(f"released/v1/{REPORT}")
    assert (released["taubench"]["summary"]["passed"], released["exitcode"]) == (12, 0)

    shutil.rmtree("runs")
    server.seen.clear()
    server.when("agent", Say("No."))
    assert (step("pull-request", "Play"), server.seen) == (0, [])
    shutil.rmtree("runs")
    assert step("pull-request", "Play", MODEL_VERSION="2") == 1
    report = read("runs/sample/summary.json")
    assert (report["gate"]["verdict"], report["comparison"]["before"]) == ("unmet", 1)


def test_a_failed_release_says_what_to_press(step, capfd):
    assert step("release", "Say") == 0
    assert 'press "Re-run all jobs"' in capfd.readouterr().out


def test_each_job_restores_the_folder_that_it_saves():
    for job in ("pull-request", "play"):
        steps = {
            each["uses"].partition("@")[0]: each
            for each in WORKFLOW["jobs"][job]["steps"]
            if "uses" in each
        }
        restore, save = steps["actions/cache/restore"]["with"], steps["actions/cache/save"]
        assert (save["if"], save["with"]["path"]) == ("always()", restore["path"])
        assert save["with"]["key"] == restore["restore-keys"] + "${{ github.run_attempt }}"


def test_the_config_fixes_the_simulator():
    config = {"config": str(PATH.with_name("taubench.toml"))}
    assert resolve_settings(config, {"MODEL_NAME": "m"}, Path()).endpoints["user"].id == "gpt-5.2"


@needs("actionlint")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", PATH], check=True)
